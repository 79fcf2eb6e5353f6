/* How likely the model finds a text. It scores the same tokens as llama-perplexity, in the same contexts. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

static char *read_text(const char *path, int *bytes) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END)) fail("cannot read %s: %s", path, strerror(errno));
    *bytes = ftell(file);
    rewind(file);
    char *text = allocate(*bytes, 1);
    if ((int)fread(text, 1, *bytes, file) != *bytes) fail("cannot read all of %s", path);
    fclose(file);
    return text;
}

/* Text that spells a special token stays plain text. */
static llama_token *tokenise(Session *session, const char *path, int *count) {
    int bytes;
    char *text = read_text(path, &bytes);
    int room = bytes + 8;
    for (;;) {
        llama_token *tokens = allocate(room, sizeof *tokens);
        *count = llama_tokenize(session->vocab, text, bytes, tokens, room, true, false);
        if (*count >= 0) return tokens;
        free(tokens);
        room = -*count;
    }
}

/* The negative log of the probability that the logits give to a token. */
static double loss_of(const float *logits, int count, llama_token token) {
    float largest = logits[0];
    for (int i = 1; i < count; i++)
        if (logits[i] > largest) largest = logits[i];
    double sum = 0;
    for (int i = 0; i < count; i++) sum += expf(logits[i] - largest);
    return log(sum) + largest - logits[token];
}

/* Each token of a chunk's second half predicts the next, so that every prediction has some context. */
static void score_chunk(Session *session, llama_token *tokens, int count, double *losses) {
    int first = count / 2;
    if (llama_vocab_get_add_bos(session->vocab)) tokens[0] = llama_vocab_bos(session->vocab);
    clear_context(session);
    for (int start = 0; start < count; start += session->batch_size) {
        int end = start + session->batch_size < count ? start + session->batch_size : count;
        int from = start > first ? start : first;
        evaluate(session, tokens + start, end - start, end > from ? end - from : 0);
        for (int at = from; at < end && at + 1 < count; at++)
            losses[at - first] = loss_of(logits_of(session, at - start), session->vocabulary_size, tokens[at + 1]);
    }
}

/* Writes the text's `text_tokens` and, if they fill the chunks, the `tokens` of those and the `losses`. */
void score_text(Session *session, const char *path, int chunk_tokens, int chunks) {
    if (llama_vocab_type(session->vocab) == LLAMA_VOCAB_TYPE_NONE)
        unsupported("the model has no tokeniser, so it cannot read a text");
    int count;
    llama_token *tokens = tokenise(session, path, &count);
    write_tokens("text_tokens", &count, 1);
    if (!chunks) chunks = count / chunk_tokens;
    if (!chunks || count / chunk_tokens < chunks) return;

    write_tokens("tokens", tokens, chunks * chunk_tokens);
    int scored = chunk_tokens - chunk_tokens / 2 - 1;
    double *losses = allocate(scored, sizeof *losses);
    for (int chunk = 0; chunk < chunks; chunk++) {
        score_chunk(session, tokens + chunk * chunk_tokens, chunk_tokens, losses);
        write_doubles("losses", losses, scored);
    }
}
