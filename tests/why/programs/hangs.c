/* Jobs that hang, chosen by the first argument. Each needs four ranks. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, in[4], out[4];
static const char *gate;

/* Odd and even ranks, each in descending order. The even ones go on to a barrier. */
static void split(void)
{
    MPI_Comm half;
    int mine;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_rank(half, &mine);
    if (rank % 2)
        MPI_Recv(in, 1, MPI_INT, 1 - mine, 40 + mine, half, IGNORE); /* split */
    MPI_Barrier(half);
}

static void split_mismatch(void)
{
    MPI_Comm copy, most;
    for (int i = 0; i < 20; i++)
        MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_split(copy, rank > 0, rank, &most);
    if (rank == 2)
        MPI_Barrier(most);
    else
        MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, most);
}

/* Peer 0 of an intercommunicator is the other side's first rank. */
static void bridge(void)
{
    MPI_Comm half, across;
    MPI_Comm_split(WORLD, rank / 2, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 0, &across);
    if (rank % 2 == 0)
        MPI_Recv(in, 1, MPI_INT, 0, 4, across, IGNORE);
}

/* Two ranks are stuck, while the other two keep the transport busy. */
static void amid_traffic(void)
{
    if (rank < 2)
        MPI_Recv(in, 1, MPI_INT, 1 - rank, 3, WORLD, IGNORE);
    for (;; usleep(1000))
        MPI_Sendrecv(out, 1, MPI_INT, rank ^ 1, 0, in, 1, MPI_INT, rank ^ 1, 0, WORLD, IGNORE);
}

static void waitall(void)
{
    MPI_Request requests[3];
    if (rank > 1)
        return;
    MPI_Irecv(in, 1, MPI_INT, 1 - rank, 5, WORLD, &requests[0]);
    MPI_Irecv(in + 1, 1, MPI_INT, 1 - rank, 103, WORLD, &requests[1]);
    MPI_Isend(out, 1, MPI_INT, 1 - rank, 5, WORLD, &requests[2]);
    MPI_Send(out, 1, MPI_INT, 1 - rank, rank ? 130 : 103, WORLD);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE); /* waitall */
}

static void wildcard(void)
{
    if (rank == 2)
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
}

static void large_sends(void)
{
    enum { BYTES = 8 << 20 };
    if (rank < 2)
        MPI_Send(calloc(BYTES, 1), BYTES, MPI_BYTE, 1 - rank, 9, WORLD);
}

static void exchange(void)
{
    int right = rank == size - 1 ? 0 : rank + 1, left = rank ? rank - 1 : size - 1;
    MPI_Sendrecv(out, 1, MPI_INT, right, rank, in, 1, MPI_INT, left, rank, WORLD, IGNORE);
}

static void roots(void)
{
    MPI_Bcast(in, 1, MPI_INT, rank == 3 ? 0 : 3, WORLD);
}

static void finalised(void)
{
    if (rank == 1) {
        MPI_Finalize();
        exit(0);
    }
    if (rank == 0)
        MPI_Recv(in, 1, MPI_INT, 1, 2, WORLD, IGNORE);
}

/* Until the file that the second argument names is there. */
static void wait_at_gate(void)
{
    while (access(gate, F_OK))
        usleep(10000);
}

static void died(void)
{
    if (rank == 1) {
        wait_at_gate();
        _exit(0);
    }
    MPI_Recv(in, 1, MPI_INT, 1, 2, WORLD, IGNORE);
}

/* This one ends. */
static void late(void)
{
    if (rank == 3)
        wait_at_gate();
}

static void polling(void)
{
    MPI_Request request;
    if (rank > 1)
        return;
    MPI_Irecv(in, 1, MPI_INT, 1 - rank, 6, WORLD, &request);
    for (int done = 0; !done;) {
        MPI_Test(&request, &done, IGNORE);
        if (rank == 0)
            usleep(1000);
    }
}

/* Rank 0 never reaches the reduction, which only its root has to wait for. */
static void late_to_reduce(void)
{
    if (rank == 0)
        pause();
    MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, 1, WORLD);
}

static void *receive(void *unused)
{
    if (rank < 2)
        MPI_Recv(in, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
    return NULL;
}

static void *send_later(void *unused)
{
    sleep(100);
    MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
    return NULL;
}

static void threads(void)
{
    pthread_t thread;
    if (rank == 0)
        pthread_create(&thread, NULL, send_later, NULL);
    receive(NULL);
}

static void joined(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, receive, NULL);
    pthread_join(thread, NULL);
}

/* The other thread waits for this one, and so cannot come to its help. */
static void team(void)
{
#pragma omp parallel num_threads(2)
    {
#pragma omp single
        receive(NULL);
        __atomic_add_fetch(out, 1, __ATOMIC_RELAXED);
    }
}

static void nonblocking(void)
{
    MPI_Request request;
    if (rank == 2) {
        MPI_Recv_init(in, 1, MPI_INT, 0, 5, WORLD, &request);
        MPI_Start(&request);
    } else {
        MPI_Ibarrier(WORLD, &request);
    }
    MPI_Wait(&request, IGNORE);
}

/* All have begun, but MPI makes progress only within its calls. */
static void no_progress(void)
{
    MPI_Request request;
    MPI_Iallreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 2)
        pause();
    MPI_Wait(&request, IGNORE);
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(split),    CASE(split_mismatch), CASE(waitall),   CASE(wildcard), CASE(large_sends),
    CASE(exchange), CASE(roots),          CASE(finalised), CASE(died),     CASE(late),
    CASE(polling),  CASE(late_to_reduce), CASE(threads),   CASE(bridge),   CASE(amid_traffic),
    CASE(team),     CASE(nonblocking),    CASE(no_progress), CASE(joined),
};

int main(int argc, char **argv)
{
    int is_threaded = strstr("threads team joined", argv[1]) != NULL;
    int level = is_threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    alarm(120);
    gate = argv[2];
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Barrier(WORLD);
    puts("ready");
    fflush(stdout);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(argv[1], cases[i].name))
            cases[i].run();
    MPI_Barrier(WORLD); /* last */
    MPI_Finalize();
}
