/* The notes of an observed run: each path that it used and how, and each link on the way there. */
#include "stopwatch.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_ACCESSES = 20000, TEXT_BYTES = 4 << 20, SLOTS = 1 << 16, MAX_LINKS = 40 };

/* Shared with the stopwatch, which can therefore print it even if the tracer is killed. */
static struct notes {
    const char *problem;
    bool is_disturbed;
    unsigned long stops;
    size_t count, text_used;
    struct {
        char use;
        struct stamp stamp;
        size_t path;
    } accesses[MAX_ACCESSES];
    uint64_t seen[SLOTS];
    char text[TEXT_BYTES];
} *notes;

void start_notes(void) {
    notes = mmap(NULL, sizeof *notes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (notes == MAP_FAILED) fail("allocate", "memory");
}

void note_stop(void) { notes->stops++; }

unsigned long observed_stops(void) { return notes ? notes->stops : 0; }

void note_problem(const char *problem) {
    if (!notes->problem) notes->problem = problem;
}

void note_disturbance(const char *problem) {
    notes->problem = problem;
    notes->is_disturbed = true;
}

static struct stamp stamp_for(char use, const char *path) { return use == LIST ? stamp_of_names(path) : stamp_of(path); }

void note(enum use use, const char *path) {
    /* Of the kernel's files only the content says anything, and a process's own say nothing of another run. */
    if (is_kernel_file(path) && (use != READ || (!strncmp(path, "/proc/", 6) && isdigit(path[6])))) return;
    size_t size = strlen(path) + 1;
    uint64_t key = hash_bytes((uint64_t)use, path, size) | 1;
    size_t slot = (key >> 1) % SLOTS;
    for (; notes->seen[slot]; slot = (slot + 1) % SLOTS)
        if (notes->seen[slot] == key) return;
    if (notes->count == MAX_ACCESSES || notes->text_used + size > TEXT_BYTES) {
        note_problem("it uses more than 20,000 files");
        return;
    }
    notes->seen[slot] = key;
    memcpy(notes->text + notes->text_used, path, size);
    notes->accesses[notes->count].use = (char)use;
    notes->accesses[notes->count].stamp = stamp_for((char)use, path);
    notes->accesses[notes->count].path = notes->text_used;
    notes->text_used += size;
    notes->count++;
}

static bool cannot_follow(void) {
    note_problem("it uses a path that is too long to follow");
    return false;
}

/* Walks an absolute path as the kernel does, and notes each link on the way. `real` gets the path with no links. */
bool resolve(pid_t process, const char *path, bool follows_last, char real[PATH_MAX]) {
    char rest[2 * PATH_MAX], target[2 * PATH_MAX];
    size_t length = 0;
    int links = 0;
    snprintf(rest, sizeof rest, "%s", path);
    real[0] = 0;
    for (char *name = rest; *(name += strspn(name, "/"));) {
        size_t size = strcspn(name, "/"), parent = length;
        char *after = name + size;
        bool is_up = size == 2 && !strncmp(name, "..", 2);
        if (is_up && length) {
            note(LOOK, real); /* were it to become a link, .. would lead elsewhere */
            length = (size_t)(strrchr(real, '/') - real);
            real[length] = 0;
        }
        if (is_up || (size == 1 && name[0] == '.')) {
            name = after;
            continue;
        }
        if (length + size + 32 >= PATH_MAX) return cannot_follow();
        length += (size_t)sprintf(real + length, "/%.*s", (int)size, name);
        if (!strcmp(real, "/proc/self") || !strcmp(real, "/proc/thread-self"))
            length = (size_t)sprintf(real, "/proc/%d", (int)process);
        ssize_t count = *after || follows_last ? readlink(real, target, PATH_MAX) : -1;
        name = after;
        if (count <= 0) continue;
        note(LINK, real);
        if (++links > MAX_LINKS) return false; /* the call fails too */
        if ((size_t)count + strlen(after) >= sizeof target) return cannot_follow();
        strcpy(target + count, after);
        name = strcpy(rest, target);
        length = target[0] == '/' ? 0 : parent;
        real[length] = 0;
    }
    if (!length) strcpy(real, "/");
    return true;
}

void print_notes(void) {
    if (!notes) return;
    printf(",\"observation\":{\"problem\":\"%s\"", notes->problem ? notes->problem : "");
    printf(",\"is_disturbed\":%s,\"accesses\":[", notes->is_disturbed ? "true" : "false");
    for (size_t index = 0; index < notes->count; index++) {
        const char *path = notes->text + notes->accesses[index].path;
        printf("%s{\"use\":\"%c\"", index ? "," : "", notes->accesses[index].use);
        print_stamp("before", notes->accesses[index].stamp);
        print_stamp("after", stamp_for(notes->accesses[index].use, path));
        print_hex("path", path, strlen(path));
        putchar('}');
    }
    printf("]}");
    munmap(notes, sizeof *notes);
    notes = NULL;
}
