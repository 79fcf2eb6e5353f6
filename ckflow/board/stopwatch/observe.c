/* Finds out which files a command and all its children use. A seccomp filter stops them at the system calls that
 * take a path, and at no other, and a tracer notes each path. Only runs that are not timed are observed. */
#include "stopwatch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_ACCESSES = 20000, TEXT_BYTES = 4 << 20, SLOTS = 1 << 16, NONE = -1 };
enum kind { READ = 'r', STAT = 's', WRITE = 'w', BY_FLAGS };

/* Shared with the stopwatch, which can therefore print it even if the tracer is killed. */
static struct notes {
    const char *problem;
    unsigned long stops;
    size_t count, text_used;
    struct {
        char kind;
        struct stamp stamp;
        size_t path;
    } accesses[MAX_ACCESSES];
    uint64_t seen[SLOTS];
    char text[TEXT_BYTES];
} *notes;

/* `folder` and `path` are positions among the call's arguments. Flags follow the path. */
static const struct call {
    unsigned number;
    int folder, path;
    enum kind kind;
} CALLS[] = {
    {SYS_openat, 0, 1, BY_FLAGS}, {SYS_execve, NONE, 0, READ}, {SYS_faccessat, 0, 1, STAT},
    {437, 0, 1, READ}, {439, 0, 1, STAT}, /* openat2 and faccessat2, which old headers lack */
#ifdef SYS_open
    {SYS_open, NONE, 0, BY_FLAGS}, {SYS_creat, NONE, 0, WRITE}, {SYS_access, NONE, 0, STAT},
    {SYS_stat, NONE, 0, STAT}, {SYS_lstat, NONE, 0, STAT}, {SYS_rename, NONE, 1, WRITE},
#endif
#ifdef SYS_stat64
    {SYS_stat64, NONE, 0, STAT}, {SYS_lstat64, NONE, 0, STAT}, {SYS_fstatat64, 0, 1, STAT},
#endif
#ifdef SYS_newfstatat
    {SYS_newfstatat, 0, 1, STAT},
#endif
#ifdef SYS_statx
    {SYS_statx, 0, 1, STAT},
#endif
#ifdef SYS_renameat
    {SYS_renameat, 2, 3, WRITE},
#endif
#ifdef SYS_renameat2
    {SYS_renameat2, 2, 3, WRITE},
#endif
};
enum { CALL_COUNT = sizeof CALLS / sizeof *CALLS };
static const char REFUSED[] = "the system does not let it be observed";

void start_notes(void) {
    notes = mmap(NULL, sizeof *notes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (notes == MAP_FAILED) fail("allocate", "memory");
}

unsigned long observed_stops(void) { return notes ? notes->stops : 0; }

static bool is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (path[length] == 0 || path[length] == '/');
}

static void note(char kind, const char *path) {
    if (is_within(path, "/proc") || is_within(path, "/sys")) return;
    size_t size = strlen(path) + 1;
    uint64_t key = hash_bytes((uint64_t)kind, path, size) | 1;
    size_t slot = (key >> 1) % SLOTS;
    for (; notes->seen[slot]; slot = (slot + 1) % SLOTS)
        if (notes->seen[slot] == key) return;
    if (notes->count == MAX_ACCESSES || notes->text_used + size > TEXT_BYTES) {
        notes->problem = "it uses more than 20,000 files";
        return;
    }
    notes->seen[slot] = key;
    memcpy(notes->text + notes->text_used, path, size);
    notes->accesses[notes->count].kind = kind;
    notes->accesses[notes->count].stamp = stamp_of(path);
    notes->accesses[notes->count].path = notes->text_used;
    notes->text_used += size;
    notes->count++;
}

static int open_about(pid_t process, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)process, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* /proc gives them in one form on every architecture. */
static bool read_arguments(pid_t process, unsigned long long arguments[4]) {
    char text[256] = {0};
    int file = open_about(process, "syscall");
    if (file < 0) return false;
    bool is_read = read(file, text, sizeof text - 1) > 0;
    close(file);
    return is_read &&
           sscanf(text, "%*d %llx %llx %llx %llx", arguments, arguments + 1, arguments + 2, arguments + 3) == 4;
}

static bool read_string(pid_t process, uintptr_t address, char text[PATH_MAX]) {
    size_t skipped = address % sizeof(long); /* aligned words never reach into a page that is not there */
    for (size_t length = 0; length + sizeof(long) < PATH_MAX; skipped = 0) {
        errno = 0;
        long word = ptrace(PTRACE_PEEKDATA, process, (void *)(address + length - skipped), NULL);
        if (errno) return false;
        memcpy(text + length, (char *)&word + skipped, sizeof word - skipped);
        if (memchr(text + length, 0, sizeof word - skipped)) return true;
        length += sizeof word - skipped;
    }
    return false;
}

