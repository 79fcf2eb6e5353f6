/* Prints a digest that changes when anything in a folder is made, removed, renamed or written to.
 *   stopwatch stamp FOLDER
 * It opens no file, so it is quick however large they are.
 */
#include "stopwatch.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { OPEN_FOLDERS = 16 };
static uint64_t digest;

static int add_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)place;
    uint64_t entry = hash_bytes(0, path, strlen(path));
    if (kind != FTW_NS) {
        int64_t facts[] = {status->st_mode, status->st_ino, status->st_size, status->st_mtim.tv_sec,
                           status->st_mtim.tv_nsec, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
        /* A folder counts by its entries, so a temporary file that has gone again is no change. */
        entry = hash_bytes(entry, facts, S_ISDIR(status->st_mode) ? sizeof *facts : sizeof facts);
    }
    digest += entry; /* in any order */
    return 0;
}

int stamp_folder(const char *folder) {
    if (nftw(folder, add_entry, OPEN_FOLDERS, FTW_PHYS)) fail("list", folder);
    printf("%016" PRIx64 "\n", digest);
    return 0;
}
