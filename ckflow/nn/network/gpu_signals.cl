/* What gpu_merged.cl needs beyond OpenCL 1.2, as NVIDIA's inline PTX. */

/* Adds one to a counter. Whoever reads the new count sees what this work-group stored before its last barrier. */
static inline void count_and_release(volatile global uint *counter) {
    __asm__ volatile("red.release.gpu.global.add.u32 [%0], 1;" :: "l"((ulong)counter) : "memory");
}

static inline uint read_and_acquire(volatile global uint *counter) {
    uint count;
    __asm__ volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"((ulong)counter) : "memory");
    return count;
}

/* A barrier for the first `items` of the work-group, which are whole warps. */
#define BARRIER_OF(items) __asm__ volatile("bar.sync 1, %0;" :: "n"(items) : "memory")

#define FAIL_LAUNCH() __asm__ volatile("trap;")
