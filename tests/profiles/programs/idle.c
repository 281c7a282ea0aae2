/* The main thread waits at a barrier, within a loop, for a thread that sleeps. */
#include <omp.h>
#include <unistd.h>

#include "stopwatch.h"

int main(void)
{
    while (NOW < 0.3) {
#pragma omp parallel
        if (omp_get_thread_num() == 1)
            usleep(20000);
    }
}
