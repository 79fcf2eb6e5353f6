/* The small kernels at the network's two ends. They compute in fp32, even where the tensors hold halves. */
typedef VECTOR(WIDTH) lanes;

kernel void normalise(global const uchar *restrict pixels, global STORED *restrict out, int first, int count) {
    FOR_SHARE(i, 0, 1, count) STORE_ALIGNED(1, pixels[first + i] / 127.5f - 1, out + i);
}

/* Copies each output pixel's window into a row, which makes a convolution a matrix product. */
kernel void unroll_windows(global const STORED *restrict in, global STORED *restrict out, int window, int stride,
                           int images, int rows, int columns, int depth, int out_rows, int out_columns, int channels,
                           int above, int left) {
    const int image = get_global_id(1) / out_rows, out_row = get_global_id(1) % out_rows;
    if (image >= images) return;
    FOR_SHARE(out_column, 0, 1, out_columns) {
        global STORED *to = out + (get_global_id(1) * out_columns + out_column) * window * window * depth;
        for (int y = 0; y < window; y++)
            for (int x = 0; x < window; x++) {
                const int row = out_row * stride - above + y, column = out_column * stride - left + x;
                const bool inside = row >= 0 && row < rows && column >= 0 && column < columns;
                for (int d = 0; d < depth; d++, to++) {
                    const int at = ((image * rows + row) * columns + column) * depth + d;
                    STORE_ALIGNED(1, inside ? LOAD_ALIGNED(1, in + at) : 0.0f, to);
                }
            }
    }
}

/* Only NVIDIA's compiler can unroll a part of a loop that calls vload_half. */
#if defined(HALF_STORAGE) && !defined(__NV_CL_C_VERSION)
#define UNROLL_PIXELS
#else
#define UNROLL_PIXELS _Pragma("unroll 16")
#endif

kernel void average(global const STORED *restrict in, global STORED *restrict out, int pixels, int channels) {
    const int image = get_global_id(1);
    FOR_SHARE(channel, 0, WIDTH, channels) {
        lanes sum = 0;
        UNROLL_PIXELS for (int pixel = 0; pixel < pixels; pixel++)
            sum += LOAD_ALIGNED(WIDTH, in + (image * pixels + pixel) * channels + channel);
        STORE_ALIGNED(WIDTH, sum / (float)pixels, out + image * channels + channel);
    }
}

/* The greatest or the total of every lane of every work-item in the group. */
INLINE float reduce(lanes values, bool greatest, local float *shared) {
    float each[WIDTH];
    TO_LANES(WIDTH, values, each);
    float result = each[0];
    UNROLL for (int j = 1; j < WIDTH; j++) result = greatest ? fmax(result, each[j]) : result + each[j];
#if !IS_CPU
    shared[get_local_id(0)] = result;
    barrier(CLK_LOCAL_MEM_FENCE);
    result = shared[0];
    for (int i = 1; i < get_local_size(0); i++) result = greatest ? fmax(result, shared[i]) : result + shared[i];
#endif
    return result;
}

/* One work-group, of at most 64, to an image. Probabilities are always fp32: small ones would vanish in a half. */
kernel void softmax(global const STORED *restrict logits, global float *restrict out, int classes) {
    local float shared[2 * 64];
    logits += get_global_id(1) * classes;
    out += get_global_id(1) * classes;
    if (get_group_id(0)) return;
#define FOR_CLASSES for (int i = get_local_id(0) * WIDTH; i < classes; i += get_local_size(0) * WIDTH)
    lanes greatest = -INFINITY, sum = 0;
    FOR_CLASSES greatest = fmax(greatest, LOAD_ALIGNED(WIDTH, logits + i));
    const float top = reduce(greatest, true, shared);
    FOR_CLASSES {
        const lanes power = exp(LOAD_ALIGNED(WIDTH, logits + i) - top);
        *(global lanes *)(out + i) = power;
        sum += power;
    }
    const float total = reduce(sum, false, shared + 64);
    FOR_CLASSES *(global lanes *)(out + i) /= total;
}
