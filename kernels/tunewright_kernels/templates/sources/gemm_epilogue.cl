// What becomes of a finished sum: c = relu(alpha * sum + beta * addend + bias).
// The steps are chosen at run time, so that one compiled kernel serves every epilogue.

#define ADD_BIAS 1
#define APPLY_RELU 2
// No step runs: `c` is a workspace of `real`, with an m x n product for each slice of k.
#define KEEP_PARTIAL 4

// `addend` may be `c` itself. It is not read if beta is 0, nor `bias` without ADD_BIAS.
#define EPILOGUE_PARAMETERS                                                                    \
    GLOBAL stored* c, GLOBAL const stored* addend, GLOBAL const stored* bias, const real alpha, \
        const real beta, const int steps
#define EPILOGUE_ARGUMENTS c, addend, bias, alpha, beta, steps

#define RELU(value) ((value) < 0 ? 0 : (value))  // keeps NaN

// The value for c[at], which is in column `col`.
FUNCTION real apply_epilogue(EPILOGUE_PARAMETERS, real sum, size_t at, int col) {
    sum *= alpha;
    if (beta != 0) sum += beta * READ(addend + at);
    if (steps & ADD_BIAS) sum += READ(bias + col);
    return steps & APPLY_RELU ? RELU(sum) : sum;
}

// Stores one slice's sum for c[at], where at = row * n + col.
FUNCTION void store_sum(EPILOGUE_PARAMETERS, real sum, size_t slice_offset, size_t at, int col) {
    if (steps & KEEP_PARTIAL)
        ((GLOBAL real*)c)[slice_offset + at] = sum;
    else
        WRITE(c + at, apply_epilogue(EPILOGUE_ARGUMENTS, sum, at, col));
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
