// GEMM for CPUs, with vectors along k: each element of C is a dot product. It wastes no lanes when
// one side of C is less than a vector. `left` is read in place, so it must be contiguous along k.

#define TILE_COLS TILE_VECTORS

KERNEL(1) gemm_vector_dot(VECTOR_PARAMETERS SCRATCH_PARAMETER) {
    // Where either could be read in place, the larger is.
    const bool swapped = B_TRANSPOSED && (A_TRANSPOSED || m < n);
    const int cols = swapped ? m : n;
    const int left_stride = swapped ? ldb : lda, right_stride = swapped ? lda : ldb;
    const Block block = find_even_block(swapped ? n : m, cols, k, TILE_COLS, down, across, slice_depth, slices);
    GLOBAL const stored* left = (swapped ? MATRIX_B(block) : MATRIX_A(block)) + AT(block.row, block.first_k, left_stride);
    GLOBAL const stored* right = swapped ? MATRIX_A(block) : MATRIX_B(block);
    LOCAL real* panel = SCRATCH;

    for (int done = 0; done < block.depth; done += block_depth) {
        const int depth = MIN(block_depth, block.depth - done);
        const int vector_depth = depth / VECTOR_WIDTH * VECTOR_WIDTH;
        const KcStep kc_step = begin_kc_step(OUTPUT(block), block, done, depth);
        NO_UNROLL for (int col = 0; col < block.cols; col++) {
            LOCAL real* to = panel + col * block_depth;
            GLOBAL const stored* from =
                right + OFFSET(A_TRANSPOSED != B_TRANSPOSED, block.col + col, block.first_k + done, right_stride);
            if (A_TRANSPOSED != B_TRANSPOSED || right_stride == 1) {
                copy_run(to, from, depth);
            } else {
                UNROLL_BY_4 for (int at_k = 0; at_k < depth; at_k++) to[at_k] = READ(from + (size_t)at_k * right_stride);
            }
        }

        for (int row = 0; row < block.rows; row += TILE_ROWS) {
            // Rows and columns past the edge repeat the last one and are never stored.
            GLOBAL const stored* left_rows[TILE_ROWS];
            UNROLL for (int r = 0; r < TILE_ROWS; r++)
                left_rows[r] = left + (size_t)MIN(row + r, block.rows - 1) * left_stride + done;

            for (int col = 0; col < block.cols; col += TILE_COLS) {
                LOCAL const real* right_cols[TILE_COLS];
                vector sums[TILE_ROWS][TILE_COLS];
                UNROLL for (int v = 0; v < TILE_COLS; v++) {
                    right_cols[v] = panel + MIN(col + v, block.cols - 1) * block_depth;
                    UNROLL for (int r = 0; r < TILE_ROWS; r++) sums[r][v] = SPLAT(0);
                }
                NO_UNROLL for (size_t at_k = 0; at_k < (size_t)vector_depth; at_k += VECTOR_WIDTH) {
                    vector from_left[TILE_ROWS];
                    UNROLL for (int r = 0; r < TILE_ROWS; r++) {
                        // It is read once, so memory sets the pace: start on the next tile's rows.
                        PREFETCH(left_rows[r] + (size_t)TILE_ROWS * left_stride + at_k);
                        from_left[r] = READ_VECTOR(left_rows[r] + at_k);
                    }
                    UNROLL for (int v = 0; v < TILE_COLS; v++) {
                        const vector from_right = LOAD_VECTOR(LOCAL, right_cols[v] + at_k);
                        UNROLL for (int r = 0; r < TILE_ROWS; r++)
                            sums[r][v] = from_left[r] * from_right + sums[r][v];
                    }
                }

                // Indexing `sums` by a variable would move it out of the registers.
                real lanes[TILE_ROWS][TILE_COLS][VECTOR_WIDTH];
                UNROLL for (int r = 0; r < TILE_ROWS; r++)
                    UNROLL for (int v = 0; v < TILE_COLS; v++) STORE_VECTOR(PRIVATE, lanes[r][v], sums[r][v]);
                NO_UNROLL for (int r = 0; r < MIN(TILE_ROWS, block.rows - row); r++)
                    NO_UNROLL for (int v = 0; v < MIN(TILE_COLS, block.cols - col); v++) {
                        real sum = sum_lanes(lanes[r][v]);
                        NO_UNROLL for (int at_k = vector_depth; at_k < depth; at_k++)
                            sum += READ(left + AT(row + r, done + at_k, left_stride)) * panel[(col + v) * block_depth + at_k];
                        const int y = block.row + row + r, x = block.col + col + v;
                        update_element(moved(kc_step, swapped ? x : y, swapped ? y : x), sum, 0);
                    }
            }
        }
    }
}
