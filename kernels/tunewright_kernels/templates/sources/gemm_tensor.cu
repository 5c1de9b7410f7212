// float16 and bfloat16 GEMM on tensor cores, summed in float32. Needs compute capability 8.0.
//
// A group of WARPS_DOWN x WARPS_ACROSS warps steps through k, STAGE_DEPTH at a time. While one
// stage of A and B is multiplied, the next STAGES - 1 are on their way to shared memory.
// Each warp sums WARP_ROWS x WARP_COLS of C in registers, as tiles of 16 x 8.

#define ROW_TILES (WARP_ROWS / 16)
#if BFLOAT_STORAGE
#define FACTOR_TYPES "bf16.bf16"
#else
#define FACTOR_TYPES "f16.f16"
#endif

// Four 8 x 8 matrices, shared out over the warp. Lanes 8 i to 8 i + 7 point at the rows of the i-th.
template <bool TRANSPOSE>
FUNCTION void load_matrices(unsigned* to, unsigned address) {
    if (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory");
}

FUNCTION void multiply_tile(float* sums, const unsigned* a, const unsigned* b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." FACTOR_TYPES ".f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Each lane names the corner of its 8 x 8 matrix.
template <typename Operand, bool ALONG_K>
FUNCTION void load_tile(unsigned* to, unsigned stage, int index, int at_k) {
    const int row = threadIdx.x % 8;
    const unsigned place = ALONG_K ? Operand::place(index + row, at_k) : Operand::place(at_k + row, index);
    load_matrices<!ALONG_K>(to, stage + place);
}

KERNEL(GROUP_SIZE) gemm_tensor(GEMM_PARAMETERS) {
    const Block block = find_block(m, n, k, BLOCK_ROWS, BLOCK_COLS, slice_depth, slices);
    const int warp = threadIdx.x / WARP_SIZE, lane = threadIdx.x % WARP_SIZE;
    const int warp_row = warp / WARPS_ACROSS * WARP_ROWS, warp_col = warp % WARPS_ACROSS * WARP_COLS;
    // The instruction takes A's four matrices rows first, and B's along k first.
    const int inner = lane / 8 % 2 * 8, outer = lane / 16 * 8;
    float sums[ROW_TILES][4 * COL_TILES] = {};

    Fetcher fetcher(MATRIX_A(block), MATRIX_B(block), lda, ldb, block);
    NO_UNROLL for (int ahead = 0; ahead < STAGES - 1; ahead++) fetcher.fetch();
    NO_UNROLL for (int done = 0, stage = 0; done < block.depth; done += STAGE_DEPTH, stage = stage_after(stage)) {
        await_stages<STAGES - 2>();
        BARRIER();  // this stage has arrived, and every warp is done with the one about to be replaced
        fetcher.fetch();

        const unsigned staged_a = scratch_address() + stage, staged_b = staged_a + StagedA::BYTES;
        UNROLL for (int at_k = 0; at_k < STAGE_DEPTH; at_k += 16) {
            unsigned from_a[ROW_TILES][4], from_b[2 * COL_TILES];
            UNROLL for (int r = 0; r < ROW_TILES; r++)
                load_tile<StagedA, !A_TRANSPOSED>(from_a[r], staged_a, warp_row + 16 * r + inner, at_k + outer);
            UNROLL for (int t = 0; t < COL_TILES; t += 2)
                load_tile<StagedB, B_TRANSPOSED>(from_b + 2 * t, staged_b, warp_col + 8 * t + outer, at_k + inner);
            UNROLL for (int r = 0; r < ROW_TILES; r++)
                UNROLL for (int t = 0; t < COL_TILES; t++) multiply_tile(sums[r] + 4 * t, from_a[r], from_b + 2 * t);
        }
    }

    BARRIER();
    UNROLL for (int r = 0; r < ROW_TILES; r++)
        store_band(OUTPUT(block), sums[r], m, n, block.row + warp_row + 16 * r, block.col + warp_col);
}
