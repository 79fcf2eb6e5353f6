/* Packed operands, laid out so that the multiply reads memory in order.
 * A side is cut into blocks of SIDE x K0, padded with zeros. GROUP neighbouring blocks form a strip that runs
 * along K. Within a block either K or the side varies fastest; interleaving alternates the blocks' lines. */
#define K_BLOCKS BLOCKS(K, K0)
#define PACKED_AT(block, k_block, line, lines, length, group, interleaved)                      \
    (((block) / (group) * K_BLOCKS + (k_block)) * ((group) * (lines) * (length)) +               \
     ((interleaved) ? (line) * (group) + (block) % (group) : (block) % (group) * (lines) + (line)) * (length))

/* Exactly one packed side has K varying fastest. */
#if TRANSPOSE_RHS
#define RHS_LINE(block, k_block, column) PACKED_AT(block, k_block, column, N0, K0, H0, INTERLEAVE_RHS)
#define RHS_AT(block, k_block, k, column) (RHS_LINE(block, k_block, column) + (k))
#define LHS_AT(block, k_block, k, row) (PACKED_AT(block, k_block, row, M0, K0, V0, INTERLEAVE_LHS) + (k))
#else
#define RHS_AT(block, k_block, k, column) (PACKED_AT(block, k_block, k, K0, N0, H0, INTERLEAVE_RHS) + (column))
#define LHS_AT(block, k_block, k, row) (PACKED_AT(block, k_block, k, K0, M0, V0, INTERLEAVE_LHS) + (row))
#endif
#define RHS_SIZE (BLOCKS(BLOCKS(N, N0), H0) * H0 * N0 * K_BLOCKS * K0)
#define LHS_SIZE (BLOCKS(BLOCKS(M, M0), V0) * V0 * M0 * K_BLOCKS * K0)

#ifdef PACKING
kernel void pack_rhs(global const STORED *restrict b, global STORED *restrict packed, SIZE_ARGUMENTS) {
    b += get_global_id(2) * K * N;
    packed += get_global_id(2) * RHS_SIZE;
    FOR_SHARE(first, 1, PACKED_ROWS, K_BLOCKS * K0) FOR_SHARE(block, 0, 1, BLOCKS(N, N0))
        for (int k = first; k < min(first + PACKED_ROWS, K_BLOCKS * K0); k++)
            UNROLL for (int j = 0; j < N0; j += WIDTH) {
                const int column = block * N0 + j, count = k < K ? N - column : 0;
                const lanes values = count >= WIDTH ? LOAD(WIDTH, b + k * N + column) : load_some(b + k * N + column, count);
#if TRANSPOSE_RHS
                REAL each[WIDTH];
                TO_LANES(WIDTH, values, each);
                UNROLL for (int i = 0; i < WIDTH; i++) STORE(1, each[i], packed + RHS_AT(block, k / K0, k % K0, j + i));
#else
                STORE(WIDTH, values, packed + RHS_AT(block, k / K0, k % K0, j));
#endif
            }
}

kernel void pack_lhs(global const STORED *restrict a, global STORED *restrict packed, SIZE_ARGUMENTS) {
    a += get_global_id(2) * M * K;
    packed += get_global_id(2) * LHS_SIZE;
    FOR_SHARE(block, 1, 1, BLOCKS(M, M0)) FOR_SHARE(k, 0, 1, K_BLOCKS * K0)
        UNROLL for (int i = 0; i < M0; i++) {
            const int row = block * M0 + i;
            STORE(1, row < M && k < K ? LOAD(1, a + row * K + k) : (REAL)0, packed + LHS_AT(block, k / K0, k % K0, i));
        }
}
#endif
