/* The main program of every runtime's harness. native.py writes its arguments and reads what it gives back.
 *
 *   HARNESS MODE LIBRARY MODEL BACKEND THREADS INPUT_FILE OUTPUT_FILE SETS INPUTS OUTPUTS
 *           then NAME DTYPE RANK SIZE... for each input, NAME DTYPE for each output, and SIGNATURE
 *           then the number of options, and KEY VALUE for each
 *           then the number of rates that a timeline gets, and NAME WORK for each, where WORK is that of one inference
 *           then, to `time` one of MLPerf's scenarios in place of a duration, the words that scenario.h names
 *
 * MODE is load, infer, time or profile. The input file holds SETS sets of inputs, as bare bytes. The output file holds,
 * for each output of each set, its rank, sizes and byte count as int64, and then its bytes. `time` adds an int64, which
 * is 1 if it kept going for a duration. If so, the outputs of the first and the last timed inference follow.
 * It ends with doubles: the load's and the first inference's milliseconds, the count of all inferences, and the timed
 * ones' milliseconds.
 * Anything else is a line of the log that starts with "ckflow-". */
#include "harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "keep_going.h"
#include "scenario.h"

/* A small model gives enough values for a 99th percentile in one process, and a large one still ends soon. */
enum { MAX_WARMUPS = 50, WARMUP_MS = 100, MAX_TIMED = 1000, MIN_TIMED = 5, TIMED_MS = 1000, MAX_TIMED_MS = 5000 };
/* Enough that a thread which waits for a CPU now and then moves no median. A runtime may write a record for each
 * operator of each inference, so there is a limit. */
enum { MIN_PROFILED = 5, MAX_PROFILED = 100, PROFILED_MS = 200 };

int profiled_runs, earlier_runs;

static void report(const char *kind, const char *format, va_list values) {
    char text[4000];
    vsnprintf(text, sizeof text, format, values);
    for (char *at = text; *at; at++)
        if (*at == '\n' || *at == '\r') *at = ' ';
    printf("\nckflow-%s: %s\n", kind, text);
    fflush(stdout);
}

#define REPORT(kind, format)          \
    do {                              \
        va_list values;               \
        va_start(values, format);     \
        report(kind, format, values); \
        va_end(values);               \
    } while (0)

/* _exit(), because a library's destructors may hang or crash while its threads are alive. */
void unsupported(const char *format, ...) {
    REPORT("unsupported", format);
    _exit(0);
}

void fail(const char *format, ...) {
    REPORT("error", format);
    _exit(1);
}

void report_warning(const char *format, ...) { REPORT("warning", format); }

void report_precision(const char *precision) { printf("\nckflow-precision: %s\n", precision); }

void report_layer(const char *layer, double ms) { printf("\nckflow-layer: %.6f %s\n", ms, layer); }

const char *find_option(const Job *job, const char *key) {
    for (JobOption *option = job->options; option < job->options + job->option_count; option++) {
        if (strcmp(option->key, key)) continue;
        option->is_used = true;
        return option->value;
    }
    return NULL;
}

bool option_is_on(const Job *job, const char *key) {
    const char *value = find_option(job, key);
    return value && !strcmp(value, "on");
}

static void report_unused_options(const Job *job) {
    for (JobOption *option = job->options; option < job->options + job->option_count; option++)
        if (!option->is_used) report_warning("option ignored: %s did not reach the library.", option->key);
}

size_t packed_bytes(const Tensor *tensor) {
    const char *bits = strpbrk(tensor->dtype, "123456789");
    size_t bytes = bits ? atoi(bits) / 8 : 1; /* only bool has no number in its name */
    for (int axis = 0; axis < tensor->rank; axis++) bytes *= tensor->shape[axis];
    return bytes;
}

void *allocate(size_t bytes) {
    /* Some kernels read a little past a tensor's end, and all run best on aligned data. */
    void *memory;
    if (posix_memalign(&memory, 64, bytes + 64)) fail("cannot allocate %zu bytes", bytes);
    return memset(memory, 0, bytes + 64);
}

