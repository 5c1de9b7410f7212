// How the GPU families write their sums.

// Whether a vector that starts in a column divisible by VECTOR_WIDTH is aligned in every array in use.
FUNCTION bool output_aligned(Output out) {
    if (out.steps & KEEP_PARTIAL) return out.ldc % VECTOR_WIDTH == 0;  // a workspace starts aligned
    return rows_aligned(out.c, out.ldc, VECTOR_WIDTH) &&
           (out.beta == 0 || rows_aligned(out.addend, out.ld_addend, VECTOR_WIDTH)) &&
           (!(out.steps & ADD_BIAS) || rows_aligned(out.bias, 0, VECTOR_WIDTH));
}

// Stores up to `count` sums, from (row, col) on.
FUNCTION void store_run(Output out, bool aligned, vector sum, int row, int col, int count) {
    const size_t at = AT(row, col, out.ldc);
    if (count >= VECTOR_WIDTH && aligned) {
        if (out.steps & KEEP_PARTIAL) {
            *(GLOBAL vector*)((GLOBAL real*)out.c + at) = sum;
            return;
        }
        sum = sum * SPLAT(out.alpha);
        if (out.beta != 0) sum = sum + SPLAT(out.beta) * READ_ALIGNED(out.addend + AT(row, col, out.ld_addend));
        if (out.steps & ADD_BIAS) sum = sum + READ_ALIGNED(out.bias + col);
        if (out.steps & APPLY_RELU) sum = relu_vector(sum);
        WRITE_ALIGNED(out.c + at, sum);
        return;
    }
    real lanes[VECTOR_WIDTH];
    STORE_VECTOR(PRIVATE, lanes, sum);
    // The lanes shift down, as indexing them by a variable would move them out of the registers.
    NO_UNROLL for (int done = 0; done < MIN(count, VECTOR_WIDTH); done++) {
        if (out.steps & KEEP_PARTIAL)
            ((GLOBAL real*)out.c)[at + done] = lanes[0];
        else
            finish_element(out, lanes[0], row, col + done);
        UNROLL for (int lane = 1; lane < VECTOR_WIDTH; lane++) lanes[lane - 1] = lanes[lane];
    }
}
