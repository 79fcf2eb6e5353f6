/* Results are JSON lines in the file $CKFLOW_RESULT, because some drivers print into stdout. */
#ifndef OUTPUT_H
#define OUTPUT_H

#include <stddef.h>

void open_results(void);
/* A record is begun, given fields, and ended. Ending flushes it, so that it outlives a driver's crash. */
void begin_record(const char *kind);
void text_field(const char *key, const char *text);
void number_field(const char *key, double number);
void list_field(const char *key, const double *numbers, size_t count);
void end_record(void);

__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);
void *allocate(size_t bytes);

#endif
