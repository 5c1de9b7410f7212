// Everything that is particular to CUDA: the names of prelude.cl. It includes no header.
// Needs REAL (the type computed in), VECTOR_WIDTH, HALF_STORAGE (operands have 16 bits) and
// BFLOAT_STORAGE (which are bfloat16, not float16).

// From compute capability 9.0, the groups of a cluster run at the same time. They share a GROUP_ID.
#if CLUSTER_SIZE > 1
#define CLUSTERED __cluster_dims__(CLUSTER_SIZE, 1, 1)
#define GROUP_ID ((int)(blockIdx.x / CLUSTER_SIZE))
#else
#define CLUSTERED
#define GROUP_ID ((int)blockIdx.x)
#endif

#define KERNEL(group_size) extern "C" __global__ void __launch_bounds__(group_size) CLUSTERED
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define LOCAL_ARRAY __shared__ __align__(32)
#define RESTRICT __restrict__
#define LOCAL_ID ((int)threadIdx.x)
#define BARRIER() __syncthreads()
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_2 _Pragma("unroll 2")
#define UNROLL_BY_4 _Pragma("unroll 4")
#define NO_UNROLL _Pragma("unroll 1")
#define PREFETCH(pointer)

// Local memory sized at launch. Unlike a LOCAL_ARRAY, it may be more than 48 KB on any GPU that has more.
extern __shared__ __align__(1024) unsigned char scratch_memory[];
#define SCRATCH_PARAMETER
#define SCRATCH ((real*)scratch_memory)

#define PASTE(left, right) left##right
#define JOIN(left, right) PASTE(left, right)

#define int64 long long
typedef REAL real;

// The alignment is what lets the compiler move up to 16 bytes with one instruction.
template <typename Element, int WIDTH>
struct alignas(sizeof(Element) * WIDTH < 16 ? sizeof(Element) * WIDTH : 16) Lanes {
    Element lane[WIDTH];
};

struct alignas(16) real4 {
    real x, y, z, w;
};

#define EACH_LANE UNROLL for (int at = 0; at < VECTOR_WIDTH; at++)

#if VECTOR_WIDTH == 1
typedef real vector;
#define LANE(value, at) (value)
#else
typedef Lanes<real, VECTOR_WIDTH> vector;
#define LANE(value, at) (value).lane[at]
#endif

FUNCTION vector splat_vector(real value) {
    vector result;
    EACH_LANE LANE(result, at) = value;
    return result;
}
#define SPLAT(value) splat_vector(value)

#if VECTOR_WIDTH > 1
#define VECTOR_OPERATOR(sign)                                                                   \
    FUNCTION vector operator sign(vector left, vector right) {                                  \
        EACH_LANE left.lane[at] = left.lane[at] sign right.lane[at];                            \
        return left;                                                                            \
    }                                                                                           \
    FUNCTION vector operator sign(real left, vector right) { return SPLAT(left) sign right; }   \
    FUNCTION vector operator sign(vector left, real right) { return left sign SPLAT(right); }   \
    FUNCTION void operator sign##=(vector& left, vector right) { left = left sign right; }
VECTOR_OPERATOR(+)
VECTOR_OPERATOR(-)
VECTOR_OPERATOR(*)
#endif

// Operands in global memory have the type `stored`, and become `real` as they are read.
#if HALF_STORAGE
struct stored {
    unsigned short bits;
};
#else
typedef real stored;
#endif

#if BFLOAT_STORAGE
FUNCTION real widen(stored value) { return __uint_as_float((unsigned)value.bits << 16); }

FUNCTION void put_element(stored* to, real value) {
    unsigned short bits;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    // To the nearest, or to the even one of two. A carry could make a NaN a number.
    const unsigned wide = __float_as_uint(value);
    bits = value != value ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
#endif
    to->bits = bits;
}
#elif HALF_STORAGE
FUNCTION real widen(stored value) {
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
    return result;
}

FUNCTION void put_element(stored* to, real value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    to->bits = bits;
}
#endif

FUNCTION real widen(real value) { return value; }
FUNCTION void put_element(real* to, real value) { *to = value; }

template <typename Element>
FUNCTION vector get_lanes(const Element* from) {
    vector result;
    EACH_LANE LANE(result, at) = widen(from[at]);
    return result;
}

template <typename Element>
FUNCTION void put_lanes(Element* to, vector value) {
    EACH_LANE put_element(to + at, LANE(value, at));
}

FUNCTION vector get_aligned_lanes(const stored* from) {
    const Lanes<stored, VECTOR_WIDTH> packed = *(const Lanes<stored, VECTOR_WIDTH>*)from;
    return get_lanes(packed.lane);
}

FUNCTION void put_aligned_lanes(stored* to, vector value) {
    Lanes<stored, VECTOR_WIDTH> packed;
    put_lanes(packed.lane, value);
    *(Lanes<stored, VECTOR_WIDTH>*)to = packed;
}

FUNCTION real4 get_aligned_quad(const stored* from) {
    const Lanes<stored, 4> packed = *(const Lanes<stored, 4>*)from;
    return {widen(packed.lane[0]), widen(packed.lane[1]), widen(packed.lane[2]), widen(packed.lane[3])};
}

// The ALIGNED forms need a pointer that is a multiple of the vector's size; the others go lane by lane.
#define LOAD_VECTOR(space, pointer) get_lanes<real>(pointer)
#define STORE_VECTOR(space, pointer, value) put_lanes<real>(pointer, value)
#define READ(pointer) widen(*(pointer))
#define WRITE(pointer, value) put_element(pointer, value)
#define READ_VECTOR(pointer) get_lanes<stored>(pointer)
#define WRITE_VECTOR(pointer, value) put_lanes<stored>(pointer, value)
#define READ_ALIGNED(pointer) get_aligned_lanes(pointer)
#define WRITE_ALIGNED(pointer, value) put_aligned_lanes(pointer, value)
#define READ_ALIGNED_QUAD(pointer) get_aligned_quad(pointer)
