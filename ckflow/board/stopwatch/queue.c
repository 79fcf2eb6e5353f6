/* The queue for a board, which is kept in its lock file. lock_file.py reads the same layout.
 *
 * The file starts with the holder's name, for earlier releases. Then each command has a slot of its own, with the text
 * "SLOT ARRIVED TOOK ENDS <tab> WHO <tab> PURPOSE". Times are milliseconds since the board started, or 0.
 * A text counts only while one of its slot's bytes is locked, so a dead command drops out by itself.
 * The queue only decides whose turn it is. What keeps two runs apart is the byte HELD; see lock.c. */
#include "stopwatch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { NAME_BYTES = 200, FIRST_SLOT = 1024, SLOT_BYTES = 256, MOST_SLOTS = 1000 };
/* Within a slot. The kernel would join locks on neighbouring bytes. */
enum { CLAIMED = 0, WAITS = 2, HOLDS = 4 };

static int start_of(int slot) { return FIRST_SLOT + slot * SLOT_BYTES; }

long long uptime_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1000LL + time.tv_nsec / 1000000;
}

static int count_slots(int file) {
    struct stat about;
    if (fstat(file, &about) != 0 || about.st_size <= FIRST_SLOT) return 0;
    return about.st_size >= start_of(MOST_SLOTS) ? MOST_SLOTS : (int)(about.st_size - FIRST_SLOT) / SLOT_BYTES;
}

/* Any user can write the file, so its text is kept to one line. */
static const char *text_at(int file, int start, size_t size) {
    static char text[SLOT_BYTES];
    memset(text, 0, sizeof text);
    if (pread(file, text, size - 1, start) < 0) text[0] = 0;
    for (char *letter = text; (letter = strpbrk(letter, "\r\n"));) *letter = ' ';
    return text;
}

const char *holder_name(int file) { return text_at(file, 0, NAME_BYTES); }

void write_holder_name(int file, const char *who) {
    char name[NAME_BYTES] = {0};
    /* The tab tells it from the name of an earlier release, which has no slot. */
    if (*who) snprintf(name, sizeof name, "%.*s\t", NAME_BYTES - 2, who);
    /* The name is a courtesy to those who wait, so a full disk does not matter here. */
    if (pwrite(file, name, sizeof name, 0) < 0) return;
}

bool write_ticket(int file, const struct ticket *ticket) {
    char text[SLOT_BYTES] = {0};
    snprintf(text, sizeof text, "%d %lld %lld %lld\t%.90s\t%.110s", ticket->slot, ticket->arrived_ms, ticket->took_ms,
             ticket->ends_ms, ticket->who, ticket->purpose);
    return ticket->slot >= 0 && pwrite(file, text, sizeof text, start_of(ticket->slot)) == sizeof text;
}

void join_queue(int file, struct ticket *ticket) {
    int slot = 0;
    while (slot < MOST_SLOTS && !lock_byte(file, start_of(slot) + CLAIMED, F_SETLK, F_WRLCK)) slot++;
    ticket->slot = slot < MOST_SLOTS ? slot : -1;
    if (!write_ticket(file, ticket)) ticket->slot = -1;
    show_as(file, ticket, WAITING);
}

void show_as(int file, const struct ticket *ticket, enum standing standing) {
    if (ticket->slot < 0) return;
    int start = start_of(ticket->slot);
    lock_byte(file, start + WAITS, F_SETLK, standing & WAITING ? F_WRLCK : F_UNLCK);
    lock_byte(file, start + HOLDS, F_SETLK, standing & HOLDING ? F_WRLCK : F_UNLCK);
}

int count_waiters(int file, const struct ticket *ahead_of) {
    int count = 0;
    for (int slot = count_slots(file) - 1; slot >= 0; slot--) {
        long long arrived_ms;
        if (!is_locked(file, start_of(slot) + WAITS)) continue;
        if (sscanf(text_at(file, start_of(slot), SLOT_BYTES), "%*d %lld", &arrived_ms) != 1) continue;
        count += !ahead_of || ahead_of->slot < 0 || arrived_ms < ahead_of->arrived_ms ||
                 (arrived_ms == ahead_of->arrived_ms && slot < ahead_of->slot);
    }
    return count;
}

static bool is_flocked(int file) { return flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; }

/* A newcomer has yet to build this program, so its shell takes a shared flock; see first_visit.py.
 * An exclusive one is not a newcomer's. Nor is the conflict on NFS, where flock also meets the locks on bytes.
 * The first try may meet the brief lock of another that asks the same, so it is repeated. */
bool has_newcomer(int file) {
    bool found = is_flocked(file) && flock(file, LOCK_SH | LOCK_NB) == 0 && is_flocked(file);
    flock(file, LOCK_UN);
    return found;
}

void print_queue(int file, const struct ticket *own, bool with_newcomer) {
    static char lines[(MOST_SLOTS + 1) * (SLOT_BYTES + 32)];
    static uint64_t printed;
    char *end = lines;
    if (with_newcomer) end += sprintf(end, "newcomer\n");
    if (is_locked(file, HELD)) end += sprintf(end, "locked %d\nname %s\n", HELD, holder_name(file));
    for (int slot = 0, slots = count_slots(file); slot < slots; slot++) {
        int start = start_of(slot);
        int byte = is_locked(file, start + HOLDS) ? HOLDS : is_locked(file, start + WAITS) ? WAITS : 0;
        if (byte) end += sprintf(end, "locked %d\ntext %s\n", start + byte, text_at(file, start, SLOT_BYTES));
    }
    if (own && own->slot >= 0) end += sprintf(end, "own %lld %d\n", own->arrived_ms, own->slot);
    uint64_t hash = hash_bytes(1, lines, (size_t)(end - lines));
    if (hash == printed) return;
    printed = hash;
    printf("\nckflow-look\nuptime %.3f\n%.*sckflow-looked\n", (double)uptime_ms() / 1000, (int)(end - lines), lines);
    fflush(stdout);
}
