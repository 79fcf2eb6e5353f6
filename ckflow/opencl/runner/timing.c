/* Running sequences of launches against the clock. */
#define _POSIX_C_SOURCE 200809L
#include "keep_going.h"
#include "output.h"
#include "plan.h"

#include <stdlib.h>
#include <time.h>

enum { MAX_SAMPLES = 10000, MAX_BURST = 1000, MAX_MICROSECONDS = 2000000000 };

/* Over a duration, bursts are this long, so that the device idles between them for only a small share of the time. */
enum { SUSTAINED_BURST_MS = 20 };

enum { MIN_PROFILED = 3, MAX_PROFILED = 100, PROFILED_MS = 200 };

static double samples[MAX_SAMPLES];
/* Those of the latest `time` step. */
static uint64_t passes_run;

/* What a `follow` step asks a timeline to hold: a pass's milliseconds times `factor`, or `factor` in each second. */
static struct followed {
    char *name;
    bool is_rate;
    double factor;
} followed[MOMENTS_MAX_METRICS];
static size_t followed_count;

double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}

/* The time of one pass, from `burst` passes that end in one wait. Negative after a failure. */
static double pass_ms(const struct launch *sequence, size_t count, size_t burst) {
    if (!restore_copies(burst)) return -1;
    double start = now_ms();
    /* Downwards, so that the plan's own buffers are left with the result of one pass. */
    for (size_t pass = burst; pass--;)
        if (!use_copy(pass) || !enqueue(queue, sequence, count, NULL)) return -1;
    if (!succeeded(cl.Finish(queue), "running a kernel")) return -1;
    passes_run += burst;
    return (now_ms() - start) / (double)burst;
}

bool run_step(void) {
    struct launch *sequence;
    size_t count = read_launches(&sequence);
    return pass_ms(sequence, count, 1) >= 0;
}

static double duration_ms(void) { return (double)number_below(MAX_MICROSECONDS) / 1e3; }

bool follow_step(void) {
    if (followed_count == MOMENTS_MAX_METRICS) bad_plan("too many metrics to follow");
    struct followed *metric = &followed[followed_count++];
    const char *name = word();
    metric->name = strcpy(allocate(strlen(name) + 1), name);
    metric->is_rate = number_below(2);
    metric->factor = strtod(word(), NULL);
    return true;
}

static bool report_timing(const char *label, const double *ms, size_t count) {
    begin_record("timing");
    text_field("label", label);
    list_field("ms", ms, count);
    number_field("passes", (double)passes_run);
    end_record();
    return true;
}

static bool time_for_duration(const char *label, const struct launch *sequence, size_t count, size_t burst) {
    static Thinned thinned;
    unsigned case_seconds_left = alarm(0); /* the duration is no part of a case's time limit */
    Moments moments;
    moments_start(&moments);
    do {
        double ms = pass_ms(sequence, count, burst);
        if (ms < 0) return false;
        thinned_add(&thinned, ms);
        for (struct followed *metric = followed; metric < followed + followed_count; metric++) {
            if (metric->is_rate) moments_add_rate(&moments, metric->name, metric->factor, ms);
            else moments_add_time(&moments, metric->name, metric->factor * ms, 1);
        }
    } while (moments_keep_going(&moments, burst));
    alarm(case_seconds_left);
    return report_timing(label, thinned.values, thinned.kept);
}

/* Each launch's own time in one pass, from the device's events. Profiling slows a queue, so it has its own.
 * `label` is that of a `time` step, or NULL for a `profile` step. */
static bool profile_pass(const struct launch *sequence, size_t count, const char *label) {
    static handle profiling;
    int code = 0;
    if (!profiling) profiling = cl.CreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &code);
    if (!succeeded(code, "creating a profiling queue") || !restore_copies(1)) return false;
    handle *events = allocate(count * sizeof *events);
    bool ok = enqueue(profiling, sequence, count, events) && succeeded(cl.Finish(profiling), "running a kernel");
    for (size_t i = 0; ok && i < count; i++) {
        uint64_t start = 0, end = 0;
        code = cl.GetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
        if (!code) code = cl.GetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
        cl.ReleaseEvent(events[i]);
        ok = succeeded(code, "reading a kernel's time");
        samples[i] = (double)(end - start) * 1e-6;
    }
    free(events);
    if (!ok) return false;
    begin_record(label ? "launches" : "profile");
    if (label) text_field("label", label);
    list_field("ms", samples, count);
    end_record();
    return true;
}

/* What a `time` step does after its warm-up, in a round of --profile. */
static bool profile_timed(const char *label, const struct launch *sequence, size_t count) {
    double end = now_ms() + PROFILED_MS;
    for (int pass = 0; pass < MAX_PROFILED && (pass < MIN_PROFILED || now_ms() < end); pass++)
        if (!profile_pass(sequence, count, label)) return false;
    return true;
}

static bool time_passes(void) {
    const char *label = word();
    size_t wanted = number_below(MAX_SAMPLES), taken = 0, burst = 1;
    double warmup_ms = duration_ms(), burst_ms = duration_ms(), budget_ms = duration_ms();
    double give_up_ms = duration_ms();
    struct launch *sequence;
    size_t count = read_launches(&sequence);
    begin_restoring(sequence, count);

    bool keeps_going = followed_count && moments_are_wanted();
    if (keeps_going && burst_ms && burst_ms < SUSTAINED_BURST_MS) burst_ms = SUSTAINED_BURST_MS;

    passes_run = 0;
    /* Some drivers compile on the first launch, so it never counts. */
    if (pass_ms(sequence, count, 1) < 0) return false;
    for (double end = now_ms() + warmup_ms; now_ms() < end;) {
        double ms = pass_ms(sequence, count, burst);
        if (ms < 0) return false;
        if (give_up_ms && ms > give_up_ms) break;
        double passes = burst_ms / ms + 1;
        burst = longest_burst(passes < MAX_BURST ? (size_t)passes : MAX_BURST);
    }
    if (getenv("CKFLOW_PROFILE_KERNELS")) return profile_timed(label, sequence, count);
    if (keeps_going) return time_for_duration(label, sequence, count, burst);

    double end = now_ms() + budget_ms;
    bool all_slow = give_up_ms > 0;
    do {
        double ms = samples[taken++] = pass_ms(sequence, count, burst);
        if (ms < 0) return false;
        all_slow = all_slow && ms > give_up_ms;
    } while (taken < wanted && now_ms() < end && !(all_slow && taken >= 2));
    return report_timing(label, samples, taken);
}

bool time_step(void) {
    bool ok = time_passes();
    end_restoring();
    return ok;
}

bool profile_step(void) {
    size_t passes = number_below(MAX_SAMPLES);
    struct launch *sequence;
    size_t count = read_launches(&sequence);
    while (passes--)
        if (!profile_pass(sequence, count, NULL)) return false;
    return true;
}
