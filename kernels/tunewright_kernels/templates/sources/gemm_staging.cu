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

// Fills COUNT places with the first `existing` elements at `from`, and then zeros. No others are read.
// Both addresses are multiples of the copy's size.
template <int COUNT>
FUNCTION void start_copy(unsigned to, const stored* from, int existing) {
    constexpr int BYTES = COUNT * ELEMENT_BYTES;
    const int taken = existing * ELEMENT_BYTES;
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(taken)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(BYTES),
                     "r"(taken) : "memory");
}

// The same for a chunk from any address, as a background copy needs a multiple of 4 bytes. It goes
// through registers, so that the thread waits once for all its loads.
FUNCTION void copy_chunk(unsigned to, const stored* from, int existing) {
    Lanes<stored, CHUNK> chunk;
    UNROLL for (int at = 0; at < CHUNK; at++) chunk.lane[at] = at < existing ? from[at] : stored{};
    *(Lanes<stored, CHUNK>*)__cvta_shared_to_generic(to) = chunk;
}

// Waits until no more than this many of the thread's stages are on their way.
template <int PENDING>
FUNCTION void await_stages() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// One operand's stages: SIDE rows of A or columns of B, laid out as they are in global memory. With
// TRANSPOSE_STAGES, one that is contiguous along k goes element by element, into a row for each k.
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

    // For `count` rows or columns from `first`, and k from `at_k`.
    METHOD Staged(const stored* operand, int ld, int first, int count, int at_k) {
        stride = ld;
        next = operand + (size_t)((ALONG_K ? first : at_k) + my_row()) * stride + (ALONG_K ? at_k : first) + my_col();
        first_place = kept(place(my_row(), my_col()));
        room = kept(count - (ALONG_K ? my_row() : my_col()));
    }

    // Whether `fetch_whole` will do for a stage that has its full depth. Stages start on a whole chunk.
    FUNCTION bool has_whole_units(const stored* operand, int ld, int count) {
        return rows_aligned(operand, ld, UNIT) && (ALONG_K || count % UNIT == 0);
    }

    METHOD void fetch_whole(unsigned stage) {
        const stored* from = next;
        UNROLL for (int down = 0; down < HEIGHT; down += DOWN, from += (size_t)DOWN * stride)
            UNROLL for (int across = 0; across < WIDTH; across += ACROSS * UNIT)
                if ((GROUP_SIZE % ACROSS == 0 || my_row() < DOWN) &&
                    (down + DOWN <= HEIGHT || my_row() < HEIGHT - down) &&
                    (across + ACROSS * UNIT <= WIDTH || my_col() < WIDTH - across))
                    start_copy<UNIT>(stage + first_place + place(down, across), from + across,
                                     (ALONG_K ? down : across) < room ? UNIT : 0);
    }

    // Slower, and takes any alignment and any depth.
    METHOD void fetch_ragged(unsigned stage, int depth) {
        constexpr int NARROWEST = CEIL_DIV(4, ELEMENT_BYTES);
        if (UNIT > NARROWEST && rows_aligned(next, stride, UNIT))
            fetch_by<UNIT, true>(stage, depth);
        else if (UNIT > 2 * NARROWEST && rows_aligned(next, stride, 2 * NARROWEST))
            fetch_by<MIN(UNIT, 2 * NARROWEST), true>(stage, depth);
        else if (rows_aligned(next, stride, NARROWEST))
            fetch_by<NARROWEST, true>(stage, depth);
        else
            fetch_by<CHUNK, false>(stage, depth);
    }

    template <int COUNT, bool IN_BACKGROUND>
    METHOD void fetch_by(unsigned stage, int depth) {
        const stored* window = next - (size_t)my_row() * stride - my_col();
        const int height = ALONG_K ? room + my_row() : depth, width = ALONG_K ? depth : room + my_col();
        NO_UNROLL for (unsigned at = threadIdx.x * COUNT; at < HEIGHT * WIDTH; at += GROUP_SIZE * COUNT) {
            const int row = at / WIDTH, col = at % WIDTH;
            const bool inside = row < height && col < width;
            const stored* from = window + (inside ? row * stride + col : 0);
            const int existing = inside ? MIN(COUNT, width - col) : 0;
            if constexpr (IN_BACKGROUND)
                start_copy<COUNT>(stage + place(row, col), from, existing);
            else
                copy_chunk(stage + place(row, col), from, existing);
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
    bool whole_units;
    unsigned stage = 0;

    METHOD Fetcher(const stored* a, const stored* b, int lda, int ldb, Block block)
        : a(a, lda, block.row, block.rows, block.first_k), b(b, ldb, block.col, block.cols, block.first_k),
          depth_left(block.depth),
          whole_units(kept(StagedA::has_whole_units(a, lda, block.rows) && StagedB::has_whole_units(b, ldb, block.cols))) {}

    METHOD void fetch() {
        const unsigned to_a = scratch_address() + stage, to_b = to_a + StagedA::BYTES;
        if (depth_left >= STAGE_DEPTH && whole_units) {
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
FUNCTION void store_sums(Output out, int m, int n, int first_row, int first_col, unsigned item, Sums sum_at) {
    const int rows = m - first_row, cols = n - first_col;
    const bool aligned = output_aligned(out);
    // The usual case has no branch, so that several loads and stores can be under way.
    if (out.beta == 0 && out.steps == 0 && aligned && rows >= ROWS && cols >= COLS) {
        stored* corner = out.c + AT(first_row, first_col, out.ldc);
        UNROLL_BY_4 for (unsigned at = item * VECTOR_WIDTH; at < ROWS * COLS; at += ITEMS * VECTOR_WIDTH)
            WRITE_ALIGNED(corner + at / COLS * out.ldc + at % COLS, sum_at(at / COLS, at % COLS) * out.alpha);
        return;
    }
    NO_UNROLL for (unsigned at = item * VECTOR_WIDTH; at < ROWS * COLS; at += ITEMS * VECTOR_WIDTH) {
        const int row = at / COLS, col = at % COLS;
        if (row < rows) store_run(out, aligned, sum_at(row, col), first_row + row, first_col + col, cols - col);
    }
}
