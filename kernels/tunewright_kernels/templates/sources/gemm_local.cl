// GEMM for GPUs. A work-group of GROUP_ROWS x GROUP_COLS items steps through k, STAGE_DEPTH terms
// at a time, staging A and B in local memory. Each item sums a tile of C in registers.
//
// The next stage is fetched into registers while this one is multiplied, and the stages alternate
// between two local buffers, so that one barrier a step is enough.

#define GROUP_SIZE (GROUP_ROWS * GROUP_COLS)
#define BLOCK_ROWS (GROUP_ROWS * TILE_ROWS)
#define BLOCK_COLS (GROUP_COLS * TILE_VECTORS * VECTOR_WIDTH)

// A is staged transposed. The padding spreads those writes over the banks.
#define A_STRIDE (BLOCK_ROWS + 4)
#define A_QUADS (BLOCK_ROWS * STAGE_DEPTH / 4)
#define B_QUADS (STAGE_DEPTH * BLOCK_COLS / 4)
#define A_FETCHES CEIL_DIV(A_QUADS, GROUP_SIZE)
#define B_FETCHES CEIL_DIV(B_QUADS, GROUP_SIZE)

// Neighbouring items own neighbouring runs of rows and columns: local reads are then wide and
// free of bank conflicts, and the writes to C coalesce.
#define ROW_RUN (TILE_ROWS % 4 == 0 ? 4 : TILE_ROWS % 2 == 0 ? 2 : 1)
#define ROW_OF(item_row, r) (((r) / ROW_RUN * GROUP_ROWS + (item_row)) * ROW_RUN + (r) % ROW_RUN)
#define COL_OF(item_col, v) (((v) * GROUP_COLS + (item_col)) * VECTOR_WIDTH)

// Four elements from (row, col) of a rows x cols window, with zeros outside it. The window and
// `col` start at multiples of four, so the stride alone decides whether the load is aligned.
FUNCTION quad fetch_quad(GLOBAL const real* window, int stride, int row, int col, int rows, int cols) {
    GLOBAL const real* from = window + (size_t)row * stride + col;
    const int count = row < rows ? cols - col : 0;
    if (count >= 4 && stride % 4 == 0) return *(GLOBAL const quad*)from;
    quad result;
    result.x = count > 0 ? from[0] : 0;
    result.y = count > 1 ? from[1] : 0;
    result.z = count > 2 ? from[2] : 0;
    result.w = count > 3 ? from[3] : 0;
    return result;
}

FUNCTION void fetch_stage(quad next_a[A_FETCHES], quad next_b[B_FETCHES], GLOBAL const real* a,
                          GLOBAL const real* b, int n, int k, Block block, int done) {
    const int depth = MIN(STAGE_DEPTH, block.depth - done);
    UNROLL for (int fetch = 0; fetch < A_FETCHES; fetch++) {
        const unsigned at = (fetch * GROUP_SIZE + LOCAL_ID) * 4;
        next_a[fetch] = fetch_quad(a + done, k, at / STAGE_DEPTH, at % STAGE_DEPTH, block.rows, depth);
    }
    UNROLL for (int fetch = 0; fetch < B_FETCHES; fetch++) {
        const unsigned at = (fetch * GROUP_SIZE + LOCAL_ID) * 4;
        next_b[fetch] = fetch_quad(b + (size_t)done * n, n, at / BLOCK_COLS, at % BLOCK_COLS, depth, block.cols);
    }
}

FUNCTION void write_stage(LOCAL real* staged_a, LOCAL real* staged_b, quad next_a[A_FETCHES],
                          quad next_b[B_FETCHES]) {
    UNROLL for (int fetch = 0; fetch < A_FETCHES; fetch++) {
        const unsigned at = (fetch * GROUP_SIZE + LOCAL_ID) * 4;
        if (A_QUADS % GROUP_SIZE == 0 || at < A_QUADS * 4) {
            LOCAL real* to = staged_a + at % STAGE_DEPTH * A_STRIDE + at / STAGE_DEPTH;
            to[0] = next_a[fetch].x;
            to[A_STRIDE] = next_a[fetch].y;
            to[2 * A_STRIDE] = next_a[fetch].z;
            to[3 * A_STRIDE] = next_a[fetch].w;
        }
    }
    UNROLL for (int fetch = 0; fetch < B_FETCHES; fetch++) {
        const unsigned at = (fetch * GROUP_SIZE + LOCAL_ID) * 4;
        if (B_QUADS % GROUP_SIZE == 0 || at < B_QUADS * 4) *(LOCAL quad*)(staged_b + at) = next_b[fetch];
    }
}

FUNCTION void store_run(GLOBAL real* to, int n, vector sum, int count) {
    if (count >= VECTOR_WIDTH && n % VECTOR_WIDTH == 0) {
        *(GLOBAL vector*)to = sum;
        return;
    }
    real lanes[VECTOR_WIDTH];
    STORE_VECTOR(PRIVATE, lanes, sum);
    UNROLL for (int lane = 0; lane < VECTOR_WIDTH; lane++)
        if (lane < count) to[lane] = lanes[lane];
}

KERNEL(GROUP_SIZE) gemm_local(GEMM_PARAMETERS) {
    LOCAL_ARRAY real staged_a[2][STAGE_DEPTH * A_STRIDE];
    LOCAL_ARRAY real staged_b[2][STAGE_DEPTH * BLOCK_COLS];
    const Block block = find_block(m, n, k, BLOCK_ROWS, BLOCK_COLS, slice_depth);
    const int item_row = (unsigned)LOCAL_ID / GROUP_COLS, item_col = (unsigned)LOCAL_ID % GROUP_COLS;
    a += (size_t)block.row * k + block.term;
    b += (size_t)block.term * n + block.col;
    c += block.output_offset;

    vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = SPLAT(0);

    quad next_a[A_FETCHES], next_b[B_FETCHES];
    fetch_stage(next_a, next_b, a, b, n, k, block, 0);
    for (int done = 0, side = 0; done < block.depth; done += STAGE_DEPTH, side ^= 1) {
        write_stage(staged_a[side], staged_b[side], next_a, next_b);
        BARRIER();
        fetch_stage(next_a, next_b, a, b, n, k, block, done + STAGE_DEPTH);

        UNROLL for (int term = 0; term < STAGE_DEPTH; term++) {
            vector from_b[TILE_VECTORS];
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                from_b[v] = *(LOCAL const vector*)(staged_b[side] + term * BLOCK_COLS + COL_OF(item_col, v));
            UNROLL for (int r = 0; r < TILE_ROWS; r++) {
                const vector from_a = SPLAT(staged_a[side][term * A_STRIDE + ROW_OF(item_row, r)]);
                UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = from_a * from_b[v] + sums[r][v];
            }
        }
    }

    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
            const int row = ROW_OF(item_row, r), col = COL_OF(item_col, v);
            if (row < block.rows) store_run(c + (size_t)row * n + col, n, sums[r][v], block.cols - col);
        }
}
