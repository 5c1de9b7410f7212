// What the memory-bound kernels share. Needs GROUP_SIZE, STORED_BYTES and INTEGER_BITS (0 for floating point).

#ifndef PRIVATE
#define PRIVATE
#endif

// ADD and MULTIPLY take vectors. Integers wrap, which C promises only of unsigned ones.
#if INTEGER_BITS == 0
#define ADD(left, right) ((left) + (right))
#define MULTIPLY(left, right) ((left) * (right))
#define ADD_SCALARS ADD
#define MULTIPLY_SCALARS MULTIPLY
#else
#if INTEGER_BITS == 32
#define UNSIGNED uint
typedef unsigned int wrapping;
#elif defined(__CUDACC__)
typedef unsigned long long wrapping;
#else
#define UNSIGNED ulong
typedef ulong wrapping;
#endif
#define ADD_SCALARS(left, right) ((real)((wrapping)(left) + (wrapping)(right)))
#define MULTIPLY_SCALARS(left, right) ((real)((wrapping)(left) * (wrapping)(right)))
#if VECTOR_WIDTH == 1
#define ADD ADD_SCALARS
#define MULTIPLY MULTIPLY_SCALARS
#elif defined(__CUDACC__)
#define LANE_BY_LANE(name, operation)                                                                 \
    FUNCTION vector name(const vector left, const vector right) {                                     \
        real lanes[VECTOR_WIDTH], others[VECTOR_WIDTH];                                               \
        STORE_VECTOR(PRIVATE, lanes, left);                                                           \
        STORE_VECTOR(PRIVATE, others, right);                                                         \
        UNROLL for (int at = 0; at < VECTOR_WIDTH; at++) lanes[at] = operation(lanes[at], others[at]); \
        return LOAD_VECTOR(PRIVATE, lanes);                                                           \
    }
LANE_BY_LANE(ADD, ADD_SCALARS)
LANE_BY_LANE(MULTIPLY, MULTIPLY_SCALARS)
#else
#define AS_SIGNED JOIN(as_, JOIN(REAL, VECTOR_WIDTH))
#define AS_UNSIGNED JOIN(as_, JOIN(UNSIGNED, VECTOR_WIDTH))
#define ADD(left, right) AS_SIGNED(AS_UNSIGNED(left) + AS_UNSIGNED(right))
#define MULTIPLY(left, right) AS_SIGNED(AS_UNSIGNED(left) * AS_UNSIGNED(right))
#endif
#endif

#define READ_IF_ALIGNED(aligned, pointer) ((aligned) ? READ_ALIGNED(pointer) : READ_VECTOR(pointer))

// Asks for a later cache line, once for each line that a CPU thread's vectors cover.
FUNCTION void read_ahead(GLOBAL const stored* at, const int nth_vector, const int prefetch_bytes) {
    if (GROUP_SIZE == 1 && nth_vector * VECTOR_WIDTH * STORED_BYTES % 64 == 0) {
        PREFETCH((GLOBAL const char*)at + prefetch_bytes);
    }
}

FUNCTION int smaller(const int left, const int right) { return left < right ? left : right; }
