/* A matrix product for desktop GPUs. A work-group of LWS_X x LWS_Y x LWS_Z stages slabs of A and B in local
 * memory, fetching the next while it multiplies this one. Each work-item keeps M0 x N0 sums.
 * To fill a large GPU with a small C, K is shared out twice: among the group's LWS_Z layers, and among
 * SPLIT_K work-groups, whose parts `add_parts` then adds. */
#define VECTORS (N0 / 4)
#define TILE_M (LWS_Y * M0)
#define TILE_N (LWS_X * N0)
#define TILE_K (LWS_Z * K0)
#define ITEMS (LWS_X * LWS_Y * LWS_Z)
/* Slabs are counted in vectors of four. A's rows are padded so that they fall in different banks. */
#define A_ROW (TILE_K / 4)
#define B_ROW (TILE_N / 4)
#define A_SLAB (TILE_M * (A_ROW + 1))
#define SLAB (A_SLAB + TILE_K * B_ROW)
#define A_FETCHES BLOCKS(TILE_M * A_ROW, ITEMS)
#define B_FETCHES BLOCKS(TILE_K * B_ROW, ITEMS)
#define PAIR (LWS_Y % 2 ? 1 : 2)
/* The parts of a split sum are vectors of four floats, in any precision. */
#define PART_ROW BLOCKS(N, 4)
#define PART_SIZE (M * PART_ROW)

#define STEPS BLOCKS(BLOCKS(K, TILE_K), SPLIT_K)
#define OVERHANGS (STEPS * SPLIT_K * TILE_K > K)

#ifdef FILTERED
#define FETCHES_IN_LAST_STEP 0
#else
#define FETCHES_IN_LAST_STEP (STEPS > 4)
#endif

/* Four elements of a row, of which `count` are left. Zeros take the place of the others. */
INLINE lanes fetch(global const STORED *from, int count, bool is_aligned) {
    return is_aligned ? LOAD_IF(4, count > 0, from) : load_some(from, count);
}

/* Rows beyond A are not stored, so the last one can stand in for them. */
INLINE lanes fetch_a(global const STORED *a, int row, int column, int k, SIZE_ARGUMENTS FILTER_ARGUMENTS()) {
#ifdef FILTERED
    return filtered(a, row, k + column FILTER);
#else
    return fetch(a + min(row, M - 1) * K + column + k, OVERHANGS ? K - k - column : 4, K % 4 == 0);
#endif
}

INLINE lanes fetch_b(global const STORED *b, int row, int column, int k, SIZE_ARGUMENTS) {
    if (ALIGNED_N) column = min(column, N - 4);
    const int count = OVERHANGS && row >= K - k ? 0 : ALIGNED_N ? 4 : N - column;
    return fetch(b + row * N + column + k * N, count, ALIGNED_N);
}

#define FOR_FETCHES(i, at, fetches, total) \
    UNROLL for (uint i = 0, at = item; i < (fetches); i++, at += ITEMS) if ((total) % ITEMS == 0 || at < (total))
#define FETCH_SLAB(k)                                                                   \
    FOR_FETCHES(i, at, A_FETCHES, TILE_M * A_ROW)                                       \
        next_a[i] = fetch_a(a, top + at / A_ROW, at % A_ROW * 4, k, SIZES FILTER);      \
    FOR_FETCHES(i, at, B_FETCHES, TILE_K * B_ROW)                                       \
        next_b[i] = fetch_b(b, at / B_ROW, left + at % B_ROW * 4, k, SIZES);
#define STAGE_SLAB(slab)                                                                                   \
    FOR_FETCHES(i, at, A_FETCHES, TILE_M * A_ROW) (slab)[at / A_ROW * (A_ROW + 1) + at % A_ROW] = next_a[i]; \
    FOR_FETCHES(i, at, B_FETCHES, TILE_K * B_ROW) (slab)[A_SLAB + at] = next_b[i];

