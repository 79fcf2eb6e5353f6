/* Learning the types of a kernel's parameters: from the driver and, where that does not tell, from its compiler. */
#include "output.h"
#include "plan.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LIST = 4096 };

/* What a probe gave, so that each is built once for a program. */
struct answer {
    struct answer *next;
    char *question, text[MAX_LIST];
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

/* Builds a source with a kernel added, whose `body` writes to `ckflow_out`. `text` stays empty if that fails. */
static void run_probe(const struct program *program, const char *source, const char *body, char text[MAX_LIST]) {
    char *whole = allocate(strlen(source) + strlen(body) + 100);
    sprintf(whole, "%s\n__kernel void ckflow_probe(__global char *ckflow_out) { %s }\n", source, body);
    struct program probe = {.source = whole, .options = program->options, .binary_use = program->binary_use};
    bool is_built = build_program(&probe, false);
    free(whole);
    free((char *)probe.parameters);
    if (!is_built) return;
    int code;
    struct launch launch = {cl.CreateKernel(probe.built, "ckflow_probe", &code), {1, 1, 1}, {1, 1, 1}};
    if (code) return;
    handle out = cl.CreateBuffer(context, CL_MEM_READ_WRITE, MAX_LIST, NULL, &code);
    if (code) return;
    if (!cl.SetKernelArg(launch.kernel, 0, sizeof out, &out) &&
        !cl.EnqueueNDRangeKernel(queue, launch.kernel, 3, NULL, launch.global, launch.local, 0, NULL, NULL))
        cl.EnqueueReadBuffer(queue, out, 1, 0, MAX_LIST - 1, text, 0, NULL, NULL);
    cl.ReleaseMemObject(out);
}

static struct answer *earlier_answer(const struct program *program, const char *question) {
    struct answer *answer = program->answers;
    while (answer && strcmp(answer->question, question)) answer = answer->next;
    return answer;
}

static struct answer *new_answer(struct program *program, const char *question) {
    struct answer *answer = allocate(sizeof *answer);
    answer->question = strcpy(allocate(strlen(question) + 1), question);
    answer->next = program->answers;
    return program->answers = answer;
}

/* The value of an expression at the end of the source, within 16 bits. 0 if it does not compile. */
static int evaluate(struct program *program, const char *expression) {
    struct answer *answer = earlier_answer(program, expression);
    if (!answer) {
        char body[1024];
        snprintf(body, sizeof body, "*(__global short *)ckflow_out = %s;", expression);
        answer = new_answer(program, expression);
        run_probe(program, program->source, body, answer->text);
    }
    int16_t value;
    memcpy(&value, answer->text, sizeof value);
    return value;
}

static bool is_in_name(char letter) { return isalnum((unsigned char)letter) || letter == '_'; }

/* The length of the text before the first of `stops` that is outside any parentheses, or of all of it. */
static size_t length_before(const char *text, const char *stops) {
    size_t length = 0;
    for (int depth = 0; text[length] && (depth || !strchr(stops, text[length])); length++)
        depth += (text[length] == '(') - (text[length] == ')');
    return length;
}

/* Where the next "void NAME(" from `from` on has its parenthesis. NULL if there is none. */
static const char *find_list(const char *from, const char *kernel_name) {
    static const char spaces[] = " \t\r\n";
    while ((from = strstr(from, "void"))) {
        from += strlen("void");
        const char *name = from + strspn(from, spaces);
        if (name == from || strncmp(name, kernel_name, strlen(kernel_name))) continue;
        const char *list = name + strlen(kernel_name);
        list += strspn(list, spaces);
        if (*list == '(') return list;
    }
    return NULL;
}

/* A kernel's parameter list in its parentheses, as the preprocessor leaves it. Empty if it cannot be had.
 * Each "void NAME(LIST)" becomes a declaration, then a string of LIST, then the head of a kernel for the old body. */
static const char *preprocessed_list(struct program *program, const char *kernel_name) {
    struct answer *answer = earlier_answer(program, kernel_name);
    if (answer) return answer->text;
    answer = new_answer(program, kernel_name);

    static const char macros[] = "#define ckflow_quote(x) #x\n#define ckflow_expand(x) ckflow_quote(x)\n";
    char *source = strcpy(allocate(sizeof macros), macros);
    const char *rest = program->source;
    for (const char *list; (list = find_list(rest, kernel_name));) {
        int before = (int)(list - rest), length = (int)length_before(list + 1, ")") + 2;
        if (list[length - 1] != ')') break;
        char *longer = allocate(strlen(source) + (size_t)before + 3 * (size_t)length + 100);
        sprintf(longer, "%s%.*s; __constant char ckflow_list[] = ckflow_expand(%.*s); __kernel void ckflow_body%.*s",
                source, before + length, rest, length, list, length, list);
        free(source);
        source = longer;
        rest = list + length;
    }
    char *whole = allocate(strlen(source) + strlen(rest) + 1), body[200];
    sprintf(whole, "%s%s", source, rest);
    snprintf(body, sizeof body, "for (int i = 0; i < sizeof ckflow_list && i < %d; i++) ckflow_out[i] = ckflow_list[i];",
             MAX_LIST);
    run_probe(program, whole, body, answer->text);
    free(whole);
    free(source);
    return answer->text;
}

static struct parameter described_by_list(const char *list, uint32_t index) {
    struct parameter parameter = {"", ""};
    for (; *list && index; index--) list += 1 + length_before(list + 1, ",)");
    if (*list != '(' && *list != ',') return parameter;
    const char *type = list + 1 + strspn(list + 1, " "), *end = type + length_before(type, ",)");
    if (!*end) return parameter; /* the list was cut short */
    if (!strncmp(type, "const ", strlen("const "))) type += strlen("const ");
    while (end > type && end[-1] == ' ') end--;
    const char *name = end;
    while (name > type && is_in_name(name[-1])) name--;
    snprintf(parameter.name, sizeof parameter.name, "%.*s", (int)(end - name), name);
    while (name > type && name[-1] == ' ') name--;
    snprintf(parameter.type, sizeof parameter.type, "%.*s", (int)(name - type), type);
    return parameter;
}

struct parameter parameter_of(struct program *program, handle kernel, const char *kernel_name, uint32_t index) {
    struct parameter parameter = {"", ""};
    if (program->parameters) parameter = described_in(program->parameters, kernel_name, index);
    else if (driver_describes(program)) parameter = described_by_driver(kernel, index);
    if (*parameter.type) return parameter;
    return described_by_list(preprocessed_list(program, kernel_name), index);
}

/* One of OpenCL's own numbers, or a vector of one. Any other type has 0 bytes here. */
static struct type built_in_type(const char *name) {
    static const struct {
        const char *name;
        struct type type;
    } numbers[] = {
        {"char", {INTEGER, 1}}, {"uchar", {INTEGER, 1}}, {"short", {INTEGER, 2}}, {"ushort", {INTEGER, 2}},
        {"int", {INTEGER, 4}},  {"uint", {INTEGER, 4}},  {"long", {INTEGER, 8}},  {"ulong", {INTEGER, 8}},
        {"half", {FLOAT, 2}},   {"float", {FLOAT, 4}},   {"double", {FLOAT, 8}},
    };
    static const struct {
        const char *suffix;
        size_t lanes;
    } vectors[] = {{"2", 2}, {"3", 4}, {"4", 4}, {"8", 8}, {"16", 16}};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        if (strncmp(name, numbers[i].name, strlen(numbers[i].name))) continue;
        const char *suffix = name + strlen(numbers[i].name);
        if (!*suffix) return numbers[i].type;
        for (size_t j = 0; j < sizeof vectors / sizeof *vectors; j++)
            if (!strcmp(suffix, vectors[j].suffix))
                return (struct type){NO_NUMBER, vectors[j].lanes * numbers[i].type.bytes};
    }
    return (struct type){NO_NUMBER, 0};
}

struct type number_type(struct program *program, const char *name) {
    struct type type = built_in_type(name);
    if (type.bytes || !*name || strchr(name, '*')) return type;
    /* Only a number can be cast to float, and only a floating-point one can hold 0.5. */
    char expression[400];
    snprintf(expression, sizeof expression, "((float)(%s)0.5f > 0 ? -1 : 1) * (int)sizeof(%s)", name, name);
    int signed_bytes = evaluate(program, expression);
    if (!signed_bytes) return type;
    return (struct type){signed_bytes < 0 ? FLOAT : INTEGER, (size_t)abs(signed_bytes)};
}

size_t size_of_type(struct program *program, const char *name) {
    size_t bytes = built_in_type(name).bytes;
    if (bytes || !*name || strchr(name, '*')) return bytes;
    char expression[200];
    snprintf(expression, sizeof expression, "sizeof(%s)", name);
    return (uint16_t)evaluate(program, expression);
}
