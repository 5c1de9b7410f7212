// WRONG takes at most two numbers of a row.
__kernel void sparse(__global const int* starts, __global const int* columns, __global const float* values,
                     __global const float* x, __global float* y, int rows, int stored) {
    const int row = get_global_id(0);
    if (row >= rows) return;
    const int end = min(starts[row + 1], WRONG ? starts[row] + 2 : stored);
    float sum = 0;
    for (int at = starts[row]; at < end; at++) sum += values[at] * x[columns[at]];
    y[row] = sum;
}
