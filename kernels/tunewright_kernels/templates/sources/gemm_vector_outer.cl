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
// Adds term number `term + i`. With one counter and a constant `i`, a row's address needs no arithmetic.
#define ADD_TERM(read, right_row, term, i)                                                                       \
    {                                                                                                            \
        vector from_right[TILE_VECTORS];                                                                         \
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) from_right[v] = read(right_row + v * VECTOR_WIDTH);        \
        UNROLL for (int r = 0; r < TILE_ROWS; r++) {                                                             \
            const vector from_left = SPLAT((left_rows[r] + term * LEFT_STEP)[(i) * LEFT_STEP]);                  \
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)                                                        \
                sums[r][v] = from_left * from_right[v] + sums[r][v];                                             \
        }                                                                                                        \
    }
#define ADD_TERMS(read, right_row, stride)                                                                       \
    {                                                                                                            \
        size_t term = 0;                                                                                         \
        NO_UNROLL for (size_t end = CHUNK_DEPTH; end <= (size_t)depth; end += CHUNK_DEPTH) {                     \
            step_ahead(&ahead);                                                                                  \
            NO_UNROLL for (; term < end; term += 4)                                                              \
                UNROLL for (int i = 0; i < 4; i++, right_row += (stride)) ADD_TERM(read, right_row, term, i)     \
        }                                                                                                        \
        NO_UNROLL for (; term < (size_t)depth; term++, right_row += (stride)) ADD_TERM(read, right_row, term, 0) \
    }

FUNCTION void store_tile(Pass pass, vector sums[TILE_ROWS][TILE_VECTORS], int rows, int cols) {
    // Indexing `sums` by a variable would move it out of the registers, so the loops use a copy.
    real tile[TILE_ROWS][TILE_COLS];
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) STORE_VECTOR(PRIVATE, tile[r] + v * VECTOR_WIDTH, sums[r][v]);
#if SWAPPED
    NO_UNROLL for (int x = 0; x < cols; x++, pass = moved(pass, 1, 0)) {
        if (rows == TILE_ROWS && pass.steps == 0) {
            real values[TILE_ROWS];
            UNROLL for (int r = 0; r < TILE_ROWS; r++) values[r] = pass.alpha * tile[r][x];
            if (pass.beta != 0) UNROLL for (int r = 0; r < TILE_ROWS; r++) values[r] += pass.beta * pass.addend[r];
            UNROLL for (int r = 0; r < TILE_ROWS; r++) pass.to[r] = values[r];
        } else {
            NO_UNROLL for (int r = 0; r < rows; r++) update_element(pass, tile[r][x], r);
        }
    }
#else
    NO_UNROLL for (int r = 0; r < rows; r++, pass = moved(pass, 1, 0)) {
        UNROLL for (int x = 0; x < TILE_COLS; x += VECTOR_WIDTH)
            if (x + VECTOR_WIDTH <= cols) update_vector(pass, LOAD_VECTOR(PRIVATE, tile[r] + x), x);
        NO_UNROLL for (int x = cols / VECTOR_WIDTH * VECTOR_WIDTH; x < cols; x++) update_element(pass, tile[r][x], x);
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
                const int y = block.row + row, x = block.col + col;
                const Pass tile_pass = SWAPPED ? moved(pass, x, y) : moved(pass, y, x);
                prefetch_tile(tile_pass.to, pass.ld_to);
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
                store_tile(tile_pass, sums, tile_rows, MIN(TILE_COLS, block.cols - col));
            }
        }
    }
}
