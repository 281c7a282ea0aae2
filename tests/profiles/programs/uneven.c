/* The last rank computes three times as long as the others, which wait for it.
 * Usage: uneven STEPS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

double value;

static __attribute__((noinline)) void before_mpi(void)
{
    for (long i = 0; i < 10000000; i++)
        value = 1 / (value + 1.5);
}

static __attribute__((noinline)) void compute(long steps)
{
    for (long i = 0; i < steps; i++) /* compute */
        value = 1 / (value + 1.5);
}

static __attribute__((noinline)) void agree(void)
{
    for (int round = 0; round < value + 1; round++) /* rounds */
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int rank, size, steps = atoi(argv[1]);
    before_mpi();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts("ready"), fflush(stdout);
    for (int step = 0; step < steps; step++) { /* steps */
        compute(rank == size - 1 ? 6000000 : 2000000);
        agree();
    }
    MPI_Finalize();
}
