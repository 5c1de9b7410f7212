// out = A x, for A of m rows and n columns. A team of `group_cols` items sums ITEM_ROWS rows, which
// share the loads of x, over one slice of the columns.

FUNCTION void sum_rows(real* totals, const int m, const int n, GLOBAL const stored* a, GLOBAL const stored* x,
                       const int first_row, const int start, const int end, const int member, const int team,
                       const int prefetch_bytes, const bool aligned) {
    GLOBAL const stored* rows[ITEM_ROWS];
    vector sums[ITEM_ROWS][ITEM_VECTORS];
    UNROLL for (int r = 0; r < ITEM_ROWS; r++) {
        rows[r] = a + (size_t)smaller(first_row + r, m - 1) * n;  // past the edge, the last row again
        UNROLL for (int v = 0; v < ITEM_VECTORS; v++) sums[r][v] = SPLAT(0);
    }
    const int step = team * VECTOR_WIDTH;
    int col = start + member * VECTOR_WIDTH;
    NO_UNROLL for (; col + (ITEM_VECTORS - 1) * step + VECTOR_WIDTH <= end; col += ITEM_VECTORS * step) {
        UNROLL for (int v = 0; v < ITEM_VECTORS; v++) {
            const int at = col + v * step;
            const vector weights = READ_ALIGNED(x + at);
            UNROLL for (int r = 0; r < ITEM_ROWS; r++) {
                read_ahead(rows[r] + at, v, prefetch_bytes);
                sums[r][v] = ADD(sums[r][v], MULTIPLY(READ_IF_ALIGNED(aligned, rows[r] + at), weights));
            }
        }
    }
    NO_UNROLL for (; col + VECTOR_WIDTH <= end; col += step) {
        const vector weights = READ_ALIGNED(x + col);
        UNROLL for (int r = 0; r < ITEM_ROWS; r++) {
            sums[r][0] = ADD(sums[r][0], MULTIPLY(READ_IF_ALIGNED(aligned, rows[r] + col), weights));
        }
    }
    UNROLL for (int r = 0; r < ITEM_ROWS; r++) {
        UNROLL for (int v = 1; v < ITEM_VECTORS; v++) sums[r][0] = ADD(sums[r][0], sums[r][v]);
        totals[r] = sum_lanes(sums[r][0]);
    }
    NO_UNROLL for (int at = end - end % VECTOR_WIDTH + member; at < end; at += team) {
        UNROLL for (int r = 0; r < ITEM_ROWS; r++) {
            totals[r] = ADD_SCALARS(totals[r], MULTIPLY_SCALARS(READ(rows[r] + at), READ(x + at)));
        }
    }
}

KERNEL(GROUP_SIZE) reduce_rows(const int m, const int n, const int slices, const int slice_length,
                               const int group_cols, const int block_rows, const int prefetch_bytes,
                               GLOBAL const stored* RESTRICT a, GLOBAL const stored* RESTRICT x,
                               RESULT_PARAMETERS) {
    LOCAL_ARRAY real exchange[ITEM_ROWS * GROUP_SIZE];
    const int team = GROUP_SIZE == 1 ? 1 : group_cols, member = LOCAL_ID % team;
    const int slice = GROUP_ID % slices, start = slice * slice_length;
    const int end = start + smaller(slice_length, n - start);
    const int block = GROUP_ID / slices * block_rows;
#if GROUP_SIZE == 1
    NO_UNROLL for (int row = block; row - block < block_rows && row < m; row += ITEM_ROWS)
#else
    const int row = block + LOCAL_ID / team * ITEM_ROWS;
#endif
    {
        real totals[ITEM_ROWS];
        if (GROUP_SIZE > 1 && n % VECTOR_WIDTH == 0) {
            sum_rows(totals, m, n, a, x, row, start, end, member, team, prefetch_bytes, true);
        } else {
            sum_rows(totals, m, n, a, x, row, start, end, member, team, prefetch_bytes, false);
        }
        sum_over_team(totals, ITEM_ROWS, exchange, member, team, 1);
        UNROLL for (int r = 0; r < ITEM_ROWS; r++) {
            if (member == 0 && row + r < m) DELIVER(slice, m, row + r, totals[r]);
        }
    }
}
