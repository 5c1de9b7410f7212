// float16 GEMM on tensor cores, summed in float32. Needs compute capability 8.0.
//
// A group of WARPS_DOWN x WARPS_ACROSS warps steps through k, STAGE_DEPTH terms at a time. While one
// stage of A and B is multiplied, the next STAGES - 1 are on their way to shared memory.
// Each warp sums WARP_ROWS x WARP_COLS of C in registers, as tiles of 16 x 8.

#define WARP_SIZE 32
#define GROUP_SIZE (WARPS_DOWN * WARPS_ACROSS * WARP_SIZE)
#define BLOCK_ROWS (WARPS_DOWN * WARP_ROWS)
#define BLOCK_COLS (WARPS_ACROSS * WARP_COLS)
#define ROW_TILES (WARP_ROWS / 16)
#define COL_TILES (WARP_COLS / 8)
#define CHUNK 8  // elements in 16 bytes
#define SUM_STRIDE (WARP_COLS + 8)

// Starts a copy of 16 bytes, or with `bytes` of 0, writes zeros.
FUNCTION void start_copy(stored* to, const stored* from, int bytes) {
    const unsigned address = __cvta_generic_to_shared(to);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(bytes) : "memory");
}

FUNCTION void end_stage() { asm volatile("cp.async.commit_group;" ::: "memory"); }

