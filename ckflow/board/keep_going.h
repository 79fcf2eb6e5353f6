/* For a program that keeps going within one process under `ckflow run --duration`. docs/sustained.md has the protocol.
 * It is C11 and C++, needs only POSIX, and may be copied into any program. Call it from one thread.
 *
 *   Moments moments;
 *   if (moments_start(&moments)) {
 *       do {
 *           double ms = timed_work();
 *           moments_add_time(&moments, "time_ms", ms, 1);
 *           moments_add_rate(&moments, "frames_per_s", 1, ms);
 *       } while (moments_keep_going(&moments, 1));
 *   }
 */
#ifndef KEEP_GOING_H
#define KEEP_GOING_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOMENTS_MS = 100, MOMENTS_MAX_METRICS = 16, MOMENTS_MAX_NAME = 100, THINNED_MAX = 2048 };

/* A metric's figure over a moment is one sum over another, so a rate is all its work over all its time. */
typedef struct {
    const char *name;
    double numerator, denominator;
} MomentsMetric;

typedef struct {
    int fd, metric_count;
    double end_ms, next_line_ms;
    /* The pieces of work since the last line. */
    uint64_t count;
    MomentsMetric metrics[MOMENTS_MAX_METRICS];
} Moments;

static inline double moments_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* _exit(), because a library's destructors may hang or crash while its threads are alive. */
static inline void moments_fail(const char *reason) {
    fprintf(stderr, "cannot keep going: %s\n", reason);
    _exit(1);
}

static inline void moments_write(const Moments *moments, const char *line, size_t length) {
    ssize_t written;
    do written = write(moments->fd, line, length);
    while (written < 0 && errno == EINTR);
    if (written != (ssize_t)length) moments_fail("CKFLOW_MOMENTS_FD cannot be written to");
}

/* Whether this process was asked to keep going. */
static inline bool moments_are_wanted(void) { return getenv("CKFLOW_DURATION_S") && getenv("CKFLOW_MOMENTS_FD"); }

/* Start the duration, once loading and warming up are over. False in a run without one. */
static inline bool moments_start(Moments *moments) {
    memset(moments, 0, sizeof *moments);
    if (!moments_are_wanted()) return false;
    char *rest;
    double duration_s = strtod(getenv("CKFLOW_DURATION_S"), &rest);
    if (*rest || !(duration_s > 0)) moments_fail("CKFLOW_DURATION_S is not a positive number");
    const char *fd = getenv("CKFLOW_MOMENTS_FD");
    moments->fd = (int)strtol(fd, &rest, 10);
    if (*rest || rest == fd) moments_fail("CKFLOW_MOMENTS_FD is not a number");

    moments_write(moments, "start\n", 6);
    double now_ms = moments_now_ms();
    moments->end_ms = now_ms + 1e3 * duration_s;
    moments->next_line_ms = now_ms + (double)MOMENTS_MS;
    return true;
}

static inline MomentsMetric *moments_metric(Moments *moments, const char *name) {
    for (int i = 0; i < moments->metric_count; i++)
        if (!strcmp(moments->metrics[i].name, name)) return &moments->metrics[i];
    if (moments->metric_count == MOMENTS_MAX_METRICS) moments_fail("there are more than 16 metrics");
    if (!*name || strlen(name) > MOMENTS_MAX_NAME || strpbrk(name, " =\t\n"))
        moments_fail("a metric's name must have 1 to 100 characters, and no space or =");
    MomentsMetric *metric = &moments->metrics[moments->metric_count++];
    metric->name = name;
    return metric;
}

/* For a metric that is the time of one thing: `count` of them took `time`, in the metric's unit.
 * Here and below, `name` must stay valid until the loop ends. */
static inline void moments_add_time(Moments *moments, const char *name, double time, double count) {
    MomentsMetric *metric = moments_metric(moments, name);
    metric->numerator += time;
    metric->denominator += count;
}

/* For a metric that is work in each second: this much of it took `ms`. */
static inline void moments_add_rate(Moments *moments, const char *name, double work, double ms) {
    MomentsMetric *metric = moments_metric(moments, name);
    metric->numerator += work;
    metric->denominator += ms / 1e3;
}

static inline void moments_write_line(Moments *moments) {
    /* It is under PIPE_BUF, so it is written whole. */
    char line[(MOMENTS_MAX_METRICS + 1) * (MOMENTS_MAX_NAME + 20)];
    int length = snprintf(line, sizeof line, "%llu", (unsigned long long)moments->count);
    for (int i = 0; i < moments->metric_count; i++) {
        MomentsMetric *metric = &moments->metrics[i];
        if (metric->denominator > 0) {
            double figure = metric->numerator / metric->denominator;
            length += snprintf(line + length, sizeof line - (size_t)length, " %s=%.9g", metric->name, figure);
        }
        metric->numerator = metric->denominator = 0;
    }
    line[length++] = '\n';
    moments_write(moments, line, (size_t)length);
    moments->count = 0;
}

/* Count the pieces of work that were just done, and write a line if one is due. False once the duration is over. */
static inline bool moments_keep_going(Moments *moments, uint64_t pieces) {
    moments->count += pieces;
    double now_ms = moments_now_ms();
    bool is_over = now_ms >= moments->end_ms;
    if (moments->count && (is_over || now_ms >= moments->next_line_ms)) {
        moments_write_line(moments);
        moments->next_line_ms = now_ms + (double)MOMENTS_MS;
    }
    return !is_over;
}

/* A sample of any number of values, in their order and in fixed memory. Start it as all zeros.
 *
 * It holds one value from each block of 2^level. That one is drawn at random, because every Nth value could fall on
 * the same place in work that repeats. A last block that is not full is left out. */
typedef struct {
    double values[THINNED_MAX];
    size_t kept;
    /* Of all that were added. */
    uint64_t count;
    double sum;
    unsigned level;
    uint64_t random_state;
} Thinned;

static inline uint64_t thinned_random(Thinned *thinned) {
    thinned->random_state = thinned->random_state * 6364136223846793005u + 1442695040888963407u;
    return thinned->random_state >> 32;
}

static inline void thinned_add(Thinned *thinned, double value) {
    if (thinned->kept == THINNED_MAX) {
        thinned->kept /= 2;
        thinned->level++;
        for (size_t i = 0; i < thinned->kept; i++)
            thinned->values[i] = thinned->values[2 * i + thinned_random(thinned) % 2];
    }
    uint64_t block = (uint64_t)1 << thinned->level;
    uint64_t place = thinned->count % block + 1;
    /* This leaves each value of the block as likely to stay as any other. */
    if (thinned_random(thinned) % place == 0) thinned->values[thinned->kept] = value;
    if (place == block) thinned->kept++;
    thinned->count++;
    thinned->sum += value;
}

#endif
