/* The library's lock. Below MPI_THREAD_MULTIPLE the program itself keeps its calls apart.
 *
 * Many programs ask for that level and still call from one thread, as mpi4py's do. So the
 * thread that started MPI is favoured: it needs no atomic instruction until another comes.
 * That one pays for both, with a memory barrier that the kernel runs on every core. */
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core.h"

/* Of membarrier(2). The headers of some clusters are older than their kernels. */
enum { EXPEDITED_BARRIER = 1 << 3, REGISTER_FOR_BARRIERS = 1 << 4 };

static __thread bool is_favoured __attribute__((tls_model("initial-exec")));
static atomic_bool has_favourite, favourite_is_inside;
static atomic_flag is_taken = ATOMIC_FLAG_INIT;

static long run_membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

void expect_threads(void)
{
    state->is_threaded = true;
    has_favourite = is_favoured = run_membarrier(REGISTER_FOR_BARRIERS) == 0;
}

static RARE void end_favour(void)
{
    has_favourite = false;
    run_membarrier(EXPEDITED_BARRIER);
    while (favourite_is_inside)
        sched_yield();
}

void lock_library(void)
{
    if (!state->is_threaded)
        return;
    if (is_favoured) {
        atomic_store_explicit(&favourite_is_inside, true, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        if (atomic_load_explicit(&has_favourite, memory_order_relaxed))
            return;
        favourite_is_inside = is_favoured = false;
    }
    while (atomic_flag_test_and_set_explicit(&is_taken, memory_order_acquire))
        sched_yield();
    if (atomic_load_explicit(&has_favourite, memory_order_relaxed))
        end_favour();
}

void unlock_library(void)
{
    if (is_favoured)
        atomic_store_explicit(&favourite_is_inside, false, memory_order_release);
    else
        atomic_flag_clear_explicit(&is_taken, memory_order_release);
}
