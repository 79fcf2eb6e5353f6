/* In a file of its own, because _GNU_SOURCE makes other calls need a new C library. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* Linux often leaves PoCL's threads on one core, which halves its speed at random. PoCL can pin thread i to CPU i,
 * but that would escape a mask that the user set. */
void spread_cpu_threads(void) {
    cpu_set_t allowed;
    long cpus = sysconf(_SC_NPROCESSORS_CONF);
    if (!sched_getaffinity(0, sizeof allowed, &allowed) && CPU_COUNT(&allowed) == cpus) setenv("POCL_AFFINITY", "1", 0);
}
