! Loops with their test in the middle, and OpenMP loops with one or many statements.
subroutine iterate(n, x, tolerance)
  implicit none
  integer, intent(in) :: n
  real(8), intent(inout) :: x(n)
  real(8), intent(in) :: tolerance
  real(8) :: residual
  do; call relax(n, x, residual) ! LOOP depth=1
    if (residual < tolerance) exit
    call report(residual)
  end do
end subroutine iterate

subroutine triad(n, a, b, c, s)
  implicit none
  integer, intent(in) :: n
  real(8), intent(inout) :: a(n)
  real(8), intent(in) :: b(n), c(n), s
  integer :: i
  !$omp parallel do
  do i = 1, n ! LOOP depth=1
    a(i) = b(i) + s * c(i)
  end do
end subroutine triad

subroutine forces(n, steps, x, f)
  implicit none
  integer, intent(in) :: n, steps
  real(8), intent(inout) :: x(n), f(n)
  integer :: step, i, j
  real(8) :: d
  !$omp parallel private(step, j, d)
  do step = 1, steps ! LOOP depth=1
    !$omp do schedule(dynamic)
    do i = 1, n ! LOOP depth=2
      f(i) = 0
      do j = 1, n ! LOOP depth=3
        d = x(i) - x(j)
        f(i) = f(i) + d / (1 + d * d)
      end do
    end do
    !$omp do
    do i = 1, n ! LOOP depth=2
      d = 0.1d0 * f(i)
      x(i) = x(i) + d
    end do
  end do
  !$omp end parallel
end subroutine forces

subroutine product(n, a, b, c)
  implicit none
  integer, intent(in) :: n
  real(8), intent(in) :: a(n, n), b(n, n)
  real(8), intent(inout) :: c(n, n)
  integer :: i, j, k
  columns: do j = 1, n ! LOOP depth=1
    do k = n, 1, -1 ! LOOP depth=2
      if (b(k, j) == 0) cycle columns
      do i = 1, n ! LOOP depth=3
        c(i, j) = c(i, j) + a(i, k) * b(k, j)
      end do
    end do
  end do columns
end subroutine product
