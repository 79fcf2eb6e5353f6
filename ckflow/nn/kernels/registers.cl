/* A matrix product in which each work-item keeps a tile of M0 x N0 sums in registers, K0 terms at a time.
 * It uses no local memory, so it suits CPUs and mobile GPUs. Either operand may have been packed. */
#define VECTORS (N0 / WIDTH)

/* Adds the terms of one block of K. Only a block that is not `whole` checks for the end of K. */
INLINE void accumulate(lanes sums[M0][VECTORS], global const STORED *a, const int a_rows[M0], int row_block,
                       global const STORED *b, int column_block, int column, int k_block, bool whole, SIZE_ARGUMENTS) {
    const int first = k_block * K0;
    REAL left[M0][K0];
    UNROLL for (int i = 0; i < M0; i++) {
        if (PACKED_LHS ? TRANSPOSE_RHS : whole) {
            TO_LANES(K0, LOAD(K0, a + (PACKED_LHS ? LHS_AT(row_block, k_block, 0, i) : a_rows[i] + first)), left[i]);
        } else {
            UNROLL for (int k = 0; k < K0; k++)
                left[i][k] = PACKED_LHS      ? LOAD(1, a + LHS_AT(row_block, k_block, k, i))
                             : first + k < K ? LOAD(1, a + a_rows[i] + first + k)
                                             : 0;
        }
    }
#if PACKED_RHS && TRANSPOSE_RHS
    REAL columns[N0][K0];
    UNROLL for (int j = 0; j < N0; j++) TO_LANES(K0, LOAD(K0, b + RHS_LINE(column_block, k_block, j)), columns[j]);
#endif
    UNROLL for (int k = 0; k < K0; k++) {
        lanes right[VECTORS];
        UNROLL for (int v = 0; v < VECTORS; v++) {
#if PACKED_RHS && TRANSPOSE_RHS
            REAL each[WIDTH];
            UNROLL for (int j = 0; j < WIDTH; j++) each[j] = columns[v * WIDTH + j][k];
            right[v] = FROM_LANES(WIDTH, each);
#elif PACKED_RHS
            global const STORED *at = b + RHS_AT(column_block, k_block, k, v * WIDTH);
            right[v] = WIDTH == 3 ? LOAD(WIDTH, at) : LOAD_ALIGNED(WIDTH, at);
#else
            global const STORED *at = b + (first + k) * N + column + v * WIDTH;
            right[v] = !whole && first + k >= K ? (lanes)0 : NARROW ? load_some(at, N - v * WIDTH) : LOAD_ROW(WIDTH, at);
#endif
        }
        UNROLL for (int i = 0; i < M0; i++)
            UNROLL for (int v = 0; v < VECTORS; v++) sums[i][v] += left[i][k] * right[v];
    }
}

kernel void multiply(global const STORED *restrict a, global const STORED *restrict b, OUTPUT_ARGUMENTS(restrict),
                     SIZE_ARGUMENTS, int row_tiles) {
    const int column_block = get_global_id(0), first_column = column_block * N0, matrix = get_global_id(2);
    if (first_column >= N) return;
    a += matrix * (PACKED_LHS ? LHS_SIZE : M * K);
    b += matrix * (PACKED_RHS ? RHS_SIZE : K * N);
    /* Without padding to read, the last tile moves left and overlaps its neighbour. */
    const int column = PACKED_RHS || NARROW ? first_column : min(first_column, N - N0);

    /* A CPU's work-item goes down several tiles, while its columns of B are in the cache. */
    const int first_block = get_global_id(1) * row_tiles, end_block = min(first_block + row_tiles, BLOCKS(M, M0));
    for (int row_block = first_block; row_block < end_block; row_block++) {
        lanes sums[M0][VECTORS];
        int a_rows[M0];
        UNROLL for (int i = 0; i < M0; i++) {
            a_rows[i] = min(row_block * M0 + i, M - 1) * K;
            UNROLL for (int v = 0; v < VECTORS; v++) sums[i][v] = 0;
        }
        for (int k_block = 0; k_block < K / K0; k_block++) {
#if IS_NATIVE && PACKED_RHS && !TRANSPOSE_RHS && H0 == 1
            /* Each tile asks for its share of the next panel of B, which comes from memory. */
            PREFETCH(b + RHS_AT(column_block + 1, 0, 0, 0) + (row_block % VECTORS * K + k_block * K0) * WIDTH);
#endif
            accumulate(sums, a, a_rows, row_block, b, column_block, column, k_block, true, SIZES);
        }
        if (K % K0) accumulate(sums, a, a_rows, row_block, b, column_block, column, K / K0, false, SIZES);

#if IS_NATIVE && !ALIGNED_N
        FINISH_EDGE(sums, VECTORS, min(M0, M - row_block * M0), matrix * M + row_block * M0, column, first_column)
#else
        UNROLL for (int i = 0; i < M0; i++)
            if (row_block * M0 + i < M)
                UNROLL for (int v = 0; v < VECTORS; v++)
                    finish(sums[i][v], matrix * M + row_block * M0 + i, column + v * WIDTH, first_column, OUTPUT, SIZES);
#endif
    }
}
