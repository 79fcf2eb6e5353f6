#ifndef PLAN_H
#define PLAN_H

#include "api.h"

#include <stdbool.h>
#include <stdio.h>

void execute_plan(handle device, const char *path, char **data_paths, size_t data_count, double started_ms);

/* words.c: reading a step. Anything malformed ends the runner with a message that names the line. */
bool next_step(FILE *plan);
bool more_words(void);
char *word(void);
char *rest_of_line(void);
size_t number_below(size_t limit);
__attribute__((noreturn)) void bad_plan(const char *reason);

/* plan.c: state that the steps share. A step returns false once it has reported a failure. */
enum { MAX_OBJECTS = 1 << 16 };
extern handle device, context, queue;
bool report_failure(const char *status, const char *message, const char *log);
bool succeeded(int code, const char *doing);
FILE *data_file(void);

/* elements.c */
struct type {
    char kind; /* i, u or f */
    size_t bytes;
};
struct type named_type(void);
/* Infinite if any element is not finite. */
double largest_distance(struct type a_type, const char *a, struct type b_type, const char *b, size_t count,
                        double relative);
/* Integers that are each half their type's range from the reference's. */
void write_far_from(struct type type, char *into, struct type reference_type, const char *reference, size_t count);

/* buffers.c */
const handle *buffer_argument(void);
void release_case_buffers(void);
bool buffer_step(bool in_case), load_step(void), poison_step(void), compare_step(void), save_step(void);
bool restore_step(void), watch_step(void), guard_step(void);

/* programs.c */
enum binary_use { NO_BINARY, LOAD_BINARY, KEEP_BINARY };
struct program {
    const char *source;
    char *options;
    enum binary_use binary_use;
    handle built;
    /* From `describe_parameters`, for a program made from a binary. A driver need not describe such a one. */
    const char *parameters;
    /* What parameters.c has asked the compiler about it. */
    struct answer *answers;
};
extern bool has_binaries;
/* The time spent on builds that later runs are spared. */
extern double first_builds_ms;
void source_step(FILE *plan), program_step(void);
struct program *named_program(void);
bool build_program(struct program *program, bool reporting);

/* binaries.c */
struct binary {
    unsigned char *bytes;
    size_t size;
    char *parameters;
    double build_ms; /* of its build from source */
};
/* False if no binaries are kept for this driver. */
bool open_binaries(void);
bool read_binary(const struct program *program, struct binary *binary);
bool write_binary(const struct program *program, const struct binary *binary);

/* parameters.c */
/* The kinds of parameter. The plan names the first two. */
enum { FLOAT = 'f', INTEGER = 'i', NO_NUMBER = '-' };
/* Empty where nothing tells. */
struct parameter {
    char type[128], name[128];
};
struct parameter parameter_of(struct program *program, handle kernel, const char *kernel_name, uint32_t index);
/* What a type's name stands for, through any typedefs. */
struct type number_type(struct program *program, const char *name);
/* 0 for a pointer, or if the compiler does not tell. */
size_t size_of_type(struct program *program, const char *name);
/* A line for each parameter of each kernel, as the driver describes them. NULL if it does not list the kernels. */
char *describe_parameters(const struct program *program);

/* arguments.c */
enum { MAX_ARGUMENTS = 8192 };
/* For each argument, the position of the form that was taken if it is a number, and otherwise 0. */
struct forms_taken {
    double positions[MAX_ARGUMENTS];
    size_t count;
};
/* Sets a kernel's arguments from the rest of the step. */
bool set_arguments(struct program *program, handle kernel, const char *kernel_name, struct forms_taken *taken);

/* kernels.c */
struct launch {
    handle kernel;
    size_t global[3], local[3];
};
size_t read_launches(struct launch **sequence);
bool enqueue(handle onto, const struct launch *sequence, size_t count, handle *events);
bool kernel_step(void);

/* restoring.c. With no buffer to restore, these call nothing of the driver's. */
void note_binding(handle kernel, uint32_t index, handle memory);
/* Has the next `time` step give `memory` the contents of `original` for each pass, and then release `original`. */
void restore_before_passes(handle memory, handle original, size_t bytes);
void begin_restoring(const struct launch *sequence, size_t count), end_restoring(void);
size_t longest_burst(size_t wanted);
/* Fills the copies of a burst's passes, and waits for that. */
bool restore_copies(size_t burst);
/* Has the launches take one pass's copies. Copy 0 is the plan's own buffer. */
bool use_copy(size_t copy);

/* timing.c */
double now_ms(void);
void spread_cpu_threads(void);
bool run_step(void), follow_step(void), time_step(void), profile_step(void);

#endif
