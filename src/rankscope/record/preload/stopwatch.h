/* Measures the time between calls as it would be if the rank had a core to itself. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In nanoseconds. Time spent waiting for a core is in neither part. */
struct lap {
    int64_t computed, slept;
    bool left_core;
};

void start_stopwatch(void);
/* Ends a lap and starts the next. */
struct lap take_lap(void);
/* The wall time from the start to the end of the last lap. */
int64_t stopwatch_total(void);
void stop_stopwatch(void);
