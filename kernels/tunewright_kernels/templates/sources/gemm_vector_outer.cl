// GEMM for CPUs as a sum of outer products, with vectors along n, or along m if SWAPPED.
//
// In BLIS's words: each step of the KC loop packs a panel of `right`, block_depth deep, into micro-panels
// that stay in the L2 cache. Blocks of PACKED_ROWS rows of `left` sweep it, packed only if PACK_LEFT.
// The micro-kernel sums each tile of C in registers.

#define CHUNK_DEPTH 16
// Past this many rows, fetching a panel is a small part of the work on it.
#define MAX_ROWS_TO_FETCH_PANEL 256

#if PACK_LEFT
#define LEFT_SPACE LOCAL
#else
#define LEFT_SPACE GLOBAL
#endif
#define LEFT_STEP (LEFT_ALONG_K ? 1 : TILE_ROWS)

// Macros, because OpenCL 1.2 has no pointer that covers both local and global memory.
#define READ_PACKED(pointer) LOAD_VECTOR(LOCAL, pointer)
// The outer product for k = `at_k + i`. With one counter and a constant `i`, a row's address needs no arithmetic.
#define RANK_1_UPDATE(read, right_row, at_k, i)                                                           \
    {                                                                                                     \
        vector from_right[TILE_VECTORS];                                                                  \
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) from_right[v] = read(right_row + v * VECTOR_WIDTH); \
        UNROLL for (int r = 0; r < TILE_ROWS; r++) {                                                      \
            const vector from_left = SPLAT((left_rows[r] + at_k * LEFT_STEP)[(i) * LEFT_STEP]);           \
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)                                                 \
                sums[r][v] = from_left * from_right[v] + sums[r][v];                                      \
        }                                                                                                 \
    }
#define RANK_K_UPDATE(read, right_row, stride)                                                                        \
    {                                                                                                                 \
        size_t at_k = 0;                                                                                              \
        NO_UNROLL for (size_t end = CHUNK_DEPTH; end <= (size_t)depth; end += CHUNK_DEPTH) {                          \
            step_ahead(&ahead);                                                                                       \
            NO_UNROLL for (; at_k < end; at_k += 4)                                                                   \
                UNROLL for (int i = 0; i < 4; i++, right_row += (stride)) RANK_1_UPDATE(read, right_row, at_k, i)     \
        }                                                                                                             \
        NO_UNROLL for (; at_k < (size_t)depth; at_k++, right_row += (stride)) RANK_1_UPDATE(read, right_row, at_k, 0) \
    }

FUNCTION void store_tile(KcStep kc_step, vector sums[TILE_ROWS][TILE_VECTORS], int rows, int cols) {
    // Indexing `sums` by a variable would move it out of the registers, so the loops use a copy.
    real tile[TILE_ROWS][TILE_COLS];
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) STORE_VECTOR(PRIVATE, tile[r] + v * VECTOR_WIDTH, sums[r][v]);
#if SWAPPED
    NO_UNROLL for (int x = 0; x < cols; x++, kc_step = moved(kc_step, 1, 0)) {
        if (rows == TILE_ROWS && kc_step.steps == 0) {
            real values[TILE_ROWS];
            UNROLL for (int r = 0; r < TILE_ROWS; r++) values[r] = kc_step.alpha * tile[r][x];
            if (kc_step.beta != 0) UNROLL for (int r = 0; r < TILE_ROWS; r++) values[r] += kc_step.beta * kc_step.addend[r];
            UNROLL for (int r = 0; r < TILE_ROWS; r++) kc_step.to[r] = values[r];
        } else {
            NO_UNROLL for (int r = 0; r < rows; r++) update_element(kc_step, tile[r][x], r);
        }
    }
#else
    NO_UNROLL for (int r = 0; r < rows; r++, kc_step = moved(kc_step, 1, 0)) {
        UNROLL for (int x = 0; x < TILE_COLS; x += VECTOR_WIDTH)
            if (x + VECTOR_WIDTH <= cols) update_vector(kc_step, LOAD_VECTOR(PRIVATE, tile[r] + x), x);
        NO_UNROLL for (int x = cols / VECTOR_WIDTH * VECTOR_WIDTH; x < cols; x++) update_element(kc_step, tile[r][x], x);
    }
#endif
}

FUNCTION void prefetch_tile(GLOBAL const real* corner, int ld) {
#if SWAPPED
    UNROLL_BY_4 for (int x = 0; x < TILE_COLS; x++) PREFETCH(corner + AT(x, TILE_ROWS - 1, ld));
#else
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int x = 0; x < TILE_COLS; x += 64 / (int)sizeof(real)) PREFETCH(corner + AT(r, x, ld));
#endif
}

