/* Runs a model with llama.cpp. runs.py writes its arguments and reads what it gives back.
 *
 *   HARNESS MODE KEY=VALUE...
 *
 * time        A warm-up, and then one timed pass: the filled context, the prompt and the new tokens. Over a duration,
 *             pass after pass, each from an empty context.
 * baseline    The warm-up and `passes` passes without the new tokens, whose energy is the difference.
 * survey      One batch and one new token, to report what computes them.
 * reference   The logits that `time` must give, worked out in batches alone.
 * perplexity  The loss of each scored token of a text.
 *
 * The file `results` holds arrays, each after a line with its name, type and length. Those of one name belong together.
 * Anything else is a line of the log that starts with "ckflow-". */
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"
#include "keep_going.h"

/* The tokens of one pass. They lie in one array, in this order. */
typedef struct {
    int filled_count, prompt_count, new_count;
    const llama_token *filled, *prompt, *new_tokens;
} Work;

/* What all the passes so far have measured. */
typedef struct {
    Thinned prompt_ms, ttft_ms, token_ms;
    /* Of the prompts and the new tokens. */
    double timed_ms, timed_cpu_ms;
    /* Of everything but the new tokens. */
    double other_ms;
    uint64_t passes;
    /* The latest pass's. */
    float *prompt_logits, *token_logits;
    Moments moments;
} Measured;

static char **arguments;

static const char *text_argument(const char *key) {
    size_t length = strlen(key);
    for (char **word = arguments; *word; word++)
        if (!strncmp(*word, key, length) && (*word)[length] == '=') return *word + length + 1;
    fail("the argument %s is missing", key);
}

static int number_argument(const char *key) { return atoi(text_argument(key)); }

static double clock_ms(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static double now_ms(void) { return clock_ms(CLOCK_MONOTONIC); }

/* By the system call, because _GNU_SOURCE makes other calls need a new C library. */
static int allowed_cpus(void) {
    unsigned long mask[128] = {0};
    if (syscall(SYS_sched_getaffinity, 0, sizeof mask, mask) < 0) fail("cannot count the CPUs: %s", strerror(errno));
    int count = 0;
    for (size_t i = 0; i < sizeof mask / sizeof *mask; i++) count += __builtin_popcountl(mask[i]);
    return count;
}

static void report_live_threads(void) {
    FILE *status = fopen("/proc/self/status", "r");
    if (!status) return;
    char line[200];
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "Threads:", 8)) report("live-threads", "%d", atoi(line + 8));
    fclose(status);
}

/* Seeded tokens, which are the same on every machine. They do not follow from the logits, so all runs do equal work. */
static Work read_work(const Session *session) {
    Work work = {
        .filled_count = number_argument("filled_tokens"),
        .prompt_count = number_argument("prompt_tokens"),
        .new_count = number_argument("new_tokens"),
    };
    int count = work.filled_count + work.prompt_count + work.new_count;
    llama_token *tokens = allocate(count, sizeof *tokens);
    uint64_t state = 1;
    for (int i = 0; i < count; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        tokens[i] = (state >> 33) % session->vocabulary_size;
    }
    if (llama_vocab_get_add_bos(session->vocab)) tokens[0] = llama_vocab_bos(session->vocab);
    work.filled = tokens;
    work.prompt = work.filled + work.filled_count;
    work.new_tokens = work.prompt + work.prompt_count;
    return work;
}

static void write_logits(Session *session, const char *name) {
    write_floats(name, logits_of(session, -1), session->vocabulary_size);
}

static void copy_logits(Session *session, float *copy) {
    memcpy(copy, logits_of(session, -1), session->vocabulary_size * sizeof *copy);
}

static void write_number(const char *name, double number) { write_doubles(name, &number, 1); }

static void write_thinned(const char *name, const Thinned *thinned) {
    write_doubles(name, thinned->values, thinned->kept);
}

static llama_token likeliest_token(Session *session) {
    const float *logits = logits_of(session, -1);
    llama_token best = 0;
    for (llama_token token = 1; token < session->vocabulary_size; token++)
        if (logits[token] > logits[best]) best = token;
    return best;
}

/* It pages in the weights and the buffers, starts the threads, and lets a GPU compile its kernels. */
static void warm_up(Session *session, const Work *work) {
    evaluate(session, work->prompt, work->prompt_count, 1);
    if (work->new_count) evaluate(session, work->new_tokens, 1, 1);
}

static void time_prompt(Session *session, const Work *work, Measured *measured) {
    double start = now_ms();
    evaluate(session, work->prompt, work->prompt_count, 1);
    double prompt_ms = now_ms() - start;
    volatile llama_token first = likeliest_token(session);
    (void)first;
    double ttft_ms = now_ms() - start;

    thinned_add(&measured->prompt_ms, prompt_ms);
    thinned_add(&measured->ttft_ms, ttft_ms);
    moments_add_rate(&measured->moments, "prefill_tokens_per_s", work->prompt_count, prompt_ms);
    moments_add_time(&measured->moments, "ttft_ms", ttft_ms, 1);
    copy_logits(session, measured->prompt_logits);
}

