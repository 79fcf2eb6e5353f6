/* What a build of llama.cpp really uses, from the operations that it computes. */
#include <stdio.h>
#include <string.h>

#include "harness.h"

enum { MAX_KINDS = 200, KIND_BYTES = 200 };

static ggml_backend_buffer_t buffer_of(const struct ggml_tensor *tensor) {
    return tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
}

/* An accelerator such as BLAS works in the CPU's memory, and is given all that it accepts. */
static bool is_taken_by(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    if (ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_ACCEL) return false;
    for (int i = 0; i < GGML_MAX_SRC; i++) {
        ggml_backend_buffer_t buffer = node->src[i] ? buffer_of(node->src[i]) : NULL;
        if (buffer && !ggml_backend_dev_supports_buft(device, ggml_backend_buffer_get_type(buffer))) return false;
    }
    return ggml_backend_dev_supports_op(device, node);
}

static ggml_backend_dev_t device_of(const struct ggml_tensor *node) {
    ggml_backend_buffer_t result = buffer_of(node);
    if (result && !ggml_backend_buffer_is_host(result)) {
        ggml_backend_dev_t owner = ggml_backend_buft_get_device(ggml_backend_buffer_get_type(result));
        if (owner) return owner;
    }
    for (size_t i = 0; i < ggml_backend_dev_count(); i++)
        if (is_taken_by(ggml_backend_dev_get(i), node)) return ggml_backend_dev_get(i);
    return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
}

static bool is_new(const char *kind) {
    static char seen[MAX_KINDS][KIND_BYTES];
    static int count;
    for (int i = 0; i < count; i++)
        if (!strcmp(seen[i], kind)) return false;
    if (count < MAX_KINDS) strcpy(seen[count++], kind);
    return true;
}

/* Reports each kind of product and attention once: OPERATION|BACK END|gpu or cpu|DEVICE|BUFFER OF ITS WEIGHTS. */
bool note_operation(struct ggml_tensor *node, bool is_asking, void *unused) {
    (void)unused;
    if (!is_asking) return true;
    bool is_product = node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID;
    if ((!is_product && node->op != GGML_OP_FLASH_ATTN_EXT) || ggml_is_empty(node)) return false;

    ggml_backend_buffer_t weights = buffer_of(node->src[0]);
    bool has_weights = weights && ggml_backend_buffer_get_usage(weights) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
    ggml_backend_dev_t device = device_of(node);
    enum ggml_backend_dev_type type = ggml_backend_dev_type(device);
    bool is_gpu = type != GGML_BACKEND_DEVICE_TYPE_CPU && type != GGML_BACKEND_DEVICE_TYPE_ACCEL;

    char kind[KIND_BYTES];
    snprintf(kind, sizeof kind, "%s|%.30s|%s|%.80s|%.40s", is_product ? "product" : "flash",
             ggml_backend_reg_name(ggml_backend_dev_backend_reg(device)), is_gpu ? "gpu" : "cpu",
             ggml_backend_dev_description(device), has_weights ? ggml_backend_buffer_name(weights) : "");
    if (is_new(kind)) report("operation", "%s", kind);
    return false; /* its values are not wanted */
}

/* Those that the loaded CPU back end was compiled to use, which may be fewer than the CPU has. */
void report_features(void) {
    ggml_backend_reg_t cpu = ggml_backend_dev_backend_reg(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
    ggml_backend_get_features_t features_of = ggml_backend_reg_get_proc_address(cpu, "ggml_backend_get_features");
    if (!features_of) return;
    for (struct ggml_backend_feature *feature = features_of(cpu); feature->name; feature++) {
        if (strcmp(feature->value, "1"))
            report("feature", "%s=%s", feature->name, feature->value);
        else
            report("feature", "%s", feature->name);
    }
}
