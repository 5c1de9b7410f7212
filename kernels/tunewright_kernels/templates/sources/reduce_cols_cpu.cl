// out = A^T x, for A of n rows and m columns. A thread sweeps along ITEM_ROWS rows at a time, and
// keeps the sums of its block of columns in the cache: a walk down the columns defeats the prefetcher.

FUNCTION void add_rows(LOCAL real* sums, const int cols, GLOBAL const stored* a, const size_t m,
                       GLOBAL const stored* x, const int rows, const int prefetch_bytes) {
    real weights[ITEM_ROWS];
    UNROLL for (int r = 0; r < rows; r++) weights[r] = READ(x + r);
#define ADD_VECTORS(count)                                                            \
    UNROLL for (int v = 0; v < count; v++) {                                          \
        const int at = col + v * VECTOR_WIDTH;                                        \
        vector sum = LOAD_VECTOR(LOCAL, sums + at);                                   \
        UNROLL for (int r = 0; r < rows; r++) {                                       \
            read_ahead(a + r * m + at, v, prefetch_bytes);                            \
            sum = ADD(sum, MULTIPLY(READ_VECTOR(a + r * m + at), SPLAT(weights[r]))); \
        }                                                                             \
        STORE_VECTOR(LOCAL, sums + at, sum);                                          \
    }
    int col = 0;
    NO_UNROLL for (; col + ITEM_VECTORS * VECTOR_WIDTH <= cols; col += ITEM_VECTORS * VECTOR_WIDTH) {
        ADD_VECTORS(ITEM_VECTORS)
    }
    NO_UNROLL for (; col + VECTOR_WIDTH <= cols; col += VECTOR_WIDTH) { ADD_VECTORS(1) }
    NO_UNROLL for (; col < cols; col++) {
        real sum = 0;
        UNROLL for (int r = 0; r < rows; r++) {
            sum = ADD_SCALARS(sum, MULTIPLY_SCALARS(READ(a + r * m + col), weights[r]));
        }
        sums[col] = ADD_SCALARS(sums[col], sum);
    }
}

KERNEL(1) reduce_cols_cpu(const int m, const int n, const int slice_length, const int block_cols,
                          const int prefetch_bytes, GLOBAL const stored* RESTRICT a,
                          GLOBAL const stored* RESTRICT x, RESULT_PARAMETERS SCRATCH_PARAMETER) {
    const int blocks = (m + block_cols - 1) / block_cols;
    const int first_col = GROUP_ID % blocks * block_cols, cols = smaller(block_cols, m - first_col);
    const int slice = GROUP_ID / blocks, start = slice * slice_length;
    const int end = start + smaller(slice_length, n - start);
    LOCAL real* sums = SCRATCH;
    for (int col = 0; col < cols; col++) sums[col] = 0;
    int row = start;
    NO_UNROLL for (; row + ITEM_ROWS <= end; row += ITEM_ROWS) {
        add_rows(sums, cols, a + (size_t)row * m + first_col, m, x + row, ITEM_ROWS, prefetch_bytes);
    }
    NO_UNROLL for (; row < end; row++) {
        add_rows(sums, cols, a + (size_t)row * m + first_col, m, x + row, 1, prefetch_bytes);
    }
    for (int col = 0; col < cols; col++) DELIVER(slice, m, first_col + col, sums[col]);
}
