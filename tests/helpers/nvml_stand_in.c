/* A stand-in for libnvidia-ml.so.1, with the functions that only read. Each value is a file in $STAND_IN_GPUS, named
 * GPU.KEY or, for all GPUs, KEY. A query whose file is missing is not supported. */
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 3, NOT_LOADED = 9, CONTEXT_MB = 500 };

static FILE *open_file(void *gpu, const char *key) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.%s", getenv("STAND_IN_GPUS"), (int)(intptr_t)gpu - 1, key);
    if (access(path, F_OK)) snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_GPUS"), key);
    return fopen(path, "r");
}

static double number(void *gpu, const char *key, double otherwise) {
    FILE *file = open_file(gpu, key);
    double value = otherwise;
    if (file && fscanf(file, "%lf", &value) != 1) value = otherwise;
    if (file) fclose(file);
    return value;
}

#define GIVE(place, value) \
    double found = (value); \
    return isnan(found) ? NOT_SUPPORTED : (*(place) = found, 0)

int nvmlInit_v2(void) { return isnan(number(0, "count", NAN)) ? NOT_LOADED : 0; }
const char *nvmlErrorString(int result) { return result == NOT_LOADED ? "Driver Not Loaded" : "Not Supported"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "1.2.3") < 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { GIVE(count, number(0, "count", NAN)); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **gpu) { return !(*gpu = (void *)(intptr_t)(index + 1)); }
int nvmlDeviceGetName(void *gpu, char *text, unsigned size) { return snprintf(text, size, "Stand-in GPU") < 0; }
int nvmlDeviceGetMaxClockInfo(void *gpu, int kind, unsigned *mhz) { GIVE(mhz, kind == 2 ? 3000 : 2000); }
int nvmlDeviceGetClockInfo(void *gpu, int kind, unsigned *mhz) {
    GIVE(mhz, kind == 2 ? 3000 : number(gpu, "mhz", NAN));
}
int nvmlDeviceGetEnforcedPowerLimit(void *gpu, unsigned *milliwatts) { GIVE(milliwatts, 700000); }
int nvmlDeviceGetMigMode(void *gpu, unsigned *mode, unsigned *pending) { GIVE(mode, number(gpu, "mig", NAN)); }
int nvmlDeviceGetPowerUsage(void *gpu, unsigned *milliwatts) { GIVE(milliwatts, 161000); }
int nvmlDeviceGetCurrentClocksThrottleReasons(void *gpu, unsigned long long *bits) {
    GIVE(bits, number(gpu, "reasons", NAN));
}

int nvmlDeviceGetTemperature(void *gpu, int sensor, unsigned *celsius) {
    usleep(1e6 * number(gpu, "blocks_s", 0));
    GIVE(celsius, number(gpu, "celsius", NAN));
}

/* It moves in steps, and is slow to read, as a real one is. */
int nvmlDeviceGetTotalEnergyConsumption(void *gpu, unsigned long long *millijoules) {
    usleep(3000);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double step_s = 0.1, time = floor((now.tv_sec + now.tv_nsec * 1e-9) / step_s) * step_s;
    GIVE(millijoules, 1000 * time * number(gpu, "watts", NAN));
}

struct process {
    unsigned id;
    unsigned long long bytes;
};

/* The processes in a file that are still alive. */
static unsigned list(void *gpu, const char *key, struct process *processes) {
    unsigned count = 0;
    FILE *file = open_file(gpu, key);
    for (int id; file && fscanf(file, "%d", &id) == 1;)
        if (!kill(id, 0)) processes[count++] = (struct process){id + number(gpu, "id_offset", 0), CONTEXT_MB << 20};
    if (file) fclose(file);
    return count;
}

int nvmlDeviceGetComputeRunningProcesses(void *gpu, unsigned *count, struct process *processes) {
    GIVE(count, number(gpu, "lists_nothing", 0) ? 0 : list(gpu, "computing", processes));
}

int nvmlDeviceGetGraphicsRunningProcesses(void *gpu, unsigned *count, struct process *processes) {
    GIVE(count, list(gpu, "drawing", processes));
}

struct memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

int nvmlDeviceGetMemoryInfo_v2(void *gpu, struct memory *memory) {
    if (memory->version != 0x02000028) return 25;
    struct process processes[16];
    memory->total = 8192ULL << 20;
    memory->used = (unsigned long long)CONTEXT_MB * list(gpu, "computing", processes) << 20;
    return 0;
}
