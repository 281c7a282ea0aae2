/* The numbers in a rank's stream, for the library that writes it and the decoder that
 * reads it. docs/recording.md gives the grammar. */
#pragma once

#define STREAM_MAGIC "RSCP"
enum { STREAM_VERSION = 1 };

/* A record starts with one of these, or with a larger number if it is a call. */
enum record {
    RECORD_END, /* space that was set aside and never written */
    RECORD_TEXT,
    RECORD_SITE,
    RECORD_COMMUNICATOR,
    RECORD_SLEEP,
    RECORD_CUT,
    RECORD_FIRST_CALL = 16,
};

/* What a call did. */
enum step {
    STEP_SEND,
    STEP_RECEIVE,
    STEP_PROBE,
    STEP_COLLECTIVE,
    STEP_WAIT,
    STEP_RESOLVE, /* names the sender and tag that a wildcard matched */
    STEP_CANCEL,
    STEP_FREE,
    STEP_PLAN, /* the call's other steps happen at each STEP_START instead */
    STEP_START,
    STEP_OMIT,
    STEP_FINALIZE,
    STEP_MIRROR,      /* a receive that is like the send before it, but for the peer */
    STEP_MORE = 0x40, /* a flag: another step of this call follows */
};

enum send_mode { MODE_STANDARD, MODE_SYNCHRONOUS, MODE_BUFFERED };

enum pattern {
    PATTERN_BARRIER,
    PATTERN_BCAST,
    PATTERN_REDUCE,
    PATTERN_ALLREDUCE,
    PATTERN_SCAN,
    PATTERN_EXSCAN,
    PATTERN_REDUCE_SCATTER,
    PATTERN_GATHER,
    PATTERN_GATHERV,
    PATTERN_SCATTER,
    PATTERN_SCATTERV,
    PATTERN_ALLGATHER,
    PATTERN_ALLGATHERV,
    PATTERN_ALLTOALL,
    PATTERN_ALLTOALLV,
};

/* Why a replay of this call would not be faithful. */
enum omission {
    OMIT_UNMODELLED,
    OMIT_CONCURRENT,
    OMIT_OUTSIDER,
    OMIT_INTERCOMMUNICATOR,
    OMIT_FAILED,
};

/* Peers that are no rank, and the wildcard tag. */
enum { ANY_PEER = -1, NULL_PEER = -2, OUTSIDER = -3, ANY_TAG = -1 };

/* Slots are below this. Slot 0 means that the step blocks. */
enum { SLOT_LIMIT = 1 << 20 };
