// GEMM for CPUs as a sum of outer products, with vectors along n, or along m if SWAPPED.
//
// A panel of `right`, block_depth deep, stays in the L2 cache. A band of BAND_ROWS rows of `left`
// sweeps it, packed only if PACK_LEFT. Each tile of C is summed in registers.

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
#define ADD_TERM(read, right_row, term)                                                        \
    {                                                                                          \
        vector from_right[TILE_VECTORS];                                                       \
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) from_right[v] = read(right_row + v * VECTOR_WIDTH); \
        UNROLL for (int r = 0; r < TILE_ROWS; r++) {                                           \
            const vector from_left = SPLAT(left_rows[r][(term) * LEFT_STEP]);                  \
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)                                      \
                sums[r][v] = from_left * from_right[v] + sums[r][v];                           \
        }                                                                                      \
    }
#define ADD_TERMS(read, right_row, stride)                                                     \
    {                                                                                          \
        size_t term = 0;                                                                       \
        NO_UNROLL for (; term + CHUNK_DEPTH <= (size_t)depth; term += CHUNK_DEPTH) {           \
            step_ahead(&ahead);                                                                \
            UNROLL_BY_4 for (size_t i = 0; i < CHUNK_DEPTH; i++, right_row += (stride))        \
                ADD_TERM(read, right_row, term + i)                                            \
        }                                                                                      \
        NO_UNROLL for (; term < (size_t)depth; term++, right_row += (stride)) ADD_TERM(read, right_row, term) \
    }

FUNCTION void store_tile(Pass pass, vector sums[TILE_ROWS][TILE_VECTORS], size_t row, size_t col, int rows, int cols) {
    // Indexing `sums` by a variable would move it out of the registers, so the loops use a copy.
    real tile[TILE_ROWS][TILE_COLS];
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) STORE_VECTOR(PRIVATE, tile[r] + v * VECTOR_WIDTH, sums[r][v]);
#if SWAPPED
    NO_UNROLL for (int x = 0; x < cols; x++) {
        if (rows == TILE_ROWS && pass.steps == 0) {
            GLOBAL const real* addend = pass.addend + AT(col + x, row, pass.ld_addend);
            GLOBAL real* to = pass.to + AT(col + x, row, pass.ld_to);
            real values[TILE_ROWS];
            UNROLL for (int r = 0; r < TILE_ROWS; r++) values[r] = pass.alpha * tile[r][x];
            if (pass.beta != 0) UNROLL for (int r = 0; r < TILE_ROWS; r++) values[r] += pass.beta * addend[r];
            UNROLL for (int r = 0; r < TILE_ROWS; r++) to[r] = values[r];
        } else {
            NO_UNROLL for (int r = 0; r < rows; r++) update_element(pass, tile[r][x], col + x, row + r);
        }
    }
#else
    NO_UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int x = 0; x < TILE_COLS; x += VECTOR_WIDTH)
            if (x + VECTOR_WIDTH <= cols) update_vector(pass, LOAD_VECTOR(PRIVATE, tile[r] + x), row + r, col + x);
        NO_UNROLL for (int x = cols / VECTOR_WIDTH * VECTOR_WIDTH; x < cols; x++)
            update_element(pass, tile[r][x], row + r, col + x);
    }
#endif
}

FUNCTION void prefetch_tile(GLOBAL const real* c, int ld, int row, int col) {
#if SWAPPED
    UNROLL_BY_4 for (int x = 0; x < TILE_COLS; x++) PREFETCH(c + (size_t)(col + x) * ld + row + TILE_ROWS - 1);
#else
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int x = 0; x < TILE_COLS; x += 64 / (int)sizeof(real)) PREFETCH(c + (size_t)(row + r) * ld + col + x);
#endif
}

