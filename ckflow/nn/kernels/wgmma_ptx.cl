/* The matrix instructions of NVIDIA's Hopper GPUs. The 128 work-items of a warpgroup call these together. They multiply
 * 64 rows of A by all of a work-group's columns of B, straight from local memory, while the work-items go on. */

/* The sums are named registers, 16 for each 32 columns, because the compiler must not move one that is being added to. */
#define EACH_8(each, comma) each(0)
#define EACH_16(each, comma) EACH_8(each, comma) comma each(1)
#define EACH_24(each, comma) EACH_16(each, comma) comma each(2)
#define EACH_32(each, comma) EACH_24(each, comma) comma each(3)
#define EACH_40(each, comma) EACH_32(each, comma) comma each(4)
#define EACH_48(each, comma) EACH_40(each, comma) comma each(5)
#define EACH_56(each, comma) EACH_48(each, comma) comma each(6)
#define EACH_64(each, comma) EACH_56(each, comma) comma each(7)
#define EACH_32_COLUMNS JOIN(EACH_, N0)
#define FOUR(name) name "0, " name "1, " name "2, " name "3"
#define SIXTEEN(i) FOUR("sum" #i "a") ", " FOUR("sum" #i "b") ", " FOUR("sum" #i "c") ", " FOUR("sum" #i "d")
#define ALL_SUMS EACH_32_COLUMNS(SIXTEEN, ", ")

/* The instructions exist only for the target sm_90a. No option of NVIDIA's OpenCL compiler selects that, but a directive
 * within a kernel does. */
#define DECLARE_SUMS()                   \
    __asm__ volatile(".target sm_90a"); \
    __asm__ volatile(".reg .f32 " ALL_SUMS ";")

/* How the instruction finds an operand: its start, the distance between panels, that between blocks of eight rows, and
 * the swizzle. All are in vectors of 16 bytes. */
INLINE ulong describe(local const uint4 *start, uint panel, uint row) {
    return upsample(8 * row | (row == 8 ? 1u : 2u) << 30, LOCAL_ADDRESS(start) / 16 + (panel << 16));
}

/* Starts to add 16 terms to the sums, or to replace the sums by them. */
#define START_PRODUCT(a, b, adds)                                                                              \
    __asm__ volatile("{.reg .pred adds; setp.ne.u32 adds, %2, 0; "                                      \
                     "wgmma.mma_async.sync.aligned.m64n%3k16.f32.f16.f16 {" ALL_SUMS "}, %0, %1, adds, 1, 1, 0, 1;}" \
                     :: "l"(describe(a, 1, 8)), "l"(describe(b, K0 * B_ROW, B_ROW)), "r"((uint)(adds)), "n"(4 * N0) \
                     : "memory")
#define BEGIN_PRODUCTS() __asm__ volatile("wgmma.fence.sync.aligned;" ::: "memory")
#define END_PRODUCTS() __asm__ volatile("wgmma.commit_group.sync.aligned;" ::: "memory")
#define AWAIT_PRODUCTS(batches_left) \
    __asm__ volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(batches_left) : "memory")

/* Lets the products that start after the next barrier see what this work-item wrote to local memory. */
#define PUBLISH_COPIES() __asm__ volatile("fence.proxy.async.shared::cta;" ::: "memory")

/* Gives sums[j] those of rows lane / 4 and lane / 4 + 8 of the warp's 16, and of two columns from 8 j + lane % 4 * 2. */
#define READ_FOUR(to, name)                                                                                       \
    {                                                                                                             \
        float x, y, z, w;                                                                                         \
        __asm__ volatile("mov.f32 %0, " name "0; mov.f32 %1, " name "1; mov.f32 %2, " name "2; mov.f32 %3, " name "3;" \
                         : "=f"(x), "=f"(y), "=f"(z), "=f"(w));                                                   \
        to = (float4)(x, y, z, w);                                                                                \
    }
#define READ_SIXTEEN(i)                                                            \
    READ_FOUR(sums[4 * i], "sum" #i "a") READ_FOUR(sums[4 * i + 1], "sum" #i "b") \
    READ_FOUR(sums[4 * i + 2], "sum" #i "c") READ_FOUR(sums[4 * i + 3], "sum" #i "d")
#define READ_SUMS() EACH_32_COLUMNS(READ_SIXTEEN, )

#define WARP_BARRIER() __asm__ volatile("bar.warp.sync -1;" ::: "memory")
