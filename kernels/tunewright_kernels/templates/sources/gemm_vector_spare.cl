// The outer-product kernel's last few columns, which would leave most of a vector empty.
// They are dot products instead, with vectors along k.

#if PACK_LEFT
#define LEFT_SPACE LOCAL
#else
#define LEFT_SPACE GLOBAL
#endif
// Columns at a time: as many as the registers hold, of which vectors of 64 bytes come with 32.
#define SPARE_GROUP (TILE_ROWS > 12 ? 1 : MIN(4, (VECTOR_WIDTH * (int)sizeof(real) == 64 ? 31 : 15) / (TILE_ROWS + 1)))
// A shorter dot product would cost more to sum across its lanes than it saves.
#define MIN_SPARE_DEPTH 256

FUNCTION int count_spare_cols(Block block) {
    const int cols = block.cols % VECTOR_WIDTH;
    if (!LEFT_ALONG_K) return 0;
    return cols <= VECTOR_WIDTH / 2 && block.cols > VECTOR_WIDTH && block.depth >= MIN_SPARE_DEPTH ? cols : 0;
}

// `spare` is their vector in a packed micro-panel. Each whole square of it is written again, transposed.
FUNCTION void pack_spare_cols(LOCAL real* spare, GLOBAL const stored* right, int stride, int cols, int depth) {
    NO_UNROLL for (int at_k = 0; cols > 0 && at_k + VECTOR_WIDTH <= depth; at_k += VECTOR_WIDTH)
        NO_UNROLL for (int col = 0; col < cols; col++)
            UNROLL_BY_4 for (int lane = 0; lane < VECTOR_WIDTH; lane++)
                spare[(at_k + col) * TILE_COLS + lane] = READ(right + OFFSET(RIGHT_ALONG_K, col, at_k + lane, stride));
}

FUNCTION void multiply_spare_cols(KcStep kc_step, LEFT_SPACE const real* left_rows[TILE_ROWS], LOCAL const real* spare,
                                  int rows, int cols, int depth) {
    const int vector_depth = depth / VECTOR_WIDTH * VECTOR_WIDTH;
    NO_UNROLL for (int first = 0; first < cols; first += SPARE_GROUP) {
        vector sums[TILE_ROWS][SPARE_GROUP], from_right[SPARE_GROUP];
        EACH_ROW UNROLL for (int c = 0; c < SPARE_GROUP; c++) sums[r][c] = SPLAT(0);
        NO_UNROLL for (size_t at_k = 0; at_k < (size_t)vector_depth; at_k += VECTOR_WIDTH) {
            // Columns past the edge hold other numbers, and are never stored.
            UNROLL for (int c = 0; c < SPARE_GROUP; c++)
                from_right[c] = LOAD_VECTOR(LOCAL, spare + (at_k + MIN(first + c, VECTOR_WIDTH - 1)) * TILE_COLS);
            EACH_ROW {
                const vector from_left = LOAD_VECTOR(LEFT_SPACE, left_rows[r] + at_k);
                UNROLL for (int c = 0; c < SPARE_GROUP; c++) sums[r][c] = from_left * from_right[c] + sums[r][c];
            }
        }
        real lanes[TILE_ROWS][SPARE_GROUP][VECTOR_WIDTH];
        EACH_ROW UNROLL for (int c = 0; c < SPARE_GROUP; c++) STORE_VECTOR(PRIVATE, lanes[r][c], sums[r][c]);
        NO_UNROLL for (int c = 0; c < MIN(SPARE_GROUP, cols - first); c++) {
            real totals[TILE_ROWS];
            NO_UNROLL for (int r = 0; r < TILE_ROWS; r++) totals[r] = sum_lanes(lanes[r][c]);
            NO_UNROLL for (int at_k = vector_depth; at_k < depth; at_k++)
                EACH_ROW totals[r] += left_rows[r][at_k] * spare[at_k * TILE_COLS + first + c];
            NO_UNROLL for (int r = 0; r < rows; r++)
                update_element(SWAPPED ? moved(kc_step, first + c, r) : moved(kc_step, r, first + c), totals[r], 0);
        }
    }
}
