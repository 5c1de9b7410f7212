// How the GPU families write their sums.

// Stores up to `count` sums, from c[at] in column `col` on.
FUNCTION void store_run(EPILOGUE_PARAMETERS, vector sum, size_t slice_offset, size_t at, int col, int n, int count) {
    if (count >= VECTOR_WIDTH && n % VECTOR_WIDTH == 0) {
        if (steps & KEEP_PARTIAL) {
            *(GLOBAL vector*)((GLOBAL real*)c + slice_offset + at) = sum;
            return;
        }
        sum = sum * SPLAT(alpha);
        if (beta != 0) sum = sum + SPLAT(beta) * READ_ALIGNED(addend + at);
        if (steps & ADD_BIAS) sum = sum + READ_ALIGNED(bias + col);
        if (steps & APPLY_RELU) sum = relu_vector(sum);
        WRITE_ALIGNED(c + at, sum);
        return;
    }
    real lanes[VECTOR_WIDTH];
    STORE_VECTOR(PRIVATE, lanes, sum);
    // The lanes shift down, as indexing them by a variable would move them out of the registers.
    NO_UNROLL for (int done = 0; done < MIN(count, VECTOR_WIDTH); done++) {
        store_sum(EPILOGUE_ARGUMENTS, lanes[0], slice_offset, at + done, col + done);
        UNROLL for (int lane = 1; lane < VECTOR_WIDTH; lane++) lanes[lane - 1] = lanes[lane];
    }
}
