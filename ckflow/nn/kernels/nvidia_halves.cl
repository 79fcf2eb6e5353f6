/* What types.cl needs for halves from NVIDIA's compiler, which does not claim cl_khr_fp16. */
#if IS_NVIDIA && defined(HALF_STORAGE)
#ifdef HALF_ARITHMETIC
/* It has the operators for halves, but none of the built-in functions. */
#define ELEMENTS1(p, i) (p)[i]
#define ELEMENTS2(p, i) (p)[i], (p)[i + 1]
#define ELEMENTS3(p, i) ELEMENTS2(p, i), (p)[i + 2]
#define ELEMENTS4(p, i) ELEMENTS2(p, i), ELEMENTS2(p, i + 2)
#define ELEMENTS8(p, i) ELEMENTS4(p, i), ELEMENTS4(p, i + 4)
#define ELEMENTS16(p, i) ELEMENTS8(p, i), ELEMENTS8(p, i + 8)
#define FROM_LANES(width, p) ((VECTOR(width))(PASTE(ELEMENTS, width)(p, 0)))
#define TO_LANES(width, v, p)                                                                        \
    do {                                                                                             \
        const union { VECTOR(width) all; half each[width]; } split = {v};                            \
        UNROLL for (int element = 0; element < width; element++) (p)[element] = split.each[element]; \
    } while (0)

/* The moves keep it from loading halves as such, which it cannot always compile. */
INLINE half2 unpack2(uint bits) {
    union { uint bits; half2 values; } both;
    __asm__("mov.b32 %0, %1;" : "=r"(both.bits) : "r"(bits));
    return both.values;
}
INLINE uint pack2(half2 values) {
    const union { half2 values; uint bits; } both = {values};
    uint bits;
    __asm__("mov.b32 %0, %1;" : "=r"(bits) : "r"(both.bits));
    return bits;
}

#else
/* Its vload_half and vstore_half take vectors apart into 16-bit pieces. These keep the halves in pairs. */
INLINE float2 unpack2(uint bits) {
    float x, y;
    __asm__("{.reg .b16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y;}" : "=f"(x), "=f"(y) : "r"(bits));
    return (float2)(x, y);
}
INLINE uint pack2(float2 values) {
    uint bits;
    __asm__("{.reg .b16 x, y; cvt.rn.f16.f32 x, %1; cvt.rn.f16.f32 y, %2; mov.b32 %0, {x, y};}"
            : "=r"(bits) : "f"(values.x), "f"(values.y));
    return bits;
}
#endif

/* Between a vector, and the integers that hold its halves in memory. */
typedef ushort words1;
typedef uint words2;
typedef ushort3 words3;
INLINE REAL unpack1(words1 bits) { return unpack2(bits).x; }
INLINE words1 pack1(REAL value) { return pack2((VECTOR(2))value); }
INLINE VECTOR(3) unpack3(words3 bits) { return (VECTOR(3))(unpack1(bits.x), unpack1(bits.y), unpack1(bits.z)); }
INLINE words3 pack3(VECTOR(3) values) { return (words3)(pack1(values.x), pack1(values.y), pack1(values.z)); }

#define IN_TWO_PARTS(width, part)                                          \
    typedef uint##part words##width;                                       \
    INLINE VECTOR(width) unpack##width(words##width bits) {                \
        return (VECTOR(width))(unpack##part(bits.lo), unpack##part(bits.hi)); \
    }                                                                      \
    INLINE words##width pack##width(VECTOR(width) values) {                \
        return (words##width)(pack##part(values.lo), pack##part(values.hi)); \
    }
IN_TWO_PARTS(4, 2)
IN_TWO_PARTS(8, 4)
IN_TWO_PARTS(16, 8)

/* The GPUs that have tensor cores also have a min and a max that keep NaN, and that take two halves at once. */
#ifdef TENSOR_CORES
#ifdef HALF_ARITHMETIC
#define CLAMP_WORD "max.NaN.f16x2 %0, %0, %1; min.NaN.f16x2 %0, %0, %2;"
#else
#define CLAMP_WORD "max.NaN.f32 %0, %0, %1; min.NaN.f32 %0, %0, %2;"
#endif
#define CLAMP(v, low, high)                                                                                \
    do {                                                                                                   \
        union { __typeof__(+(v)) all; uint words[BLOCKS(sizeof(v), 4)]; } own = {v}, from = {low}, to = {high}; \
        UNROLL for (int word = 0; word < BLOCKS(sizeof(v), 4); word++)                                     \
            __asm__(CLAMP_WORD : "+r"(own.words[word])  : "r"(from.words[0]), "r"(to.words[0]));           \
        (v) = own.all;                                                                                     \
    } while (0)
#endif
#endif
