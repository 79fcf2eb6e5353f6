/* Finds out which files a command and all its children use. A seccomp filter stops them at the system calls that
 * take a path, and at those that would hide one, and a tracer notes each. Only runs that are not timed are observed. */
#include "stopwatch.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* These have one number on every architecture, and old headers lack them. */
enum { IO_URING_SETUP = 425, OPEN_TREE = 428, OPENAT2 = 437, FACCESSAT2 = 439, LAST_KNOWN_CALL = 462 };
enum { FIRST_OF_ARM = 0xf0000, LAST_OF_ARM = 0xf07ff, GET_SYSCALL_INFO = 0x420e };
enum { NONE = -1, ARGUMENTS = 6, MOST_INTERPRETERS = 5 };
typedef uint64_t Arguments[ARGUMENTS];

enum action {
    OPENS, OPENS_HOW, TRUNCATES, EXECUTES, LOOKS, REMOVES, MAKES, RENAMES, LINKS, LISTS, CONNECTS,
    USES_RING, CHANGES_PATHS, TRACES, CLONES,
};

/* `folder` and `path` are positions among the call's arguments. Flags, or a second folder and path, follow. */
static const struct call {
    unsigned number;
    int folder, path;
    enum action action;
} CALLS[] = {
    {SYS_openat, 0, 1, OPENS}, {OPENAT2, 0, 1, OPENS_HOW},
    {SYS_execve, NONE, 0, EXECUTES}, {SYS_truncate, NONE, 0, TRUNCATES},
    {SYS_faccessat, 0, 1, LOOKS}, {FACCESSAT2, 0, 1, LOOKS}, {SYS_readlinkat, 0, 1, LOOKS},
    {SYS_chdir, NONE, 0, LOOKS}, {SYS_statfs, NONE, 0, LOOKS}, {SYS_getxattr, NONE, 0, LOOKS},
    {SYS_fchmodat, 0, 1, LOOKS}, {SYS_utimensat, 0, 1, LOOKS},
    {SYS_unlinkat, 0, 1, REMOVES}, {SYS_mkdirat, 0, 1, MAKES}, {SYS_mknodat, 0, 1, MAKES},
    {SYS_symlinkat, 1, 2, MAKES}, {SYS_linkat, 0, 1, LINKS}, {SYS_getdents64, 0, NONE, LISTS},
    {IO_URING_SETUP, NONE, NONE, USES_RING}, {SYS_ptrace, NONE, NONE, TRACES}, {SYS_clone, NONE, NONE, CLONES},
    {SYS_chroot, NONE, NONE, CHANGES_PATHS}, {SYS_pivot_root, NONE, NONE, CHANGES_PATHS},
    {SYS_mount, NONE, NONE, CHANGES_PATHS}, {OPEN_TREE, NONE, NONE, CHANGES_PATHS},
    {SYS_setns, NONE, NONE, CHANGES_PATHS}, {SYS_open_by_handle_at, NONE, NONE, CHANGES_PATHS},
#ifdef SYS_open
    {SYS_open, NONE, 0, OPENS}, {SYS_creat, NONE, 0, TRUNCATES}, {SYS_access, NONE, 0, LOOKS},
    {SYS_stat, NONE, 0, LOOKS}, {SYS_lstat, NONE, 0, LOOKS}, {SYS_readlink, NONE, 0, LOOKS},
    {SYS_chmod, NONE, 0, LOOKS}, {SYS_unlink, NONE, 0, REMOVES}, {SYS_rmdir, NONE, 0, REMOVES},
    {SYS_mkdir, NONE, 0, MAKES}, {SYS_mknod, NONE, 0, MAKES}, {SYS_symlink, NONE, 1, MAKES},
    {SYS_link, NONE, 0, LINKS}, {SYS_rename, NONE, 0, RENAMES}, {SYS_getdents, 0, NONE, LISTS},
#endif
#ifdef SYS_stat64
    {SYS_stat64, NONE, 0, LOOKS}, {SYS_lstat64, NONE, 0, LOOKS}, {SYS_fstatat64, 0, 1, LOOKS},
#endif
#ifdef SYS_newfstatat
    {SYS_newfstatat, 0, 1, LOOKS},
#endif
#ifdef SYS_statx
    {SYS_statx, 0, 1, LOOKS},
#endif
#ifdef SYS_execveat
    {SYS_execveat, 0, 1, EXECUTES},
#endif
#ifdef SYS_renameat
    {SYS_renameat, 0, 1, RENAMES},
#endif
#ifdef SYS_renameat2
    {SYS_renameat2, 0, 1, RENAMES},
#endif
#ifdef SYS_connect
    {SYS_connect, NONE, NONE, CONNECTS},
#endif
};
enum { CALL_COUNT = sizeof CALLS / sizeof *CALLS, UNKNOWN_CALL = CALL_COUNT };
static const char REFUSED[] = "the system does not let it be observed";
static const char UNDECODED[] = "it makes a system call that ckflow cannot decode";
static const char TRACES_ITSELF[] = "it traces processes itself, as debuggers and LeakSanitizer do";
/* The observed process asks for this path first, to show that the tracer reads arguments rightly on this kernel. */
static const char PROBE[] = "/proc/self/ckflow-probe";
static bool saw_probe;

