/* Stands in for ckflow/nn/kernels/ptx.cl where there are no tensor cores, so that the rest of tensor.cl is tested. */
#define PLACE(row, column, width) ((row) * (width) + ((column) ^ (row) % (width)))

typedef struct {
    local const uint4 *slab;
    uint row, column, width, lane;
} fragment;

INLINE fragment load_left(local const uint4 *slab, uint row, uint column, uint width, uint lane) {
    const fragment whole = {slab, row, column, width, lane};
    return whole;
}
#define load_right load_left

INLINE float element(fragment tile, uint row, uint column) {
    const uint at = PLACE(tile.row + row, tile.column + column / 8, tile.width);
    return vload_half(column % 8, (local const half *)(tile.slab + at));
}

INLINE float4 multiply_add(float4 sums, fragment a, fragment b, bool is_right) {
    const uint row = a.lane / 4, column = 8 * is_right + a.lane % 4 * 2;
    for (int k = 0; k < 16; k++) {
        const float2 columns = (float2)(element(b, k, column), element(b, k, column + 1));
        sums.lo += element(a, row, k) * columns;
        sums.hi += element(a, row + 8, k) * columns;
    }
    return sums;
}

INLINE void start_copy(local uint4 *to, global const half *from, bool is_inside) {
    *to = is_inside ? *(global const uint4 *)from : (uint4)0;
}
#define END_COPIES()
#define AWAIT_COPIES(batches_left)
#define DEVICE_FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