void *open_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) unsupported("the library does not load: %s", dlerror());
    return library;
}

void *find_function(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (!function) unsupported("this release of the library has no function %s. Install a newer one.", name);
    return function;
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* By the system call, because _GNU_SOURCE makes other calls need a new C library. */
static int allowed_cpus(void) {
    unsigned long mask[128] = {0};
    if (syscall(SYS_sched_getaffinity, 0, sizeof mask, mask) < 0) fail("cannot count the CPUs: %s", strerror(errno));
    int count = 0;
    for (size_t i = 0; i < sizeof mask / sizeof *mask; i++) count += __builtin_popcountl(mask[i]);
    return count;
}

static char **arguments;

static const char *next_word(void) {
    if (!*arguments) fail("too few arguments");
    return *arguments++;
}

static long long next_number(void) { return atoll(next_word()); }

static void read_tensor_arguments(Job *job) {
    job->input_count = next_number();
    job->output_count = next_number();
    job->inputs = allocate(job->input_count * sizeof(Tensor));
    job->outputs = allocate(job->output_count * sizeof(Tensor));
    for (Tensor *input = job->inputs; input < job->inputs + job->input_count; input++) {
        input->name = next_word();
        input->dtype = next_word();
        input->rank = next_number();
        if (input->rank > MAX_RANK) unsupported("the input %s has more than %d axes", input->name, MAX_RANK);
        for (int axis = 0; axis < input->rank; axis++) input->shape[axis] = next_number();
        input->bytes = packed_bytes(input);
        input->data = allocate(input->bytes);
    }
    for (Tensor *output = job->outputs; output < job->outputs + job->output_count; output++) {
        output->name = next_word();
        output->dtype = next_word();
    }
}

static void read_option_arguments(Job *job) {
    job->option_count = next_number();
    job->options = allocate(job->option_count * sizeof(JobOption));
    for (JobOption *option = job->options; option < job->options + job->option_count; option++) {
        option->key = next_word();
        option->value = next_word();
    }
}

/* A metric that is work in each second. */
typedef struct {
    const char *name;
    double work;
} Rate;

static Rate *rates;
static int rate_count;

static void read_rate_arguments(void) {
    rate_count = next_number();
    rates = allocate(rate_count * sizeof *rates);
    for (Rate *rate = rates; rate < rates + rate_count; rate++) {
        rate->name = next_word();
        rate->work = strtod(next_word(), NULL);
    }
}

static FILE *open_file(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file) fail("cannot open %s: %s", path, strerror(errno));
    return file;
}

static void write_bytes(FILE *file, const void *data, size_t bytes) {
    if (bytes && fwrite(data, 1, bytes, file) != bytes) fail("cannot write the outputs: %s", strerror(errno));
}

static void read_inputs(Job *job, FILE *file) {
    for (Tensor *input = job->inputs; input < job->inputs + job->input_count; input++)
        if (fread(input->data, 1, input->bytes, file) != input->bytes) fail("the file of inputs is too short");
    runtime_set_inputs(job);
}

static void write_outputs(Job *job, FILE *file) {
    runtime_get_outputs(job);
    for (Tensor *output = job->outputs; output < job->outputs + job->output_count; output++) {
        int64_t rank = output->rank, bytes = output->bytes;
        write_bytes(file, &rank, sizeof rank);
        write_bytes(file, output->shape, rank * sizeof *output->shape);
        write_bytes(file, &bytes, sizeof bytes);
        write_bytes(file, output->data, output->bytes);
    }
}

static double timed_run(Job *job) {
    double start = now_ms();
    runtime_run(job);
    return now_ms() - start;
}

static void time_briefly(Job *job, Thinned *latencies_ms) {
    _Static_assert((int)MAX_TIMED <= (int)THINNED_MAX, "all of them are kept");
    while (latencies_ms->count < MAX_TIMED) {
        if (latencies_ms->sum >= (latencies_ms->count < MIN_TIMED ? MAX_TIMED_MS : TIMED_MS)) break;
        thinned_add(latencies_ms, timed_run(job));
    }
}

