/* What becomes of each finished sum: c = clamp(alpha * sum + bias[column] + beta * addend).
 * M, N and K are constants, or the names of the size arguments when one build serves many shapes. */
#define SIZE_ARGUMENTS int m_size, int n_size, int k_size
#define SIZES m_size, n_size, k_size
/* Only kernels say `restrict`: Oclgrind cannot run it on an inlined function. */
#define OUTPUT_ARGUMENTS(qualifier)                                                                         \
    global STORED *qualifier c, global const STORED *qualifier bias, global const STORED *qualifier addend, \
        float alpha, float beta, float low, float high
#define OUTPUT c, bias, addend, alpha, beta, low, high

typedef VECTOR(WIDTH) lanes;

#if ALIGNED_N
#define LOAD_ROW LOAD_ALIGNED
#define STORE_ROW STORE_ALIGNED
#else
#define LOAD_ROW LOAD
#define STORE_ROW STORE
#endif

#define FINISH(width, load, store, sum, at, column)                         \
    {                                                                       \
        VECTOR(width) value = sum;                                          \
        if (SCALED) value *= (REAL)alpha;                                   \
        if (HAS_BIAS) value += load(width, bias + (column));                \
        if (HAS_ADDEND) value += (REAL)beta * load(width, addend + (at));   \
        if (CLAMPED) CLAMP(value, (VECTOR(width))low, (VECTOR(width))high); \
        store(width, value, c + (at));                                      \
    }

INLINE void finish_whole(lanes sums, int row, int column, OUTPUT_ARGUMENTS(), SIZE_ARGUMENTS) {
    FINISH(WIDTH, LOAD_ROW, STORE_ROW, sums, row * N + column, column)
}

/* Stores WIDTH sums from `column` on, less those before `first` and those beyond the matrix. */
INLINE void finish(lanes sums, int row, int column, int first, OUTPUT_ARGUMENTS(), SIZE_ARGUMENTS) {
    const int at = row * N + column;
    if (column >= first && column + WIDTH <= N) {
        finish_whole(sums, row, column, OUTPUT, SIZES);
    } else if (!ALIGNED_N) {
        REAL each[WIDTH];
        TO_LANES(WIDTH, sums, each);
        for (int j = 0; j < WIDTH; j++)
            if (column + j >= first && column + j < N) FINISH(1, LOAD, STORE, each[j], at + j, column + j)
    }
}

/* For a tile that overhangs C. Unrolled, this would make a CPU's compiler keep the sums in memory throughout. */
#define FINISH_EDGE(sums, vectors, rows, top, column, first)                                          \
    lanes edge[M0][VECTORS];                                                                          \
    UNROLL for (int i = 0; i < M0; i++) UNROLL for (int v = 0; v < (vectors); v++) edge[i][v] = sums[i][v]; \
    _Pragma("nounroll") for (int i = 0; i < (rows); i++) _Pragma("nounroll") for (int v = 0; v < (vectors); v++) \
        finish(edge[i][v], (top) + i, (column) + v * WIDTH, first, OUTPUT, SIZES);

/* Up to WIDTH elements, and zeros after the first `count`. */
INLINE lanes load_some(global const STORED *p, int count) {
    REAL each[WIDTH];
    UNROLL for (int j = 0; j < WIDTH; j++) each[j] = j < count ? LOAD(1, p + j) : 0;
    return FROM_LANES(WIDTH, each);
}
