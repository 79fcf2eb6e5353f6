/* OpenVINO on the CPU, through its C API. This file has the six functions that ckflow's harness.h asks for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

/* The types of openvino/c/openvino.h that are needed, so that the harness builds with no copy of OpenVINO. */
typedef void *Handle;
typedef struct { int64_t rank, *sizes; } Shape;
typedef struct { int64_t least, most; } Range;
typedef struct { Range rank, *sizes; } PartialShape;
typedef struct { int status; int64_t real_us, cpu_us; const char *name, *kernel, *type; } Node;
typedef struct { Node *nodes; size_t count; } Profile;
enum { INVALID_C_PARAM = -14 };

/* Each function that is called: its result, name and parameters. An int is a status, and 0 means success. */
#define FUNCTIONS(X)                                                                   \
    X(const char *, ov_get_last_err_msg, void)                                         \
    X(int, ov_core_create, Handle *)                                                   \
    X(int, ov_core_get_property, Handle, const char *, const char *, char **)          \
    X(int, ov_core_set_property, Handle, const char *, ...)                            \
    X(int, ov_core_read_model, Handle, const char *, const char *, Handle *)           \
    X(int, ov_model_reshape, Handle, const char **, const PartialShape *, size_t)      \
    X(int, ov_core_compile_model, Handle, Handle, const char *, size_t, Handle *, ...) \
    X(int, ov_compiled_model_get_property, Handle, const char *, char **)              \
    X(int, ov_compiled_model_create_infer_request, Handle, Handle *)                   \
    X(int, ov_infer_request_get_tensor, Handle, const char *, Handle *)                \
    X(int, ov_infer_request_infer, Handle)                                             \
    X(int, ov_infer_request_get_profiling_info, Handle, Profile *)                     \
    X(int, ov_tensor_get_shape, Handle, Shape *)                                       \
    X(int, ov_tensor_get_byte_size, Handle, size_t *)                                  \
    X(int, ov_tensor_data, Handle, void **)                                            \
    X(void, ov_tensor_free, Handle)                                                    \
    X(int, ov_shape_free, Shape *)

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE)

static Handle core, compiled, request;

static void check(int status) {
    if (!status) return;
    const char *message = ov_get_last_err_msg();
    unsupported("%s (status %d)", message ? message : "a call failed", status);
}

static void set(const char *key, const char *value) { check(ov_core_set_property(core, "CPU", key, value, NULL)); }

void runtime_start(Job *job) {
    void *library = open_library(job->library);
#define FIND(result, name, ...) name = find_function(library, #name);
    FUNCTIONS(FIND)
    check(ov_core_create(&core));
    /* The first question opens the CPU's plug-in, which is no part of load_ms. */
    char *name;
    check(ov_core_get_property(core, "CPU", "FULL_DEVICE_NAME", &name));

    /* One inference at a time, which has all the threads. */
    char threads[20];
    snprintf(threads, sizeof threads, "%d", job->threads);
    set("NUM_STREAMS", "1");
    set("INFERENCE_NUM_THREADS", threads);
    set("ENABLE_HYPER_THREADING", "YES");
    /* Otherwise some layers round their inputs to int8, while the profile calls them f32. */
    set("DYNAMIC_QUANTIZATION_GROUP_SIZE", "0");
    set("PERF_COUNT", job->profile_path ? "YES" : "NO");

    /* Left to itself, OpenVINO computes in bf16 or f16 on a CPU that has them. */
    const char *precision = find_option(job, "inference_precision");
    if (!precision) precision = "f32";
    if (strcmp(precision, "auto")) set("INFERENCE_PRECISION_HINT", precision);
    if (find_option(job, "pinning")) set("ENABLE_CPU_PINNING", option_is_on(job, "pinning") ? "YES" : "NO");
}

