/* Describes files on the target, which may have no tool for checksums. Prints a line of JSON for each path.
 *   stopwatch inspect [KNOWN_STAMP PATH]...   a file whose stamp is the known one, or "any", is not read
 *   stopwatch environment
 */
#include "stopwatch.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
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

struct stamp stamp_of(const char *path) {
    struct stat status;
    if (stat(path, &status)) return (struct stamp){'-', 0};
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return (struct stamp){'o', 0};
    int64_t facts[] = {status.st_size,         (int64_t)status.st_ino, status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec, status.st_ctim.tv_sec,  status.st_ctim.tv_nsec};
    char type = S_ISDIR(status.st_mode) ? 'd' : status.st_size > LARGE ? 'F' : 'f';
    return (struct stamp){type, hash_bytes(0, facts, sizeof facts)};
}

static const char *stamp_text(struct stamp stamp) {
    static char text[20];
    snprintf(text, sizeof text, "%c%016" PRIx64, stamp.type, stamp.hash);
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
    for (; count < MAX_VARIABLES && environ[count]; count++) {
        const unsigned char *name = (const unsigned char *)environ[count];
        lengths[count] = strcspn(environ[count], "=");
        if (lengths[count] == 1) memset(begins_a_name[name[0]], true, 256);
        else if (lengths[count]) begins_a_name[name[0]][name[1]] = true;
    }
    for (size_t at = 0; at < size; at++) {
        if (!begins_a_name[text[at]][at + 1 < size ? text[at + 1] : 0]) continue;
        for (size_t index = 0; index < count; index++) {
            size_t length = lengths[index];
            if ((unsigned char)environ[index][0] != text[at] || is_named[index] || length > size - at) continue;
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
        if (strcmp(word[0], "any") && strcmp(word[0], stamp_text(stamp))) {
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
    puts("");
    return 0;
}
