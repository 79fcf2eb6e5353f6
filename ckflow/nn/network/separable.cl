/* For CPUs: a 3x3 depthwise layer and the 1x1 convolution after it, in one launch. A work-item filters a run of
 * pixels into memory of its own, where they stay in its core's cache, and multiplies them by the packed weights.
 * As a product, M counts the output pixels, K the channels in between, and N those that come out. */

#define VECTORS (N0 / WIDTH)
#define FOR_SUMS UNROLL for (int i = 0; i < M0; i++) UNROLL for (int v = 0; v < VECTORS; v++)
#define FOR_THREE(i) UNROLL for (int i = 0; i < 3; i++)
/* A loop that calls vload_half cannot be unrolled in part. */
#ifdef HALF_STORAGE
#define UNROLL_TWICE
#else
#define UNROLL_TWICE _Pragma("unroll 2")
#endif

typedef VECTOR(FILTER_WIDTH) channels;

/* `count` pixels of one row, whose first window has its corner at (top, left). The window slides in registers. */
INLINE void filter(REAL *to, int count, global const STORED *image, int top, int left, int rows, int columns,
                   global const STORED *taps, global const STORED *offsets, float least, float most, int k_size) {
    for (int channel = 0; channel < K; channel += FILTER_WIDTH) {
        channels weights[3][3], window[3][3];
        global const STORED *lines[3];
        FOR_THREE(y) {
            /* A row of padding is a real row with weights of zero. */
            lines[y] = image + clamp(top + y, 0, rows - 1) * columns * K + channel;
            FOR_THREE(x) weights[y][x] =
                (uint)(top + y) < (uint)rows ? LOAD_ALIGNED(FILTER_WIDTH, taps + (y * 3 + x) * K + channel) : (channels)0;
        }
#define LOAD_COLUMN(x, column)                                                                  \
    if ((uint)(column) < (uint)columns) {                                                       \
        FOR_THREE(y) window[y][x] = LOAD_ALIGNED(FILTER_WIDTH, lines[y] + (column) * K);        \
    } else {                                                                                    \
        FOR_THREE(y) window[y][x] = 0;                                                          \
    }
        FOR_THREE(x) if (x >= STRIDE) { LOAD_COLUMN(x, left + x - STRIDE) }
        const channels offset = LOAD_ALIGNED(FILTER_WIDTH, offsets + channel);
        for (int pixel = 0; pixel < count; pixel++) {
            FOR_THREE(x) if (x + STRIDE < 3) {
                FOR_THREE(y) window[y][x] = window[y][x + STRIDE];
            } else {
                LOAD_COLUMN(x, left + pixel * STRIDE + x)
            }
            channels sum = offset;
            FOR_THREE(x) FOR_THREE(y) sum += window[y][x] * weights[y][x];
            CLAMP(sum, (channels)(REAL)least, (channels)(REAL)most);
            *(channels *)(to + pixel * K + channel) = sum;
        }
    }
}

kernel void separable(global const STORED *restrict in, global const STORED *restrict taps,
                      global const STORED *restrict offsets, float least, float most, int rows, int columns,
                      int out_rows, int out_columns, int above, int left, global const STORED *restrict packed,
                      OUTPUT_ARGUMENTS(restrict), SIZE_ARGUMENTS, int row_tiles, int column_tiles) {
    channels filtered[MAX_KEPT / FILTER_WIDTH];
    const int top = get_global_id(1) * row_tiles * M0, bottom = min(top + row_tiles * M0, M);
    for (int pixel = top, count; pixel < bottom; pixel += count) {
        const int column = pixel % out_columns, row = pixel / out_columns % out_rows, image = pixel / out_columns / out_rows;
        count = min(out_columns - column, bottom - pixel);
        filter((REAL *)filtered + (pixel - top) * K, count, in + image * rows * columns * K, row * STRIDE - above,
               column * STRIDE - left, rows, columns, taps, offsets, least, most, k_size);
    }
    const int first = get_global_id(0) * column_tiles * N0, end = min(first + column_tiles * N0, N);
    const int depth = BLOCKS(K, K0) * K0;
    for (int column = first; column < end; column += N0)
        for (int row = top; row < bottom; row += M0) {
            global const STORED *panel = packed + column * depth;
            /* Each tile asks for its share of the next panel, which comes from memory. */
            global const STORED *next = panel + (depth + (row - top) / M0 % VECTORS * (depth / VECTORS)) * N0;
            lanes sums[M0][VECTORS];
            const REAL *lines[M0];
            UNROLL for (int i = 0; i < M0; i++) lines[i] = (REAL *)filtered + (min(row + i, bottom - 1) - top) * K;
            FOR_SUMS sums[i][v] = 0;
            UNROLL_TWICE for (int k = 0; k < K; k++) {
                PREFETCH(next + k * WIDTH);
                FOR_SUMS sums[i][v] += lines[i][k] * LOAD_ALIGNED(WIDTH, panel + k * N0 + v * WIDTH);
            }
            if (row + M0 <= M && column + N0 <= N) {
                FOR_SUMS finish_whole(sums[i][v], row + i, column + v * WIDTH, OUTPUT, SIZES);
            } else {
                FINISH_EDGE(sums, VECTORS, min(M0, M - row), row, column, 0)
            }
        }
}