kernel __attribute__((reqd_work_group_size(LWS_X, LWS_Y, LWS_Z))) void
multiply(global const STORED *restrict a, global const STORED *restrict b, global float4 *restrict parts,
         OUTPUT_ARGUMENTS(restrict), SIZE_ARGUMENTS FILTER_ARGUMENTS(restrict)) {
    local lanes slabs[2 * SLAB > ITEMS * VECTORS ? 2 * SLAB : ITEMS * VECTORS];
    const uint item = ((get_local_id(2) * LWS_Y + get_local_id(1)) * LWS_X + get_local_id(0)) % ITEMS;
    /* Neighbours take turns in two rows. Each then shares its reads of A with one and of B with another,
     * which halves their cost on NVIDIA's GPUs. */
    const int x = item / PAIR % LWS_X, y = item / (PAIR * LWS_X) % (LWS_Y / PAIR) * PAIR + item % PAIR;
    const int z = item / (LWS_X * LWS_Y);
    const int left = get_group_id(0) * TILE_N, top = get_group_id(1) * TILE_M;
    const int matrix = get_group_id(2) / SPLIT_K, part = get_group_id(2) % SPLIT_K;
    const int first_k = part * STEPS * TILE_K;
    a += matrix * M * K;
    b += matrix * K * N;

    lanes sums[M0][VECTORS], next_a[A_FETCHES], next_b[B_FETCHES];
    UNROLL for (int i = 0; i < M0; i++) UNROLL for (int v = 0; v < VECTORS; v++) sums[i][v] = 0;
    FETCH_SLAB(first_k)
    STAGE_SLAB(slabs)
    _Pragma("nounroll") for (int step = 0; step < STEPS; step++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        /* The last step fetches its slab again. Under a condition, the compiler would move the fetch to the end. */
        const bool fetches = FETCHES_IN_LAST_STEP || step + 1 < STEPS;
        if (fetches) {
            FETCH_SLAB(first_k + min(step + 1, STEPS - 1) * TILE_K)
        }
        local const lanes *slab = slabs + step % 2 * SLAB;
        local const lanes *own_a = slab + y * (A_ROW + 1) + z * (K0 / 4), *own_b = slab + A_SLAB + z * K0 * B_ROW + x;
        UNROLL for (int k = 0; k < K0; k += 4) {
            REAL rows[M0][4];
            UNROLL for (int i = 0; i < M0; i++) TO_LANES(4, own_a[i * LWS_Y * (A_ROW + 1) + k / 4], rows[i]);
            UNROLL for (int j = 0; j < 4; j++)
                UNROLL for (int v = 0; v < VECTORS; v++) {
                    const lanes columns = own_b[(k + j) * B_ROW + v * LWS_X];
                    UNROLL for (int i = 0; i < M0; i++) sums[i][v] += rows[i][j] * columns;
                }
        }
        if (fetches) {
            STAGE_SLAB(slabs + (step + 1) % 2 * SLAB)
        }
    }

    UNROLL for (int i = 0; i < M0; i++) {
#if LWS_Z > 1
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int v = 0; v < VECTORS; v++) slabs[v * ITEMS + item] = sums[i][v];
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const int row = top + i * LWS_Y + y, column = left + (v * LWS_X + x) * 4;
            if (z == (i * VECTORS + v) % LWS_Z && row < M && column < N) {
                lanes sum = LWS_Z > 1 ? (lanes)0 : sums[i][v];
                UNROLL for (int layer = 0; LWS_Z > 1 && layer < LWS_Z; layer++)
                    sum += slabs[v * ITEMS + layer * LWS_Y * LWS_X + item % (LWS_Y * LWS_X)];
                const int at = get_group_id(2) * PART_SIZE + row * PART_ROW + column / 4;
                if (SPLIT_K > 1) parts[at] = (float4)(sum.x, sum.y, sum.z, sum.w);
                else finish(sum, matrix * M + row, column, 0, OUTPUT, SIZES);
            }
        }
    }
}

kernel void add_parts(global const float4 *restrict parts, OUTPUT_ARGUMENTS(restrict), SIZE_ARGUMENTS) {
    const int at = get_global_id(0), matrix = get_global_id(1);
    if (at >= PART_SIZE) return;
    float4 sum = 0;
    UNROLL for (int part = 0; part < SPLIT_K; part++) sum += parts[(matrix * SPLIT_K + part) * PART_SIZE + at];
    finish((lanes)(sum.x, sum.y, sum.z, sum.w), matrix * M + at / PART_ROW, at % PART_ROW * 4, 0, OUTPUT, SIZES);
}
