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

/* The greatest or the total of the group's values. */
INLINE float reduce(float value, bool greatest, local float *shared) {
    shared[get_local_id(0)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    float result = shared[0];
    for (int i = 1; i < get_local_size(0); i++) result = greatest ? fmax(result, shared[i]) : result + shared[i];
    return result;
}

/* As write_output, after a softmax of each row. One work-group, of at most 64, to a row. */
kernel void write_softmax(global const STORED *restrict in, global TYPE *restrict out, int first, int length, int pitch,
                          float scale, float zero_point, float beta) {
    local float tops[64], totals[64];
    if (get_group_id(0)) return;
    in += get_global_id(1) * pitch;
    out += first + get_global_id(1) * length;
#define FOR_ROW for (int i = get_local_id(0); i < length; i += get_local_size(0))
    float greatest = -INFINITY, sum = 0;
    FOR_ROW greatest = fmax(greatest, beta * LOAD_ALIGNED(1, in + i));
    const float top = reduce(greatest, true, tops);
    FOR_ROW sum += exp(beta * LOAD_ALIGNED(1, in + i) - top);
    const float total = reduce(sum, false, totals);
    FOR_ROW out[i] = to_output(exp(beta * LOAD_ALIGNED(1, in + i) - top) / total, scale, zero_point);
}
