/* The calls to NVIDIA's management library. All of them only read. Types and constants are those of its nvml.h. */
#include "reader.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const double MB = 1 << 20;
static void *library;

static __attribute__((noreturn)) void give_up(const char *doing, const char *why) {
    fprintf(stderr, "cannot %s: %s\n", doing, why);
    exit(1);
}

/* The result of a function, which is 0 for success. One that this driver lacks has failed. */
#define CALL(name, types, ...)                           \
    ({                                                   \
        static int(*function) types;                     \
        if (!function) function = dlsym(library, name);  \
        function ? function(__VA_ARGS__) : -1;           \
    })

/* The number that a query of a GPU writes to its last argument. */
#define NUMBER(name, type) ({ type value; CALL(name, (void *, type *), gpu->handle, &value) ? NAN : (double)value; })
#define NUMBER_OF(name, kind) \
    ({ unsigned value; CALL(name, (void *, int, unsigned *), gpu->handle, kind, &value) ? NAN : (double)value; })

static void check(const char *doing, int result) {
    const char *(*error_text)(int) = dlsym(library, "nvmlErrorString");
    if (result) give_up(doing, result > 0 && error_text ? error_text(result) : "a function is missing");
}

void open_nvml(void) {
    /* Containers and WSL have it in folders that a login over ssh may not search. */
    const char *paths[] = {"/usr/local/nvidia/lib64/libnvidia-ml.so.1", "/usr/lib/wsl/lib/libnvidia-ml.so.1"};
    char problem[300] = "";
    if (!(library = dlopen("libnvidia-ml.so.1", RTLD_LAZY))) snprintf(problem, sizeof problem, "%s", dlerror());
    for (size_t i = 0; !library && i < sizeof paths / sizeof *paths; i++) library = dlopen(paths[i], RTLD_LAZY);
    if (!library) give_up("load NVML", problem);

    unsigned count = 0;
    check("start NVML", CALL("nvmlInit_v2", (void)));
    check("count the GPUs", CALL("nvmlDeviceGetCount_v2", (unsigned *), &count));
    for (unsigned index = 0; index < count; index++) {
        void *handle;
        /* The count includes GPUs that this user may not open, and nor may the command. */
        if (CALL("nvmlDeviceGetHandleByIndex_v2", (unsigned, void **), index, &handle)) continue;
        if (gpu_count == MAX_GPUS) give_up("follow the GPUs", "there are more than 16");
        gpus[gpu_count++].handle = handle;
    }
    if (!gpu_count) give_up("open a GPU", "NVML offers none");
}

void read_driver(char *text, unsigned size) {
    if (CALL("nvmlSystemGetDriverVersion", (char *, unsigned), text, size)) *text = 0;
}

void read_name(const struct gpu *gpu, char *text, unsigned size) {
    if (CALL("nvmlDeviceGetName", (void *, char *, unsigned), gpu->handle, text, size)) *text = 0;
}

double read_mhz(const struct gpu *gpu, enum clock clock) { return NUMBER_OF("nvmlDeviceGetClockInfo", clock); }

double read_top_mhz(const struct gpu *gpu, enum clock clock) { return NUMBER_OF("nvmlDeviceGetMaxClockInfo", clock); }

double read_celsius(const struct gpu *gpu) { return NUMBER_OF("nvmlDeviceGetTemperature", 0); }

double read_joules(const struct gpu *gpu) {
    return NUMBER("nvmlDeviceGetTotalEnergyConsumption", unsigned long long) / 1000;
}

double read_watts(const struct gpu *gpu) { return NUMBER("nvmlDeviceGetPowerUsage", unsigned) / 1000; }

double read_limit_watts(const struct gpu *gpu) { return NUMBER("nvmlDeviceGetEnforcedPowerLimit", unsigned) / 1000; }

double read_reason_bits(const struct gpu *gpu) {
    double bits = NUMBER("nvmlDeviceGetCurrentClocksEventReasons", unsigned long long);
    if (isnan(bits)) bits = NUMBER("nvmlDeviceGetCurrentClocksThrottleReasons", unsigned long long); /* its old name */
    return bits;
}

bool is_split(const struct gpu *gpu) {
    unsigned mode, pending;
    return !CALL("nvmlDeviceGetMigMode", (void *, unsigned *, unsigned *), gpu->handle, &mode, &pending) && mode == 1;
}

struct memory read_memory(const struct gpu *gpu) {
    struct {
        unsigned version;
        unsigned long long total, reserved, free, used;
    } second = {.version = sizeof second | 2 << 24};
    struct {
        unsigned long long total, free, used;
    } first;
    if (!CALL("nvmlDeviceGetMemoryInfo_v2", (void *, void *), gpu->handle, &second))
        return (struct memory){(double)second.total / MB, (double)second.used / MB, false};
    if (!CALL("nvmlDeviceGetMemoryInfo", (void *, void *), gpu->handle, &first))
        return (struct memory){(double)first.total / MB, (double)first.used / MB, true};
    return (struct memory){NAN, NAN, false};
}

/* The functions with no version in their names take this, in every driver. */
struct process {
    unsigned id;
    unsigned long long bytes;
};

static int add_users(struct user *users, int count, const struct process *found, unsigned listed, bool only_draws) {
    for (unsigned i = 0; i < listed && count < MAX_USERS; i++) {
        bool is_new = true;
        for (int earlier = 0; earlier < count; earlier++) is_new &= users[earlier].id != found[i].id;
        if (is_new) users[count++] = (struct user){found[i].id, found[i].bytes, only_draws, UNKNOWN};
    }
    return count;
}

int read_users(const struct gpu *gpu, struct user users[MAX_USERS]) {
    struct process found[MAX_USERS];
    unsigned room;
#define LIST(name) (room = MAX_USERS, !CALL(name, (void *, unsigned *, void *), gpu->handle, &room, found))
    if (!LIST("nvmlDeviceGetComputeRunningProcesses")) return -1;
    int count = add_users(users, 0, found, room, false);
    if (count && LIST("nvmlDeviceGetMPSComputeRunningProcesses")) count = add_users(users, count, found, room, false);
    if (LIST("nvmlDeviceGetGraphicsRunningProcesses")) count = add_users(users, count, found, room, true);
    return count;
}
