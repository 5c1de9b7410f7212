// out = A^T x, for A of n rows and m columns. An item keeps the sums of ITEM_VECTORS vectors of
// columns in registers. A group is `group_cols` items wide, and its rows of items share a slice.

#define ITEM_SUMS (ITEM_VECTORS * VECTOR_WIDTH)

FUNCTION void sum_vectors(real* totals, const int m, GLOBAL const stored* a, GLOBAL const stored* x,
                          const int first_col, const int col_step, int row, const int end, const int team,
                          const bool aligned) {
    vector sums[ITEM_VECTORS];
    UNROLL for (int v = 0; v < ITEM_VECTORS; v++) sums[v] = SPLAT(0);
#define ADD_ROW(row)                                                                          \
    UNROLL for (int v = 0; v < ITEM_VECTORS; v++) {                                           \
        GLOBAL const stored* from = a + (size_t)(row) * m + first_col + v * col_step;         \
        sums[v] = ADD(sums[v], MULTIPLY(READ_IF_ALIGNED(aligned, from), SPLAT(READ(x + (row))))); \
    }
    NO_UNROLL for (; row + (ITEM_ROWS - 1) * team < end; row += ITEM_ROWS * team) {
        UNROLL for (int r = 0; r < ITEM_ROWS; r++) { ADD_ROW(row + r * team) }
    }
    NO_UNROLL for (; row < end; row += team) { ADD_ROW(row) }
    UNROLL for (int v = 0; v < ITEM_VECTORS; v++) STORE_VECTOR(PRIVATE, totals + v * VECTOR_WIDTH, sums[v]);
}

FUNCTION int col_of(const int nth, const int first_col, const int col_step) {
    return first_col + nth / VECTOR_WIDTH * col_step + nth % VECTOR_WIDTH;
}

KERNEL(GROUP_SIZE) reduce_cols_gpu(const int m, const int n, const int slice_length, const int group_cols,
                                   GLOBAL const stored* RESTRICT a, GLOBAL const stored* RESTRICT x,
                                   RESULT_PARAMETERS) {
    LOCAL_ARRAY real exchange[ITEM_SUMS * GROUP_SIZE];
    const int team = GROUP_SIZE / group_cols, member = LOCAL_ID / group_cols;
    const int block_cols = group_cols * ITEM_SUMS, blocks = (m + block_cols - 1) / block_cols;
    const int slice = GROUP_ID / blocks, start = slice * slice_length;
    const int end = start + smaller(slice_length, n - start);
    const int first_col = GROUP_ID % blocks * block_cols + LOCAL_ID % group_cols * VECTOR_WIDTH;
    const int col_step = group_cols * VECTOR_WIDTH;
    real totals[ITEM_SUMS];
    if (col_of(ITEM_SUMS - 1, first_col, col_step) >= m) {  // the item is on or past the edge
        UNROLL for (int nth = 0; nth < ITEM_SUMS; nth++) totals[nth] = 0;
        for (int row = start + member; row < end && first_col < m; row += team) {
            UNROLL for (int nth = 0; nth < ITEM_SUMS; nth++) {
                const real value = READ(a + (size_t)row * m + smaller(col_of(nth, first_col, col_step), m - 1));
                totals[nth] = ADD_SCALARS(totals[nth], MULTIPLY_SCALARS(value, READ(x + row)));
            }
        }
    } else if (m % VECTOR_WIDTH == 0) {
        sum_vectors(totals, m, a, x, first_col, col_step, start + member, end, team, true);
    } else {
        sum_vectors(totals, m, a, x, first_col, col_step, start + member, end, team, false);
    }
    sum_over_team(totals, ITEM_SUMS, exchange, member, team, group_cols);
    UNROLL for (int nth = 0; nth < ITEM_SUMS; nth++) {
        const int col = col_of(nth, first_col, col_step);
        if (member == 0 && col < m) DELIVER(slice, m, col, totals[nth]);
    }
}
