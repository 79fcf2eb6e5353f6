/* One run at a time on a board. The kernel drops a dead process's locks, so none is ever stale.
 * The lock file's first byte is locked by the run that holds the board, and its second by each timed job,
 * so that a new holder also waits for a job that is still being ended. Every release keeps to these two bytes.
 * Whose turn it is, is in queue.c. What a killed job leaves behind is found by leftovers.c. */
#include "stopwatch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A waiter looks this often. While the board is held, looking takes time from a timed run. */
enum { LOOK_WHILE_FREE_MS = 50, LOOK_WHILE_NEXT_MS = 500, LOOK_MS = 2000 };
/* The seconds that a host gets to say that it still wants its turn, that a free board is kept for each waiter ahead,
 * and that it is kept for newcomers to build this program. */
enum { ANSWER_S = 3, TURN_S = 5, NEWCOMER_S = 120 };
/* After the lock file is replaced, waiters leave the new one free for this long, until all have noticed and moved. */
static const double MOVING_S = LOOK_MS / 1000.0 + 0.5;

static const char *lock_path;

static int open_lock(const char *path) {
    lock_path = path;
    /* Linux refuses O_CREAT on another user's file in /tmp, who may be making it at this moment. */
    int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW, file = open(path, flags);
    if (file < 0 && errno == ENOENT) {
        mode_t mask = umask(0);
        file = open(path, flags | O_CREAT | O_EXCL, 0666);
        umask(mask);
        if (file >= 0) fchmod(file, 0666); /* a folder's default ACL takes the umask's place */
        else if (errno == EEXIST) file = open(path, flags);
    }
    if (file < 0) fail("open the board's lock", path);
    return file;
}

/* Whether the lock's path no longer leads to this file, as after a cleaner of /tmp. */
static bool is_replaced(int file) {
    struct stat opened, named;
    if (fstat(file, &opened) || lstat(lock_path, &named)) return true;
    return opened.st_dev != named.st_dev || opened.st_ino != named.st_ino;
}

/* Joins the queue of the file that is now at the lock's path, under the same descriptor and time of arrival. */
static void move_to_new_file(int file, struct ticket *ticket) {
    int fresh = open_lock(lock_path);
    if (dup2(fresh, file) < 0) fail("open the board's lock", lock_path);
    close(fresh);
    join_queue(file, ticket);
}

bool lock_byte(int file, int byte, int command, short type) {
    return fcntl(file, command, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1}) == 0;
}

bool is_locked(int file, int byte) {
    struct flock found = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(file, F_GETLK, &found) == 0 && found.l_type != F_UNLCK;
}

static int occupied = -1;

void occupy(const char *path) { lock_byte(occupied = open_lock(path), BUSY, F_SETLKW, F_WRLCK); }

bool is_held_by(pid_t holder) {
    struct flock found = {.l_type = F_WRLCK, .l_start = HELD, .l_len = 1};
    return fcntl(occupied, F_GETLK, &found) == 0 && found.l_type != F_UNLCK && found.l_pid == holder;
}

bool was_held_throughout(pid_t holder) { return is_held_by(holder) && !is_replaced(occupied); }

int look(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0 && errno != ENOENT) fail("open the board's lock", path);
    print_queue(file, NULL, has_newcomer(file));
    return 0;
}

struct host {
    double patience_s;
    /* On the board itself, a dead host closes the pipe. So a silent one is only paused. */
    bool is_local;
    /* A host of an earlier release is told only the holder's name, and cannot be asked. */
    bool knows_queue;
    double heard_s;
    bool has_answered;
};

/* False once the host has said goodbye or hung up. */
static bool listen_to(struct host *host, int wait_ms) {
    char words[256];
    if (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, wait_ms) <= 0) return true;
    ssize_t count = read(0, words, sizeof words);
    if (count <= 0 || memchr(words, 'q', (size_t)count)) return false;
    host->has_answered |= memchr(words, 'y', (size_t)count) != NULL;
    host->heard_s = now_s();
    return true;
}

/* The oldest adb passes no input at all, so silence counts only after a first heartbeat. */
static bool is_silent(const struct host *host) { return host->heard_s && now_s() - host->heard_s >= host->patience_s; }

static void tell(const char *word, const char *more) {
    printf("\nckflow-%s %s\n", word, more);
    fflush(stdout);
}

/* A paused host would hold the board to no purpose. It is passed over, and has its place again once it answers.
 * False if it is gone. */
static bool ask_host(int file, const struct ticket *ticket, struct host *host) {
    if (!host->knows_queue || !host->heard_s) return true;
    host->has_answered = false;
    tell("turn", "");
    for (double asked_s = now_s(); !host->has_answered;) {
        if (now_s() - asked_s >= ANSWER_S) show_as(file, ticket, ABSENT);
        if (!listen_to(host, 1000) || (is_silent(host) && !host->is_local)) return false;
    }
    show_as(file, ticket, WAITING);
    return true;
}

static bool take(int file, struct ticket *ticket, double for_s) {
    /* The ticket comes first, so that nobody sees the board held under the last holder's name. */
    ticket->took_ms = uptime_ms();
    ticket->ends_ms = for_s ? ticket->took_ms + (long long)(for_s * 1000) : 0;
    write_ticket(file, ticket);
    show_as(file, ticket, TAKING);
    bool is_taken = lock_byte(file, HELD, F_SETLK, F_WRLCK);
    if (!is_taken && errno != EAGAIN && errno != EACCES) fail("lock", "the board's lock file");
    show_as(file, ticket, is_taken ? HOLDING : WAITING);
    return is_taken;
}

