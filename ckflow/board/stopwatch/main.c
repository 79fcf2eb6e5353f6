/* Runs on the target, so that no time includes the link, and the target needs no other tools.
 *   stopwatch queue LOCK WHO PATIENCE local|remote PURPOSE WAITED FOR
 *                                          wait for the board, and keep it while the host stays in touch; see lock.c
 *   stopwatch hold LOCK WHO PATIENCE       the same for an earlier release, whose `clean` uses any stopwatch it finds
 *   stopwatch look LOCK                    print who holds the board and who waits; see queue.c
 *   stopwatch run [OPTION]... -- COMMAND   time a command; see run.c
 *   stopwatch stream [OPTION]... -- COMMAND   the same, for a host that reads along; see stream.c
 *   stopwatch inspect | environment        describe files and variables; see inspect.c
 *   stopwatch renew FOLDER                 give a copy's files the present time; see renew.c
 *   stopwatch stamp FOLDER                 tell whether a copy has changed; see stamp.c
 */
#include "stopwatch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

double now_s(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void fail(const char *doing, const char *what) {
    fprintf(stderr, "cannot %s %s: %s\n", doing, what, strerror(errno));
    _exit(127); /* a child must not print what its parent has yet to send */
}

/* Hex survives any byte, and old adb's changes to line ends. */
void put_hex(const char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        putchar_unlocked("0123456789abcdef"[bytes[i] >> 4 & 15]);
        putchar_unlocked("0123456789abcdef"[bytes[i] & 15]);
    }
}

void print_hex(const char *key, const char *bytes, size_t count) {
    printf(",\"%s\":\"", key);
    put_hex(bytes, count);
    putchar('"');
}

/* These describe ckflow's own shell and connection, and differ from one to the next. No command gets them. */
static void forget_caller(void) {
    const char *names[] = {"_", "OLDPWD", "SHLVL", "SSH_CLIENT", "SSH_CONNECTION", "XDG_SESSION_ID"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) unsetenv(names[i]);
}

int main(int argc, char **argv) {
    forget_caller();
    if (argc == 5 && !strcmp(argv[1], "hold")) return hold(argv + 2, false);
    if (argc == 9 && !strcmp(argv[1], "queue")) return hold(argv + 2, true);
    if (argc == 3 && !strcmp(argv[1], "look")) return look(argv[2]);
    if (argc > 2 && !strcmp(argv[1], "run")) return run(argv + 2);
    if (argc > 2 && !strcmp(argv[1], "stream")) return stream(argv + 2);
    if (argc > 1 && !strcmp(argv[1], "inspect")) return inspect(argv + 2);
    if (argc == 2 && !strcmp(argv[1], "environment")) return print_environment();
    if (argc == 3 && !strcmp(argv[1], "renew")) return renew(argv[2]);
    if (argc == 3 && !strcmp(argv[1], "stamp")) return stamp_folder(argv[2]);
    fputs("usage: stopwatch queue|hold|look|run|stream|inspect|environment|renew|stamp [ARGUMENT]...\n", stderr);
    return 2;
}
