/* Gives the files in a copy of a sent tree the present time, and keeps their order.
 *   stopwatch renew FOLDER
 * A tool that keeps its products elsewhere then takes none for up to date, and make still sees which generated file is
 * older than its source. A board's touch cannot do this, as it may know only whole seconds.
 */
#include "stopwatch.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>

/* A sent file's time is OLDEST_S plus its rank, and a compiled file's is earlier. See file_cache.py. */
enum { OLDEST_S = 86400, HIGHEST_RANK = 100000, NS_PER_S = 1000000000, OPEN_FOLDERS = 16 };
static struct timespec present;

static int renew_file(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)place;
    if (kind != FTW_F || status->st_mtime < OLDEST_S) return 0;
    struct timespec time = present;
    if (status->st_mtime < OLDEST_S + HIGHEST_RANK) time.tv_nsec -= OLDEST_S + HIGHEST_RANK - status->st_mtime;
    if (time.tv_nsec < 0) {
        time.tv_sec--;
        time.tv_nsec += NS_PER_S;
    }
    if (utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, 0)) fail("set the time of", path);
    return 0;
}

int renew(const char *folder) {
    /* The file system's clock may lag the system's, and no source may be newer than what is then made from it. */
    struct stat status;
    if (utimensat(AT_FDCWD, folder, NULL, 0) || stat(folder, &status)) fail("set the time of", folder);
    present = status.st_mtim;
    if (nftw(folder, renew_file, OPEN_FOLDERS, FTW_PHYS)) fail("list", folder);
    return 0;
}
