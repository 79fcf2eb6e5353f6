/* For PoCL: a sequence of launches as the stages of one, with a work-item for each core. merging.py supplies
 * STAGES, WORKERS, PARAMETERS, SCRATCH_FLOATS, the number of tasks in each stage, and RUN_TASK.
 *
 * Each worker has a share of every stage's tasks. It does its own, then any that the others have not claimed, and
 * only then waits. So it waits only for tasks that a running thread has begun, and one worker alone would do them
 * all: nothing depends on the work-groups running at the same time. */

/* A row of counters for each worker, and one for all. The spare line keeps the rows apart in the cache. */
#define ROW (STAGES + 32)
#define FIRST_TASK(worker, tasks) (((worker) * (tasks) + WORKERS - 1) / WORKERS)

kernel void merged(volatile global int *counters, PARAMETERS) {
    volatile global int *finished = counters + WORKERS * ROW, *departed = finished + 1;
    /* One for all the stages, so that it stays in the cache. The compiler would give each stage's array its own place. */
    float16 scratch[SCRATCH_FLOATS / 16];
    int due = 0;
    for (int stage = 0; stage < STAGES; stage++) {
        const int tasks = task_counts[stage];
        for (int turn = 0; turn < WORKERS; turn++) {
            const int owner = (get_global_id(0) + turn) % WORKERS;
            const int first = FIRST_TASK(owner, tasks), count = FIRST_TASK(owner + 1, tasks) - first;
            volatile global int *claimed = counters + owner * ROW + stage;
            int done = 0;
            while (*claimed < count) {
                const int task = first + atomic_inc(claimed);
                if (task >= first + count) break;
                RUN_TASK(stage, task)
                done++;
            }
            if (done) {
                __sync_synchronize(); /* OpenCL 1.2's own fences do not reach other work-groups */
                atomic_add(finished, done);
            }
        }
        due += tasks;
        while (*finished < due) {
        }
        __sync_synchronize();
    }
    /* The last to leave clears the counters for the next pass. */
    if (atomic_inc(departed) == WORKERS - 1) {
        __sync_synchronize();
        for (int i = 0; i < (WORKERS + 1) * ROW; i++) counters[i] = 0;
    }
}
