/* The cpu-clock event, which needs no PMU. It is opened on the sampler itself, switched off. The child inherits it, and
 * it starts when that becomes the command. An inherited event can only be read through one ring for each CPU.
 * What an old kernel refuses is done without. */
#include "sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MAX_CPUS = 1024, MAX_PARENTS = 64, WAIT_MS = 5 };
/* A larger ring outlasts a longer wait for a CPU. By default, any user may lock the usual size for each CPU. */
enum { LARGEST_RING = 4 << 20, USUAL_RING = 512 << 10, SMALLEST_RING = 64 << 10, ALL_RINGS = 16 << 20 };

static struct pollfd events[MAX_CPUS];
static struct perf_event_mmap_page *rings[MAX_CPUS];
static unsigned count;
static size_t page_bytes, ring_bytes;
static struct sampling sampling = {.sees_kernel = true, .has_stacks = true, .has_clock = true};

static int open_event(int cpu, uint64_t period_ns, uint64_t register_mask) {
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .disabled = 1,
        .inherit = 1,
        .enable_on_exec = 1,
        .exclude_kernel = !sampling.sees_kernel,
        .mmap = 1,
        .comm = 1,
        .task = 1,
        .sample_id_all = 1,
        .watermark = 1,
        .wakeup_watermark = USUAL_RING / 4,
    };
    if (sampling.has_stacks) {
        event.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        event.sample_regs_user = register_mask;
        event.sample_stack_user = STACK_BYTES;
    }
#ifdef PERF_ATTR_SIZE_VER5
    event.use_clockid = sampling.has_clock;
    event.clockid = sampling.has_clock ? CLOCK_MONOTONIC : 0;
#else
    sampling.has_clock = false;
#endif
    int file = (int)syscall(SYS_perf_event_open, &event, 0, cpu, -1, 0);
    if (file >= 0) fcntl(file, F_SETFD, FD_CLOEXEC);
    return file;
}

/* Asks for less, if that could mend the error. The choice of clock needs Linux 4.1, and registers came before. */
static bool ask_for_less(int error) {
    bool *wish = sampling.has_clock ? &sampling.has_clock : &sampling.has_stacks;
    if (error == EACCES || error == EPERM) wish = &sampling.sees_kernel;
    if (!*wish) return false;
    *wish = false;
    return true;
}

static bool map_rings(void) {
    for (unsigned ring = 0; ring < count; ring++) {
        rings[ring] = mmap(NULL, page_bytes + ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, events[ring].fd, 0);
        if (rings[ring] != MAP_FAILED) continue;
        while (ring--) munmap(rings[ring], page_bytes + ring_bytes);
        return false;
    }
    return true;
}

/* The last CPU that could come on line. The C library's count may leave out those that are off. */
static int last_cpu(void) {
    int last = (int)sysconf(_SC_NPROCESSORS_CONF) - 1;
    FILE *file = fopen("/sys/devices/system/cpu/possible", "re");
    if (!file) return last;
    while (fscanf(file, "%d%*c", &last) == 1) continue;
    fclose(file);
    return last;
}

struct sampling open_events(uint64_t period_ns, uint64_t register_mask) {
    sampling.has_stacks = register_mask != 0;
    for (int cpu = 0, last = last_cpu(); cpu <= last && count < MAX_CPUS; cpu++) {
        int file;
        do file = open_event(cpu, period_ns, register_mask);
        while (file < 0 && errno != ENODEV && !count && ask_for_less(errno));
        if (file >= 0) events[count++] = (struct pollfd){.fd = file, .events = POLLIN};
        else if (errno != ENODEV) return (struct sampling){.error = errno}; /* ENODEV is a CPU that is off */
    }
    if (!count) return (struct sampling){.error = ENODEV};

    page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    for (ring_bytes = LARGEST_RING; ring_bytes >= SMALLEST_RING; ring_bytes /= 2)
        if ((ring_bytes <= USUAL_RING || ring_bytes <= ALL_RINGS / count) && map_rings()) return sampling;
    return (struct sampling){.error = ENOMEM};
}

/* At a switch between a task and a child with the same events, the kernel saves work by swapping their events. A short
 * thread then ends with its parent's unfinished period, and the parent may never finish one. An event that is not
 * inherited makes the two differ. It is never switched on, and only the latest parents keep theirs. */
void keep_period(uint32_t parent) {
    static struct {
        uint32_t task;
        int file;
    } parents[MAX_PARENTS];
    static unsigned next;
    for (unsigned place = 0; place < MAX_PARENTS; place++)
        if (parents[place].task == parent) return;
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .disabled = 1,
        .exclude_kernel = 1,
    };
    int file = (int)syscall(SYS_perf_event_open, &event, parent, -1, -1, 0);
    if (file < 0) return; /* it has ended */
    if (parents[next].task) close(parents[next].file);
    parents[next].task = parent;
    parents[next].file = file;
    next = (next + 1) % MAX_PARENTS;
}

void wait_for_events(void) { poll(events, count, WAIT_MS); }

static void read_ring(unsigned ring) {
    static uint64_t joined[(UINT16_MAX + 1) / sizeof(uint64_t)];
    const char *data = (const char *)rings[ring] + page_bytes;
    uint64_t head = __atomic_load_n(&rings[ring]->data_head, __ATOMIC_ACQUIRE), tail = rings[ring]->data_tail;
    while (tail != head) {
        size_t start = tail & (ring_bytes - 1), before_end = ring_bytes - start;
        const void *event = data + start;
        size_t size = ((const struct perf_event_header *)event)->size;
        if (size > before_end) {
            memcpy(joined, event, before_end);
            memcpy((char *)joined + before_end, data, size - before_end);
            event = joined;
        }
        take_event(event, sampling);
        tail += size;
        __atomic_store_n(&rings[ring]->data_tail, tail, __ATOMIC_RELEASE);
    }
}

void read_events(void) {
    for (unsigned ring = 0; ring < count; ring++) read_ring(ring);
}