static char kind_of_open(unsigned long long flags, const char *path) {
    if ((flags & O_ACCMODE) == O_WRONLY || flags & O_TRUNC) return WRITE;
    if (flags & O_CREAT && access(path, F_OK)) return WRITE;
    return flags & O_PATH ? STAT : READ;
}

static void note_call(pid_t process) {
    unsigned long index;
    unsigned long long arguments[4];
    char given[PATH_MAX], path[2 * PATH_MAX], link[64];
    if (ptrace(PTRACE_GETEVENTMSG, process, NULL, &index) || index >= CALL_COUNT) return;
    const struct call *call = &CALLS[index];
    if (!read_arguments(process, arguments)) {
        if (!ptrace(PTRACE_GETEVENTMSG, process, NULL, &index)) notes->problem = REFUSED; /* else it was killed */
        return;
    }
    if (!read_string(process, (uintptr_t)arguments[call->path], given) || !given[0]) return;
    ssize_t length = 0;
    if (given[0] != '/') {
        int folder = call->folder == NONE ? AT_FDCWD : (int)arguments[call->folder];
        if (folder == AT_FDCWD) snprintf(link, sizeof link, "/proc/%d/cwd", (int)process);
        else snprintf(link, sizeof link, "/proc/%d/fd/%d", (int)process, folder);
        if ((length = readlink(link, path, PATH_MAX - 1)) < 0) return;
        path[length++] = '/';
    }
    strcpy(path + length, given);
    note(call->kind == BY_FLAGS ? kind_of_open(arguments[call->path + 1], path) : (char)call->kind, path);
}

/* The kernel itself opens a script's interpreter and the dynamic loader, so no call names them. */
static void note_new_program(pid_t process) {
    char line[PATH_MAX + 128], header[5];
    int program = open_about(process, "exe");
    if (program >= 0 && read(program, header, sizeof header) == sizeof header && header[4] != sizeof(long) / 4)
        notes->problem = "it runs a program of another word size than the system's";
    close(program);
    FILE *maps = fdopen(open_about(process, "maps"), "r");
    if (!maps) return;
    while (fgets(line, sizeof line, maps)) {
        line[strcspn(line, "\n")] = 0;
        if (strchr(line, '/')) note(READ, strchr(line, '/'));
    }
    fclose(maps);
}

static bool install_filter(void) {
    struct sock_filter filter[2 * CALL_COUNT + 2], *next = filter;
    *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    for (unsigned index = 0; index < CALL_COUNT; index++) {
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CALLS[index].number, 0, 1);
        *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE | index);
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {.len = (unsigned short)(next - filter), .filter = filter};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static __attribute__((noreturn)) void end_as(int status) {
    if (WIFSIGNALED(status)) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    _exit(WEXITSTATUS(status));
}

void become_observed(void) {
    int gate[2], status;
    char is_traced = false;
    if (pipe2(gate, O_CLOEXEC)) fail("make", "a pipe");
    pid_t child = fork();
    if (child < 0) fail("start", "an observed run");
    if (child == 0) {
        if (read(gate[0], &is_traced, 1) != 1 || !is_traced || !install_filter()) notes->problem = REFUSED;
        return;
    }
    long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                   PTRACE_O_TRACECLONE;
    is_traced = !ptrace(PTRACE_SEIZE, child, NULL, (void *)options);
    if (write(gate[1], &is_traced, 1) != 1) fail("start", "an observed run");
    /* A command may signal its own process group, which the tracer is in too. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    for (pid_t process; (process = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status)) {
            if (process == child) break;
            continue;
        }
        int event = status >> 16;
        notes->stops++;
        if (event == PTRACE_EVENT_SECCOMP) note_call(process);
        if (event == PTRACE_EVENT_EXEC) note_new_program(process);
        ptrace(PTRACE_CONT, process, NULL, (void *)(long)(event ? 0 : WSTOPSIG(status)));
    }
    if (WIFSIGNALED(status)) sigdelset(&all, WTERMSIG(status));
    sigprocmask(SIG_SETMASK, &all, NULL);
    end_as(status);
}

void print_notes(void) {
    if (!notes) return;
    printf(",\"observation\":{\"problem\":\"%s\",\"accesses\":[", notes->problem ? notes->problem : "");
    for (size_t index = 0; index < notes->count; index++) {
        const char *path = notes->text + notes->accesses[index].path;
        printf("%s{\"kind\":\"%c\"", index ? "," : "", notes->accesses[index].kind);
        print_stamp("before", notes->accesses[index].stamp);
        print_stamp("after", stamp_of(path));
        print_hex("path", path, strlen(path));
        putchar('}');
    }
    printf("]}");
    munmap(notes, sizeof *notes);
    notes = NULL;
}
