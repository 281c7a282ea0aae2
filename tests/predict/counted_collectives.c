/* Make the collective calls that the arguments name, each as OPERATION COUNT, and print
 * for each the number of messages that every rank sent.
 *
 * They are counted where Open MPI hands them to its messaging layer, and MPICH to UCX. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 16, MOST_INTS = 1 << 20 };

static int sent;

#ifdef OPEN_MPI
/* Three entries in a row of the table in ompi/mca/pml/pml.h: isend_init, isend, send. */
enum { FIRST_SEND = OMPI_MAJOR_VERSION < 5 ? 9 : 10 };
typedef int Send(void *, size_t, void *, int, int, int, void *, void *);
static Send *real[3];

#define COUNTED(index)                                                                 \
    static int counted##index(void *data, size_t n, void *type, int to, int tag,       \
                              int mode, void *comm, void *request) {                   \
        sent++;                                                                        \
        return real[index](data, n, type, to, tag, mode, comm, request);               \
    }
COUNTED(0)
COUNTED(1)
COUNTED(2)

static void start_counting(void) {
    Send **sends = (Send **)dlsym(RTLD_DEFAULT, "mca_pml") + FIRST_SEND;
    memcpy(real, sends, sizeof real);
    sends[0] = counted0, sends[1] = counted1, sends[2] = counted2;
}
#else
void *ucp_tag_send_nbx(void *peer, void *data, size_t n, unsigned long tag, void *how) {
    __typeof__(ucp_tag_send_nbx) *send = dlsym(RTLD_NEXT, "ucp_tag_send_nbx");
    sent++;
    return send(peer, data, n, tag, how);
}

static void start_counting(void) {}
#endif

static void call(const char *operation, int n, int size) {
    static int in[MOST_INTS], out[MOST_INTS];
    int counts[MOST_RANKS], starts[MOST_RANKS];
    for (int rank = 0; rank < size; rank++) counts[rank] = n, starts[rank] = rank * n;
    MPI_Comm w = MPI_COMM_WORLD;
    MPI_Datatype t = MPI_INT;
#define IS(name) (strcmp(operation, name) == 0)
    if IS("barrier") MPI_Barrier(w);
    else if IS("bcast") MPI_Bcast(in, n, t, 0, w);
    else if IS("reduce") MPI_Reduce(in, out, n, t, MPI_SUM, 0, w);
    else if IS("allreduce") MPI_Allreduce(in, out, n, t, MPI_SUM, w);
    else if IS("reduce_scatter") MPI_Reduce_scatter(in, out, counts, t, MPI_SUM, w);
    else if IS("gather") MPI_Gather(in, n, t, out, n, t, 0, w);
    else if IS("scatter") MPI_Scatter(in, n, t, out, n, t, 0, w);
    else if IS("allgather") MPI_Allgather(in, n, t, out, n, t, w);
    else if IS("allgatherv") MPI_Allgatherv(in, n, t, out, counts, starts, t, w);
    else if IS("alltoall") MPI_Alltoall(in, n, t, out, n, t, w);
    else if IS("alltoallv") MPI_Alltoallv(in, counts, starts, t, out, counts, starts, t, w);
    else MPI_Abort(w, 2);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    start_counting();
    for (int at = 1; at + 1 < argc; at += 2) {
        sent = 0;
        call(argv[at], atoi(argv[at + 1]), size);
        printf("sent %d %d %d\n", at / 2, rank, sent);
        fflush(stdout);
    }
    MPI_Finalize();
}
