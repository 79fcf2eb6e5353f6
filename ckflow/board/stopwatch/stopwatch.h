#ifndef STOPWATCH_H
#define STOPWATCH_H

#define _GNU_SOURCE
#ifndef __ANDROID__
#define _FILE_OFFSET_BITS 64
#endif
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

double now_s(void);
__attribute__((noreturn)) void fail(const char *doing, const char *what);
void put_hex(const char *bytes, size_t count);
void print_hex(const char *key, const char *bytes, size_t count);

/* lock.c */
int hold(const char *lock_path, const char *holder, double patience_s);
void occupy(const char *lock_path);
bool is_held_by(pid_t holder);

/* run.c */
int run(char **arguments);

/* inspect.c. A stamp changes whenever its file does. Its type is f (a file), F (a file of over 1 MB), d (a folder),
 * o (anything else) or - (nothing). */
struct stamp {
    char type;
    uint64_t hash;
};
struct stamp stamp_of(const char *path);
void print_stamp(const char *key, struct stamp stamp);
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t count);
int inspect(char **arguments);
int print_environment(void);

/* observe.c */
void start_notes(void);
/* Forks. It returns in the child, while the parent observes the child and then ends as the child did. */
void become_observed(void);
unsigned long observed_stops(void);
void print_notes(void);

/* counters.c */
void add_counter(uint32_t type, uint64_t config);
void start_counters(void);
void print_counters(void);

/* tree.c */
void end_descendants(void);

/* gauges.c: sensor files, sampled while the program runs. */
void add_gauge(const char *path, const char *factor_path, double wraps_at, double period_s);
/* Call it before becoming a subreaper, so that the reader is not ended with each run's processes. */
void start_root_reader(const char *script);
void start_gauges(double time);
/* Samples the gauges that are due, or all of them, and returns when the next one is due. */
double sample_gauges(double time, bool all);
void print_gauges(void);

#endif