static void set_shapes(const Job *job, Handle model) {
    const char **names = allocate(job->input_count * sizeof *names);
    PartialShape *shapes = allocate(job->input_count * sizeof *shapes);
    size_t count = 0;
    for (const Tensor *input = job->inputs; input < job->inputs + job->input_count; input++) {
        if (!input->rank) continue; /* the C API would read a rank of 0 as unknown */
        Range *sizes = allocate(input->rank * sizeof *sizes);
        for (int axis = 0; axis < input->rank; axis++) sizes[axis] = (Range){input->shape[axis], input->shape[axis]};
        names[count] = input->name;
        shapes[count++] = (PartialShape){{input->rank, input->rank}, sizes};
    }
    if (count) check(ov_model_reshape(model, names, shapes, count));
}

/* OpenVINO changes a setting that it cannot follow, and does not say so. */
static void check_settings(const Job *job) {
    char *threads, *pinning;
    check(ov_compiled_model_get_property(compiled, "INFERENCE_NUM_THREADS", &threads));
    if (atoi(threads) != job->threads)
        unsupported("%d threads are too many here. Give at most -s threads=%s", job->threads, threads);
    check(ov_compiled_model_get_property(compiled, "ENABLE_CPU_PINNING", &pinning));
    if (find_option(job, "pinning") && option_is_on(job, "pinning") != !strcmp(pinning, "YES"))
        report_warning("option ignored: openvino's ENABLE_CPU_PINNING stayed at %s.", pinning);
}

void runtime_load(Job *job) {
    Handle model;
    check(ov_core_read_model(core, job->model, NULL, &model));
    set_shapes(job, model);
    check(ov_core_compile_model(core, model, "CPU", 0, &compiled));
    check(ov_compiled_model_create_infer_request(compiled, &request));
    check_settings(job);
}

/* The shape, size and memory of the request's own tensor. It is found by name, since OpenVINO may change the order. */
static Tensor in_request(Tensor tensor) {
    Handle handle;
    Shape shape = {0};
    check(ov_infer_request_get_tensor(request, tensor.name, &handle));
    int status = ov_tensor_get_shape(handle, &shape);
    if (status != INVALID_C_PARAM) check(status); /* which is its answer for a scalar */
    if (shape.rank > MAX_RANK) unsupported("%s has more than %d axes", tensor.name, MAX_RANK);
    tensor.rank = shape.rank;
    for (int axis = 0; axis < tensor.rank; axis++) tensor.shape[axis] = shape.sizes[axis];
    check(ov_tensor_get_byte_size(handle, &tensor.bytes));
    check(ov_tensor_data(handle, &tensor.data));
    ov_shape_free(&shape);
    ov_tensor_free(handle);
    return tensor;
}

void runtime_set_inputs(Job *job) {
    for (Tensor *input = job->inputs; input < job->inputs + job->input_count; input++) {
        Tensor place = in_request(*input);
        if (place.bytes != input->bytes) unsupported("it does not take the input %s as %s", input->name, input->dtype);
        memcpy(place.data, input->data, input->bytes);
    }
}

void runtime_run(Job *job) {
    (void)job;
    check(ov_infer_request_infer(request));
}

void runtime_get_outputs(Job *job) {
    for (int i = 0; i < job->output_count; i++) job->outputs[i] = in_request(job->outputs[i]);
}

/* OpenVINO gives each node's mean over all inferences so far, so the warm-up is taken out of it. */
void runtime_profile(Job *job) {
    Profile first, all;
    check(ov_infer_request_get_profiling_info(request, &first));
    for (int run = 0; run < PROFILED_RUNS; run++) runtime_run(job);
    check(ov_infer_request_get_profiling_info(request, &all));
    if (first.count != all.count) fail("the profile's nodes changed between inferences");

    for (size_t i = 0; i < all.count; i++) {
        const Node *node = &all.nodes[i];
        double later_us = node->real_us * (earlier_runs + PROFILED_RUNS) - first.nodes[i].real_us * earlier_runs;
        char layer[1000];
        snprintf(layer, sizeof layer, "%.800s %s %s", node->name, node->type, node->kernel);
        report_layer(layer, later_us > 0 ? later_us / PROFILED_RUNS / 1000 : 0);
    }
}
