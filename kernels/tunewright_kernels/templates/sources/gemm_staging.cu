// Copies stages of A and B to shared memory in the background. Needs compute capability 8.0, and
// GROUP_SIZE, BLOCK_ROWS, BLOCK_COLS, STAGE_DEPTH, STAGES, TRANSPOSE_STAGES and SWIZZLED.

#define METHOD __device__ __forceinline__
#define ELEMENT_BYTES ((int)sizeof(stored))
#define CHUNK (16 / ELEMENT_BYTES)  // elements in the widest copy
#define LINE (8 * CHUNK)            // and in one row of the banks

// Places in shared memory are 32-bit addresses, which instructions take with a constant offset.
FUNCTION unsigned scratch_address() { return __cvta_generic_to_shared(SCRATCH); }

// The compiler would rather work such a value out again at each use than keep it in a register.
FUNCTION unsigned kept(unsigned value) {
    asm volatile("" : "+r"(value));
    return value;
}

// Starts a copy of COUNT elements, or writes zeros.
template <int COUNT>
FUNCTION void start_copy(unsigned to, const stored* from, bool exists) {
    constexpr int BYTES = COUNT * ELEMENT_BYTES;
    const int taken = exists ? BYTES : 0;
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(taken)
                     : "memory");
    else if constexpr (BYTES >= 4)
        asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(BYTES),
                     "r"(taken) : "memory");
    else
        *(stored*)__cvta_shared_to_generic(to) = exists ? *from : stored{};
}

// Waits until no more than this many of the thread's stages are on their way.
template <int PENDING>
FUNCTION void await_stages() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// One operand's stages: SIDE rows of A or columns of B, laid out as they are in global memory. With
// TRANSPOSE_STAGES, one that is contiguous along k goes element by element, into a row for each term.
template <int SIDE, bool ALONG_K>
struct Staged {
    static constexpr bool TURNED = TRANSPOSE_STAGES && ALONG_K;
    static constexpr int UNIT = TURNED ? 1 : CHUNK;
    static constexpr int HEIGHT = ALONG_K ? SIDE : STAGE_DEPTH, WIDTH = ALONG_K ? STAGE_DEPTH : SIDE;
    // Either form puts eight neighbouring rows on different banks.
    static constexpr int STRIDE = SWIZZLED ? WIDTH : TURNED ? HEIGHT + CHUNK : WIDTH + CHUNK;
    static constexpr int BYTES = (TURNED ? WIDTH : HEIGHT) * STRIDE * ELEMENT_BYTES;
    // The threads cover DOWN rows of ACROSS copies at a time. A swizzle repeats every eight rows.
    static constexpr int ACROSS = MIN(TURNED || SWIZZLED ? 8 : WIDTH / UNIT, GROUP_SIZE);
    static constexpr int DOWN = GROUP_SIZE / ACROSS;

    const stored* next;  // this thread's first copy of the next stage
    unsigned first_place;
    int stride, room;  // `room`: rows of A or columns of B that exist, from that copy on

    FUNCTION unsigned place(unsigned row, unsigned col) {
        if (TURNED) return (col * STRIDE + row) * ELEMENT_BYTES;
        if (SWIZZLED) return ((col / LINE * HEIGHT + row) * LINE + (col % LINE ^ row % 8 * CHUNK)) * ELEMENT_BYTES;
        return (row * STRIDE + col) * ELEMENT_BYTES;
    }
    FUNCTION int my_row() { return threadIdx.x / ACROSS; }
    FUNCTION int my_col() { return threadIdx.x % ACROSS * UNIT; }

    // For `count` rows or columns from `first`, and the terms from `term`.
    METHOD Staged(const stored* operand, int side, int k, int first, int count, int term) {
        stride = ALONG_K ? k : side;
        next = operand + (size_t)((ALONG_K ? first : term) + my_row()) * stride + (ALONG_K ? term : first) + my_col();
        first_place = kept(place(my_row(), my_col()));
        room = kept(count - (ALONG_K ? my_row() : my_col()));
    }

    // Stages start on a whole chunk, so the stride alone decides whether chunks are whole and aligned.
    METHOD bool is_aligned() const { return stride % UNIT == 0; }

