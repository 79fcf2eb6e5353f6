/* One of MLPerf's scenarios, for harness.c. */
#ifndef SCENARIO_H
#define SCENARIO_H
#include "harness.h"

/* Run one test of LoadGen on the loaded model and its inputs. LoadGen writes its logs in the current folder.
 * `words` are LIBRARY SCENARIO MIN_DURATION_S MIN_QUERIES INFERENCE_MS BATCH, where LIBRARY is the package loadgen's. */
void run_scenario(Job *job, char **words);
#endif
