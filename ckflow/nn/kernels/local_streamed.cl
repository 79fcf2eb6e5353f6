/* The loop of local.cl for a work-group that is one work-item high, which suits a product of few rows. No two
 * work-items then need the same part of B, so it goes straight to registers. The time is that of reading B, so
 * each register is asked for again as soon as it has been used, and a whole step is always on its way. */
#define ROW_OF(i, y) (i)
/* Local memory serves only to add the layers' sums. */
#define LOCAL_VECTORS (ITEMS * VECTORS * LARGER(SMALLER(M0, 1536 / (ITEMS * VECTORS)), 1))

INLINE void add_terms(lanes sums[M0][VECTORS], local lanes *unused, position at, int steps, uint item, int x, int y, int z,
                      SIZE_ARGUMENTS FILTER_ARGUMENTS()) {
    REAL rows[M0][K0];
    lanes columns[K0][VECTORS];
    UNROLL for (int k = 0; k < K0; k++) UNROLL for (int v = 0; v < VECTORS; v++)
        columns[k][v] = fetch_b(at, z * K0 + k, 4 * (v * LWS_X + x), true, SIZES);
    UNROLL for (int k = 0; k < K0; k += 4) UNROLL for (int i = 0; i < M0; i++)
        TO_LANES(4, fetch_a(at, i, z * K0 + k, true, SIZES FILTER), rows[i] + k);
    _Pragma("nounroll") for (int step = 0; step < steps; step++) {
        const bool has_next = step + 1 < steps;
        advance(&at, SIZES);
        UNROLL for (int k = 0; k < K0; k++) {
            UNROLL for (int v = 0; v < VECTORS; v++) {
                UNROLL for (int i = 0; i < M0; i++) sums[i][v] += rows[i][k] * columns[k][v];
                columns[k][v] = has_next ? fetch_b(at, z * K0 + k, 4 * (v * LWS_X + x), false, SIZES) : (lanes)0;
            }
            UNROLL for (int i = 0; k % 4 == 3 && i < M0; i++)
                TO_LANES(4, has_next ? fetch_a(at, i, z * K0 + k - 3, false, SIZES FILTER) : (lanes)0, rows[i] + k - 3);
        }
    }
}
