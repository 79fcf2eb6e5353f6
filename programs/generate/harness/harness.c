/* Runs a model with llama.cpp. runs.py writes its arguments and reads what it gives back.
 *
 *   HARNESS MODE KEY=VALUE...
 *
 * time        A warm-up, and then one timed pass: the filled context, the prompt and the new tokens.
 * baseline    The same but for the new tokens, whose energy is the difference.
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

/* The tokens of one pass. They lie in one array, in this order. */
typedef struct {
    int filled_count, prompt_count, new_count;
    const llama_token *filled, *prompt, *new_tokens;
} Work;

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

static void write_ms(const char *name, double ms) { write_doubles(name, &ms, 1); }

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

static void time_prompt(Session *session, const Work *work) {
    double start = now_ms();
    evaluate(session, work->prompt, work->prompt_count, 1);
    double prompt_ms = now_ms() - start;
    volatile llama_token first = likeliest_token(session);
    (void)first;
    write_ms("ttft_ms", now_ms() - start);
    write_ms("prompt_ms", prompt_ms);
    write_logits(session, "prompt_logits");
}

static void time_new_tokens(Session *session, const Work *work) {
    double *token_ms = allocate(work->new_count, sizeof *token_ms);
    for (int i = 0; i < work->new_count; i++) {
        double start = now_ms();
        evaluate(session, work->new_tokens + i, 1, 1);
        token_ms[i] = now_ms() - start;
        if (i == 0) write_logits(session, "token_logits");
    }
    write_doubles("token_ms", token_ms, work->new_count);
    free(token_ms);
}

/* It starts from an empty context, so it can be repeated. */
static void timed_pass(Session *session, const Work *work) {
    clear_context(session);
    evaluate(session, work->filled, work->filled_count, 0);
    double start = now_ms(), cpu_start = clock_ms(CLOCK_PROCESS_CPUTIME_ID);
    if (work->prompt_count) time_prompt(session, work);
    if (work->new_count) time_new_tokens(session, work);
    write_ms("pass_cpu_ms", clock_ms(CLOCK_PROCESS_CPUTIME_ID) - cpu_start);
    write_ms("pass_ms", now_ms() - start);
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
        if (!strcmp(mode, "baseline")) work.new_count = 0;
        timed_pass(session, &work);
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
    write_ms("load_ms", now_ms() - start);

    if (!strcmp(mode, "perplexity"))
        score_text(&session, text_argument("text"), settings.context_tokens, number_argument("chunks"));
    else
        run_work(&session, mode);
    close_results();
    close_session(&session);
    return 0;
}
