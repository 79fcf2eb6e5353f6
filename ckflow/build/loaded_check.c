/* Part of every harness that is linked with an env's libraries. It fails the run if a copy from elsewhere was loaded
 * in place of one of them, as LD_PRELOAD or a library's own search for plug-ins can bring about. */
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Defines `env_name`, `folder`, and the lists `names` and `own_prefixes`, which end in a null pointer. */
#include "loaded_check.h"

static int starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

/* Whether a file's name, such as libx.so.1.2, is that of a library of the env, such as libx.so.1. */
static int is_namesake(const char *file) {
    for (const char *const *name = names; *name; name++)
        if (starts_with(file, *name) || starts_with(*name, file)) return 1;
    for (const char *const *prefix = own_prefixes; *prefix; prefix++)
        if (starts_with(file, *prefix)) return 1;
    return 0;
}

static int is_of_env(const char *path) {
    char loaded[4096], own[4096], link[8192];
    if (!realpath(path, loaded)) return 0;
    for (const char *const *name = names; *name; name++) {
        snprintf(link, sizeof link, "%s/%s", folder, *name);
        if (realpath(link, own) && strcmp(own, loaded) == 0) return 1;
    }
    return 0;
}

static int check_one(struct dl_phdr_info *object, size_t size, void *unused) {
    const char *slash = object->dlpi_name ? strrchr(object->dlpi_name, '/') : NULL;
    if (!slash || !is_namesake(slash + 1) || is_of_env(object->dlpi_name)) return 0;
    fprintf(stderr, "\n%s was loaded, which is no part of %s. Unset the variable that names it, such as LD_PRELOAD.\n",
            object->dlpi_name, env_name);
    _exit(1);
}

__attribute__((constructor)) static void check_at_start(void) { dl_iterate_phdr(check_one, NULL); }

/* By now the plug-ins are loaded too. */
__attribute__((destructor)) static void check_at_end(void) { dl_iterate_phdr(check_one, NULL); }
