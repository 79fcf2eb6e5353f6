#include "output.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static FILE *results;

void open_results(void) {
    const char *path = getenv("CKFLOW_RESULT");
    if (!path || !(results = fopen(path, "w"))) die("cannot write the file named by CKFLOW_RESULT");
}

void begin_record(const char *kind) { fprintf(results, "{\"kind\":\"%s\"", kind); }

void text_field(const char *key, const char *text) {
    fprintf(results, ",\"%s\":\"", key);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        fprintf(results, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    fputc('"', results);
}

static void number(double value) {
    if (isfinite(value)) fprintf(results, "%.15g", value);
    else fputs("null", results);
}

void number_field(const char *key, double value) {
    fprintf(results, ",\"%s\":", key);
    number(value);
}

void list_field(const char *key, const double *numbers, size_t count) {
    fprintf(results, ",\"%s\":[", key);
    for (size_t i = 0; i < count; i++) {
        if (i) fputc(',', results);
        number(numbers[i]);
    }
    fputc(']', results);
}

void end_record(void) {
    if (fputs("}\n", results) < 0 || fflush(results)) die("cannot write results: is the disk full?");
}

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("runner: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(2);
}

void *allocate(size_t bytes) {
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory) die("cannot allocate %zu bytes", bytes);
    return memory;
}
