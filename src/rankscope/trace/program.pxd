cimport cython

from rankscope.trace.action cimport Action


@cython.final
cdef class Program:
    cdef Action* actions
    cdef Py_ssize_t length
    cdef Py_ssize_t capacity

    cdef Action* push(self, int kind, int site) except NULL
    cdef void reserve(self, Py_ssize_t capacity) except *


cdef object row_of(Action* action)
