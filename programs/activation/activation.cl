/* out = FUNCTION(in). A work-group takes a stretch of VECTORS vectors to each of its items, side by side. */
#define relu(x) ((x) < (REAL)0 ? (REAL)0 : (x))
#define relu6(x) ((x) < (REAL)0 ? (REAL)0 : (x) > (REAL)6 ? (REAL)6 : (x))
#define leaky_relu(x) ((x) < (REAL)0 ? (REAL)0.1f * (x) : (x))
#define logistic(x) ((REAL)1 / ((REAL)1 + exp(-(x))))

kernel void activate(global const STORED *restrict in, global STORED *restrict out, int count) {
    const int whole = count / WIDTH, step = get_local_size(0);
    int at = get_group_id(0) * step * VECTORS + get_local_id(0);
#if VECTORS <= 8
    /* Loading all before storing any keeps more of a GPU's loads in flight. */
    VECTOR(WIDTH) x[VECTORS];
    UNROLL for (int i = 0; i < VECTORS; i++) if (at + i * step < whole) x[i] = LOAD_ALIGNED(WIDTH, in + (at + i * step) * WIDTH);
    UNROLL for (int i = 0; i < VECTORS; i++)
        if (at + i * step < whole) STORE_ALIGNED(WIDTH, FUNCTION(x[i]), out + (at + i * step) * WIDTH);
#else
    for (const int end = min(at + step * VECTORS, whole); at < end; at += step) {
        const VECTOR(WIDTH) x = LOAD_ALIGNED(WIDTH, in + at * WIDTH);
        STORE_ALIGNED(WIDTH, FUNCTION(x), out + at * WIDTH);
    }
#endif
    if (get_global_id(0) == 0)
        for (int i = whole * WIDTH; i < count; i++) {
            const REAL last = LOAD_ALIGNED(1, in + i);
            STORE_ALIGNED(1, FUNCTION(last), out + i);
        }
}
