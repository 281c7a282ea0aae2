// Ranks: 2. The calls of bindings.F90, from a template that the compiler inlines.
#include <mpi.h>

#include <vector>

template <typename Value> struct Exchange {
    MPI_Comm reversed;
    std::vector<Value> in = std::vector<Value>(3), out = in;

    void run(int peer)
    {
        MPI_Request requests[2];
        MPI_Irecv(in.data(), 3, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, requests);
        MPI_Isend(out.data(), 3, MPI_DOUBLE, peer, 7, reversed, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, in.data(), 1, MPI_DOUBLE, MPI_COMM_WORLD);
    }
};

int main(int argc, char **argv)
{
    int rank;
    Exchange<double> exchange;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &exchange.reversed);
    exchange.run(rank);
    MPI_Comm_free(&exchange.reversed);
    MPI_Finalize();
    return 0;
}
