// The second pass of split-K: adds the slices' partial products, always in the same order.

KERNEL(GROUP_SIZE) sum_slices(const int elements, const int slices, GLOBAL const real* RESTRICT partials,
                              GLOBAL real* RESTRICT c) {
    const int at = GROUP_ID * GROUP_SIZE + LOCAL_ID;
    if (at >= elements) return;
    real sum = 0;
    for (int slice = 0; slice < slices; slice++) sum += partials[(size_t)slice * elements + at];
    c[at] = sum;
}
