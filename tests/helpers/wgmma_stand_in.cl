/* Stands in for ckflow/nn/kernels/wgmma_ptx.cl where there is no Hopper GPU, so that the rest of wgmma.cl is tested.
 * A product is worked out as late as the kernel allows, so a slab that is replaced too early gives a wrong sum. */

typedef struct {
    local const uint4 *a, *b;
    bool adds;
} product;

#define PRODUCTS_KEPT (2 * K0 / 16)
#define DECLARE_SUMS()                     \
    float4 own_sums[N0 / 2];               \
    product started[PRODUCTS_KEPT];        \
    uint started_count = 0, done_count = 0

/* An element of a panel whose rows have `width` vectors. The instruction swizzles by the address itself. */
INLINE float element(local const uint4 *origin, local const uint4 *start, uint width, uint row, uint column) {
    const uint at = (start - origin) + row * width + column / 8;
    return vload_half(column % 8, (local const half *)(origin + (at ^ (at / 8 % width))));
}

static void add_product(float4 *sums, product one, local const uint4 *origin, uint item) {
    const uint row = item % 128 / 32 * 16 + item % 32 / 4;
    for (int j = 0; j < N0 / 2; j++) {
        local const uint4 *panel = one.b + j / B_ROW * K0 * B_ROW;
        const uint column = j % B_ROW * 8 + item % 4 * 2;
        if (!one.adds) sums[j] = 0;
        for (int k = 0; k < 16; k++) {
            const float2 rows = {element(origin, one.a, 8, row, k), element(origin, one.a, 8, row + 8, k)};
            const float2 columns = {element(origin, panel, B_ROW, k, column), element(origin, panel, B_ROW, k, column + 1)};
            sums[j] += rows.xxyy * columns.xyxy;
        }
    }
}

#define START_PRODUCT(a, b, adds) started[started_count++ % PRODUCTS_KEPT] = (product){a, b, adds}
#define BEGIN_PRODUCTS()
#define END_PRODUCTS()
#define AWAIT_PRODUCTS(batches_left)                                \
    while (started_count - done_count > (batches_left) * K0 / 16)   \
        add_product(own_sums, started[done_count++ % PRODUCTS_KEPT], slabs, item)
#define PUBLISH_COPIES()
#define READ_SUMS() for (int j = 0; j < N0 / 2; j++) sums[j] = own_sums[j];
#define WARP_BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
