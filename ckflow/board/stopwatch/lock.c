/* One run at a time on a board. The kernel drops a dead process's locks, so none is ever stale.
 * The lock file's first byte is locked by the run that holds the board, and its second by each timed job,
 * so that a new holder also waits for a job that is still being ended. */
#include "stopwatch.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HELD, BUSY };

static int open_lock(const char *path) {
    /* Linux refuses O_CREAT on another user's file in /tmp. */
    int file = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0 && (file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)) >= 0) fchmod(file, 0666);
    if (file < 0) fail("open the board's lock", path);
    return file;
}

static bool lock(int file, int byte, int command, short type) {
    return fcntl(file, command, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1}) == 0;
}

static int occupied = -1;

void occupy(const char *path) { lock(occupied = open_lock(path), BUSY, F_SETLKW, F_WRLCK); }

bool is_held_by(pid_t holder) {
    struct flock found = {.l_type = F_WRLCK, .l_start = HELD, .l_len = 1};
    return fcntl(occupied, F_GETLK, &found) == 0 && found.l_type != F_UNLCK && found.l_pid == holder;
}

/* False once the host has said goodbye, hung up, or been silent for too long.
 * The oldest adb passes no input at all, so silence counts only after a first heartbeat. */
static bool host_is_there(int wait_ms, double *heard, double patience_s) {
    char beats[64];
    if (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, wait_ms) > 0) {
        ssize_t count = read(0, beats, sizeof beats);
        if (count <= 0 || memchr(beats, 'q', (size_t)count)) return false;
        *heard = now_s();
    }
    return !*heard || now_s() - *heard < patience_s;
}

int hold(const char *path, const char *holder, double patience_s) {
    int file = open_lock(path);
    double heard = 0;
    for (bool told = false; !lock(file, HELD, F_SETLK, F_WRLCK); told = true) {
        if (!told) {
            char other[200] = {0};
            if (pread(file, other, sizeof other - 1, 0) < 0) other[0] = 0;
            printf("\nckflow-waiting %s\n", other);
            fflush(stdout);
        }
        if (!host_is_there(50, &heard, patience_s)) return 1;
    }
    lock(file, BUSY, F_SETLKW, F_WRLCK);
    lock(file, BUSY, F_SETLK, F_UNLCK);
    /* The name is a courtesy to those who wait, so a full disk does not matter here. */
    if (pwrite(file, holder, strlen(holder) + 1, 0) < 0) perror(path);
    printf("\nckflow-held %d\n", (int)getpid());
    fflush(stdout);
    while (host_is_there(1000, &heard, patience_s)) continue;
    /* Letting go tells a running job to end; wait until it has. */
    lock(file, HELD, F_SETLK, F_UNLCK);
    lock(file, BUSY, F_SETLKW, F_WRLCK);
    return 0;
}
