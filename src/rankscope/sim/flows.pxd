# The graph that sharing.py keeps in balance. Its docstring explains the terms.

from rankscope.sim.heap cimport Heap, Node, prefetch


cdef enum:
    ON_LINK
    IN_GROUP


cdef struct Group
cdef struct Share
cdef struct Link
cdef struct Hop
cdef struct Bundle


cdef struct Flow:
    Node node  # among the agenda's timers, or the later flows of its bundle
    void* task  # the object that it is part of
    Bundle* bundle  # the one that it joins when its timer is up, if any
    double work
    double finish  # the progress of its bundle at which it ends


cdef struct Shares:  # an array, since the cache can fetch its items side by side
    Share** items
    int size
    int capacity


cdef struct Group:  # the bundles that have the same bottleneck: a link, or a cap
    Node node  # in the calendar, by the date of its next finish
    double level  # infinite for a link that holds nobody back
    double clock  # the integral of the level over time, up to `since`
    double since
    Heap members  # bundles, by the clock reading of their next finish
    double lowest_cap  # no member's cap is below this
    Shares watched
    Shares dormant
    double ceiling  # no dormant share has reserved less than this level
    Group* next_touched
    bint is_touched


cdef struct Share:  # what some members of one group take of one link
    Group* group
    Link* link
    double weight
    double level  # the group's, or a higher one that a dormant share has reserved
    Hop* hops
    int[2] places  # its index ON_LINK and IN_GROUP
    bint is_dormant
    bint is_merged  # it is open to any member, and not part of one hop


cdef struct Link:
    Node node  # among the unsettled links
    double capacity
    double load  # of the other groups' shares
    double weight  # of all shares
    Shares shares  # of the other groups
    Group group  # its level shares a cache line with the fields above
    Share own


cdef struct Hop:  # a bundle on a link
    Link* link
    double weight  # the link's load per flow and unit of level
    Bundle* bundle
    Share* share
    Hop* next  # in its share
    Hop** from_share  # the pointer that points here
    Share single  # its share, unless it has joined a merged one


cdef struct Bundle:  # the flows on one path, which all have the same rate
    Node node  # among the members of its group
    Group* group  # null while it has no flow
    Group* cap
    double penalty
    double progress  # how far the clocks had run for it when it entered its group
    double entry_clock  # the group's clock at that moment
    Flow* first  # to end
    Py_ssize_t flow_count
    Py_ssize_t hop_count
    Hop* hops
    Bundle* next_moving
    bint is_moving
    Heap later  # its other flows, by finish
