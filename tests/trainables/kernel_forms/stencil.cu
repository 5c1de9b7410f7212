// WRONG leaves out the last weight.
__constant__ float weights[5];
__constant__ int width;

__global__ void stencil(const float* x, float* y) {
    float sum = 0;
    for (int at = 0; at < width - WRONG; at++) sum += weights[at] * x[threadIdx.x + at];
    y[threadIdx.x] = sum;
}
