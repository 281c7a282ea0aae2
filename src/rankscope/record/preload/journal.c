/* Encodes calls. Programs repeat themselves, so a call whose site and steps are those of
 * a recent one is written as a reference to it, and only its computing time is new. */
#include "journal.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core.h"
#include "map.h"
#include "stopwatch.h"

enum {
    REMEMBERED_CALLS = 1 << 13,
    FLUSH_INTERVAL = 250 * 1000 * 1000, /* in nanoseconds, as are these: */
    LONGEST_SPIN = 2 * 1000,            /* between polls, less than this is not work */
    LONGEST_YIELD_COST = 50 * 1000,     /* nor this, around a yield or a short sleep */
    LONGEST_NAP_COST = 1000 * 1000,     /* nor this, around a long one */
};

static struct {
    /* The steps of the call that is returning. */
    uint8_t *steps;
    size_t size, capacity, last_step;
    uint64_t hash;

    struct {
        uint64_t hash, number;
    } remembered[REMEMBERED_CALLS];
    uint64_t spelt_out; /* how many calls have been written in full */

    struct lap busy; /* since the last record */
    struct lap idle; /* between polls: kept only if the program stops before one succeeds */
    bool is_polling;
    int64_t next_flush;
} journal;

static RARE bool grow_steps(void)
{
    size_t capacity = 2 * journal.capacity + 256;
    uint8_t *steps = realloc(journal.steps, capacity);
    if (!steps) {
        give_up("memory ran out");
        return false;
    }
    journal.steps = steps;
    journal.capacity = capacity;
    return true;
}

void log_number(uint64_t value)
{
    if (!is_recording || (journal.size + VARINT_LIMIT > journal.capacity && !grow_steps()))
        return;
    journal.size = put_varint(journal.steps + journal.size, value) - journal.steps;
    journal.hash = mix(journal.hash, value);
}

static void log_step(enum step step)
{
    if (!is_recording)
        return;
    if (journal.size > 0)
        journal.steps[journal.last_step] |= STEP_MORE;
    journal.last_step = journal.size;
    log_number(step);
}

void log_slot(enum step step, uint32_t slot)
{
    log_step(step);
    log_number(slot);
}

void log_omission(enum omission omission)
{
    log_step(STEP_OMIT);
    log_number(omission);
}

static void log_envelope(int peer, int tag)
{
    log_number(peer - NULL_PEER);
    log_number(tag < 0 ? 0 : (uint64_t)tag + 1);
}

void log_message(enum step step, const struct message *message)
{
    if (message->peer == OUTSIDER) {
        log_omission(OMIT_OUTSIDER);
        return;
    }
    log_slot(step, message->slot);
    log_number(message->context);
    log_envelope(message->peer, message->tag);
    if (step == STEP_SEND)
        log_number((uint64_t)message->bytes << 2 | message->mode);
    else if (step == STEP_RECEIVE)
        log_number(message->bytes);
}

void log_mirror(int peer)
{
    log_step(STEP_MIRROR);
    log_number(peer - NULL_PEER);
}

void log_resolution(uint32_t slot, int peer, int tag)
{
    if (peer == OUTSIDER) {
        log_slot(STEP_CANCEL, slot);
        log_omission(OMIT_OUTSIDER);
        return;
    }
    log_slot(STEP_RESOLVE, slot);
    log_envelope(peer, tag);
}

/* Writes a record that is a list of numbers, of which the first is not 0, and then bytes. */
static inline void write_record(const uint64_t *numbers, size_t count, const void *bytes,
                                size_t size)
{
    uint8_t *at = begin_record(count * VARINT_LIMIT + size);
    if (!at)
        return;
    uint8_t first_byte = numbers[0] < 0x80 ? numbers[0] : numbers[0] | 0x80;
    at = numbers[0] < 0x80 ? at + 1 : put_varint(at + 1, numbers[0] >> 7);
    for (size_t i = 1; i < count; i++)
        at = put_varint(at, numbers[i]);
    end_record(first_byte, size ? mempcpy(at, bytes, size) : at);
}

static void write_call(uint32_t site)
{
    if (journal.busy.slept)
        write_record((uint64_t[]){RECORD_SLEEP, journal.busy.slept}, 2, NULL, 0);
    uint64_t hash = mix(journal.hash, site), computed = journal.busy.computed;
    __auto_type known = &journal.remembered[hash % REMEMBERED_CALLS];
    if (known->hash == hash) {
        uint64_t age = journal.spelt_out - known->number;
        write_record((uint64_t[]){RECORD_FIRST_CALL + 2 * age + 1, computed}, 2, NULL, 0);
    } else {
        known->hash = hash;
        known->number = ++journal.spelt_out;
        write_record((uint64_t[]){RECORD_FIRST_CALL + 2 * site, computed}, 2, journal.steps,
                     journal.size);
    }
    journal.size = journal.hash = 0;
    journal.busy = (struct lap){0};
}

