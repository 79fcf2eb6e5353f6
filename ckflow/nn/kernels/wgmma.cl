/* A matrix product of halves on the tensor cores of NVIDIA's Hopper GPUs, which sum in fp32. A work-group keeps STAGES
 * slabs of A and B in local memory, and fetches the next ones while the tensor cores multiply. Each of its LWS_Y
 * warpgroups takes 64 x 4 N0 outputs. SPLIT_K work-groups share out K, and the last of them to end adds their parts. */
#define TILE_M (64 * LWS_Y)
#define TILE_N (4 * N0)
#define ITEMS (LWS_X * LWS_Y)
#define DOWN BLOCKS(M, TILE_M)
#define ACROSS BLOCKS(N, TILE_N)
#define STEPS BLOCKS(BLOCKS(K, K0), SPLIT_K)
#define OVERHANGS (STEPS * SPLIT_K * K0 > K)
/* Slabs are counted in vectors of eight halves. A's part is in panels that are 8 vectors wide, and B's in panels of B_ROW. */
#define A_SLAB (TILE_M * K0 / 8)
#define SLAB (A_SLAB + K0 * TILE_N / 8)
/* Where there is a slab to spare, the products of one step are still under way as the next begins. */
#define PENDING (STAGES > 3)
#define AHEAD (STAGES >= STEPS ? STEPS : STAGES - 1 - PENDING)
/* At the end, the same memory holds 16 rows of one panel's sums for each warp. Rows are padded to fall in different banks. */
#define SUMS_ROW (8 * B_ROW + 8)
#define SUMS_VECTORS (ITEMS / 32 * 16 * SUMS_ROW / 4)
/* Work-groups go down a band of this many tiles before they go across, so that those at work share most of A and B. */
#define BAND 16

/* Fetches a block of a matrix into panels that are `width` vectors wide. The vectors of a row change places, as the
 * instruction expects, so that those of a column fall in different banks. */
#define FETCH_BLOCK(to, rows, columns, width, is_needed, from, count, pitch)                                  \
    UNROLL for (int start = 0; start < (columns) / 8; start += (width))                                       \
        UNROLL for (int first = 0; first < (rows); first += ITEMS / (width)) {                                \
            const uint own_row = item / (width), own_column = item % (width) * 8;                             \
            const int row = first + own_row, column = 8 * start + own_column;                                 \
            if (is_needed)                                                                                    \
                fetch_halves((to) + (start * (rows) + first * (width)) + (item ^ (item / 8 % (width))),       \
                             (from) + (own_row * (pitch) + own_column) + (first * (pitch) + 8 * start), count, \
                             pitch, (pitch) % 16 != 0);                                                       \
        }

INLINE void fetch_slab(local uint4 *slab, global const half *a, global const half *b, int top, int left, int k, uint item) {
    /* Sums beyond C are not stored, so it does not matter what they are made of. */
    FETCH_BLOCK(slab, TILE_M, K0, 8, M % TILE_M == 0 || row < M - top, a + top * K + k, OVERHANGS ? K - k - column : 8, K)
    FETCH_BLOCK(slab + A_SLAB, K0, TILE_N, B_ROW, N % TILE_N == 0 || column < N - left, b + left + k * N,
                OVERHANGS && row >= K - k ? 0 : N % 8 ? N - left - column : 8, N)
}

#define FETCH_STEP(step)                                                                                              \
    {                                                                                                                 \
        if ((step) < STEPS) fetch_slab(slabs + (step) % STAGES * SLAB, a, b, top, left, first_k + (step) * K0, item); \
        END_COPIES();                                                                                                 \
    }

/* Each argument adds to the cost of a launch, which is most of a small product's time. So there are none to spare. */
#if SPLIT_K > 1
#define SPLIT_ARGUMENTS volatile global float4 *parts, volatile global uint *arrivals,
#else
#define SPLIT_ARGUMENTS
#endif
#if IS_PLAIN
#define C_ARGUMENTS global half *restrict c
#define C_AND_EPILOGUE c, 0, 0, 1, 0, 0, 0
#else
#define C_ARGUMENTS OUTPUT_ARGUMENTS(restrict)
#define C_AND_EPILOGUE OUTPUT
#endif

