/* The start and the end of a rank, and the calls that are only noted. */
#include <stdlib.h>
#include <sys/prctl.h>

#include "core.h"
#include "journal.h"
#include "stream.h"

/* Under Yama only a process's ancestors may attach to it, unless it says otherwise. The
 * usual rule remains: the tracer must be the same user. */
static void allow_attachment(struct call *call)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
}

/* A spawned process has a world of its own, whose ranks would clash with the job's. */
static bool was_spawned(void)
{
    word parent = 0;
    mpi.Comm_get_parent(&parent);
    return parent != abi.comm_null;
}

static void after_initialization(struct call *call)
{
    if (call->error) {
        stop_observing(UNOBSERVED);
        return;
    }
    int thread_level;
    mpi.Query_thread(&thread_level);
    mpi.Comm_rank(abi.comm_world, &state->rank);
    mpi.Comm_size(abi.comm_world, &state->size);
    if (thread_level == ABI_THREAD_MULTIPLE)
        expect_threads();
    state->phase = RUNNING;

    const char *folder = getenv("RANKSCOPE_STREAMS");
    if (folder && *folder && !was_spawned())
        open_journal(folder);
    add_predefined_communicators();
}

/* The recording is complete before MPI_Finalize, from which some ranks never return. */
static void before_finalization(struct call *call)
{
    settle_forgotten_receives();
    close_journal(call->site);
    free_world_group();
    state->phase = FINALIZING;
}

static void after_finalization(struct call *call)
{
    stop_observing(FINALIZED);
}

static void before_abortion(struct call *call)
{
    flush_stream();
}

static void after_unmodelled(struct call *call)
{
    log_omission(OMIT_UNMODELLED);
}

const struct family initialization_family = {allow_attachment, after_initialization};
const struct family finalization_family = {before_finalization, after_finalization};
const struct family abortion_family = {before_abortion, NULL};
const struct family unmodelled_family = {NULL, after_unmodelled};
const struct family waiting_family = {NULL, NULL};
