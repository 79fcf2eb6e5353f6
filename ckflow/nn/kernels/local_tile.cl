/* The tile of C that a work-group of local.cl takes, and how it reads A and B. */
#define VECTORS (N0 / 4)
#define TILE_M (LWS_Y * M0)
#define TILE_N (LWS_X * N0)
#define TILE_K (LWS_Z * K0)
#define ITEMS (LWS_X * LWS_Y * LWS_Z)
/* The vectors of four in a row of the tile. */
#define B_ROW (TILE_N / 4)
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define WHOLE_VECTORS(size) (BLOCKS(size, 4) * 4)

/* Shares places 0 <= at < total among the work-items, which each take some turns. */
#define FOR_TURNS(turn, at, total)                                                         \
    UNROLL for (uint turn = 0, at = item; turn < BLOCKS(total, ITEMS); turn++, at += ITEMS) \
        if ((total) % ITEMS == 0 || at < (total))
/* The line and column of such a place. Written so, the compiler sees that turns lie a constant distance apart. */
#define LINE(turn, at, length) (ITEMS % (length) ? (at) / (length) : item / (length) + (turn) * (ITEMS / (length)))
#define COLUMN(at, length) (ITEMS % (length) ? (at) % (length) : item % (length))

/* A step's place in A and B. To keep checks out of the loop, no tile overhangs a matrix that can hold it: the last
 * is moved back, and overlaps its neighbour. And the steps end with K, so that only the first has terms to leave out. */
typedef struct {
    global const STORED *a, *b;
    int top, left, k;
} position;

INLINE void advance(position *at, SIZE_ARGUMENTS) {
    at->k += TILE_K;
    at->b += TILE_K * N;
#ifndef FILTERED
    at->a += TILE_K;
#endif
}

INLINE bool is_early(int k, bool is_first_step, SIZE_ARGUMENTS) {
    return WHOLE_VECTORS(K) % TILE_K && is_first_step && k < 0;
}

/* Four terms of a row of the tile. Rows beyond A are not stored, so the last one can stand in for them. */
INLINE lanes fetch_a(position at, int row, int term, bool is_first_step, SIZE_ARGUMENTS FILTER_ARGUMENTS()) {
#ifdef FILTERED
    return filtered(at.a, at.top + row, at.k + term FILTER);
#else
    global const STORED *from = at.a + (long)(M < TILE_M ? min(row, M - 1) : row) * K + term;
    const bool is_left_out = is_early(at.k + term, is_first_step, SIZES);
    return K % 4 == 0 ? LOAD_IF(4, !is_left_out, from) : load_some(from, is_left_out ? 0 : K - at.k - term);
#endif
}

INLINE lanes load_b_if(bool condition, global const STORED *from) {
#ifdef UNCACHED_B
    /* What is read only once arrives a little sooner if NVIDIA's first-level cache makes no room for it. */
    float x = 0, y = 0, z = 0, w = 0;
    if (condition)
        __asm__("ld.global.nc.L1::no_allocate.v4.f32 {%0,%1,%2,%3}, [%4];"
                : "=f"(x), "=f"(y), "=f"(z), "=f"(w) : "l"((ulong)from));
    return (lanes)(x, y, z, w);
#else
    return LOAD_IF(4, condition, from);
#endif
}

/* One term of four columns of the tile. */
INLINE lanes fetch_b(position at, int term, int column, bool is_first_step, SIZE_ARGUMENTS) {
    if (N < TILE_N) column = min(column, WHOLE_VECTORS(N) - 4);
    global const STORED *from = at.b + (long)term * N + column;
    const bool is_left_out = (K % 4 && at.k + term >= K) || is_early(at.k + term, is_first_step, SIZES);
    return ALIGNED_N ? load_b_if(!is_left_out, from) : load_some(from, is_left_out ? 0 : N - at.left - column);
}
