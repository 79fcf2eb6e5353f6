#ifndef CKFLOW_WINNER_TYPES
#define CKFLOW_WINNER_TYPES

#include <stddef.h>
#include <string.h>

/* What a buffer held before the first launch. It had nothing if it is an output, or for the kernels' own use. */
enum ckflow_holds { CKFLOW_HOLDS_DATA, CKFLOW_HOLDS_ZEROS, CKFLOW_HOLDS_NOTHING };
enum ckflow_kind { CKFLOW_BUFFER, CKFLOW_LOCAL, CKFLOW_VALUE };

struct ckflow_parameter {
    const char *name, *text;
    double number; /* 0 if it is text */
};

struct ckflow_buffer {
    size_t size;
    enum ckflow_holds holds;
    const char *name; /* its role, or empty */
};

struct ckflow_argument {
    enum ckflow_kind kind;
    size_t buffer;     /* for CKFLOW_BUFFER: its position in the winner's buffers */
    size_t size;       /* for the others: give this and value to clSetKernelArg */
    const void *value; /* not aligned: read it with memcpy */
};

struct ckflow_launch {
    const char *kernel, *source, *build_options;
    size_t global_size[3], local_size[3];
    int is_setup; /* it ran before the timing, as the packing of a layer's weights does */
    size_t argument_count;
    const struct ckflow_argument *arguments;
};

struct ckflow_winner {
    const char *program, *device, *problem, *driver;
    const char *compiler_flags; /* of a compiled program, as a shell reads them */
    const char *notes;          /* empty unless something about it is in doubt */
    size_t parameter_count;
    const struct ckflow_parameter *parameters;
    size_t buffer_count;
    const struct ckflow_buffer *buffers;
    size_t launch_count;
    const struct ckflow_launch *launches;
};

/* Drivers may put spaces around a device's name. */
static inline int ckflow_is_device(const char *given, const char *name) {
    given += strspn(given, " ");
    if (strncmp(given, name, strlen(name))) return 0;
    given += strlen(name);
    return !given[strspn(given, " ")];
}

/* The winner for a device, by its CL_DEVICE_NAME. NULL if that device was not tuned for that problem. */
static inline const struct ckflow_winner *ckflow_find(const struct ckflow_winner *const *winners, const char *program,
                                                      const char *device, const char *problem) {
    for (; *winners; winners++)
        if (!strcmp(program, (*winners)->program) && ckflow_is_device(device, (*winners)->device) &&
            !strcmp(problem, (*winners)->problem))
            break;
    return *winners;
}

/* One of a winner's parameters, or NULL if it has none of that name. */
static inline const struct ckflow_parameter *ckflow_find_parameter(const struct ckflow_winner *winner,
                                                                   const char *name) {
    for (size_t i = 0; i < winner->parameter_count; i++)
        if (!strcmp(name, winner->parameters[i].name)) return &winner->parameters[i];
    return NULL;
}

#endif
