/* Two OpenMP loops that time themselves, over all threads. */
#include <stdlib.h>

#include "stopwatch.h"

double values[64];

static __attribute__((noinline)) double settle(double value)
{
    for (int i = 0; i < 100000; i++)
        value = 1 / (value + 1.5);
    return value;
}

int main(int argc, char **argv)
{
    while (NOW < atof(argv[1])) {
        START(__LINE__ + 2);
#pragma omp parallel for
        for (int i = 0; i < 64; i++)
            values[i] = settle(values[i]);
        STOP(__LINE__ - 2);
        START(__LINE__ + 2);
#pragma omp parallel for
        for (int i = 0; i < 64; i++)
            values[i] = settle(settle(settle(values[i])));
        STOP(__LINE__ - 2);
    }
    print_times();
}
