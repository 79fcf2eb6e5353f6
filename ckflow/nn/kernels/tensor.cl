/* A matrix product of halves on tensor cores, which sum in fp32. A work-group keeps STAGES slabs of A and B in local
 * memory, and multiplies one while the next ones arrive. Each warp of 32 work-items takes 8 M0 x 4 N0 outputs,
 * so that each work-item keeps M0 x N0 sums. The group's LWS_Z layers share out K. */
#define DOWN (M0 / 2)
#define ACROSS (N0 / 4)
#define TILE_M (LWS_Y * DOWN * 16)
#define TILE_N (LWS_X / 32 * ACROSS * 16)
#define TILE_K (LWS_Z * K0)
#define ITEMS (LWS_X * LWS_Y * LWS_Z)
#define STEPS BLOCKS(K, TILE_K)
#define AHEAD (STAGES - 1)
/* Slabs are counted in vectors of eight halves. Rows are padded so that they fall in different banks. */
#define A_ROW (TILE_K / 8)
#define B_ROW (TILE_N / 8)
#define A_SLAB (TILE_M * (A_ROW + 1))
#define SLAB (A_SLAB + TILE_K * (B_ROW + 1))
/* At the end, the same memory holds 16 rows of floats from each warp. */
#define SUMS_ROW (TILE_N + 8)
#define SUMS_LAYER (LWS_Y * 16 * SUMS_ROW)

#define FOR_VECTORS(at, total) \
    UNROLL for (uint turn = 0, at = item; turn < BLOCKS(total, ITEMS); turn++, at += ITEMS) \
        if ((total) % ITEMS == 0 || at < (total))

/* Eight elements of a matrix, with zeros beyond it. */
INLINE void fetch(local uint4 *to, global const half *matrix, uint row, uint column, uint rows, uint columns) {
    const bool is_inside = row < rows && column < columns;
    if (columns % 8 == 0) {
        start_copy(to, matrix + (is_inside ? row * columns + column : 0), is_inside);
    } else {
        ushort each[8];
        UNROLL for (int j = 0; j < 8; j++)
            each[j] = is_inside && column + j < columns ? ((global const ushort *)matrix)[row * columns + column + j] : 0;
        *to = as_uint4(vload8(0, each));
    }
}

INLINE void fetch_slab(local uint4 *slab, global const half *a, global const half *b, uint top, uint left, uint k,
                       uint item FILTER_ARGUMENTS()) {
    FOR_VECTORS(at, TILE_K * B_ROW)
        fetch(slab + A_SLAB + at / B_ROW * (B_ROW + 1) + at % B_ROW, b, k + at / B_ROW, left + at % B_ROW * 8, K, N);
    FOR_VECTORS(at, TILE_M * A_ROW) {
        local uint4 *to = slab + at / A_ROW * (A_ROW + 1) + at % A_ROW;
#ifdef FILTERED
        *to = as_uint4(TO_HALF_BITS(8, filtered(a, top + at / A_ROW, k + at % A_ROW * 8 FILTER)));
#else
        fetch(to, a, top + at / A_ROW, k + at % A_ROW * 8, M, K);
#endif
    }
}

kernel __attribute__((reqd_work_group_size(LWS_X, LWS_Y, LWS_Z))) void
multiply(global const half *restrict a, global const half *restrict b, OUTPUT_ARGUMENTS(restrict),
         SIZE_ARGUMENTS FILTER_ARGUMENTS(restrict)) {
    local uint4 slabs[STAGES * SLAB > LWS_Z * SUMS_LAYER / 4 ? STAGES * SLAB : LWS_Z * SUMS_LAYER / 4];
    const uint item = ((get_local_id(2) * LWS_Y + get_local_id(1)) * LWS_X + get_local_id(0)) % ITEMS, lane = item % 32;
    const uint x = item % LWS_X / 32, y = item / LWS_X % LWS_Y, z = item / (LWS_X * LWS_Y);
    const uint left = get_group_id(0) * TILE_N, top = get_group_id(1) * TILE_M, matrix = get_group_id(2);
    a += matrix * M * K;
    b += matrix * K * N;

    float4 sums[DOWN][2 * ACROSS];
    UNROLL for (int i = 0; i < DOWN; i++) UNROLL for (int j = 0; j < 2 * ACROSS; j++) sums[i][j] = 0;
    UNROLL for (uint step = 0; step < AHEAD; step++) {
        fetch_slab(slabs + step * SLAB, a, b, top, left, step * TILE_K, item FILTER);
        END_COPIES();
    }
    for (uint step = 0; step < STEPS; step++) {
        AWAIT_COPIES(AHEAD ? AHEAD - 1 : 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (step + AHEAD < STEPS)
            fetch_slab(slabs + (step + AHEAD) % STAGES * SLAB, a, b, top, left, (step + AHEAD) * TILE_K, item FILTER);
        END_COPIES();
        if (!AHEAD) {
            AWAIT_COPIES(0);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        local const uint4 *slab = slabs + step % STAGES * SLAB;
        UNROLL for (uint own_k = 0; own_k < K0; own_k += 16) {
            const uint k = z * K0 + own_k;
            fragment rows[DOWN];
            UNROLL for (int i = 0; i < DOWN; i++)
                rows[i] = load_left(slab + (i * LWS_Y + y) * 16 * (A_ROW + 1) + k / 8, A_ROW + 1, lane);
            UNROLL for (int j = 0; j < ACROSS; j++) {
                const fragment columns = load_right(slab + A_SLAB + k * (B_ROW + 1) + (x * ACROSS + j) * 2, B_ROW + 1, lane);
                UNROLL for (int i = 0; i < DOWN; i++) {
                    sums[i][2 * j] = multiply_add(sums[i][2 * j], rows[i], columns, false);
                    sums[i][2 * j + 1] = multiply_add(sums[i][2 * j + 1], rows[i], columns, true);
                }
            }
        }
    }

    /* The sums pass through local memory, where the layers' are added, so that each store is of 16 bytes. */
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
            const uint row = top + i * LWS_Y * 16 + at / B_ROW, column = left + at % B_ROW * 8;
            float8 sum = 0;
            UNROLL for (int layer = 0; layer < LWS_Z; layer++) {
                local const float4 *part = (local float4 *)(shared + layer * SUMS_LAYER + at / B_ROW * SUMS_ROW) + at % B_ROW * 2;
                sum = layer ? sum + (float8)(part[0], part[1]) : (float8)(part[0], part[1]);
            }
            if (row < M && column < N) finish(FROM_FLOATS(8, sum), matrix * M + row, column, 0, OUTPUT, SIZES);
        }
    }
}
