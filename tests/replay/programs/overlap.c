/* Rank 1 computes twice in a step for the same time: first while rank 0 computes for
 * longer, and then while rank 0 waits. Only the second loop is worth speeding up. */
#include <mpi.h>
#include <time.h>

enum { STEPS = 10, BATCH = 20000 };
static const double PART = 0.01; /* seconds */
static volatile double sink;

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

__attribute__((noinline)) static void work(double seconds)
{
    double end = cpu_seconds() + seconds;
    for (long i = 1; i % BATCH || cpu_seconds() < end; i++)
        sink = sink * 0.5 + 1;
}

__attribute__((noinline)) static void hidden(void)
{
    work(PART);
    sink = 1; /* so that it is no tail call */
}

__attribute__((noinline)) static void exposed(void)
{
    work(PART);
    sink = 2;
}

__attribute__((noinline)) static void prepare(void)
{
    work(STEPS * PART);
    sink = 3;
}

int main(int argc, char **argv)
{
    int rank;
    prepare(); /* before the recording starts */
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < STEPS; step++) {
        if (rank == 0)
            work(2 * PART);
        else
            hidden();
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1)
            exposed();
        MPI_Bcast(&step, 1, MPI_INT, 1, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
