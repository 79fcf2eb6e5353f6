/* LiteRT, through the CompiledModel C API of libLiteRt.so. The types follow litert/c/ of its source. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum { INVALID_ARGUMENT = 1, CPU_ACCELERATOR = 1, GPU_ACCELERATOR = 2, LITERT_MAX_RANK = 8, KNOWN_ABI = 1 };
enum { LIBRARY_FOLDER_OPTION = 22, TEXT_VALUE = 8, FP16 = 1, FP32 = 2, LOCK_TO_READ = 0, LOCK_TO_WRITE = 1 };
enum { OPERATOR_EVENT = 2, DELEGATE_OPERATOR_EVENT = 4, DELEGATE_PROFILED_OPERATOR_EVENT = 8 };

typedef void *Handle;

typedef struct {
    unsigned rank : 7;
    bool has_strides : 1;
    int32_t sizes[LITERT_MAX_RANK];
    uint32_t strides[LITERT_MAX_RANK];
} Layout;

typedef struct {
    int element_type;
    Layout layout;
} TensorType;

typedef struct {
    const char *tag;
    int type;
    uint64_t start_us, elapsed_us;
    size_t memory_before[3], memory_after[3];
    uint64_t node, subgraph;
    int source;
} Event;

typedef struct {
    int tag;
    struct {
        int type;
        union {
            int64_t number;
            const char *text;
        };
    } value;
} EnvironmentOption;

/* The functions that the harness calls: each name, less its "LiteRt", with its parameters. All return a status. */
#define FUNCTIONS(X)                                                                           \
    X(CreateEnvironment, int, void *, Handle *)                                                \
    X(CreateModelFromFile, Handle, const char *, Handle *)                                     \
    X(GetModelSubgraph, Handle, size_t, Handle *)                                              \
    X(GetSubgraphInput, Handle, size_t, Handle *)                                              \
    X(GetSubgraphOutput, Handle, size_t, Handle *)                                             \
    X(GetNumModelSignatures, Handle, size_t *)                                                 \
    X(GetModelSignature, Handle, size_t, Handle *)                                             \
    X(GetSignatureKey, Handle, const char **)                                                  \
    X(GetSignatureSubgraph, Handle, Handle *)                                                  \
    X(GetNumSignatureInputs, Handle, size_t *)                                                 \
    X(GetNumSignatureOutputs, Handle, size_t *)                                                \
    X(GetSignatureInputTensorByIndex, Handle, size_t, Handle *)                                \
    X(GetSignatureOutputTensorByIndex, Handle, size_t, Handle *)                               \
    X(GetRankedTensorType, Handle, TensorType *)                                               \
    X(CreateOptions, Handle *)                                                                 \
    X(SetOptionsHardwareAccelerators, Handle, int)                                             \
    X(CreateOpaqueOptions, const char *, void *, void (*)(void *), Handle *)                   \
    X(AddOpaqueOptions, Handle, Handle)                                                        \
    X(CreateCompiledModel, Handle, Handle, Handle, Handle *)                                   \
    X(GetCompiledModelInputTensorLayout, Handle, size_t, size_t, Layout *)                     \
    X(CompiledModelResizeInputTensorNonStrict, Handle, size_t, size_t, const int *, size_t)    \
    X(GetCompiledModelOutputTensorLayouts, Handle, size_t, size_t, Layout *, bool)             \
    X(CreateTensorBufferFromHostMemory, const TensorType *, void *, size_t, void *, Handle *)  \
    X(RunCompiledModel, Handle, size_t, size_t, Handle *, size_t, Handle *)                    \
    X(CompiledModelGetProfiler, Handle, Handle *)                                              \
    X(StartProfiler, Handle)                                                                   \
    X(ResetProfiler, Handle)                                                                   \
    X(GetNumProfilerEvents, Handle, int *)                                                     \
    X(GetProfilerEvents, Handle, int, Event *)

/* Those that only the GPU needs, so that a release without them still runs on the CPU. */
#define GPU_FUNCTIONS(X)                                                                       \
    X(CompiledModelIsNonCpuFullyAccelerated, Handle, bool *)                                   \
    X(GetCompiledModelInputBufferRequirements, Handle, size_t, size_t, Handle *)               \
    X(GetCompiledModelOutputBufferRequirements, Handle, size_t, size_t, Handle *)              \
    X(CreateManagedTensorBufferFromRequirements, Handle, const TensorType *, Handle, Handle *) \
    X(LockTensorBuffer, Handle, void **, int)                                                  \
    X(UnlockTensorBuffer, Handle)

