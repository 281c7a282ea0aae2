/* On 6 ranks, each hangs in MPI in another way that hides the call or goes beneath it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static MPI_Request request;
static int value;

KEEP void wait_by_tail_call(void) { MPI_Waitall(1, &request, MPI_STATUSES_IGNORE); }

KEEP void stuck(void)
{
    for (;;)
        pause();
}

KEEP void on_error(MPI_Comm *comm, int *code, ...) { value = *code, stuck(); }
KEEP void on_signal(int number) { value = number, stuck(); }

int (*volatile through_pointer)(MPI_Comm) = MPI_Barrier;

int main(int argc, char **argv)
{
    int rank;
    MPI_Errhandler handler;
    alarm(120);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    signal(SIGUSR1, on_signal);
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        puts("ready");
        fflush(stdout);
        MPI_Irecv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
        wait_by_tail_call();
    }
    if (rank == 1)
        MPI_Send(&value, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    if (rank == 2)
        MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 3)
        through_pointer(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
