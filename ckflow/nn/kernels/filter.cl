/* For GPUs: A may be the output of a 3x3 depthwise layer, which the product then computes as it needs it.
 * That saves a launch and a trip to memory. A's rows are the layer's output pixels, and its columns the channels. */
#ifdef FILTERED
#define FILTER_ARGUMENTS(qualifier) \
    , global const STORED *qualifier taps, global const STORED *qualifier offsets, float least, float most
#define FILTER , taps, offsets, least, most

INLINE lanes filtered(global const STORED *in, uint pixel, uint channel FILTER_ARGUMENTS()) {
    /* Beyond A, the last pixel and channels stand in. Those rows are not stored, and those columns meet zeros of B. */
    pixel = min(pixel, (uint)M - 1);
    channel = min(channel, (uint)K - WIDTH);
    const int image = pixel / (OUT_ROWS * OUT_COLUMNS);
    const int top = pixel / OUT_COLUMNS % OUT_ROWS * STRIDE - ABOVE, left = pixel % OUT_COLUMNS * STRIDE - LEFT;
    in += ((image * ROWS + top) * COLUMNS + left) * K + (int)channel;
    lanes sum = LOAD_ALIGNED(WIDTH, offsets + channel);
    UNROLL for (int y = 0; y < 3; y++) UNROLL for (int x = 0; x < 3; x++) {
        const bool is_inside = (uint)(top + y) < ROWS && (uint)(left + x) < COLUMNS;
        const lanes value = LOAD_IF(WIDTH, is_inside, in + (y * COLUMNS + x) * K);
        sum += value * LOAD_ALIGNED(WIDTH, taps + (y * 3 + x) * K + channel);
    }
    CLAMP(sum, (lanes)(REAL)least, (lanes)(REAL)most);
    return sum;
}
#else
#define FILTER_ARGUMENTS(qualifier)
#define FILTER
#endif
