/* Executes a plan's steps in order. ckflow/opencl/plan.py writes them and explains each. */
#include "plan.h"
#include "output.h"

#include <string.h>
#include <unistd.h>

handle device, context, queue;
static char **data_paths;
static size_t data_count;

bool report_failure(const char *status, const char *message, const char *log) {
    begin_record("failure");
    text_field("status", status);
    text_field("message", message);
    text_field("log", log);
    end_record();
    return false;
}

bool succeeded(int code, const char *doing) {
    if (code == 0) return true;
    const char *refusal = code == -4 || code == -6 || code == -61 ? "out of memory"
                          : code == -54 || code == -55            ? "the work-group size is not allowed"
                                                                  : NULL;
    char message[200];
    snprintf(message, sizeof message, "%s: %s (OpenCL error %d)", doing, refusal ? refusal : "failed", code);
    report_failure(refusal ? "unsupported" : "crashed", message, "");
    /* After a fault the context cannot be trusted; the host goes on in a new process. */
    if (!refusal) die("%s", message);
    return false;
}

FILE *data_file(void) {
    FILE *file = fopen(data_paths[number_below(data_count)], "rb");
    if (!file) bad_plan("cannot open a data file");
    return file;
}

static void case_step(void) {
    cl.Finish(queue);
    end_restoring(); /* the case may have failed before its timing */
    release_case_buffers();
    begin_record("case");
    text_field("label", word());
    end_record();
    alarm((unsigned)number_below(1u << 30));
}

static bool mark_step(double started_ms) {
    begin_record("timing");
    text_field("label", word());
    list_field("ms", (double[]){now_ms() - started_ms - first_builds_ms}, 1);
    end_record();
    return true;
}

void execute_plan(handle chosen, const char *path, char **paths, size_t count, double started_ms) {
    device = chosen, data_paths = paths, data_count = count;
    FILE *plan = fopen(path, "rb");
    if (!plan) die("cannot open the plan %s", path);
    if (!next_step(plan) || strcmp(rest_of_line(), "ckflow-plan 1")) bad_plan("not a plan of format 1");
    has_binaries = open_binaries();
    int code;
    context = cl.CreateContext(NULL, 1, &device, NULL, NULL, &code);
    if (!succeeded(code, "creating a context")) return;
    queue = cl.CreateCommandQueue(context, device, 0, &code);
    if (!succeeded(code, "creating a queue")) return;

    bool in_case = false, going = true;
    while (next_step(plan)) {
        const char *step = word();
#define IS(name) !strcmp(step, name)
        if (IS("end")) {
            begin_record("end");
            end_record();
            return;
        }
        if (IS("source")) source_step(plan);
        else if (IS("program")) program_step();
        else if (IS("case") && (going || in_case)) case_step(), in_case = going = true;
        else if (!going) continue; /* a failure skips the rest of its case */
        else if (IS("buffer")) going = buffer_step(in_case);
        else if (IS("load")) going = load_step();
        else if (IS("poison")) going = poison_step();
        else if (IS("kernel")) going = kernel_step();
        else if (IS("run")) going = run_step();
        else if (IS("mark")) going = mark_step(started_ms);
        else if (IS("follow")) going = follow_step();
        else if (IS("restore")) going = restore_step();
        else if (IS("watch")) going = watch_step();
        else if (IS("time")) going = time_step();
        else if (IS("profile")) going = profile_step();
        else if (IS("compare")) going = compare_step();
        else if (IS("guard")) going = guard_step();
        else if (IS("save")) going = save_step();
        else bad_plan("unknown step");
    }
    bad_plan("the plan is cut short");
}
