// GEMM's second pass: adds the slices' partial products, always in the same order, and applies the
// epilogue. A work-item takes a vector from one row.

KERNEL(GROUP_SIZE) sum_slices(const int m, const int n, const int slices,
                              GLOBAL const real* RESTRICT partials, EPILOGUE_PARAMETERS) {
    const int item = GROUP_ID * GROUP_SIZE + LOCAL_ID, across = (n - 1) / VECTOR_WIDTH + 1;
    const int row = item / across, first_col = item % across * VECTOR_WIDTH;
    if (row >= m) return;
    const size_t row_start = (size_t)row * n, elements = (size_t)m * n;
    if (first_col + VECTOR_WIDTH <= n) {
        const size_t at = row_start + first_col;
        vector sum = SPLAT(0);
        for (int slice = 0; slice < slices; slice++)
            sum = sum + LOAD_VECTOR(GLOBAL, partials + slice * elements + at);
        sum = sum * SPLAT(alpha);
        if (beta != 0) sum = sum + SPLAT(beta) * READ_VECTOR(addend + at);
        if (steps & ADD_BIAS) sum = sum + READ_VECTOR(bias + first_col);
        if (steps & APPLY_RELU) sum = relu_vector(sum);
        WRITE_VECTOR(c + at, sum);
        return;
    }
    NO_UNROLL for (int col = first_col; col < n; col++) {
        real sum = 0;
        NO_UNROLL for (int slice = 0; slice < slices; slice++) sum += partials[slice * elements + row_start + col];
        WRITE(c + row_start + col, apply_epilogue(EPILOGUE_ARGUMENTS, sum, row_start + col, col));
    }
}
