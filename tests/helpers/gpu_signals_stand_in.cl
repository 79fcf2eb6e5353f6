/* Stands in for ckflow/nn/network/gpu_signals.cl on a simulator, whose memory has no caches. */
static inline void count_and_release(volatile global uint *counter) { atomic_inc(counter); }
static inline uint read_and_acquire(volatile global uint *counter) { return atomic_add(counter, 0); }

/* Only for stages that fill the work-group. */
static inline void barrier_of_all(void) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }
#define BARRIER_OF(items) barrier_of_all()

/* The store is out of bounds, which the simulator reports. */
#define FAIL_LAUNCH() (*(volatile global uint *)0 = 0)
