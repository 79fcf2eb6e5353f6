/* Copies a buffer to its place in the arena. Every tensor has elements of two or four bytes. */
kernel void place(global const ushort *restrict buffer, global ushort *restrict arena, uint first, uint count) {
    const uint i = get_global_id(0);
    if (i < count) arena[first + i] = buffer[i];
}