KERNEL(1) gemm_vector_outer(VECTOR_PARAMETERS SCRATCH_PARAMETER) {
    const int rows = SWAPPED ? n : m, cols = SWAPPED ? m : n;
    const int left_stride = SWAPPED ? ldb : lda, right_stride = SWAPPED ? lda : ldb;
    const Block block = find_even_block(rows, cols, k, TILE_COLS, down, across, slice_depth, slices);
    GLOBAL const stored* left = SWAPPED ? MATRIX_B(block) : MATRIX_A(block);
    GLOBAL const stored* right = SWAPPED ? MATRIX_A(block) : MATRIX_B(block);
    left += OFFSET(LEFT_ALONG_K, block.row, block.term, left_stride);
    right += OFFSET(RIGHT_ALONG_K, block.col, block.term, right_stride);
    const int strips = CEIL_DIV(block.cols, TILE_COLS);
    LOCAL real* panel = SCRATCH;
    LOCAL real* band = panel + strips * TILE_COLS * block_depth;
    // A ragged last strip is always packed: read in place, it would run past the end.
    const int first_packed_col = PACK_RIGHT ? 0 : block.cols / TILE_COLS * TILE_COLS;
    const bool fetch_panel = cols > rows && block.rows <= MAX_ROWS_TO_FETCH_PANEL;

    for (int done = 0; done < block.depth; done += block_depth) {
        const int depth = MIN(block_depth, block.depth - done);
        const int steps_per_sweep = strips * CEIL_DIV(depth, CHUNK_DEPTH);
        const Pass pass = begin_pass(OUTPUT(block), block, done, depth);
        GLOBAL const stored* window = right + OFFSET(RIGHT_ALONG_K, 0, done, right_stride);
        if (first_packed_col < block.cols) pack_panel(panel, window, right_stride, first_packed_col, block.cols, depth);
        Lookahead ahead = look_ahead(window + OFFSET(RIGHT_ALONG_K, 0, depth, right_stride), RIGHT_ALONG_K, block.cols,
                                     MIN(block_depth, block.depth - done - depth), right_stride,
                                     steps_per_sweep * CEIL_DIV(MIN(block.rows, MAX_ROWS_TO_FETCH_PANEL), TILE_ROWS));

        for (int row = 0; row < block.rows; row += TILE_ROWS) {
            GLOBAL const stored* source = left + OFFSET(LEFT_ALONG_K, row, done, left_stride);
            if (row % BAND_ROWS == 0) {
                if (PACK_LEFT) pack_band(band, source, left_stride, MIN(BAND_ROWS, block.rows - row), depth);
                if (!fetch_panel)
                    ahead = look_ahead(source + OFFSET(LEFT_ALONG_K, BAND_ROWS, 0, left_stride), LEFT_ALONG_K,
                                       MIN(BAND_ROWS, block.rows - row - BAND_ROWS), depth, left_stride,
                                       steps_per_sweep * (BAND_ROWS / TILE_ROWS));
            }
            // Rows past the edge repeat the last one and are never stored.
            const int tile_rows = MIN(TILE_ROWS, block.rows - row);
            LEFT_SPACE const real* left_rows[TILE_ROWS];
            UNROLL for (int r = 0; r < TILE_ROWS; r++) {
#if !PACK_LEFT
                left_rows[r] = source + (size_t)MIN(r, tile_rows - 1) * left_stride;
#elif LEFT_ALONG_K
                left_rows[r] = band + MIN(r, tile_rows - 1) * depth;
#else
                left_rows[r] = band + row % BAND_ROWS * depth + r;
#endif
            }

            for (int col = 0; col < block.cols; col += TILE_COLS) {
                prefetch_tile(pass.to, pass.ld_to, block.row + row, block.col + col);
                vector sums[TILE_ROWS][TILE_VECTORS];
                UNROLL for (int r = 0; r < TILE_ROWS; r++)
                    UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = SPLAT(0);
                if (PACK_RIGHT || col >= first_packed_col) {
                    LOCAL const real* right_row = panel + col * depth;
                    ADD_TERMS(READ_PACKED, right_row, TILE_COLS)
                } else {
                    GLOBAL const stored* right_row = window + col;
                    ADD_TERMS(READ_VECTOR, right_row, right_stride)
                }
                store_tile(pass, sums, block.row + row, block.col + col, tile_rows, MIN(TILE_COLS, block.cols - col));
            }
        }
    }
}
