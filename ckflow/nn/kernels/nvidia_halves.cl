/* What types.cl needs for halves from NVIDIA's compiler, which does not claim cl_khr_fp16. */
#if IS_NVIDIA && defined(HALF_ARITHMETIC)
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

#elif IS_NVIDIA && defined(HALF_STORAGE)
/* Its vload_half and vstore_half take vectors apart into 16-bit pieces. These keep the halves in pairs. */
typedef ushort words1;
typedef uint words2;
typedef ushort3 words3;

INLINE float widen1(words1 bits) { return vload_half(0, (const half *)&bits); }
INLINE float3 widen3(words3 bits) { return vload_half3(0, (const half *)&bits); }
INLINE float2 widen2(words2 bits) {
    float x, y;
    __asm__("{.reg .b16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y;}" : "=f"(x), "=f"(y) : "r"(bits));
    return (float2)(x, y);
}

INLINE words2 narrow2(float2 values) {
    uint bits;
    __asm__("{.reg .b16 x, y; cvt.rn.f16.f32 x, %1; cvt.rn.f16.f32 y, %2; mov.b32 %0, {x, y};}"
            : "=r"(bits) : "f"(values.x), "f"(values.y));
    return bits;
}
INLINE words1 narrow1(float value) { return narrow2((float2)value); }
INLINE words3 narrow3(float3 values) { return (words3)(narrow1(values.x), narrow1(values.y), narrow1(values.z)); }

#define BY_HALVES(width, less)                                                                                     \
    typedef uint##less words##width;                                                                               \
    INLINE float##width widen##width(words##width w) { return (float##width)(widen##less(w.lo), widen##less(w.hi)); } \
    INLINE words##width narrow##width(float##width v) { return (words##width)(narrow##less(v.lo), narrow##less(v.hi)); }
BY_HALVES(4, 2)
BY_HALVES(8, 4)
BY_HALVES(16, 8)
#endif
