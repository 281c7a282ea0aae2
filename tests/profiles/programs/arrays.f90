! Two loops that time themselves. With -frecursive the first has 800 kB on its stack.
module kernels
  implicit none
  real(8) :: spent(2) = 0, answer = 1
contains
  real(8) function now()
    call cpu_time(now)
  end function

  subroutine relax(sweeps)
    integer, intent(in) :: sweeps
    real(8) :: field(100000)
    integer :: sweep, i
    field = answer
    spent(1) = spent(1) - now()
    do sweep = 1, sweeps
      do i = 2, size(field)
        field(i) = (field(i) + field(i - 1)) * 0.5d0
      end do
    end do
    spent(1) = spent(1) + now()
    answer = field(size(field))
  end subroutine

  subroutine converge(steps)
    integer, intent(in) :: steps
    integer :: i
    spent(2) = spent(2) - now()
    do i = 1, steps
      answer = 1 / (answer + 1.5d0)
    end do
    spent(2) = spent(2) + now()
  end subroutine
end module

program arrays
  use kernels
  implicit none
  character(16) :: word
  real(8) :: seconds
  call get_command_argument(1, word)
  read (word, *) seconds
  do while (now() < seconds)
    call relax(200)
    call converge(4000000)
  end do
  print *, 'loop', 16, spent(1)
  print *, 'loop', 29, spent(2)
  print *, 'total', 0, now()
end program
