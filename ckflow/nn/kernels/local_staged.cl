/* The loop of local.cl for a work-group that shares its operands. It multiplies one slab of A and B in local memory
 * while it fills a second, and the slab after that is on its way to registers. */

/* A is transposed there, so that one read gives a term of RUN neighbouring rows. */
#if M0 % 4 == 0
#define RUN 4
#elif M0 % 2 == 0
#define RUN 2
#else
#define RUN 1
#endif
#define ROW_OF(i, y) (((i) / RUN * LWS_Y + (y)) * RUN + (i) % RUN)

/* Slabs are counted in vectors of four. Neighbours fetch A_LINE of them from a row of A, and store them four terms
 * apart. Every four terms are padded, so that those stores fall in different banks. */
#define A_ROW (TILE_K / 4)
#define A_LINE (A_ROW % 8 ? A_ROW : 8)
#define FOUR_TERMS (TILE_M + (A_ROW <= 2 ? 4 : A_ROW <= 4 ? 2 : 1))
#define A_SLAB (A_ROW * FOUR_TERMS)
#define SLAB (A_SLAB + TILE_K * B_ROW)
#define LOCAL_VECTORS LARGER(2 * SLAB, ITEMS * VECTORS)
#define A_FETCHED_ROW(turn, at) (A_LINE == A_ROW ? LINE(turn, at, A_LINE) : LINE(turn, at, A_LINE) % TILE_M)
#define A_FETCHED_VECTOR(turn, at) (COLUMN(at, A_LINE) + (A_LINE == A_ROW ? 0 : LINE(turn, at, A_LINE) / TILE_M * A_LINE))

/* A work-item's share of a slab. */
typedef struct {
    lanes a[BLOCKS(TILE_M * A_ROW, ITEMS)], b[BLOCKS(TILE_K * B_ROW, ITEMS)];
} share;

INLINE void fetch_share(share *to, position from, uint item, bool is_first_step, SIZE_ARGUMENTS FILTER_ARGUMENTS()) {
    FOR_TURNS(turn, at, TILE_M * A_ROW)
        to->a[turn] = fetch_a(from, A_FETCHED_ROW(turn, at), 4 * A_FETCHED_VECTOR(turn, at), is_first_step, SIZES FILTER);
    FOR_TURNS(turn, at, TILE_K * B_ROW)
        to->b[turn] = fetch_b(from, LINE(turn, at, B_ROW), 4 * COLUMN(at, B_ROW), is_first_step, SIZES);
}

INLINE void stage_share(local lanes *slab, const share *from, uint item) {
    FOR_TURNS(turn, at, TILE_M * A_ROW) {
        local REAL *to = (local REAL *)(slab + A_FETCHED_VECTOR(turn, at) * FOUR_TERMS) + A_FETCHED_ROW(turn, at);
        REAL terms[4];
        TO_LANES(4, from->a[turn], terms);
        UNROLL for (int j = 0; j < 4; j++) to[j * TILE_M] = terms[j];
    }
    FOR_TURNS(turn, at, TILE_K * B_ROW) slab[A_SLAB + at] = from->b[turn];
}

/* One term of a work-item's rows and columns. */
typedef struct {
    REAL rows[M0];
    lanes columns[VECTORS];
} factors;

INLINE void load_factors(factors *to, local const lanes *slab, int k, int x, int y, int z) {
    local const REAL *rows = (local const REAL *)(slab + (z * (K0 / 4) + k / 4) * FOUR_TERMS) + k % 4 * TILE_M;
    UNROLL for (int i = 0; i < M0; i += RUN) {
        const VECTOR(RUN) run = *(local const VECTOR(RUN) *)(rows + ROW_OF(i, y));
        TO_LANES(RUN, run, to->rows + i);
    }
    UNROLL for (int v = 0; v < VECTORS; v++) to->columns[v] = slab[A_SLAB + (z * K0 + k) * B_ROW + v * LWS_X + x];
}

INLINE void add_terms(lanes sums[M0][VECTORS], local lanes *slabs, position at, int steps, uint item, int x, int y, int z,
                      SIZE_ARGUMENTS FILTER_ARGUMENTS()) {
    share fetched;
    fetch_share(&fetched, at, item, true, SIZES FILTER);
    stage_share(slabs, &fetched, item);
    if (steps > 1) {
        advance(&at, SIZES);
        fetch_share(&fetched, at, item, false, SIZES FILTER);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    /* Factors are loaded one term early, so that multiplying does not wait for local memory. */
    factors terms[2];
    load_factors(terms, slabs, 0, x, y, z);
    /* With two steps in the loop, each slab has a constant address. */
    _Pragma("nounroll") for (int even = 0; even < steps; even += 2) UNROLL for (int odd = 0; odd < 2; odd++) {
        const int step = even + odd;
        if (steps % 2 && odd && step == steps) return;
        local lanes *slab = slabs + odd * SLAB, *next_slab = slabs + !odd * SLAB;
        UNROLL for (int k = 0; k < K0; k++) {
            /* A fetch has a barrier between it and its use. Otherwise the compiler would move it down to there. */
            if (k == K0 - 4) {
                stage_share(next_slab, &fetched, item);
                advance(&at, SIZES);
                if (step + 2 < steps) fetch_share(&fetched, at, item, false, SIZES FILTER);
            }
            if (k == K0 - 1) barrier(CLK_LOCAL_MEM_FENCE);
            load_factors(terms + (k + 1) % 2, k == K0 - 1 ? next_slab : slab, (k + 1) % K0, x, y, z);
            /* In vectors: NVIDIA's compiler puts scalar products off until after the loads, and runs out of registers. */
            UNROLL for (int i = 0; i < M0; i++) UNROLL for (int v = 0; v < VECTORS; v++)
                sums[i][v] += terms[k % 2].rows[i] * terms[k % 2].columns[v];
        }
    }
}
