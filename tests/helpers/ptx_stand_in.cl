/* Stands in for ckflow/nn/kernels/ptx.cl where there are no tensor cores, so that the rest of tensor.cl is tested. */
typedef struct {
    local const half *tile;
    uint pitch, lane;
} fragment;

INLINE fragment load_left(local const uint4 *tile, uint pitch, uint lane) {
    const fragment whole = {(local const half *)tile, 8 * pitch, lane};
    return whole;
}
#define load_right load_left

INLINE float4 multiply_add(float4 sums, fragment a, fragment b, bool is_right) {
    for (int k = 0; k < 16; k++) {
        const float2 columns = vload_half2(0, b.tile + k * b.pitch + 8 * is_right + a.lane % 4 * 2);
        sums.lo += vload_half(a.lane / 4 * a.pitch + k, a.tile) * columns;
        sums.hi += vload_half((a.lane / 4 + 8) * a.pitch + k, a.tile) * columns;
    }
    return sums;
}

INLINE void start_copy(local uint4 *to, global const half *from, bool is_inside) {
    *to = is_inside ? *(global const uint4 *)from : (uint4)0;
}
#define END_COPIES()
#define AWAIT_COPIES(batches_left)
