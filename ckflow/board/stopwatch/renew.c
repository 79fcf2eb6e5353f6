/* Gives the files in a copy the present time, a nanosecond apart, in the order of the times that they have.
 *   stopwatch renew FOLDER
 * A tool that keeps its products elsewhere then takes none for up to date, and make still sees which generated file is
 * older than its source. A board's touch cannot do this, as it may know only whole seconds.
 */
#include "stopwatch.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>

/* The user's own compiled files are sent with STALE_S, and keep it. See file_cache.py. */
enum { STALE_S = 1, NS_PER_S = 1000000000, OPEN_FOLDERS = 16 };
static int64_t present_ns, *times;
static size_t count, room;

static int64_t time_of(const struct stat *status) {
    return (int64_t)status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec;
}

static int compare_times(const void *one, const void *other) {
    int64_t first = *(const int64_t *)one, second = *(const int64_t *)other;
    return (first > second) - (first < second);
}

static int note_time(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)place;
    if (kind != FTW_F || status->st_mtime <= STALE_S) return 0;
    if (count == room && !(times = realloc(times, (room = 2 * room + 64) * sizeof *times))) fail("note", path);
    times[count++] = time_of(status);
    return 0;
}

static int renew_file(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)place;
    int64_t old_ns = time_of(status);
    /* Equal times find the same element. A hard link that has been renewed by its other name finds none. */
    const int64_t *found = kind == FTW_F && count ? bsearch(&old_ns, times, count, sizeof *times, compare_times) : NULL;
    if (!found) return 0;
    int64_t new_ns = present_ns - (times + count - found);
    struct timespec time = {new_ns / NS_PER_S, new_ns % NS_PER_S};
    if (utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, 0)) fail("set the time of", path);
    return 0;
}

int renew(const char *folder) {
    /* The file system's clock may lag the system's, and no source may be newer than what is then made from it. */
    struct stat status;
    if (utimensat(AT_FDCWD, folder, NULL, 0) || stat(folder, &status)) fail("set the time of", folder);
    present_ns = time_of(&status);
    if (nftw(folder, note_time, OPEN_FOLDERS, FTW_PHYS)) fail("list", folder);
    if (count) qsort(times, count, sizeof *times, compare_times);
    if (nftw(folder, renew_file, OPEN_FOLDERS, FTW_PHYS)) fail("list", folder);
    return 0;
}
