/* Preloaded into test jobs, so that a blocked rank sleeps between its polls. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

enum { EAGER_POLLS = 200 };

static void nap(long microseconds)
{
    struct timespec pause = {microseconds / 1000000, microseconds % 1000000 * 1000};
    nanosleep(&pause, NULL);
}

/* Open MPI (when told to yield) and MPICH 5. Start-up needs many polls, so naps grow. */
int sched_yield(void)
{
    static long polls;
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    int crowding = size ? 1 + atoi(size) / 12 : 1;
    nap(crowding * (++polls < EAGER_POLLS / crowding ? 500 : 5000));
    return 0;
}

/* Debian's MPICH 4 never yields, but it polls UCX. */
unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*progress)(void *);
    static long idle;
    if (!progress)
        progress = dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), "ucp_worker_progress");
    unsigned events = progress(worker);
    idle = events ? 0 : idle + 1;
    if (idle > EAGER_POLLS)
        nap(idle < 2 * EAGER_POLLS ? 500 : 5000);
    return events;
}

/* Over TCP, MPICH 4.0 often hangs in MPI_Finalize, with or without rankscope: this waits
 * for a peer that is already in the launcher's barrier (pmodels/mpich#6596). */
void *ucp_disconnect_nb(void *endpoint)
{
    return NULL;
}

/* Open MPI's start-up polls every 100 us, which keeps a hundred ranks from starting. */
int usleep(unsigned microseconds)
{
    static long polls;
    nap(microseconds <= 100 && ++polls > EAGER_POLLS ? 20000 : microseconds);
    return 0;
}
