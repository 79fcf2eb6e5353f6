#ifndef STOPWATCH_H
#define STOPWATCH_H

#define _GNU_SOURCE
#ifndef __ANDROID__
#define _FILE_OFFSET_BITS 64
#endif
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

double now_s(void);
__attribute__((noreturn)) void fail(const char *doing, const char *what);
void put_hex(const char *bytes, size_t count);
void print_hex(const char *key, const char *bytes, size_t count);

/* lock.c */
enum { HELD, BUSY };
bool lock_byte(int file, int byte, int command, short type);
/* By another process. */
bool is_locked(int file, int byte);
int hold(char **arguments, bool knows_queue);
int look(const char *lock_path);
void occupy(const char *lock_path);
bool is_held_by(pid_t holder);
/* Whether it has been held ever since `occupy`: a lock on a file that was removed or replaced keeps nobody out. */
bool was_held_throughout(pid_t holder);

/* leftovers.c */
/* Marks this process and all that it starts. */
void mark_job(const char *lock_path);
/* Kills what is left of this lock's jobs, as far as this user may. Gives a process that was still there, or 0. */
pid_t end_leftovers(const char *lock_path);

/* queue.c */
struct ticket {
    /* -1 if the queue or the disk is full. Such a command is not listed, and is served when no other waits. */
    int slot;
    long long arrived_ms, took_ms, ends_ms;
    const char *who, *purpose;
};
enum standing { ABSENT = 0, WAITING = 1, HOLDING = 2, TAKING = WAITING | HOLDING };
long long uptime_ms(void);
const char *holder_name(int file);
void write_holder_name(int file, const char *who);
void join_queue(int file, struct ticket *ticket);
bool write_ticket(int file, const struct ticket *ticket);
void show_as(int file, const struct ticket *ticket, enum standing standing);
/* The other processes that wait: those ahead of a ticket, or all of them for NULL. */
int count_waiters(int file, const struct ticket *ahead_of);
bool has_newcomer(int file);
/* Prints nothing if the queue is as it was last printed. */
void print_queue(int file, const struct ticket *own, bool with_newcomer);

/* run.c */
int run(char **arguments);

/* stream.c */
int stream(char **arguments);

/* moments.c */
void start_moments(double time);
void begin_work(double time);
double worked_s(double time);
/* Samples the gauges and ends the moment, as far as that is due, and returns when the next thing is. */
double sample_moment(double time);
/* When sample_moment is next due. */
double next_sample(void);
void end_moment(double time);
/* For a command that keeps going: make its pipe, pass that on in the child, and read some of it. */
int open_reports(const char *duration_s);
void hand_over_reports(void);
bool read_reports(void);
/* Pass on a last line that lacks its newline. */
void end_reports(void);
/* When such a command's time limit starts to count: at its latest report, but no later than the duration's end. */
double limit_counts_from(double start, double duration_s);

/* inspect.c. A stamp changes whenever its file does. Its type is f (a file), F (a file of over 1 MB), d (a folder),
 * k (a file of /proc or /sys), l (a link that leads nowhere), o (anything else) or - (nothing). */
struct stamp {
    char type;
    /* Of what a program is likely to ask about: the size, the mode, the time of the last edit, and a link's text. */
    uint64_t version;
    /* Of what tells an edit that kept all those. */
    uint64_t copy;
};
bool is_kernel_file(const char *path);
struct stamp stamp_of(const char *path);
struct stamp stamp_of_names(const char *folder);
void print_stamp(const char *key, struct stamp stamp);
uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t count);
int inspect(char **arguments);
int print_environment(void);

/* renew.c */
int renew(const char *folder);

/* stamp.c */
int stamp_folder(const char *folder);

/* notes.c */
enum use { READ = 'r', LOOK = 's', LIST = 'd', LINK = 'l', REPLACE = 'w', ADD_TO = 'a' };
void start_notes(void);
bool resolve(pid_t process, const char *path, bool follows_last, char real[PATH_MAX]);
void note(enum use use, const char *real_path);
/* Why the notes may lack something. With a disturbance, the run may also have gone otherwise than with no tracer. */
void note_problem(const char *problem);
void note_disturbance(const char *problem);
void note_stop(void);
unsigned long observed_stops(void);
void print_notes(void);

/* observe.c. It forks, and returns in the child, while the parent observes the child and then ends as the child did. */
void become_observed(void);

/* counters.c */
void add_counter(uint32_t type, uint64_t config);
void start_counters(void);
void print_counters(void);

/* tree.c */
void end_descendants(void);

/* nvml.c. Start the reader before becoming a subreaper. The two calls around a run may wait for it. */
void start_gpu_reader(const char *path);
void before_gpu_run(bool has_timeline);
/* False if the gauges have nothing to add. */
bool after_gpu_run(void);
/* Takes in what the reader has sent, without waiting. The gauges keep those values until the next call. */
void listen_to_gpus(void);
double read_gpu_gauge(const char *key, double time);

/* gauges.c: sensor files, sampled while the program runs. */
void add_gauge(const char *path, const char *factor_path, double wraps_at, double period_s);
/* Starts a program that is not the stopwatch's child, on the second end of a socket, and returns the first. */
int start_helper(const int ends[2], const char *const *words);
/* Call it before becoming a subreaper, so that the reader is not ended with each run's processes. */
void start_root_reader(const char *script);
void start_gauges(double time);
/* Starts new readings from the last samples, so that no step of a counter falls between two readings. */
void continue_gauges(double time);
/* Samples the gauges that are due, or all of them, and returns when the next one is due. */
double sample_gauges(double time, bool all);
/* Samples the GPUs' gauges once more for a run that ended at this time, which their energy counters lag behind. */
void finish_gpu_gauges(double time);
void print_gauges(void);

#endif
