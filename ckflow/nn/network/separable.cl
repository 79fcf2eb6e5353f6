/* For CPUs: a 3x3 depthwise layer and the 1x1 convolution after it, in one launch. A work-item filters a run of
 * pixels into memory of its own, where they stay in its core's cache, and multiplies them by the packed weights.
 * As a product, M counts the output pixels, K the channels in between, and N those that come out. */

#define VECTORS (N0 / WIDTH)
#define FOR_SUMS UNROLL for (int i = 0; i < height; i++) UNROLL for (int v = 0; v < VECTORS; v++)
#define FOR_THREE(i) UNROLL for (int i = 0; i < 3; i++)
#define ROLLED _Pragma("nounroll")
/* The bytes in a line of the cache, and the terms that are added between two requests for one. */
#define LINE 64
#define TERMS 4
/* The most pixels that are filtered together. Their sums and a row of weights fit AVX2's 16 registers. */
#define PIXELS 4

typedef VECTOR(FILTER_WIDTH) channels;

#define FILTER_ARGUMENTS                                                                                  \
    int rows, int columns, global const STORED *taps, global const STORED *offsets, float least, float most, int k_size
#define FILTER rows, columns, taps, offsets, least, most, k_size

/* `count` pixels of one row, whose first window has its corner at (top, left). `count` is a constant at each call.
 * Unless it is 1, only the first and the last column may be padding. It reads each pixel's channels in order. */
INLINE void filter(const int count, REAL *to, global const STORED *image, int top, int left, FILTER_ARGUMENTS) {
    const int span = (count - 1) * STRIDE + 3;
    ROLLED for (long channel = 0; channel < K; channel += FILTER_WIDTH) {
        channels sums[PIXELS];
        UNROLL for (int i = 0; i < count; i++) sums[i] = LOAD_ALIGNED(FILTER_WIDTH, offsets + channel);
        FOR_THREE(y) if ((uint)(top + y) < (uint)rows) {
            global const STORED *line = image + (long)((top + y) * columns + left) * K + channel;
            channels weights[3];
            FOR_THREE(x) weights[x] = LOAD_ALIGNED(FILTER_WIDTH, taps + (y * 3 + x) * K + channel);
            UNROLL for (int column = 0; column < span; column++) {
                const bool is_inner = count > 1 && column > 0 && column < span - 1;
                if (!is_inner && (uint)(left + column) >= (uint)columns) continue;
                const channels value = LOAD_ALIGNED(FILTER_WIDTH, line + column * K);
                UNROLL for (int i = 0; i < count; i++) FOR_THREE(x)
                    if (i * STRIDE + x == column) sums[i] += value * weights[x];
            }
        }
        UNROLL for (int i = 0; i < count; i++) {
            CLAMP(sums[i], (channels)(REAL)least, (channels)(REAL)most);
            *(channels *)(to + i * K + channel) = sums[i];
        }
    }
}

/* Any number of pixels of one row, as many at a time as `filter` allows. */
INLINE void filter_row(int count, REAL *to, global const STORED *image, int top, int left, FILTER_ARGUMENTS) {
#define FITS(pixels) (count >= pixels && left >= -1 && left + (pixels - 1) * STRIDE + 1 < columns)
    for (int done; count; count -= done, to += done * K, left += done * STRIDE) {
        if (FITS(PIXELS)) filter(done = PIXELS, to, image, top, left, FILTER);
        else if (FITS(2)) filter(done = 2, to, image, top, left, FILTER);
        else filter(done = 1, to, image, top, left, FILTER);
    }
}

/* Memory that will be needed soon. It is asked for at an even pace, so that no burst of requests stalls the core. */
typedef struct { size_t at, step; } stream;

INLINE stream stream_of(global const STORED *first, int count, int requests) {
    return (stream){(size_t)first, min(BLOCKS(count * (int)sizeof(STORED), max(requests, 1)), LINE)};
}