FUNCTION void await_oldest_stage() { asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory"); }

// Four 8 x 8 matrices, shared out over the warp. Lanes 8 i to 8 i + 7 point at the rows of the i-th.
template <bool TRANSPOSE>
FUNCTION void load_matrices(unsigned* to, const stored* row) {
    const unsigned address = __cvta_generic_to_shared(row);
    if (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory");
}

FUNCTION void multiply_tile(float* sums, const unsigned* a, const unsigned* b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// A stage of one operand: SIDE rows of A or columns of B, laid out as they are in global memory.
template <int SIDE, bool ALONG_K>
struct Staged {
    static constexpr int HEIGHT = ALONG_K ? SIDE : STAGE_DEPTH, WIDTH = ALONG_K ? STAGE_DEPTH : SIDE;
    // An odd number of chunks, so that eight rows fall on different banks.
    static constexpr int STRIDE = WIDTH + CHUNK;
    static constexpr int ELEMENTS = HEIGHT * STRIDE, CHUNKS = HEIGHT * WIDTH / CHUNK;

    // Takes `count` rows or columns from `first`, and `depth` terms from `term`; the rest is zeros.
    FUNCTION void fetch(stored* to, const stored* operand, int side, int k, int first, int count, int term,
                        int depth) {
        const int stride = ALONG_K ? k : side, height = ALONG_K ? count : depth, width = ALONG_K ? depth : count;
        const stored* window = operand + (ALONG_K ? (size_t)first * k + term : (size_t)term * side + first);
        // Windows start on a whole chunk, so the stride alone decides whether chunks are whole and aligned.
        if (stride % CHUNK == 0) {
            UNROLL for (int done = 0; done < CHUNKS; done += GROUP_SIZE) {
                const unsigned at = (done + threadIdx.x) * CHUNK;
                const int row = at / WIDTH, col = at % WIDTH;
                const bool inside = row < height && col < width;
                if (CHUNKS % GROUP_SIZE == 0 || row < HEIGHT)
                    start_copy(to + row * STRIDE + col, window + (inside ? row * stride + col : 0), inside ? 16 : 0);
            }
            return;
        }
        NO_UNROLL for (unsigned at = threadIdx.x * CHUNK; at < CHUNKS * CHUNK; at += GROUP_SIZE * CHUNK) {
            const int row = at / WIDTH, col = at % WIDTH;
            Lanes<stored, CHUNK> chunk = {};
            UNROLL for (int next = 0; next < CHUNK; next++)
                if (row < height && col + next < width) chunk.lane[next] = window[row * stride + col + next];
            *(Lanes<stored, CHUNK>*)(to + row * STRIDE + col) = chunk;
        }
    }

    // Each lane names the corner of its 8 x 8 matrix.
    FUNCTION void load(unsigned* to, const stored* stage, int index, int term) {
        const int row = threadIdx.x % 8;
        load_matrices<!ALONG_K>(to, stage + (ALONG_K ? (index + row) * STRIDE + term : (term + row) * STRIDE + index));
    }
};

typedef Staged<BLOCK_ROWS, !A_TRANSPOSED> StagedA;
typedef Staged<BLOCK_COLS, B_TRANSPOSED> StagedB;

FUNCTION stored* stage_memory(int stage) {
    return (stored*)SCRATCH + (unsigned)stage % STAGES * (StagedA::ELEMENTS + StagedB::ELEMENTS);
}

FUNCTION void fetch_stage(int stage, const stored* a, const stored* b, int m, int n, int k, Block block) {
    const int term = block.term + stage * STAGE_DEPTH, depth = block.depth - stage * STAGE_DEPTH;
    if (depth > 0) {
        StagedA::fetch(stage_memory(stage), a, m, k, block.row, block.rows, term, depth);
        StagedB::fetch(stage_memory(stage) + StagedA::ELEMENTS, b, n, k, block.col, block.cols, term, depth);
    }
    end_stage();  // even an empty one, so that the count of stages under way stays the same
}

// Stores 16 rows of a warp's sums from shared memory, where neighbouring lanes can take neighbouring columns.
FUNCTION void store_band(EPILOGUE_PARAMETERS, const real* band, int m, int n, size_t slice_offset, int first_row,
                         int first_col) {
    NO_UNROLL for (unsigned run = threadIdx.x % WARP_SIZE; run < 16 * WARP_COLS / VECTOR_WIDTH; run += WARP_SIZE) {
        const int down = run * VECTOR_WIDTH / WARP_COLS, across = run * VECTOR_WIDTH % WARP_COLS;
        const int row = first_row + down, col = first_col + across;
        if (row >= m || col >= n) continue;
        const real* from = band + down * SUM_STRIDE + across;
        const size_t at = (size_t)row * n + col;
        vector sums = *(const vector*)from;
        if (n % VECTOR_WIDTH != 0) {
            NO_UNROLL for (int next = 0; next < MIN(VECTOR_WIDTH, n - col); next++)
                store_sum(EPILOGUE_ARGUMENTS, from[next], slice_offset, at + next, col + next);
        } else if (steps & KEEP_PARTIAL) {
            *(vector*)((real*)c + slice_offset + at) = sums;
        } else {
            UNROLL for (int next = 0; next < VECTOR_WIDTH; next++)
                sums.lane[next] = apply_epilogue(EPILOGUE_ARGUMENTS, sums.lane[next], at + next, col + next);
            WRITE_ALIGNED(c + at, sums);
        }
    }
}

KERNEL(GROUP_SIZE) gemm_tensor(GEMM_PARAMETERS) {
    const Block block = find_block(m, n, k, BLOCK_ROWS, BLOCK_COLS, slice_depth);
    const int warp = threadIdx.x / WARP_SIZE, lane = threadIdx.x % WARP_SIZE;
    const int warp_row = warp / WARPS_ACROSS * WARP_ROWS, warp_col = warp % WARPS_ACROSS * WARP_COLS;
    // The instruction takes A's four matrices rows first, and B's terms first.
    const int inner = lane / 8 % 2 * 8, outer = lane / 16 * 8;
    float sums[ROW_TILES][COL_TILES][4] = {};

    NO_UNROLL for (int stage = 0; stage < STAGES - 1; stage++) fetch_stage(stage, a, b, m, n, k, block);
    NO_UNROLL for (int stage = 0; stage * STAGE_DEPTH < block.depth; stage++) {
        await_oldest_stage();
        BARRIER();  // this stage has arrived, and every warp is done with the one about to be replaced
        fetch_stage(stage + STAGES - 1, a, b, m, n, k, block);

        const stored* staged_a = stage_memory(stage);
        const stored* staged_b = staged_a + StagedA::ELEMENTS;
        UNROLL for (int term = 0; term < STAGE_DEPTH; term += 16) {
            unsigned from_a[ROW_TILES][4], from_b[2 * COL_TILES];
            UNROLL for (int r = 0; r < ROW_TILES; r++)
                StagedA::load(from_a[r], staged_a, warp_row + 16 * r + inner, term + outer);
            UNROLL for (int t = 0; t < COL_TILES; t += 2)
                StagedB::load(from_b + 2 * t, staged_b, warp_col + 8 * t + outer, term + inner);
            UNROLL for (int r = 0; r < ROW_TILES; r++)
                UNROLL for (int t = 0; t < COL_TILES; t++) multiply_tile(sums[r][t], from_a[r], from_b + 2 * t);
        }
    }

    BARRIER();  // the stages' memory now holds a band of sums for each warp
    real* band = SCRATCH + warp * 16 * SUM_STRIDE;
    UNROLL for (int r = 0; r < ROW_TILES; r++) {
        UNROLL for (int t = 0; t < COL_TILES; t++) {
            real* to = band + lane / 4 * SUM_STRIDE + 8 * t + lane % 4 * 2;
            *(Lanes<real, 2>*)to = {sums[r][t][0], sums[r][t][1]};
            *(Lanes<real, 2>*)(to + 8 * SUM_STRIDE) = {sums[r][t][2], sums[r][t][3]};
        }
        __syncwarp();
        store_band(EPILOGUE_ARGUMENTS, band, m, n, block.slice_offset, block.row + warp_row + 16 * r,
                   block.col + warp_col);
        __syncwarp();
    }
}
