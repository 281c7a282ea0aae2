# One step of a program. action.py gives these names to Python.

cpdef enum:  # kinds
    NOTHING  # a line with no effect; peer indexes Trace.remarks
    COMPUTE  # amount is flops, or seconds if Trace.is_timed
    SLEEP  # amount is seconds
    SEND  # amount is bytes
    ISEND
    RECV  # amount is the most bytes that fit
    IRECV
    PROBE  # blocks until a matching send is posted
    POLL  # the same by spinning, with a growing delay
    WAIT  # ends the oldest request in one slot; see slots.py for peer
    WAITALL  # ends every request in one slot, or with NO_SLOT every open request
    TEST  # SimGrid's test, with a growing delay
    COLLECTIVE  # peer indexes Trace.collectives; amount is the reduction's flops
    ICOLLECTIVE


cpdef enum:  # modes
    STANDARD
    SYNCHRONOUS  # a send that ends only when it has been received
    BUFFERED  # a send that ends at once, whatever its size
    KEEP  # a test that leaves a completed request in its slot


cpdef enum:  # special values
    ANY = -1  # a wildcard source or tag
    NOBODY = -2  # MPI_PROC_NULL
    NO_SLOT = -1  # a request that only WAITALL or the end of the program ends
    EXCHANGE_SLOT = -2  # holds the two halves of a text trace's sendRecv
    UNTYPED = 6  # SimGrid's code for MPI_BYTE, which matches every datatype


cdef struct Action:
    double amount
    int peer  # a world rank; in a collective's schedule, a rank of its communicator
    int tag
    int slot  # where a request is kept: a small number, like a variable's address
    int communicator  # indexes Trace.communicators; 0 is the world
    int site  # a line number, or an index of the recording's call sites
    unsigned char kind
    unsigned char mode
    signed char datatype
