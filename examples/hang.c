/* A halo exchange with a slip: ranks 0 and 1 both receive first, and wait for ever.
 * The other ranks get as far as the reduction. Run it on 3 ranks or more. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

enum { TAG = 7, LIFETIME_SECONDS = 60 };

static double exchange_halo(double edge, int neighbour)
{
    double halo;
    MPI_Recv(&halo, 1, MPI_DOUBLE, neighbour, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&edge, 1, MPI_DOUBLE, neighbour, TAG, MPI_COMM_WORLD);
    return halo;
}

static double total_residual(double mine)
{
    double total;
    MPI_Allreduce(&mine, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

int main(int argc, char **argv)
{
    int rank;
    alarm(LIFETIME_SECONDS);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double edge = rank;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        puts("ready");
        fflush(stdout);
    }
    if (rank < 2)
        edge += exchange_halo(edge, 1 - rank);
    printf("residual %g\n", total_residual(edge));
    MPI_Finalize();
    return 0;
}
