/* Gives LoadGen's queries to the runtime. LoadGen is opened only here, so that no other run needs it or C++. */
#include "scenario.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LIBRARY, SCENARIO, MIN_DURATION_S, MIN_QUERIES, INFERENCE_MS, BATCH, WORD_COUNT };

/* packages/loadgen/entry.cc defines it. */
typedef int Test(const char *scenario, double min_duration_s, double min_queries, double inference_ms, int batch,
                 void (*infer)(void *), void *context);

/* For each input, the data of one batch, apart from the runtime's own memory. */
static void **samples;

/* MLPerf times all from a sample in memory to a result that the CPU can read. */
static void infer(void *context) {
    Job *job = context;
    for (int i = 0; i < job->input_count; i++) memcpy(job->inputs[i].data, samples[i], job->inputs[i].bytes);
    runtime_set_inputs(job);
    runtime_run(job);
    runtime_get_outputs(job);
}

void run_scenario(Job *job, char **words) {
    for (int i = 0; i < WORD_COUNT; i++)
        if (!words[i]) fail("too few arguments for a scenario");
    samples = allocate(job->input_count * sizeof *samples);
    for (int i = 0; i < job->input_count; i++)
        samples[i] = memcpy(allocate(job->inputs[i].bytes), job->inputs[i].data, job->inputs[i].bytes);

    /* LoadGen returns in silence if it cannot open its logs, and an earlier test's must not pass for this one's. */
    remove("mlperf_log_summary.txt");
    Test *test = (Test *)find_function(open_library(words[LIBRARY]), "ckflow_loadgen_test");
    double min_duration_s = strtod(words[MIN_DURATION_S], NULL), min_queries = strtod(words[MIN_QUERIES], NULL);
    double inference_ms = strtod(words[INFERENCE_MS], NULL);
    if (test(words[SCENARIO], min_duration_s, min_queries, inference_ms, atoi(words[BATCH]), infer, job))
        fail("LoadGen cannot read its mlperf.conf for the scenario %s", words[SCENARIO]);
}