static int open_about(pid_t process, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)process, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Both ways give them in one form on every architecture. The first needs Linux 5.3. */
static bool read_arguments(pid_t process, Arguments arguments) {
    struct {
        uint64_t kind_and_architecture, instruction, stack, number;
        Arguments arguments;
        uint64_t data;
    } info;
    if (syscall(SYS_ptrace, GET_SYSCALL_INFO, process, sizeof info, &info) >= (long)(sizeof info - sizeof info.data)) {
        memcpy(arguments, info.arguments, sizeof info.arguments);
        return true;
    }
    char text[256] = {0}, *next = text;
    int file = open_about(process, "syscall");
    bool is_read = file >= 0 && read(file, text, sizeof text - 1) > 0;
    close(file);
    for (int index = 0; is_read && index < ARGUMENTS; index++) {
        is_read = (next = strchr(next, ' ')) != NULL;
        if (is_read) arguments[index] = strtoull(next, &next, 16);
    }
    return is_read;
}

/* Reads `size` bytes or, for text, up to its end. */
static bool read_memory(pid_t process, uint64_t address, void *bytes, size_t size, bool is_text) {
    size_t skipped = address % sizeof(long); /* aligned words never reach into a page that is not there */
    for (size_t length = 0; length < size; skipped = 0) {
        errno = 0;
        long word = ptrace(PTRACE_PEEKDATA, process, (void *)(uintptr_t)(address + length - skipped), NULL);
        if (errno) return false;
        size_t count = sizeof word - skipped < size - length ? sizeof word - skipped : size - length;
        memcpy((char *)bytes + length, (char *)&word + skipped, count);
        if (is_text && memchr((char *)bytes + length, 0, count)) return true;
        length += count;
    }
    return !is_text;
}

/* A process that was killed meanwhile makes no call, so nothing is missed. */
static bool cannot_decode(pid_t process) {
    unsigned long ignored;
    if (!ptrace(PTRACE_GETEVENTMSG, process, NULL, &ignored)) note_problem(UNDECODED);
    return false;
}

static bool resolve_at(pid_t process, int folder, const char *given, bool follows_last, char real[PATH_MAX]) {
    char path[PATH_MAX + 64];
    if (given[0] == '/') snprintf(path, sizeof path, "%s", given);
    else if (folder == AT_FDCWD) snprintf(path, sizeof path, "/proc/self/cwd/%s", given);
    else snprintf(path, sizeof path, "/proc/self/fd/%d/%s", folder, given);
    return resolve(process, path, follows_last, real);
}

