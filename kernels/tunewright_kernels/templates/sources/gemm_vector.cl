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
                               int slice_depth, int slices) {
    const int y = GROUP_ID / across % down, x = GROUP_ID % across;
    Block block = find_slice(GROUP_ID / across / down, k, slice_depth, slices);
    block.row = part_start(y, down, rows, TILE_ROWS);
    block.col = part_start(x, across, cols, tile_cols);
    block.rows = part_start(y + 1, down, rows, TILE_ROWS) - block.row;
    block.cols = part_start(x + 1, across, cols, tile_cols) - block.col;
    return block;
}

// The epilogue, spread over the passes through k: the first takes in the addend and the bias, the
// others add to C, and the last applies ReLU. With 16 bits it is always KEEP_PARTIAL, or each pass
// would round, so here every array is of `real`.
typedef struct {
    GLOBAL real* to;
    GLOBAL const real* addend;
    GLOBAL const real* bias;
    real alpha, beta;
    int steps, ld_to, ld_addend;
} Pass;

FUNCTION Pass begin_pass(Output out, Block block, int done, int depth) {
    const bool partial = HALF_STORAGE || (out.steps & KEEP_PARTIAL) != 0, first = done == 0;
    Pass pass;
    pass.to = (GLOBAL real*)out.c;
    pass.ld_to = out.ldc;
    pass.addend = first ? (GLOBAL const real*)out.addend : pass.to;
    pass.ld_addend = first ? out.ld_addend : pass.ld_to;
    pass.bias = (GLOBAL const real*)out.bias;
    pass.alpha = partial ? 1 : out.alpha;
    pass.beta = !first ? 1 : partial ? 0 : out.beta;
    pass.steps = partial ? 0 : out.steps & ((first ? ADD_BIAS : 0) | (done + depth == block.depth ? APPLY_RELU : 0));
    return pass;
}

// The pass with its arrays starting at (row, col) of C itself, swapped or not.
FUNCTION Pass moved(Pass pass, int row, int col) {
    pass.to += AT(row, col, pass.ld_to);
    pass.addend += AT(row, col, pass.ld_addend);
    pass.bias += col;
    return pass;
}

// These two write to the pass's first row.
FUNCTION void update_element(Pass pass, real sum, int col) {
    sum *= pass.alpha;
    if (pass.beta != 0) sum += pass.beta * pass.addend[col];
    if (pass.steps & ADD_BIAS) sum += pass.bias[col];
    pass.to[col] = pass.steps & APPLY_RELU ? RELU(sum) : sum;
}

FUNCTION void update_vector(Pass pass, vector sum, int col) {
    sum = sum * SPLAT(pass.alpha);
    if (pass.beta != 0) sum = sum + SPLAT(pass.beta) * LOAD_VECTOR(GLOBAL, pass.addend + col);
    if (pass.steps & ADD_BIAS) sum = sum + LOAD_VECTOR(GLOBAL, pass.bias + col);
    if (pass.steps & APPLY_RELU) sum = relu_vector(sum);
    STORE_VECTOR(GLOBAL, pass.to + col, sum);
}

FUNCTION void copy_run(LOCAL real* to, GLOBAL const stored* from, int count) {
    int at = 0;
    NO_UNROLL for (; at + VECTOR_WIDTH <= count; at += VECTOR_WIDTH)
        STORE_VECTOR(LOCAL, to + at, READ_VECTOR(from + at));
    NO_UNROLL for (; at < count; at++) to[at] = READ(from + at);
}
