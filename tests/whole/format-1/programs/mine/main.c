/* Adds up SIZE floats for about 20 ms, checks the total, and prints the rate at which they were read. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static float add_up(const float *values, long size) {
    float total = 0;
    for (long i = 0; i < size; i++) total += values[i];
    return total;
}

int main(int argc, char **argv) {
    long size = argc > 1 ? atol(argv[1]) : 0, passes = 0;
    float *values = size > 0 ? calloc((size_t)size, sizeof *values) : NULL;
    if (!values) {
        fputs("usage: sum SIZE, where SIZE floats fit in memory\n", stderr);
        return 2;
    }
    /* Ones in so few places that the total is exact in any order. */
    long stride = size / 1000000 + 1, ones = (size + stride - 1) / stride;
    for (long i = 0; i < size; i++) values[i] = i % stride == 0;

    /* Called through a volatile pointer, so that the compiler cannot compute it once and reuse it. */
    float (*volatile measured)(const float *, long) = add_up;
    double start = seconds(), elapsed;
    do {
        for (long read = 0; read < 1000000; read += size, passes++)
            if (measured(values, size) != (float)ones) {
                fputs("the total is wrong\n", stderr);
                return 1;
            }
    } while ((elapsed = seconds() - start) < 0.02);
    printf("rate: %.1f\n", (double)passes * (double)size * sizeof *values / elapsed / 1e6);
    free(values);
    return 0;
}