#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE)
GPU_FUNCTIONS(DECLARE)

/* LiteRT prints its reason, which litert.py finds in the log. */
#define CALL(name, ...)                                                          \
    do {                                                                         \
        int status = name(__VA_ARGS__);                                          \
        if (status) unsupported("LiteRt%s failed with status %d", #name, status); \
    } while (0)

/* A signature lists its tensors in an order of its own. Each array here is in that order. */
typedef struct {
    size_t count;
    Tensor **tensors;
    TensorType *types;
    Handle *buffers;
} Side;

static Handle environment, compiled;
static size_t signature_index;
static Side inputs, outputs;
static Layout *output_layouts;
static bool model_takes_environment, on_gpu;

/* LiteRT loads its GPU accelerator from a folder that it must be given. */
static void start_with_accelerators(const char *library_path) {
    char *folder = strdup(library_path), *slash = strrchr(folder, '/');
    if (slash) *slash = 0;
    EnvironmentOption option = {LIBRARY_FOLDER_OPTION, {.type = TEXT_VALUE, .text = folder}};
    CALL(CreateEnvironment, 1, &option, &environment);
}

void runtime_start(Job *job) {
    void *library = open_library(job->library);
    /* Until 2.1.4, options were structures that the library's own functions made. */
    if (dlsym(library, "LiteRtCreateCpuOptions")) unsupported("this release is too old. Install 2.1.4 or later.");
#define FIND(name, ...) name = find_function(library, "LiteRt" #name);
    FUNCTIONS(FIND)

    int (*get_abi_version)(const char **) = dlsym(library, "LiteRtGetRuntimeAbiVersion");
    if (get_abi_version) {
        const char *version = "";
        get_abi_version(&version);
        if (atoi(version) != KNOWN_ABI)
            unsupported("this release has version %s of the C API, and ckflow knows %d.x", version, KNOWN_ABI);
        model_takes_environment = true;
    } else {
        /* Older releases state no version, and the first of them take the file's name first. Those refuse NULL. */
        Handle none = NULL;
        model_takes_environment = CreateModelFromFile(NULL, "", &none) != INVALID_ARGUMENT;
    }
    on_gpu = !strcmp(job->backend, "GPU");
    if (on_gpu) {
        GPU_FUNCTIONS(FIND)
        start_with_accelerators(job->library);
    } else {
        CALL(CreateEnvironment, 0, NULL, &environment);
    }
    /* What LiteRT has printed until now is no reason for a later failure. */
    printf("\nckflow-started: litert\n");
    fflush(stdout);
}

static Handle read_model(const char *path) {
    Handle model;
    if (model_takes_environment) {
        CALL(CreateModelFromFile, environment, path, &model);
    } else {
        int (*OldCreateModelFromFile)(const char *, Handle *) = (void *)CreateModelFromFile;
        CALL(OldCreateModelFromFile, path, &model);
    }
    return model;
}

static void add_options(Handle options, const char *name, const char *toml) {
    Handle added;
    CALL(CreateOpaqueOptions, name, strdup(toml), free, &added);
    CALL(AddOpaqueOptions, options, added);
}

static Handle make_options(const Job *job) {
    Handle options;
    CALL(CreateOptions, &options);
    CALL(SetOptionsHardwareAccelerators, options, on_gpu ? GPU_ACCELERATOR | CPU_ACCELERATOR : CPU_ACCELERATOR);
    char toml[100];
    if (on_gpu) {
        /* Left to itself, LiteRT takes fp16 where the GPU has it, and does not say which it took. */
        snprintf(toml, sizeof toml, "precision = %d\n", option_is_on(job, "fp16") ? FP16 : FP32);
        add_options(options, "gpu_options", toml);
    }
    snprintf(toml, sizeof toml, "num_threads = %d\n", job->threads);
    add_options(options, "cpu_options", toml);
    add_options(options, "xnnpack", toml); /* their name in earlier releases */
    /* Mode 1 prints errors, such as the name of a missing operator. */
    snprintf(toml, sizeof toml, "error_reporter_mode = 1\nenable_profiling = %s\n", job->profile_path ? "true" : "false");
    add_options(options, "runtime_options_string", toml);
    return options;
}

/* 0 if /proc does not say. */
static int count_threads(void) {
    FILE *status = fopen("/proc/self/status", "r");
    if (!status) return 0;
    char line[200];
    int count = 0;
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "Threads:", 8)) count = atoi(line + 8);
    fclose(status);
    return count;
}

