/* Three loops that time themselves: one that vectorises, one that cannot, and one that
 * calls the maths library. Usage: loops SECONDS [WEIGHT OF THE SECOND] */
#include <math.h>
#include <stdlib.h>

#include "stopwatch.h"

enum { SIZE = 1 << 12 };
float x[SIZE], y[SIZE];
double result;

__attribute__((noinline)) void scale(long rounds)
{
    START(__LINE__ + 1);
    for (long round = 0; round < rounds; round++) /* rounds */
        for (int i = 0; i < SIZE; i++)            /* vector */
            y[i] = y[i] * 0.5f + x[i] * round;
    STOP(__LINE__ - 3);
}

__attribute__((noinline)) void recur(long steps)
{
    double value = result;
    START(__LINE__ + 1);
    for (long i = 0; i < steps; i++) /* scalar */
        value = 1 / (value + 1.5);
    result = value;
    STOP(__LINE__ - 3);
}

__attribute__((noinline)) void wave(long steps)
{
    START(__LINE__ + 1);
    for (long i = 0; i < steps; i++) /* calls */
        result += sin(result + i);
    STOP(__LINE__ - 2);
}

int main(int argc, char **argv)
{
    long weight = argc > 2 ? atol(argv[2]) : 1;
    while (NOW < atof(argv[1])) { /* steps */
        scale(40000);
        recur(6000000 * weight);
        wave(500000);
    }
    print_times();
}
