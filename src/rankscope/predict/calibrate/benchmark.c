/* Measure messages between two hosts and within one, and the speed of a core.
 *
 * Each result is a line that starts with MARKER, since launchers may add to the output.
 * Only one pair of ranks measures at a time, while the rest sleep. Every loop is bounded
 * by time, so a slow network gives fewer repetitions and smaller messages.
 *
 * usage: benchmark SECONDS
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MARKER "@rankscope "

enum { LARGEST = 1 << 25, LARGEST_EAGER = 1 << 21 };
enum { MAX_REPETITIONS = 400, MAX_SIZES = 64, PASSES = 3 };
enum { DATA, CONTROL };

struct pair {
    const char *name;
    int peer;
    int leads;          /* this rank takes the times, and decides for both */
    double slice;       /* seconds for one trial at one size, in one pass */
    double longest;     /* no message is tried beyond one that takes this long */
    double latency;     /* of an empty message, one way */
    double byte_time;   /* seconds per byte of a long message */
};

/* One repetition of an experiment. Returns seconds, to the rank that leads. */
typedef double trial(const struct pair *, int size);

static char *outgoing, *incoming;

static void send_to(const struct pair *pair, int size, int tag) {
    MPI_Send(outgoing, size, MPI_BYTE, pair->peer, tag, MPI_COMM_WORLD);
}

