! Fortran's kinds of variable, with no MPI.
program arrays
  implicit none
  real(8), allocatable :: field(:, :), unused(:)
  allocate (field(2, 2))
  field = reshape([1, 2, 3, 4], [2, 2])
  call hold(field(2, :), 'edge', .not. allocated(unused))
contains
  subroutine hold(row, label, wanted)
    real(8), intent(in) :: row(:)
    character(*), intent(in) :: label
    logical, intent(in) :: wanted
    print '(a)', 'ready'
    flush (6)
    call sleep(100)
  end subroutine
end program
