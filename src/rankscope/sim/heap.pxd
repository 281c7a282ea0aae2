cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) noexcept


cdef struct Node:
    unsigned int place  # one more than its index in the heap, so that 0 means absent
    unsigned int order  # among equal keys, the lowest comes first


cdef struct Entry:
    double key
    Node* node
    unsigned int order  # a copy, as the node is seldom in the cache


cdef struct Heap:
    Entry* entries
    Py_ssize_t size
    Py_ssize_t capacity


cdef size_t put(Heap* heap, Node* node, double key) except 0
cdef void discard(Heap* heap, Node* node) noexcept
cdef double lowest_key(Heap* heap) noexcept
