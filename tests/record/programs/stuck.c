/* Ranks: 4. Hangs with each rank in a different state, and ends by itself after 120 s.
 *   0  in MPI_Waitall, for a message that has come and for one with the wrong tag
 *   1  has sent both, and polls for a receive and with a probe
 *   2  in a reduction on the communicator "evens", which rank 0 never joins
 *   3  in MPI_Finalize
 * With an argument, ranks 0 and 1 first exchange that many messages, each with a new tag.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, flag, in[3], out[3] = {0};
    MPI_Request requests[3];
    MPI_Comm half;
    alarm(120);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    MPI_Comm_set_name(half, rank % 2 ? "odds" : "evens");
    MPI_Bcast(out, 1, MPI_INT, 0, half);
    for (int tag = 1000; argc > 1 && tag < 1000 + atoi(argv[1]); tag++)
        if (rank == 1)
            MPI_Send(out, 1, MPI_INT, 0, tag, MPI_COMM_WORLD);
        else if (rank == 0)
            MPI_Recv(in, 1, MPI_INT, 1, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    puts("ready");
    fflush(stdout);
    if (rank == 0) {
        MPI_Irecv(in, 1, MPI_INT, 1, 102, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(in + 1, 1, MPI_INT, 1, 103, MPI_COMM_WORLD, &requests[1]);
        MPI_Issend(out, 1, MPI_INT, 0, 7, half, &requests[2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (rank == 1) {
        MPI_Send(out, 1, MPI_INT, 0, 102, MPI_COMM_WORLD);
        MPI_Send(out, 3, MPI_INT, 0, 130, MPI_COMM_WORLD);
        MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 5, half, &requests[0]);
        for (;;) {
            MPI_Test(&requests[0], &flag, MPI_STATUS_IGNORE);
            MPI_Iprobe(2, 8, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
            MPI_Iprobe(2, 9, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
            usleep(1000);
        }
    } else if (rank == 2) {
        MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, 0, half);
    }
    MPI_Finalize();
    return 0;
}
