/* Ranks: 4. Each function uses one part of MPI, and the tests find its calls by its name. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, left, right;
static int out[4096], in[4096];

static void send_modes(void)
{
    static char buffer[1024];
    if (rank == 0) {
        void *detached;
        int size;
        MPI_Buffer_attach(buffer, sizeof buffer);
        MPI_Send(out, 1, MPI_INT, 1, 1, WORLD); /* the first send */
        MPI_Ssend(out, 2, MPI_INT, 1, 2, WORLD);
        MPI_Bsend(out, 3, MPI_INT, 1, 3, WORLD);
        MPI_Send(out, 4, MPI_INT, MPI_PROC_NULL, 4, WORLD);
        MPI_Buffer_detach(&detached, &size);
    } else if (rank == 1) {
        for (int tag = 1; tag <= 3; tag++)
            MPI_Recv(in, 10, MPI_INT, 0, tag, WORLD, IGNORE);
    }
}

static void derived_type(void)
{
    MPI_Datatype column;
    MPI_Type_vector(5, 3, 10, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Sendrecv(out, 2, column, right, 5, in, 2, column, MPI_ANY_SOURCE, 5, WORLD, IGNORE);
    MPI_Type_free(&column);
}

static void wildcards(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    if (rank == 0) {
        MPI_Request request;
        MPI_Status status;
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 6, reversed, IGNORE);
        MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, &request);
        MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
        MPI_Ssend(out, 0, MPI_INT, 0, 0, reversed);
        MPI_Recv(in, 1, MPI_INT, 0, MPI_ANY_TAG, reversed, &status);
        assert(status.MPI_SOURCE == 0 && status.MPI_TAG == 8);
    } else {
        if (rank == 3)
            MPI_Recv(in, 0, MPI_INT, 3, 0, reversed, IGNORE);
        MPI_Send(out, 1, MPI_INT, 3, 5 + rank, reversed);
    }
    MPI_Comm_free(&reversed);
}