kernel __attribute__((reqd_work_group_size(LWS_X, LWS_Y, 1))) void
multiply(global const half *restrict a, global const half *restrict b, SPLIT_ARGUMENTS C_ARGUMENTS) {
    local uint4 slabs[STAGES * SLAB > SUMS_VECTORS ? STAGES * SLAB : SUMS_VECTORS + 1] __attribute__((aligned(1024)));
    DECLARE_SUMS();
    const uint item = (get_local_id(1) * LWS_X + get_local_id(0)) % ITEMS, warp = item / 32, lane = item % 32;
    const uint place = get_group_id(0), band = place / (BAND * ACROSS) * BAND, within = place % (BAND * ACROSS);
    const uint height = DOWN <= BAND ? DOWN : DOWN % BAND && band + BAND > DOWN ? DOWN % BAND : BAND;
    const uint top = (band + within % height) * TILE_M, left = within / height * TILE_N;
    const uint part = get_group_id(1) % SPLIT_K, first_k = part * STEPS * K0, matrix = get_group_id(2);
    a += matrix * M * K;
    b += matrix * K * N;

    _Pragma("nounroll") for (uint step = 0; step < AHEAD; step++) FETCH_STEP(step)
    _Pragma("nounroll") for (uint step = 0; step < STEPS; step++) {
        AWAIT_COPIES(AHEAD - 1);
        PUBLISH_COPIES();
        barrier(CLK_LOCAL_MEM_FENCE);
        /* The copies come first, because they and not the products limit a small tile. */
        FETCH_STEP(step + AHEAD)
        local const uint4 *slab = slabs + step % STAGES * SLAB;
        BEGIN_PRODUCTS();
        UNROLL for (int k = 0; k < K0; k += 16)
            START_PRODUCT(slab + (k / 64 * TILE_M + item / 128 * 64) * 8 + k % 64 / 8, slab + A_SLAB + k * B_ROW, step || k);
        END_PRODUCTS();
        AWAIT_PRODUCTS(PENDING);
    }
    AWAIT_PRODUCTS(0);
    float4 sums[N0 / 2];
    READ_SUMS()
    barrier(CLK_LOCAL_MEM_FENCE);

#if SPLIT_K > 1
    /* No work-group waits for another, and the parts are always added in the same order. */
    const size_t tile = matrix * DOWN * ACROSS + place;
    parts += tile * (SPLIT_K * N0 / 2 * ITEMS);
    arrivals += tile;
    const bool has_rows = M % TILE_M == 0 || top + warp * 16 + lane / 4 < M;
    if (has_rows) UNROLL for (int j = 0; j < N0 / 2; j++) parts[(part * N0 / 2 + j) * ITEMS + item] = sums[j];
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (item == 0) {
        DEVICE_FENCE();
        slabs[SUMS_VECTORS].x = atomic_inc(arrivals);
        DEVICE_FENCE();
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (slabs[SUMS_VECTORS].x < SPLIT_K - 1) return;
    if (item == 0) *arrivals = 0;
    if (has_rows) UNROLL for (int other = 0; other < SPLIT_K; other++) UNROLL for (int j = 0; j < N0 / 2; j++) {
        const float4 sum = parts[(other * N0 / 2 + j) * ITEMS + item];
        sums[j] = other ? sums[j] + sum : sum;
    }
#endif

    /* The sums pass through local memory, so that each store is of 16 bytes and a warp's are side by side. A row there
     * has the first four sums of each such vector, and then the last four of each. */
    local float *shared = (local float *)slabs + warp * 16 * SUMS_ROW;
    UNROLL for (int start = 0; start < TILE_N / 8; start += B_ROW) {
        local float *own = shared + lane / 4 * SUMS_ROW + lane / 2 % 2 * SUMS_ROW / 2 + lane % 2 * 2;
        UNROLL for (int j = 0; j < B_ROW; j++) {
            *(local float2 *)(own + j * 4) = sums[start + j].lo;
            *(local float2 *)(own + j * 4 + 8 * SUMS_ROW) = sums[start + j].hi;
        }
        WARP_BARRIER();
        UNROLL for (int first = 0; first < 16; first += 32 / B_ROW) {
            local const float4 *from = (local float4 *)(shared + (first + lane / B_ROW) * SUMS_ROW) + lane % B_ROW;
            const float4 x = from[0], y = from[SUMS_ROW / 8];
            const lanes rounded = (lanes)(x.s0, x.s1, x.s2, x.s3, y.s0, y.s1, y.s2, y.s3);
            const uint row = top + warp * 16 + first + lane / B_ROW, column = left + (start + lane % B_ROW) * 8;
            if (row < M && column < N) finish(rounded, matrix * M + row, column, 0, C_AND_EPILOGUE, M, N, K);
        }
        WARP_BARRIER();
    }
}
