// What becomes of a finished sum: c = relu(alpha * sum + beta * addend + bias).
// The steps are chosen at run time, so that one compiled kernel serves every epilogue.

#define ADD_BIAS 1
#define APPLY_RELU 2
// No step runs: `c` is a workspace of `real`, with a dense m x n product for each slice of each matrix.
#define KEEP_PARTIAL 4

// `addend` may be `c` itself. It is not read if beta is 0, nor `bias` without ADD_BIAS.
// In elements, an offset is from the buffer's start, an ld between rows, and a stride between matrices.
#define EPILOGUE_PARAMETERS                                                                         \
    GLOBAL stored* c, GLOBAL const stored* addend, GLOBAL const stored* bias, const real alpha,     \
        const real beta, const int steps, const int offset_c, const int ldc, const int stride_c,    \
        const int offset_addend, const int ld_addend, const int stride_addend, const int offset_bias
#define EPILOGUE_ARGUMENTS \
    c, addend, bias, alpha, beta, steps, offset_c, ldc, stride_c, offset_addend, ld_addend, stride_addend, offset_bias

#define RELU(value) ((value) < 0 ? 0 : (value))  // keeps NaN
#define AT(row, col, ld) ((size_t)(row) * (ld) + (col))

// The epilogue of one matrix of the batch.
typedef struct {
    GLOBAL stored* c;
    GLOBAL const stored* addend;
    GLOBAL const stored* bias;
    real alpha, beta;
    int steps, ldc, ld_addend;
} Output;

FUNCTION Output find_output(EPILOGUE_PARAMETERS, int matrix) {
    Output out;
    out.c = c + AT(matrix, offset_c, stride_c);
    out.addend = addend + AT(matrix, offset_addend, stride_addend);
    out.bias = bias + offset_bias;
    out.alpha = alpha;
    out.beta = beta;
    out.steps = steps;
    out.ldc = ldc;
    out.ld_addend = ld_addend;
    return out;
}

FUNCTION void finish_element(Output out, real sum, int row, int col) {
    GLOBAL const stored* bias = out.bias;
    sum *= out.alpha;
    if (out.beta != 0) sum += out.beta * READ(out.addend + AT(row, col, out.ld_addend));
    if (out.steps & ADD_BIAS) sum += READ(bias + col);
    WRITE(out.c + AT(row, col, out.ldc), out.steps & APPLY_RELU ? RELU(sum) : sum);
}

FUNCTION vector relu_vector(vector values) {
#ifdef __CUDACC__
    real lanes[VECTOR_WIDTH];
    STORE_VECTOR(, lanes, values);
    UNROLL for (int lane = 0; lane < VECTOR_WIDTH; lane++) lanes[lane] = RELU(lanes[lane]);
    return LOAD_VECTOR(, lanes);
#else
    return values < SPLAT(0) ? SPLAT(0) : values;
#endif
}
