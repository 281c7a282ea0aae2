/* Rank 0 reads the clock in a loop, beneath argv[1] megabytes of recursion. On SIGUSR1
 * it prints the longest gap between two readings. The other ranks wait in a barrier. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t asked;

static void ask(int number) { asked = number; }

static void watch_clock(void)
{
    puts("ready");
    fflush(stdout);
    for (double last = MPI_Wtime(), longest = 0;;) {
        double now = MPI_Wtime();
        longest = now - last > longest ? now - last : longest;
        last = now;
        if (asked) {
            printf("gap %f\n", longest);
            fflush(stdout);
            asked = longest = 0;
            last = MPI_Wtime();
        }
    }
}

__attribute__((noinline)) static int descend(int kilobytes)
{
    volatile char room[1000] = {0};
    if (kilobytes)
        return descend(kilobytes - 1) + room[0];
    watch_clock();
    return 0;
}

int main(int argc, char **argv)
{
    int rank;
    alarm(120);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    signal(SIGUSR1, ask);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        descend(1000 * atoi(argv[1]));
    MPI_Barrier(MPI_COMM_WORLD);
}
