// The sum of x * y, or of x alone unless `weighted`. Each group sums one slice.

FUNCTION real sum_share(const int elements, const int slices, const int prefetch_bytes, GLOBAL const stored* x,
                        GLOBAL const stored* y, const bool weighted) {
#define TERMS(at) (weighted ? MULTIPLY(READ_ALIGNED(x + (at)), READ_ALIGNED(y + (at))) : READ_ALIGNED(x + (at)))
    const Walk walk = plan_walk(elements, slices);
    vector sums[STEP_VECTORS];
    UNROLL for (int nth = 0; nth < STEP_VECTORS; nth++) sums[nth] = SPLAT(0);
    FOR_TILES(tile, walk) {
        UNROLL for (int nth = 0; nth < STEP_VECTORS; nth++) {
            const size_t at = step_place(walk.part_elements, tile, nth);
            read_ahead(x + at, nth % ITEM_VECTORS, prefetch_bytes);
            if (weighted) read_ahead(y + at, nth % ITEM_VECTORS, prefetch_bytes);
            sums[nth] = ADD(sums[nth], TERMS(at));
        }
    }
    FOR_SPARE_VECTORS(at, walk) sums[0] = ADD(sums[0], TERMS(at));
    UNROLL for (int nth = 1; nth < STEP_VECTORS; nth++) sums[0] = ADD(sums[0], sums[nth]);
    real sum = sum_lanes(sums[0]);
    FOR_SPARE_ELEMENTS(at, walk, elements) {
        sum = ADD_SCALARS(sum, weighted ? MULTIPLY_SCALARS(READ(x + at), READ(y + at)) : READ(x + at));
    }
    return sum;
}

KERNEL(GROUP_SIZE) reduce_flat(const int elements, const int slices, const int prefetch_bytes, const int weighted,
                               GLOBAL const stored* RESTRICT x, GLOBAL const stored* RESTRICT y,
                               RESULT_PARAMETERS) {
    LOCAL_ARRAY real exchange[GROUP_SIZE];
    real sum = weighted ? sum_share(elements, slices, prefetch_bytes, x, y, true)
                        : sum_share(elements, slices, prefetch_bytes, x, y, false);
    sum_over_team(&sum, 1, exchange, LOCAL_ID, GROUP_SIZE, 1);
    if (LOCAL_ID == 0) DELIVER(GROUP_ID, 1, 0, sum);
}
