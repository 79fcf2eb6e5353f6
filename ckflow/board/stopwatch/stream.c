/* `run`, for a host that reads along. This process only passes the output on, through a buffer, so that the runs
 * do not wait for a slow link or a busy host. Its last line gives the exit code, which old adb would drop. */
#include "stopwatch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A ring. The runs wait only once it is full, and the host then sees that from their times. */
static char ring[8 << 20];
static size_t first, length;

static size_t least(size_t one, size_t other) { return one < other ? one : other; }

static bool fill(int from) {
    size_t end = (first + length) % sizeof ring;
    ssize_t count = read(from, ring + end, least(sizeof ring - length, sizeof ring - end));
    if (count > 0) length += (size_t)count;
    return count > 0;
}

static bool drain(void) {
    ssize_t count = write(1, ring + first, least(length, sizeof ring - first));
    if (count < 0) return errno == EAGAIN;
    length -= (size_t)count;
    /* While the host keeps up, only the ring's first pages are ever touched. */
    first = length ? (first + (size_t)count) % sizeof ring : 0;
    return true;
}

int stream(char **arguments) {
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC)) fail("make", "a pipe");
    pid_t child = fork();
    if (child < 0) fail("start", "the runs");
    if (child == 0) {
        static char unsent[1 << 16];
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        dup2(ends[1], 1);
        dup2(ends[1], 2);
        close(ends[0]);
        close(ends[1]);
        setvbuf(stdout, unsent, _IOFBF, sizeof unsent);
        return run(arguments);
    }
    close(ends[1]);

    int flags = fcntl(1, F_GETFL);
    fcntl(1, F_SETFL, flags | O_NONBLOCK);
    for (bool is_open = true; is_open || length;) {
        struct pollfd watched[] = {{.fd = is_open && length < sizeof ring ? ends[0] : -1, .events = POLLIN},
                                   {.fd = length ? 1 : -1, .events = POLLOUT}};
        poll(watched, 2, -1);
        if (watched[0].revents) is_open = fill(ends[0]);
        if (watched[1].revents && !drain()) return 3;
    }
    fcntl(1, F_SETFL, flags);
    waitpid(child, &status, 0);
    printf("\nckflow-ended %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return 0;
}
