cimport cython
from libc.stdint cimport uint64_t
from posix.uio cimport iovec


cdef extern from "<sys/ptrace.h>":
    long ptrace(int request, int tid, size_t address, size_t data)

cdef extern from "<sys/uio.h>":
    ssize_t process_vm_readv(int, iovec*, size_t, iovec*, size_t, size_t)

cdef extern from "<sys/wait.h>":
    ctypedef struct siginfo_t:
        int si_pid
        int si_status
    int waitid(int kind, int id, siginfo_t* found, int options)
    enum: P_ALL

cdef extern from "<sched.h>":
    int sched_yield()


cdef enum:
    MOST_WORDS = 64  # of registers


@cython.final
cdef class Reader:
    cdef bytearray buffer

    cdef Py_ssize_t fill(self, int pid, uint64_t address, Py_ssize_t size, Py_ssize_t at)
    cdef bytes taken(self, Py_ssize_t at, Py_ssize_t size)


@cython.final
cdef class Tracer:
    cdef readonly dict outcomes
    cdef readonly set abandoned
    cdef dict seized
    cdef Reader reader
    cdef uint64_t registers[MOST_WORDS]

    cdef void _await_stops(self) except *
    cdef void _serve_stopped(self) except *
    cdef void _serve(self, object request, int status) except *
    cdef void _hide_interruption(self, int tid) except *
