#include <stdint.h>
#include <stdio.h>

__device__ void add_from_behind(int* tile, int distance) {
    const int32_t behind = threadIdx.x >= distance ? tile[threadIdx.x - distance] : 0;
    __syncthreads();
    tile[threadIdx.x] += behind;
    __syncthreads();
}
