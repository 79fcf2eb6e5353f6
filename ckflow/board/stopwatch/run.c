/* Runs a command some times, stopping at a failure, and prints a line of JSON about each run.
 *   --repeat N  --timeout SECONDS  --budget SECONDS (start no further run after this long)
 *   --lock PATH HOLDER_PID  --cpus 0,1,...  --gauge PATH FACTOR_PATH WRAPS_AT PERIOD
 *   --counter TYPE CONFIG (a perf event)  --observe (note the files that the first run uses)
 *   --root-reader SCRIPT (reads the gauges that this user may not; see gauges.c)
 *   --gpu-reader PATH (gives the gauges of NVIDIA's GPUs; see nvml.c)
 *   --duration SECONDS (run after run for this long, with the gauges read by the moment; see moments.c)
 *   --keeps-going (start the command once: it works for the duration, and reports on that)
 *   --quiet (leave out what a run printed, unless it failed)  --stop-file PATH (end as soon as this exists)
 */
#include "stopwatch.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEPT = 1 << 20, MAX_RESULT = 16 << 20 };
/* No further run starts after this much output and results, because the host holds all of it at once. */
enum { MAX_PRINTED = 4 << 20 };
/* Observing takes time, so an observed run gets this much more for each stop, up to four times its limit in all. */
static const double STOP_S = 200e-6;
static const double HOLDER_CHECK_S = 0.1;
/* Run after run, no gauge is read this early in a run, which could be over before the reading is.
 * Nor, in any run, is the holder checked.
 * And the machine's own counts, which are slow to read, are read only this often. */
static const double UNDISTURBED_S = 0.01, MACHINE_PERIOD_S = 0.1;

static double timeout_s = 1e9;
static const char *duration, *stop_path, *lock_path;
static bool is_observed, keeps_going, is_quiet;
static size_t printed;
static pid_t holder;
static cpu_set_t cpus;
static volatile sig_atomic_t told_to_stop;

/* The first KEPT bytes of the output, and at least the last KEPT. There is no text until something is printed. */
static struct {
    char *text;
    size_t length;
    bool cut;
} output;

/* Memory that is unmapped before the next fork, or it would count towards the program's peak. */
static char *borrow(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) fail("allocate", "memory");
    return memory;
}

static bool read_output(int from) {
    if (!output.text) {
        char first;
        if (read(from, &first, 1) != 1) return false;
        output.text = borrow(3 * KEPT);
        output.text[output.length++] = first;
        return true;
    }
    if (output.length == 3 * KEPT) {
        memmove(output.text + KEPT, output.text + 2 * KEPT, KEPT);
        output.length = 2 * KEPT;
        output.cut = true;
    }
    ssize_t count = read(from, output.text + output.length, 3 * KEPT - output.length);
    if (count > 0) output.length += (size_t)count;
    return count > 0;
}

static void print_result(const char *path) {
    FILE *file = path ? fopen(path, "rb") : NULL;
    if (!file) return;
    char *bytes = borrow(MAX_RESULT + 1);
    size_t count = fread(bytes, 1, MAX_RESULT + 1, file);
    printed += count;
    if (count > MAX_RESULT) printf(",\"result_too_large\":true");
    else print_hex("result", bytes, count);
    munmap(bytes, MAX_RESULT + 1);
    fclose(file);
}

static void on_signal(int number) { told_to_stop |= number != SIGCHLD; }

static __attribute__((noreturn)) void become(char **command, int log, const sigset_t *mask) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log, 1);
    dup2(log, 2);
    if (keeps_going) hand_over_reports();
    sigprocmask(SIG_SETMASK, mask, NULL);
    if (CPU_COUNT(&cpus) && sched_setaffinity(0, sizeof cpus, &cpus)) fail("pin to", "the cluster's CPUs");
    if (is_observed) become_observed();
    execvp(command[0], command);
    fail("run", command[0]);
}

static double later(double one, double other) { return one > other ? one : other; }

static double seconds(struct timeval time) { return (double)time.tv_sec + (double)time.tv_usec * 1e-6; }

/* The CPU time that the whole machine has used, or that a hypervisor took from it. */
static double busy_s(void) {
    double user, nice, system, stolen;
    FILE *file = fopen("/proc/stat", "r");
    if (!file) return 0;
    int read = fscanf(file, "cpu %lf %lf %lf %*f %*f %*f %*f %lf", &user, &nice, &system, &stolen);
    fclose(file);
    return read == 4 ? (user + nice + system + stolen) / (double)sysconf(_SC_CLK_TCK) : 0;
}