/* Where a call's path leads. False if it names none, as when it means a file that is open already. */
static bool find_path(pid_t process, const Arguments arguments, int folder, int path, bool follows_last,
                      char real[PATH_MAX]) {
    char given[PATH_MAX];
    if (!arguments[path]) return false;
    if (!read_memory(process, arguments[path], given, sizeof given, true)) return cannot_decode(process);
    saw_probe |= !strcmp(given, PROBE);
    if (!given[0]) return false;
    return resolve_at(process, folder == NONE ? AT_FDCWD : (int)arguments[folder], given, follows_last, real);
}

static void note_making(const char *real) {
    struct stat status;
    note(LOOK, real);
    if (lstat(real, &status)) note(REPLACE, real);
}

static void note_opening(const char *real, uint64_t flags) {
    if (flags & (O_PATH | O_DIRECTORY)) note(LOOK, real);
    else if (flags & O_CREAT && flags & O_EXCL) note_making(real);
    else if (flags & O_TRUNC) note(REPLACE, real);
    else note((flags & O_ACCMODE) == O_WRONLY ? ADD_TO : READ, real);
}

/* The interpreter that a script's first line names, or a binary's dynamic loader. */
static bool find_interpreter(const char *path, char name[PATH_MAX]) {
    union {
        char text[257];
        ElfW(Ehdr) elf;
    } start = {{0}};
    bool is_found = false;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    if (read(file, start.text, sizeof start.text - 1) > 0) is_found = sscanf(start.text, "#! %255s", name) == 1;
    for (int index = 0; !memcmp(start.text, ELFMAG, SELFMAG) && index < start.elf.e_phnum && !is_found; index++) {
        ElfW(Phdr) part;
        if (pread(file, &part, sizeof part, (off_t)(start.elf.e_phoff + index * sizeof part)) != sizeof part) break;
        if (part.p_type != PT_INTERP) continue;
        memset(name, 0, PATH_MAX);
        is_found = pread(file, name, PATH_MAX - 1, (off_t)part.p_offset) > 0;
    }
    close(file);
    return is_found;
}

/* The kernel itself opens interpreters, so no call names them. */
static void note_program(pid_t process, char real[PATH_MAX]) {
    char interpreter[PATH_MAX];
    struct stat status;
    for (int depth = 0; depth < MOST_INTERPRETERS; depth++) {
        note(READ, real);
        if (stat(real, &status) || !S_ISREG(status.st_mode)) return;
        if ((status.st_mode & S_ISUID && status.st_uid != geteuid()) ||
            (status.st_mode & S_ISGID && status.st_gid != getegid()))
            note_disturbance("it runs a program with another user's rights");
        if (!find_interpreter(real, interpreter) || !resolve_at(process, AT_FDCWD, interpreter, true, real)) return;
    }
}

/* What a server reads on its behalf cannot be seen. */
static void note_connection(pid_t process, const Arguments arguments) {
    char real[PATH_MAX];
    struct {
        struct sockaddr_un address;
        char end;
    } peer = {{0}, 0};
    size_t size = arguments[2] < sizeof peer.address ? (size_t)arguments[2] : sizeof peer.address;
    if (!read_memory(process, arguments[1], &peer.address, size, false)) {
        cannot_decode(process);
        return;
    }
    int family = peer.address.sun_family;
    if (family == AF_UNIX && peer.address.sun_path[0]) {
        if (!resolve_at(process, AT_FDCWD, peer.address.sun_path, true, real)) return;
        note(LOOK, real);
        if (access(real, F_OK)) return;
    }
    if (family == AF_UNIX || family == AF_INET || family == AF_INET6) note_problem("it talks to a server");
}

