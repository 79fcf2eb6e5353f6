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
#define PART_ROW (BLOCKS(N, 4) * 4)
#define PART_SIZE (M * PART_ROW)

INLINE lanes fetch(global const STORED *matrix, int row, int column, int rows, int columns, bool aligned) {
    if (row >= rows || column >= columns) return 0;
    global const STORED *at = matrix + row * columns + column;
    return aligned ? LOAD_ALIGNED(4, at) : load_some(at, columns - column);
}

#define FOR_FETCHES(i, at, fetches, total) \
    UNROLL for (int i = 0, at = item; i < (fetches); i++, at += ITEMS) if ((total) % ITEMS == 0 || at < (total))
#ifdef FILTERED
#define FETCH_A(row, column) filtered(a, row, column FILTER)
#else
#define FETCH_A(row, column) fetch(a, row, column, M, K, K % 4 == 0)
#endif
#define FETCH_SLAB(k)                                                                              \
    FOR_FETCHES(i, at, A_FETCHES, TILE_M * A_ROW)                                                  \
        next_a[i] = FETCH_A(top + at / A_ROW, (k) + at % A_ROW * 4);                               \
    FOR_FETCHES(i, at, B_FETCHES, TILE_K * B_ROW)                                                  \
        next_b[i] = fetch(b, (k) + at / B_ROW, left + at % B_ROW * 4, K, N, ALIGNED_N);
#define STAGE_SLAB(slab)                                                                                   \
    FOR_FETCHES(i, at, A_FETCHES, TILE_M * A_ROW) (slab)[at / A_ROW * (A_ROW + 1) + at % A_ROW] = next_a[i]; \
    FOR_FETCHES(i, at, B_FETCHES, TILE_K * B_ROW) (slab)[A_SLAB + at] = next_b[i];

kernel __attribute__((reqd_work_group_size(LWS_X, LWS_Y, LWS_Z))) void
multiply(global const STORED *restrict a, global const STORED *restrict b, global REAL *restrict parts,
         OUTPUT_ARGUMENTS(restrict), SIZE_ARGUMENTS FILTER_ARGUMENTS(restrict)) {
    local lanes slabs[2 * SLAB > ITEMS * VECTORS ? 2 * SLAB : ITEMS * VECTORS];
    const int x = get_local_id(0), y = get_local_id(1), z = get_local_id(2), item = (z * LWS_Y + y) * LWS_X + x;
    const int left = get_group_id(0) * TILE_N, top = get_group_id(1) * TILE_M;
    const int matrix = get_group_id(2) / SPLIT_K, part = get_group_id(2) % SPLIT_K;
    const int steps = BLOCKS(BLOCKS(K, TILE_K), SPLIT_K), first_k = part * steps * TILE_K;
    a += matrix * M * K;
    b += matrix * K * N;

    lanes sums[M0][VECTORS], next_a[A_FETCHES], next_b[B_FETCHES];
    UNROLL for (int i = 0; i < M0; i++) UNROLL for (int v = 0; v < VECTORS; v++) sums[i][v] = 0;
    FETCH_SLAB(first_k)
    for (int step = 0; step < steps; step++) {
        local lanes *slab = slabs + step % 2 * SLAB;
        STAGE_SLAB(slab)
        barrier(CLK_LOCAL_MEM_FENCE);
        if (step + 1 < steps) {
            FETCH_SLAB(first_k + (step + 1) * TILE_K)
        }
        UNROLL for (int k = 0; k < K0; k += 4) {
            REAL rows[M0][4];
            UNROLL for (int i = 0; i < M0; i++)
                TO_LANES(4, slab[(i * LWS_Y + y) * (A_ROW + 1) + z * (K0 / 4) + k / 4], rows[i]);
            UNROLL for (int j = 0; j < 4; j++)
                UNROLL for (int v = 0; v < VECTORS; v++) {
                    const lanes columns = slab[A_SLAB + (z * K0 + k + j) * B_ROW + v * LWS_X + x];
                    UNROLL for (int i = 0; i < M0; i++) sums[i][v] += rows[i][j] * columns;
                }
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
                    sum += slabs[v * ITEMS + (layer * LWS_Y + y) * LWS_X + x];
                if (SPLIT_K > 1) *(global lanes *)(parts + get_group_id(2) * PART_SIZE + row * PART_ROW + column) = sum;
                else finish(sum, matrix * M + row, column, 0, OUTPUT, SIZES);
            }
        }
    }
}

kernel void add_parts(global const REAL *restrict parts, OUTPUT_ARGUMENTS(restrict), SIZE_ARGUMENTS) {
    const int at = get_global_id(0) * 4, matrix = get_global_id(1);
    if (at >= PART_SIZE) return;
    lanes sum = 0;
    UNROLL for (int part = 0; part < SPLIT_K; part++)
        sum += *(global const lanes *)(parts + (matrix * SPLIT_K + part) * PART_SIZE + at);
    finish(sum, matrix * M + at / PART_ROW, at % PART_ROW, 0, OUTPUT, SIZES);
}
