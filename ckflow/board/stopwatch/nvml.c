/* The gauges of NVIDIA's GPUs, named nvml:KEY. A reader in ../gpu_reader loads NVML, and ten times a second sends a
 * message of the form " KEY=VALUE KEY=VALUE...". The stopwatch waits for it only between runs. */
#include "stopwatch.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* The driver may take seconds to start. After that, values as old as this count as none. */
static const double STARTING_S = 30, PATIENCE_S = 5;
/* The energy counter is slow to read, and tells nothing of a run that is shorter than this. */
static const double SHORTEST_RUN_S = 1;

static int reader = -1, requests;
static char message[1 << 14];
static double heard, run_began = -INFINITY;

static void give_up(void) {
    close(reader);
    reader = -1;
    message[0] = 0;
}

void listen_to_gpus(void) {
    if (reader < 0) return;
    ssize_t count;
    while ((count = recv(reader, message, sizeof message - 1, MSG_DONTWAIT)) > 0) {
        message[count] = 0;
        heard = now_s();
    }
    if (count == 0) give_up();
    else if (now_s() > heard + PATIENCE_S) message[0] = 0;
}

static double value_of(const char *key) {
    char wanted[64];
    size_t length = (size_t)snprintf(wanted, sizeof wanted, " %s=", key);
    const char *found = strstr(message, wanted);
    return found ? strtod(found + length, NULL) : NAN;
}

double read_gpu_gauge(const char *key, double time) {
    if (strcmp(key, "now")) return value_of(key);
    return message[0] ? time : NAN;
}

static void ask(const char *request, double patience_s) {
    if (reader < 0) return;
    send(reader, request, 1, MSG_NOSIGNAL);
    requests++;
    for (double end = now_s() + patience_s; reader >= 0 && value_of("answers") != requests; listen_to_gpus()) {
        if (now_s() > end) give_up();
        else poll(&(struct pollfd){.fd = reader, .events = POLLIN}, 1, 100);
    }
}

void start_gpu_reader(const char *path) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends)) fail("make", "a socket");
    char stopwatch[24];
    snprintf(stopwatch, sizeof stopwatch, "%d", (int)getpid());
    reader = start_helper(ends, (const char *[]){path, stopwatch, NULL});
}

void before_gpu_run(bool has_timeline) {
    if (now_s() >= run_began + SHORTEST_RUN_S) ask(has_timeline ? "t" : "s", requests ? PATIENCE_S : STARTING_S);
    run_began = now_s();
}

bool after_gpu_run(void) {
    if (reader < 0 || now_s() < run_began + SHORTEST_RUN_S) return false;
    ask("e", PATIENCE_S);
    return true;
}
