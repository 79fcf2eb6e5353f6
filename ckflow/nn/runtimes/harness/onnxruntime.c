/* ONNX Runtime, through the table of functions that onnxruntime_c_api.h calls OrtApi. */
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "harness.h"

/* Release 1.12 has every function below, and later releases only add to the table. */
enum { API_VERSION = 12, LOG_ERRORS = 3, ARENA_ALLOCATOR = 1, DEFAULT_MEMORY = 0 };

typedef void *Handle;
/* NULL means success. */
typedef void *Status;

typedef struct {
    void **(*get_api)(uint32_t version);
    const char *(*get_version)(void);
} ApiBase;

/* The functions that the harness calls: each one's place in the table, its result, name and parameters. */
#define FUNCTIONS(X)                                                                                               \
    X(2, const char *, GetErrorMessage, Status)                                                                    \
    X(3, Status, CreateEnv, int, const char *, Handle *)                                                           \
    X(6, Status, DisableTelemetryEvents, Handle)                                                                   \
    X(7, Status, CreateSession, Handle, const char *, Handle, Handle *)                                            \
    X(9, Status, Run, Handle, Handle, const char **, Handle *, size_t, const char **, size_t, Handle *)            \
    X(10, Status, CreateSessionOptions, Handle *)                                                                  \
    X(14, Status, EnableProfiling, Handle, const char *)                                                           \
    X(23, Status, SetSessionGraphOptimizationLevel, Handle, int)                                                   \
    X(24, Status, SetIntraOpNumThreads, Handle, int)                                                               \
    X(49, Status, CreateTensorWithDataAsOrtValue, Handle, void *, size_t, const int64_t *, size_t, int, Handle *)  \
    X(51, Status, GetTensorMutableData, Handle, void **)                                                           \
    X(61, Status, GetDimensionsCount, Handle, size_t *)                                                            \
    X(62, Status, GetDimensions, Handle, int64_t *, size_t)                                                        \
    X(65, Status, GetTensorTypeAndShape, Handle, Handle *)                                                         \
    X(69, Status, CreateCpuMemoryInfo, int, int, Handle *)                                                         \
    X(78, Status, GetAllocatorWithDefaultOptions, Handle *)                                                        \
    X(96, void, ReleaseValue, Handle)                                                                              \
    X(99, void, ReleaseTensorTypeAndShapeInfo, Handle)                                                             \
    X(110, Status, SessionEndProfiling, Handle, Handle, char **)                                                   \
    X(125, Status, GetAvailableProviders, char ***, int *)                                                         \
    X(130, Status, AddSessionConfigEntry, Handle, const char *, const char *)                                      \
    X(170, Status, AppendTensorRTProvider, Handle, Handle)                                                         \
    X(171, Status, CreateTensorRTProviderOptions, Handle *)                                                        \
    X(172, Status, UpdateTensorRTProviderOptions, Handle, const char **, const char **, size_t)                    \
    X(204, Status, AppendCUDAProvider, Handle, Handle)                                                             \
    X(205, Status, CreateCUDAProviderOptions, Handle *)                                                            \
    X(206, Status, UpdateCUDAProviderOptions, Handle, const char **, const char **, size_t)                        \
    X(216, Status, SessionOptionsAppendExecutionProvider, Handle, const char *, const char **, const char **, size_t)

#define DECLARE(place, result, name, ...) static result (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE)

/* Each at the number that ONNX gives it. */
static const char *const DTYPES[] = {"",       "float32", "uint8",   "int8",    "uint16", "int16", "int32",
                                     "int64",  "",        "bool",    "float16", "float64", "uint32", "uint64"};
static const char PROVIDER_SUFFIX[] = "ExecutionProvider";
static const char PROVIDER_OPTION[] = "provider.";
static const char ALLOW_SPINNING[] = "session.intra_op.allow_spinning";

static const struct {
    const char *name;
    int number;
} LEVELS[] = {{"disable", 0}, {"basic", 1}, {"extended", 2}, {"all", 99}};

typedef struct {
    const char **keys, **values;
    size_t count;
} ProviderOptions;

static void *library;
static Handle environment, session, *inputs, *outputs;
static const char **input_names, **output_names;

