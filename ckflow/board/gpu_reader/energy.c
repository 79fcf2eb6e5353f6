/* A GPU's energy counter. It moves in steps, ten a second, and one reading takes the driver over 3 ms of CPU time.
 *
 * Dividing its rise by the time between two readings would be out by up to a step. So power is taken between the
 * steps themselves: the counter is read from just before one is due until it moves. If the step comes at another
 * time, that costs more readings, and the power is still right. */
#include "reader.h"

#include <math.h>
#include <unistd.h>

static const double STEP_S = 0.1, LEAD_S = 0.02, RETRY_S = 0.01;
/* The time between timed steps is short while the power changes, and grows while it does not. */
static const double SHORTEST_REST_S = 0.4, LONGEST_REST_S = 1.2, CHANGE = 0.1;
/* A step that cannot be timed as closely as this is passed over. */
static const double MOST_DOUBT_S = 0.03;
/* Power is followed for this long after the command left the GPU, as its next run may come back. */
static const double LINGER_S = 2;

static bool is_followed(const struct gpu *gpu) { return gpu->polls && now_s() < gpu->last_used + LINGER_S; }

static void read_counter(struct gpu *gpu) {
    gpu->energy.joules = read_joules(gpu);
    gpu->energy.time = now_s();
}

void refresh_energy(struct gpu *gpu) {
    read_counter(gpu);
    gpu->energy.search_began = gpu->energy.end_joules = 0;
    gpu->energy.rest_s = SHORTEST_REST_S;
}

/* The counter lacks the run's last moments until its next step. Wait for that, and count the run's share of it. */
void finish_energy(void) {
    bool waits[MAX_GPUS];
    int waiting = 0;
    for (int g = 0; g < gpu_count; g++) {
        waits[g] = is_followed(&gpus[g]);
        if (waits[g] || gpus[g].polls) refresh_energy(&gpus[g]);
        waiting += waits[g] &= !isnan(gpus[g].energy.joules);
    }
    for (double give_up = now_s() + 5 * STEP_S; waiting && now_s() < give_up;) {
        usleep((unsigned)(RETRY_S * 1e6));
        for (int g = 0; g < gpu_count; g++) {
            double step = waits[g] ? read_joules(&gpus[g]) - gpus[g].energy.joules : 0;
            if (!(step > 0)) continue;
            double share = 1 - (now_s() - gpus[g].energy.time - RETRY_S / 2) / STEP_S;
            gpus[g].energy.joules += step * (share > 0 ? share : 0);
            gpus[g].energy.end_joules = step;
            waits[g] = false;
            waiting--;
        }
    }
    /* A counter that has still not moved lacks an unknown part of the run. */
    for (int g = 0; g < gpu_count; g++)
        if (waits[g]) gpus[g].energy.joules = NAN;
}

static void note_step(struct gpu *gpu, double time) {
    __auto_type energy = &gpu->energy;
    double rest_s = SHORTEST_REST_S;
    if (energy->step_time) {
        double watts = (energy->joules - energy->step_joules) / (time - energy->step_time);
        if (fabs(watts - energy->watts) < CHANGE * watts) rest_s = energy->rest_s + SHORTEST_REST_S;
        energy->watts = watts > 0 ? watts : 0;
    }
    energy->rest_s = rest_s < LONGEST_REST_S ? rest_s : LONGEST_REST_S;
    energy->step_joules = energy->joules;
    energy->step_time = time;
    energy->search_began = 0;
    energy->due = time + energy->rest_s - LEAD_S;
}

double follow_energy(struct gpu *gpu) {
    __auto_type energy = &gpu->energy;
    if (!is_followed(gpu)) {
        energy->watts = energy->step_time = energy->search_began = 0;
        return INFINITY;
    }
    if (now_s() < energy->due) return energy->due;

    double joules_before = energy->joules, time_before = energy->time;
    read_counter(gpu);
    if (isnan(energy->joules)) {
        /* Only GPUs older than Volta have no counter, and their own reading of power does not lag. */
        double watts = read_watts(gpu);
        energy->watts = watts > 0 ? watts : 0;
        energy->search_began = energy->step_time = 0;
        return energy->due = energy->time + STEP_S;
    }
    double still_s = energy->search_began ? time_before - energy->search_began : 0;
    if (still_s > energy->still_s) energy->still_s = still_s;
    bool has_moved = energy->search_began && energy->joules != joules_before;
    if (has_moved && energy->time - time_before < MOST_DOUBT_S + still_s / 8) {
        note_step(gpu, (time_before + energy->time) / 2);
        return energy->due;
    }
    if (has_moved || !energy->search_began) energy->search_began = energy->time;
    /* A counter that stands still is asked less and less often. */
    return energy->due = energy->time + (still_s > 2 * STEP_S ? still_s / 10 : RETRY_S);
}
