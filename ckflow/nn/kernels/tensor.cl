/* A matrix product of halves on tensor cores, which sum in fp32. A work-group keeps STAGES slabs of A and B in local
 * memory, and multiplies one while the next ones arrive. Each warp of 32 work-items takes 8 M0 x 4 N0 outputs,
 * so that each work-item keeps M0 x N0 sums. To fill a large GPU with a small C, K is shared out twice: among
 * the group's LWS_Z layers, and among SPLIT_K work-groups, of which the last to end adds their parts. */
#define DOWN (M0 / 2)
#define ACROSS (N0 / 4)
#define TILE_M (LWS_Y * DOWN * 16)
#define TILE_N (LWS_X / 32 * ACROSS * 16)
#define TILE_K (LWS_Z * K0)
#define ITEMS (LWS_X * LWS_Y * LWS_Z)
#define STEPS BLOCKS(BLOCKS(K, TILE_K), SPLIT_K)
#define OVERHANGS (STEPS * SPLIT_K * TILE_K > K)
/* Slabs are counted in vectors of eight halves. Rows are padded so that they fall in different banks. */
#define A_ROW (TILE_K / 8)
#define B_ROW (TILE_N / 8)
#define A_SLAB (TILE_M * (A_ROW + 1))
#define SLAB (A_SLAB + TILE_K * (B_ROW + 1))
/* At the end, the same memory holds 16 rows of floats from each warp. */
#define SUMS_ROW (TILE_N + 8)
#define SUMS_LAYER (LWS_Y * 16 * SUMS_ROW)

#define TILE_VECTORS (TILE_M * B_ROW)

#define FOR_VECTORS(at, total) \
    UNROLL for (uint turn = 0, at = item; turn < BLOCKS(total, ITEMS); turn++, at += ITEMS) \
        if ((total) % ITEMS == 0 || at < (total))

INLINE void fetch_slab(local uint4 *slab, global const half *a, global const half *b, uint top, uint left, int k,
                       uint item FILTER_ARGUMENTS()) {
    FOR_VECTORS(at, TILE_K * B_ROW) {
        const int row = at / B_ROW, column = left + at % B_ROW * 8;
        const int count = OVERHANGS && row >= K - k ? 0 : N % TILE_N ? N - column : 8;
        fetch_halves(slab + A_SLAB + at + at / B_ROW, b + column + row * N + k * N, count, N, true);
    }
    FOR_VECTORS(at, TILE_M * A_ROW) {
        /* Rows beyond A are not stored, so the last one can stand in for them. */
        const int row = min(top + at / A_ROW, (uint)M - 1), column = at % A_ROW * 8;
        local uint4 *to = slab + at + at / A_ROW;
#ifdef FILTERED
        STORE_ALIGNED_IN(local, 8, filtered(a, row, k + column FILTER), to);
#else
        fetch_halves(to, a + row * K + column + k, OVERHANGS ? K - k - column : 8, K, true);
#endif
    }
}

#define FETCH_STEP(step, stage)                                                                                   \
    {                                                                                                             \
        if ((step) < STEPS) fetch_slab(slabs + (stage) * SLAB, a, b, top, left, first_k + (step) * TILE_K, item FILTER); \
        END_COPIES();                                                                                             \
    }

/* A warp's tiles of A and of B, for 16 terms. */
typedef struct {
    fragment rows[DOWN], columns[ACROSS];
} operands;

INLINE void load_operands(operands *to, local const uint4 *slab, uint x, uint y, uint k, uint lane) {
    UNROLL for (int i = 0; i < DOWN; i++)
        to->rows[i] = load_left(slab + (i * LWS_Y + y) * 16 * (A_ROW + 1) + k / 8, A_ROW + 1, lane);
    UNROLL for (int j = 0; j < ACROSS; j++)
        to->columns[j] = load_right(slab + A_SLAB + k * (B_ROW + 1) + (x * ACROSS + j) * 2, B_ROW + 1, lane);
}

/* Stores the eight sums at place `at` of the work-group's tile. */
INLINE void finish_vector(float8 sum, uint at, uint top, uint left, uint matrix, OUTPUT_ARGUMENTS(), SIZE_ARGUMENTS) {
    const uint row = top + at / B_ROW, column = left + at % B_ROW * 8;
    const lanes rounded = (lanes)(sum.s0, sum.s1, sum.s2, sum.s3, sum.s4, sum.s5, sum.s6, sum.s7);
    if (row < M && column < N) finish(rounded, matrix * M + row, column, 0, OUTPUT, SIZES);
}

