/* The host reads symbols after the runs, when a binary may have been deleted or rebuilt. So each is held open from when
 * it is mapped, and copied if it was made during the run or is no longer at its path. */
#include "sampler.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_BINARIES = 4096, MAX_COPIED = 512 << 20 };

static struct binary {
    struct stat status;
    /* Where it was mapped from, and where it can be read afterwards, which is NULL if nowhere. */
    char *path, *lasting_path;
    /* -1 once `lasting_path` is settled. */
    int file;
} binaries[MAX_BINARIES];
static uint32_t count;
static const char *copies;
static int64_t run_start_ns;
static off_t copied;

static int64_t nanoseconds(struct timespec time) { return time.tv_sec * 1000000000LL + time.tv_nsec; }

static int64_t now_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return nanoseconds(now);
}

void start_binaries(const char *folder) {
    copies = folder;
    run_start_ns = now_ns(CLOCK_REALTIME_COARSE); /* the clock of files' times */
}

static bool is_same(const struct stat *one, const struct stat *other) {
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino && one->st_size == other->st_size &&
           one->st_mtim.tv_sec == other->st_mtim.tv_sec && one->st_mtim.tv_nsec == other->st_mtim.tv_nsec;
}

/* A time in the future does not count, since a board's clock may have gone back. */
static bool has_changed_since(const struct stat *status, int64_t since_ns) {
    int64_t changed_ns = nanoseconds(status->st_ctim);
    return changed_ns >= since_ns && changed_ns <= now_ns(CLOCK_REALTIME);
}

/* The path of a copy with the same file name, or NULL if none can be made or the binary has been written over. */
static char *copy(const struct binary *binary) {
    char folder[PATH_MAX], *path;
    snprintf(folder, sizeof folder, "%s/XXXXXX", copies);
    if (binary->status.st_size > MAX_COPIED - copied || !mkdtemp(folder)) return NULL;
    if (asprintf(&path, "%s%s", folder, strrchr(binary->path, '/')) < 0) return NULL;
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    off_t done = 0;
    while (sendfile(file, binary->file, &done, 1 << 20) > 0) continue;
    copied += done;
    struct stat after;
    bool is_whole = !close(file) && done == binary->status.st_size;
    if (is_whole && !fstat(binary->file, &after) && is_same(&after, &binary->status)) return path;
    unlink(path);
    return NULL;
}

static void settle(struct binary *binary, char *lasting_path) {
    binary->lasting_path = lasting_path;
    close(binary->file);
    binary->file = -1;
}

/* The process may have another root than the sampler, as in a container. It may also have ended. */
static int open_as(uint32_t pid, const char *path) {
    char there[PATH_MAX + 32];
    snprintf(there, sizeof there, "/proc/%u/root%s", pid, path);
    int file = open(there, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return file >= 0 ? file : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Returns the binary's number, from 1. It is 0 for memory that is no file's, and for a file that cannot be read
 * or has already changed. `mapped_ns` is by CLOCK_MONOTONIC, or 0 if it is not known. */
uint32_t hold_binary(uint32_t pid, const char *path, int64_t mapped_ns) {
    bool is_device = !strncmp(path, "/dev/", 5) && strncmp(path, "/dev/shm/", 9);
    if (path[0] != '/' || path[1] == '/' || is_device) return 0;
    struct binary binary = {.file = open_as(pid, path)};
    if (binary.file < 0) return 0;
    bool is_usable = !fstat(binary.file, &binary.status) && S_ISREG(binary.status.st_mode);
    int64_t ago_ns = now_ns(CLOCK_MONOTONIC) - mapped_ns;
    if (mapped_ns && has_changed_since(&binary.status, now_ns(CLOCK_REALTIME) - ago_ns)) is_usable = false;
    uint32_t place = 0;
    while (place < count && !(is_same(&binaries[place].status, &binary.status) && !strcmp(binaries[place].path, path)))
        place++;
    if (!is_usable || place < count || count == MAX_BINARIES) {
        close(binary.file);
        return is_usable && place < count ? place + 1 : 0;
    }
    if (!(binary.path = strdup(path))) fail("allocate", "memory");
    if (has_changed_since(&binary.status, run_start_ns)) settle(&binary, copy(&binary));
    binaries[count++] = binary;
    return count;
}

void end_binaries(void) {
    for (uint32_t place = 0; place < count; place++) {
        struct binary *binary = &binaries[place];
        struct stat now;
        if (binary->file >= 0)
            settle(binary, !stat(binary->path, &now) && is_same(&now, &binary->status) ? binary->path : copy(binary));
        if (!binary->lasting_path) continue;
        const struct stat *status = &binary->status;
        uint64_t fields[] = {place + 1, (uint64_t)status->st_size, (uint64_t)status->st_mtim.tv_sec,
                             (uint64_t)status->st_mtim.tv_nsec};
        write_record(BINARY, fields, sizeof fields, binary->lasting_path, strlen(binary->lasting_path));
    }
}
