// float32 and float64 GEMM for CUDA. While one stage of A and B is multiplied, the next STAGES - 1 are
// on their way to shared memory. Each thread sums TILE_ROWS x TILE_COLS of C in registers.
//
// A small C is shared out along k as well, without a second kernel: a group has TEAMS teams of
// GROUP_ROWS x GROUP_COLS threads, which each take a part of every stage, and a cluster has
// CLUSTER_SIZE groups, which each take a part of the slice. Their sums meet in shared memory.

#define TILE_COLS (TILE_VECTORS * VECTOR_WIDTH)
#define TEAM_SIZE (GROUP_ROWS * GROUP_COLS)
#define TEAM_DEPTH (STAGE_DEPTH / TEAMS)
#define SUM_STRIDE (BLOCK_COLS + CHUNK)

// A thread's TILE values of one operand, for the values of k that one wide read brings.
template <typename Operand, int TILE, int ITEMS, bool ALONG_K>
struct Fragment {
    static constexpr int K_VALUES = ALONG_K ? CHUNK : 1, SIDES = ALONG_K ? 1 : CHUNK;
    real values[TILE][K_VALUES];

    // Neighbouring items own neighbouring rows or chunks, which lie on different banks.
    FUNCTION int index_of(int item, int nth) { return (nth / SIDES * ITEMS + item) * SIDES + nth % SIDES; }

    FUNCTION int offset(int index, int at_k) {
        return (ALONG_K ? index * Operand::STRIDE + at_k : at_k * Operand::STRIDE + index) * ELEMENT_BYTES;
    }

    FUNCTION unsigned address(unsigned stage, int item, int team) {
        return kept(stage + offset(index_of(item, 0), team * TEAM_DEPTH));
    }

    // `mine` is the item's `address` in a stage.
    METHOD void load(unsigned mine, int at_k) {
        if (at_k % K_VALUES != 0) return;
        const char* first = (const char*)__cvta_shared_to_generic(mine);
        UNROLL for (int nth = 0; nth < TILE; nth += SIDES) {
            const vector read = *(const vector*)(first + offset(index_of(0, nth), at_k));
            UNROLL for (int at = 0; at < CHUNK; at++) values[nth + at % SIDES][at % K_VALUES] = read.lane[at];
        }
    }
};

typedef Fragment<StagedA, TILE_ROWS, GROUP_ROWS, !A_TRANSPOSED && !TRANSPOSE_STAGES> FragmentA;
typedef Fragment<StagedB, TILE_COLS, GROUP_COLS, B_TRANSPOSED && !TRANSPOSE_STAGES> FragmentB;

FUNCTION vector& team_sum(real* sums, int team, int row, int col) {
    return *(vector*)(sums + (team * BLOCK_ROWS + row) * SUM_STRIDE + col);
}

FUNCTION vector group_sum(int row, int col) {
    vector sum = team_sum(SCRATCH, 0, row, col);
    UNROLL for (int team = 1; team < TEAMS; team++) sum += team_sum(SCRATCH, team, row, col);
    return sum;
}

#if CLUSTER_SIZE > 1
FUNCTION void cluster_barrier() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// Each group's total has to be in its first team's place.
FUNCTION vector cluster_sum(int row, int col) {
    vector sum = SPLAT(0);
    UNROLL for (int member = 0; member < CLUSTER_SIZE; member++) {
        real* theirs;
        asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(SCRATCH), "r"(member));
        sum += team_sum(theirs, 0, row, col);
    }
    return sum;
}
#endif

