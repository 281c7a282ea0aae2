/* Two OpenMP loops that time themselves on each thread, up to the closing barrier. */
#include <stdlib.h>

#include "stopwatch.h"

double values[64];

static __attribute__((noinline)) double settle(double value)
{
    for (int i = 0; i < 100000; i++)
        value = 1 / (value + 1.5);
    return value;
}

static void charge(int line, double sign)
{
    double seconds = sign * cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
#pragma omp critical
    spent[line] += seconds;
}

int main(int argc, char **argv)
{
    while (NOW < atof(argv[1])) {
#pragma omp parallel
        {
            charge(__LINE__ + 2, -1);
#pragma omp for nowait
            for (int i = 0; i < 64; i++)
                values[i] = settle(values[i]);
            charge(__LINE__ - 2, +1);
        }
#pragma omp parallel
        {
            charge(__LINE__ + 2, -1);
#pragma omp for nowait
            for (int i = 0; i < 64; i++)
                values[i] = settle(settle(settle(values[i])));
            charge(__LINE__ - 2, +1);
        }
    }
    print_times();
}
