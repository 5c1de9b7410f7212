// GEMM for CPUs where `left` has few rows, so that reading `right` from memory sets the pace.
//
// It reads WINDOW_DEPTH rows of `right` side by side, once and in place. That is few enough for the
// processor to fetch each row ahead by itself. The block's sums wait in local memory between windows.

#define AHEAD_COLS (CEIL_DIV(AHEAD_ELEMENTS, TILE_COLS) * TILE_COLS)
#define TILE_SIZE (TILE_ROWS * TILE_COLS)
// Each step of a window prefetches this many of the next tile's sums.
#define SUMS_PER_STEP CEIL_DIV(TILE_SIZE, WINDOW_DEPTH)
#define ADD_OUTER_PRODUCT(at_k) EACH_SUM sums[r][v] = SPLAT(factors[r * WINDOW_DEPTH + (at_k)]) * from_right[v] + sums[r][v]

FUNCTION void pack_window(LOCAL real* to, GLOBAL const stored* left, int stride, int rows, int depth) {
    NO_UNROLL for (int r = 0; r < rows; r++, to += WINDOW_DEPTH, left += LEFT_ALONG_K ? stride : 1) {
#if LEFT_ALONG_K
        PREFETCH(left + 2 * WINDOW_DEPTH);
        copy_run(to, left, depth);
#else
        UNROLL_BY_4 for (int at_k = 0; at_k < depth; at_k++) to[at_k] = READ(left + AT(at_k, 0, stride));
#endif
    }
}

KERNEL(1) gemm_vector_stream(VECTOR_PARAMETERS SCRATCH_PARAMETER) {
    const int left_stride = SWAPPED ? ldb : lda, right_stride = SWAPPED ? lda : ldb;
    const Block block = find_even_block(SWAPPED ? n : m, SWAPPED ? m : n, k, TILE_COLS, down, across, slice_depth, slices);
    GLOBAL const stored* left = SWAPPED ? MATRIX_B(block) : MATRIX_A(block);
    GLOBAL const stored* right = SWAPPED ? MATRIX_A(block) : MATRIX_B(block);
    left += OFFSET(LEFT_ALONG_K, block.row, block.first_k, left_stride);
    right += AT(block.first_k, block.col, right_stride);
    const int row_tiles = CEIL_DIV(block.rows, TILE_ROWS), padded_cols = CEIL_DIV(block.cols, TILE_COLS) * TILE_COLS;
    LOCAL real* micro_panel = SCRATCH;
    LOCAL real* packed_left = micro_panel + WINDOW_DEPTH * TILE_COLS;
    LOCAL real* all_sums = packed_left + row_tiles * TILE_ROWS * WINDOW_DEPTH;
    // The sums, and the rows of `left` past its edge.
    for (int at = 0; at < row_tiles * TILE_ROWS * (WINDOW_DEPTH + padded_cols); at += VECTOR_WIDTH)
        STORE_VECTOR(LOCAL, packed_left + at, SPLAT(0));

    for (int done = 0; done < block.depth; done += WINDOW_DEPTH) {
        const int depth = MIN(WINDOW_DEPTH, block.depth - done);
        GLOBAL const stored* window = right + AT(done, 0, right_stride);
        pack_window(packed_left, left + OFFSET(LEFT_ALONG_K, 0, done, left_stride), left_stride, block.rows, depth);
        LOCAL real* kept = all_sums;
        for (int col = 0; col < block.cols; col += TILE_COLS) {
            const bool whole = col + TILE_COLS <= block.cols;
            if (!whole) pack_panel(micro_panel, window + col, right_stride, 0, block.cols - col, depth);
            const int ahead_col = col + MIN(AHEAD_COLS, padded_cols);
            GLOBAL const stored* ahead = window + (ahead_col < padded_cols ? ahead_col : AT(WINDOW_DEPTH, ahead_col - padded_cols, right_stride));

            LOCAL const real* factors = packed_left;
            NO_UNROLL for (int tile = 0; tile < row_tiles; tile++, factors += TILE_ROWS * WINDOW_DEPTH, kept += TILE_SIZE) {
                vector sums[TILE_ROWS][TILE_VECTORS], from_right[TILE_VECTORS];
                EACH_SUM sums[r][v] = LOAD_VECTOR(LOCAL, kept + r * TILE_COLS + v * VECTOR_WIDTH);
                // The tiles share the prefetching, a line each, so that memory and arithmetic overlap.
                GLOBAL const stored* next = ahead + MIN(tile, (TILE_COLS - 1) / LINE_ELEMENTS) * LINE_ELEMENTS;
                if (tile == 0 && whole) {
                    GLOBAL const stored* from = window + col;
                    NO_UNROLL for (size_t at_k = 0; at_k < (size_t)depth; at_k++, from += right_stride, next += right_stride) {
                        EACH_LINE if (line == 0 || line >= row_tiles * LINE_ELEMENTS) PREFETCH(next + line);
                        EACH_VECTOR from_right[v] = READ_VECTOR(from + v * VECTOR_WIDTH);
                        if (row_tiles > 1) EACH_VECTOR STORE_VECTOR(LOCAL, micro_panel + at_k * TILE_COLS + v * VECTOR_WIDTH, from_right[v]);
                        ADD_OUTER_PRODUCT(at_k);
                    }
                } else {
                    const size_t next_stride = tile * LINE_ELEMENTS < TILE_COLS ? right_stride : 0;
                    UNROLL_BY_2 for (size_t at_k = 0; at_k < (size_t)depth; at_k++, next += next_stride) {
                        PREFETCH(next);
                        UNROLL for (int line = 0; line < SUMS_PER_STEP; line += 64 / (int)sizeof(real))
                            PREFETCH(kept + TILE_SIZE + at_k * SUMS_PER_STEP + line);
                        EACH_VECTOR from_right[v] = LOAD_VECTOR(LOCAL, micro_panel + at_k * TILE_COLS + v * VECTOR_WIDTH);
                        ADD_OUTER_PRODUCT(at_k);
                    }
                }
                EACH_SUM STORE_VECTOR(LOCAL, kept + r * TILE_COLS + v * VECTOR_WIDTH, sums[r][v]);
            }
        }
    }

    const KcStep kc_step = begin_kc_step(OUTPUT(block), block, 0, block.depth);
    for (int col = 0; col < block.cols; col += TILE_COLS)
        for (int row = 0; row < block.rows; row += TILE_ROWS, all_sums += TILE_SIZE) {
            const int rows = MIN(TILE_ROWS, block.rows - row), cols = MIN(TILE_COLS, block.cols - col);
            KcStep tile_step = SWAPPED ? moved(kc_step, block.col + col, block.row + row) : moved(kc_step, block.row + row, block.col + col);
            STORE_TILE(tile_step, LOCAL, all_sums, rows, cols)
        }
}
