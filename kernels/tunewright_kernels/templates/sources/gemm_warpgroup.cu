// float16 and bfloat16 GEMM on Hopper's tensor cores, summed in float32. Needs compute capability 9.0 exactly.
//
// Four warps form a warpgroup, which multiplies 64 rows by WARP_COLS columns with one instruction,
// straight from shared memory and in the background. So of the STAGES stages, two are being
// multiplied and the rest are on their way.

#define WARPGROUP_SIZE 128
#define ROW_TILES (WARP_ROWS / 16)
#define SUMS (4 * COL_TILES)

// Tells the tensor cores where 16 values of k in a stage lie, from row or column `index` on.
template <bool ALONG_K>
FUNCTION unsigned long long describe(unsigned stage, int index, int at_k) {
    const unsigned long long address = stage + (index * LINE + (ALONG_K ? at_k : at_k * LINE)) * ELEMENT_BYTES;
    constexpr unsigned long long PANEL_BYTES = STAGE_DEPTH * 128, EIGHT_ROWS_BYTES = 8 * 128, SWIZZLE_128 = 1;
    return (address & 0x3FFFF) >> 4 | PANEL_BYTES >> 4 << 16 | EIGHT_ROWS_BYTES >> 4 << 32 | SWIZZLE_128 << 62;
}

// MULTIPLY_TEXT and SUM_OPERANDS list a register for each sum, which C++ cannot do in a loop.
FUNCTION void start_multiplying(float* sums, unsigned long long a, unsigned long long b) {
    asm volatile(MULTIPLY_TEXT : SUM_OPERANDS : "l"(a), "l"(b), "n"(A_TRANSPOSED), "n"(1 - B_TRANSPOSED));
}

template <int PENDING>
FUNCTION void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the sums across this point.
FUNCTION void pin(float (&sums)[ROW_TILES][SUMS]) {
    UNROLL for (int r = 0; r < ROW_TILES; r++)
        UNROLL for (int at = 0; at < SUMS; at++) asm volatile("" : "+f"(sums[r][at])::"memory");
}

KERNEL(GROUP_SIZE) gemm_warpgroup(GEMM_PARAMETERS) {
    const Block block = find_block(m, n, k, BLOCK_ROWS, BLOCK_COLS, slice_depth, slices);
    const int warpgroup = __shfl_sync(~0u, threadIdx.x / WARPGROUP_SIZE, 0);  // now known to be uniform
    const int first_row = warpgroup / WARPS_ACROSS * 4 * WARP_ROWS, first_col = warpgroup % WARPS_ACROSS * WARP_COLS;
    float sums[ROW_TILES][SUMS] = {};
    pin(sums);

    Fetcher fetcher(MATRIX_A(block), MATRIX_B(block), lda, ldb, block);
    NO_UNROLL for (int ahead = 0; ahead < STAGES - 2; ahead++) fetcher.fetch();
    NO_UNROLL for (int done = 0, stage = 0; done < block.depth; done += STAGE_DEPTH, stage = stage_after(stage)) {
        await_stages<STAGES - 3>();
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");  // or the tensor cores may not see it
        BARRIER();  // this stage has arrived, and every warp is done with the one before the last

        const unsigned staged_a = scratch_address() + stage, staged_b = staged_a + StagedA::BYTES;
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        UNROLL for (int at_k = 0; at_k < STAGE_DEPTH; at_k += 16)
            UNROLL for (int r = 0; r < ROW_TILES; r++)
                start_multiplying(sums[r], describe<!A_TRANSPOSED>(staged_a, first_row + 64 * r, at_k),
                                  describe<B_TRANSPOSED>(staged_b, first_col, at_k));
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        fetcher.fetch();
        await_products<1>();
    }
    await_products<0>();
    pin(sums);

    BARRIER();
    const int warp_row = first_row + threadIdx.x % WARPGROUP_SIZE / WARP_SIZE * 16;
    UNROLL for (int r = 0; r < ROW_TILES; r++)
        store_band(OUTPUT(block), sums[r], m, n, block.row + warp_row + 64 * r, block.col + first_col);
}
