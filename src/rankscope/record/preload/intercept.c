/* The path of every intercepted call: note it, make it, note its outcome. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core.h"
#include "journal.h"
#include "stream.h"

enum { MPI_FAILURE = 16 }; /* an error class in both families */

static __thread struct thread this_thread __attribute__((tls_model("initial-exec")));
static pthread_key_t thread_key; /* only for its destructor */
static atomic_bool is_observing;
static int threads_inside;

RARE void complain(const char *format, ...)
{
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    dprintf(STDERR_FILENO, "rankscope: %s\n", message);
}

/* Its entry stays, blank, and is taken over by a later thread. */
static void forget_thread(void *data)
{
    struct thread *thread = data;
    if (is_observing)
        __atomic_store_n(&state->callers[thread->caller].thread_id, 0, __ATOMIC_RELEASE);
    free(thread->scratch);
    *thread = (struct thread){0};
}

static RARE void add_caller(struct thread *thread)
{
    begin_update();
    uint32_t index = 1, used = state->tables[CALLERS].used;
    while (index < used && state->callers[index].thread_id)
        index++;
    if (index == used && !(index = allocate(CALLERS)))
        give_up("it has too many threads");
    state->callers[index] = (struct caller){.thread_id = syscall(SYS_gettid)};
    thread->caller = index;
    pthread_setspecific(thread_key, thread);
}

static void forget_all_in_child(void)
{
    is_observing = false;
    close_state_in_child();
    abandon_stream();
}

static bool set_up_observing(void)
{
    if (!open_state() || pthread_key_create(&thread_key, forget_thread) != 0)
        return false;
    pthread_atfork(NULL, NULL, forget_all_in_child);
    is_observing = true;
    return true;
}

void stop_observing(enum phase phase)
{
    is_observing = false;
    begin_update();
    state->phase = phase;
}

RARE void give_up(const char *reason)
{
    if (!is_observing)
        return;
    complain("rank %d runs on unobserved, because %s", state->rank, reason);
    cut_stream(reason);
    stop_observing(UNOBSERVED);
}

void *scratch_memory(struct call *call, size_t size)
{
    struct thread *thread = call->thread;
    if (size > thread->scratch_size || !thread->scratch) {
        free(thread->scratch);
        thread->scratch_size = 2 * size + 1;
        if (!(thread->scratch = malloc(thread->scratch_size)))
            give_up("memory ran out");
    }
    return thread->scratch;
}

void demand_status(struct call *call, void *spare)
{
    if (spare && has(call, STATUS) && argument(call, STATUS) == abi.status_ignore)
        call->arguments[call->signature->position[STATUS]] = (word)spare;
}

/* Polls change nothing until they succeed, so a spinning rank can be read at leisure. */
static inline void enter(struct call *call, hook before, struct entry *entry, void *return_address)
{
    const struct signature *signature = call->signature;
    lock_library();
    if (is_recording)
        journal_enter(signature->form == POLLING);
    call->site = find_site(entry, return_address);
    if (!call->thread->caller)
        add_caller(call->thread);
    if (signature->form != POLLING) {
        begin_update();
        struct caller *caller = caller_of(call);
        caller->site = call->site;
        caller->is_inside = true;
        caller->awaits_unknown = false;
    }
    if (has(call, COMM))
        call->communicator = find_communicator(as_handle(argument(call, COMM)));
    if (before)
        before(call);
    threads_inside++;
    end_update();
    unlock_library();
}

static inline void leave(struct call *call, hook after)
{
    lock_library();
    if (is_observing) {
        if (call->signature->form != POLLING)
            begin_update();
        if (after)
            after(call);
        if (call->error)
            log_omission(OMIT_FAILED);
        if (--threads_inside > 0 && !call->is_fruitless)
            log_omission(OMIT_CONCURRENT);
        struct caller *caller = caller_of(call);
        caller->site = call->site;
        caller->is_inside = false;
        state->progress += !call->is_fruitless;
        end_update();
        if (is_recording)
            journal_leave(call->site, call->is_fruitless);
    }
    unlock_library();
}

static RARE bool find_hidden_definition(struct entry *entry)
{
    if (!(entry->hidden = find_hidden_symbol(entry->symbol)))
        complain("the program calls %s, which its MPI does not have", entry->symbol);
    return entry->hidden;
}

static RARE bool starts_observing(const struct signature *signature)
{
    static pthread_once_t first_call = PTHREAD_ONCE_INIT;
    pthread_once(&first_call, retract_missing_calls);
    if (state || signature->family != &initialization_family)
        return false;
    if (bind_mpi())
        return set_up_observing();
    complain("this process runs unobserved: its MPI has neither Open MPI's ABI nor MPICH's");
    return false;
}

/* A nested call is deeper in the stack. One that is not shows that the last call never
 * returned, and what is published would show the rank stuck in it for ever. */
static RARE void note_escape(void)
{
    lock_library();
    give_up("an exception or a jump left an MPI call");
    unlock_library();
}

static inline int pass_on(const struct entry *entry, const word *a)
{
    return entry->hidden(a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12],
                         a[13], a[14]);
}

static inline int intercept_as(const struct signature *signature, struct family family,
                               struct entry *entry, void *return_address, word *arguments)
{
    if (!entry->hidden && !find_hidden_definition(entry))
        return MPI_FAILURE;
    struct thread *thread = &this_thread;
    if (thread->current && (word)arguments >= (word)thread->current)
        note_escape();
    if (thread->current || !(is_observing || starts_observing(signature)))
        return pass_on(entry, arguments);

    struct call call = {.signature = signature, .arguments = arguments, .thread = thread};
    thread->current = arguments;
    enter(&call, family.before, entry, thread->fortran_return_address ?: return_address);
    call.error = pass_on(entry, arguments);
    leave(&call, family.after);
    thread->current = NULL;
    return call.error;
}

ALL_INLINED int intercept(struct entry *entry, void *return_address, word *arguments)
{
    const struct signature *row = entry->signature;
    return intercept_as(row, *row->family, entry, return_address, arguments);
}

/* A copy of the whole path for one row of the table, with all that the row says folded in. */
#define SPECIALISED(row, family_name)                                                              \
    static ALL_INLINED OUT_OF_LINE int intercept_##row(struct entry *entry, void *return_address,  \
                                                       word *arguments)                            \
    {                                                                                              \
        struct family family = {before_##family_name, after_##family_name};                        \
        return intercept_as(&row, family, entry, return_address, arguments);                       \
    }

/* The binding goes on to call MPI_X or PMPI_X, where the call is noted, once. */
int intercept_fortran(struct entry *entry, void *return_address, word *arguments)
{
    if (!entry->hidden && !find_hidden_definition(entry))
        return MPI_FAILURE;
    void *outer = this_thread.fortran_return_address;
    this_thread.fortran_return_address = outer ?: return_address;
    int result = pass_on(entry, arguments);
    this_thread.fortran_return_address = outer;
    return result;
}
