/* The wall clock is cheap, and right for any lap in which the thread kept its core. The
 * thread's CPU clock tells whether it did, but costs a system call. Losing a core takes
 * time, though, so it is enough to audit the wall clock against the CPU clock whenever
 * some time has passed since the last audit. What is then missing from the CPU clock
 * belongs to the lap that has just ended, give or take that interval.
 *
 * The scheduler's statistics split the missing time. Waiting for a core is dropped.
 * Sleep and I/O would happen on any machine, and are kept. */
#include "stopwatch.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "calls.h"

enum {
    MICROSECOND = 1000,
    CALM_INTERVAL = 200 * MICROSECOND, /* audits then cost about 0.2% */
    CONTENDED_INTERVAL = 5 * MICROSECOND,
    CONTENTION_MEMORY = 2000 * MICROSECOND,
    SHORTEST_ABSENCE = 2 * MICROSECOND,
    LONGEST_AUDIT = 5 * MICROSECOND,
    AUDIT_ATTEMPTS = 4,
};

static struct {
    pthread_t owner; /* the one thread that is audited */
    int statistics;  /* its schedstat file */
    int64_t reading_cost;
    int64_t started, lap_started;
    int64_t audited, next_audit, contended_until;
    int64_t ran, queued; /* by the last audit */
} stopwatch;

static inline int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static inline int64_t clamp(int64_t value, int64_t limit)
{
    return value < 0 ? 0 : value < limit ? value : limit;
}

/* Without statistics, all of an absence counts as waiting for a core. */
static int64_t time_queued_since_audit(void)
{
    char text[80] = "";
    long long total;
    if (pread(stopwatch.statistics, text, sizeof text - 1, 0) <= 0 ||
        sscanf(text, "%*s %lld", &total) != 1 || total == 0)
        return INT64_MAX;
    int64_t queued = total - stopwatch.queued;
    stopwatch.queued = total;
    return queued;
}

static struct lap audit(int64_t now, int64_t elapsed)
{
    int64_t ran = read_clock(CLOCK_THREAD_CPUTIME_ID);
    int64_t absent = (now - stopwatch.audited) - (ran - stopwatch.ran);
    stopwatch.audited = now;
    stopwatch.ran = ran;
    if (absent < SHORTEST_ABSENCE)
        return (struct lap){.computed = elapsed};

    stopwatch.contended_until = now + CONTENTION_MEMORY;
    int64_t missing = clamp(absent, elapsed);
    int64_t slept = clamp(absent - time_queued_since_audit(), missing);
    return (struct lap){.computed = elapsed - missing,
                        .slept = slept < SHORTEST_ABSENCE ? 0 : slept,
                        .left_core = true};
}

/* The audit's own system calls are a likely moment to lose the core. That absence belongs
 * to no lap, so audits are repeated until one goes undisturbed. */
static OUT_OF_LINE struct lap take_audited_lap(int64_t now, int64_t elapsed)
{
    struct lap lap = audit(now, elapsed);
    now = read_clock(CLOCK_MONOTONIC);
    for (int i = 1; i < AUDIT_ATTEMPTS && now - stopwatch.audited > LONGEST_AUDIT; i++) {
        audit(now, 0);
        now = read_clock(CLOCK_MONOTONIC);
    }
    stopwatch.lap_started = now;
    stopwatch.next_audit =
        now + (now < stopwatch.contended_until ? CONTENDED_INTERVAL : CALM_INTERVAL);
    return lap;
}

struct lap take_lap(void)
{
    int64_t now = read_clock(CLOCK_MONOTONIC);
    int64_t elapsed = clamp(now - stopwatch.lap_started - stopwatch.reading_cost, INT64_MAX);
    if (now >= stopwatch.next_audit && pthread_equal(pthread_self(), stopwatch.owner))
        return take_audited_lap(now, elapsed);
    stopwatch.lap_started = now;
    return (struct lap){.computed = elapsed};
}

static int64_t measure_reading_cost(void)
{
    int64_t least = INT64_MAX;
    for (int attempt = 0; attempt < 8; attempt++) {
        int64_t first = read_clock(CLOCK_MONOTONIC), last = first;
        for (int reading = 0; reading < 16; reading++)
            last = read_clock(CLOCK_MONOTONIC);
        least = clamp((last - first) / 16, least);
    }
    return least;
}

void start_stopwatch(void)
{
    stopwatch.owner = pthread_self();
    stopwatch.statistics = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    stopwatch.reading_cost = measure_reading_cost();
    take_lap();
    stopwatch.started = stopwatch.lap_started;
}

int64_t stopwatch_total(void)
{
    return stopwatch.lap_started - stopwatch.started;
}

void stop_stopwatch(void)
{
    close(stopwatch.statistics);
}
