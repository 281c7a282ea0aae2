/* What a rank records. What is defined or logged outside a recording is ignored.
 *
 * Definitions go straight into the stream. Steps gather while a call returns, and are
 * written together, as one record, when the library hands back to the program. */
#pragma once

#include "state.h"
#include "stream.h"

#define UNLIMITED_BYTES (INT64_C(1) << 62)

struct message {
    uint32_t slot, context;
    int peer, tag;
    int64_t bytes;
    enum send_mode mode;
};

/* A communicator has a second context, for the messages of neighbourhood collectives. */
static inline uint32_t public_context(const struct communicator *communicator)
{
    return 2 * communicator->serial;
}

static inline uint32_t private_context(const struct communicator *communicator)
{
    return 2 * communicator->serial + 1;
}

void open_journal(const char *folder);
void close_journal(uint32_t site);
/* Around each call, during a recording only. */
void journal_enter(bool is_poll);
void journal_leave(uint32_t site, bool is_fruitless);

void define_text(uint32_t offset, const char *text);
void define_site(const struct site *site);
/* Returns its serial number. */
uint32_t define_communicator(const struct communicator *communicator);

/* Starts a step whose first field is a slot. `log_number` adds any others. */
void log_slot(enum step step, uint32_t slot);
void log_number(uint64_t value);
void log_message(enum step step, const struct message *message);
void log_mirror(int peer);
void log_resolution(uint32_t slot, int peer, int tag);
void log_omission(enum omission omission);
