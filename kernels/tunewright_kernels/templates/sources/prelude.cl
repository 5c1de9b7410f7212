// Everything that is particular to OpenCL. The other sources use only these names and plain C.
// Needs REAL (the type computed in), HALF_STORAGE and VECTOR_WIDTH.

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
typedef JOIN(REAL, 4) quad;  // members x, y, z and w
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
#if HALF_STORAGE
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
#define READ_ALIGNED_QUAD(pointer) (*(GLOBAL const quad*)(pointer))
#define READ_VECTOR(pointer) LOAD_VECTOR(GLOBAL, pointer)
#define WRITE_VECTOR(pointer, value) STORE_VECTOR(GLOBAL, pointer, value)
#define READ_ALIGNED(pointer) (*(GLOBAL const vector*)(pointer))
#define WRITE_ALIGNED(pointer, value) (*(GLOBAL vector*)(pointer) = (value))
#endif
