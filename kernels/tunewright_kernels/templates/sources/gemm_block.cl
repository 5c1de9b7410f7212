// What every GEMM family shares: the parameters, and how C[m, n] = A[m, k] B[k, n] is shared out.
// All are row-major. With A_TRANSPOSED, A is stored k x m; with B_TRANSPOSED, B is stored n x k.

#define PRIVATE
#define MIN(left, right) ((left) < (right) ? (left) : (right))
#define CEIL_DIV(dividend, divisor) (((dividend) - 1) / (divisor) + 1)

#define GEMM_PARAMETERS                                                                        \
    const int m, const int n, const int k, GLOBAL const stored* RESTRICT a,                    \
        GLOBAL const stored* RESTRICT b, const int slice_depth, EPILOGUE_PARAMETERS

// One work-group's part: `rows` x `cols` of C from (row, col), over `depth` terms from `term`.
typedef struct {
    int row, col, term;
    int rows, cols, depth;
    size_t slice_offset;  // of its slice's m x n partial product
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
    block.slice_offset = (size_t)slice * m * n;
    return block;
}
