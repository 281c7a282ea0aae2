/* An error handler jumps out of MPI, as a C++ exception would, and the job goes on. */
#include <mpi.h>
#include <setjmp.h>
#include <stdio.h>

static jmp_buf recovery;

static void escape(MPI_Comm *communicator, int *error, ...)
{
    longjmp(recovery, 1);
}

int main(int argc, char **argv)
{
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    MPI_Comm_create_errhandler(escape, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    if (!setjmp(recovery))
        MPI_Send(NULL, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("done");
    return MPI_Finalize();
}
