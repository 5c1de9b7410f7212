// GEMM's second pass: adds the slices' partial products, always in the same order, and applies the
// epilogue. A work-item takes a vector from one row.

KERNEL(GROUP_SIZE) sum_slices(const int m, const int n, const int slices, const int batch,
                              GLOBAL const real* RESTRICT partials, EPILOGUE_PARAMETERS) {
    const unsigned item = GROUP_ID * GROUP_SIZE + LOCAL_ID, across = (n - 1) / VECTOR_WIDTH + 1;
    const int line = item / across, first_col = item % across * VECTOR_WIDTH;
    const int matrix = line < m ? 0 : line / m, row = line - matrix * m;  // one product needs no division
    if (matrix >= batch) return;
    const Output out = find_output(EPILOGUE_ARGUMENTS, matrix);
    const size_t elements = (size_t)m * n;
    GLOBAL const real* first_slice = partials + elements * slices * matrix + AT(row, 0, n);
    if (first_col + VECTOR_WIDTH <= n) {
        vector sum = SPLAT(0);
        for (int slice = 0; slice < slices; slice++)
            sum = sum + LOAD_VECTOR(GLOBAL, first_slice + slice * elements + first_col);
        sum = sum * SPLAT(alpha);
        if (beta != 0) sum = sum + SPLAT(beta) * READ_VECTOR(out.addend + AT(row, first_col, ld_addend));
        if (steps & ADD_BIAS) sum = sum + READ_VECTOR(out.bias + first_col);
        if (steps & APPLY_RELU) sum = relu_vector(sum);
        WRITE_VECTOR(out.c + AT(row, first_col, ldc), sum);
        return;
    }
    NO_UNROLL for (int col = first_col; col < n; col++) {
        real sum = 0;
        NO_UNROLL for (int slice = 0; slice < slices; slice++) sum += first_slice[slice * elements + col];
        finish_element(out, sum, row, col);
    }
}
