/* sampler check REGISTER_MASK VDSO_FILE
 *   Prints a line of JSON about whether this user may sample here, and copies the kernel's vdso to a file.
 * sampler record FOLDER FILE PERIOD_NS STRIDE LIMIT REGISTER_MASK STACK_POINTER_PLACE COMMAND...
 *   Runs the command, adds its samples to FILE, and ends as the command did. It keeps one sample in STRIDE, and half
 *   as many after each LIMIT that it has kept. FOLDER takes copies of binaries that do not last.
 */
#include "sampler.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void fail(const char *action, const char *what) {
    fprintf(stderr, "ckflow's sampler cannot %s %s: %s\n", action, what, strerror(errno));
    _exit(127);
}

/* The code of calls such as clock_gettime, which the kernel maps into each process. It is in no file. */
static void copy_vdso(const char *path) {
    FILE *maps = fopen("/proc/self/maps", "r"), *copy = fopen(path, "wb");
    if (!copy) fail("write", path);
    unsigned long start, end;
    for (char line[512]; maps && fgets(line, sizeof line, maps);)
        if (strstr(line, " [vdso]\n") && sscanf(line, "%lx-%lx", &start, &end) == 2)
            fwrite((void *)start, end - start, 1, copy);
    if (fclose(copy)) fail("write", path);
}

static int check(uint64_t register_mask, const char *vdso_path) {
    copy_vdso(vdso_path);
    struct sampling sampling = open_events(1000000, register_mask);
    printf("{\"error\":%d,\"word_bytes\":%zu}\n", sampling.error, sizeof(void *));
    return 0;
}

static uint64_t microseconds(struct timeval time) { return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec; }

static void on_child(int number) { (void)number; }

/* The command may be pinned, and the sampler should not take its CPUs from it. */
static void use_any_cpu(void) {
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
}

static int end_as(int status) {
    if (WIFEXITED(status)) return WEXITSTATUS(status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

static int record(char **word) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    srand48(now.tv_nsec ^ getpid());
    /* With one period for all, every short run would be sampled at the same few moments of its life. */
    uint64_t period_ns = (uint64_t)(atof(word[2]) * (0.75 + drand48() / 2));
    uint64_t register_mask = strtoull(word[5], NULL, 10);
    char **command = word + 7;

    start_binaries(word[0]);
    start_records(word[1], register_mask, (unsigned)atoi(word[6]), (uint32_t)atol(word[3]), (uint32_t)atol(word[4]));
    struct sampling sampling = open_events(period_ns, register_mask);
    if ((errno = sampling.error)) fail("open", "the cpu-clock event");

    pid_t child = fork();
    if (child < 0) fail("start", command[0]);
    if (child == 0) {
        execvp(command[0], command);
        fail("run", command[0]);
    }
    use_any_cpu();
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child}, NULL); /* to cut the wait short */
    struct rlimit files;
    if (!getrlimit(RLIMIT_NOFILE, &files)) setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    int status = 0;
    struct rusage usage = {0};
    while (wait4(child, &status, WNOHANG, &usage) != child) {
        wait_for_events();
        read_events();
    }
    read_events();
    end_binaries();
    end_records(period_ns, microseconds(usage.ru_utime), microseconds(usage.ru_stime), sampling);
    return end_as(status);
}

int main(int count, char **word) {
    if (count == 4 && !strcmp(word[1], "check")) return check(strtoull(word[2], NULL, 10), word[3]);
    if (count > 9 && !strcmp(word[1], "record")) return record(word + 2);
    return 2;
}