/* With no name, the one that runs the first subgraph. */
static Handle find_signature(Handle model, const char *name) {
    size_t count;
    Handle first;
    CALL(GetModelSubgraph, model, 0, &first);
    CALL(GetNumModelSignatures, model, &count);
    for (signature_index = 0; signature_index < count; signature_index++) {
        Handle signature, its_subgraph;
        CALL(GetModelSignature, model, signature_index, &signature);
        CALL(GetSignatureSubgraph, signature, &its_subgraph);
        const char *its_name;
        CALL(GetSignatureKey, signature, &its_name);
        if (*name ? !strcmp(its_name, name) : its_subgraph == first) return signature;
    }
    if (*name) unsupported("the model has no signature %s", name);
    unsupported("no signature of the model runs its first subgraph");
}

typedef int (*GetTensor)(Handle, size_t, Handle *);

/* Pair each tensor of a signature with the job's, which are in the subgraph's order. */
static void match_tensors(Side *side, Tensor *tensors, size_t count, Handle signature, GetTensor GetSignatureTensor,
                          Handle subgraph, GetTensor GetSubgraphTensor) {
    if (side->count != count) unsupported("the model's signature has %zu of its %zu tensors", side->count, count);
    side->tensors = allocate(count * sizeof *side->tensors);
    side->types = allocate(count * sizeof *side->types);
    side->buffers = allocate(count * sizeof *side->buffers);
    for (size_t listed = 0; listed < count; listed++) {
        Handle wanted, found = NULL;
        CALL(GetSubgraphTensor, subgraph, listed, &wanted);
        size_t place = 0;
        for (; place < count; place++) {
            CALL(GetSignatureTensor, signature, place, &found);
            if (found == wanted && !side->tensors[place]) break;
        }
        if (place == count) unsupported("the model's signature lacks the tensor %s", tensors[listed].name);
        side->tensors[place] = &tensors[listed];
        CALL(GetRankedTensorType, wanted, &side->types[place]);
    }
}

static bool has_shape(const Tensor *tensor, const Layout *layout) {
    if (tensor->rank != (int)layout->rank) return false;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] != layout->sizes[axis]) return false;
    return true;
}

static void make_buffer(Side *side, size_t place) {
    Tensor *tensor = side->tensors[place];
    TensorType *type = &side->types[place];
    type->layout = (Layout){.rank = tensor->rank};
    for (int axis = 0; axis < tensor->rank; axis++) type->layout.sizes[axis] = tensor->shape[axis];
    if (!on_gpu) {
        CALL(CreateTensorBufferFromHostMemory, type, tensor->data, tensor->bytes, NULL, &side->buffers[place]);
        return;
    }
    Handle needs;
    if (side == &inputs)
        CALL(GetCompiledModelInputBufferRequirements, compiled, signature_index, place, &needs);
    else
        CALL(GetCompiledModelOutputBufferRequirements, compiled, signature_index, place, &needs);
    CALL(CreateManagedTensorBufferFromRequirements, environment, type, needs, &side->buffers[place]);
}

/* Copy between the job's memory and buffers that LiteRT owns. */
static void copy_tensors(Side *side, int mode) {
    for (size_t place = 0; place < side->count; place++) {
        Tensor *tensor = side->tensors[place];
        void *mapped;
        CALL(LockTensorBuffer, side->buffers[place], &mapped, mode);
        if (mode == LOCK_TO_WRITE)
            memcpy(mapped, tensor->data, tensor->bytes);
        else
            memcpy(tensor->data, mapped, tensor->bytes);
        CALL(UnlockTensorBuffer, side->buffers[place]);
    }
}

static void prepare_input(size_t place) {
    Tensor *input = inputs.tensors[place];
    if (input->rank > LITERT_MAX_RANK) unsupported("%s has more than %d axes", input->name, LITERT_MAX_RANK);
    Layout now;
    CALL(GetCompiledModelInputTensorLayout, compiled, signature_index, place, &now);
    /* The GPU's kernels and buffers were made for the file's sizes. */
    if (on_gpu && !has_shape(input, &now))
        unsupported("on the GPU, the input %s cannot have another size than the file's own", input->name);
    make_buffer(&inputs, place);
    if (!has_shape(input, &now))
        CALL(CompiledModelResizeInputTensorNonStrict, compiled, signature_index, place,
             inputs.types[place].layout.sizes, input->rank);
}

