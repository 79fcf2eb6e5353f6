#include "stopwatch.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_GAUGES = 1024 };
/* Below absolute zero, as Linux marks it. */
static const double NO_TEMPERATURE = -274000;

static struct gauge {
    const char *path, *factor_path; /* a value is one file's number, times the other's if there is one */
    double wraps_at, period_s;
    bool broken;
    double time, first, last, least, most, integral, rise;
} gauges[MAX_GAUGES], *gauges_end = gauges;

void add_gauge(const char *path, const char *factor_path, double wraps_at, double period_s) {
    if (gauges_end < gauges + MAX_GAUGES)
        *gauges_end++ = (struct gauge){
            .path = path, .factor_path = factor_path, .wraps_at = wraps_at, .period_s = period_s};
}

/* A socket to a script that runs as root and answers each path with a line, or -1. It ends when the socket closes. */
static int root_reader = -1;

static void ask_root_reader(const char *path, char *text, size_t size) {
    if (send(root_reader, path, strlen(path), MSG_NOSIGNAL) >= 0 && send(root_reader, "\n", 1, MSG_NOSIGNAL) == 1) {
        size_t length = 0;
        ssize_t count;
        while ((count = read(root_reader, text + length, size - 1 - length)) > 0) {
            length += (size_t)count;
            if (text[length - 1] == '\n') return;
        }
    }
    /* A late answer would be taken for the next file's. */
    close(root_reader);
    root_reader = -1;
    text[0] = 0;
}

int start_helper(const int ends[2], const char *const *words) {
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    pid_t child = fork();
    if (child < 0) fail("start", "the reader of sensors");
    if (child == 0) {
        if (fork()) _exit(0);
        dup2(ends[1], 0);
        dup2(ends[1], 1);
        dup2(open("/dev/null", O_WRONLY), 2);
        execvp(words[0], (char *const *)words);
        _exit(127);
    }
    waitpid(child, NULL, 0);
    close(ends[1]);
    return ends[0];
}

void start_root_reader(const char *script) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) fail("make", "a socket");
    root_reader = start_helper(ends, (const char *[]){"sh", "-c", script, NULL});
    struct timeval patience = {.tv_sec = 10};
    setsockopt(root_reader, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    /* Wait for it here, so that its start is no part of the first run. */
    char text[64] = {0};
    ask_root_reader("/dev/null", text, sizeof text);
}

static double read_number(const char *path) {
    char text[64] = {0}, *end;
    int file = open(path, O_RDONLY);
    if (file >= 0) {
        if (read(file, text, sizeof text - 1) < 0) text[0] = 0;
        close(file);
    } else if (errno == EACCES && root_reader >= 0) {
        ask_root_reader(path, text, sizeof text);
    }
    double number = strtod(text, &end);
    if (end > text) return number;
    /* A thermal zone gives no answer while its engine is off, and may well give one later in the run. */
    const char *name = strrchr(path, '/');
    return file >= 0 && name && !strcmp(name, "/temp") ? NO_TEMPERATURE : NAN;
}

static bool is_of_gpu(const struct gauge *gauge) { return !strncmp(gauge->path, "nvml:", 5); }

static double read_gauge(const struct gauge *gauge, double time) {
    if (is_of_gpu(gauge)) return read_gpu_gauge(gauge->path + 5, time);
    return read_number(gauge->path) * (*gauge->factor_path ? read_number(gauge->factor_path) : 1);
}

static void start_reading(struct gauge *gauge, double value, double time) {
    gauge->first = gauge->last = gauge->least = gauge->most = value;
    gauge->broken = !isfinite(value);
    gauge->integral = gauge->rise = 0;
    gauge->time = time;
}

void start_gauges(double time) {
    listen_to_gpus();
    for (struct gauge *gauge = gauges; gauge < gauges_end; gauge++) start_reading(gauge, read_gauge(gauge, time), time);
}

void continue_gauges(double time) {
    for (struct gauge *gauge = gauges; gauge < gauges_end; gauge++)
        start_reading(gauge, gauge->broken ? read_gauge(gauge, time) : gauge->last, time);
}

static void sample(struct gauge *gauge, double time, bool is_last) {
    double value = read_gauge(gauge, time);
    if (!isfinite(value)) {
        gauge->broken |= is_last; /* without its last reading, its totals would be short */
        return;
    }
    gauge->integral += (value + gauge->last) / 2 * (time - gauge->time);
    gauge->rise += value - gauge->last + (value < gauge->last ? gauge->wraps_at : 0);
    if (value < gauge->least) gauge->least = value;
    if (value > gauge->most) gauge->most = value;
    gauge->last = value;
    gauge->time = time;
}

double sample_gauges(double time, bool all) {
    double next = INFINITY;
    listen_to_gpus();
    for (struct gauge *gauge = gauges; gauge < gauges_end; gauge++) {
        if (gauge->broken) continue;
        if (all || time >= gauge->time + gauge->period_s) sample(gauge, time, all);
        double due = gauge->time + gauge->period_s;
        if (due <= time) due = time + gauge->period_s;
        if (due < next) next = due;
    }
    return next;
}

void finish_gpu_gauges(double time) {
    if (!after_gpu_run()) return;
    for (struct gauge *gauge = gauges; gauge < gauges_end; gauge++)
        if (is_of_gpu(gauge)) sample(gauge, time, true);
}

void print_gauges(void) {
    printf(",\"gauges\":[");
    for (const struct gauge *g = gauges; g < gauges_end; g++) {
        if (g > gauges) putchar(',');
        if (g->broken) printf("null");
        else
            printf("{\"first\":%.15g,\"last\":%.15g,\"least\":%.15g,\"most\":%.15g,\"integral\":%.15g,\"rise\":%.15g}",
                   g->first, g->last, g->least, g->most, g->integral, g->rise);
    }
    putchar(']');
}
