/* Types and accesses for every precision and vector width.
 * HALF_STORAGE keeps halves in memory; HALF_ARITHMETIC also computes with them. */
#ifdef HALF_ARITHMETIC
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define REAL half
#else
#define REAL float
#endif
#ifdef HALF_STORAGE
#define STORED half
#else
#define STORED float
#endif

/* Whether the driver compiles for the CPU. */
#if defined(__x86_64__) || defined(__aarch64__)
#define IS_NATIVE 1
#else
#define IS_NATIVE 0
#endif

#ifdef __NV_CL_C_VERSION
#define IS_NVIDIA 1
#else
#define IS_NVIDIA 0
#endif

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define VECTOR(width) JOIN(REAL, width)
#define UNROLL _Pragma("unroll")
#if IS_NATIVE
/* Otherwise LLVM cuts vectors in half on CPUs with AVX-512. The attribute passes to the kernel that inlines. */
#define INLINE static inline __attribute__((always_inline, min_vector_width(512)))
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define BLOCKS(size, block) (((size) + (block) - 1) / (block))

/* Width 1, so that scalars need no code of their own. */
#define float1 float
#define half1 half
#define vload1(i, p) (p)[i]
#define vstore1(v, i, p) ((p)[i] = (v))
#define vload_half1(i, p) vload_half(i, p)
#define vstore_half1(v, i, p) vstore_half(v, i, p)

#if !IS_NVIDIA || !defined(HALF_ARITHMETIC)
/* PoCL defines vload and vstore as macros, so those must be pasted before they expand. */
#define FROM_LANES(width, p) PASTE(vload, width)(0, p)
#define TO_LANES(width, v, p) PASTE(vstore, width)(v, 0, p)
#endif
#if defined(HALF_STORAGE) && !defined(HALF_ARITHMETIC)
#define LOAD(width, p) PASTE(vload_half, width)(0, p)
#define STORE(width, v, p) PASTE(vstore_half, width)(v, 0, p)
#else
#if IS_NATIVE && !defined(HALF_STORAGE)
/* PoCL's vload and vstore take a vector apart, and its compiler does not always put it together again. */
#define LOOSE(width) struct __attribute__((packed, aligned(4))) { VECTOR(width) all; }
#define LOAD(width, p) (width == 3 ? FROM_LANES(width, p) : ((global const PASTE(loose, width) *)(p))->all)
#define STORE(width, v, p) \
    (width == 3 ? (void)TO_LANES(width, v, p) : (void)(((global PASTE(loose, width) *)(p))->all = (v)))
typedef LOOSE(1) loose1;
typedef LOOSE(2) loose2;
typedef LOOSE(3) loose3;
typedef LOOSE(4) loose4;
typedef LOOSE(8) loose8;
typedef LOOSE(16) loose16;
#else
#define LOAD FROM_LANES
#define STORE TO_LANES
#endif
#endif

/* For an address that is a multiple of the vector's size. vload promises only a scalar's alignment, so NVIDIA's
 * compiler makes narrow accesses of it. LOAD_IF gives zeros where its condition is false. */
#if defined(HALF_STORAGE) && IS_NVIDIA
#define LOAD_IF(width, condition, p) \
    JOIN(unpack, width)((condition) ? *(global const JOIN(words, width) *)(p) : (JOIN(words, width))0)
#define LOAD_ALIGNED(width, p) LOAD_IF(width, true, p)
#define STORE_ALIGNED_IN(space, width, v, p) (*(space JOIN(words, width) *)(p) = JOIN(pack, width)(v))
#elif defined(HALF_STORAGE) && !defined(HALF_ARITHMETIC)
#define LOAD_ALIGNED LOAD
#define STORE_ALIGNED_IN(space, width, v, p) STORE(width, v, (space half *)(p))
#else
#define LOAD_ALIGNED(width, p) (*(global const VECTOR(width) *)(p))
#define STORE_ALIGNED_IN(space, width, v, p) (*(space VECTOR(width) *)(p) = (v))
#endif
#define STORE_ALIGNED(width, v, p) STORE_ALIGNED_IN(global, width, v, p)
#ifndef LOAD_IF
#define LOAD_IF(width, condition, p) ((condition) ? LOAD_ALIGNED(width, p) : (VECTOR(width))0)
#endif

/* Comparisons, because fmin and fmax cost extra instructions and hide NaN. */
#if !(IS_NVIDIA && defined(HALF_STORAGE) && defined(TENSOR_CORES))
#define CLAMP(v, low, high) ((v) = (v) < (low) ? (low) : (v), (v) = (v) > (high) ? (high) : (v))
#endif

/* Shares 0 <= i < end among the work-items of one dimension: a GPU has many, and a CPU as few as one. */
#define FOR_SHARE(i, dimension, step, end) \
    for (int i = get_global_id(dimension) * (step); i < (end); i += get_global_size(dimension) * (step))

/* OpenCL's own prefetch does nothing on PoCL. This one may name an address beyond a buffer. */
#if IS_NATIVE
#define PREFETCH(p) __builtin_prefetch((const void *)(size_t)(p), 0, 2)
#else
#define PREFETCH(p)
#endif
