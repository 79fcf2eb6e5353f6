/* Ending everything that a program started. Orphans are re-parented to the stopwatch, even those that
 * left their process group, so it is enough to kill its children until it has none. */
#include "stopwatch.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "parent_of.h"

void end_descendants(void) {
    /* A process stuck in a driver cannot be killed, so do not wait for ever. */
    for (double give_up = now_s() + 10; now_s() < give_up; usleep(1000)) {
        pid_t ended;
        while ((ended = waitpid(-1, NULL, WNOHANG)) > 0) continue;
        DIR *processes = ended == 0 ? opendir("/proc") : NULL;
        if (!processes) return;
        for (struct dirent *entry; (entry = readdir(processes));) {
            pid_t process = atoi(entry->d_name);
            if (process > 0 && parent_of(process) == getpid()) kill(process, SIGKILL);
        }
        closedir(processes);
    }
}
