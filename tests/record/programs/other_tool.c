/* Another profiling tool, for the user's own LD_PRELOAD. It must not disturb launchers. */
#include <stdio.h>

__attribute__((weak)) int PMPI_Barrier(void *communicator);

int MPI_Barrier(void *communicator)
{
    puts("the other tool saw a barrier");
    return PMPI_Barrier(communicator);
}
