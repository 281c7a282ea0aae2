/* Sends, receives and probes. */
#include "core.h"
#include "journal.h"

static ALWAYS_INLINED int64_t message_bytes(const struct call *call, enum role count_role,
                                            enum role type)
{
    int64_t count = count_argument(call, count_role);
    return count > 0 ? count * type_size(as_handle(argument(call, type))) : 0;
}

static int peer_argument(const struct call *call, enum role role)
{
    return world_rank(call->communicator, int_argument(call, role));
}

static int receive_tag(const struct call *call)
{
    int tag = int_argument(call, RECEIVE_TAG);
    return tag == ABI_ANY_TAG ? ANY_TAG : tag;
}

static void demand_one_status(struct call *call)
{
    demand_status(call, scratch_memory(call, abi.status_size));
}

static void log_operation(enum step step, const struct operation *operation, uint32_t slot)
{
    log_message(step, &(struct message){
                          .slot = slot,
                          .context = public_context(communicator_of(operation)),
                          .peer = operation->peer,
                          .tag = operation->tag,
                          .bytes = operation->bytes,
                          .mode = operation->mode,
                      });
}

static ALWAYS_INLINED void before_transfer(struct call *call)
{
    if (has(call, DESTINATION))
        call->operation = open_operation(call, SENDING, peer_argument(call, DESTINATION),
                                         int_argument(call, SEND_TAG),
                                         message_bytes(call, SEND_COUNT, SEND_TYPE));
    if (!has(call, SOURCE))
        return;
    struct operation *receive =
        open_operation(call, RECEIVING, peer_argument(call, SOURCE), receive_tag(call),
                       message_bytes(call, RECEIVE_COUNT, RECEIVE_TYPE));
    if (call->operation)
        call->operation->twin = slot_of(receive);
    else
        call->operation = receive;
    if (is_wildcard(receive))
        demand_one_status(call);
}

static bool mirrors(const struct operation *receive, const struct operation *send)
{
    return receive->tag == send->tag && receive->bytes == send->bytes &&
           receive->peer != OUTSIDER && send->peer != OUTSIDER;
}

static OUT_OF_LINE void log_transfer(struct call copy)
{
    const struct call *call = &copy;
    const struct operation *first = call->operation, *twin = twin_of(first);
    uint32_t slot = twin ? slot_of(first) : request_slot(call);
    if (first->is_persistent)
        log_slot(STEP_PLAN, slot);
    log_operation(first->kind == SENDING ? STEP_SEND : STEP_RECEIVE, first, slot);
    if (twin && mirrors(twin, first))
        log_mirror(twin->peer);
    else if (twin)
        log_operation(STEP_RECEIVE, twin, slot);
    if (twin && call->signature->form == BLOCKING)
        log_slot(STEP_WAIT, slot);
}

static ALWAYS_INLINED void after_transfer(struct call *call)
{
    if (has(call, STATUS) && !call->error) {
        struct operation *receive = twin_of(call->operation) ?: call->operation;
        resolve(receive, pointer_argument(call, STATUS));
        count_as_received(receive);
    }
    if (is_recording && !call->error)
        log_transfer(*call);
    settle_operation(call);
}

static void open_probe(struct call *call)
{
    call->operation =
        open_operation(call, PROBING, peer_argument(call, SOURCE), receive_tag(call), 0);
}

static ALWAYS_INLINED void before_probing(struct call *call)
{
    if (call->signature->form == BLOCKING)
        open_probe(call);
    demand_one_status(call);
}

/* A loop may probe for many things in turn. Any message that fits one would release it. */
static void note_fruitless_probe(struct call *call)
{
    note_fruitless_poll(call);
    struct caller *caller = caller_of(call);
    uint32_t communicator = call->communicator - state->communicators;
    int peer = peer_argument(call, SOURCE), tag = receive_tag(call);
    if (!caller->probed_communicator) {
        begin_update();
        caller->probed_communicator = communicator;
        caller->probed_peer = peer;
        caller->probed_tag = tag;
    } else if (caller->probed_communicator != communicator) {
        caller->awaits_unknown = true;
    } else {
        caller->probed_peer = caller->probed_peer == peer ? peer : ANY_PEER;
        caller->probed_tag = caller->probed_tag == tag ? tag : ANY_TAG;
    }
}

/* A matched probe takes the message out of the queue, as posting its receive would. The
 * size of that receive is not known yet, so it is recorded as having room for anything. */
static void take_matched_message(struct call *call)
{
    struct operation *operation = call->operation;
    operation->kind = RECEIVING;
    operation->is_matched = true;
    operation->waiter = 0;
    count_as_received(operation);
    operation->bytes = UNLIMITED_BYTES;
    log_operation(STEP_RECEIVE, operation, slot_of(operation));
    operation->bytes = 0;
    name_operation(operation, pointer_argument(call, MESSAGE));
}

static ALWAYS_INLINED void after_probing(struct call *call)
{
    if (call->signature->form == POLLING) {
        if (call->error)
            return;
        if (!int_result(call, FLAG)) {
            note_fruitless_probe(call);
            return;
        }
        begin_update();
        open_probe(call);
    }
    if (!call->error) {
        resolve(call->operation, pointer_argument(call, STATUS));
        log_operation(STEP_PROBE, call->operation, 0);
    }
    if (has(call, MESSAGE) && !call->error)
        take_matched_message(call);
    else
        close_operation(call->operation);
}

static void before_delivery(struct call *call)
{
    call->operation = claim_operation(pointer_argument(call, MESSAGE));
}

static void after_delivery(struct call *call)
{
    if (!call->operation)
        return;
    if (!has(call, REQUEST) || call->error)
        log_slot(STEP_WAIT, slot_of(call->operation));
    settle_operation(call);
}

const struct family transfer_family = {before_transfer, after_transfer};
const struct family probing_family = {before_probing, after_probing};
const struct family delivery_family = {before_delivery, after_delivery};
