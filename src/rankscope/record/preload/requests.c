/* Waiting for, testing, starting, cancelling and freeing requests. */
#include "core.h"
#include "journal.h"

/* Stands for a request that no intercepted call made, such as one for I/O. */
static struct operation foreign_request;
static bool has_ever_cancelled;

static int request_count(const struct call *call)
{
    if (!has(call, REQUEST_COUNT))
        return has(call, REQUEST_VALUE) || pointer_argument(call, REQUEST);
    int count = int_argument(call, REQUEST_COUNT);
    return count > 0 && pointer_argument(call, REQUEST) ? count : 0;
}

static const void *request_address(const struct call *call, int index)
{
    if (has(call, REQUEST_VALUE)) /* the low half of a word comes first */
        return &call->arguments[call->signature->position[REQUEST_VALUE]];
    return handle_address(pointer_argument(call, REQUEST), index);
}

/* Another thread may cancel a receive while this one waits for it. */
static bool needs_status(const struct operation *operation)
{
    return operation->is_cancelled ||
           (operation->kind == RECEIVING && (is_wildcard(operation) || state->is_threaded));
}

static bool was_cancelled(const struct operation *operation, const void *status)
{
    int answer = false;
    if (has_ever_cancelled && needs_status(operation))
        mpi.Test_cancelled(status, &answer);
    return answer;
}

static RARE void withdraw(const struct operation *operation)
{
    if (operation->kind == SENDING)
        find_channel(operation)->sent--;
    log_slot(STEP_CANCEL, slot_of(operation));
}

static void deliver(const struct operation *operation, const void *status)
{
    struct operation matched = *operation; /* a persistent one keeps its wildcards */
    if (is_wildcard(operation)) {
        resolve(&matched, status);
        log_resolution(slot_of(operation), matched.peer, matched.tag);
    }
    count_as_received(&matched);
}

static void finish(struct operation *operation, const void *status)
{
    struct operation *twin = twin_of(operation);
    if (was_cancelled(operation, status)) {
        withdraw(operation);
    } else {
        if (operation->kind == RECEIVING && !operation->is_matched)
            deliver(operation, status);
        if (twin) /* MPICH leaves the status of an MPI_Isendrecv blank */
            count_as_received(twin);
        log_slot(STEP_WAIT, slot_of(operation));
    }
    operation->is_active = operation->is_cancelled = false;
    if (twin)
        twin->is_active = false;
}

static void set_waiter(struct operation *operation, uint16_t waiter)
{
    operation->waiter = waiter;
    if (operation->twin)
        twin_of(operation)->waiter = waiter;
}

/* Requests are looked up beforehand, since MPI overwrites the handles of those that
 * end. */
static ALWAYS_INLINED void before_completion(struct call *call)
{
    int count = request_count(call);
    call->awaited = scratch_memory(call, count * (sizeof *call->awaited + abi.status_size));
    if (!call->awaited)
        return;
    bool blocks = call->signature->form == BLOCKING, wants_statuses = false;
    for (int i = 0; i < count; i++) {
        const void *address = request_address(call, i);
        struct operation *operation = NULL;
        if (load_handle(address) != abi.request_null)
            operation = claim_operation(address) ?: &foreign_request;
        call->awaited[i] = operation;
        if (operation == &foreign_request && blocks) {
            caller_of(call)->awaits_unknown = true;
        } else if (operation && operation->is_active) {
            wants_statuses |= needs_status(operation);
            if (blocks)
                set_waiter(operation, call->thread->caller);
        }
    }
    if (wants_statuses)
        demand_status(call, call->awaited + count);
}

/* Notes that a request has ended, and returns whether that is news. */
static bool end_request(struct call *call, int index, int status_index)
{
    struct operation *operation = call->awaited[index];
    if (!operation || operation == &foreign_request)
        return operation;
    begin_update();
    bool is_news = operation->is_active;
    if (is_news)
        finish(operation, (char *)argument(call, STATUS) + status_index * abi.status_size);
    if (!operation->is_persistent && !has(call, REQUEST_VALUE)) {
        close_operation(operation);
        call->awaited[index] = NULL;
    }
    return is_news;
}