static void check(Status status) {
    if (status) unsupported("%s", GetErrorMessage(status));
}

void runtime_start(Job *job) {
    setenv("ORT_DISABLE_TELEMETRY", "1", 0);
    library = open_library(job->library);
    const ApiBase *(*get_base)(void) = find_function(library, "OrtGetApiBase");
    void **api = get_base()->get_api(API_VERSION);
    if (!api) unsupported("release %s is too old. Install 1.%d or later.", get_base()->get_version(), API_VERSION);
#define FIND(place, result, name, ...) name = api[place];
    FUNCTIONS(FIND)
    check(CreateEnv(LOG_ERRORS, "ckflow", &environment));
    check(DisableTelemetryEvents(environment));
}

/* The library's own spelling of a provider, less the suffix. */
static const char *find_provider(const char *wanted) {
    char **providers, present[1000] = "";
    int count;
    check(GetAvailableProviders(&providers, &count));
    for (int i = 0; i < count; i++) {
        char *name = strdup(providers[i]), *suffix = strstr(name, PROVIDER_SUFFIX);
        if (suffix) *suffix = 0;
        if (!strcasecmp(wanted, name) || !strcasecmp(wanted, providers[i])) return name;
        size_t used = strlen(present);
        snprintf(present + used, sizeof present - used, "%s%s", used ? ", " : "", name);
    }
    unsupported("this build has no execution provider %s. It has: %s", wanted, present);
}

/* The job's options provider.KEY, with room for one more. */
static ProviderOptions provider_options(const Job *job) {
    size_t bytes = (job->option_count + 1) * sizeof(char *), prefix = strlen(PROVIDER_OPTION);
    ProviderOptions given = {allocate(bytes), allocate(bytes), 0};
    for (JobOption *option = job->options; option < job->options + job->option_count; option++) {
        if (strncmp(option->key, PROVIDER_OPTION, prefix)) continue;
        option->is_used = true;
        given.keys[given.count] = option->key + prefix;
        given.values[given.count++] = option->value;
    }
    return given;
}

/* CUDA and TensorRT take options through functions of their own, which refuse a key that they do not know. */
static bool add_nvidia_provider(const char *name, ProviderOptions given, Handle options) {
    Handle own;
    if (!strcmp(name, "CUDA")) {
        check(CreateCUDAProviderOptions(&own));
        check(UpdateCUDAProviderOptions(own, given.keys, given.values, given.count));
        check(AppendCUDAProvider(options, own));
        return true;
    }
    if (!strcmp(name, "Tensorrt")) {
        check(CreateTensorRTProviderOptions(&own));
        check(UpdateTensorRTProviderOptions(own, given.keys, given.values, given.count));
        check(AppendTensorRTProvider(options, own));
        return true;
    }
    return false;
}

static void add_provider(const Job *job, Handle options) {
    const char *name = find_provider(job->backend);
    if (!strcmp(name, "CPU")) return;
    ProviderOptions given = provider_options(job);
    if (given.count && add_nvidia_provider(name, given, options)) return;
    if (given.count)
        report_warning("options not checked: %s may ignore a provider option that it does not know.", name);

    /* CUDA, TensorRT, NNAPI and ACL have a function each. Its number is a device or flags, and 0 is the default. */
    char text[200];
    snprintf(text, sizeof text, "OrtSessionOptionsAppendExecutionProvider_%s", name);
    Status (*append)(Handle, int) = dlsym(library, text);
    if (append && !given.count && strcmp(name, "OpenVINO")) { /* OpenVINO's takes text */
        check(append(options, 0));
        return;
    }

    /* XNNPACK has threads of its own, which the session's must not compete with. */
    char threads[20];
    if (!strcmp(name, "Xnnpack")) {
        if (find_option(job, "provider.intra_op_num_threads")) unsupported("set Xnnpack's threads with -s threads=N");
        if (!find_option(job, "spinning")) check(AddSessionConfigEntry(options, ALLOW_SPINNING, "0"));
        snprintf(threads, sizeof threads, "%d", job->threads);
        given.keys[given.count] = "intra_op_num_threads";
        given.values[given.count++] = threads;
    }
    snprintf(text, sizeof text, "%s%s", name, PROVIDER_SUFFIX);
    if (!SessionOptionsAppendExecutionProvider(options, text, given.keys, given.values, given.count)) return;

    /* Older releases know only short names, most of them in capitals. */
    snprintf(text, sizeof text, "%s", name);
    if (strcmp(name, "OpenVINO"))
        for (char *at = text; *at; at++) *at = toupper(*at);
    check(SessionOptionsAppendExecutionProvider(options, text, given.keys, given.values, given.count));
}

