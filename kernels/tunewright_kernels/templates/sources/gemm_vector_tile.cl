// A tile of C in registers, as the kernels that sum outer products keep it.

#define TILE_COLS (TILE_VECTORS * VECTOR_WIDTH)
#define EACH_ROW UNROLL for (int r = 0; r < TILE_ROWS; r++)
#define EACH_VECTOR UNROLL for (int v = 0; v < TILE_VECTORS; v++)
#define EACH_SUM EACH_ROW EACH_VECTOR
#define EACH_LINE UNROLL for (int line = 0; line < TILE_COLS; line += LINE_ELEMENTS)

// Finishes the first `rows` x `cols` of a tile that lies in memory.
#if SWAPPED
#define STORE_TILE(kc_step, space, tile, rows, cols)                                                          \
    NO_UNROLL for (int x = 0; x < (cols); x++, kc_step = moved(kc_step, 1, 0)) {                              \
        if ((rows) == TILE_ROWS && kc_step.steps == 0) {                                                      \
            real values[TILE_ROWS];                                                                           \
            EACH_ROW values[r] = kc_step.alpha * (tile)[r * TILE_COLS + x];                                   \
            if (kc_step.beta != 0) EACH_ROW values[r] += kc_step.beta * kc_step.addend[r];                    \
            EACH_ROW kc_step.to[r] = values[r];                                                               \
        } else {                                                                                              \
            NO_UNROLL for (int r = 0; r < (rows); r++) update_element(kc_step, (tile)[r * TILE_COLS + x], r); \
        }                                                                                                     \
    }
#else
#define STORE_TILE(kc_step, space, tile, rows, cols)                                                                   \
    NO_UNROLL for (int r = 0; r < (rows); r++, kc_step = moved(kc_step, 1, 0)) {                                       \
        UNROLL for (int x = 0; x < TILE_COLS; x += VECTOR_WIDTH)                                                       \
            if (x + VECTOR_WIDTH <= (cols)) update_vector(kc_step, LOAD_VECTOR(space, (tile) + r * TILE_COLS + x), x); \
        NO_UNROLL for (int x = (cols) / VECTOR_WIDTH * VECTOR_WIDTH; x < (cols); x++)                                  \
            update_element(kc_step, (tile)[r * TILE_COLS + x], x);                                                     \
    }
#endif