/* One tile, of which `count` rows are real. `height` is a constant at each call. */
INLINE void multiply_tile(const int height, int count, const REAL *a, global const STORED *panel, stream *weights,
                          stream *inputs, int row, int column, OUTPUT_ARGUMENTS(), SIZE_ARGUMENTS) {
    lanes sums[M0][VECTORS];
    const REAL *lines[M0];
    UNROLL for (int i = 0; i < height; i++) lines[i] = a + (long)min(i, count - 1) * K;
    UNROLL for (int i = 0; i < M0; i++) UNROLL for (int v = 0; v < VECTORS; v++) sums[i][v] = 0;
    FOR_SUMS if (v * WIDTH * sizeof(STORED) % LINE == 0) PREFETCH(c + (row + i) * N + column + v * WIDTH);
#define ADD_TERM(k) FOR_SUMS sums[i][v] += lines[i][k] * LOAD_ALIGNED(WIDTH, panel + (k) * N0 + v * WIDTH)
    long k = 0;
    ROLLED for (; k + TERMS <= K; k += TERMS) {
        PREFETCH(weights->at += weights->step);
        PREFETCH(inputs->at += inputs->step);
        UNROLL for (int term = 0; term < TERMS; term++) ADD_TERM(k + term);
    }
    if (FILTER_WIDTH % TERMS) ROLLED for (; k < K; k++) ADD_TERM(k);
    if (count == height && column + N0 <= N) {
        FOR_SUMS finish_whole(sums[i][v], row + i, column + v * WIDTH, OUTPUT, SIZES);
    } else {
        FINISH_EDGE(sums, VECTORS, count, row, column, 0)
    }
}

kernel void separable(global const STORED *restrict in, global const STORED *restrict taps,
                      global const STORED *restrict offsets, float least, float most, int rows, int columns,
                      int out_rows, int out_columns, int above, int left, global const STORED *restrict packed,
                      OUTPUT_ARGUMENTS(restrict), SIZE_ARGUMENTS, int column_tiles) {
#ifndef HAS_SCRATCH /* from merged.cl */
    channels scratch[MAX_KEPT / FILTER_WIDTH];
#endif
    REAL *filtered = (REAL *)scratch;
    const long run = get_global_id(1), runs = get_global_size(1);
    const int top = M * run / runs, bottom = M * (run + 1) / runs;
    for (int pixel = top, count; pixel < bottom; pixel += count) {
        const int column = pixel % out_columns, row = pixel / out_columns % out_rows, image = pixel / out_columns / out_rows;
        count = min(out_columns - column, bottom - pixel);
        filter_row(count, filtered + (pixel - top) * K, in + image * rows * columns * K, row * STRIDE - above,
                   column * STRIDE - left, FILTER);
    }
    const int first = get_global_id(0) * column_tiles * N0, end = min(first + column_tiles * N0, N);
    const int depth = BLOCKS(K, K0) * K0;
    /* Some tiles are a row short, so that together they have just the run's rows. */
    const int tiles = BLOCKS(bottom - top, M0), tall = bottom - top - tiles * (M0 - 1), requests = tiles * (K / TERMS);
    /* It asks for the input of the next run, which lies a row below this one's, and for the next panel of weights. */
    stream inputs = stream_of(in + ((long)bottom * STRIDE + columns) * STRIDE * K, (bottom - top) * STRIDE * STRIDE * K,
                              requests * column_tiles);
    stream weights = stream_of(packed, depth * N0, requests);
    for (int column = first; column < end; column += N0) {
        global const STORED *panel = packed + column * depth;
        weights.at = (size_t)(panel + depth * N0);
#define TILE(height, count)                                                                                   \
    multiply_tile(height, count, filtered + (row - top) * K, panel, &weights, &inputs, row, column, \
                  OUTPUT, SIZES)
        int row = top;
        for (int tile = 0; tile < tall; tile++, row += M0) TILE(M0, M0);
        for (; M0 > 1 && row < bottom; row += M0 - 1) TILE(M0 - 1, min(M0 - 1, bottom - row));
    }
}
