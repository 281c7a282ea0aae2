/* Programs that are hard to sample. Usage: awkward MODE SECONDS [LIBRARY...] */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stopwatch.h"

#define APART __attribute__((noipa))

static double seconds;
static char **libraries;
static volatile double sink;

static inline __attribute__((always_inline)) void spin(long steps)
{
    for (long i = 0; i < steps; i++)
        sink = 1 / (sink + 1.5);
}

APART void in_parent(double until)
{
    while (NOW < until)
        spin(100000);
}

APART void in_child(double until)
{
    while (NOW < until)
        spin(100000);
}

static void use_library(int which, long steps)
{
    void *library = dlopen(libraries[which], RTLD_NOW);
    double (*work)(double, long) = dlsym(library, which ? "second" : "first");
    sink = work(1, steps);
    if (dlclose(library))
        abort();
}

/* Each library lands where the other was, and runs under a caller of its own. */
APART void calls_first(long steps) { use_library(0, steps), sink++; }
APART void calls_second(long steps) { use_library(1, 3 * steps), sink++; }

APART void *swap_libraries(void *steps)
{
    while (NOW < seconds)
        calls_first((long)steps), calls_second((long)steps);
    return NULL;
}

APART long branch(int depth)
{
    return depth < 2 ? depth : branch(depth - 1) + branch(depth - 2) * (long)sink;
}

APART void descend(int depth)
{
    volatile char padding[200] = {0};
    if (depth)
        descend(depth - 1);
    else
        in_parent(seconds);
    padding[0]++;
}

/* Runs for a while and says so. Returns the next order, having waited for it here. */
APART int large_frame(void)
{
    volatile char field[300000];
    field[0] = 0;
    for (double until = NOW + seconds; NOW < until;)
        spin(100000);
    puts("ready"), fflush(stdout);
    return getchar();
}

static int order;
APART void one_caller(void) { order = large_frame(); }
APART void other_caller(void) { order = large_frame(); }

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    seconds = atof(argv[2]);
    libraries = argv + 3;
    alarm(100);
    if (!strcmp(mode, "swap")) {
        swap_libraries((void *)2000000);
    } else if (!strcmp(mode, "threads")) {
        pthread_t threads[3];
        for (int i = 0; i < 3; i++)
            pthread_create(&threads[i], NULL, swap_libraries, (void *)5000);
        for (int i = 0; i < 3; i++)
            pthread_join(threads[i], NULL);
    } else if (!strcmp(mode, "fork")) {
        int status;
        if (fork() == 0)
            in_child(seconds), _exit(7);
        in_parent(seconds);
        wait(&status);
        printf("child %d, others %d\n", WEXITSTATUS(status), wait(NULL));
    } else if (!strcmp(mode, "die")) {
        in_parent(seconds);
        raise(SIGKILL);
    } else if (!strcmp(mode, "wait")) { /* a stop would fail this call with EINTR */
        struct epoll_event event;
        for (int poller = epoll_create1(0); NOW < seconds; spin(100000))
            if (epoll_wait(poller, &event, 1, 1) < 0)
                return 1;
    } else if (!strcmp(mode, "branch")) {
        while (NOW < seconds)
            sink = branch(30);
    } else if (!strcmp(mode, "descend")) {
        descend(2000);
    } else if (!strcmp(mode, "phases")) { /* a turn for each digit of the input */
        puts("ready"), fflush(stdout);
        for (order = getchar(); order != EOF;)
            order == '1' ? one_caller() : other_caller();
    } else if (!strcmp(mode, "serve")) { /* until the file appears */
        printf("ready %d\n", getpid()), fflush(stdout);
        while (access(argv[3], F_OK))
            in_parent(NOW + 0.01);
    }
    puts("done");
}
