/* Perf events for a command and all its children. They are opened on the stopwatch itself, switched off. Each child
 * inherits them, they start when it becomes the command, and its counts are added to the stopwatch's when it ends. */
#include "stopwatch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_COUNTERS = 64 };

static struct counter {
    uint32_t type;
    uint64_t config;
    int file, error;
    bool is_user_only;
} counters[MAX_COUNTERS], *counters_end = counters;

void add_counter(uint32_t type, uint64_t config) {
    if (counters_end < counters + MAX_COUNTERS) *counters_end++ = (struct counter){.type = type, .config = config};
}

static void open_counter(struct counter *counter, bool is_user_only) {
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = counter->type,
        .config = counter->config,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .disabled = 1,
        .inherit = 1,
        .enable_on_exec = 1,
        .exclude_kernel = is_user_only,
        .exclude_hv = is_user_only,
    };
    counter->is_user_only = is_user_only;
    counter->file = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    counter->error = counter->file < 0 ? errno : 0;
    /* PERF_FLAG_FD_CLOEXEC would need Linux 3.14. */
    if (!counter->error) fcntl(counter->file, F_SETFD, FD_CLOEXEC);
}

void start_counters(void) {
    for (struct counter *counter = counters; counter < counters_end; counter++) {
        open_counter(counter, false);
        if (counter->error != EACCES) continue;
        open_counter(counter, true);
        /* Some PMUs, such as the Cortex-A9's, cannot leave out the kernel. What is missing is then the permission. */
        if (counter->error == EOPNOTSUPP || counter->error == EPERM) counter->error = EACCES;
    }
}

void print_counters(void) {
    printf(",\"counters\":[");
    for (struct counter *counter = counters; counter < counters_end; counter++) {
        unsigned long long read_back[3] = {0};
        if (!counter->error) {
            if (read(counter->file, read_back, sizeof read_back) != sizeof read_back) counter->error = EIO;
            close(counter->file);
        }
        printf("%s{\"value\":%llu,\"enabled_ns\":%llu,\"running_ns\":%llu,\"error\":%d,\"is_user_only\":%s}",
               counter > counters ? "," : "", read_back[0], read_back[1], read_back[2], counter->error,
               counter->is_user_only ? "true" : "false");
    }
    putchar(']');
}
