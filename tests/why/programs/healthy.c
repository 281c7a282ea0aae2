/* Jobs that are well, but look stuck in a snapshot. They run until they are ended. */
#include <dlfcn.h>
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { LONG = 1 << 26 };
static int rank, ball;
static char *buffer;

/* Both ranks are nearly always in MPI_Recv, and no counter tells rounds apart. */
static void pingpong(void)
{
    if (rank == 0)
        MPI_Send(&ball, 1, MPI_INT, 1, 0, WORLD);
    while (rank < 2) {
        MPI_Recv(&ball, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
        MPI_Send(&ball, 1, MPI_INT, 1 - rank, 0, WORLD);
    }
}

/* One message of many gigabytes, from and into the same memory again and again. */
static void long_message(void)
{
    MPI_Datatype repeated;
    MPI_Request request;
    MPI_Type_create_hvector(1 << 14, LONG, 0, MPI_BYTE, &repeated);
    MPI_Type_commit(&repeated);
    if (rank == 0) {
        MPI_Isend(buffer, 1, repeated, 1, 1, WORLD, &request);
        MPI_Recv(&ball, 1, MPI_INT, 1, 2, WORLD, IGNORE);
    } else if (rank == 1) {
        MPI_Recv(buffer, 1, repeated, 0, 1, WORLD, IGNORE);
        MPI_Send(&ball, 1, MPI_INT, 0, 2, WORLD);
    } else {
        sleep(100);
    }
}

/* The same with ordinary messages, of which only the last is waited for. */
static void backlog(void)
{
    enum { COUNT = 4000 };
    static MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT && rank < 2; i++)
        if (rank == 0)
            MPI_Isend(buffer, LONG, MPI_BYTE, 1, 1, WORLD, requests + i);
        else
            MPI_Irecv(buffer, LONG, MPI_BYTE, 0, 1, WORLD, requests + i);
    if (rank == 0)
        MPI_Recv(&ball, 1, MPI_INT, 1, 2, WORLD, IGNORE);
    if (rank == 1) {
        MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
        MPI_Send(&ball, 1, MPI_INT, 0, 2, WORLD);
    }
}

static void add_slowly(void *in, void *inout, int *count, MPI_Datatype *type)
{
    if (rank == 0)
        sleep(100);
    *(int *)inout += *(int *)in;
}

/* The others have long left the reduction, and wait in the barrier. */
static void slow_reduction(void)
{
    MPI_Op sum;
    MPI_Op_create(add_slowly, 1, &sum);
    MPI_Reduce(&rank, &ball, 1, MPI_INT, sum, 0, WORLD);
}

/* The same, with an operator from a library that has no frame outside the call. */
static void foreign_reduction(void)
{
    MPI_Op op;
    MPI_Op_create(dlsym(dlopen(getenv("OPERATOR"), RTLD_NOW), "compute"), 1, &op);
    MPI_Reduce(&rank, &ball, 1, MPI_INT, op, 0, WORLD);
}

static void collectives(void)
{
    for (;;) {
        MPI_Bcast(&ball, 1, MPI_INT, 1, WORLD);
        MPI_Barrier(WORLD);
    }
}

/* The thread that will send is nearly always in OpenMP's library, as at a barrier. */
static void team(void)
{
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        MPI_Recv(&ball, 1, MPI_INT, (rank + 1) % 3, 0, WORLD, IGNORE);
    } else {
        for (double end = omp_get_wtime() + 100; omp_get_wtime() < end;)
            continue;
        MPI_Send(&rank, 1, MPI_INT, (rank + 2) % 3, 0, WORLD);
    }
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(pingpong),       CASE(long_message), CASE(backlog),
    CASE(slow_reduction), CASE(collectives),  CASE(team),
    CASE(foreign_reduction),
};

int main(int argc, char **argv)
{
    int level = strcmp(argv[1], "team") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    alarm(120);
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(WORLD, &rank);
    buffer = calloc(LONG, 1);
    MPI_Barrier(WORLD);
    puts("ready");
    fflush(stdout);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(argv[1], cases[i].name))
            cases[i].run();
    MPI_Barrier(WORLD);
    MPI_Finalize();
}
