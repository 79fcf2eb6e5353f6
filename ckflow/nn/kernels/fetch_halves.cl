/* Starts to copy eight halves of a row that has `columns`, of which `count` are left. Zeros take the place of the others.
 *
 * `is_shifted` says that some rows start in the middle of 32 bytes, at the source or the target. Those go through the
 * first-level cache: past it, which is otherwise faster, they take up to twice as long. */
INLINE void fetch_halves(local uint4 *to, global const half *from, int count, int columns, bool is_shifted) {
    if (columns % 8 == 0) {
        start_copy(to, from, count > 0, is_shifted);
    } else {
        ushort each[8];
        UNROLL for (int j = 0; j < 8; j++) each[j] = j < count ? ((global const ushort *)from)[j] : 0;
        *to = as_uint4(vload8(0, each));
    }
}
