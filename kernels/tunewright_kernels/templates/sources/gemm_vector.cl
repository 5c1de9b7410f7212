// What the two GEMM kernels for CPUs share. A work-group is one work-item, and so one thread's task.
//
// They multiply `left` (rows x k) by `right` (k x cols). Those are A and B; or, when swapped, the
// transposes of B and A, which gives the transpose of C.

#define VECTOR_PARAMETERS GEMM_PARAMETERS, const int down, const int across, const int block_depth
#define LINE_ELEMENTS (64 / (int)sizeof(stored))

// The first of `total` elements in part `index` of `parts`, which differ by at most one tile.
FUNCTION int part_start(int index, int parts, int total, int tile) {
    const int start = (int)((int64)index * CEIL_DIV(total, tile) / parts) * tile;
    return MIN(start, total);
}

FUNCTION Block find_even_block(int rows, int cols, int k, int tile_cols, int down, int across,
                               int slice_depth) {
    const int slice = GROUP_ID / across / down, y = GROUP_ID / across % down, x = GROUP_ID % across;
    Block block;
    block.row = part_start(y, down, rows, TILE_ROWS);
    block.col = part_start(x, across, cols, tile_cols);
    block.term = slice * slice_depth;
    block.rows = part_start(y + 1, down, rows, TILE_ROWS) - block.row;
    block.cols = part_start(x + 1, across, cols, tile_cols) - block.col;
    block.depth = MIN(slice_depth, k - block.term);
    block.slice_offset = (size_t)slice * rows * cols;
    return block;
}

// The epilogue, spread over the passes through k: the first takes in the addend and the bias, the
// others add to C, and the last applies ReLU. With float16 it is always KEEP_PARTIAL, or each pass
// would round, so here every array is of `real`.
typedef struct {
    GLOBAL real* to;
    GLOBAL const real* addend;
    GLOBAL const real* bias;
    real alpha, beta;
    int steps;
} Pass;

FUNCTION Pass begin_pass(EPILOGUE_PARAMETERS, Block block, int done, int depth) {
    const bool partial = HALF_STORAGE || (steps & KEEP_PARTIAL) != 0, first = done == 0;
    Pass pass;
    pass.to = (GLOBAL real*)c + block.slice_offset;
    pass.addend = first ? (GLOBAL const real*)addend : pass.to;
    pass.bias = (GLOBAL const real*)bias;
    pass.alpha = partial ? 1 : alpha;
    pass.beta = !first ? 1 : partial ? 0 : beta;
    pass.steps = partial ? 0 : steps & ((first ? ADD_BIAS : 0) | (done + depth == block.depth ? APPLY_RELU : 0));
    return pass;
}

// `at` and `col` are places in C itself, swapped or not.
FUNCTION void update_element(Pass pass, real sum, size_t at, int col) {
    sum *= pass.alpha;
    if (pass.beta != 0) sum += pass.beta * pass.addend[at];
    if (pass.steps & ADD_BIAS) sum += pass.bias[col];
    pass.to[at] = pass.steps & APPLY_RELU ? RELU(sum) : sum;
}

FUNCTION void update_vector(Pass pass, vector sum, size_t at, int col) {
    sum = sum * SPLAT(pass.alpha);
    if (pass.beta != 0) sum = sum + SPLAT(pass.beta) * LOAD_VECTOR(GLOBAL, pass.addend + at);
    if (pass.steps & ADD_BIAS) sum = sum + LOAD_VECTOR(GLOBAL, pass.bias + col);
    if (pass.steps & APPLY_RELU) sum = relu_vector(sum);
    STORE_VECTOR(GLOBAL, pass.to + at, sum);
}

FUNCTION void copy_run(LOCAL real* to, GLOBAL const stored* from, int count) {
    int at = 0;
    NO_UNROLL for (; at + VECTOR_WIDTH <= count; at += VECTOR_WIDTH)
        STORE_VECTOR(LOCAL, to + at, READ_VECTOR(from + at));
    NO_UNROLL for (; at < count; at++) to[at] = READ(from + at);
}
