// GEMM for CPUs, with vectors along k: each element of C is a dot product. It wastes no lanes
// when n is less than a vector. A work-group is one work-item, and so one thread's task.

#define TILE_COLS TILE_VECTORS

// Copies `cols` columns of B into rows of `depth` terms each.
FUNCTION void pack_transposed(LOCAL real* panel, int panel_stride, GLOBAL const real* b,
                              int n, int cols, int depth) {
    NO_UNROLL for (int col = 0; col < cols; col++)
        UNROLL_BY_4 for (int term = 0; term < depth; term++)
            panel[col * panel_stride + term] = b[(size_t)term * n + col];
}

FUNCTION real sum_lanes(const real* lanes) {
    real halves[VECTOR_WIDTH];
    UNROLL for (int lane = 0; lane < VECTOR_WIDTH; lane++) halves[lane] = lanes[lane];
    UNROLL for (int lane = VECTOR_WIDTH - 1; lane > 0; lane--) halves[lane & (lane - 1)] += halves[lane];
    return halves[0];
}

KERNEL(1) gemm_vector_k(GEMM_PARAMETERS, const int block_rows, const int block_cols,
                        const int block_depth SCRATCH_PARAMETER) {
    const Block block = find_block(m, n, k, block_rows, block_cols, slice_depth);
    LOCAL real* panel = SCRATCH;
    a += (size_t)block.row * k + block.term;
    b += (size_t)block.term * n + block.col;
    c += block.output_offset;

    for (int done = 0; done < block.depth; done += block_depth) {
        const int depth = MIN(block_depth, block.depth - done);
        const int vector_depth = depth / VECTOR_WIDTH * VECTOR_WIDTH;
        pack_transposed(panel, block_depth, b + (size_t)done * n, n, block.cols, depth);

        for (int row = 0; row < block.rows; row += TILE_ROWS) {
            // Rows and columns past the edge repeat the last one and are never stored.
            GLOBAL const real* a_rows[TILE_ROWS];
            UNROLL for (int r = 0; r < TILE_ROWS; r++)
                a_rows[r] = a + (size_t)MIN(row + r, block.rows - 1) * k + done;

            for (int col = 0; col < block.cols; col += TILE_COLS) {
                LOCAL const real* b_cols[TILE_COLS];
                vector sums[TILE_ROWS][TILE_COLS];
                UNROLL for (int v = 0; v < TILE_COLS; v++) {
                    b_cols[v] = panel + MIN(col + v, block.cols - 1) * block_depth;
                    UNROLL for (int r = 0; r < TILE_ROWS; r++) sums[r][v] = SPLAT(0);
                }
                NO_UNROLL for (size_t term = 0; term < (size_t)vector_depth; term += VECTOR_WIDTH) {
                    vector from_a[TILE_ROWS];
                    UNROLL for (int r = 0; r < TILE_ROWS; r++) {
                        // A is read once, so memory sets the pace: start on the next tile's rows.
                        PREFETCH(a_rows[r] + (size_t)TILE_ROWS * k + term);
                        from_a[r] = LOAD_VECTOR(GLOBAL, a_rows[r] + term);
                    }
                    UNROLL for (int v = 0; v < TILE_COLS; v++) {
                        const vector from_b = LOAD_VECTOR(LOCAL, b_cols[v] + term);
                        UNROLL for (int r = 0; r < TILE_ROWS; r++) sums[r][v] = from_a[r] * from_b + sums[r][v];
                    }
                }

                // Indexing `sums` by a variable would move it out of the registers.
                real lanes[TILE_ROWS][TILE_COLS][VECTOR_WIDTH];
                UNROLL for (int r = 0; r < TILE_ROWS; r++)
                    UNROLL for (int v = 0; v < TILE_COLS; v++) STORE_VECTOR(PRIVATE, lanes[r][v], sums[r][v]);
                NO_UNROLL for (int r = 0; r < MIN(TILE_ROWS, block.rows - row); r++)
                    NO_UNROLL for (int v = 0; v < MIN(TILE_COLS, block.cols - col); v++) {
                        real sum = sum_lanes(lanes[r][v]);
                        NO_UNROLL for (int term = vector_depth; term < depth; term++)
                            sum += a[(size_t)(row + r) * k + done + term] * panel[(col + v) * block_depth + term];
                        GLOBAL real* to = c + (size_t)(row + r) * n + col + v;
                        *to = done > 0 ? *to + sum : sum;
                    }
            }
        }
    }
}
