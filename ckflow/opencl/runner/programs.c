/* Building programs: from a kept binary where there is one, and otherwise from source. */
#include "output.h"
#include "plan.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SOURCE = 1 << 24 };

static const char *sources[MAX_OBJECTS];
static struct program programs[MAX_OBJECTS];
bool has_binaries;
double first_builds_ms;

void source_step(FILE *plan) {
    size_t id = number_below(MAX_OBJECTS), bytes = number_below(MAX_SOURCE);
    if (sources[id]) bad_plan("the source exists");
    char *text = allocate(bytes + 1);
    if (fread(text, 1, bytes, plan) != bytes) bad_plan("the source is cut short");
    sources[id] = text;
}

void program_step(void) {
    struct program *program = &programs[number_below(MAX_OBJECTS)];
    if (program->source) bad_plan("the program exists");
    if (!(program->source = sources[number_below(MAX_OBJECTS)])) bad_plan("no such source");
    enum binary_use use = (enum binary_use)number_below(KEEP_BINARY + 1);
    program->binary_use = has_binaries ? use : NO_BINARY;
    program->options = strcpy(allocate(strlen(rest_of_line()) + 1), rest_of_line());
}

struct program *named_program(void) {
    struct program *program = &programs[number_below(MAX_OBJECTS)];
    if (!program->source) bad_plan("no such program");
    return program;
}

/* Tells the host which source the next failure's log is about. */
static void name_source(const struct program *program) {
    size_t id = 0;
    while (id < MAX_OBJECTS && sources[id] != program->source) id++;
    if (id == MAX_OBJECTS) return;
    begin_record("rejected");
    number_field("source", (double)id);
    end_record();
}

static bool build_from_source(struct program *program, bool reporting) {
    int code;
    handle built = cl.CreateProgramWithSource(context, 1, &program->source, NULL, &code);
    if (code) return reporting && succeeded(code, "reading a kernel's source");
    if (cl.BuildProgram(built, 1, &device, program->options, NULL, NULL) == 0) {
        program->built = built;
        return true;
    }
    if (!reporting) return false;
    size_t bytes = 0;
    cl.GetProgramBuildInfo(built, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = allocate(bytes + 1);
    cl.GetProgramBuildInfo(built, device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    name_source(program);
    report_failure("build_failed", "a kernel did not compile", log);
    free(log);
    return false;
}

/* Leaves the program as it was if the driver refuses the binary. */
static bool build_from_binary(struct program *program, const struct binary *binary) {
    int code, status = 0;
    const unsigned char *bytes = binary->bytes;
    handle built = cl.CreateProgramWithBinary(context, 1, &device, &binary->size, &bytes, &status, &code);
    if (code || status || cl.BuildProgram(built, 1, &device, program->options, NULL, NULL)) return false;
    program->built = built;
    program->parameters = binary->parameters;
    return true;
}

/* The binary of a program that was built from source. False if the driver gives none. */
static bool take_binary(const struct program *program, struct binary *binary) {
    if (cl.GetProgramInfo(program->built, CL_PROGRAM_BINARY_SIZES, sizeof binary->size, &binary->size, NULL) ||
        !binary->size || !(binary->bytes = malloc(binary->size)))
        return false;
    if (!cl.GetProgramInfo(program->built, CL_PROGRAM_BINARIES, sizeof binary->bytes, &binary->bytes, NULL) &&
        (binary->parameters = describe_parameters(program)))
        return true;
    free(binary->bytes);
    return false;
}

/* Frees the binary, but for the parameters of a program that is made from it. */
static void free_binary(const struct program *program, struct binary *binary) {
    free(binary->bytes);
    if (program->parameters != binary->parameters) free(binary->parameters);
}

static void report_build(const char *binary, double build_ms) {
    begin_record("build");
    text_field("binary", binary);
    number_field("ms", build_ms);
    end_record();
}

static bool load_binary(struct program *program) {
    struct binary binary;
    if (!read_binary(program, &binary)) return false;
    if (build_from_binary(program, &binary)) report_build("loaded", binary.build_ms);
    free_binary(program, &binary);
    return program->built != NULL;
}

/* The first run goes on with the binary too, so that it loads and runs the same code as the later ones. */
static void keep_binary(struct program *program, double started_ms) {
    struct binary binary = {.build_ms = now_ms() - started_ms};
    bool kept = false;
    double loading_ms = 0;
    if (take_binary(program, &binary)) {
        double loading_from_ms = now_ms();
        bool is_taken = build_from_binary(program, &binary);
        loading_ms = now_ms() - loading_from_ms;
        kept = is_taken && write_binary(program, &binary);
        free_binary(program, &binary);
    }
    report_build(kept ? "kept" : "lost", binary.build_ms);
    first_builds_ms += now_ms() - started_ms - loading_ms;
}

bool build_program(struct program *program, bool reporting) {
    if (program->built) return true;
    if (program->binary_use != NO_BINARY && load_binary(program)) return true;
    double started_ms = now_ms();
    if (!build_from_source(program, reporting)) return false;
    if (program->binary_use == KEEP_BINARY) keep_binary(program, started_ms);
    else report_build("unused", now_ms() - started_ms);
    return true;
}
