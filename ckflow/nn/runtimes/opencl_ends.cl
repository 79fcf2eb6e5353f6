/* The two ends of a model: from its input's type to the layers' type, and from that to its output's type.
 * TYPE is the tensor's type. If IS_QUANTISED, it holds real = scale * (stored - zero_point). */

kernel void read_input(global const TYPE *restrict in, global STORED *restrict out, int first, int count, float scale,
                       float zero_point) {
    FOR_SHARE(i, 0, 1, count) {
        const float value = IS_QUANTISED ? scale * (in[first + i] - zero_point) : in[first + i];
        STORE_ALIGNED(1, value, out + i);
    }
}

INLINE TYPE to_output(float value, float scale, float zero_point) {
#if IS_QUANTISED
    return JOIN(JOIN(convert_, TYPE), _sat)(round(value / scale) + zero_point);
#else
    return value;
#endif
}

/* Dimension 1 runs over rows of `length` values, which lie `pitch` apart in the input. */
kernel void write_output(global const STORED *restrict in, global TYPE *restrict out, int first, int length, int pitch,
                         float scale, float zero_point) {
    const int row = get_global_id(1);
    FOR_SHARE(i, 0, 1, length)
        out[first + row * length + i] = to_output(LOAD_ALIGNED(1, in + row * pitch + i), scale, zero_point);
}

typedef VECTOR(WIDTH) lanes;

/* The greatest or the total of `rest` and every lane, over the group's work-items. */
INLINE float reduce(lanes values, float rest, bool greatest, local float *shared) {
    float each[WIDTH];
    TO_LANES(WIDTH, values, each);
    UNROLL for (int j = 0; j < WIDTH; j++) rest = greatest ? fmax(rest, each[j]) : rest + each[j];
    /* In one or two rounds, each of which joins up to 16 values that lie `apart`. */
    const int own = get_local_id(0), items = get_local_size(0);
    for (int apart = 1; apart < items; apart *= 16) {
        barrier(CLK_LOCAL_MEM_FENCE);
        shared[own] = rest;
        barrier(CLK_LOCAL_MEM_FENCE);
        const int first = apart == 1 ? own / 16 * 16 : 0;
        rest = shared[first];
        for (int i = first + apart; i < min(first + 16 * apart, items); i += apart)
            rest = greatest ? fmax(rest, shared[i]) : rest + shared[i];
    }
    return rest;
}

/* A row may start at any element, so only a lone value is sure to be aligned. */
#if WIDTH == 1
#define LANES_AT(i) LOAD_ALIGNED(1, in + (i))
#else
#define LANES_AT(i) LOAD(WIDTH, in + (i))
#endif

/* As write_output, after a softmax of each row. One work-group, of at most 256, to a row. */
kernel void write_softmax(global const STORED *restrict in, global TYPE *restrict out, int first, int length, int pitch,
                          float scale, float zero_point, float beta) {
    local float shared[256];
    if (get_group_id(0)) return;
    in += get_global_id(1) * pitch;
    out += first + get_global_id(1) * length;
    const int whole = length / WIDTH * WIDTH;
#define FOR_VECTORS for (int i = get_local_id(0) * WIDTH; i < whole; i += get_local_size(0) * WIDTH)
#define FOR_REST for (int i = whole + get_local_id(0); i < length; i += get_local_size(0))
    lanes greatest = -INFINITY, sum = 0;
    float greatest_of_rest = -INFINITY, sum_of_rest = 0;
    FOR_VECTORS greatest = fmax(greatest, beta * LANES_AT(i));
    FOR_REST greatest_of_rest = fmax(greatest_of_rest, beta * LOAD_ALIGNED(1, in + i));
    const float top = reduce(greatest, greatest_of_rest, true, shared);
    FOR_VECTORS sum += exp(beta * LANES_AT(i) - top);
    FOR_REST sum_of_rest += exp(beta * LOAD_ALIGNED(1, in + i) - top);
    const float total = reduce(sum, sum_of_rest, false, shared);
    FOR_VECTORS {
        float each[WIDTH];
        TO_LANES(WIDTH, exp(beta * LANES_AT(i) - top) / total, each);
        UNROLL for (int j = 0; j < WIDTH; j++) out[i + j] = to_output(each[j], scale, zero_point);
    }
    FOR_REST out[i] = to_output(exp(beta * LOAD_ALIGNED(1, in + i) - top) / total, scale, zero_point);
}
