// GEMM for GPUs. A work-group of GROUP_ROWS x GROUP_COLS items steps through k, STAGE_DEPTH values
// at a time, staging A and B in local memory. Each item sums a tile of C in registers.
//
// The next stage is fetched into registers while this one is multiplied, and the stages alternate
// between two local buffers, so that one barrier a step is enough.

#define GROUP_SIZE (GROUP_ROWS * GROUP_COLS)
#define BLOCK_ROWS (GROUP_ROWS * TILE_ROWS)
#define BLOCK_COLS (GROUP_COLS * TILE_VECTORS * VECTOR_WIDTH)

// A stage has a row for each k, so an operand that is contiguous along k is transposed on its
// way in. The padding spreads those writes over the banks.
#define A_ALONG_K (!A_TRANSPOSED)
#define B_ALONG_K B_TRANSPOSED
#define A_STRIDE (BLOCK_ROWS + 4 * A_ALONG_K)
#define B_STRIDE (BLOCK_COLS + 4 * B_ALONG_K)
#define A_FETCHES CEIL_DIV(BLOCK_ROWS * STAGE_DEPTH / 4, GROUP_SIZE)
#define B_FETCHES CEIL_DIV(BLOCK_COLS * STAGE_DEPTH / 4, GROUP_SIZE)

// Neighbouring items own neighbouring runs of rows and columns: local reads are then wide and
// free of bank conflicts, and the writes to C coalesce.
#define ROW_RUN (TILE_ROWS % 4 == 0 ? 4 : TILE_ROWS % 2 == 0 ? 2 : 1)
#define ROW_OF(item_row, r) (((r) / ROW_RUN * GROUP_ROWS + (item_row)) * ROW_RUN + (r) % ROW_RUN)
#define COL_OF(item_col, v) (((v) * GROUP_COLS + (item_col)) * VECTOR_WIDTH)

// Four elements from (row, col) of a rows x cols window, with zeros outside it. `col` is a multiple of four.
FUNCTION real4 fetch_quad(GLOBAL const stored* window, int stride, bool aligned, int row, int col, int rows,
                         int cols) {
    GLOBAL const stored* from = window + (size_t)row * stride + col;
    const int count = row < rows ? cols - col : 0;
    if (count >= 4 && aligned) return READ_ALIGNED_QUAD(from);
    real4 result;
    result.x = count > 0 ? READ(from) : 0;
    result.y = count > 1 ? READ(from + 1) : 0;
    result.z = count > 2 ? READ(from + 2) : 0;
    result.w = count > 3 ? READ(from + 3) : 0;
    return result;
}

// This item's quad number `fetch` of a stage that is `width` wide, of which `sides` x `depth` exist.
FUNCTION real4 fetch_part(GLOBAL const stored* window, int stride, bool aligned, bool along_k, unsigned width,
                         int sides, int depth, int fetch) {
    const unsigned at = (fetch * GROUP_SIZE + LOCAL_ID) * 4;
    if (along_k) return fetch_quad(window, stride, aligned, at / STAGE_DEPTH, at % STAGE_DEPTH, sides, depth);
    return fetch_quad(window, stride, aligned, at / width, at % width, depth, sides);
}

FUNCTION void write_part(LOCAL real* stage, int stride, bool along_k, unsigned width, real4 values, int fetch) {
    const unsigned at = (fetch * GROUP_SIZE + LOCAL_ID) * 4;
    if (width * STAGE_DEPTH / 4 % GROUP_SIZE != 0 && at >= width * STAGE_DEPTH) return;
    if (along_k) {
        LOCAL real* to = stage + at % STAGE_DEPTH * stride + at / STAGE_DEPTH;
        to[0] = values.x;
        to[stride] = values.y;
        to[2 * stride] = values.z;
        to[3 * stride] = values.w;
    } else {
        *(LOCAL real4*)(stage + at) = values;
    }
}

FUNCTION void fetch_stage(real4 next_a[A_FETCHES], real4 next_b[B_FETCHES], GLOBAL const stored* a,
                          GLOBAL const stored* b, int lda, int ldb, bool a_aligned, bool b_aligned, Block block,
                          int done) {
    const int depth = MIN(STAGE_DEPTH, block.depth - done);
    UNROLL for (int fetch = 0; fetch < A_FETCHES; fetch++)
        next_a[fetch] = fetch_part(a, lda, a_aligned, A_ALONG_K, BLOCK_ROWS, block.rows, depth, fetch);
    UNROLL for (int fetch = 0; fetch < B_FETCHES; fetch++)
        next_b[fetch] = fetch_part(b, ldb, b_aligned, B_ALONG_K, BLOCK_COLS, block.cols, depth, fetch);
}

KERNEL(GROUP_SIZE) gemm_local(GEMM_PARAMETERS) {
    LOCAL_ARRAY real staged_a[2][STAGE_DEPTH * A_STRIDE];
    LOCAL_ARRAY real staged_b[2][STAGE_DEPTH * B_STRIDE];
    const Block block = find_block(m, n, k, BLOCK_ROWS, BLOCK_COLS, slice_depth, slices);
    const int item_row = (unsigned)LOCAL_ID / GROUP_COLS, item_col = (unsigned)LOCAL_ID % GROUP_COLS;
    a = MATRIX_A(block) + OFFSET(A_ALONG_K, block.row, block.first_k, lda);
    b = MATRIX_B(block) + OFFSET(B_ALONG_K, block.col, block.first_k, ldb);

    vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = SPLAT(0);

    real4 next_a[A_FETCHES], next_b[B_FETCHES];
    // Stages start at multiples of four, so all are aligned alike.
    const bool a_aligned = rows_aligned(a, lda, 4), b_aligned = rows_aligned(b, ldb, 4);
    fetch_stage(next_a, next_b, a, b, lda, ldb, a_aligned, b_aligned, block, 0);
    for (int done = 0, side = 0; done < block.depth; done += STAGE_DEPTH, side ^= 1) {
        UNROLL for (int fetch = 0; fetch < A_FETCHES; fetch++)
            write_part(staged_a[side], A_STRIDE, A_ALONG_K, BLOCK_ROWS, next_a[fetch], fetch);
        UNROLL for (int fetch = 0; fetch < B_FETCHES; fetch++)
            write_part(staged_b[side], B_STRIDE, B_ALONG_K, BLOCK_COLS, next_b[fetch], fetch);
        BARRIER();
        a += OFFSET(A_ALONG_K, 0, STAGE_DEPTH, lda);
        b += OFFSET(B_ALONG_K, 0, STAGE_DEPTH, ldb);
        fetch_stage(next_a, next_b, a, b, lda, ldb, a_aligned, b_aligned, block, done + STAGE_DEPTH);

        UNROLL for (int at_k = 0; at_k < STAGE_DEPTH; at_k++) {
            vector from_b[TILE_VECTORS];
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                from_b[v] = *(LOCAL const vector*)(staged_b[side] + at_k * B_STRIDE + COL_OF(item_col, v));
            UNROLL for (int r = 0; r < TILE_ROWS; r++) {
                const vector from_a = SPLAT(staged_a[side][at_k * A_STRIDE + ROW_OF(item_row, r)]);
                UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = from_a * from_b[v] + sums[r][v];
            }
        }
    }

    const Output out = OUTPUT(block);
    const bool aligned = output_aligned(out);
    UNROLL for (int r = 0; r < TILE_ROWS; r++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
            const int row = ROW_OF(item_row, r), col = COL_OF(item_col, v);
            if (row < block.rows) store_run(out, aligned, sums[r][v], block.row + row, block.col + col, block.cols - col);
        }
}
