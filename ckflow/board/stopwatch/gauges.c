#include "stopwatch.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_GAUGES = 256 };

static struct gauge {
    const char *path, *factor_path; /* a value is one file's number, times the other's if there is one */
    double wraps_at, period_s;
    bool broken;
    double time, first, last, least, most, integral, rise;
} gauges[MAX_GAUGES], *gauges_end = gauges;

void add_gauge(const char *path, const char *factor_path, double wraps_at, double period_s) {
    if (gauges_end < gauges + MAX_GAUGES)
        *gauges_end++ = (struct gauge){
            .path = path, .factor_path = factor_path, .wraps_at = wraps_at, .period_s = period_s};
}

static double read_number(const char *path) {
    char text[64] = {0}, *end;
    int file = open(path, O_RDONLY);
    if (file < 0) return NAN;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    double number = strtod(text, &end);
    return length > 0 && end > text ? number : NAN;
}

static double read_gauge(const struct gauge *gauge) {
    return read_number(gauge->path) * (*gauge->factor_path ? read_number(gauge->factor_path) : 1);
}

void start_gauges(double time) {
    for (struct gauge *gauge = gauges; gauge < gauges_end; gauge++) {
        gauge->first = gauge->last = gauge->least = gauge->most = read_gauge(gauge);
        gauge->broken = !isfinite(gauge->first);
        gauge->integral = gauge->rise = 0;
        gauge->time = time;
    }
}

double sample_gauges(double time, bool all) {
    double next = INFINITY;
    for (struct gauge *gauge = gauges; gauge < gauges_end; gauge++) {
        if (gauge->broken) continue;
        if (all || time >= gauge->time + gauge->period_s) {
            double value = read_gauge(gauge);
            if (isfinite(value)) {
                gauge->integral += (value + gauge->last) / 2 * (time - gauge->time);
                gauge->rise += value - gauge->last + (value < gauge->last ? gauge->wraps_at : 0);
                if (value < gauge->least) gauge->least = value;
                if (value > gauge->most) gauge->most = value;
                gauge->last = value;
                gauge->time = time;
            } else if (all) {
                gauge->broken = true; /* without its last reading, its totals would be short */
            }
        }
        double due = gauge->time + gauge->period_s;
        if (due <= time) due = time + gauge->period_s;
        if (due < next) next = due;
    }
    return next;
}

void print_gauges(void) {
    printf(",\"gauges\":[");
    for (const struct gauge *g = gauges; g < gauges_end; g++) {
        if (g > gauges) putchar(',');
        if (g->broken) printf("null");
        else
            printf("{\"first\":%.15g,\"last\":%.15g,\"least\":%.15g,\"most\":%.15g,\"integral\":%.15g,\"rise\":%.15g}",
                   g->first, g->last, g->least, g->most, g->integral, g->rise);
    }
    putchar(']');
}
