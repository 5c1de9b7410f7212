// How the tensor-core families write their sums. A warp holds bands of 16 x WARP_COLS, as tiles of 16 x 8.

#define WARP_SIZE 32
#define COL_TILES (WARP_COLS / 8)
#define BAND_STRIDE (WARP_COLS + 8)

// Goes through shared memory, so that neighbouring lanes can store neighbouring columns. The stages
// must be done with.
FUNCTION void store_band(Output out, const float* sums, int m, int n, int first_row, int first_col) {
    const unsigned lane = threadIdx.x % WARP_SIZE;
    real* band = SCRATCH + threadIdx.x / WARP_SIZE * 16 * BAND_STRIDE;
    UNROLL for (int t = 0; t < COL_TILES; t++) {
        real* to = band + lane / 4 * BAND_STRIDE + 8 * t + lane % 4 * 2;
        *(Lanes<real, 2>*)to = {sums[4 * t], sums[4 * t + 1]};
        *(Lanes<real, 2>*)(to + 8 * BAND_STRIDE) = {sums[4 * t + 2], sums[4 * t + 3]};
    }
    __syncwarp();
    store_sums<16, WARP_COLS, WARP_SIZE>(out, m, n, first_row, first_col, lane,
        [&](int row, int col) { return *(const vector*)(band + row * BAND_STRIDE + col); });
    __syncwarp();
}
