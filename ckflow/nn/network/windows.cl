/* Layers that slide a window over an NHWC tensor of ROWS x COLUMNS x DEPTH, to give OUT_ROWS x OUT_COLUMNS x
 * CHANNELS. A work-item keeps a tile of Y0 rows by X0 pixels by C0 channels in registers, so that each
 * input that it loads serves several outputs. Dimension 2 runs over the row tiles of every image. */
#define WINDOW_ARGUMENTS                                                                                \
    int images_size, int rows_size, int columns_size, int depth_size, int out_rows_size, int out_columns_size, \
        int channels_size, int above_size, int left_size
#define WINDOW_SIZES                                                                                 \
    images_size, rows_size, columns_size, depth_size, out_rows_size, out_columns_size, channels_size, \
        above_size, left_size
#define VECTORS (C0 / WIDTH)
#define TILE_ROWS ((Y0 - 1) * STRIDE + WINDOW)
#define TILE_COLUMNS ((X0 - 1) * STRIDE + WINDOW)
#define FOR_TILE                                                       \
    UNROLL for (int y = 0; y < Y0; y++) UNROLL for (int x = 0; x < X0; x++) \
        UNROLL for (int v = 0; v < VECTORS; v++)
#define IS_INSIDE(row, column) ((uint)(row) < (uint)ROWS && (uint)(column) < (uint)COLUMNS)
/* Only NVIDIA's compiler can unroll a part of a loop that calls vload_half. */
#if defined(HALF_STORAGE) && !defined(__NV_CL_C_VERSION)
#define UNROLL_THRICE
#else
#define UNROLL_THRICE _Pragma("unroll 3")
#endif

/* Unrolled, a row of taps would have a CPU's compiler keep the inputs that they share, and run out of registers. */
#if IS_CPU
#define UNROLL_ROW _Pragma("nounroll")
#else
#define UNROLL_ROW UNROLL
#endif

typedef VECTOR(WIDTH) lanes;

#ifdef DEPTHWISE
INLINE void accumulate(lanes sums[Y0][X0][VECTORS], global const STORED *in, global const STORED *weights, int top,
                       int left, int channel, bool inside, WINDOW_ARGUMENTS) {
    UNROLL for (int v = 0; v < VECTORS; v++) {
        lanes taps[WINDOW * WINDOW];
        UNROLL for (int tap = 0; tap < WINDOW * WINDOW; tap++)
            taps[tap] = LOAD_ALIGNED(WIDTH, weights + tap * CHANNELS + channel + v * WIDTH);
        UNROLL for (int row = 0; row < TILE_ROWS; row++) UNROLL for (int column = 0; column < TILE_COLUMNS; column++) {
            global const STORED *at = in + ((top + row) * COLUMNS + left + column) * CHANNELS + channel + v * WIDTH;
            const lanes value = LOAD_IF(WIDTH, inside || IS_INSIDE(top + row, left + column), at);
            UNROLL for (int y = 0; y < Y0; y++) UNROLL for (int x = 0; x < X0; x++) {
                const int tap_y = row - y * STRIDE, tap_x = column - x * STRIDE;
                if (tap_y >= 0 && tap_y < WINDOW && tap_x >= 0 && tap_x < WINDOW)
                    sums[y][x][v] += value * taps[tap_y * WINDOW + tap_x];
            }
        }
    }
}
#else
INLINE void accumulate(lanes sums[Y0][X0][VECTORS], global const STORED *in, global const STORED *weights, int top,
                       int left, int channel, bool inside, WINDOW_ARGUMENTS) {
    for (int tap_y = 0; tap_y < WINDOW; tap_y++) UNROLL_ROW for (int tap_x = 0; tap_x < WINDOW; tap_x++)
        UNROLL_THRICE for (int d = 0; d < DEPTH; d++) {
            global const STORED *taps = weights + ((tap_y * WINDOW + tap_x) * DEPTH + d) * CHANNELS + channel;
            global const STORED *corner = in + ((top + tap_y) * COLUMNS + left) * DEPTH;
            FOR_TILE {
                const int row = top + y * STRIDE + tap_y, column = left + x * STRIDE + tap_x;
                global const STORED *at = corner + y * STRIDE * COLUMNS * DEPTH + (x * STRIDE + tap_x) * DEPTH + d;
                const REAL value = LOAD_IF(1, inside || IS_INSIDE(row, column), at);
                sums[y][x][v] += value * LOAD_ALIGNED(WIDTH, taps + v * WIDTH);
            }
        }
}
#endif

kernel void convolve(global const STORED *restrict in, global const STORED *restrict weights,
                     global const STORED *restrict bias, global STORED *restrict out, float low, float high, WINDOW_ARGUMENTS) {
    const int image = get_global_id(2) / BLOCKS(OUT_ROWS, Y0), out_row = get_global_id(2) % BLOCKS(OUT_ROWS, Y0) * Y0;
    if (image >= IMAGES) return;
    in += image * ROWS * COLUMNS * DEPTH;
    out += (image * OUT_ROWS + out_row) * OUT_COLUMNS * CHANNELS;
    FOR_SHARE(out_column, 1, X0, OUT_COLUMNS) FOR_SHARE(channel, 0, C0, CHANNELS) {
        const int top = out_row * STRIDE - ABOVE, left = out_column * STRIDE - LEFT;
        lanes sums[Y0][X0][VECTORS];
#if IS_CPU && !defined(DEPTHWISE)
        /* Asks for the input and the output of the tile below, a line of the cache at a time. */
        UNROLL for (int y = 0; y < Y0 * STRIDE; y++) for (int i = 0; i < X0 * STRIDE * DEPTH; i += 16)
            PREFETCH(in + ((top + TILE_ROWS + y) * COLUMNS + left) * DEPTH + i);
        FOR_TILE if (v * WIDTH % 16 == 0)
            PREFETCH(out + ((Y0 + y) * OUT_COLUMNS + out_column + x) * CHANNELS + channel + v * WIDTH);
#endif
        FOR_TILE sums[y][x][v] = LOAD_ALIGNED(WIDTH, bias + channel + v * WIDTH);
        /* A CPU gains from skipping the padding's checks; on a GPU the two paths would diverge. */
        if (IS_CPU && IS_INSIDE(top, left) && IS_INSIDE(top + TILE_ROWS - 1, left + TILE_COLUMNS - 1))
            accumulate(sums, in, weights, top, left, channel, true, WINDOW_SIZES);
        else
            accumulate(sums, in, weights, top, left, channel, false, WINDOW_SIZES);
        FOR_TILE if (out_row + y < OUT_ROWS && out_column + x < OUT_COLUMNS) {
            CLAMP(sums[y][x][v], (lanes)(REAL)low, (lanes)(REAL)high);
            STORE_ALIGNED(WIDTH, sums[y][x][v], out + (y * OUT_COLUMNS + out_column + x) * CHANNELS + channel + v * WIDTH);
        }
    }
}