static void time_new_tokens(Session *session, const Work *work, Measured *measured) {
    for (int i = 0; i < work->new_count; i++) {
        double start = now_ms();
        evaluate(session, work->new_tokens + i, 1, 1);
        double ms = now_ms() - start;

        thinned_add(&measured->token_ms, ms);
        moments_add_rate(&measured->moments, "decode_tokens_per_s", 1, ms);
        moments_add_time(&measured->moments, "token_ms", ms, 1);
        if (i == 0) copy_logits(session, measured->token_logits);
    }
}

/* It starts from an empty context, so it can be repeated. */
static void timed_pass(Session *session, const Work *work, Measured *measured) {
    double pass_start = now_ms();
    clear_context(session);
    evaluate(session, work->filled, work->filled_count, 0);
    double start = now_ms(), cpu_start = clock_ms(CLOCK_PROCESS_CPUTIME_ID);
    if (work->prompt_count) time_prompt(session, work, measured);
    measured->other_ms += now_ms() - pass_start;
    time_new_tokens(session, work, measured);
    measured->timed_cpu_ms += clock_ms(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
    measured->timed_ms += now_ms() - start;
    measured->passes++;
}

static Measured *new_measured(const Session *session) {
    Measured *measured = allocate(1, sizeof *measured);
    measured->prompt_logits = allocate(session->vocabulary_size, sizeof(float));
    measured->token_logits = allocate(session->vocabulary_size, sizeof(float));
    return measured;
}

static void write_measured(const Session *session, const Work *work, const Measured *measured) {
    if (work->prompt_count) {
        write_thinned("prompt_ms", &measured->prompt_ms);
        write_thinned("ttft_ms", &measured->ttft_ms);
        write_floats("prompt_logits", measured->prompt_logits, session->vocabulary_size);
    }
    if (work->new_count) {
        write_thinned("token_ms", &measured->token_ms);
        write_number("all_tokens_ms", measured->token_ms.sum);
        write_floats("token_logits", measured->token_logits, session->vocabulary_size);
    }
    write_number("passes", measured->passes);
    write_number("other_ms", measured->other_ms);
    write_number("pass_cpu_ms", measured->timed_cpu_ms);
    write_number("pass_ms", measured->timed_ms);
}

/* A piece of work is a whole pass. Tokens get slower as the context fills, which would look like a slowing board. */
static void time_passes(Session *session, const Work *work) {
    Measured *measured = new_measured(session);
    bool has_duration = moments_start(&measured->moments);
    do timed_pass(session, work, measured);
    while (has_duration && moments_keep_going(&measured->moments, 1));
    write_measured(session, work, measured);
}

static void run_baseline(Session *session, Work work, int passes) {
    Measured *measured = new_measured(session);
    work.new_count = 0;
    for (int pass = 0; pass < passes; pass++) timed_pass(session, &work, measured);
    write_measured(session, &work, measured);
}

static void survey(Session *session, const Work *work) {
    int count = work->prompt_count < session->batch_size ? work->prompt_count : session->batch_size;
    evaluate(session, work->prompt, count, 1);
    if (work->new_count) evaluate(session, work->new_tokens, 1, 1);
    report_features();
    report_live_threads();
}

/* The first new token shares a batch with the token before it, so that it checks the timed step from outside. */
static void write_reference(Session *session, const Work *work) {
    int count = work->filled_count + work->prompt_count + (work->new_count ? 1 : 0);
    int last_batch = count < session->batch_size ? count : session->batch_size;
    evaluate(session, work->filled, count - last_batch, 0);
    evaluate(session, work->filled + count - last_batch, last_batch, 2);
    if (work->prompt_count)
        write_floats("prompt_logits", logits_of(session, work->new_count ? -2 : -1), session->vocabulary_size);
    if (work->new_count) write_logits(session, "token_logits");
}

static void run_work(Session *session, const char *mode) {
    Work work = read_work(session);
    if (!strcmp(mode, "survey")) {
        survey(session, &work);
    } else if (!strcmp(mode, "reference")) {
        write_reference(session, &work);
    } else {
        warm_up(session, &work);
        if (!strcmp(mode, "baseline"))
            run_baseline(session, work, number_argument("passes"));
        else
            time_passes(session, &work);
    }
}

int main(int argc, char **argv) {
    if (argc < 2) fail("the mode is missing");
    const char *mode = argv[1];
    arguments = argv + 2;
    Settings settings = {
        .backends_folder = text_argument("backends"),
        .model_path = text_argument("model"),
        .cache_type = text_argument("cache_type"),
        .context_tokens = number_argument("context"),
        .batch_size = number_argument("batch_size"),
        .threads = number_argument("threads"),
        .gpu_layers = number_argument("gpu_layers"),
        .flash_attention = number_argument("flash_attention"),
        .may_repack = strcmp(mode, "reference"),
        .on_operation = strcmp(mode, "survey") ? NULL : note_operation,
    };
    if (!settings.threads) settings.threads = allowed_cpus();
    report("cpus", "%d", allowed_cpus());
    open_results(text_argument("results"));
    load_backends(&settings);

    double start = now_ms();
    Session session = open_session(&settings);
    write_number("load_ms", now_ms() - start);

    if (!strcmp(mode, "perplexity"))
        score_text(&session, text_argument("text"), settings.context_tokens, number_argument("chunks"));
    else
        run_work(&session, mode);
    close_results();
    close_session(&session);
    return 0;
}
