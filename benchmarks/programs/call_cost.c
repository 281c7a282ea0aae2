/* Prints the least time that a call takes in each of several tight loops, in nanoseconds.
 * With one rank, messages go to oneself, and nothing but the calls is timed.
 * Any argument asks for MPI_THREAD_MULTIPLE. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { BATCHES = 100, ROUNDS = 1000 };

static int rank, peer, flag;
static double out, in;
static MPI_Request pending;

static void send_receive(void)
{
    if (rank == 0)
        MPI_Send(&out, 1, MPI_DOUBLE, peer, 0, WORLD);
    MPI_Recv(&in, 1, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank != 0)
        MPI_Send(&out, 1, MPI_DOUBLE, peer, 0, WORLD);
}

static void exchange(void)
{
    MPI_Request requests[2];
    MPI_Irecv(&in, 1, MPI_DOUBLE, peer, 1, WORLD, &requests[0]);
    MPI_Isend(&out, 1, MPI_DOUBLE, peer, 1, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void reduce(void)
{
    MPI_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void poll(void)
{
    MPI_Test(&pending, &flag, MPI_STATUS_IGNORE);
}

static void measure(const char *name, void (*round)(void), int calls)
{
    double least = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = MPI_Wtime();
        for (int i = 0; i < ROUNDS; i++)
            round();
        double taken = MPI_Wtime() - start;
        least = taken < least ? taken : least;
    }
    if (rank == 0)
        printf("%s: %.1f\n", name, least * 1e9 / ROUNDS / calls);
}

int main(int argc, char **argv)
{
    int size, level;
    double never;
    alarm(120);
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    peer = size - 1 - rank;
    if (size > 1) /* a blocking send to oneself need never return */
        measure("Send, Recv", send_receive, 2);
    measure("Irecv, Isend, Waitall", exchange, 3);
    measure("Allreduce", reduce, 1);
    MPI_Irecv(&never, 1, MPI_DOUBLE, peer, 2, WORLD, &pending);
    measure("Test, in vain", poll, 1);
    MPI_Cancel(&pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
