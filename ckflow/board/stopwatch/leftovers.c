/* Finding a job's processes after its stopwatch was killed, or its lock file removed.
 * They carry a mark: their soft limit on file locks, which Linux has not enforced since 2.4. Unlike a process group,
 * a variable or an open file, a limit survives setsid, `env -i` and closed descriptors, and every user can read it. */
#include "stopwatch.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* It is of the lock's folder and name, so it outlasts the file, and differs in a container with a /tmp of its own. */
static unsigned long mark_of(const char *lock_path) {
    const char *slash = strrchr(lock_path, '/'), *name = slash ? slash + 1 : lock_path;
    char folder[PATH_MAX];
    struct stat about = {0};
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - lock_path), lock_path);
    stat(folder, &about);
    uint64_t place[] = {about.st_dev, about.st_ino};
    uint64_t hash = hash_bytes(hash_bytes(0, place, sizeof place), name, strlen(name));
    return (1ul << 30) + (unsigned long)(hash % ((1ul << 30) - 1)); /* within any 32-bit limit */
}

void mark_job(const char *lock_path) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_LOCKS, &limit)) return;
    limit.rlim_cur = mark_of(lock_path);
    setrlimit(RLIMIT_LOCKS, &limit);
}

static char text[4096];

/* Reads the start of a file in /proc into `text`, and gives its length. */
static size_t read_about(pid_t process, const char *name) {
    snprintf(text, sizeof text, "/proc/%d/%s", (int)process, name);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t count = file < 0 ? 0 : read(file, text, sizeof text - 1);
    if (file >= 0) close(file);
    size_t length = count > 0 ? (size_t)count : 0;
    text[length] = 0;
    return length;
}

static bool has_mark(pid_t process, unsigned long mark) {
    static const char label[] = "Max file locks";
    const char *line = read_about(process, "limits") ? strstr(text, label) : NULL;
    return line && strtoul(line + strlen(label), NULL, 10) == mark;
}

static bool has_ended(pid_t process) {
    const char *name_end = read_about(process, "stat") ? strrchr(text, ')') : NULL; /* pid (name) state ... */
    return !name_end || name_end[2] == 'Z';
}

/* An earlier release marks nothing, and its job goes on when the lock file is removed. */
static bool times_a_job(pid_t process, const char *lock_path) {
    if (!read_about(process, "comm") || strncmp(text, "stopwatch", strlen("stopwatch"))) return false;
    const char *end = text + read_about(process, "cmdline"), *word = text + strlen(text) + 1;
    if (word >= end || strcmp(word, "run")) return false;
    for (const char *next; (next = word + strlen(word) + 1) < end; word = next)
        if (!strcmp(word, "--lock")) return !strcmp(next, lock_path);
    return false;
}

pid_t end_leftovers(const char *lock_path) {
    unsigned long mark = mark_of(lock_path);
    pid_t left = 0;
    DIR *processes = opendir("/proc");
    if (!processes) return 0;
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t process = atoi(entry->d_name);
        if (process <= 0 || process == getpid()) continue;
        if (has_mark(process, mark)) {
            if (!has_ended(process)) left = process;
            kill(process, SIGKILL);
        } else if (times_a_job(process, lock_path)) {
            left = process;
        }
    }
    closedir(processes);
    return left;
}