// The 1 lets the compiler take all the registers that one group may have.
extern "C" __global__ void __launch_bounds__(GROUP_SIZE, 1) CLUSTERED gemm_pipelined(GEMM_PARAMETERS) {
    Block block = find_block(m, n, k, BLOCK_ROWS, BLOCK_COLS, slice_depth, slices);
    const int member = blockIdx.x % CLUSTER_SIZE;
    if (CLUSTER_SIZE > 1) {
        const int share = CEIL_DIV(block.depth, CLUSTER_SIZE * STAGE_DEPTH) * STAGE_DEPTH;
        block.first_k += member * share;
        block.depth = MIN(share, block.depth - member * share);
    }
    Fetcher fetcher(MATRIX_A(block), MATRIX_B(block), lda, ldb, block);
    NO_UNROLL for (int ahead = 0; ahead < STAGES - 1; ahead++) fetcher.fetch();

    // Shared memory serves 16-byte reads twice as fast if lanes 1 or 2 apart read the same address.
    constexpr int NEAR = GROUP_COLS % 8 == 0 ? 8 : GROUP_COLS;
    const unsigned team = TEAMS == 1 ? 0 : threadIdx.x / TEAM_SIZE, item = threadIdx.x % TEAM_SIZE;
    const int item_row = item / (2 * NEAR) % (GROUP_ROWS / 2) * 2 + item % 2;
    const int item_col = item / (GROUP_ROWS * NEAR) * NEAR + item / 2 % NEAR;
    const unsigned my_a = FragmentA::address(scratch_address(), item_row, team);
    const unsigned my_b = FragmentB::address(scratch_address() + StagedA::BYTES, item_col, team);

    real sums[TILE_ROWS][TILE_COLS] = {};
    FragmentA next_a;
    FragmentB next_b;
    await_stages<STAGES - 2>();
    BARRIER();
    next_a.load(my_a, 0);
    next_b.load(my_b, 0);
    NO_UNROLL for (int done = 0, stage = 0; done < block.depth; done += STAGE_DEPTH) {
        fetcher.fetch();
        UNROLL for (int at_k = 0; at_k < TEAM_DEPTH; at_k++) {
            const FragmentA from_a = next_a;
            const FragmentB from_b = next_b;
            if (at_k == TEAM_DEPTH - 1) {
                await_stages<STAGES - 2>();
                BARRIER();  // the next stage has arrived, and every thread has read all of this one
                stage = stage_after(stage);
            }
            next_a.load(stage + my_a, (at_k + 1) % TEAM_DEPTH);
            next_b.load(stage + my_b, (at_k + 1) % TEAM_DEPTH);
            UNROLL for (int r = 0; r < TILE_ROWS; r++)
                UNROLL for (int step = 0; step < TILE_COLS; step++) {
                    const int t = r % 2 ? TILE_COLS - 1 - step : step;  // to and fro, so that an operand always repeats
                    sums[r][t] += from_a.values[r][at_k % FragmentA::K_VALUES] *
                                  from_b.values[t][at_k % FragmentB::K_VALUES];
                }
        }
    }

    BARRIER();  // the stages' memory now takes the sums
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int t = 0; t < TILE_COLS; t++) {
            const int row = FragmentA::index_of(item_row, r), col = FragmentB::index_of(item_col, t);
            // One at a time: a wide store would tie the sums to registers whose banks clash in the loop.
            ((volatile real*)SCRATCH)[(team * BLOCK_ROWS + row) * SUM_STRIDE + col] = sums[r][t];
        }
    BARRIER();
#if CLUSTER_SIZE > 1
    for (unsigned at = threadIdx.x * CHUNK; TEAMS > 1 && at < BLOCK_ROWS * BLOCK_COLS; at += GROUP_SIZE * CHUNK)
        team_sum(SCRATCH, 0, at / BLOCK_COLS, at % BLOCK_COLS) = group_sum(at / BLOCK_COLS, at % BLOCK_COLS);
    cluster_barrier();
    store_sums<BLOCK_ROWS, BLOCK_COLS, CLUSTER_SIZE * GROUP_SIZE>(
        OUTPUT(block), m, n, block.row, block.col, member * GROUP_SIZE + threadIdx.x,
        [](int row, int col) { return cluster_sum(row, col); });
    // A group's shared memory ends with it, and the others may still be reading.
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
#else
    store_sums<BLOCK_ROWS, BLOCK_COLS, GROUP_SIZE>(OUTPUT(block), m, n, block.row, block.col, threadIdx.x,
                                                   [](int row, int col) { return group_sum(row, col); });
#endif
}
