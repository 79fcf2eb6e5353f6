/* A matrix product for desktop GPUs. Each work-item of a group of LWS_X x LWS_Y x LWS_Z keeps M0 x N0 sums, to which
 * local_staged.cl or local_streamed.cl adds the terms. To fill a large GPU with a small C, K is shared out twice:
 * among the group's LWS_Z layers, and among SPLIT_K work-groups. With ONE_LAUNCH the last of those to end adds their
 * parts, and otherwise `add_parts` does. */
#define ALL_STEPS BLOCKS(K, TILE_K)
#define PAIR (LWS_Y % 2 ? 1 : 2)
/* How many of each work-item's rows fit in local memory at once, and the vectors that this makes in a layer. */
#define ROUND SMALLER(M0, LOCAL_VECTORS / (ITEMS * VECTORS))
#define ROUND_LAYER (ROUND * LWS_Y * B_ROW)
/* The parts of a split sum are vectors of four floats, in any precision. */
#define PART_ROW BLOCKS(N, 4)
#define PART_SIZE (M * PART_ROW)

/* The whole of a split sum. The parts are always added in the same order. */
INLINE lanes sum_of_parts(global const float4 *parts, int matrix, int at, SIZE_ARGUMENTS) {
    float4 sum = 0;
    UNROLL for (int part = 0; part < SPLIT_K; part++) sum += parts[(matrix * SPLIT_K + part) * PART_SIZE + at];
    return (lanes)(sum.x, sum.y, sum.z, sum.w);
}

kernel __attribute__((reqd_work_group_size(LWS_X, LWS_Y, LWS_Z))) void
multiply(global const STORED *restrict a, global const STORED *restrict b, global float4 *parts,
         volatile global uint *arrivals, OUTPUT_ARGUMENTS(restrict), SIZE_ARGUMENTS FILTER_ARGUMENTS(restrict)) {
    local lanes slabs[LOCAL_VECTORS];
    const uint item = ((get_local_id(2) * LWS_Y + get_local_id(1)) * LWS_X + get_local_id(0)) % ITEMS;
    /* Neighbours take turns in two rows. Each then shares its reads of A with one and of B with another,
     * which halves their cost on NVIDIA's GPUs. */
    const int x = item / PAIR % LWS_X, y = item / (PAIR * LWS_X) % (LWS_Y / PAIR) * PAIR + item % PAIR;
    const int z = item / (LWS_X * LWS_Y);
    const int matrix = get_group_id(2) / SPLIT_K, part = get_group_id(2) % SPLIT_K;
    /* A tile that is moved back stores only from here on. */
    const int own_top = get_group_id(1) * TILE_M, own_left = get_group_id(0) * TILE_N;
    const int top = M % TILE_M ? min(own_top, max(M - TILE_M, 0)) : own_top;
    const int left = N % TILE_N ? min(own_left, max(WHOLE_VECTORS(N) - TILE_N, 0)) : own_left;
    const int first_step = part * ALL_STEPS / SPLIT_K;
    const int steps = ALL_STEPS % SPLIT_K ? (part + 1) * ALL_STEPS / SPLIT_K - first_step : ALL_STEPS / SPLIT_K;
    const int first_k = WHOLE_VECTORS(K) - (ALL_STEPS - first_step) * TILE_K;
#ifndef FILTERED
    a += (matrix * M + top) * K + first_k;
#endif
    const position start = {a, b + (long)(matrix * K + first_k) * N + left, top, left, first_k};

    lanes sums[M0][VECTORS];
    UNROLL for (int i = 0; i < M0; i++) UNROLL for (int v = 0; v < VECTORS; v++) sums[i][v] = 0;
    add_terms(sums, slabs, start, steps, item, x, y, z, SIZES FILTER);
    /* Sums that were stored as they are would have to lie in neighbouring registers throughout, where their banks
     * clash with those of B's. The compiler cannot tell that this factor is 1. */
    const REAL one = min(k_size, 1);
    UNROLL for (int i = 0; i < M0; i++) UNROLL for (int v = 0; v < VECTORS; v++) sums[i][v] *= one;

#define STORE_SUM(sum, row, column)                                                                                \
    if (row >= own_top && row < M && column >= own_left && column < N) {                                           \
        const int place = (matrix * SPLIT_K + part) * PART_SIZE + row * PART_ROW + column / 4;                     \
        if (SPLIT_K > 1) parts[place] = (float4)(sum.x, sum.y, sum.z, sum.w);                                      \
        else finish(sum, matrix * M + row, column, 0, OUTPUT, SIZES);                                              \
    }
#if LWS_Z == 1
    UNROLL for (int i = 0; i < M0; i++) UNROLL for (int v = 0; v < VECTORS; v++) {
        const int row = top + ROW_OF(i, y), column = left + (v * LWS_X + x) * 4;
        STORE_SUM(sums[i][v], row, column)
    }
#else
    UNROLL for (int first = 0; first < M0; first += ROUND) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int i = 0; i < ROUND && first + i < M0; i++) UNROLL for (int v = 0; v < VECTORS; v++)
            slabs[z * ROUND_LAYER + (i * LWS_Y + y) * B_ROW + v * LWS_X + x] = sums[first + i][v];
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_TURNS(turn, at, ROUND_LAYER) {
            const int i = first + at / (LWS_Y * B_ROW);
            const int row = top + ROW_OF(i, at / B_ROW % LWS_Y), column = left + at % B_ROW * 4;
            if (M0 % ROUND != 0 && i >= M0) continue;
            lanes sum = slabs[at];
            UNROLL for (int layer = 1; layer < LWS_Z; layer++) sum += slabs[layer * ROUND_LAYER + at];
            STORE_SUM(sum, row, column)
        }
    }
#endif

#if ONE_LAUNCH
    /* No work-group waits for another. */
    arrivals += (matrix * BLOCKS(M, TILE_M) + get_group_id(1)) * BLOCKS(N, TILE_N) + get_group_id(0);
    local uint *earlier = (local uint *)slabs;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (item == 0) {
        DEVICE_FENCE();
        *earlier = atomic_inc(arrivals);
        DEVICE_FENCE();
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (*earlier < SPLIT_K - 1) return;
    if (item == 0) *arrivals = 0;
    /* All are loaded before any is stored, so that the loads overlap. */
    lanes wholes[BLOCKS(TILE_M * B_ROW, ITEMS)];
    FOR_TURNS(turn, at, TILE_M * B_ROW) {
        const int row = own_top + at / B_ROW, vector = own_left / 4 + at % B_ROW;
        wholes[turn] = sum_of_parts(parts, matrix, min(row, M - 1) * PART_ROW + min(vector, PART_ROW - 1), SIZES);
    }
    FOR_TURNS(turn, at, TILE_M * B_ROW) {
        const int row = own_top + at / B_ROW, column = own_left + at % B_ROW * 4;
        if (row < M && column < N) finish(wholes[turn], matrix * M + row, column, 0, OUTPUT, SIZES);
    }
#endif
}

#if SPLIT_K > 1 && !ONE_LAUNCH
kernel void add_parts(global const float4 *restrict parts, OUTPUT_ARGUMENTS(restrict), SIZE_ARGUMENTS) {
    const int at = get_global_id(0), matrix = get_global_id(1);
    if (at >= PART_SIZE) return;
    finish(sum_of_parts(parts, matrix, at, SIZES), matrix * M + at / PART_ROW, at % PART_ROW * 4, 0, OUTPUT, SIZES);
}
#endif
