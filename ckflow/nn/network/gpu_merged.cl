/* For GPUs: a sequence of launches as the stages of one. Each of their work-groups becomes a task, and the tasks
 * are numbered through all the stages. gpu_merging.py supplies ALL_TASKS, GROUP_ITEMS, END_PARAMETERS, the
 * LOCAL_ARRAYS of the stages, and a STAGE for each in ALL_STAGES.
 *
 * A work-group claims the next task, waits until the earlier stages are finished, and does it. So it waits only for
 * tasks that a running work-group has claimed, and the earliest of those never waits. One work-group alone would do
 * them all: nothing depends on how many the GPU runs at once. */

/* The two counters lie in different cache lines, so that those who wait do not delay those who claim. */
#define CLAIMED (counters)
#define FINISHED (counters + 64)
/* These take seconds, and a stage microseconds. A fault in a stage then fails the launch, and does not hold the GPU. */
#define MOST_READS (1 << 24)

static inline uint claim_task(volatile global uint *counters, local uint *shared, bool has_finished_one) {
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        const uint task = atomic_inc(CLAIMED);
        if (has_finished_one) count_and_release(FINISHED);
        *shared = task;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return *shared;
}

static inline void await_tasks(volatile global uint *counters, uint count) {
    if (get_local_id(0) == 0 && count)
        for (uint reads = 0; read_and_acquire(FINISHED) < count; reads++)
            if (reads == MOST_READS) FAIL_LAUNCH();
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

/* The tasks from `first` to before `end`. Each has `items` work-items, and is work-group number `group` to `call`. */
#define STAGE(first, end, items, call)                                  \
    while (task < (end)) {                                              \
        const uint group = task - (first);                              \
        await_tasks(counters, first);                                   \
        if ((items) == GROUP_ITEMS || get_local_id(0) < (items)) call;  \
        task = claim_task(counters, &memory.task, true);                \
    }

kernel __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1))) void
merged(volatile global uint *counters, global uchar *arena END_PARAMETERS) {
    local union { uint task; LOCAL_ARRAYS } memory;
    uint task = claim_task(counters, &memory.task, false);
    ALL_STAGES
    /* Each work-group claims one task too many. The last to do so clears the counters for the next pass. */
    if (task == ALL_TASKS + get_num_groups(0) - 1) {
        await_tasks(counters, ALL_TASKS);
        if (get_local_id(0) == 0) {
            atomic_xchg(CLAIMED, 0);
            atomic_xchg(FINISHED, 0);
        }
    }
}
