#ifndef READER_H
#define READER_H

#include <stdbool.h>
#include <stddef.h>

enum { MAX_GPUS = 16, MAX_USERS = 256 };

/* A process on a GPU. The id 0 stands for processes that NVML does not list, and whose memory shows them. */
struct user {
    unsigned id;
    unsigned long long bytes;
    bool only_draws;
    /* INFERRED is the command's too, though not by its id. See users.c. */
    enum { UNKNOWN, COMMAND, INFERRED, OTHER } owner;
};

enum { POWER_CAP, HEAT, POWER_BRAKE, SLOWDOWN, SYNC_BOOST, REASONS };

struct gpu {
    void *handle;
    /* The latest poll's. A value that NVML does not give is NaN. */
    double celsius, used_mb, busy_mhz;
    unsigned long long reason_bits;
    /* These count the polls at which the command was on the GPU, or add up over them. */
    double polls, inferred, shared, drawn_on, reasons[REASONS];
    /* Those of them at which NVML gave the reasons, and each clock. */
    double reason_polls;
    struct clock_sum {
        double polls, mhz;
    } sm_clock, memory_clock;
    double last_used;

    struct user users[MAX_USERS];
    int user_count, hidden_polls;
    bool lists_users;
    /* The memory that counts as used while nothing uses it. */
    double idle_mb;

    struct {
        /* The counter and when it was read; the same at its last timed step; and when to read it next. */
        double joules, time, step_joules, step_time, due;
        /* When the present search for a step began, or 0, and how long to leave before the next. */
        double search_began, rest_s;
        /* The mean power between two timed steps, or 0; the longest that the counter stood still;
         * and the size of the step in which the latest run ended. */
        double watts, still_s, end_joules;
    } energy;
};

extern struct gpu gpus[MAX_GPUS];
extern int gpu_count;

double now_s(void);

/* nvml.c. A query gives NaN where the GPU or its driver has no answer. */
enum clock { SM_CLOCK = 1, MEMORY_CLOCK = 2 };
void open_nvml(void);
void read_driver(char *text, unsigned size);
void read_name(const struct gpu *gpu, char *text, unsigned size);
double read_mhz(const struct gpu *gpu, enum clock clock);
double read_top_mhz(const struct gpu *gpu, enum clock clock);
double read_celsius(const struct gpu *gpu);
double read_joules(const struct gpu *gpu);
double read_watts(const struct gpu *gpu);
double read_limit_watts(const struct gpu *gpu);
double read_reason_bits(const struct gpu *gpu);
bool is_split(const struct gpu *gpu);
struct memory {
    double total_mb, used_mb;
    /* Whether `used_mb` includes what the driver keeps for itself. */
    bool counts_reserved;
};
struct memory read_memory(const struct gpu *gpu);
/* Gives their number, or -1 if NVML does not tell. */
int read_users(const struct gpu *gpu, struct user users[MAX_USERS]);

/* users.c. These count the polls at which the command had the driver open and may have used a GPU unseen,
 * and those at which its processes could not be told from others. */
extern double blind_polls, confused_polls;
void find_users(int stopwatch);

/* energy.c */
void refresh_energy(struct gpu *gpu);
void finish_energy(void);
/* Reads the counter if that is due, and returns when it next is. */
double follow_energy(struct gpu *gpu);

#endif