void define_text(uint32_t offset, const char *text)
{
    size_t length = strlen(text);
    write_record((uint64_t[]){RECORD_TEXT, offset, length}, 3, text, length);
}

void define_site(const struct site *site)
{
    uint64_t numbers[] = {RECORD_SITE,   site->call, site->module,   site->build_id,
                          site->address, site->file, site->function, site->line};
    write_record(numbers, sizeof numbers / sizeof *numbers, NULL, 0);
}

/* As runs of evenly spaced ranks, which is what most groups are. */
static uint8_t *put_group(uint8_t *at, struct group group)
{
    const int32_t *members = (const int32_t *)(state->heap + group.offset);
    at = put_varint(at, group.size);
    for (uint32_t first = 0, end; first < group.size; first = end) {
        int64_t stride = first + 1 < group.size ? members[first + 1] - members[first] : 0;
        for (end = first + 1; end < group.size; end++)
            if (members[end] - members[end - 1] != stride)
                break;
        at = put_varint(at, end - first);
        at = put_varint(at, members[first] - OUTSIDER);
        at = put_varint(at, stride < 0 ? -2 * stride - 1 : 2 * stride);
    }
    return at;
}

uint32_t define_communicator(const struct communicator *communicator)
{
    static uint32_t defined;
    size_t members = communicator->local.size + communicator->remote.size;
    uint8_t *at = begin_record((3 + 2 * members) * VARINT_LIMIT);
    if (at) {
        at = put_varint(at + 1, communicator->identity);
        at = put_group(at, communicator->local);
        end_record(RECORD_COMMUNICATOR, put_group(at, communicator->remote));
    }
    return defined++;
}

static inline void add_lap(struct lap *sum, struct lap lap)
{
    sum->computed += lap.computed;
    sum->slept += lap.slept;
}

/* The longer a thread sleeps, the colder the core that it wakes on. */
static inline int64_t cost_of_idling(struct lap lap)
{
    if (!lap.left_core)
        return LONGEST_SPIN;
    int64_t cost = LONGEST_YIELD_COST + lap.slept / 8;
    return cost < LONGEST_NAP_COST ? cost : LONGEST_NAP_COST;
}

OUT_OF_LINE void journal_enter(bool is_poll)
{
    struct lap lap = take_lap();
    bool is_idle = lap.computed < cost_of_idling(lap);
    add_lap(journal.is_polling && is_poll && is_idle ? &journal.idle : &journal.busy, lap);
    if (journal.is_polling && !is_poll)
        add_lap(&journal.busy, journal.idle);
    if (stopwatch_total() >= journal.next_flush) {
        journal.next_flush = stopwatch_total() + FLUSH_INTERVAL;
        flush_stream();
    }
}

/* The lap that ends here covers MPI's time and the library's own, and is dropped. */
OUT_OF_LINE void journal_leave(uint32_t site, bool is_fruitless)
{
    if (journal.size > 0)
        write_call(site);
    journal.is_polling = is_fruitless;
    if (!is_fruitless)
        journal.idle = (struct lap){0};
    take_lap();
}

static void write_header(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const char *magic = STREAM_MAGIC;
    uint64_t numbers[] = {magic[0],    magic[1],    magic[2], magic[3],    STREAM_VERSION,
                          state->rank, state->size, getpid(), strlen(host)};
    write_record(numbers, sizeof numbers / sizeof *numbers, host, strlen(host));
}

/* The site of MPI_Init was noted before there was a stream to define it in. */
static void define_earlier_sites(void)
{
    for (uint32_t index = 1; index < state->tables[SITES].used; index++) {
        const struct site *site = &state->sites[index];
        uint32_t texts[] = {site->call, site->module, site->build_id, site->file, site->function};
        for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
            if (texts[i])
                define_text(texts[i], state->heap + texts[i]);
        define_site(site);
    }
}

void open_journal(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d.calls", folder, state->rank);
    if (!open_stream(path)) {
        complain("rank %d runs on unrecorded: %s: %s", state->rank, path,
                 errno == EEXIST ? "an earlier job of this command has that rank"
                                 : strerror(errno));
        return;
    }
    write_header();
    define_earlier_sites();
    flush_stream();
    start_stopwatch();
}

void close_journal(uint32_t site)
{
    if (!is_recording)
        return;
    log_step(STEP_FINALIZE);
    log_number(stopwatch_total());
    write_call(site);
    close_stream();
    stop_stopwatch();
}
