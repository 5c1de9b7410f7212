// GEMM for CPUs as a sum of outer products, with vectors along n, or along m if SWAPPED.
//
// In BLIS's words: each step of the KC loop packs a panel of `right`, block_depth deep, into micro-panels
// that stay in the L2 cache. Blocks of PACKED_ROWS rows of `left` sweep it, packed only if PACK_LEFT.
// The micro-kernel sums each tile of C in registers.

#define CHUNK_DEPTH 16
// Past this many rows, fetching a panel is a small part of the work on it.
#define MAX_ROWS_TO_FETCH_PANEL 256
// A micro-panel comes from the L2 cache, and is asked for this many of its rows ahead.
#define PANEL_AHEAD_ROWS 8

// A last micro-panel this narrow has a loop of its own. One for each width would be slow to compile.
#define HALF_VECTORS CEIL_DIV(TILE_VECTORS, 2)
#define LEFT_STEP (LEFT_ALONG_K ? 1 : TILE_ROWS)

// Macros, because OpenCL 1.2 has no pointer that covers both local and global memory.
#define READ_PACKED(pointer) LOAD_VECTOR(LOCAL, pointer)
// The outer product for k = `at_k + i`. With one counter and a constant `i`, a row's address needs no arithmetic.
#define RANK_1_UPDATE(read, right_row, vectors, i)                                                          \
    {                                                                                                       \
        vector from_right[TILE_VECTORS];                                                                    \
        UNROLL for (int v = 0; v < (vectors); v++) from_right[v] = read(right_row + v * VECTOR_WIDTH);      \
        EACH_ROW {                                                                                          \
            const vector from_left = SPLAT((left_rows[r] + at_k * LEFT_STEP)[(i) * LEFT_STEP]);             \
            UNROLL for (int v = 0; v < (vectors); v++) sums[r][v] = from_left * from_right[v] + sums[r][v]; \
        }                                                                                                   \
    }
#define RANK_K_UPDATE(read, right_row, stride, vectors, unrolled)                        \
    NO_UNROLL for (size_t end = CHUNK_DEPTH; end <= (size_t)depth; end += CHUNK_DEPTH) { \
        if (narrow) prefetch_left(left_rows, at_k, depth, left_stride);                  \
        else step_ahead(&ahead);                                                         \
        prefetch_output(tile_step, end / CHUNK_DEPTH - 1);                               \
        NO_UNROLL for (; at_k < end; at_k += (unrolled))                                 \
            UNROLL for (int i = 0; i < (unrolled); i++, right_row += (stride)) {         \
                EACH_LINE if (line < (vectors) * VECTOR_WIDTH)                           \
                    PREFETCH(right_row + (size_t)PANEL_AHEAD_ROWS * (stride) + line);    \
                RANK_1_UPDATE(read, right_row, vectors, i)                               \
            }                                                                            \
    }
#define FINISH_UPDATE(read, right_row, stride)                                                                            \
    NO_UNROLL for (; at_k < (size_t)depth; at_k++, right_row += (stride)) RANK_1_UPDATE(read, right_row, TILE_VECTORS, 0)

// The tile's own rows of `left`, and from near their end the next tile's.
FUNCTION void prefetch_left(LEFT_SPACE const real* left_rows[TILE_ROWS], size_t at_k, int depth, int stride) {
    size_t at = at_k + MIN(AHEAD_ELEMENTS, depth);
    if (at >= (size_t)depth) at += (size_t)TILE_ROWS * stride - depth;
    EACH_ROW UNROLL for (int line = 0; line < CHUNK_DEPTH; line += LINE_ELEMENTS) PREFETCH(left_rows[r] + at + line);
}

// One part of a tile of C. All at once would stall the arithmetic.
FUNCTION void prefetch_output(KcStep kc_step, size_t part) {
#if SWAPPED
    if (part < CEIL_DIV(TILE_COLS, 4))
        UNROLL for (int x = 0; x < 4; x++) PREFETCH(kc_step.to + AT(4 * part + x, TILE_ROWS - 1, kc_step.ld_to));
#else
    if (part < TILE_ROWS)
        UNROLL for (int x = 0; x < TILE_COLS; x += 64 / (int)sizeof(real)) PREFETCH(kc_step.to + AT(part, x, kc_step.ld_to));
#endif
}

