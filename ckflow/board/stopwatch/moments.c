/* The clock of --duration. It cuts the time into moments, and prints the gauges' readings over each.
 * A command that keeps its own work going reports on it through a pipe, whose lines are passed on to the host. */
#include "stopwatch.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double MOMENT_S = 0.25;
/* A shell can write only to descriptors of one digit. */
enum { REPORTS_FD = 9 };

/* When the work began, when the present moment did, and when the command last reported. */
static double began = INFINITY, moment_began, heard;
static double sample_due;
static int reports[2] = {-1, -1};
static char line[1 << 16];
static size_t line_length;

void start_moments(double time) {
    start_gauges(time);
    heard = moment_began = time;
}

void begin_work(double time) { began = time; }

double worked_s(double time) { return time > began ? time - began : 0; }

void end_moment(double time) {
    sample_gauges(time, true);
    printf("\nckflow-moment {\"elapsed_s\":%.6f,\"length_s\":%.6f", worked_s(time), time - moment_began);
    print_gauges();
    puts("}");
    fflush(stdout);
    continue_gauges(time);
    moment_began = time;
}

double sample_moment(double time) {
    if (time >= moment_began + MOMENT_S) end_moment(time);
    double gauges_due = sample_gauges(time, false), moment_due = moment_began + MOMENT_S;
    sample_due = gauges_due < moment_due ? gauges_due : moment_due;
    return sample_due;
}

double next_sample(void) { return sample_due; }

int open_reports(const char *duration_s) {
    if (pipe2(reports, O_CLOEXEC)) fail("make", "a pipe");
    fcntl(reports[0], F_SETFL, O_NONBLOCK);
    setenv("CKFLOW_DURATION_S", duration_s, 1);
    setenv("CKFLOW_MOMENTS_FD", (char[]){'0' + REPORTS_FD, 0}, 1);
    return reports[0];
}

void hand_over_reports(void) {
    dup2(reports[1], REPORTS_FD);
    fcntl(REPORTS_FD, F_SETFD, 0);
}

static void take_line(double time) {
    if (line_length && line[line_length - 1] == '\r') line_length--;
    if (isinf(began) && line_length == 5 && !memcmp(line, "start", 5)) {
        end_moment(time); /* so that no moment holds both loading and work */
        begin_work(time);
    } else if (line_length) {
        printf("\nckflow-work {\"has_begun\":%s", isinf(began) ? "false" : "true");
        print_hex("line", line, line_length);
        puts("}");
    }
    heard = time;
    line_length = 0;
}

bool read_reports(void) {
    char bytes[4096];
    ssize_t count = read(reports[0], bytes, sizeof bytes);
    for (ssize_t i = 0; i < count; i++) {
        if (bytes[i] == '\n') take_line(now_s());
        else if (line_length < sizeof line) line[line_length++] = bytes[i];
    }
    return count > 0;
}

void end_reports(void) {
    if (line_length) take_line(now_s());
}

double limit_counts_from(double start, double duration_s) {
    if (isinf(began)) return start;
    return heard < began + duration_s ? heard : began + duration_s;
}
