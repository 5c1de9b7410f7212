// Kernels as users write them. test_instructions.py holds their results against NumPy's.

#define KERNEL extern "C" __global__ void
#define AT (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL total(float* out, const float* __restrict__ x, int n) {
    __shared__ float of_warp[32];
    float sum = 0;
    for (int at = AT; at < n; at += gridDim.x * blockDim.x) sum += __ldg(x + at);
    for (int by = warpSize / 2; by; by /= 2) sum += __shfl_down_sync(~0u, sum, by);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    sum = threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0;
    for (int by = 16; by; by /= 2) sum += __shfl_xor_sync(~0u, sum, by);
    if (threadIdx.x == 0) atomicAdd(out, sum);
}

KERNEL histogram(unsigned* counts, const unsigned char* x, int n) {
    __shared__ unsigned bins[256];
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) bins[bin] = 0;
    __syncthreads();
    for (int at = AT; at < n; at += gridDim.x * blockDim.x) atomicAdd(&bins[__ldcs(x + at)], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&counts[bin], bins[bin]);
}

KERNEL transpose(short* out, const short* x, int rows, int cols) {
    __shared__ short tile[16][17];
    const int top = blockIdx.y * 16, left = blockIdx.x * 16, y = threadIdx.y, z = threadIdx.x;
    if (top + y < rows && left + z < cols) tile[y][z] = x[(top + y) * cols + left + z];
    __syncthreads();
    if (left + y < cols && top + z < rows) out[(left + y) * rows + top + z] = tile[z][y];
}

__constant__ float WEIGHTS[3] = {0.25f, 0.5f, -2};
__device__ double offset = 1.5;
__device__ const float* first_weight = WEIGHTS;
struct Window {
    float values[3];
};

__device__ __noinline__ float weigh(Window window, const float* weights) {
    float sum = 0;
#pragma unroll 1
    for (int at = 0; at < 3; at++) sum += window.values[at] * weights[at];
    return sum;
}

KERNEL stencil(float* out, const float* x, int n) {
    const int at = AT;
    if (at + 2 < n) out[at] = weigh({x[at], x[at + 1], x[at + 2]}, at % 2 ? WEIGHTS : first_weight) + offset;
}

KERNEL locked_count(int* lock_and_count) {
    while (atomicCAS(lock_and_count, 0, 1)) __nanosleep(10);
    ((volatile int*)lock_and_count)[1]++;
    __threadfence();
    atomicExch(lock_and_count, 0);
}

KERNEL together(int* out, const int* x) {
    const int value = x[threadIdx.x];
    const int results[] = {
        __shfl_up_sync(~0u, value, 3, 16), __shfl_down_sync(~0u, value, 3, 8), __shfl_sync(~0u, value, 5, 8),
        (int)__ballot_sync(~0u, value > 4), __all_sync(~0u, value > 0), __any_sync(~0u, value == 7),
        __reduce_add_sync(~0u, value), (int)__match_any_sync(~0u, value), __syncthreads_count(value > 4),
        __syncthreads_and(value > 0), __syncthreads_or(value == 7),
    };
    for (int result : results) out[threadIdx.x] = result, out += blockDim.x;
    if (value > 4) out[threadIdx.x] = __activemask();
}

KERNEL clocks(long long* out) {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    const long long started = clock64();
    const unsigned started_low = clock();
    while (clock64() - started < 1000) {
    }
    out[0] = nanoseconds, out[1] = unsigned(clock()) - started_low;
}

// Twice, so that the names of the inner scope are declared twice.
__device__ int count_down(int from) {
    int steps;
    asm volatile("{ .reg .pred more; .reg .s32 left; mov.s32 left, %1; mov.s32 %0, 0;\n"
                 "again: add.s32 %0, %0, 1; sub.s32 left, left, 1; setp.gt.s32 more, left, 0; @more bra again; }"
                 : "=&r"(steps) : "r"(from));
    return steps;
}
KERNEL scopes(int* x) { x[AT] = count_down(x[AT]) + 100 * count_down(2 * x[AT]); }

KERNEL greet() { printf("%s %d: %5.2f %lld%%\n", "lane", threadIdx.x, threadIdx.x + 0.5f, -1ll << 32); }

KERNEL choose(int* out) {
    extern __shared__ int chosen[];
    __shared__ char cases[32];
    const int at = threadIdx.x;
    cases[31 - at] = (31 - at) % 8;
    __syncthreads();
    switch (cases[at]) {
        case 0: chosen[at] = at * 3; break;
        case 1: chosen[at] = at / 3; break;
        case 2: chosen[at] = at * at; break;
        case 3: chosen[at] = -at; break;
        case 4: chosen[at] = at ^ 9; break;
        case 5: chosen[at] = at + 7; break;
        case 6: chosen[at] = at % 5; break;
        default: chosen[at] = 0;
    }
    __syncthreads();
    out[at] = chosen[31 - at];
}
