/* Giving a kernel its arguments, with each number in the type of its parameter. */
#include "output.h"
#include "plan.h"

#include <stdlib.h>
#include <string.h>

enum { INVALID_ARG_SIZE = -51, MAX_FORMS = 8 };
/* The kinds of parameter. The plan names the first two. */
enum { FLOAT = 'f', INTEGER = 'i', NO_NUMBER = '-', UNKNOWN = 0 };

/* Empty where the driver does not tell. */
struct parameter {
    char type[128], name[128];
};

static bool driver_describes(const struct program *program) {
    /* A loader offers the function even for a driver that is too old to have it, and to get that option. */
    return cl.GetKernelArgInfo && strstr(program->options, "-cl-kernel-arg-info");
}

static struct parameter described_by_driver(handle kernel, uint32_t index) {
    struct parameter parameter = {"", ""};
    cl.GetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME, sizeof parameter.type - 1, parameter.type, NULL);
    cl.GetKernelArgInfo(kernel, index, CL_KERNEL_ARG_NAME, sizeof parameter.name - 1, parameter.name, NULL);
    return parameter;
}

/* Adds "\nKERNEL INDEX NAME TYPE" for each parameter of a kernel. */
static char *add_parameters(char *lines, const struct program *program, const char *kernel_name) {
    int code;
    uint32_t count = 0;
    handle kernel = cl.CreateKernel(program->built, kernel_name, &code);
    if (!code) cl.GetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    size_t used = strlen(lines), longest_line = strlen(kernel_name) + sizeof(struct parameter) + 16;
    char *longer = strcpy(allocate(used + count * longest_line + 1), lines);
    free(lines);
    for (uint32_t index = 0; index < count; index++) {
        struct parameter parameter = described_by_driver(kernel, index);
        used += (size_t)sprintf(longer + used, "\n%s %u %s %s", kernel_name, index, parameter.name, parameter.type);
    }
    return longer;
}

char *describe_parameters(const struct program *program) {
    if (!driver_describes(program)) return allocate(1);
    size_t bytes = 0;
    if (cl.GetProgramInfo(program->built, CL_PROGRAM_KERNEL_NAMES, 0, NULL, &bytes)) return NULL;
    char *names = allocate(bytes + 1), *lines = allocate(1);
    cl.GetProgramInfo(program->built, CL_PROGRAM_KERNEL_NAMES, bytes, names, NULL);
    for (char *name = names; *name;) {
        char *next = name + strcspn(name, ";");
        if (*next) *next++ = 0;
        lines = add_parameters(lines, program, name);
        name = next;
    }
    free(names);
    return lines;
}

static struct parameter described_in(const char *lines, const char *kernel_name, uint32_t index) {
    struct parameter parameter = {"", ""};
    char *start = allocate(strlen(kernel_name) + 16);
    sprintf(start, "\n%s %u ", kernel_name, index);
    const char *line = strstr(lines, start);
    if (line) {
        const char *name = line + strlen(start), *type = name + strcspn(name, " ") + 1;
        snprintf(parameter.name, sizeof parameter.name, "%.*s", (int)strcspn(name, " "), name);
        snprintf(parameter.type, sizeof parameter.type, "%.*s", (int)strcspn(type, "\n"), type);
    }
    free(start);
    return parameter;
}

static struct parameter parameter_of(const struct program *program, handle kernel, const char *name, uint32_t index) {
    if (program->parameters) return described_in(program->parameters, name, index);
    if (driver_describes(program)) return described_by_driver(kernel, index);
    return (struct parameter){"", ""};
}

/* Whether a type is one of some names, or a vector of one. */
static bool is_among(const char *type, const char *const *names) {
    for (; *names; names++) {
        size_t length = strlen(*names);
        if (!strncmp(type, *names, length) && !type[length + strspn(type + length, "123468")]) return true;
    }
    return false;
}

