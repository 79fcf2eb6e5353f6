/* Program binaries, kept in the folder $CKFLOW_BINARIES. Every fault here is only a miss: the source is built again.
 * It avoids stat(), whose symbol an older C library lacks. */
#define _POSIX_C_SOURCE 200809L
#define _FILE_OFFSET_BITS 64
#include "output.h"
#include "plan.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifndef MAX_FOLDER_BYTES
#define MAX_FOLDER_BYTES (256 << 20)
#endif
enum { MAX_PATH = 4096 };

extern char **environ;

/* A file holds this, then the description of the kernels' parameters, then the binary. */
struct header {
    uint64_t checksum; /* of all that follows */
    uint64_t key, parameter_bytes, binary_bytes;
    double build_ms;
};

static const char *folder;
/* A hash of all that decides a build, but for the program itself. */
static uint64_t driver_key;

static const uint64_t EMPTY_HASH = 0xcbf29ce484222325;

/* FNV-1a */
static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return hash;
}

static uint64_t hash_text(uint64_t hash, const char *text) { return hash_bytes(hash, text, strlen(text) + 1); }

/* Drivers read variables of any name, so all count but those that differ between runs or logins. */
static bool may_affect_builds(const char *variable) {
    static const char *const harmless[] = {
        "CKFLOW_", "PYTEST_", "PWD=", "OLDPWD=", "SHLVL=", "_=", "SSH_", "XDG_SESSION_",
        "TERM", "TMUX", "WINDOWID=", "COLUMNS=", "LINES=", NULL};
    for (const char *const *start = harmless; *start; start++)
        if (!strncmp(variable, *start, strlen(*start))) return false;
    return true;
}

bool open_binaries(void) {
    static char text[1 << 16];
    const char *path = getenv("CKFLOW_BINARIES"), *library = getenv("CKFLOW_DRIVER");
    if (!path || !*path || strlen(path) > MAX_PATH / 2) return false;

    handle platform = NULL;
    cl.GetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof text - 1, text, NULL);
    /* PoCL has a cache of its own, and compiles every kernel once more to give a binary. Oclgrind reports a fault by
     * its line in the source. */
    if (strstr(text, "Portable Computing Language") || strstr(text, "Oclgrind")) return false;

    uint64_t key = hash_text(hash_text(EMPTY_HASH, text), library ? library : "");
    static const uint32_t facts[] = {CL_DEVICE_NAME,       CL_DEVICE_VERSION,      CL_DRIVER_VERSION,
                                     CL_DEVICE_EXTENSIONS, CL_DEVICE_ADDRESS_BITS, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT};
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++) {
        memset(text, 0, sizeof text);
        cl.GetDeviceInfo(device, facts[i], sizeof text - 1, text, NULL);
        key = hash_text(key, text);
    }
    /* Machines that share a file system may give one name to different CPUs. */
    struct utsname machine;
    if (!uname(&machine)) key = hash_text(key, machine.nodename);

    uint64_t variables = 0; /* a sum, so that their order does not count */
    for (char **variable = environ; *variable; variable++) {
        if (!may_affect_builds(*variable)) continue;
        if (strstr(*variable, "=-include") || strstr(*variable, " -include")) return false; /* of a file that may change */
        variables += hash_text(EMPTY_HASH, *variable);
    }
    driver_key = hash_bytes(key, &variables, sizeof variables);
    folder = path;
    return true;
}

static uint64_t key_of(const struct program *program) {
    return hash_text(hash_text(driver_key, program->source), program->options);
}

static void name_file(char path[MAX_PATH], uint64_t key) {
    snprintf(path, MAX_PATH, "%s/%016llx", folder, (unsigned long long)key);
}

static uint64_t checksum_of(struct header header, const struct binary *binary) {
    header.checksum = 0;
    uint64_t hash = hash_bytes(EMPTY_HASH, &header, sizeof header);
    hash = hash_bytes(hash, binary->parameters, (size_t)header.parameter_bytes);
    return hash_bytes(hash, binary->bytes, binary->size);
}

bool read_binary(const struct program *program, struct binary *binary) {
    char path[MAX_PATH];
    uint64_t key = key_of(program);
    name_file(path, key);
    FILE *file = fopen(path, "rb");
    if (!file) return false;
    struct header header;
    bool whole = fread(&header, sizeof header, 1, file) == 1 && header.key == key &&
                 header.parameter_bytes < MAX_FOLDER_BYTES && header.binary_bytes < MAX_FOLDER_BYTES;
    if (whole) {
        size_t parameter_bytes = (size_t)header.parameter_bytes, size = (size_t)header.binary_bytes;
        *binary = (struct binary){calloc(size + 1, 1), size, calloc(parameter_bytes + 1, 1), header.build_ms};
        whole = binary->bytes && binary->parameters &&
                fread(binary->parameters, 1, parameter_bytes, file) == parameter_bytes &&
                fread(binary->bytes, 1, size, file) == size && checksum_of(header, binary) == header.checksum;
        if (!whole) {
            free(binary->bytes);
            free(binary->parameters);
        }
    }
    fclose(file);
    return whole;
}

/* The bytes in the folder, whose files are removed if `removing`. */
static uint64_t visit_files(bool removing) {
    uint64_t total = 0;
    DIR *listing = opendir(folder);
    if (!listing) return 0;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] == '.') continue;
        char path[MAX_PATH];
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        FILE *file = fopen(path, "rb");
        if (file) {
            if (!fseek(file, 0, SEEK_END)) total += (uint64_t)ftell(file);
            fclose(file);
        }
        if (removing) unlink(path);
    }
    closedir(listing);
    return total;
}

bool write_binary(const struct program *program, const struct binary *binary) {
    struct header header = {0, key_of(program), strlen(binary->parameters), binary->size, binary->build_ms};
    header.checksum = checksum_of(header, binary);
    uint64_t needed = sizeof header + header.parameter_bytes + header.binary_bytes;
    if (needed > MAX_FOLDER_BYTES) return false;
    mkdir(folder, 0777);
    if (visit_files(false) + needed > MAX_FOLDER_BYTES) visit_files(true);

    /* Other processes may be reading or writing the same one, so it gets its name only when it is whole. */
    char path[MAX_PATH], partial[MAX_PATH + 32];
    name_file(path, header.key);
    snprintf(partial, sizeof partial, "%s.%ld", path, (long)getpid());
    FILE *file = fopen(partial, "wb");
    if (!file) return false;
    bool written = fwrite(&header, sizeof header, 1, file) == 1 && fputs(binary->parameters, file) >= 0 &&
                   fwrite(binary->bytes, 1, binary->size, file) == binary->size;
    if (!fclose(file) && written && !rename(partial, path)) return true;
    unlink(partial);
    return false;
}