static void note_paths(pid_t process, const struct call *call, const Arguments arguments) {
    char real[PATH_MAX];
    enum action action = call->action;
    bool is_about_the_name = action == REMOVES || action == MAKES || action == RENAMES;
    if (!find_path(process, arguments, call->folder, call->path, !is_about_the_name, real)) return;
    uint64_t flags = arguments[call->path + 1];
    if (action == OPENS_HOW && !read_memory(process, flags, &flags, sizeof flags, false)) cannot_decode(process);
    else if (action == OPENS || action == OPENS_HOW) note_opening(real, flags);
    else if (action == TRUNCATES) note(ADD_TO, real);
    else if (action == EXECUTES) note_program(process, real);
    else if (action == MAKES) note_making(real);
    else if (action == LOOKS || action == REMOVES) note(LOOK, real);
    else {
        note(READ, real); /* under its new name, perhaps */
        int folder = call->folder == NONE ? NONE : call->path + 1, path = call->path + (folder == NONE ? 1 : 2);
        if (!find_path(process, arguments, folder, path, false, real)) return;
        if (action == LINKS) note_making(real);
        else note(REPLACE, real);
    }
}

static void note_call(pid_t process) {
    unsigned long index;
    Arguments arguments;
    char real[PATH_MAX];
    if (ptrace(PTRACE_GETEVENTMSG, process, NULL, &index)) return;
    if (index >= CALL_COUNT || !read_arguments(process, arguments)) {
        cannot_decode(process);
        return;
    }
    switch (CALLS[index].action) {
    case USES_RING: note_problem("it uses io_uring"); break;
    case CHANGES_PATHS: note_problem("it changes what paths mean, as a container does"); break;
    case TRACES: note_disturbance(TRACES_ITSELF); break;
    case CLONES: /* such a child is never seen, and each of its calls that takes a path fails */
        if (arguments[0] & CLONE_UNTRACED) note_disturbance(TRACES_ITSELF);
        break;
    case CONNECTS: note_connection(process, arguments); break;
    case LISTS:
        if (resolve_at(process, (int)arguments[0], ".", true, real)) note(LIST, real);
        break;
    default: note_paths(process, &CALLS[index], arguments);
    }
}

/* What is mapped at its start includes an emulator that the kernel chose for it. */
static void note_new_program(pid_t process) {
    char line[PATH_MAX + 128], header[5];
    int program = open_about(process, "exe");
    if (program >= 0 && read(program, header, sizeof header) == sizeof header && header[4] != sizeof(long) / 4)
        note_problem("it runs a program of another word size than the system's");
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
    struct sock_filter filter[2 * CALL_COUNT + 6], *next = filter;
    *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    for (unsigned index = 0; index < CALL_COUNT; index++) {
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CALLS[index].number, 0, 1);
        *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE | index);
    }
    /* A call that is newer than this table may take a path. Those of 32-bit Arm's own range take none. */
    *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_OF_ARM, 2, 0);
    *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_OF_ARM, 2, 0);
    *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_KNOWN_CALL, 0, 1);
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE | UNKNOWN_CALL);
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

static void follow(pid_t process, int status) {
    int event = status >> 16;
    note_stop();
    if (event == PTRACE_EVENT_SECCOMP) note_call(process);
    if (event == PTRACE_EVENT_EXEC) {
        if (!saw_probe) note_problem(UNDECODED);
        note_new_program(process);
    }
    /* A process that was told to stop stays stopped, as it would with no tracer. */
    if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP) ptrace(PTRACE_LISTEN, process, NULL, NULL);
    else ptrace(PTRACE_CONT, process, NULL, (void *)(long)(event ? 0 : WSTOPSIG(status)));
}

void become_observed(void) {
    int gate[2], status;
    char is_traced = false;
    if (pipe2(gate, O_CLOEXEC)) fail("make", "a pipe");
    pid_t child = fork();
    if (child < 0) fail("start", "an observed run");
    if (child == 0) {
        if (read(gate[0], &is_traced, 1) != 1 || !is_traced || !install_filter()) note_problem(REFUSED);
        syscall(SYS_faccessat, AT_FDCWD, PROBE, F_OK);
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
        if (WIFSTOPPED(status)) follow(process, status);
        else if (process == child) break;
    }
    if (WIFSIGNALED(status)) sigdelset(&all, WTERMSIG(status));
    sigprocmask(SIG_SETMASK, &all, NULL);
    end_as(status);
}