static void set_own_options(const Job *job, Handle options) {
    const char *level = find_option(job, "opt_level");
    for (size_t i = 0; level && i < sizeof LEVELS / sizeof *LEVELS; i++)
        if (!strcmp(level, LEVELS[i].name)) check(SetSessionGraphOptimizationLevel(options, LEVELS[i].number));
    if (find_option(job, "spinning")) {
        check(AddSessionConfigEntry(options, ALLOW_SPINNING, option_is_on(job, "spinning") ? "1" : "0"));
        if (job->threads == 1) report_warning("option ignored: spinning has no effect with one thread.");
    }
}

static int element_type(const Tensor *tensor) {
    for (size_t type = 0; type < sizeof DTYPES / sizeof *DTYPES; type++)
        if (!strcmp(DTYPES[type], tensor->dtype)) return type;
    unsupported("the input %s has the type %s", tensor->name, tensor->dtype);
}

void runtime_load(Job *job) {
    Handle options, memory;
    check(CreateSessionOptions(&options));
    check(SetIntraOpNumThreads(options, job->threads));
    if (job->profile_path) check(EnableProfiling(options, job->profile_path));
    set_own_options(job, options);
    if (*job->backend) add_provider(job, options);
    check(CreateSession(environment, job->model, options, &session));

    check(CreateCpuMemoryInfo(ARENA_ALLOCATOR, DEFAULT_MEMORY, &memory));
    inputs = allocate(job->input_count * sizeof *inputs);
    input_names = allocate(job->input_count * sizeof *input_names);
    for (int i = 0; i < job->input_count; i++) {
        Tensor *input = &job->inputs[i];
        input_names[i] = input->name;
        check(CreateTensorWithDataAsOrtValue(memory, input->data, input->bytes, input->shape, input->rank,
                                             element_type(input), &inputs[i]));
    }
    outputs = allocate(job->output_count * sizeof *outputs);
    output_names = allocate(job->output_count * sizeof *output_names);
    for (int i = 0; i < job->output_count; i++) output_names[i] = job->outputs[i].name;
}

/* The input values are the job's own memory. */
void runtime_set_inputs(Job *job) { (void)job; }

void runtime_run(Job *job) {
    /* The session allocates the outputs each time, since their sizes may depend on the data. */
    for (int i = 0; i < job->output_count; i++) {
        if (outputs[i]) ReleaseValue(outputs[i]);
        outputs[i] = NULL;
    }
    check(Run(session, NULL, input_names, inputs, job->input_count, output_names, job->output_count, outputs));
}

void runtime_get_outputs(Job *job) {
    for (int i = 0; i < job->output_count; i++) {
        Tensor *output = &job->outputs[i];
        Handle shape;
        size_t rank;
        check(GetTensorTypeAndShape(outputs[i], &shape));
        check(GetDimensionsCount(shape, &rank));
        if (rank > MAX_RANK) unsupported("the output %s has more than %d axes", output->name, MAX_RANK);
        output->rank = rank;
        check(GetDimensions(shape, output->shape, rank));
        ReleaseTensorTypeAndShapeInfo(shape);
        output->bytes = packed_bytes(output);
        check(GetTensorMutableData(outputs[i], &output->data));
    }
}

/* onnxruntime.py reads the file. */
void runtime_profile(Job *job) {
    for (int run = 0; run < PROFILED_RUNS; run++) runtime_run(job);
    Handle allocator;
    char *written;
    check(GetAllocatorWithDefaultOptions(&allocator));
    check(SessionEndProfiling(session, allocator, &written));
    /* A minimal build has no profiler. */
    if (!rename(written, job->profile_path)) printf("\nckflow-profile: %s\n", job->profile_path);
}
