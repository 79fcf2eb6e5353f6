/* Reads NVIDIA's GPUs for the stopwatch. It is a process of its own, because the stopwatch may be static, and because
 * a call to the driver can block for a tenth of a second, which must not delay the stopwatch.
 *   gpu_reader describe        print the GPUs as JSON
 *   gpu_reader STOPWATCH_PID   keep sending the values of gauges over the socket that is its input; see nvml.c there
 */
#include "reader.h"

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const double POLL_S = 0.1;
/* The clock's gauge while the command is not at work, so that its least value is the lowest clock of the work. */
static const double NOT_BUSY_MHZ = 1e6;
/* nvml.h's reasons for a clock. Those that are left out, such as a setting, are no throttling. */
enum { IDLE_BIT = 0x1, SLOWDOWN_BIT = 0x8, CAUSES_OF_SLOWDOWN = 0x40 | 0x80 };
static const struct {
    const char *name;
    unsigned bits;
} reasons[REASONS] = {
    [POWER_CAP] = {"power_cap", 0x4},        [HEAT] = {"heat", 0x20 | 0x40},      [POWER_BRAKE] = {"power_brake", 0x80},
    [SLOWDOWN] = {"slowdown", SLOWDOWN_BIT}, [SYNC_BOOST] = {"sync_boost", 0x10},
};

struct gpu gpus[MAX_GPUS];
int gpu_count;

