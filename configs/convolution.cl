// A 2D convolution. Each work-item computes ROWS rows of WIDTH neighbouring pixels.
#include "convolution.h"

__kernel void convolve(__global const float* image, __global const float* weights, __global float* result,
                       const int height, const int width) {
    const int x = get_global_id(0) * WIDTH, y = get_global_id(1) * ROWS;
    if (x >= width || y >= height) return;
    const int stride = width + TAPS - 1;

    pixels sums[ROWS];
    #pragma unroll
    for (int row = 0; row < ROWS; row++) sums[row] = 0;
    for (int down = 0; down < TAPS; down++) {
        #pragma unroll UNROLL
        for (int across = 0; across < TAPS; across++) {
            const float weight = weights[down * TAPS + across];
            #pragma unroll
            for (int row = 0; row < ROWS; row++)
                sums[row] += weight * LOAD(image + (y + row + down) * stride + x + across);
        }
    }
    #pragma unroll
    for (int row = 0; row < ROWS; row++) STORE(sums[row], result + (y + row) * width + x);
}
