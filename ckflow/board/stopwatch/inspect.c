/* Describes files on the target, which may have no tool for checksums. Prints a line of JSON for each path.
 *   stopwatch inspect [KNOWN_STAMP PATH]...   a file whose stamp is the known one, or "any", is not read;
 *                                              "names" asks for the stamp of a folder's names
 *   stopwatch environment                     the variables, and then where $HOME leads
 */
#include "stopwatch.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGE = 1 << 20, TOO_LARGE_TO_READ = 256 << 20, MAX_VARIABLES = 2048, SHORT_NAME = 3 };
extern char **environ;

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    hash ^= hash >> 32;
    hash *= 0xd6e8feb86659fd93u;
    return hash ^ hash >> 29;
}

/* It detects edits. It is no defence against a file that was made to collide. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count) {
    uint64_t word, last = 0;
    size_t done = 0;
    for (; done + sizeof word <= count; done += sizeof word) {
        memcpy(&word, (const char *)bytes + done, sizeof word);
        hash = mix(hash, word);
    }
    memcpy(&last, (const char *)bytes + done, count - done);
    return mix(mix(hash, last), count);
}

static bool is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (path[length] == 0 || path[length] == '/');
}

bool is_kernel_file(const char *path) { return is_within(path, "/proc") || is_within(path, "/sys"); }

/* Such a file's size and times say nothing, so its stamp is of its first bytes. */
static struct stamp stamp_of_kernel_file(const char *path) {
    char start[1 << 14];
    int file = open(path, O_RDONLY | O_NONBLOCK);
    ssize_t count = file < 0 ? -1 : read(file, start, sizeof start);
    close(file);
    return (struct stamp){'k', count < 0 ? 0 : hash_bytes(0, start, (size_t)count), 0};
}

/* 0 for anything but a link. */
static uint64_t hash_of_link(const char *path) {
    char text[PATH_MAX];
    ssize_t count = readlink(path, text, sizeof text);
    return count > 0 ? hash_bytes(0, text, (size_t)count) : 0;
}

struct stamp stamp_of(const char *path) {
    struct stat status;
    uint64_t link = hash_of_link(path);
    if (stat(path, &status)) return (struct stamp){link ? 'l' : '-', link, 0};
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return (struct stamp){'o', link, 0};
    if (S_ISREG(status.st_mode) && is_kernel_file(path)) return stamp_of_kernel_file(path);
    int64_t version[] = {status.st_size, status.st_mode, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    int64_t copy[] = {(int64_t)status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    struct stamp stamp = {status.st_size > LARGE ? 'F' : 'f', 0, hash_bytes(0, copy, sizeof copy)};
    stamp.version = link ? link : hash_bytes(0, version, sizeof version);
    if (link) stamp.copy = hash_bytes(stamp.copy, version, sizeof version);
    if (S_ISDIR(status.st_mode)) { /* its times change with the names in it, which have a stamp of their own */
        stamp.type = 'd';
        stamp.version = link;
    }
    return stamp;
}

/* The same for the same names, in whatever order the file system gives them. */
struct stamp stamp_of_names(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return (struct stamp){'-', 0, 0};
    struct stamp stamp = {'d', 0, 0};
    for (struct dirent *entry; (entry = readdir(folder));)
        stamp.version += hash_bytes(0, entry->d_name, strlen(entry->d_name));
    closedir(folder);
    return stamp;
}

static const char *stamp_text(struct stamp stamp) {
    static char text[28];
    snprintf(text, sizeof text, "%c%012" PRIx64 "%012" PRIx64, stamp.type, stamp.version >> 16, stamp.copy >> 16);
    return text;
}

void print_stamp(const char *key, struct stamp stamp) { printf(",\"%s\":\"%s\"", key, stamp_text(stamp)); }

static bool is_in_a_name(const unsigned char *text, size_t size, size_t at) {
    return at < size && (isalnum(text[at]) || text[at] == '_');
}

/* A program that reads a variable holds its name. Go and Rust run their strings together, so only a short name has
 * to stand alone. */
static void print_variables_named(const unsigned char *text, size_t size) {
    static bool begins_a_name[256][256];
    size_t lengths[MAX_VARIABLES], count = 0;
    bool is_named[MAX_VARIABLES] = {false};
    /* A list of the names that start with each character. An entry is an index plus 1, and 0 ends the list. */
    size_t first[256] = {0}, next[MAX_VARIABLES];
    for (; count < MAX_VARIABLES && environ[count]; count++) {
        const unsigned char *name = (const unsigned char *)environ[count];
        lengths[count] = strcspn(environ[count], "=");
        next[count] = first[name[0]];
        first[name[0]] = count + 1;
        if (lengths[count] == 1) memset(begins_a_name[name[0]], true, 256);
        else if (lengths[count]) begins_a_name[name[0]][name[1]] = true;
    }
    for (size_t at = 0; at < size; at++) {
        if (!begins_a_name[text[at]][at + 1 < size ? text[at + 1] : 0]) continue;
        for (size_t entry = first[text[at]]; entry; entry = next[entry - 1]) {
            size_t index = entry - 1, length = lengths[index];
            if (is_named[index] || length > size - at) continue;
            if (length <= SHORT_NAME && (is_in_a_name(text, size, at - 1) || is_in_a_name(text, size, at + length)))
                continue;
            is_named[index] = !memcmp(text + at, environ[index], length);
        }
    }
    printf(",\"variables\":[");
    for (size_t index = 0, printed = 0; index < count; index++) {
        if (!is_named[index]) continue;
        printf(printed++ ? ",\"" : "\"");
        put_hex(environ[index], lengths[index]);
        putchar('"');
    }
    putchar(']');
}

static void print_content(const char *path) {
    struct stat status;
    int file = open(path, O_RDONLY);
    if (file >= 0 && !fstat(file, &status) && status.st_size <= TOO_LARGE_TO_READ) {
        size_t size = (size_t)status.st_size;
        void *text = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : "";
        if (text != MAP_FAILED) {
            /* Whether it may be run is part of what it is. */
            printf(",\"digest\":\"%012" PRIx64 "\"", hash_bytes(!!(status.st_mode & S_IXUSR), text, size) >> 16);
            print_variables_named(text, size);
            if (size) munmap(text, size);
        }
    }
    close(file);
}

static void print_names(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return;
    printf(",\"names\":\"");
    for (struct dirent *entry; (entry = readdir(folder));) put_hex(entry->d_name, strlen(entry->d_name) + 1);
    putchar('"');
    closedir(folder);
}

int inspect(char **word) {
    for (; word[0] && word[1]; word += 2) {
        struct stamp stamp = stamp_of(word[1]);
        printf("\nckflow-file {\"is_executable\":%s", access(word[1], X_OK) ? "false" : "true");
        print_stamp("stamp", stamp);
        if (hash_of_link(word[1])) printf(",\"is_link\":true");
        if (!strcmp(word[0], "names")) print_stamp("names_stamp", stamp_of_names(word[1]));
        else if (strcmp(word[0], "any") && strcmp(word[0], stamp_text(stamp))) {
            if (stamp.type == 'd') print_names(word[1]);
            if (stamp.type == 'f' || stamp.type == 'F') print_content(word[1]);
        }
        puts("}");
    }
    return 0;
}

int print_environment(void) {
    printf("\nckflow-environment ");
    for (char **variable = environ; *variable; variable++) put_hex(*variable, strlen(*variable) + 1);
    char home[PATH_MAX];
    printf("\nckflow-environment ");
    if (getenv("HOME") && realpath(getenv("HOME"), home)) put_hex(home, strlen(home));
    puts("");
    return 0;
}
