// out = alpha * x + beta * y, where out may be x or y. With FILL, out = alpha. With BROADCAST,
// x has rows of `cols` elements, and y is one row or one column.

// An ordinary store first reads its cache line, which is wasted on a line that is overwritten whole.
#if defined(__x86_64__) && defined(__clang__) && !defined(__CUDACC__) && !HALF_STORAGE
#define CAN_BYPASS_CACHE 1
#define WRITE_PAST_CACHE(pointer, value) __builtin_nontemporal_store(value, (GLOBAL vector*)(pointer))
#define FINISH_WRITES_PAST_CACHE() __builtin_ia32_sfence()
#else
#define CAN_BYPASS_CACHE 0
#define WRITE_PAST_CACHE WRITE_ALIGNED
#define FINISH_WRITES_PAST_CACHE()
#endif

#if FILL
#define INPUTS const real alpha
#define PASS_INPUTS alpha
#elif BROADCAST
#define INPUTS                                                                                       \
    const real alpha, GLOBAL const stored *x, const real beta, GLOBAL const stored *y, const int cols, \
        const int y_is_row
#define PASS_INPUTS alpha, x, beta, y, cols, y_is_row
#else
#define INPUTS const real alpha, GLOBAL const stored *x, const real beta, GLOBAL const stored *y
#define PASS_INPUTS alpha, x, beta, y
#endif

#if BROADCAST
FUNCTION int y_place(const unsigned at, const unsigned cols, const int y_is_row) {
    return y_is_row ? at % cols : at / cols;
}

FUNCTION vector read_y(const unsigned at, GLOBAL const stored* y, const unsigned cols, const int y_is_row) {
    if (at % cols + VECTOR_WIDTH <= cols) {
        GLOBAL const stored* from = y + y_place(at, cols, y_is_row);
        return y_is_row ? READ_VECTOR(from) : SPLAT(READ(from));
    }
    real lanes[VECTOR_WIDTH];  // the vector spans rows
    NO_UNROLL for (int lane = 0; lane < VECTOR_WIDTH; lane++) {
        lanes[lane] = READ(y + y_place(at + lane, cols, y_is_row));
    }
    return LOAD_VECTOR(PRIVATE, lanes);
}
#define Y_VECTOR(at) read_y(at, y, cols, y_is_row)
#define Y_ELEMENT(at) READ(y + y_place(at, cols, y_is_row))
#else
#define Y_VECTOR(at) READ_ALIGNED(y + (at))
#define Y_ELEMENT(at) READ(y + (at))
#endif

#if FILL
#define RESULT_VECTOR(at) SPLAT(alpha)
#define RESULT_ELEMENT(at) alpha
#else
#define RESULT_VECTOR(at) ADD(MULTIPLY(SPLAT(alpha), READ_ALIGNED(x + (at))), MULTIPLY(SPLAT(beta), Y_VECTOR(at)))
#define RESULT_ELEMENT(at) \
    ADD_SCALARS(MULTIPLY_SCALARS(alpha, READ(x + (at))), MULTIPLY_SCALARS(beta, Y_ELEMENT(at)))
#endif

// Every load comes before the stores, which the compiler cannot arrange: out may be an input.
FUNCTION void compute_step(vector* results, const int part_elements, const int tile, const int prefetch_bytes,
                           INPUTS) {
    UNROLL for (int nth = 0; nth < STEP_VECTORS; nth++) {
        const size_t at = step_place(part_elements, tile, nth);
#if !FILL
        read_ahead(x + at, nth % ITEM_VECTORS, prefetch_bytes);
        if (!BROADCAST) read_ahead(y + at, nth % ITEM_VECTORS, prefetch_bytes);
#endif
        results[nth] = RESULT_VECTOR(at);
    }
}

// A macro: given both kinds of store in one loop, LLVM merges them into an ordinary one.
#define WRITE_TILES(store)                                                            \
    FOR_TILES(tile, walk) {                                                           \
        vector results[STEP_VECTORS];                                                 \
        compute_step(results, walk.part_elements, tile, prefetch_bytes, PASS_INPUTS); \
        UNROLL for (int nth = 0; nth < STEP_VECTORS; nth++) {                         \
            store(out + step_place(walk.part_elements, tile, nth), results[nth]);     \
        }                                                                             \
    }

KERNEL(GROUP_SIZE) elementwise(const int elements, const int groups, const int bypass_cache,
                               const int prefetch_bytes, GLOBAL stored* out, INPUTS) {
    const Walk walk = plan_walk(elements, groups);
#if FILL
    bool in_place = false;
#else
    const bool in_place = out == x || out == y;  // then the line has been read anyway
#endif
    if (CAN_BYPASS_CACHE == 1 && bypass_cache && !in_place) {
        WRITE_TILES(WRITE_PAST_CACHE)
        FINISH_WRITES_PAST_CACHE();
    } else {
        WRITE_TILES(WRITE_ALIGNED)
    }
    FOR_SPARE_VECTORS(at, walk) {
        const vector result = RESULT_VECTOR(at);
        WRITE_ALIGNED(out + at, result);
    }
    FOR_SPARE_ELEMENTS(at, walk, elements) { WRITE(out + at, RESULT_ELEMENT(at)); }
}
