! Ranks: 2. The same calls through mpif.h, use mpi or use mpi_f08, as BINDING says.
program bindings
#if BINDING == 2008
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(2)
  type(MPI_Comm) :: reversed
#else
#if BINDING == 90
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: requests(2), reversed
#endif
  integer :: rank, error, length
  double precision :: out(3) = 1, in(3)
  character(len=MPI_MAX_OBJECT_NAME) :: name

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
  call MPI_Comm_set_name(reversed, 'upside down', error)
  call MPI_Irecv(in, 3, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, requests(1), error)
  call MPI_Isend(out, 3, MPI_DOUBLE_PRECISION, rank, 7, reversed, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 1, MPI_DOUBLE_PRECISION, MPI_COMM_WORLD, error)
  call MPI_Comm_get_name(reversed, name, length, error)
  if (name /= 'upside down') stop 1
  call MPI_Comm_free(reversed, error)
  call MPI_Finalize(error)
end program
