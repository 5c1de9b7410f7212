// How both GEMM families share out C[m, n] = A[m, k] B[k, n], all row-major.

#define PRIVATE
#define MIN(left, right) ((left) < (right) ? (left) : (right))
#define CEIL_DIV(dividend, divisor) (((dividend) - 1) / (divisor) + 1)

// With split-K, `c` holds one m x n partial product for each slice of k.
#define GEMM_PARAMETERS                                                                        \
    const int m, const int n, const int k, GLOBAL const real* RESTRICT a,                      \
        GLOBAL const real* RESTRICT b, GLOBAL real* RESTRICT c, const int slice_depth

// One work-group's part: `rows` x `cols` of C from (row, col), over `depth` terms from `term`.
typedef struct {
    int row, col, term;
    int rows, cols, depth;
    size_t output_offset;
} Block;

// The grid has one dimension because GPUs limit the others to 65,535 groups.
FUNCTION Block find_block(int m, int n, int k, int block_rows, int block_cols, int slice_depth) {
    const int across = CEIL_DIV(n, block_cols), down = CEIL_DIV(m, block_rows);
    const int slice = GROUP_ID / across / down;
    Block block;
    block.row = GROUP_ID / across % down * block_rows;
    block.col = GROUP_ID % across * block_cols;
    block.term = slice * slice_depth;
    block.rows = MIN(block_rows, m - block.row);
    block.cols = MIN(block_cols, n - block.col);
    block.depth = MIN(slice_depth, k - block.term);
    block.output_offset = ((size_t)slice * m + block.row) * n + block.col;
    return block;
}
