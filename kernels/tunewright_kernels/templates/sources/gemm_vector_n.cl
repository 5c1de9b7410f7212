// GEMM for CPUs, with vectors along n. A work-group is one work-item, and so one thread's task.
//
// A panel of B, block_depth x block_cols, stays in the L2 cache. TILE_ROWS rows of A stay in L1
// while they sweep it, so A is read in place. Each tile of C is summed in registers.

#define TILE_COLS (TILE_VECTORS * VECTOR_WIDTH)
#define LINE_ELEMENTS (64 / (int)sizeof(real))
#define PACK_AHEAD_ROWS 4

// Copies columns [first_col, cols) of B into strips of depth x TILE_COLS, padded with zeros.
FUNCTION void pack_panel(LOCAL real* panel, GLOBAL const real* b, int n,
                         int first_col, int cols, int depth) {
    NO_UNROLL for (int term = 0; term < depth; term++, b += n) {
        LOCAL real* strip = panel + first_col * depth + term * TILE_COLS;
        int col = first_col;
        NO_UNROLL for (; col + TILE_COLS <= cols; col += TILE_COLS, strip += depth * TILE_COLS) {
            UNROLL for (int at = 0; at < TILE_COLS; at += LINE_ELEMENTS)
                PREFETCH(b + (size_t)PACK_AHEAD_ROWS * n + col + at);
            UNROLL for (int at = 0; at < TILE_COLS; at += VECTOR_WIDTH)
                STORE_VECTOR(LOCAL, strip + at, LOAD_VECTOR(GLOBAL, b + col + at));
        }
        if (col < cols) {
            UNROLL for (int at = 0; at < TILE_COLS; at += VECTOR_WIDTH)
                STORE_VECTOR(LOCAL, strip + at, SPLAT(0));
            NO_UNROLL for (int at = 0; at < cols - col; at++) strip[at] = b[col + at];
        }
    }
}

// A macro, because OpenCL 1.2 has no pointer that covers both packed and unpacked B.
#define ACCUMULATE(sums, a_rows, space, b_start, b_stride, depth)                              \
    {                                                                                          \
        space const real* b_row = (b_start);                                                   \
        UNROLL_BY_4 for (size_t term = 0; term < (size_t)(depth); term++, b_row += (b_stride)) { \
            vector from_b[TILE_VECTORS];                                                       \
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)                                      \
                from_b[v] = LOAD_VECTOR(space, b_row + v * VECTOR_WIDTH);                      \
            UNROLL for (int r = 0; r < TILE_ROWS; r++) {                                       \
                const vector from_a = SPLAT(a_rows[r][term]);                                  \
                UNROLL for (int v = 0; v < TILE_VECTORS; v++)                                  \
                    sums[r][v] = from_a * from_b[v] + sums[r][v];                              \
            }                                                                                  \
        }                                                                                      \
    }

FUNCTION void store_tile(GLOBAL real* c, int n, vector sums[TILE_ROWS][TILE_VECTORS], int rows,
                         int cols, bool add) {
    if (rows >= TILE_ROWS && cols >= TILE_COLS) {
        UNROLL for (int r = 0; r < TILE_ROWS; r++, c += n)
            UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                GLOBAL real* to = c + v * VECTOR_WIDTH;
                STORE_VECTOR(GLOBAL, to, add ? sums[r][v] + LOAD_VECTOR(GLOBAL, to) : sums[r][v]);
            }
        return;
    }
    // Indexing `sums` by a variable would move it out of the registers, so edges use a copy.
    real edge[TILE_ROWS * TILE_COLS];
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++)
            STORE_VECTOR(PRIVATE, edge + r * TILE_COLS + v * VECTOR_WIDTH, sums[r][v]);
    cols = MIN(cols, TILE_COLS);
    NO_UNROLL for (int r = 0; r < MIN(rows, TILE_ROWS); r++, c += n) {
        const real* from = edge + r * TILE_COLS;
        int at = 0;
        NO_UNROLL for (; at + VECTOR_WIDTH <= cols; at += VECTOR_WIDTH) {
            const vector sum = LOAD_VECTOR(PRIVATE, from + at);
            STORE_VECTOR(GLOBAL, c + at, add ? sum + LOAD_VECTOR(GLOBAL, c + at) : sum);
        }
        NO_UNROLL for (; at < cols; at++) c[at] = add ? from[at] + c[at] : from[at];
    }
}

KERNEL(1) gemm_vector_n(GEMM_PARAMETERS, const int block_rows, const int block_cols,
                        const int block_depth SCRATCH_PARAMETER) {
    const Block block = find_block(m, n, k, block_rows, block_cols, slice_depth);
    LOCAL real* panel = SCRATCH;
    // A ragged last strip is always packed: read in place, it would run past the end of B.
    const int first_packed_col = PACK_B ? 0 : block.cols / TILE_COLS * TILE_COLS;
    a += (size_t)block.row * k + block.term;
    b += (size_t)block.term * n + block.col;
    c += block.output_offset;

    for (int done = 0; done < block.depth; done += block_depth) {
        const int depth = MIN(block_depth, block.depth - done);
        GLOBAL const real* b_panel = b + (size_t)done * n;
        if (first_packed_col < block.cols) pack_panel(panel, b_panel, n, first_packed_col, block.cols, depth);

        for (int row = 0; row < block.rows; row += TILE_ROWS) {
            // Rows past the edge repeat the last one and are never stored.
            GLOBAL const real* a_rows[TILE_ROWS];
            UNROLL for (int r = 0; r < TILE_ROWS; r++)
                a_rows[r] = a + (size_t)MIN(row + r, block.rows - 1) * k + done;

            for (int col = 0; col < block.cols; col += TILE_COLS) {
                GLOBAL real* c_tile = c + (size_t)row * n + col;
                vector sums[TILE_ROWS][TILE_VECTORS];
                UNROLL for (int r = 0; r < TILE_ROWS; r++) {
                    UNROLL for (int at = 0; at < TILE_COLS; at += LINE_ELEMENTS)
                        PREFETCH(c_tile + (size_t)r * n + at);
                    UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = SPLAT(0);
                }
                if (PACK_B || col >= first_packed_col)
                    ACCUMULATE(sums, a_rows, LOCAL, panel + col * depth, TILE_COLS, depth)
                else
                    ACCUMULATE(sums, a_rows, GLOBAL, b_panel + col, n, depth)
                store_tile(c_tile, n, sums, block.rows - row, block.cols - col, done > 0);
            }
        }
    }
}
