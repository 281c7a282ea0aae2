/* Each step spends 3 parts of CPU time in one loop and 1 in another; rank 1 twice that. */
#include <mpi.h>
#include <time.h>

enum { STEPS = 20, BATCH = 20000 };
static const double PART = 0.005; /* seconds */
static volatile double sink;

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

__attribute__((noinline)) static void relax(double seconds)
{
    double end = cpu_seconds() + seconds;
    for (long i = 1; i % BATCH || cpu_seconds() < end; i++) /* the heavy loop */
        sink = sink * 0.5 + 1;
}

__attribute__((noinline)) static void smooth(double seconds)
{
    double end = cpu_seconds() + seconds;
    for (long i = 1; i % BATCH || cpu_seconds() < end; i++)
        sink = sink * 0.25 + 2;
}

__attribute__((noinline)) void agree(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    sink = 0; /* so that it is no tail call */
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < STEPS; step++) { /* the time loop */
        relax(3 * PART * (1 + rank));
        smooth(PART * (1 + rank));
        agree();
    }
    MPI_Finalize();
    return 0;
}