KERNEL(1) gemm_vector_outer(VECTOR_PARAMETERS SCRATCH_PARAMETER) {
    const int rows = SWAPPED ? n : m, cols = SWAPPED ? m : n;
    const int left_stride = SWAPPED ? ldb : lda, right_stride = SWAPPED ? lda : ldb;
    const Block block = find_even_block(rows, cols, k, TILE_COLS, down, across, slice_depth, slices);
    GLOBAL const stored* left = SWAPPED ? MATRIX_B(block) : MATRIX_A(block);
    GLOBAL const stored* right = SWAPPED ? MATRIX_A(block) : MATRIX_B(block);
    left += OFFSET(LEFT_ALONG_K, block.row, block.first_k, left_stride);
    right += OFFSET(RIGHT_ALONG_K, block.col, block.first_k, right_stride);
    const int micro_panels = CEIL_DIV(block.cols, TILE_COLS);
    LOCAL real* panel = SCRATCH;
    LOCAL real* packed_block = panel + micro_panels * TILE_COLS * block_depth;
    // A ragged last micro-panel is always packed: read in place, it would run past the end.
    const int first_packed_col = PACK_RIGHT ? 0 : block.cols / TILE_COLS * TILE_COLS;
    const bool fetch_panel = cols > rows && block.rows <= MAX_ROWS_TO_FETCH_PANEL;

    for (int done = 0; done < block.depth; done += block_depth) {
        const int depth = MIN(block_depth, block.depth - done);
        const int steps_per_sweep = micro_panels * CEIL_DIV(depth, CHUNK_DEPTH);
        const KcStep kc_step = begin_kc_step(OUTPUT(block), block, done, depth);
        GLOBAL const stored* window = right + OFFSET(RIGHT_ALONG_K, 0, done, right_stride);
        if (first_packed_col < block.cols) pack_panel(panel, window, right_stride, first_packed_col, block.cols, depth);
        Lookahead ahead = look_ahead(window + OFFSET(RIGHT_ALONG_K, 0, depth, right_stride), RIGHT_ALONG_K, block.cols,
                                     MIN(block_depth, block.depth - done - depth), right_stride,
                                     steps_per_sweep * CEIL_DIV(MIN(block.rows, MAX_ROWS_TO_FETCH_PANEL), TILE_ROWS));

        for (int row = 0; row < block.rows; row += TILE_ROWS) {
            GLOBAL const stored* source = left + OFFSET(LEFT_ALONG_K, row, done, left_stride);
            if (row % PACKED_ROWS == 0) {
                if (PACK_LEFT) pack_block(packed_block, source, left_stride, MIN(PACKED_ROWS, block.rows - row), depth);
                if (!fetch_panel)
                    ahead = look_ahead(source + OFFSET(LEFT_ALONG_K, PACKED_ROWS, 0, left_stride), LEFT_ALONG_K,
                                       MIN(PACKED_ROWS, block.rows - row - PACKED_ROWS), depth, left_stride,
                                       steps_per_sweep * (PACKED_ROWS / TILE_ROWS));
            }
            // Rows past the edge repeat the last one and are never stored.
            const int tile_rows = MIN(TILE_ROWS, block.rows - row);
            LEFT_SPACE const real* left_rows[TILE_ROWS];
            UNROLL for (int r = 0; r < TILE_ROWS; r++) {
#if !PACK_LEFT
                left_rows[r] = source + (size_t)MIN(r, tile_rows - 1) * left_stride;
#elif LEFT_ALONG_K
                left_rows[r] = packed_block + MIN(r, tile_rows - 1) * depth;
#else
                left_rows[r] = packed_block + row % PACKED_ROWS * depth + r;
#endif
            }

            for (int col = 0; col < block.cols; col += TILE_COLS) {
                const int y = block.row + row, x = block.col + col;
                const KcStep tile_step = SWAPPED ? moved(kc_step, x, y) : moved(kc_step, y, x);
                prefetch_tile(tile_step.to, kc_step.ld_to);
                vector sums[TILE_ROWS][TILE_VECTORS];
                UNROLL for (int r = 0; r < TILE_ROWS; r++)
                    UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = SPLAT(0);
                if (PACK_RIGHT || col >= first_packed_col) {
                    LOCAL const real* right_row = panel + col * depth;
                    RANK_K_UPDATE(READ_PACKED, right_row, TILE_COLS)
                } else {
                    GLOBAL const stored* right_row = window + col;
                    RANK_K_UPDATE(READ_VECTOR, right_row, right_stride)
                }
                store_tile(tile_step, sums, tile_rows, MIN(TILE_COLS, block.cols - col));
            }
        }
    }
}
