/* A matrix product for CPUs. One work-item takes a block of C, in slices of up to K0 terms, so that its part of A
 * stays in the second-level cache. It packs each panel of B as it gets there, straight into the first level,
 * and goes down the block with a tile of M0 x N0 sums in registers. */

#define VECTORS (N0 / WIDTH)
/* The floats in a line of the cache. */
#define LINE 16
/* A loop that calls vload_half cannot be unrolled in part. */
#ifdef HALF_STORAGE
#define UNROLL_TWICE
#else
#define UNROLL_TWICE _Pragma("unroll 2")
#endif
#define FOR_SUMS UNROLL for (int i = 0; i < M0; i++) UNROLL for (int v = 0; v < VECTORS; v++) if (v < vectors)

/* `vectors` is a constant at each call, so a narrow last panel wastes nothing. `kept` has the earlier slices' sums. */
INLINE void multiply_panel(const int vectors, const lanes *panel, lanes *kept, global const STORED *a,
                           global const STORED *next, int depth,
                           bool is_first, bool is_last, int top, int bottom, int column, int first_row,
                           OUTPUT_ARGUMENTS(), SIZE_ARGUMENTS) {
    for (int row = top; row < bottom; row += M0, kept += DEEP * M0 * VECTORS) {
        lanes sums[M0][VECTORS];
        global const STORED *lines[M0];
        UNROLL for (int i = 0; i < M0; i++) lines[i] = a + min(row + i, M - 1) * K;
        FOR_SUMS sums[i][v] = is_first ? (lanes)0 : kept[i * VECTORS + v];
        if (is_last) FOR_SUMS PREFETCH(c + (first_row + min(row + i, M - 1)) * N + column + v * WIDTH);
        /* While it multiplies, it asks for the next tile's rows of A, and for a strip of the next panel of B. */
        const int strip = (row - top) / M0;
        for (int line = 0; line < depth; line += LINE) {
            UNROLL for (int i = 0; i < M0; i++) PREFETCH(lines[i] + M0 * K + line);
            if (strip * LINE < N0 + LINE)
                UNROLL for (int k = 0; k < LINE; k++) PREFETCH(next + (line + k) * N + strip * LINE);
            const int end = min(line + LINE, depth);
            UNROLL_TWICE for (int k = line; k < end; k++)
                FOR_SUMS sums[i][v] += LOAD(1, lines[i] + k) * panel[k * VECTORS + v];
        }
        if (!is_last) {
            FOR_SUMS kept[i * VECTORS + v] = sums[i][v];
        } else if (row + M0 <= M && column + vectors * WIDTH <= N) {
            FOR_SUMS finish_whole(sums[i][v], first_row + row + i, column + v * WIDTH, OUTPUT, SIZES);
        } else {
            FINISH_EDGE(sums, vectors, min(M0, M - row), first_row + row, column, 0)
        }
    }
}

kernel void multiply(global const STORED *restrict a, global const STORED *restrict b, OUTPUT_ARGUMENTS(restrict),
                     SIZE_ARGUMENTS, int row_tiles, int column_tiles) {
    const int left = get_global_id(0) * column_tiles * N0, right = min(left + column_tiles * N0, N);
    const int top = get_global_id(1) * row_tiles * M0, bottom = min(top + row_tiles * M0, M), matrix = get_global_id(2);
    const int slice = BLOCKS(K, BLOCKS(K, K0));
    lanes panel[K0 * VECTORS], kept[DEEP ? MAX_KEPT / WIDTH : 1];
    for (int first = 0; first < K && top < M; first += slice) {
        const int depth = min(slice, K - first);
        const bool is_first = DEEP ? !first : true, is_last = DEEP ? first + depth == K : true;
        for (int column = left; column < right; column += N0) {
            global const STORED *from = b + (matrix * K + first) * N + column;
            global const STORED *next = column + N0 < right ? from + N0 : from + depth * N + left - column;
            for (int k = 0; k < depth; k++, from += N) UNROLL for (int v = 0; v < VECTORS; v++) {
                const int count = N - column - v * WIDTH;
                if (count >= WIDTH) panel[k * VECTORS + v] = LOAD(WIDTH, from + v * WIDTH);
                else panel[k * VECTORS + v] = count > 0 ? load_some(from + v * WIDTH, count) : (lanes)0;
            }
            const int needed = BLOCKS(N - column, WIDTH);
#define PANEL(vectors)                                                                        \
    multiply_panel(vectors, panel, kept + DEEP * (column - left) / WIDTH * row_tiles * M0,     \
                   a + matrix * M * K + first, next, depth, is_first, is_last, top, bottom, \
                   column, matrix * M, OUTPUT, SIZES)
            if (VECTORS > 1 && needed == 1) PANEL(1);
            else if (VECTORS > 2 && needed == 2) PANEL(2);
            else if (VECTORS > 3 && needed == 3) PANEL(3);
            else PANEL(VECTORS);
        }
    }
}
