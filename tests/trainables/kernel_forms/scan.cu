// WRONG leaves out the last step.
__device__ int totals[N / BLOCK];

__global__ void within(const int* x, int* y) {
    extern __shared__ int tile[];
    const int i = blockIdx.x * BLOCK + threadIdx.x;
    tile[threadIdx.x] = x[i];
    __syncthreads();
    for (int distance = 1; distance < BLOCK >> WRONG; distance *= 2) add_from_behind(tile, distance);
    y[i] = tile[threadIdx.x];
    if (threadIdx.x == BLOCK - 1) totals[blockIdx.x] = y[i];
}

__global__ void across(int* y) {
    for (int block = 0; block < blockIdx.x; block++) y[blockIdx.x * BLOCK + threadIdx.x] += totals[block];
}
