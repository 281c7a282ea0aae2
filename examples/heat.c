/* The same halo exchange done right: heat spreads round a ring of ranks, and it ends. */
#include <mpi.h>
#include <stdio.h>

enum { TAG = 7, CELLS = 100000, HALO = 1000, STEPS = 50 };

static double field[CELLS + HALO];

static double relax(void)
{
    double change = 0;
    for (int i = 0; i < CELLS; i++) {
        double step = 0.25 * (field[i + HALO] - field[i]);
        field[i] += step;
        change += step * step;
    }
    return change;
}

int main(int argc, char **argv)
{
    int rank, size;
    double residual = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    for (int i = 0; i < CELLS; i++)
        field[i] = rank;
    for (int step = 0; step < STEPS; step++) {
        MPI_Sendrecv(field, HALO, MPI_DOUBLE, left, TAG, field + CELLS, HALO, MPI_DOUBLE, right,
                     TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        double change = relax();
        MPI_Allreduce(&change, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("residual %g\n", residual);
    MPI_Finalize();
    return 0;
}
