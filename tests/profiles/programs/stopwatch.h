/* Lets a program time its own loops. The loop follows TIMED, on the same line. */
#include <stdio.h>
#include <time.h>

static double spent[200];

static double cpu_seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

#define NOW cpu_seconds(CLOCK_PROCESS_CPUTIME_ID)
#define START(line) spent[line] -= NOW
#define STOP(line) spent[line] += NOW

static void print_times(void)
{
    for (int line = 0; line < 200; line++)
        if (spent[line] > 0)
            printf("loop %d %f\n", line, spent[line]);
    printf("total 0 %f\n", NOW);
}