static void receive_from(const struct pair *pair, int size, int tag) {
    MPI_Recv(incoming, size, MPI_BYTE, pair->peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Give both ranks the value of the one that leads. */
static double agree(const struct pair *pair, double value) {
    if (pair->leads)
        MPI_Send(&value, 1, MPI_DOUBLE, pair->peer, CONTROL, MPI_COMM_WORLD);
    else
        MPI_Recv(&value, 1, MPI_DOUBLE, pair->peer, CONTROL, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    return value;
}

/* Return once the peer has seen all that was sent before. */
static void handshake(const struct pair *pair) {
    if (pair->leads)
        send_to(pair, 0, CONTROL);
    receive_from(pair, 0, CONTROL);
    if (!pair->leads)
        send_to(pair, 0, CONTROL);
}

/* Stay out of MPI for longer than a message takes, so that a link that allows bursts has
 * its full allowance again. Programs work on far more data than they send, which pushes
 * the library and its buffers out of the caches, so this does too. */
static void rest(const struct pair *pair, int size) {
    static volatile char data[1 << 23];
    double end = MPI_Wtime() + 4 * pair->latency + 1.2 * size * pair->byte_time;
    for (size_t place = 0; place < 32 * (size_t)size && place < sizeof data; place += 64)
        data[place]++;
    while (MPI_Wtime() < end) {
    }
}

/* Rest, and write the message afresh, so that the peer has none of it in its cache. */
static void prepare(const struct pair *pair, int size) {
    static char generation;
    rest(pair, size);
    memset(outgoing, ++generation, size);
}

static double one_way(const struct pair *pair, int size) {
    prepare(pair, size);
    handshake(pair);
    double start = MPI_Wtime();
    if (pair->leads)
        send_to(pair, size, DATA);
    receive_from(pair, size, DATA);
    if (!pair->leads)
        send_to(pair, size, DATA);
    return (MPI_Wtime() - start) / 2;
}

static double exchange(const struct pair *pair, int size) {
    MPI_Request request;
    prepare(pair, size);
    MPI_Irecv(incoming, size, MPI_BYTE, pair->peer, DATA, MPI_COMM_WORLD, &request);
    handshake(pair);
    double start = MPI_Wtime();
    send_to(pair, size, DATA);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    /* One rank leaves the handshake first, and waits as much longer as the other less. */
    double own = MPI_Wtime() - start, other;
    MPI_Sendrecv(&own, 1, MPI_DOUBLE, pair->peer, CONTROL, &other, 1, MPI_DOUBLE,
                 pair->peer, CONTROL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return (own + other) / 2;
}

static void exchange_now(const struct pair *pair, int size) {
    MPI_Sendrecv(outgoing, size, MPI_BYTE, pair->peer, DATA, incoming, size, MPI_BYTE,
                 pair->peer, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* An exchange that one rank joins after it has heard of the other's message. If the
 * handshake shares a stream with the data, the two messages then go one after the other. */
static double late_exchange(const struct pair *pair, int size) {
    prepare(pair, size);
    handshake(pair);
    if (pair->leads)
        MPI_Probe(pair->peer, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double start = MPI_Wtime();
    exchange_now(pair, size);
    handshake(pair);
    return MPI_Wtime() - start;
}

static double exchange_train(const struct pair *pair, int size) {
    int count = size > 4096 || 128 * pair->latency > pair->slice ? 4 : 64;
    exchange_now(pair, size);
    double start = MPI_Wtime();
    for (int done = 0; done < count; done++)
        exchange_now(pair, size);
    return (MPI_Wtime() - start) / count;
}

/* The time that a sender spends in MPI_Send, while its peer waits in MPI_Recv. */
static double send_call(const struct pair *pair, int size) {
    if (!pair->leads) {
        handshake(pair);
        receive_from(pair, size, DATA);
        return 0;
    }
    prepare(pair, size);
    handshake(pair);
    double start = MPI_Wtime();
    send_to(pair, size, DATA);
    return MPI_Wtime() - start;
}

static double isend_call(const struct pair *pair, int size) {
    if (!pair->leads)
        return send_call(pair, size);
    MPI_Request request;
    prepare(pair, size);
    handshake(pair);
    double start = MPI_Wtime();
    MPI_Isend(outgoing, size, MPI_BYTE, pair->peer, DATA, MPI_COMM_WORLD, &request);
    double seconds = MPI_Wtime() - start;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return seconds;
}

/* The time in MPI_Recv for a message that was sent long before. */
static double receive_call(const struct pair *pair, int size) {
    prepare(pair, size);
    if (!pair->leads) {
        send_to(pair, 0, CONTROL);
        receive_from(pair, 0, CONTROL);
        send_to(pair, size, DATA);
        return 0;
    }
    receive_from(pair, 0, CONTROL);
    send_to(pair, 0, CONTROL);
    rest(pair, size);
    double start = MPI_Wtime();
    receive_from(pair, size, DATA);
    return MPI_Wtime() - start;
}

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median_time(const struct pair *pair, trial *once, int size) {
    static double seconds[MAX_REPETITIONS];
    double start = MPI_Wtime();
    int count = 0;
    do {
        seconds[count++] = once(pair, size);
    } while (agree(pair, count < MAX_REPETITIONS && MPI_Wtime() - start < pair->slice));
    qsort(seconds, count, sizeof *seconds, ascending);
    return agree(pair, seconds[(count - 1) / 2]);
}

static void report(const struct pair *pair, const char *what, int size, double value) {
    if (pair->leads) {
        printf(MARKER "%s %s %d %.6e\n", pair->name, what, size, value);
        fflush(stdout);
    }
}

static void measure(const struct pair *pair, const char *what, trial *once, int size) {
    report(pair, what, size, median_time(pair, once, size));
}

/* Exchanges with no rest between them, after one that uses up any allowance for bursts. */
static void measure_sustained(const struct pair *pair, int largest) {
    exchange_now(pair, largest);
    for (int size = largest < 1 << 16 ? largest : 1 << 16; size >= 16; size /= 2)
        measure(pair, "sustained", exchange_train, size);
}

/* Whether a send of this size ends before its receive is posted. No clock is needed:
 * the handshakes follow the message, and make both libraries progress. */
static int is_buffered(const struct pair *pair, int size) {
    MPI_Request request;
    int is_done = 0;
    if (pair->leads)
        MPI_Isend(outgoing, size, MPI_BYTE, pair->peer, DATA, MPI_COMM_WORLD, &request);
    for (int round = 0; round < 4; round++)
        handshake(pair);
    if (pair->leads)
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    is_done = agree(pair, is_done);
    if (pair->leads)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    else
        receive_from(pair, size, DATA);
    return is_done;
}

/* Return the least size whose send waits for its receive, or one past the largest tried. */
static int find_rendezvous(const struct pair *pair) {
    int low = 0, high = 1;
    while (high <= LARGEST_EAGER && is_buffered(pair, high))
        low = high, high *= 2;
    if (high > LARGEST_EAGER)
        return LARGEST_EAGER + 1;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        *(is_buffered(pair, middle) ? &low : &high) = middle;
    }
    return high;
}

/* Warm the connection up with ever longer messages, and return the longest. */
static int find_largest(struct pair *pair, int rendezvous) {
    pair->latency = median_time(pair, one_way, 0);
    int size = 1 << 12;
    for (;; size *= 2) {
        double first = one_way(pair, size), second = one_way(pair, size);
        double seconds = agree(pair, first < second ? first : second);
        int shows_both_protocols = size >= 2 * rendezvous || rendezvous > LARGEST_EAGER;
        if (size == LARGEST || (seconds > pair->longest / 2 && shows_both_protocols)) {
            pair->byte_time = seconds / size;
            return size;
        }
    }
}

/* Powers of two, both sides of the change of protocol, and sizes in between. */
static int choose_sizes(int *sizes, int largest, int rendezvous) {
    int count = 0;
    sizes[count++] = 0;
    for (int size = 16; size <= largest; size *= 2) {
        sizes[count++] = size;
        if (size < largest)
            sizes[count++] = size / 16 * 23;
    }
    if (rendezvous <= largest) {
        sizes[count++] = rendezvous - 1;
        sizes[count++] = rendezvous;
    }
    return count;
}

static void measure_pair(const char *name, int peer, int leads, double seconds) {
    struct pair pair = {name, peer, leads, seconds / 2000, seconds / 40, 0, 0};
    int sizes[MAX_SIZES];
    int rendezvous = find_rendezvous(&pair);
    int largest = find_largest(&pair, rendezvous);
    int count = choose_sizes(sizes, largest, rendezvous);
    report(&pair, "rendezvous", rendezvous, 0);
    /* Several passes, so that a disturbance spoils no size for good. */
    double start = MPI_Wtime();
    for (int pass = 0; pass < PASSES; pass++) {
        if (pass > 0 && agree(&pair, MPI_Wtime() - start > seconds))
            break;
        for (int index = 0; index < count; index++) {
            int size = sizes[index];
            measure(&pair, "one_way", one_way, size);
            measure(&pair, "exchange", exchange, size);
            if (size <= rendezvous)
                measure(&pair, "isend", isend_call, size);
            if (size < rendezvous)
                measure(&pair, "receive", receive_call, size);
            if (size < rendezvous || (size & (size - 1)) == 0)
                measure(&pair, "send", send_call, size);
            if (leads) {
                printf(MARKER "progress %.3f\n", (pass + (index + 1.0) / count) / PASSES);
                fflush(stdout);
            }
        }
        measure(&pair, "late_exchange", late_exchange, largest / 2);
        measure_sustained(&pair, largest);
    }
}

/* Multiply small matrices, as plain compiled code does, and return the best flop/s. */
static double core_speed(void) {
    enum { SIDE = 64, ROUNDS = 2000 };
    static double a[SIDE][SIDE], b[SIDE][SIDE], c[SIDE][SIDE];
    static volatile double kept = 1e-3;
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            a[i][j] = kept * (i + j), b[i][j] = kept * (i - j);
    double best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = MPI_Wtime();
        for (int i = 0; i < SIDE; i++)
            for (int k = 0; k < SIDE; k++)
                for (int j = 0; j < SIDE; j++)
                    c[i][j] += a[i][k] * b[k][j];
        kept = c[round % SIDE][round % SIDE];
        double speed = 2.0 * SIDE * SIDE * SIDE / (MPI_Wtime() - start);
        best = speed > best ? speed : best;
    }
    return best;
}

/* Return each rank's host, as the lowest rank on it. Containers that MPI takes for one
 * host count as several if they have networks of their own. */
static int *find_hosts(int rank, int size) {
    MPI_Comm node, host;
    struct stat network = {0};
    stat("/proc/self/ns/net", &network);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_split(node, (int)(network.st_ino & 0x7fffffff), rank, &host);
    int lowest = rank, *hosts = calloc(size, sizeof *hosts);
    MPI_Bcast(&lowest, 1, MPI_INT, 0, host);
    MPI_Allgather(&lowest, 1, MPI_INT, hosts, 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Comm_free(&host);
    MPI_Comm_free(&node);
    return hosts;
}

static void sleep_until_all_are_here(void) {
    MPI_Request request;
    int is_done = 0;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    while (MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), !is_done)
        nanosleep(&(struct timespec){0, 5000000}, NULL);
}

static void describe_job(const int *hosts, int size) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(library, &length);
    library[strcspn(library, ",\n")] = 0;
    printf(MARKER "library %s\n", library);
    printf(MARKER "cores %ld\n", sysconf(_SC_NPROCESSORS_ONLN));
    for (int rank = 0; rank < size; rank++)
        printf(MARKER "host %d\n", hosts[rank]);
    printf(MARKER "speed %.6e\n", core_speed());
    fflush(stdout);
}

int main(int argc, char **argv) {
    int rank, size;
    double allowed = argc == 2 ? atof(argv[1]) : 0;
    alarm(120 + 5 * (unsigned)allowed); /* ranks that cannot connect would spin for ever */
    printf(MARKER "started\n");
    fflush(stdout);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size == 1) {
        printf(MARKER "alone\n");
        return MPI_Finalize();
    }
    double start = MPI_Wtime();
    MPI_Bcast(&allowed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD); /* opens the first connections */
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf(MARKER "connect %.6e\n", MPI_Wtime() - start);
    int *hosts = find_hosts(rank, size);
    outgoing = calloc(LARGEST, 1), incoming = calloc(LARGEST, 1);
    if (allowed <= 0 || !outgoing || !incoming)
        MPI_Abort(MPI_COMM_WORLD, 2);

    int remote = 0, neighbour = 0; /* the first rank off host 0, and on a used host */
    for (int other = size - 1; other > 0; other--)
        *(hosts[other] == other ? &remote : &neighbour) = other;
    double seconds = allowed / (remote && neighbour ? 2 : 1);
    if (rank == 0)
        describe_job(hosts, size);
    sleep_until_all_are_here();
    if (remote && (rank == 0 || rank == remote))
        measure_pair("between", remote - rank, rank == 0, seconds);
    sleep_until_all_are_here();
    int first = hosts[neighbour];
    if (neighbour && (rank == first || rank == neighbour))
        measure_pair("within", first + neighbour - rank, rank == first, seconds);
    sleep_until_all_are_here();
    if (rank == 0)
        printf(MARKER "end\n");
    free(hosts), free(outgoing), free(incoming);
    return MPI_Finalize();
}
