/* Whose processes are on each GPU. NVML lists them, so it does not matter how CUDA or OpenCL number the devices.
 *
 * In a container NVML may give the host's ids, or list nothing while the GPU's memory fills. Such a process is
 * inferred to be the command's if it arrives while the command has the driver open, and no more arrive than the
 * command has processes with the driver open. */
#include "reader.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "parent_of.h"

/* Less memory than any context takes. It must show for some polls, as it comes before a process is listed. */
static const double CONTEXT_MB = 48;
enum { HIDDEN_POLLS = 3 };
/* How often /proc is searched while a GPU's users cannot be seen. Otherwise only an arrival prompts that. */
static const double SCAN_PERIOD_S = 0.15;
enum { MAX_PROCESS_ID = 1 << 22 };

double blind_polls, confused_polls;
/* Whether NVML has been seen to give this namespace's ids. */
static bool ids_match;

/* Orphans are re-parented to the stopwatch, so this holds for all that the command starts. */
static bool descends_from(int process, int stopwatch) {
    while (process > 1)
        if ((process = parent_of(process)) == stopwatch) return true;
    return false;
}

/* True too for a process whose files this user may not see. */
static bool has_driver_open(int process) {
    char path[40], target[4096];
    snprintf(path, sizeof path, "/proc/%d/fd", process);
    DIR *files = opendir(path);
    if (!files) return errno == EACCES;
    bool found = false;
    for (struct dirent *entry; !found && (entry = readdir(files));) {
        ssize_t length = readlinkat(dirfd(files), entry->d_name, target, sizeof target - 1);
        target[length > 0 ? length : 0] = 0;
        found = strstr(target, "/dev/nvidia") || strstr(target, "/dev/dxg");
    }
    closedir(files);
    return found;
}

/* How many of the command's processes have the driver open. */
static int count_openers(int stopwatch) {
    /* For speed, a search passes over a process that the last one, a moment ago, found not to be the command's. */
    static unsigned foreign_in[MAX_PROCESS_ID], search = 1;
    static double searched;
    search += now_s() < searched + 1 ? 1 : 2;
    searched = now_s();
    int count = 0;
    DIR *processes = opendir("/proc");
    if (!processes) return 0;
    for (struct dirent *entry; (entry = readdir(processes));) {
        int process = atoi(entry->d_name);
        if (process <= 0 || process >= MAX_PROCESS_ID) continue;
        if (foreign_in[process] == search - 1 || !descends_from(process, stopwatch)) foreign_in[process] = search;
        else count += has_driver_open(process);
    }
    closedir(processes);
    return count;
}

static struct user *find(struct gpu *gpu, unsigned id) {
    for (int i = 0; i < gpu->user_count; i++)
        if (gpu->users[i].id == id) return &gpu->users[i];
    return NULL;
}

/* Lists a GPU's users afresh. Those that were there before keep their owners. */
static void list_users(struct gpu *gpu, bool is_first) {
    struct user users[MAX_USERS];
    int count = read_users(gpu, users);
    gpu->lists_users = count >= 0;
    if (count < 0) count = 0;

    double unlisted_mb = gpu->used_mb - gpu->idle_mb;
    for (int i = 0; i < count; i++) unlisted_mb -= (double)users[i].bytes / (1 << 20);
    /* Beside a listed process it is no sign of an arrival, as managed memory is counted for no process. */
    const struct user *hidden = find(gpu, 0);
    bool stays = hidden && hidden->owner == OTHER;
    if (unlisted_mb > CONTEXT_MB && (!count || stays)) gpu->hidden_polls += is_first ? HIDDEN_POLLS : 1;
    else gpu->hidden_polls = 0;
    if (gpu->hidden_polls >= HIDDEN_POLLS && count < MAX_USERS) users[count++] = (struct user){0};

    for (int i = 0; i < count; i++) {
        const struct user *earlier = find(gpu, users[i].id);
        if (earlier) users[i].owner = earlier->owner;
    }
    memcpy(gpu->users, users, (size_t)count * sizeof *users);
    gpu->user_count = count;
}

/* The number of different ids, on all GPUs, that are inferred to be the command's. */
static int count_inferred(void) {
    int count = 0;
    for (int g = 0; g < gpu_count; g++) {
        for (int i = 0; i < gpus[g].user_count; i++) {
            const struct user *user = &gpus[g].users[i];
            bool is_new = user->owner == INFERRED;
            for (int earlier = 0; earlier < g; earlier++) is_new &= !find(&gpus[earlier], user->id);
            count += is_new;
        }
    }
    return count;
}

static void find_owner(struct user *user, int stopwatch) {
    if (user->id && has_driver_open((int)user->id)) {
        user->owner = descends_from((int)user->id, stopwatch) ? COMMAND : OTHER;
        ids_match |= user->owner == COMMAND;
        return;
    }
    int openers = ids_match ? 0 : count_openers(stopwatch);
    user->owner = openers ? INFERRED : OTHER;
    if (openers && count_inferred() > openers) confused_polls++;
}

void find_users(int stopwatch) {
    static bool has_begun;
    static double scanned;
    bool is_found = false, may_be_unseen = false;
    for (int g = 0; g < gpu_count; g++) list_users(&gpus[g], !has_begun);
    for (struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++) {
        for (struct user *user = gpu->users; user < gpu->users + gpu->user_count; user++) {
            if (user->owner == UNKNOWN && !has_begun) user->owner = OTHER; /* no command has started yet */
            if (user->owner == UNKNOWN) find_owner(user, stopwatch);
            is_found |= user->owner != OTHER;
        }
        may_be_unseen |= !gpu->lists_users || find(gpu, 0);
    }
    if (has_begun && may_be_unseen && !is_found && !ids_match && now_s() >= scanned + SCAN_PERIOD_S) {
        scanned = now_s();
        blind_polls += count_openers(stopwatch) > 0;
    }
    has_begun = true;
}
