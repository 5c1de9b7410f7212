// Everything that is particular to OpenCL. The other sources use only these names and plain C.
// Needs REAL (the type computed in), VECTOR_WIDTH, HALF_STORAGE (operands have 16 bits) and
// BFLOAT_STORAGE (which are bfloat16, not float16).

#pragma OPENCL FP_CONTRACT ON
#ifdef __clang__
// Neither matters: every vector function is inlined, and unrolling is only a wish.
#pragma clang diagnostic ignored "-Wpsabi"
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#ifdef __x86_64__
// For Intel's AVX-512 processors, Clang would otherwise split each vector in two and run out of registers.
#define WIDEST_VECTORS __attribute__((min_vector_width(512)))
#else
#define WIDEST_VECTORS
#endif

#define KERNEL(group_size) __kernel WIDEST_VECTORS __attribute__((reqd_work_group_size(group_size, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define LOCAL_ARRAY __local __attribute__((aligned(32)))
#define RESTRICT restrict  // on kernels only: Oclgrind cannot run a FUNCTION that has it
#define GROUP_ID ((int)get_group_id(0))
#define LOCAL_ID ((int)get_local_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_2 _Pragma("unroll 2")
#define UNROLL_BY_4 _Pragma("unroll 4")
#define NO_UNROLL _Pragma("unroll 1")

// Local memory sized at launch: SCRATCH_PARAMETER ends the parameter list, SCRATCH points to it.
#define SCRATCH_PARAMETER , __local vector* scratch_memory
#define SCRATCH ((__local real*)scratch_memory)

#define PASTE(left, right) left##right
#define JOIN(left, right) PASTE(left, right)

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define int64 long

typedef REAL real;
typedef JOIN(REAL, 4) real4;  // members x, y, z and w
#if VECTOR_WIDTH == 1
typedef REAL vector;
#else
typedef JOIN(REAL, VECTOR_WIDTH) vector;  // used only with +, * and the macros below
#endif

#define SPLAT(value) ((vector)(value))

#if defined(__x86_64__) || defined(__aarch64__)
// PoCL's vload and vstore go element by element; this type gives one unaligned instruction.
typedef vector unaligned_vector __attribute__((aligned(sizeof(REAL))));
#define LOAD_VECTOR(space, pointer) (*(space const unaligned_vector*)(pointer))
#define STORE_VECTOR(space, pointer, value) (*(space unaligned_vector*)(pointer) = (value))
// A hint that never faults, so it may point past a buffer.
#define PREFETCH(pointer) __builtin_prefetch((const void*)(size_t)(pointer))
#elif VECTOR_WIDTH == 1
#define LOAD_VECTOR(space, pointer) (*(pointer))
#define STORE_VECTOR(space, pointer, value) (*(pointer) = (value))
#define PREFETCH(pointer)
#else
#define LOAD_VECTOR(space, pointer) JOIN(vload, VECTOR_WIDTH)(0, pointer)
#define STORE_VECTOR(space, pointer, value) JOIN(vstore, VECTOR_WIDTH)(value, 0, pointer)
#define PREFETCH(pointer)
#endif

// Operands in global memory have the type `stored`, and become `real` as they are read.
// The ALIGNED forms need a pointer that is a multiple of the vector's size; GPUs are faster with them.
#if BFLOAT_STORAGE
// A bfloat16 is the upper half of a float.
#define stored ushort
#define WIDEN(width, bits) JOIN(as_float, width)(JOIN(convert_uint, width)(bits) << 16)
// To the nearest, or to the even one of two. A NaN is cut off instead, as a carry could make it a number.
#define ROUNDED_BITS(bits) \
    ((((bits) & 0x7FFFFFFFu) > 0x7F800000u ? (bits) | 0x400000u : (bits) + 0x7FFFu + ((bits) >> 16 & 1u)) >> 16)
#define NARROW(width, value) JOIN(convert_ushort, width)(ROUNDED_BITS(JOIN(as_uint, width)(value)))
#define READ(pointer) WIDEN(, *(pointer))
#define WRITE(pointer, value) (*(pointer) = NARROW(, value))
#define READ_ALIGNED_QUAD(pointer) WIDEN(4, *(GLOBAL const ushort4*)(pointer))
#if VECTOR_WIDTH == 1
#define READ_VECTOR READ
#define WRITE_VECTOR WRITE
#define READ_ALIGNED READ
#define WRITE_ALIGNED WRITE
#else
typedef JOIN(ushort, VECTOR_WIDTH) stored_vector;
#define READ_VECTOR(pointer) WIDEN(VECTOR_WIDTH, JOIN(vload, VECTOR_WIDTH)(0, pointer))
#define WRITE_VECTOR(pointer, value) JOIN(vstore, VECTOR_WIDTH)(NARROW(VECTOR_WIDTH, value), 0, pointer)
#define READ_ALIGNED(pointer) WIDEN(VECTOR_WIDTH, *(GLOBAL const stored_vector*)(pointer))
#define WRITE_ALIGNED(pointer, value) (*(GLOBAL stored_vector*)(pointer) = NARROW(VECTOR_WIDTH, value))
#endif
#elif HALF_STORAGE
#define stored half
#define READ(pointer) vload_half(0, pointer)
#define WRITE(pointer, value) vstore_half(value, 0, pointer)
#define READ_ALIGNED_QUAD(pointer) vloada_half4(0, pointer)
#if VECTOR_WIDTH == 1
#define READ_VECTOR READ
#define WRITE_VECTOR WRITE
#else
#define READ_VECTOR(pointer) JOIN(vload_half, VECTOR_WIDTH)(0, pointer)
#define WRITE_VECTOR(pointer, value) JOIN(vstore_half, VECTOR_WIDTH)(value, 0, pointer)
#endif
#define READ_ALIGNED READ_VECTOR
#define WRITE_ALIGNED WRITE_VECTOR
#else
#define stored real
#define READ(pointer) (*(pointer))
#define WRITE(pointer, value) (*(pointer) = (value))
#define READ_ALIGNED_QUAD(pointer) (*(GLOBAL const real4*)(pointer))
#define READ_VECTOR(pointer) LOAD_VECTOR(GLOBAL, pointer)
#define WRITE_VECTOR(pointer, value) STORE_VECTOR(GLOBAL, pointer, value)
#define READ_ALIGNED(pointer) (*(GLOBAL const vector*)(pointer))
#define WRITE_ALIGNED(pointer, value) (*(GLOBAL vector*)(pointer) = (value))
#endif