static bool end_reported_requests(struct call *call, int count)
{
    if (has(call, FLAG) && !int_result(call, FLAG))
        return false;
    if (has(call, INDEX)) {
        int index = int_result(call, INDEX); /* or MPI_UNDEFINED, which is negative */
        return 0 <= index && index < count && end_request(call, index, 0);
    }
    const int *indices = pointer_argument(call, INDICES);
    int ended = has(call, ENDED) ? int_result(call, ENDED) : count;
    bool is_news = false;
    for (int i = 0; i < ended; i++)
        is_news |= end_request(call, indices ? indices[i] : i, i);
    return is_news;
}

/* After an error only the handles can be trusted: those that are null have ended. */
static RARE void end_failed_requests(struct call copy, int count)
{
    struct call *call = &copy;
    begin_update();
    state->has_lost_count = true;
    for (int i = 0; i < count; i++) {
        struct operation *operation = call->awaited[i];
        if (!operation || operation == &foreign_request ||
            load_handle(request_address(call, i)) != abi.request_null)
            continue;
        log_slot(STEP_FREE, slot_of(operation));
        close_operation(operation);
        call->awaited[i] = NULL;
    }
}

void note_fruitless_poll(struct call *call)
{
    struct caller *caller = caller_of(call);
    call->is_fruitless = true;
    state->polls++;
    if (caller->polled_at == state->progress)
        return;
    begin_update();
    caller->polled_at = state->progress;
    caller->awaits_unknown = false;
    caller->probed_communicator = 0;
}

static void note_as_polled(struct operation *operation, const struct call *call)
{
    for (; operation && operation->polled_at != state->progress; operation = twin_of(operation)) {
        begin_update();
        operation->polled_at = state->progress;
        operation->poller = call->thread->caller;
    }
}

static ALWAYS_INLINED void after_completion(struct call *call)
{
    int count = request_count(call);
    if (call->error)
        end_failed_requests(*call, count);
    else if (!end_reported_requests(call, count) && call->signature->form == POLLING)
        note_fruitless_poll(call);

    for (int i = 0; i < count; i++) {
        struct operation *operation = call->awaited[i];
        if (operation == &foreign_request) {
            caller_of(call)->awaits_unknown |= call->is_fruitless;
        } else if (operation) {
            set_waiter(operation, 0);
            if (call->is_fruitless)
                note_as_polled(operation, call);
            file_operation(operation);
        }
    }
}

static void after_starting(struct call *call)
{
    for (int i = 0; !call->error && i < request_count(call); i++) {
        struct operation *operation = claim_operation(request_address(call, i));
        if (!operation)
            continue;
        activate(operation);
        log_slot(STEP_START, slot_of(operation));
        file_operation(operation);
    }
}

static void before_cancellation(struct call *call)
{
    struct operation *operation = claim_operation(pointer_argument(call, REQUEST));
    has_ever_cancelled = true;
    if (operation) {
        operation->is_cancelled = operation->is_active;
        file_operation(operation);
    }
}

/* Asks MPI what became of a receive, or a cancelled send, for which nobody will wait.
 */
static bool finish_if_ended(struct operation *operation)
{
    uint64_t status[ABI_MAX_STATUS / sizeof(uint64_t)] = {0};
    int has_ended = false;
    mpi.Request_get_status(operation->handle, &has_ended, status);
    if (has_ended)
        finish(operation, status);
    return has_ended;
}

static void before_abandonment(struct call *call)
{
    struct operation *operation = claim_operation(pointer_argument(call, REQUEST));
    if (!operation)
        return;
    if (operation->is_cancelled && !finish_if_ended(operation)) {
        withdraw(operation);
    } else if (operation->is_active) {
        state->has_lost_count |= operation->kind == RECEIVING || operation->twin;
        log_slot(STEP_FREE, slot_of(operation));
    }
    close_operation(operation);
}

/* Programs do leave receives posted for ever, and a replay must not wait for those. */
void settle_forgotten_receives(void)
{
    for (uint32_t slot = 1; is_recording && slot < state->tables[OPERATIONS].used; slot++) {
        struct operation *operation = &state->operations[slot];
        if (operation->kind == RECEIVING && operation->is_active && operation->next &&
            !operation->is_matched && !finish_if_ended(operation))
            withdraw(operation);
    }
}

const struct family completion_family = {before_completion, after_completion};
const struct family starting_family = {NULL, after_starting};
const struct family cancellation_family = {before_cancellation, NULL};
const struct family abandonment_family = {before_abandonment, NULL};
