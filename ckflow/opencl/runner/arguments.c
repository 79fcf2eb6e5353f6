/* Giving a kernel its arguments, with each number in the type of its parameter.
 * Sizes are checked here, because a driver may not: PoCL 3.1 takes any size for a typedef, an enum or a struct. */
#include "output.h"
#include "plan.h"

#include <string.h>

enum { INVALID_ARG_INDEX = -49, INVALID_ARG_SIZE = -51, MAX_FORMS = 8, MAX_BYTES = 1024 };
/* Not a code of OpenCL's. */
enum { TYPE_IS_UNKNOWN = 1 };

static size_t read_bytes(unsigned char bytes[MAX_BYTES]) {
    size_t size = number_below(MAX_BYTES + 1);
    for (size_t i = 0; i < size; i++) bytes[i] = (unsigned char)number_below(256);
    return size;
}

static int set_bytes(struct program *program, handle kernel, uint32_t index, const char *type_name) {
    unsigned char bytes[MAX_BYTES];
    size_t size = read_bytes(bytes), wanted = size_of_type(program, type_name);
    if (wanted && size != wanted) return INVALID_ARG_SIZE;
    return cl.SetKernelArg(kernel, index, size, bytes);
}

/* The plan gives a number's bytes in each kind and size that can hold it. */
static int set_number(struct program *program, handle kernel, uint32_t index, const char *type_name, double *taken) {
    if (!*type_name) return TYPE_IS_UNKNOWN;
    struct type type = number_type(program, type_name);
    bool is_pointer = strchr(type_name, '*');
    int code = INVALID_ARG_SIZE;
    for (size_t form = 0, forms = number_below(MAX_FORMS); form < forms; form++) {
        unsigned char bytes[MAX_BYTES];
        char kind = *word();
        size_t size = read_bytes(bytes);
        bool is_null = is_pointer && kind == INTEGER && size == sizeof(handle) && !memcmp(bytes, &(handle){0}, size);
        if (!is_null && (kind != type.kind || size != type.bytes)) continue;
        code = cl.SetKernelArg(kernel, index, size, bytes);
        *taken = (double)form;
    }
    return code;
}

static int set_argument(struct program *program, handle kernel, uint32_t index, const char *type_name, double *taken) {
    const char *form = word();
    if (!strcmp(form, "number")) return set_number(program, kernel, index, type_name, taken);
    if (!strcmp(form, "bytes")) return set_bytes(program, kernel, index, type_name);
    if (number_type(program, type_name).bytes) return INVALID_ARG_SIZE; /* memory, for a number or a vector */
    if (!strcmp(form, "local")) return cl.SetKernelArg(kernel, index, number_below(1u << 31), NULL);
    if (strcmp(form, "buffer")) bad_plan("unknown form of argument");
    const handle *memory = buffer_argument();
    note_binding(kernel, index, *memory);
    return cl.SetKernelArg(kernel, index, sizeof *memory, memory);
}

static bool refuse(int code, const char *kernel_name, uint32_t index, const struct parameter *parameter) {
    char message[600];
    size_t used = (size_t)sprintf(message, "argument %u of the kernel %.100s ", index + 1, kernel_name);
    if (code == TYPE_IS_UNKNOWN)
        strcpy(message + used, "is a number, and neither the driver nor the source tells its parameter's type. "
                               "Write the kernel's name and parameters out as void NAME(...)");
    else if (*parameter->type)
        sprintf(message + used, "does not fit its parameter, %s %s", parameter->type, parameter->name);
    else
        strcpy(message + used, "does not fit its parameter");
    return report_failure("crashed", message, "");
}

bool set_arguments(struct program *program, handle kernel, const char *kernel_name, struct forms_taken *taken) {
    taken->count = 0;
    uint32_t count = UINT32_MAX;
    cl.GetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    for (uint32_t index = 0; more_words(); index++) {
        if (index == count) return succeeded(INVALID_ARG_INDEX, "setting a kernel's argument");
        if (index == MAX_ARGUMENTS) bad_plan("too many arguments");
        taken->positions[taken->count++] = 0;
        struct parameter parameter = parameter_of(program, kernel, kernel_name, index);
        int code = set_argument(program, kernel, index, parameter.type, &taken->positions[index]);
        if (code == INVALID_ARG_SIZE || code == TYPE_IS_UNKNOWN) return refuse(code, kernel_name, index, &parameter);
        if (!succeeded(code, "setting a kernel's argument")) return false;
    }
    return true;
}
