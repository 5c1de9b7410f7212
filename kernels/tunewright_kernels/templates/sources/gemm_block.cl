// What every GEMM family shares: the parameters, and how C[m, n] = A[m, k] B[k, n] is shared out.
// All are row-major. With A_TRANSPOSED, A is stored k x m; with B_TRANSPOSED, B is stored n x k.

#define PRIVATE
#define MIN(left, right) ((left) < (right) ? (left) : (right))
#define CEIL_DIV(dividend, divisor) (((dividend) - 1) / (divisor) + 1)

// Groups that run at the same time cover a patch of C this many blocks high, and not a few long rows.
// They then share more of A and B in the L2 cache.
#define PATCH_HEIGHT 8

#define GEMM_PARAMETERS                                                                           \
    const int m, const int n, const int k, GLOBAL const stored* RESTRICT a,                       \
        GLOBAL const stored* RESTRICT b, const int slice_depth, const int slices,                 \
        const int offset_a, const int lda, const int stride_a, const int offset_b, const int ldb, \
        const int stride_b, EPILOGUE_PARAMETERS

// In a kernel: the matrices that a block belongs to.
#define MATRIX_A(block) (a + AT((block).matrix, offset_a, stride_a))
#define MATRIX_B(block) (b + AT((block).matrix, offset_b, stride_b))
#define OUTPUT(block) block_output(EPILOGUE_ARGUMENTS, block, m, n)

// The offset of element `at_k` in a row of A or a column of B, whichever way the operand is stored.
#define OFFSET(along_k, side, at_k, ld) ((along_k) ? AT(side, at_k, ld) : AT(at_k, side, ld))

// One work-group's part: `rows` x `cols` of one matrix of C from (row, col), over `depth` of k from `first_k`.
typedef struct {
    int matrix, row, col, first_k;
    int rows, cols, depth;
    int product;  // counts the slices of all matrices
} Block;

// A block that still lacks its rows and columns.
FUNCTION Block find_slice(unsigned product, int k, int slice_depth, unsigned slices) {
    Block block;
    block.product = product;
    block.matrix = product / slices;
    block.first_k = product % slices * slice_depth;
    block.depth = MIN(slice_depth, k - block.first_k);
    return block;
}

// The grid has one dimension because GPUs limit the others to 65,535 groups.
FUNCTION Block find_block(int m, int n, int k, int block_rows, int block_cols, int slice_depth, int slices) {
    const unsigned across = CEIL_DIV(n, block_cols), down = CEIL_DIV(m, block_rows), group = GROUP_ID;
    const unsigned y = group / across % down, top = y / PATCH_HEIGHT * PATCH_HEIGHT;
    const unsigned height = MIN(PATCH_HEIGHT, down - top), place = (y - top) * across + group % across;
    Block block = find_slice(group / across / down, k, slice_depth, slices);
    block.row = (top + place % height) * block_rows;
    block.col = place / height * block_cols;
    block.rows = MIN(block_rows, m - block.row);
    block.cols = MIN(block_cols, n - block.col);
    return block;
}

FUNCTION Output block_output(EPILOGUE_PARAMETERS, Block block, int m, int n) {
    Output out = find_output(EPILOGUE_ARGUMENTS, block.matrix);
    if (steps & KEEP_PARTIAL) {
        out.c = (GLOBAL stored*)((GLOBAL real*)c + (size_t)block.product * m * n);
        out.ldc = n;
    }
    return out;
}

// Whether every row starts on a multiple of `count` elements. Even a buffer's own start may not.
FUNCTION bool rows_aligned(GLOBAL const stored* first_row, int ld, unsigned count) {
    return ((unsigned)(size_t)first_row / (unsigned)sizeof(stored) | ld) % count == 0;
}
