/* What the harness tells the hooks: lines of the log, and a file of arrays. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"

static FILE *results;

static void print_line(const char *kind, const char *format, va_list values) {
    char text[4000];
    vsnprintf(text, sizeof text, format, values);
    for (char *at = text; *at; at++)
        if (*at == '\n' || *at == '\r') *at = ' ';
    printf("\nckflow-%s: %s\n", kind, text);
    fflush(stdout);
}

void report(const char *kind, const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line(kind, format, values);
    va_end(values);
}

/* _exit(), because a library's destructors may hang or crash while its threads are alive. */
void unsupported(const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line("unsupported", format, values);
    _exit(0);
}

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line("error", format, values);
    _exit(1);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) fail("cannot allocate %zu bytes", count * size);
    return memory;
}

void open_results(const char *path) {
    results = fopen(path, "wb");
    if (!results) fail("cannot open %s: %s", path, strerror(errno));
}

static void write_array(const char *name, const char *type, const void *values, size_t size, size_t count) {
    fprintf(results, "%s %s %zu\n", name, type, count);
    if (fwrite(values, size, count, results) != count) fail("cannot write the results: %s", strerror(errno));
}

void write_floats(const char *name, const float *values, size_t count) {
    write_array(name, "float32", values, sizeof *values, count);
}

void write_doubles(const char *name, const double *values, size_t count) {
    write_array(name, "float64", values, sizeof *values, count);
}

void write_tokens(const char *name, const llama_token *values, size_t count) {
    write_array(name, "int32", values, sizeof *values, count);
}

void close_results(void) {
    if (fclose(results)) fail("cannot write the results: %s", strerror(errno));
}