    METHOD void fetch_whole(unsigned stage) {
        const stored* from = next;
        UNROLL for (int down = 0; down < HEIGHT; down += DOWN, from += (size_t)DOWN * stride)
            UNROLL for (int across = 0; across < WIDTH; across += ACROSS * UNIT)
                if ((GROUP_SIZE % ACROSS == 0 || my_row() < DOWN) &&
                    (down + DOWN <= HEIGHT || my_row() < HEIGHT - down) &&
                    (across + ACROSS * UNIT <= WIDTH || my_col() < WIDTH - across))
                    start_copy<UNIT>(stage + first_place + place(down, across), from + across,
                                     (ALONG_K ? down : across) < room);
    }

    // Slower, and takes any stride and any number of terms.
    METHOD void fetch_ragged(unsigned stage, int depth) {
        if (is_aligned())
            fetch_by<UNIT>(stage, depth);
        else
            fetch_by<1>(stage, depth);
    }

    template <int COUNT>
    METHOD void fetch_by(unsigned stage, int depth) {
        const stored* window = next - (size_t)my_row() * stride - my_col();
        const int height = ALONG_K ? room + my_row() : depth, width = ALONG_K ? depth : room + my_col();
        NO_UNROLL for (unsigned at = threadIdx.x * COUNT; at < HEIGHT * WIDTH; at += GROUP_SIZE * COUNT) {
            const int row = at / WIDTH, col = at % WIDTH;
            const bool inside = row < height && col < width;
            start_copy<COUNT>(stage + place(row, col), window + (inside ? row * stride + col : 0), inside);
        }
    }

    METHOD void advance() { next += ALONG_K ? STAGE_DEPTH : (size_t)STAGE_DEPTH * stride; }
};

typedef Staged<BLOCK_ROWS, !A_TRANSPOSED> StagedA;
typedef Staged<BLOCK_COLS, B_TRANSPOSED> StagedB;
#define STAGE_BYTES (StagedA::BYTES + StagedB::BYTES)

// The stages form a ring in scratch memory. Each is known by its offset, and has A before B.
FUNCTION unsigned stage_after(unsigned stage) { return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES; }

// Fetches a block's stages in order. Whatever lies outside the operands arrives as zeros.
struct Fetcher {
    StagedA a;
    StagedB b;
    int depth_left;
    unsigned stage = 0;

    METHOD Fetcher(const stored* a, const stored* b, int m, int n, int k, Block block)
        : a(a, m, k, block.row, block.rows, block.term), b(b, n, k, block.col, block.cols, block.term),
          depth_left(block.depth) {}

    METHOD void fetch() {
        const unsigned to_a = scratch_address() + stage, to_b = to_a + StagedA::BYTES;
        if (depth_left >= STAGE_DEPTH && a.is_aligned() && b.is_aligned()) {
            a.fetch_whole(to_a);
            b.fetch_whole(to_b);
        } else if (depth_left > 0) {
            a.fetch_ragged(to_a, depth_left);
            b.fetch_ragged(to_b, depth_left);
        }
        // Even an empty stage counts, so that the number under way stays the same.
        asm volatile("cp.async.commit_group;" ::: "memory");
        a.advance();
        b.advance();
        depth_left -= STAGE_DEPTH;
        stage = stage_after(stage);
    }
};

// ITEMS threads store ROWS x COLS sums, which `sum_at(row, col)` gives a vector at a time.
template <int ROWS, int COLS, int ITEMS, typename Sums>
FUNCTION void store_sums(EPILOGUE_PARAMETERS, int m, int n, size_t slice_offset, int first_row, int first_col,
                         unsigned item, Sums sum_at) {
    const int rows = m - first_row, cols = n - first_col;
    const size_t corner = (size_t)first_row * n + first_col;
    // The usual case has no branch, so that several loads and stores can be under way.
    if (beta == 0 && steps == 0 && n % VECTOR_WIDTH == 0 && rows >= ROWS && cols >= COLS) {
        UNROLL_BY_4 for (unsigned at = item * VECTOR_WIDTH; at < ROWS * COLS; at += ITEMS * VECTOR_WIDTH)
            WRITE_ALIGNED(c + corner + at / COLS * n + at % COLS, sum_at(at / COLS, at % COLS) * alpha);
        return;
    }
    NO_UNROLL for (unsigned at = item * VECTOR_WIDTH; at < ROWS * COLS; at += ITEMS * VECTOR_WIDTH) {
        const int row = at / COLS, col = at % COLS;
        if (row < rows)
            store_run(EPILOGUE_ARGUMENTS, sum_at(row, col), slice_offset, corner + row * n + col, first_col + col, n,
                      cols - col);
    }
}
