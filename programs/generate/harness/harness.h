/* What the parts of the harness share. harness.c describes its arguments and results. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "llama.h"

/* llama.h has no version. This macro came in October 2025, after all that the harness calls. */
#ifndef LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
#error "generate needs a llama.cpp from October 2025 or later"
#endif

typedef struct {
    const char *backends_folder, *model_path, *cache_type;
    /* The most tokens that the context holds, and that are evaluated at once. */
    int context_tokens, batch_size;
    int threads, gpu_layers;
    bool flash_attention, may_repack;
    /* If set, it is called for each operation that is computed. */
    ggml_backend_sched_eval_callback on_operation;
} Settings;

typedef struct {
    struct llama_model *model;
    const struct llama_vocab *vocab;
    struct llama_context *context;
    struct llama_batch batch;
    int batch_size, vocabulary_size;
    /* How many tokens the context holds now. */
    int position;
} Session;

/* results.c */
_Noreturn void unsupported(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void report(const char *kind, const char *format, ...) __attribute__((format(printf, 2, 3)));
void *allocate(size_t count, size_t size);
void open_results(const char *path);
void write_floats(const char *name, const float *values, size_t count);
void write_doubles(const char *name, const double *values, size_t count);
void write_tokens(const char *name, const llama_token *values, size_t count);
void close_results(void);

/* session.c */
void load_backends(const Settings *settings);
Session open_session(const Settings *settings);
void close_session(Session *session);
void clear_context(Session *session);
/* Adds tokens to the context, and waits. The last `outputs` of them get logits, and must be in the last batch. */
void evaluate(Session *session, const llama_token *tokens, int count, int outputs);
/* The logits of a token of the last batch. -1 is its last. */
const float *logits_of(Session *session, int index);

/* survey.c */
bool note_operation(struct ggml_tensor *node, bool is_asking, void *unused);
void report_features(void);

/* perplexity.c */
void score_text(Session *session, const char *path, int chunk_tokens, int chunks);
