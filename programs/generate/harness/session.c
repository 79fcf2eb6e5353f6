/* Loading a model with llama.cpp, and evaluating tokens. */
#include <stdio.h>
#include <string.h>

#include "ggml-cpu.h"
#include "harness.h"

/* Newer releases offer another way to fill a batch, which older ones lack. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* llama.cpp gives the cause first, and then says at each level that it failed. */
static char first_error[1000] = "";

static void on_log(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR && !*first_error) snprintf(first_error, sizeof first_error, "%s", text);
    if (level == GGML_LOG_LEVEL_ERROR || level == GGML_LOG_LEVEL_WARN) fputs(text, stderr);
}

/* Without the name of the function that logged it. */
static const char *reason(void) {
    const char *after_name = strstr(first_error, ": ");
    if (after_name) return after_name + 2;
    return *first_error ? first_error : "it gave no reason";
}

static ggml_backend_dev_t cpu_device(void) { return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU); }

static bool has_gpu(void) {
    return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_GPU) ||
           ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_IGPU);
}

void load_backends(const Settings *settings) {
    llama_log_set(on_log, NULL);
    /* A build has its back ends linked in, or beside its library, or in a folder that only it knows. */
    if (!cpu_device()) ggml_backend_load_all_from_path(settings->backends_folder);
    if (!cpu_device()) ggml_backend_load_all();
    if (!cpu_device()) unsupported("this llama.cpp has no back end for this CPU in %s", settings->backends_folder);
    llama_backend_init();
}

static struct llama_model *load_model(const Settings *settings) {
    static ggml_backend_dev_t no_devices[] = {NULL};
    struct llama_model_params params = llama_model_default_params();
    params.n_gpu_layers = settings->gpu_layers;
    params.use_extra_bufts = settings->may_repack;
    /* Even with no layers there, llama.cpp would hand a long prompt to a GPU. */
    if (!settings->gpu_layers) params.devices = no_devices;
    if (settings->gpu_layers && !has_gpu())
        unsupported("gpu_layers needs a GPU, and this llama.cpp finds none that it has a back end for");

    *first_error = 0;
    struct llama_model *model = llama_model_load_from_file(settings->model_path, params);
    if (!model) unsupported("llama.cpp cannot load the model: %s", reason());
    if (llama_model_has_encoder(model) || !llama_model_has_decoder(model) || llama_model_is_diffusion(model))
        unsupported("the model has an encoder or works by diffusion, and generate times only plain decoders");
    return model;
}

static enum ggml_type type_named(const char *name) {
    for (int type = 0; type < GGML_TYPE_COUNT; type++) {
        const char *own = ggml_type_name(type);
        if (own && !strcmp(own, name)) return type;
    }
    unsupported("this llama.cpp has no type %s", name);
}

/* Without a pool, a build that lacks OpenMP starts its threads anew for each token. */
static void keep_threads(struct llama_context *context, int threads) {
    ggml_backend_reg_t cpu = ggml_backend_dev_backend_reg(cpu_device());
    __typeof__(ggml_threadpool_new) *new_pool = ggml_backend_reg_get_proc_address(cpu, "ggml_threadpool_new");
    struct ggml_threadpool_params params = ggml_threadpool_params_default(threads);
    struct ggml_threadpool *pool = new_pool ? new_pool(&params) : NULL;
    if (!pool) unsupported("llama.cpp cannot start %d threads", threads);
    llama_attach_threadpool(context, pool, NULL);
}

static struct llama_context *new_context(struct llama_model *model, const Settings *settings) {
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = settings->context_tokens;
    params.n_batch = params.n_ubatch = settings->batch_size;
    params.n_threads = params.n_threads_batch = settings->threads;
    params.type_k = params.type_v = type_named(settings->cache_type);
    params.flash_attn_type = settings->flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.swa_full = false; /* as llama.cpp's own tools have it */
    params.cb_eval = settings->on_operation;

    *first_error = 0;
    struct llama_context *context = llama_init_from_model(model, params);
    if (!context) unsupported("llama.cpp refuses these settings for the model: %s", reason());
    if (!llama_get_memory(context)) unsupported("the model makes embeddings, and cannot generate text");
    if ((int)llama_n_ubatch(context) < settings->batch_size)
        unsupported("llama.cpp takes batches of %u tokens, and not %d", llama_n_ubatch(context), settings->batch_size);
    keep_threads(context, settings->threads);
    return context;
}

Session open_session(const Settings *settings) {
    Session session = {.model = load_model(settings), .batch_size = settings->batch_size};
    session.vocab = llama_model_get_vocab(session.model);
    session.vocabulary_size = llama_vocab_n_tokens(session.vocab);
    if (session.vocabulary_size < 1) unsupported("the model has no vocabulary");
    session.context = new_context(session.model, settings);
    session.batch = llama_batch_init(settings->batch_size, 0, 1);
    return session;
}

void close_session(Session *session) {
    llama_batch_free(session->batch);
    llama_free(session->context);
    llama_model_free(session->model);
}

void clear_context(Session *session) {
    llama_memory_clear(llama_get_memory(session->context), false);
    session->position = 0;
}

void evaluate(Session *session, const llama_token *tokens, int count, int outputs) {
    struct llama_batch *batch = &session->batch;
    for (int done = 0; done < count; done += batch->n_tokens) {
        batch->n_tokens = count - done < session->batch_size ? count - done : session->batch_size;
        for (int i = 0; i < batch->n_tokens; i++) {
            batch->token[i] = tokens[done + i];
            batch->pos[i] = session->position++;
            batch->n_seq_id[i] = 1;
            batch->seq_id[i][0] = 0;
            batch->logits[i] = done + i >= count - outputs;
        }
        *first_error = 0;
        int status = llama_decode(session->context, *batch);
        if (status) fail("llama_decode gave %d at position %d: %s", status, session->position, reason());
    }
    /* A GPU may still be at work. */
    llama_synchronize(session->context);
}

const float *logits_of(Session *session, int index) {
    const float *logits = llama_get_logits_ith(session->context, index);
    if (!logits) unsupported("the model gives no logits, so it cannot generate text");
    return logits;
}