/* False if the host left first. */
static bool wait_for_turn(int file, struct ticket *ticket, struct host *host, double for_s) {
    double free_since_s = now_s(), turn_since_s = now_s(), moved_by_s = 0;
    bool must_ask = false, was_told = false, newcomer_is_ahead = true;
    for (int were_ahead = -1;;) {
        if (is_replaced(file)) {
            move_to_new_file(file, ticket);
            moved_by_s = now_s() + MOVING_S;
        }
        /* In this order, a command that goes from one state to the next is seen in at least one. */
        bool newcomer_waits = has_newcomer(file);
        int ahead = count_waiters(file, ticket);
        bool is_held = is_locked(file, HELD);
        newcomer_is_ahead &= newcomer_waits;
        if (is_held) free_since_s = now_s();
        bool is_kept = (newcomer_waits && now_s() - free_since_s < NEWCOMER_S) || now_s() < moved_by_s;
        if (is_held || is_kept || ahead != were_ahead) turn_since_s = now_s();
        were_ahead = ahead;
        /* Those ahead that let a free board stand have been stopped. */
        if (!is_held && !is_kept && now_s() - turn_since_s >= ahead * TURN_S) {
            if (!must_ask && take(file, ticket, for_s)) return true;
            if (must_ask && !ask_host(file, ticket, host)) return false;
            must_ask = false;
            continue;
        }
        /* Until its host has answered "queued", the newcomer may be this very command. */
        if (!newcomer_waits || host->has_answered || !host->knows_queue) {
            if (host->knows_queue) print_queue(file, ticket, newcomer_is_ahead);
            else if (!was_told) tell("waiting", is_held ? holder_name(file) : "");
            was_told = true;
        }
        must_ask = true;
        int wait_ms = !is_held ? LOOK_WHILE_FREE_MS : ahead ? LOOK_MS : LOOK_WHILE_NEXT_MS;
        if (!listen_to(host, wait_ms) || (is_silent(host) && !host->is_local)) return false;
    }
}

/* Ends what earlier jobs left, and waits for what it cannot end, such as another user's. False if the host left. */
static bool clear_board(int file, struct host *host) {
    lock_byte(file, BUSY, F_SETLKW, F_WRLCK);
    lock_byte(file, BUSY, F_SETLK, F_UNLCK);
    double tell_at_s = now_s() + 1;
    for (pid_t left, told = 0; !is_replaced(file) && (left = end_leftovers(lock_path));) {
        if (left != told && now_s() >= tell_at_s) {
            char name[80];
            snprintf(name, sizeof name, "process %d of an earlier run", (int)(told = left));
            tell("waiting", name);
        }
        int wait_ms = told ? LOOK_WHILE_NEXT_MS : LOOK_WHILE_FREE_MS;
        if (!listen_to(host, wait_ms) || (is_silent(host) && !host->is_local)) return false;
    }
    return true;
}

/* A reservation goes on in the new file, unless another command has been there first. A run's lease does not:
 * its host takes the board again, and starts the point again. */
static bool take_again(int file, struct ticket *ticket) {
    if (!ticket->ends_ms) return false;
    move_to_new_file(file, ticket);
    if (!lock_byte(file, HELD, F_SETLK, F_WRLCK)) return false;
    show_as(file, ticket, HOLDING);
    write_holder_name(file, ticket->who);
    return true;
}

/* Returns when the host leaves, the time is up or the lock is lost.
 * A paused host on the board itself stays until another wants it. */
static void keep(int file, struct ticket *ticket, struct host *host) {
    for (;;) {
        if (is_replaced(file) && !take_again(file, ticket)) return;
        long long left_ms = ticket->ends_ms ? ticket->ends_ms - uptime_ms() : LOOK_MS;
        if (left_ms <= 0) {
            tell("ended", "");
            return;
        }
        if (!listen_to(host, left_ms < 1000 ? (int)left_ms : 1000)) return;
        if (is_silent(host) && (!host->is_local || count_waiters(file, NULL) || has_newcomer(file))) return;
    }
}

int hold(char **arguments, bool knows_queue) {
    int file = open_lock(arguments[0]);
    struct ticket ticket = {.who = arguments[1], .purpose = "", .arrived_ms = uptime_ms()};
    struct host host = {.patience_s = atof(arguments[2]), .knows_queue = knows_queue};
    double for_s = 0;
    if (knows_queue) {
        host.is_local = !strcmp(arguments[3], "local");
        ticket.purpose = arguments[4];
        ticket.arrived_ms -= (long long)(atof(arguments[5]) * 1000);
        for_s = atof(arguments[6]);
    }
    join_queue(file, &ticket);
    if (knows_queue) tell("queued", "");
    do {
        if (!wait_for_turn(file, &ticket, &host, for_s)) return 1;
        write_holder_name(file, ticket.who);
        if (!clear_board(file, &host)) return 1;
    } while (is_replaced(file));
    printf("\nckflow-held %d\n", (int)getpid());
    fflush(stdout);
    keep(file, &ticket, &host);
    if (is_replaced(file) || is_locked(file, HELD)) return 0; /* the board's jobs may be another's by now */
    write_holder_name(file, "");
    /* The next holder may be of an earlier release, which looks for no leftovers. */
    for (double give_up_s = now_s() + 1; !is_locked(file, BUSY) && now_s() < give_up_s; usleep(1000))
        if (is_replaced(file) || !end_leftovers(lock_path)) break;
    /* Letting go tells a running job to end; wait until it has. */
    lock_byte(file, HELD, F_SETLK, F_UNLCK);
    show_as(file, &ticket, ABSENT);
    if (!is_locked(file, HELD)) lock_byte(file, BUSY, F_SETLKW, F_WRLCK);
    return 0;
}