/* The pages that the whole machine has swapped, and has read again after evicting them. -1 if it does not say. */
struct paging {
    long long in, out, refaulted;
};

static struct paging read_paging(void) {
    struct paging pages = {0, 0, -1};
    FILE *file = fopen("/proc/vmstat", "r");
    if (!file) return pages;
    char name[64];
    for (long long count; fscanf(file, "%63s %lld", name, &count) == 2;) {
        if (!strcmp(name, "pswpin")) pages.in = count;
        if (!strcmp(name, "pswpout")) pages.out = count;
        /* Linux 5.9 gave it the longer name. */
        if (!strcmp(name, "workingset_refault") || !strcmp(name, "workingset_refault_file")) pages.refaulted = count;
    }
    fclose(file);
    return pages;
}

/* The whole machine's counts, as they were last read. */
static struct {
    struct paging paging;
    double busy_s, time;
} machine;

static void read_machine(void) {
    machine.paging = read_paging();
    machine.busy_s = busy_s();
    machine.time = now_s();
}

/* Prints how far they have risen. */
static void print_machine(void) {
    struct paging before = machine.paging;
    double busy_before = machine.busy_s;
    read_machine();
    struct paging after = machine.paging;
    long long page = sysconf(_SC_PAGESIZE);
    printf(",\"busy_s\":%.3f", machine.busy_s - busy_before);
    printf(",\"swapped_in_bytes\":%lld", page * (after.in - before.in));
    printf(",\"swapped_out_bytes\":%lld", page * (after.out - before.out));
    if (before.refaulted >= 0) printf(",\"refaulted_bytes\":%lld", page * (after.refaulted - before.refaulted));
}

static double time_allowed_s(void) {
    double extra_s = (double)observed_stops() * STOP_S;
    return timeout_s + (extra_s < 3 * timeout_s ? extra_s : 3 * timeout_s);
}

/* When `is_abandoned` is next due. */
static double holder_check;

static bool is_abandoned(double time) {
    holder_check = time + HOLDER_CHECK_S;
    return (holder && !is_held_by(holder)) || (stop_path && access(stop_path, F_OK) == 0);
}

/* Samples what is due during a run, and returns when the next thing is. */
static double sample(double time, double start) {
    if (!duration) return sample_gauges(time, false);
    if (!keeps_going && time < start + UNDISTURBED_S) return later(next_sample(), start + UNDISTURBED_S);
    return sample_moment(time);
}

