/* The file that a rank records into. Whatever befalls it, the job runs on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { VARINT_LIMIT = 10 };

extern bool is_recording;

/* Creates the file, which must not exist. Returns false with errno set. */
bool open_stream(const char *path);
/* Returns room for a record of up to `size` bytes, or NULL if the recording has ended. */
uint8_t *begin_record(size_t size);
/* Adds the record, all at once. Its first byte must be given here, and must not be 0. */
void end_record(uint8_t first_byte, uint8_t *end);
/* Makes sure that the file holds all records so far, were the process to die. */
void flush_stream(void);
/* Ends the recording early, with the reason as its last record. */
void cut_stream(const char *reason);
void close_stream(void);
/* Stops recording, and leaves the file alone. */
void abandon_stream(void);
/* A file that grew past this would have the process killed. */
uint64_t file_size_limit(void);

/* Seven bits to a byte, lowest first, with the top bit set in all but the last. */
static inline uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = value | 0x80;
    *at++ = value;
    return at;
}