/* Rank 1 sends a tag only when it is asked for it, so requests end in a known order. */
static void which_request(void)
{
    int order[] = {12, 10, 13, 11}, index, count, flag = 0;
    if (rank == 1)
        for (int i = 0; i < 4; i++) {
            MPI_Recv(in, 0, MPI_INT, 0, 9, WORLD, IGNORE);
            MPI_Send(out, 1, MPI_INT, 0, order[i], WORLD);
        }
    if (rank != 0)
        return;
    MPI_Request requests[4];
    int indices[4];
    for (int i = 0; i < 4; i++)
        MPI_Irecv(in + i, 1, MPI_INT, 1, 10 + i, WORLD, &requests[i]);
    MPI_Send(out, 0, MPI_INT, 1, 9, WORLD);
    MPI_Waitany(4, requests, &index, IGNORE);
    MPI_Send(out, 0, MPI_INT, 1, 9, WORLD);
    MPI_Waitsome(4, requests, &count, indices, MPI_STATUSES_IGNORE);
    MPI_Send(out, 0, MPI_INT, 1, 9, WORLD);
    while (!flag)
        MPI_Testany(4, requests, &index, &flag, IGNORE);
    MPI_Send(out, 0, MPI_INT, 1, 9, WORLD);
    for (count = 0; count == 0;)
        MPI_Testsome(4, requests, &count, indices, MPI_STATUSES_IGNORE);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

/* Both MPIs give all these sends one handle, since they are complete at once. */
static void shared_handles(void)
{
    MPI_Request requests[3], copy;
    for (int i = 0; i < 3; i++)
        MPI_Isend(out, 1, MPI_INT, MPI_PROC_NULL, 20 + i, WORLD, &requests[i]);
    MPI_Wait(&requests[2], IGNORE);
    MPI_Wait(&requests[0], IGNORE);
    copy = requests[1];
    MPI_Wait(&copy, IGNORE);
}

static void persistent(void)
{
    MPI_Request requests[2];
    MPI_Recv_init(in, 7, MPI_INT, MPI_ANY_SOURCE, 23, WORLD, &requests[0]);
    MPI_Ssend_init(out, 7, MPI_INT, right, 23, WORLD, &requests[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Wait(&requests[0], IGNORE); /* inactive */
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void loose_ends(void)
{
    static int never;
    MPI_Request request;
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 24, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, IGNORE);
    MPI_Irecv(in, 1, MPI_INT, left, 25, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Request_free(&request);
    MPI_Isend(out, 1, MPI_INT, right, 26, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Irecv(in, 1, MPI_INT, left, 26, WORLD, &request);
    for (int flag = 0; !flag;)
        MPI_Request_get_status(request, &flag, IGNORE);
    MPI_Wait(&request, IGNORE);
#ifdef OPEN_MPI /* MPICH complains of it at the end */
    MPI_Irecv(&never, 1, MPI_INT, left, 27, WORLD, &request);
#endif
}

static void probes(void)
{
    if (rank == 2)
        for (int tag = 30; tag < 34; tag++)
            MPI_Send(out, 1, MPI_INT, 3, tag, WORLD);
    if (rank != 3)
        return;
    MPI_Message message;
    MPI_Request request;
    int flag;
    MPI_Probe(MPI_ANY_SOURCE, 30, WORLD, IGNORE);
    MPI_Recv(in, 1, MPI_INT, 2, 30, WORLD, IGNORE);
    for (flag = 0; !flag;)
        MPI_Iprobe(MPI_ANY_SOURCE, 31, WORLD, &flag, IGNORE);
    MPI_Recv(in, 1, MPI_INT, 2, 31, WORLD, IGNORE);
    MPI_Mprobe(2, MPI_ANY_TAG, WORLD, &message, IGNORE);
    MPI_Mrecv(in, 1, MPI_INT, &message, IGNORE);
    for (flag = 0; !flag;)
        MPI_Improbe(2, 33, WORLD, &flag, &message, IGNORE);
    MPI_Imrecv(in, 1, MPI_INT, &message, &request);
    MPI_Wait(&request, IGNORE);
}

/* Arguments that MPI ignores are garbage here, as they may be in any program. */
static void collectives(void)
{
    MPI_Datatype junk = (MPI_Datatype)0x1234, types[] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
    int counts[] = {1, 2, 3, 4}, places[] = {0, 40, 80, 120}, twos[] = {2, 2, 2, 2};
    int mine[] = {rank + 1, rank + 1, rank + 1, rank + 1}, is_root = rank == 1;
    MPI_Request request;
    MPI_Bcast(out, 3, MPI_DOUBLE, 1, WORLD);
    MPI_Reduce(out, in, 4, MPI_INT, MPI_SUM, 1, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, in, 5, MPI_INT, MPI_MAX, WORLD);
    MPI_Exscan(out, in, 6, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter_block(out, in, 2, MPI_INT, MPI_SUM, WORLD);
    if (is_root) {
        MPI_Gather(MPI_IN_PLACE, -1, junk, in, 7, MPI_INT, 1, WORLD);
        MPI_Gatherv(MPI_IN_PLACE, -1, junk, in, counts, places, MPI_INT, 1, WORLD);
        MPI_Scatterv(out, counts, places, MPI_INT, MPI_IN_PLACE, -1, junk, 1, WORLD);
    } else {
        MPI_Gather(out, 7, MPI_INT, NULL, -1, junk, 1, WORLD);
        MPI_Gatherv(out, rank + 1, MPI_INT, NULL, (int *)8, NULL, junk, 1, WORLD);
        MPI_Scatterv(NULL, (int *)8, NULL, junk, in, rank + 1, MPI_INT, 1, WORLD);
    }
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, places, MPI_INT, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 8, MPI_INT, WORLD);
    MPI_Alltoallv(out, counts, places, MPI_INT, in, mine, places, MPI_INT, WORLD);
    MPI_Alltoallw(out, twos, places, types, in, twos, places, types, WORLD);
    MPI_Iallgather(out, 9, MPI_INT, in, 9, MPI_INT, WORLD, &request);
    MPI_Wait(&request, IGNORE);
}

static void communicators(void)
{
    MPI_Comm half, twin, later, bridge, merged, pair;
    MPI_Group world, chosen;
    MPI_Request request;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Comm_dup(half, &twin);
    MPI_Comm_idup(half, &later, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Bcast(out, 1, MPI_INT, 1, twin);
    MPI_Bcast(out, 2, MPI_INT, 1, later);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 40, &bridge);
    MPI_Sendrecv_replace(out, 1, MPI_INT, rank / 2, 41, rank / 2, 41, bridge, IGNORE);
    MPI_Intercomm_merge(bridge, rank % 2 == 0, &merged);
    MPI_Bcast(out, 3, MPI_INT, 0, merged);
    if (rank < 2) {
        MPI_Comm_group(WORLD, &world);
        MPI_Group_incl(world, 2, (int[]){1, 0}, &chosen);
        MPI_Comm_create_group(WORLD, chosen, 42, &pair);
        MPI_Bcast(out, 4, MPI_INT, 0, pair);
        MPI_Comm_free(&pair);
        MPI_Group_free(&chosen);
        MPI_Group_free(&world);
    }
    MPI_Comm *all[] = {&half, &twin, &later, &bridge, &merged};
    for (int i = 0; i < 5; i++)
        MPI_Comm_free(all[i]);
}

static void neighborhoods(void)
{
    MPI_Comm line, ring;
    MPI_Request request;
    MPI_Cart_create(WORLD, 1, (int[]){4}, (int[]){0}, 0, &line);
    MPI_Neighbor_alltoall(out, 2, MPI_INT, in, 2, MPI_INT, line);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &left, (int[]){1}, 1, &right, (int[]){1},
                                   MPI_INFO_NULL, 0, &ring);
    MPI_Ineighbor_allgather(out, 3, MPI_INT, in, 3, MPI_INT, ring, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Comm_free(&line);
    MPI_Comm_free(&ring);
}

static void version_4(void)
{
#if MPI_VERSION >= 4
    MPI_Request request;
    MPI_Count counts[] = {1, 2, 3, 4};
    MPI_Aint places[] = {0, 10, 20, 30};
    MPI_Allgatherv_c(out, rank + 1, MPI_INT, in, counts, places, MPI_INT, WORLD);
    MPI_Allreduce_init(out, in, 6, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        MPI_Wait(&request, IGNORE);
    }
    MPI_Request_free(&request);
    MPI_Isendrecv(out, 1, MPI_INT, right, 50, in, 1, MPI_INT, left, 50, WORLD, &request);
    MPI_Wait(&request, IGNORE);
#endif
}

static void unmodelled(const char *path)
{
    MPI_Win window;
    MPI_File file;
    int *base;
    MPI_Win_allocate(64, 4, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, IGNORE);
    MPI_File_close(&file);
}

static void errors(void)
{
    MPI_Comm forgiving;
    MPI_Comm_dup(WORLD, &forgiving);
    MPI_Comm_set_errhandler(forgiving, MPI_ERRORS_RETURN);
    assert(MPI_Send(out, 1, MPI_INT, 99, 0, forgiving) != MPI_SUCCESS);
    assert(MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 0, forgiving) != MPI_SUCCESS);
    MPI_Comm_free(&forgiving);
}

int main(int argc, char **argv)
{
    alarm(120);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    left = (rank + 3) % 4;
    right = (rank + 1) % 4;
    void (*parts[])(void) = {send_modes, derived_type, wildcards,     which_request,
                             shared_handles, persistent, probes,      collectives,
                             communicators,  neighborhoods, version_4, errors, loose_ends};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        parts[i]();
    unmodelled(argv[1]);
    MPI_Finalize();
    if (rank == 0)
        puts("done");
    return 0;
}
