/* Compares what the library assumes about this MPI with what its mpi.h says. */
#include <assert.h>
#include <mpi.h>

#include "abi.c"

int main(void)
{
    int version, subversion;
    MPI_Get_version(&version, &subversion); /* so that MPI is linked */
    assert(bind_mpi());
    assert(abi.handle_size == sizeof(MPI_Comm) && abi.handle_size == sizeof(MPI_Request));
    assert(abi.handle_size == sizeof(MPI_Datatype) && abi.handle_size == sizeof(MPI_Message));
    assert(abi.status_size == sizeof(MPI_Status) && abi.status_size <= ABI_MAX_STATUS);
    assert(abi.source_offset == offsetof(MPI_Status, MPI_SOURCE));
    assert(abi.tag_offset == offsetof(MPI_Status, MPI_TAG));
    assert(abi.any_source == MPI_ANY_SOURCE && abi.proc_null == MPI_PROC_NULL);
    assert(abi.cartesian == MPI_CART && abi.graph == MPI_GRAPH);
    assert(abi.status_ignore == (word)MPI_STATUS_IGNORE);
    assert(abi.status_ignore == (word)MPI_STATUSES_IGNORE);
    assert(abi.in_place == (word)MPI_IN_PLACE);
    assert(abi.comm_world == (word)MPI_COMM_WORLD && abi.comm_self == (word)MPI_COMM_SELF);
    assert(abi.comm_null == (word)MPI_COMM_NULL && abi.request_null == (word)MPI_REQUEST_NULL);
    assert(abi.datatype_null == (word)MPI_DATATYPE_NULL);
    assert(ABI_THREAD_MULTIPLE == (int)MPI_THREAD_MULTIPLE && ABI_ANY_TAG == MPI_ANY_TAG);
    assert(ABI_MAX_NAME >= MPI_MAX_OBJECT_NAME && MPI_UNDEFINED < 0);
    return 0;
}
