// How the outer-product kernels bring their operands near: prefetching, and packing into local memory.

#define PACK_AHEAD_ROWS 4
// Along a row that is read in place: far enough to hide memory's latency, and near enough to stay in the L1 cache.
#define AHEAD_ELEMENTS (8 * LINE_ELEMENTS)

// A walk over the cache lines of a window that is needed next. It takes a few steps at a time
// between multiply-adds, so that memory and arithmetic overlap.
typedef struct {
    GLOBAL const stored* run;
    int at, run_length, stride, lines_left, lines_per_step;
} Lookahead;

FUNCTION Lookahead look_ahead(GLOBAL const stored* window, bool along_k, int sides, int depth, int stride,
                              int steps) {
    Lookahead ahead;
    ahead.run = window;
    ahead.at = 0;
    ahead.run_length = along_k ? depth : sides;
    ahead.stride = stride;
    ahead.lines_left = sides > 0 && depth > 0 ? (along_k ? sides : depth) * CEIL_DIV(ahead.run_length, LINE_ELEMENTS) : 0;
    ahead.lines_per_step = CEIL_DIV(ahead.lines_left, steps);
    return ahead;
}

FUNCTION void step_ahead(Lookahead* ahead) {
    if (ahead->lines_left <= 0) return;
    ahead->lines_left -= ahead->lines_per_step;
    NO_UNROLL for (int line = 0; line < ahead->lines_per_step; line++) {
        PREFETCH(ahead->run + ahead->at);
        ahead->at += LINE_ELEMENTS;
        const bool ended = ahead->at >= ahead->run_length;
        ahead->run += ended ? ahead->stride : 0;
        ahead->at = ended ? 0 : ahead->at;
    }
}

FUNCTION real4 read_quad(GLOBAL const stored* from) {
#if !defined(__CUDACC__) && BFLOAT_STORAGE
    return WIDEN(4, vload4(0, from));
#elif !defined(__CUDACC__) && HALF_STORAGE
    return vload_half4(0, from);
#elif !defined(__CUDACC__) && (defined(__x86_64__) || defined(__aarch64__))
    typedef real4 unaligned_real4 __attribute__((aligned(sizeof(real))));
    return *(GLOBAL const unaligned_real4*)from;
#else
    const real4 result = {READ(from), READ(from + 1), READ(from + 2), READ(from + 3)};
    return result;
#endif
}

// Copies columns [first_col, cols) of `right` into micro-panels of depth x TILE_COLS, padded with zeros.
FUNCTION void pack_panel(LOCAL real* panel, GLOBAL const stored* right, int stride, int first_col, int cols,
                         int depth) {
    if (cols % TILE_COLS) {
        LOCAL real* last_micro_panel = panel + cols / TILE_COLS * TILE_COLS * depth;
        NO_UNROLL for (int at = 0; at < depth * TILE_COLS; at += VECTOR_WIDTH)
            STORE_VECTOR(LOCAL, last_micro_panel + at, SPLAT(0));
    }
#if RIGHT_ALONG_K
    NO_UNROLL for (int col = first_col, count; col < cols; col += count) {
        LOCAL real* to = panel + col / TILE_COLS * TILE_COLS * depth + col % TILE_COLS;
        GLOBAL const stored* from = right + (size_t)col * stride;
        count = VECTOR_WIDTH >= 4 && col + 4 <= cols ? 4 : 1;
        int at_k = 0;
        NO_UNROLL for (; count == 4 && at_k + 4 <= depth; at_k += 4) {
            real4 in[4];
            UNROLL for (int i = 0; i < 4; i++) in[i] = read_quad(from + (size_t)i * stride + at_k);
            PREFETCH(from + (size_t)(4 + at_k / 4 % 4) * stride + at_k);
            const real4 out[4] = {{in[0].x, in[1].x, in[2].x, in[3].x}, {in[0].y, in[1].y, in[2].y, in[3].y},
                                 {in[0].z, in[1].z, in[2].z, in[3].z}, {in[0].w, in[1].w, in[2].w, in[3].w}};
            UNROLL for (int i = 0; i < 4; i++) *(LOCAL real4*)(to + (at_k + i) * TILE_COLS) = out[i];
        }
        NO_UNROLL for (; at_k < depth; at_k++)
            NO_UNROLL for (int i = 0; i < count; i++) to[at_k * TILE_COLS + i] = READ(from + (size_t)i * stride + at_k);
    }
#else
    NO_UNROLL for (int at_k = 0; at_k < depth; at_k++, right += stride) {
        LOCAL real* micro_panel = panel + first_col * depth + at_k * TILE_COLS;
        int col = first_col;
        NO_UNROLL for (; col + TILE_COLS <= cols; col += TILE_COLS, micro_panel += depth * TILE_COLS) {
            UNROLL for (int at = 0; at < TILE_COLS; at += LINE_ELEMENTS)
                PREFETCH(right + (size_t)PACK_AHEAD_ROWS * stride + col + at);
            UNROLL for (int at = 0; at < TILE_COLS; at += VECTOR_WIDTH)
                STORE_VECTOR(LOCAL, micro_panel + at, READ_VECTOR(right + col + at));
        }
        if (col < cols) copy_run(micro_panel, right + col, cols - col);
    }
#endif
}

// Copies `rows` rows of `left` into `packed_block`, for k from `first_k` up to `end_k`: as they are if
// contiguous along k, else as micro-panels of depth x TILE_ROWS.
FUNCTION void pack_block(LOCAL real* packed_block, GLOBAL const stored* left, int stride, int rows, int first_k,
                         int end_k, int depth) {
#if LEFT_ALONG_K
    NO_UNROLL for (int r = 0; r < rows; r++)
        copy_run(packed_block + r * depth + first_k, left + AT(r, first_k, stride), end_k - first_k);
#else
    left += AT(first_k, 0, stride);
    NO_UNROLL for (int at_k = first_k; at_k < end_k; at_k++, left += stride) {
        LOCAL real* to = packed_block + at_k * TILE_ROWS;
        if (rows == PACKED_ROWS) {
            UNROLL for (int row = 0; row < PACKED_ROWS; row += TILE_ROWS) {
                // All are read before any is written, which lets the compiler move them as vectors.
                real values[TILE_ROWS];
                EACH_ROW values[r] = READ(left + row + r);
                EACH_ROW to[row * depth + r] = values[r];
            }
        } else {
            NO_UNROLL for (int row = 0; row < rows; row += TILE_ROWS)
                EACH_ROW to[row * depth + r] = READ(left + MIN(row + r, rows - 1));
        }
    }
#endif
}
