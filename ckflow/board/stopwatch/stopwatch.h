#ifndef STOPWATCH_H
#define STOPWATCH_H

#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

double now_s(void);
__attribute__((noreturn)) void fail(const char *doing, const char *what);
void print_hex(const char *key, const char *bytes, size_t count);

/* lock.c */
int hold(const char *lock_path, const char *holder, double patience_s);
void occupy(const char *lock_path);
bool is_held_by(pid_t holder);

/* run.c */
int run(char **arguments);

/* tree.c */
void end_descendants(void);

/* gauges.c: sensor files, sampled while the program runs. */
void add_gauge(const char *path, const char *factor_path, double wraps_at, double period_s);
void start_gauges(double time);
/* Samples the gauges that are due, or all of them, and returns when the next one is due. */
double sample_gauges(double time, bool all);
void print_gauges(void);

#endif