FUNCTION void store_sums(KcStep kc_step, vector sums[TILE_ROWS][TILE_VECTORS], int rows, int cols) {
#if !SWAPPED
    if (rows == TILE_ROWS && cols == TILE_COLS && kc_step.steps == 0) {
        EACH_SUM sums[r][v] = sums[r][v] * SPLAT(kc_step.alpha);
        if (kc_step.beta != 0)
            EACH_SUM sums[r][v] = SPLAT(kc_step.beta) * LOAD_VECTOR(GLOBAL, kc_step.addend + AT(r, v * VECTOR_WIDTH, kc_step.ld_addend)) + sums[r][v];
        EACH_SUM STORE_VECTOR(GLOBAL, kc_step.to + AT(r, v * VECTOR_WIDTH, kc_step.ld_to), sums[r][v]);
        return;
    }
#endif
    // Indexing `sums` by a variable would move it out of the registers, so the loops use a copy.
    real tile[TILE_ROWS * TILE_COLS];
    EACH_SUM STORE_VECTOR(PRIVATE, tile + r * TILE_COLS + v * VECTOR_WIDTH, sums[r][v]);
    STORE_TILE(kc_step, PRIVATE, tile, rows, cols)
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
    LOCAL real* packed_blocks = panel + micro_panels * TILE_COLS * block_depth;
    // A ragged last micro-panel is always packed: read in place, it would run past the end.
    const int first_packed_col = PACK_RIGHT ? 0 : block.cols / TILE_COLS * TILE_COLS;
    const bool fetch_panel = cols > rows && block.rows <= MAX_ROWS_TO_FETCH_PANEL;
    const int spare_cols = count_spare_cols(block), vector_cols = block.cols - spare_cols;
    // With one micro-panel, `left` is read only once, and memory sets the pace.
    const bool narrow = !PACK_LEFT && !fetch_panel && vector_cols <= TILE_COLS;

    for (int done = 0; done < block.depth; done += block_depth) {
        const int depth = MIN(block_depth, block.depth - done);
        const int steps_per_sweep = CEIL_DIV(vector_cols, TILE_COLS) * CEIL_DIV(depth, CHUNK_DEPTH);
        const int depth_per_tile = CEIL_DIV(depth, micro_panels * (PACKED_ROWS / TILE_ROWS));
        const KcStep kc_step = begin_kc_step(OUTPUT(block), block, done, depth);
        GLOBAL const stored* window = right + OFFSET(RIGHT_ALONG_K, 0, done, right_stride);
        if (first_packed_col < block.cols) pack_panel(panel, window, right_stride, first_packed_col, block.cols, depth);
        LOCAL real* spare = panel + vector_cols / TILE_COLS * TILE_COLS * depth + vector_cols % TILE_COLS;
        pack_spare_cols(spare, window + OFFSET(RIGHT_ALONG_K, vector_cols, 0, right_stride), right_stride, spare_cols, depth);
        Lookahead ahead = look_ahead(window + OFFSET(RIGHT_ALONG_K, 0, depth, right_stride), RIGHT_ALONG_K, block.cols,
                                     MIN(block_depth, block.depth - done - depth), right_stride,
                                     steps_per_sweep * CEIL_DIV(MIN(block.rows, MAX_ROWS_TO_FETCH_PANEL), TILE_ROWS));
        int fetched_depth = 0, packed_depth = 0;  // of the block of `left` that comes next

        for (int row = 0; row < block.rows; row += TILE_ROWS) {
            const int block_row = row / PACKED_ROWS * PACKED_ROWS, next_rows = MIN(PACKED_ROWS, block.rows - block_row - PACKED_ROWS);
            const int turn = row / PACKED_ROWS % PACKED_BLOCKS;
            LOCAL real* packed_block = packed_blocks + turn * PACKED_ROWS * depth;
            GLOBAL const stored* source = left + OFFSET(LEFT_ALONG_K, block_row, done, left_stride);
            GLOBAL const stored* next_source = source + OFFSET(LEFT_ALONG_K, PACKED_ROWS, 0, left_stride);
            if (row == block_row) {
                if (PACK_LEFT) pack_block(packed_block, source, left_stride, MIN(PACKED_ROWS, block.rows - row), packed_depth, depth, depth);
                fetched_depth = packed_depth = 0;
                if (!fetch_panel)
                    ahead = look_ahead(next_source, LEFT_ALONG_K, next_rows, depth, left_stride,
                                       steps_per_sweep * (PACKED_ROWS / TILE_ROWS));
            }
            // Rows past the edge repeat the last one and are never stored.
            const int tile_rows = MIN(TILE_ROWS, block.rows - row);
            LEFT_SPACE const real* left_rows[TILE_ROWS];
            EACH_ROW {
#if !PACK_LEFT
                left_rows[r] = source + (size_t)MIN(r, tile_rows - 1) * left_stride;
#elif LEFT_ALONG_K
                left_rows[r] = packed_block + MIN(r, tile_rows - 1) * depth;
#else
                left_rows[r] = packed_block + (row - block_row) * depth + r;
#endif
            }

            for (int col = 0; col < vector_cols; col += TILE_COLS) {
                const int y = block.row + row, x = block.col + col, tile_cols = MIN(TILE_COLS, vector_cols - col);
                const KcStep tile_step = SWAPPED ? moved(kc_step, x, y) : moved(kc_step, y, x);
                vector sums[TILE_ROWS][TILE_VECTORS];
                EACH_SUM sums[r][v] = SPLAT(0);
                size_t at_k = 0;
                if (PACK_RIGHT || col >= first_packed_col) {
                    LOCAL const real* right_row = panel + col * depth;
                    if (TILE_VECTORS > 1 && tile_cols <= HALF_VECTORS * VECTOR_WIDTH) {
                        RANK_K_UPDATE(READ_PACKED, right_row, TILE_COLS, HALF_VECTORS, 1)
                    } else {
                        RANK_K_UPDATE(READ_PACKED, right_row, TILE_COLS, TILE_VECTORS, 4)
                    }
                    FINISH_UPDATE(READ_PACKED, right_row, TILE_COLS)
                } else {
                    GLOBAL const stored* right_row = window + col;
                    RANK_K_UPDATE(READ_VECTOR, right_row, right_stride, TILE_VECTORS, 4)
                    FINISH_UPDATE(READ_VECTOR, right_row, right_stride)
                }
                store_sums(tile_step, sums, tile_rows, tile_cols);
#if PACKED_BLOCKS == 2
                // What the tile before prefetched is packed at once: rows a power of two apart would not stay cached.
                if (next_rows > 0)
                    pack_block(packed_blocks + (1 - turn) * PACKED_ROWS * depth, next_source, left_stride, next_rows,
                               packed_depth, fetched_depth, depth);
                packed_depth = fetched_depth;
                fetched_depth = MIN(depth, fetched_depth + depth_per_tile);
#endif
            }
            if (spare_cols > 0) {
                const int y = block.row + row, x = block.col + vector_cols;
                multiply_spare_cols(SWAPPED ? moved(kc_step, x, y) : moved(kc_step, y, x), left_rows, spare, tile_rows, spare_cols, depth);
            }
        }
    }
}
