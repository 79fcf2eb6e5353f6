/* A process's parent, for both the stopwatch and the GPU reader. */
#ifndef PARENT_OF_H
#define PARENT_OF_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* 0 if the process is gone. */
static inline pid_t parent_of(pid_t process) {
    char path[40], status[512] = {0};
    snprintf(path, sizeof path, "/proc/%d/stat", (int)process);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    size_t length = fread(status, 1, sizeof status - 1, file);
    fclose(file);
    const char *name_end = length ? strrchr(status, ')') : NULL; /* pid (name) state parent ... */
    return name_end ? atoi(name_end + 4) : 0;
}

#endif