kernel __attribute__((reqd_work_group_size(LWS_X, LWS_Y, LWS_Z))) void
multiply(global const half *restrict a, global const half *restrict b, volatile global float4 *parts,
         volatile global uint *arrivals, OUTPUT_ARGUMENTS(restrict), SIZE_ARGUMENTS FILTER_ARGUMENTS(restrict)) {
    local uint4 slabs[STAGES * SLAB > LWS_Z * SUMS_LAYER / 4 ? STAGES * SLAB : LWS_Z * SUMS_LAYER / 4];
    const uint item = ((get_local_id(2) * LWS_Y + get_local_id(1)) * LWS_X + get_local_id(0)) % ITEMS, lane = item % 32;
    const uint x = item % LWS_X / 32, y = item / LWS_X % LWS_Y, z = item / (LWS_X * LWS_Y);
    const uint left = get_group_id(0) * TILE_N, top = get_group_id(1) * TILE_M;
    const uint matrix = get_group_id(2) / SPLIT_K, part = get_group_id(2) % SPLIT_K, first_k = part * STEPS * TILE_K;
    const uint tile = (matrix * BLOCKS(M, TILE_M) + get_group_id(1)) * BLOCKS(N, TILE_N) + get_group_id(0);
    a += matrix * M * K;
    b += matrix * K * N;

    float4 sums[DOWN][2 * ACROSS];
    UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < 2 * ACROSS; j++) sums[i][j] = 0;
    _Pragma("nounroll") for (uint step = 0; step < STAGES; step++) FETCH_STEP(step, step)
    AWAIT_COPIES(STAGES - 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    /* Operands are loaded one turn early, so that the tensor cores never wait for local memory. */
    operands next;
    load_operands(&next, slabs, x, y, z * K0, lane);
    _Pragma("nounroll") for (uint step = 0, stage = 0; step < STEPS; step++) {
        const uint used = stage;
        UNROLL for (uint k = 16; k <= K0; k += 16) {
            const operands now = next;
            if (STEPS > 1 && k == K0) {
                if (STAGES == 1) {
                    barrier(CLK_LOCAL_MEM_FENCE);
                    FETCH_STEP(step + 1, 0)
                }
                AWAIT_COPIES(STAGES > 1 ? STAGES - 2 : 0);
                barrier(CLK_LOCAL_MEM_FENCE);
                if (STAGES == 2) FETCH_STEP(step + STAGES, used)
                stage = stage + 1 == STAGES ? 0 : stage + 1;
            }
            if (STEPS > 1 || k < K0) load_operands(&next, slabs + stage * SLAB, x, y, z * K0 + k % K0, lane);
            UNROLL for (int j = 0; j < 2 * ACROSS; j++) UNROLL for (int i = 0; i < DOWN; i++)
                sums[i][j] = multiply_add(sums[i][j], now.rows[i], now.columns[j / 2], j % 2);
        }
        /* With slabs to spare, a warp works out the copies' addresses while the tensor cores are busy. */
        if (STAGES > 2) FETCH_STEP(step + STAGES, used)
    }

    /* The sums pass through local memory, where the layers' are added, so that each store is of 16 bytes. */
    parts += tile * SPLIT_K * 2 * TILE_VECTORS;
    local float *shared = (local float *)slabs;
    UNROLL for (int i = 0; i < DOWN; i++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        local float *own = shared + z * SUMS_LAYER + (y * 16 + lane / 4) * SUMS_ROW + x * ACROSS * 16 + lane % 4 * 2;
        UNROLL for (int j = 0; j < 2 * ACROSS; j++) {
            *(local float2 *)(own + j * 8) = sums[i][j].lo;
            *(local float2 *)(own + j * 8 + 8 * SUMS_ROW) = sums[i][j].hi;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_VECTORS(at, LWS_Y * 16 * B_ROW) {
            float8 sum = 0;
            UNROLL for (int layer = 0; layer < LWS_Z; layer++) {
                local const float4 *pair = (local float4 *)(shared + layer * SUMS_LAYER + at / B_ROW * SUMS_ROW) + at % B_ROW * 2;
                sum = layer ? sum + (float8)(pair[0], pair[1]) : (float8)(pair[0], pair[1]);
            }
            const uint place = i * LWS_Y * 16 * B_ROW + at;
            if (SPLIT_K > 1) {
                parts[2 * part * TILE_VECTORS + place] = sum.lo;
                parts[(2 * part + 1) * TILE_VECTORS + place] = sum.hi;
            } else {
                finish_vector(sum, place, top, left, matrix, OUTPUT, SIZES);
            }
        }
    }

#if SPLIT_K > 1
    /* No work-group waits for another, and the parts are always added in the same order. */
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (item == 0) {
        DEVICE_FENCE();
        slabs[0].x = atomic_inc(arrivals + tile);
        DEVICE_FENCE();
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (slabs[0].x < SPLIT_K - 1) return;
    if (item == 0) arrivals[tile] = 0;
    FOR_VECTORS(at, TILE_VECTORS) {
        float8 sum = 0;
        UNROLL for (int other = 0; other < 2 * SPLIT_K; other += 2)
            sum += (float8)(parts[other * TILE_VECTORS + at], parts[(other + 1) * TILE_VECTORS + at]);
        finish_vector(sum, at, top, left, matrix, OUTPUT, SIZES);
    }
#endif
}