/* A driver gives only a typedef's own name. A kernel added to the source tells whether that type can hold 0.5. */
static char kind_of_typedef(const struct program *program, const char *type) {
    char *source = allocate(strlen(program->source) + 300);
    sprintf(source, "%s\n__kernel void ckflow_probe(__global char *kind) { *kind = (float)(%s)0.5f > 0 ? 'f' : 'i'; }\n",
            program->source, type);
    struct program probe = {.source = source, .options = program->options, .binary_use = program->binary_use};
    bool is_built = build_program(&probe, false);
    free(source);
    if (!is_built) return UNKNOWN;
    int code;
    struct launch launch = {cl.CreateKernel(probe.built, "ckflow_probe", &code), {1, 1, 1}, {1, 1, 1}};
    if (code) return UNKNOWN;
    handle answer = cl.CreateBuffer(context, CL_MEM_READ_WRITE, 1, NULL, &code);
    if (code) return UNKNOWN;
    char kind = UNKNOWN;
    if (!cl.SetKernelArg(launch.kernel, 0, sizeof answer, &answer) && enqueue(queue, &launch, 1, NULL))
        cl.EnqueueReadBuffer(queue, answer, 1, 0, 1, &kind, 0, NULL, NULL);
    cl.ReleaseMemObject(answer);
    return kind;
}

static char kind_of(struct program *program, const char *type) {
    static const char *const floats[] = {"half", "float", "double", NULL};
    static const char *const integers[] = {"char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", NULL};
    /* A number for a pointer is a null buffer, which the driver judges. */
    if (!*type || strchr(type, '*')) return UNKNOWN;
    if (is_among(type, floats)) return strpbrk(type, "123468") ? NO_NUMBER : FLOAT;
    if (is_among(type, integers)) return INTEGER;
    if (strcmp(type, program->typedef_name)) {
        strcpy(program->typedef_name, type);
        program->typedef_kind = kind_of_typedef(program, type);
    }
    return program->typedef_kind;
}

/* The plan gives a number in several kinds and sizes, each as its bytes. Of the parameter's kind, the first that the
 * driver takes is the right one. */
static int set_number(handle kernel, uint32_t index, char kind) {
    char planned_kind = *word();
    if (kind == UNKNOWN) kind = planned_kind;
    int code = INVALID_ARG_SIZE;
    for (size_t forms = number_below(MAX_FORMS); forms; forms--) {
        unsigned char bytes[8];
        bool suits = *word() == kind;
        size_t size = number_below(sizeof bytes + 1);
        for (size_t i = 0; i < size; i++) bytes[i] = (unsigned char)number_below(256);
        if (suits && code == INVALID_ARG_SIZE) code = cl.SetKernelArg(kernel, index, size, bytes);
    }
    return code;
}

bool set_arguments(struct program *program, handle kernel, const char *kernel_name) {
    for (uint32_t index = 0; more_words(); index++) {
        struct parameter parameter = parameter_of(program, kernel, kernel_name, index);
        int code;
        const char *form = word();
        if (!strcmp(form, "local")) {
            code = cl.SetKernelArg(kernel, index, number_below(1u << 31), NULL);
        } else if (!strcmp(form, "bytes")) {
            unsigned char bytes[1024];
            size_t size = number_below(sizeof bytes + 1);
            for (size_t i = 0; i < size; i++) bytes[i] = (unsigned char)number_below(256);
            code = cl.SetKernelArg(kernel, index, size, bytes);
        } else if (!strcmp(form, "buffer")) {
            code = cl.SetKernelArg(kernel, index, sizeof(handle), buffer_argument());
        } else {
            code = set_number(kernel, index, kind_of(program, parameter.type));
        }
        if (code == INVALID_ARG_SIZE) {
            char message[500];
            int used = snprintf(message, sizeof message, "argument %u of the kernel %.100s does not fit its parameter",
                                index + 1, kernel_name);
            if (*parameter.type)
                snprintf(message + used, sizeof message - (size_t)used, ", %s %s", parameter.type, parameter.name);
            return report_failure("crashed", message, "");
        }
        if (!succeeded(code, "setting a kernel's argument")) return false;
    }
    return true;
}
