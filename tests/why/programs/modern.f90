! Each rank waits for a message from its right, through mpi_f08 and a request.
program modern
  use mpi_f08
  use iso_fortran_env, only: output_unit
  implicit none
  integer :: rank, ranks, cell
  type(MPI_Request) :: request

  call alarm(120, 0)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Irecv(cell, 1, MPI_INTEGER, modulo(rank + 1, ranks), 12, MPI_COMM_WORLD, request)
  write (output_unit, '(a)') 'ready'
  flush (output_unit)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call MPI_Finalize()
end program
