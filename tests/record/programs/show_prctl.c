/* Stands in for a kernel with Yama, by printing whom a process lets attach. */
#include <linux/prctl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int prctl(int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d)
{
    if (option == PR_SET_PTRACER && a == PR_SET_PTRACER_ANY)
        puts("anyone may attach");
    return syscall(SYS_prctl, option, a, b, c, d);
}