static void time_for_duration(Job *job, Thinned *latencies_ms, FILE *file) {
    Moments moments;
    moments_start(&moments);
    do {
        double ms = timed_run(job);
        thinned_add(latencies_ms, ms);
        moments_add_time(&moments, "latency_ms", ms, 1);
        for (Rate *rate = rates; rate < rates + rate_count; rate++)
            moments_add_rate(&moments, rate->name, rate->work, ms);
        /* These show whether the model has state, and so whether the last outputs must be like the first. */
        if (latencies_ms->count == 1) write_outputs(job, file);
    } while (moments_keep_going(&moments, 1));
    write_outputs(job, file);
}

static void time_scenario(Job *job, Thinned *latencies_ms, FILE *file) {
    thinned_add(latencies_ms, timed_run(job));
    write_outputs(job, file);
    run_scenario(job, arguments);
    write_outputs(job, file);
}

/* Gives the number of inferences that it ran. */
static int warm_up(Job *job, double first_ms) {
    int warmups = 0;
    for (double spent_ms = first_ms; spent_ms < WARMUP_MS && warmups < MAX_WARMUPS; warmups++)
        spent_ms += timed_run(job);
    return warmups;
}

/* The operators are profiled as warm as they are timed. */
static void profile_inferences(Job *job) {
    double first_ms = timed_run(job), start = now_ms();
    int warmups = warm_up(job, first_ms);
    double fitting = PROFILED_MS / (warmups ? (now_ms() - start) / warmups : first_ms);
    profiled_runs = fitting < MIN_PROFILED ? MIN_PROFILED : fitting < MAX_PROFILED ? (int)fitting : MAX_PROFILED;
    earlier_runs = 1 + warmups;
    printf("\nckflow-profiled-runs: %d\n", profiled_runs);
    runtime_profile(job);
}

static void time_inferences(Job *job, double load_ms, FILE *file) {
    double first_ms = timed_run(job);
    /* The first inference's outputs are the ones to check: a model with state gives others later. */
    write_outputs(job, file);

    int warmups = warm_up(job, first_ms);

    static Thinned latencies_ms;
    int64_t keeps_going = *arguments || moments_are_wanted();
    write_bytes(file, &keeps_going, sizeof keeps_going);
    if (*arguments)
        time_scenario(job, &latencies_ms, file);
    else if (keeps_going)
        time_for_duration(job, &latencies_ms, file);
    else
        time_briefly(job, &latencies_ms);
    double summary[] = {load_ms, first_ms, 1 + warmups + latencies_ms.count};
    write_bytes(file, summary, sizeof summary);
    write_bytes(file, latencies_ms.values, latencies_ms.kept * sizeof *latencies_ms.values);
}

int main(int argc, char **argv) {
    (void)argc;
    arguments = argv + 1;
    Job job = {0};
    const char *mode = next_word();
    job.library = next_word();
    job.model = next_word();
    job.backend = next_word();
    job.threads = next_number();
    if (!job.threads) job.threads = allowed_cpus();
    const char *input_path = next_word();
    const char *output_path = next_word();
    long long sets = next_number();
    read_tensor_arguments(&job);
    job.signature = next_word();
    read_option_arguments(&job);
    read_rate_arguments();
    if (!strcmp(mode, "profile")) job.profile_path = output_path;

    runtime_start(&job);
    double start = now_ms();
    runtime_load(&job);
    double load_ms = now_ms() - start;
    report_unused_options(&job);

    if (job.profile_path) {
        read_inputs(&job, open_file(input_path, "rb"));
        profile_inferences(&job);
    } else if (strcmp(mode, "load")) {
        FILE *inputs = open_file(input_path, "rb"), *outputs = open_file(output_path, "wb");
        for (long long set = 0; set < sets; set++) {
            read_inputs(&job, inputs);
            if (!strcmp(mode, "time")) {
                time_inferences(&job, load_ms, outputs);
            } else {
                runtime_run(&job);
                write_outputs(&job, outputs);
            }
        }
        if (fclose(outputs)) fail("cannot write the outputs: %s", strerror(errno));
    }
    fflush(stdout);
    _exit(0);
}
