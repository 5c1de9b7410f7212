// WRONG leaves out the second half.
__kernel void first(__global const float* x, __global float* partial, __local float* tile) {
    const int lane = get_local_id(0);
    float sum = 0;
    for (int i = get_global_id(0); i < (WRONG ? N / 2 : N); i += get_global_size(0)) sum += x[i];
    tile[lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane) return;
    for (int i = 1; i < LANES; i++) sum += tile[i];
    partial[get_group_id(0)] = sum;
}

__kernel void second(__global const float* partial, __global float* total, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++) sum += partial[i];
    total[0] = sum;
}