double now_s(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void print_text(const char *key, const char *text) {
    printf("\"%s\":\"", key);
    for (; *text; text++) putchar(*text < ' ' || *text > '~' || strchr("\"\\", *text) ? '?' : *text);
    putchar('"');
}

static void print_number(const char *key, double value) {
    if (!isnan(value)) printf(",\"%s\":%.0f", key, value);
}

static int describe(void) {
    char text[96];
    read_driver(text, sizeof text);
    printf("\nckflow-gpus {");
    print_text("driver", text);
    printf(",\"gpus\":[");
    for (const struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++) {
        read_name(gpu, text, sizeof text);
        printf(gpu > gpus ? ",{" : "{");
        print_text("model", text);
        print_number("memory_mb", read_memory(gpu).total_mb);
        print_number("max_mhz", read_top_mhz(gpu, SM_CLOCK));
        print_number("max_memory_mhz", read_top_mhz(gpu, MEMORY_CLOCK));
        print_number("power_limit_w", read_limit_watts(gpu));
        print_number("celsius", read_celsius(gpu));
        struct user users[MAX_USERS];
        bool is_taken = read_users(gpu, users) > 0 && !users[0].only_draws;
        printf(",\"is_taken\":%s,\"mig\":%s}", is_taken ? "true" : "false", is_split(gpu) ? "true" : "false");
    }
    puts("]}");
    return 0;
}

static void count_reasons(struct gpu *gpu) {
    double answer = read_reason_bits(gpu);
    if (isnan(answer)) return;
    gpu->reason_polls++;
    unsigned long long before = gpu->reason_bits, bits = gpu->reason_bits = (unsigned long long)answer;
    if (bits & IDLE_BIT) return;
    /* A slowdown also shows for an instant while the clock changes. */
    if (!(before & SLOWDOWN_BIT) || bits & CAUSES_OF_SLOWDOWN) bits &= ~(unsigned long long)SLOWDOWN_BIT;
    for (int reason = 0; reason < REASONS; reason++) gpu->reasons[reason] += (bits & reasons[reason].bits) != 0;
}

static void count_clock(struct clock_sum *sum, double mhz) {
    if (isnan(mhz)) return;
    sum->polls++;
    sum->mhz += mhz;
}

static void count_use(struct gpu *gpu) {
    bool is_known = false, is_inferred = false, is_shared = false, is_drawn_on = false;
    for (const struct user *user = gpu->users; user < gpu->users + gpu->user_count; user++) {
        is_known |= user->owner == COMMAND;
        is_inferred |= user->owner == INFERRED;
        is_shared |= user->owner == OTHER && !user->only_draws;
        is_drawn_on |= user->owner == OTHER && user->only_draws;
    }
    gpu->busy_mhz = NOT_BUSY_MHZ;
    if (!is_known && !is_inferred) return;
    gpu->last_used = now_s();
    gpu->polls++;
    gpu->inferred += !is_known;
    gpu->shared += is_shared;
    gpu->drawn_on += is_drawn_on;
    count_reasons(gpu);
    double mhz = read_mhz(gpu, SM_CLOCK);
    count_clock(&gpu->sm_clock, mhz);
    count_clock(&gpu->memory_clock, read_mhz(gpu, MEMORY_CLOCK));
    if (!isnan(mhz) && !(gpu->reason_bits & IDLE_BIT)) gpu->busy_mhz = mhz;
}

static void poll_gpus(int stopwatch) {
    for (struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++) {
        gpu->celsius = read_celsius(gpu);
        gpu->used_mb = read_memory(gpu).used_mb;
    }
    find_users(stopwatch);
    for (struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++) count_use(gpu);
}

static char message[1 << 14];
static size_t message_length;

static void add(const struct gpu *gpu, const char *name, double value) {
    message_length += (size_t)sprintf(message + message_length, " %d.%s=%.15g", (int)(gpu - gpus), name, value);
}

/* `answers` counts the stopwatch's requests that have been dealt with. */
static bool send_gauges(int answers) {
    const char *heading = " answers=%d blind=%.0f confused=%.0f";
    message_length = (size_t)sprintf(message, heading, answers, blind_polls, confused_polls);
    for (const struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++) {
        add(gpu, "polls", gpu->polls);
        add(gpu, "inferred", gpu->inferred);
        add(gpu, "shared", gpu->shared);
        add(gpu, "drawn_on", gpu->drawn_on);
        add(gpu, "reason_polls", gpu->reason_polls);
        add(gpu, "mhz_polls", gpu->sm_clock.polls);
        add(gpu, "mhz_sum", gpu->sm_clock.mhz);
        add(gpu, "memory_mhz_polls", gpu->memory_clock.polls);
        add(gpu, "memory_mhz_sum", gpu->memory_clock.mhz);
        add(gpu, "busy_mhz", gpu->busy_mhz);
        add(gpu, "celsius", gpu->celsius);
        add(gpu, "used_mb", gpu->used_mb);
        add(gpu, "watts", gpu->energy.watts);
        add(gpu, "joules", gpu->energy.joules);
        add(gpu, "joules_time", gpu->energy.time);
        add(gpu, "end_joules", gpu->energy.end_joules);
        add(gpu, "still_s", gpu->energy.still_s);
        for (int reason = 0; reason < REASONS; reason++) add(gpu, reasons[reason].name, gpu->reasons[reason]);
    }
    return write(0, message, message_length) > 0;
}

/* It ends when the stopwatch does. A request is s before a run starts, t before a timeline does, and e at the end.
 * Only a timeline needs the power, for which the slow energy counter is read while the command runs. */
static int serve(int stopwatch) {
    for (struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++) {
        struct memory memory = read_memory(gpu);
        if (memory.counts_reserved) gpu->idle_mb = memory.used_mb;
    }
    double poll_due = 0;
    char request = 0;
    bool has_timeline = false;
    for (int answers = 0;;) {
        if (request == 'e') finish_energy();
        for (int g = 0; (request == 's' || request == 't') && g < gpu_count; g++) refresh_energy(&gpus[g]);
        has_timeline |= request == 't';
        answers += request != 0;
        if (request || now_s() >= poll_due) {
            poll_due = now_s() + POLL_S;
            poll_gpus(stopwatch);
            if (!send_gauges(answers)) return 0;
        }
        double wake = poll_due;
        for (int g = 0; has_timeline && g < gpu_count; g++) {
            double due = follow_energy(&gpus[g]);
            if (due < wake) wake = due;
        }
        double wait_ms = (wake - now_s()) * 1000;
        request = 0;
        bool is_asked = poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, wait_ms > 0 ? (int)wait_ms + 1 : 0) > 0;
        if (is_asked && read(0, &request, 1) != 1) return 0;
    }
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    open_nvml();
    return strcmp(argv[1], "describe") ? serve(atoi(argv[1])) : describe();
}
