/* Ranks: 2. Threads exchange messages at the same time, and the program forks. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, ROUNDS = 200 };

static int rank;

static void *exchange(void *tag)
{
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2];
        int theirs;
        MPI_Irecv(&theirs, 1, MPI_INT, MPI_ANY_SOURCE, (long)tag, MPI_COMM_WORLD, requests);
        MPI_Isend(&round, 1, MPI_INT, 1 - rank, (long)tag, MPI_COMM_WORLD, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        assert(theirs == round);
    }
    return NULL;
}

/* It is inside MPI for as long as the others work. */
static void *await_the_end(void *unused)
{
    MPI_Recv(NULL, 0, MPI_INT, rank, THREADS, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

int main(int argc, char **argv)
{
    int level;
    pthread_t listener, workers[THREADS];
    alarm(120);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (fork() == 0)
        exit(0);
    wait(NULL);
    pthread_create(&listener, NULL, await_the_end, NULL);
    for (long tag = 0; tag < THREADS; tag++)
        pthread_create(&workers[tag], NULL, exchange, (void *)tag);
    for (int tag = 0; tag < THREADS; tag++)
        pthread_join(workers[tag], NULL);
    MPI_Send(NULL, 0, MPI_INT, rank, THREADS, MPI_COMM_WORLD);
    pthread_join(listener, NULL);
    MPI_Finalize();
    return 0;
}
