/* Stacks of awkward shapes, with no MPI. argv[1] picks one; each prints "ready". */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile long counter;

/* Not stdio, whose lock a thread could be found asleep on. */
#define SAY(line) write(1, line "\n", sizeof line)

KEEP void rest(void)
{
    SAY("ready");
    for (;;)
        pause();
}

KEEP int odd(int depth);
KEEP int even(int depth)
{
    volatile int kept = depth;
    return (depth ? odd(depth - 1) : (rest(), 0)) + kept;
}
KEEP int odd(int depth)
{
    volatile int kept = depth;
    return even(depth - 1) + kept;
}

KEEP void huge_frame(void)
{
    volatile char room[3 << 20];
    room[counter] = 1;
    rest();
}

KEEP void handler(int number) { counter = number, rest(); }

KEEP void interrupted(int number, void (*fault)(void))
{
    stack_t alternate = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigaltstack(&alternate, NULL);
    sigaction(number, &action, NULL);
    if (number == SIGSEGV)
        fault();
    raise(number);
    counter++;
}

KEEP void *worker(void *unused)
{
    rest();
    return unused;
}

/* The parent of a vfork sleeps uninterruptibly until its child ends. */
KEEP void uninterruptible(void)
{
    if (!vfork()) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        SAY("ready");
        sleep(60);
        _exit(0);
    }
    SAY("woke");
    rest();
}

KEEP void await_events(void)
{
    struct epoll_event event;
    int set = epoll_create1(0);
    SAY("ready");
    epoll_wait(set, &event, 1, -1);
    exit(errno);
}

static void count(int number)
{
    char line[32];
    if (number == SIGRTMIN)
        counter++;
    else
        write(1, line, sprintf(line, "counted %ld\n", counter));
}

KEEP void count_signals(void)
{
    struct sigaction action = {.sa_handler = count};
    sigfillset(&action.sa_mask);
    sigaction(SIGRTMIN, &action, NULL);
    sigaction(SIGRTMIN + 1, &action, NULL);
    rest();
}

KEEP void nap_and_count(void)
{
    SAY("ready");
    for (volatile long round = 0;; round++)
        usleep(1000);
}

KEEP void read_clock(void)
{
    struct timespec now;
    SAY("ready");
    for (;;)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

enum colour { RED, GREEN = -2 };
struct cell {
    short id;
    unsigned flag : 1;
    int small : 5;
    float weights[2];
};

KEEP void with_values(int negative, const char *text, double ratio)
{
    volatile unsigned long large = -1ul;
    volatile enum colour colour = GREEN;
    volatile struct cell cell = {7, 1, -3, {0.1f, 2}};
    volatile int grid[3][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}, {9}};
    char *volatile nowhere = (char *)16;
    rest();
}

int main(int argc, char **argv)
{
    pthread_t thread;
    const char *shape = argv[1];
    alarm(100);
    if (!strcmp(shape, "deep"))
        even(atoi(argv[2]));
    if (!strcmp(shape, "huge"))
        huge_frame();
    if (!strcmp(shape, "signal"))
        interrupted(SIGUSR1, NULL);
    if (!strcmp(shape, "null"))
        interrupted(SIGSEGV, (void (*)(void))counter);
    if (!strcmp(shape, "threads"))
        for (int i = 0; i < 3; i++)
            pthread_create(&thread, NULL, worker, NULL);
    if (!strcmp(shape, "vfork"))
        uninterruptible();
    if (!strcmp(shape, "epoll"))
        await_events();
    if (!strcmp(shape, "count"))
        count_signals();
    if (!strcmp(shape, "nap"))
        nap_and_count();
    if (!strcmp(shape, "clock"))
        read_clock();
    if (!strcmp(shape, "values"))
        with_values(-argc, shape, 0.25);
    rest();
}
