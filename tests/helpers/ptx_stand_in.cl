/* Stands in for ckflow/nn/kernels/ptx.cl where there are no tensor cores, so that the rest of tensor.cl is tested. */

/* All of a tile that one work-item's sums depend on. For each of 16 terms, it has four halves: of two rows of A,
 * each twice, or of four columns of B. */
typedef ulong16 fragment;

INLINE fragment load_left(local const uint4 *tile, uint pitch, uint lane) {
    local const ushort *upper = (local const ushort *)(tile + lane / 4 * pitch), *lower = upper + 64 * pitch;
    ulong terms[16];
    for (int k = 0; k < 16; k++) terms[k] = upsample(lower[k] * 0x10001u, upper[k] * 0x10001u);
    return vload16(0, terms);
}

INLINE fragment load_right(local const uint4 *tile, uint pitch, uint lane) {
    local const uint *pairs = (local const uint *)tile + lane % 4;
    ulong terms[16];
    for (int k = 0; k < 16; k++) terms[k] = upsample(pairs[4 * k * pitch + 4], pairs[4 * k * pitch]);
    return vload16(0, terms);
}

INLINE float4 multiply_add(float4 sums, fragment a, fragment b, bool is_right) {
    for (int k = 0; k < 16; k++) {
        const float4 columns = vload_half4(k, (const half *)&b);
        sums += vload_half4(k, (const half *)&a) * (is_right ? columns.zwzw : columns.xyxy);
    }
    return sums;
}

INLINE void start_copy(local uint4 *to, global const half *from, bool is_inside, bool through_first_cache) {
    *to = is_inside ? *(global const uint4 *)from : (uint4)0;
}
#define END_COPIES()
#define AWAIT_COPIES(batches_left)
#define DEVICE_FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