static bool run_once(char **command, const sigset_t *mask, double called) {
    const char *result_path = getenv("CKFLOW_RESULT");
    if (result_path) unlink(result_path);
    int log[2], status = 0;
    if (pipe2(log, O_CLOEXEC)) fail("make", "a pipe");
    fcntl(log[0], F_SETFL, O_NONBLOCK);
    int reports = keeps_going ? open_reports(duration) : -1;

    output.length = output.cut = 0;
    if (is_observed) start_notes();
    if (!duration) before_gpu_run(false);
    if (!duration) read_machine();
    start_counters();
    if (!duration) start_gauges(now_s());

    double start = now_s(), time = start;
    pid_t child = fork();
    if (child < 0) fail("start", command[0]);
    if (child == 0) become(command, log[1], mask);

    /* log[1] stays open here, or the pipe's end would wake this process while the command is still ending. */
    struct pollfd watched[] = {{.fd = log[0], .events = POLLIN}, {.fd = reports, .events = POLLIN}};
    struct rusage usage = {0};
    bool timed_out = false, abandoned = false;
    while (wait4(child, &status, WNOHANG, &usage) != child) {
        time = now_s();
        if (time >= holder_check && time >= start + UNDISTURBED_S) abandoned = is_abandoned(time);
        double deadline = (keeps_going ? limit_counts_from(start, atof(duration)) : start) + time_allowed_s();
        timed_out = time >= deadline;
        if (timed_out || abandoned || told_to_stop) break;
        double wake = sample(time, start);
        double check = later(holder_check, start + UNDISTURBED_S);
        if (check < wake) wake = check;
        if (deadline < wake) wake = deadline;
        struct timespec wait = {.tv_nsec = (long)((wake - time) * 1e9)};
        if (ppoll(watched, 2, &wait, mask) <= 0) continue;
        if (watched[0].revents) read_output(log[0]);
        if (watched[1].revents) read_reports();
    }
    time = now_s();
    if (!duration) sample_gauges(time, true);
    kill(-child, SIGKILL);
    end_descendants();
    if (abandoned || told_to_stop) exit(3);
    while (read_output(log[0])) continue;
    close(log[0]);
    close(log[1]);
    while (keeps_going && read_reports()) continue;
    bool has_failed = timed_out || status != 0;
    if (keeps_going && !has_failed) end_reports(); /* a failure may have cut the line */
    if (is_quiet && !has_failed) output.length = output.cut = 0;

    printf("\nckflow-run {\"user_s\":%.6f,", seconds(usage.ru_utime));
    printf("\"wall_s\":%.7f,\"cpu_s\":%.6f,\"peak_kb\":%ld,\"code\":%d,\"signal\":%d", time - start,
           seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss,
           WIFEXITED(status) ? WEXITSTATUS(status) : 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    printf(",\"timed_out\":%s,\"log_is_cut\":%s", timed_out ? "true" : "false", output.cut ? "true" : "false");
    printf(",\"start_s\":%.6f", start - called);
    printf(",\"major_faults\":%ld,\"disk_read_bytes\":%lld", usage.ru_majflt, 512LL * usage.ru_inblock);
    if (!duration || time >= machine.time + MACHINE_PERIOD_S) print_machine();
    print_hex("log", output.text, output.length);
    printed += output.length;
    if (output.text) munmap(output.text, 3 * KEPT);
    output.text = NULL;
    print_result(result_path);
    if (!duration) finish_gpu_gauges(time);
    if (!duration) print_gauges();
    print_counters();
    print_notes();
    is_observed = false;
    puts("}");
    if (!duration) fflush(stdout);
    return !has_failed;
}

static int run_for_duration(char **command, const sigset_t *mask, double called) {
    before_gpu_run(true);
    read_machine();
    double time = now_s(), duration_s = atof(duration);
    start_moments(time);
    if (!keeps_going) begin_work(time);
    while (time < holder_check || !is_abandoned(time)) {
        bool has_worked = run_once(command, mask, called);
        time = now_s();
        if (!has_worked || keeps_going || worked_s(time) >= duration_s) {
            finish_gpu_gauges(time);
            end_moment(time);
            return 0;
        }
        if (time >= next_sample()) sample_moment(time);
    }
    return 3;
}

static int run_repeatedly(char **command, const sigset_t *mask, double called, long repeat, double budget_s) {
    double end = now_s() + budget_s;
    do {
        if (is_abandoned(now_s())) return 3;
    } while (run_once(command, mask, called) && --repeat > 0 && now_s() < end && printed < MAX_PRINTED);
    return 0;
}

int run(char **word) {
    long repeat = 1;
    double budget_s = 1e9, called = now_s();
    for (; *word && strcmp(*word, "--"); word++) {
#define OPTION(name, values) (!strcmp(*word, name) && (word += values))
        if (OPTION("--repeat", 1)) repeat = atol(*word);
        else if (OPTION("--timeout", 1)) timeout_s = atof(*word);
        else if (OPTION("--budget", 1)) budget_s = atof(*word);
        else if (OPTION("--duration", 1)) duration = *word;
        else if (OPTION("--keeps-going", 0)) keeps_going = true;
        else if (OPTION("--quiet", 0)) is_quiet = true;
        else if (OPTION("--stop-file", 1)) stop_path = *word;
        else if (OPTION("--lock", 2)) occupy(lock_path = word[-1]), holder = atoi(*word);
        else if (OPTION("--observe", 0)) is_observed = true;
        else if (OPTION("--counter", 2)) add_counter((uint32_t)atol(word[-1]), strtoull(*word, NULL, 10));
        else if (OPTION("--root-reader", 1)) start_root_reader(*word);
        else if (OPTION("--gpu-reader", 1)) start_gpu_reader(*word);
        else if (OPTION("--gauge", 4)) add_gauge(word[-3], word[-2], atof(word[-1]), atof(*word));
        else if (OPTION("--cpus", 1))
            for (char *cpu = strtok(*word, ","); cpu; cpu = strtok(NULL, ",")) CPU_SET(atoi(cpu), &cpus);
        else return 2;
    }
    if (!*word || !word[1] || (keeps_going && !duration)) return 2;

    /* Signals arrive only inside ppoll, so the program's end is never missed between a check and the wait. */
    sigset_t blocked, usual;
    sigemptyset(&blocked);
    const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        sigaddset(&blocked, numbers[i]);
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
    sigprocmask(SIG_BLOCK, &blocked, &usual);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (holder) mark_job(lock_path);

    int code = duration ? run_for_duration(word + 1, &usual, called)
                        : run_repeatedly(word + 1, &usual, called, repeat, budget_s);
    /* On this code the host drops all the runs, so one check after the last is enough. */
    return holder && !was_held_throughout(holder) ? 3 : code;
}
