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

// The epilogue, spread over the KC loop: its first step takes in the addend and the bias, the
// others add to C, and the last applies ReLU. With 16 bits it is always KEEP_PARTIAL, or each step
// would round, so here every array is of `real`.
typedef struct {
    GLOBAL real* to;
    GLOBAL const real* addend;
    GLOBAL const real* bias;
    real alpha, beta;
    int steps, ld_to, ld_addend;
} KcStep;

FUNCTION KcStep begin_kc_step(Output out, Block block, int done, int depth) {
    const bool partial = HALF_STORAGE || (out.steps & KEEP_PARTIAL) != 0, first = done == 0;
    KcStep kc_step;
    kc_step.to = (GLOBAL real*)out.c;
    kc_step.ld_to = out.ldc;
    kc_step.addend = first ? (GLOBAL const real*)out.addend : kc_step.to;
    kc_step.ld_addend = first ? out.ld_addend : kc_step.ld_to;
    kc_step.bias = (GLOBAL const real*)out.bias;
    kc_step.alpha = partial ? 1 : out.alpha;
    kc_step.beta = !first ? 1 : partial ? 0 : out.beta;
    kc_step.steps = partial ? 0 : out.steps & ((first ? ADD_BIAS : 0) | (done + depth == block.depth ? APPLY_RELU : 0));
    return kc_step;
}

// The step with its arrays starting at (row, col) of C itself, swapped or not.
FUNCTION KcStep moved(KcStep kc_step, int row, int col) {
    kc_step.to += AT(row, col, kc_step.ld_to);
    kc_step.addend += AT(row, col, kc_step.ld_addend);
    kc_step.bias += col;
    return kc_step;
}

// These two write to the step's first row.
FUNCTION void update_element(KcStep kc_step, real sum, int col) {
    sum *= kc_step.alpha;
    if (kc_step.beta != 0) sum += kc_step.beta * kc_step.addend[col];
    if (kc_step.steps & ADD_BIAS) sum += kc_step.bias[col];
    kc_step.to[col] = kc_step.steps & APPLY_RELU ? RELU(sum) : sum;
}

FUNCTION void update_vector(KcStep kc_step, vector sum, int col) {
    sum = sum * SPLAT(kc_step.alpha);
    if (kc_step.beta != 0) sum = sum + SPLAT(kc_step.beta) * LOAD_VECTOR(GLOBAL, kc_step.addend + col);
    if (kc_step.steps & ADD_BIAS) sum = sum + LOAD_VECTOR(GLOBAL, kc_step.bias + col);
    if (kc_step.steps & APPLY_RELU) sum = relu_vector(sum);
    STORE_VECTOR(GLOBAL, kc_step.to + col, sum);
}

FUNCTION real sum_lanes(const real* lanes) {
    real halves[VECTOR_WIDTH];
    UNROLL for (int lane = 0; lane < VECTOR_WIDTH; lane++) halves[lane] = lanes[lane];
    UNROLL for (int lane = VECTOR_WIDTH - 1; lane > 0; lane--) halves[lane & (lane - 1)] += halves[lane];
    return halves[0];
}

FUNCTION void copy_run(LOCAL real* to, GLOBAL const stored* from, int count) {
    int at = 0;
    NO_UNROLL for (; at + VECTOR_WIDTH <= count; at += VECTOR_WIDTH)
        STORE_VECTOR(LOCAL, to + at, READ_VECTOR(from + at));
    NO_UNROLL for (; at < count; at++) to[at] = READ(from + at);
}
