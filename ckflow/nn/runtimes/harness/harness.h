/* What the harnesses of all runtimes share. harness.c has main(): it reads the arguments and inputs, times the
 * inferences and writes the outputs. A runtime, in C or C++, defines the six runtime_* functions. */
#ifndef HARNESS_H
#define HARNESS_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MAX_RANK 16

typedef struct {
    const char *name;
    const char *dtype; /* NumPy's name, such as float32 */
    int rank;
    int64_t shape[MAX_RANK];
    size_t bytes;
    void *data;
} Tensor;

/* One of the runtime's own options. */
typedef struct {
    const char *key, *value;
    bool is_used; /* set by find_option(), or by a runtime that walks the list itself */
} JobOption;

typedef struct {
    const char *library, *model;
    const char *backend;      /* empty for the default */
    const char *profile_path; /* where a runtime may write its own profile; NULL unless profiling */
    int threads;              /* at least 1 */
    int input_count, output_count;
    /* In the model file's order. An input's data stays at one address, and an output starts with only a name and dtype. */
    Tensor *inputs, *outputs;
    const char *signature; /* the name of the one to run; empty if the file can be run in only one way */
    /* Those that were given. Each that is not used by the end of runtime_load() gets an "option ignored" warning. */
    int option_count;
    JobOption *options;
} Job;

/* Open the library. This is not timed. */
void runtime_start(Job *job);
/* Read the model and make it ready to run on inputs of the job's shapes. */
void runtime_load(Job *job);
/* Put the data of job->inputs in place. This is not timed. */
void runtime_set_inputs(Job *job);
/* Run one inference to its end. */
void runtime_run(Job *job);
/* Set each output's rank, shape, bytes and data, which must stay valid until the next call. This is not timed. */
void runtime_get_outputs(Job *job);
/* Called last, if profiling: run PROFILED_RUNS inferences, and report_layer() each operator of each. */
void runtime_profile(Job *job);
/* How many inferences to profile, and how many came before them. Both are set when runtime_profile() is called. */
extern int profiled_runs, earlier_runs;
#define PROFILED_RUNS profiled_runs

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))
/* End the process. The point is stored as unsupported, with this message. */
__attribute__((noreturn)) PRINTF_LIKE void unsupported(const char *format, ...);
/* End the process. The point is stored as crashed. */
__attribute__((noreturn)) PRINTF_LIKE void fail(const char *format, ...);
/* Add a warning to the point, in the form "kind: explanation". */
PRINTF_LIKE void report_warning(const char *format, ...);
/* State the type that the runtime computes in, if it is not the model's own. */
void report_precision(const char *precision);
/* One run of one operator. `layer` is the same in each run, and no other operator has it. */
void report_layer(const char *layer, double ms);

/* The value of one of the runtime's own options, which then counts as used. NULL if it was not given. */
const char *find_option(const Job *job, const char *key);
/* Whether find_option() gives "on". */
bool option_is_on(const Job *job, const char *key);

/* The size that a tensor's dtype and shape give. */
size_t packed_bytes(const Tensor *tensor);
/* Zeroed memory, or the end of the process. */
void *allocate(size_t bytes);
/* dlopen() and dlsym(), which end the process as unsupported if they fail. */
void *open_library(const char *path);
void *find_function(void *library, const char *name);

#ifdef __cplusplus
}
#endif
#endif