static void prepare_output(size_t place) {
    Tensor *output = outputs.tensors[place];
    output->rank = output_layouts[place].rank;
    for (int axis = 0; axis < output->rank; axis++) {
        output->shape[axis] = output_layouts[place].sizes[axis];
        if (output->shape[axis] < 0) unsupported("the size of the output %s depends on the data", output->name);
    }
    output->bytes = packed_bytes(output);
    output->data = allocate(output->bytes);
    make_buffer(&outputs, place);
}

void runtime_load(Job *job) {
    Handle model = read_model(job->model), subgraph;
    Handle signature = find_signature(model, job->signature);
    CALL(GetSignatureSubgraph, signature, &subgraph);
    CALL(GetNumSignatureInputs, signature, &inputs.count);
    CALL(GetNumSignatureOutputs, signature, &outputs.count);
    match_tensors(&inputs, job->inputs, job->input_count, signature, GetSignatureInputTensorByIndex, subgraph,
                  GetSubgraphInput);
    match_tensors(&outputs, job->outputs, job->output_count, signature, GetSignatureOutputTensorByIndex, subgraph,
                  GetSubgraphOutput);

    CALL(CreateCompiledModel, environment, model, make_options(job), &compiled);
    if (on_gpu) {
        bool all_on_gpu;
        CALL(CompiledModelIsNonCpuFullyAccelerated, compiled, &all_on_gpu);
        printf("\nckflow-on-gpu: %s\n", all_on_gpu ? "all" : "not all");
    }
    /* LiteRT ignores options whose name it does not know, and has renamed these before. */
    int threads = count_threads();
    if (!on_gpu && threads && threads < job->threads)
        unsupported("this release started %d of the %d threads that were asked for", threads, job->threads);
    for (size_t place = 0; place < inputs.count; place++) prepare_input(place);
    output_layouts = allocate(outputs.count * sizeof *output_layouts);
    CALL(GetCompiledModelOutputTensorLayouts, compiled, signature_index, outputs.count, output_layouts, true);
    for (size_t place = 0; place < outputs.count; place++) prepare_output(place);
}

/* On the CPU, LiteRT's buffers are the job's own memory. */
void runtime_set_inputs(Job *job) {
    (void)job;
    if (on_gpu) copy_tensors(&inputs, LOCK_TO_WRITE);
}

void runtime_run(Job *job) {
    (void)job;
    CALL(RunCompiledModel, compiled, signature_index, inputs.count, inputs.buffers, outputs.count, outputs.buffers);
    /* That call may only queue the GPU's work. Reading the outputs waits for it. */
    if (on_gpu) copy_tensors(&outputs, LOCK_TO_READ);
}

void runtime_get_outputs(Job *job) {
    (void)job;
    CALL(GetCompiledModelOutputTensorLayouts, compiled, signature_index, outputs.count, output_layouts, false);
    for (size_t place = 0; place < outputs.count; place++)
        if (!has_shape(outputs.tensors[place], &output_layouts[place]))
            unsupported("the size of the output %s depends on the data", outputs.tensors[place]->name);
}

static void report_events(Handle profiler) {
    int count, number = 0;
    CALL(GetNumProfilerEvents, profiler, &count);
    Event *events = allocate(count * sizeof *events);
    CALL(GetProfilerEvents, profiler, count, events);
    for (Event *event = events; event < events + count; event++) {
        bool is_operator = event->type & (OPERATOR_EVENT | DELEGATE_OPERATOR_EVENT | DELEGATE_PROFILED_OPERATOR_EVENT);
        /* A delegate's own event covers those of its operators. */
        if (!is_operator || strstr(event->tag, "Delegate")) continue;
        char layer[200];
        snprintf(layer, sizeof layer, "%d %s", number++, event->tag);
        report_layer(layer, event->elapsed_us / 1e3);
    }
    free(events);
}

void runtime_profile(Job *job) {
    Handle profiler;
    CALL(CompiledModelGetProfiler, compiled, &profiler);
    for (int run = 0; run < PROFILED_RUNS; run++) {
        CALL(ResetProfiler, profiler);
        CALL(StartProfiler, profiler);
        runtime_run(job);
        report_events(profiler);
    }
}
