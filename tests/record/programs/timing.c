/* Jobs whose computing time is known. The argument chooses one; any rank count works. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int rank, size;

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* Returns how long it took. */
static double compute(double seconds)
{
    double start = cpu_seconds(), now;
    while ((now = cpu_seconds()) < start + seconds)
        continue;
    return now - start;
}

static int shift(int value, int tag)
{
    MPI_Sendrecv_replace(&value, 1, MPI_INT, (rank + 1) % size, tag, (rank + size - 1) % size,
                         tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

static void phases(void)
{
    double total = 0;
    for (int round = 0; round < 10; round++) {
        total += compute(0.004);
        shift(0, 0);
        for (int step = 0; step < 40; step++) {
            total += compute(0.0001);
            shift(0, 0);
        }
    }
    printf("rank %d computed %.9f\n", rank, total);
}

/* Rank 0 sleeps for 0.1 s before each of its three messages. */
static void polling(void)
{
    for (int tag = 0; tag < 3; tag++) {
        MPI_Request request;
        if (rank == 0) {
            usleep(100000);
            MPI_Send(NULL, 0, MPI_INT, 1, tag, MPI_COMM_WORLD);
            continue;
        }
        MPI_Irecv(NULL, 0, MPI_INT, 0, tag, MPI_COMM_WORLD, &request);
        for (int has_come = 0, round = 0; !has_come; round++) {
            if (tag == 1)
                usleep(5000);
            if (tag == 2 && round < 10)
                compute(0.002);
            if (tag == 2 && round < 9)
                MPI_Iprobe(0, 99, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE);
            else
                MPI_Test(&request, &has_come, MPI_STATUS_IGNORE);
        }
    }
}

/* Each message has a new tag, so that the recording grows quickly. */
static void rounds(int count, int last_words)
{
    unsigned value = rank;
    for (int round = 0; round < count; round++)
        value = 31 * shift(value, round % 30000) + round;
    if (rank == 0 && last_words)
        raise(last_words);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("result %u\n", value);
}

static void forever(void)
{
    puts("ready");
    fflush(stdout);
    for (long round = 0;; round++) {
        shift(0, 0);
        if (round % 2000 == 0)
            usleep(300);
    }
}

int main(int argc, char **argv)
{
    alarm(120);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(argv[1], "phases") == 0)
        phases();
    else if (strcmp(argv[1], "polling") == 0)
        polling();
    else if (strcmp(argv[1], "forever") == 0)
        forever();
    else
        rounds(atoi(argv[1]), argc > 2 ? atoi(argv[2]) : 0);
    MPI_Finalize();
    return 0;
}
