/* NVIDIA's instructions for tensor cores (Ampere and later), which its OpenCL compiler takes as inline PTX.
 * The 32 work-items of a warp must call these together. A tile is 16 x 16 halves in local memory, in rows
 * that lie `pitch` vectors of eight apart. */

/* One work-item's share of a tile. */
typedef uint4 fragment;

#define LOCAL_ADDRESS(p) ((uint)(size_t)(p))
#define LOAD_TILE(variant)                                                                       \
    uint x, y, z, w;                                                                             \
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4" variant ".shared.b16 {%0,%1,%2,%3}, [%4];"  \
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)                                        \
                     : "r"(LOCAL_ADDRESS(tile + lane % 16 * pitch + lane / 16)) : "memory");     \
    return (fragment)(x, y, z, w);

INLINE fragment load_left(local const uint4 *tile, uint pitch, uint lane) { LOAD_TILE("") }
INLINE fragment load_right(local const uint4 *tile, uint pitch, uint lane) { LOAD_TILE(".trans") }

/* Adds the product of tile `a` and the left or right half of tile `b` to a work-item's four sums. They are those
 * of rows lane / 4 and lane / 4 + 8, and of the two columns from lane % 4 * 2. */
INLINE float4 multiply_add(float4 sums, fragment a, fragment b, bool is_right) {
    float x = sums.x, y = sums.y, z = sums.z, w = sums.w;
    __asm__("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
            : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(is_right ? b.z : b.x), "r"(is_right ? b.w : b.y));
    return (float4)(x, y, z, w);
}

/* Starts to copy 16 bytes, or to write zeros in their place. END_COPIES closes a batch of such copies. */
#define COPY(cache)                                                         \
    __asm__ volatile("cp.async." cache ".shared.global [%0], [%1], 16, %2;" \
                     :: "r"(LOCAL_ADDRESS(to)), "l"((ulong)from), "r"(is_inside ? 16 : 0) : "memory")
INLINE void start_copy(local uint4 *to, global const half *from, bool is_inside, bool through_first_cache) {
    if (through_first_cache) COPY("ca");
    else COPY("cg");
}
#define END_COPIES() __asm__ volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(batches_left) __asm__ volatile("cp.async.wait_group %0;" :: "n"(batches_left) : "memory")

/* Orders accesses to global memory for the other work-groups too, which OpenCL 1.2 has no way to do. */
#define DEVICE_FENCE() __asm__ volatile("fence.acq_rel.gpu;" ::: "memory")
