/* Makes sure that this host has a sampler, and that it knows of this process.
 *
 * Sampling itself is done from outside: see profile/reception.py. All that happens here
 * is a greeting before main and a goodbye after it, and both give up rather than hang.
 * Nothing stays open in between. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SAMPLER_LISTENER = 3, /* the descriptor at which a new sampler finds its socket */
    SAMPLER_ATTEMPTS = 3,
    SAMPLER_HELLO_SECONDS = 10,
    SAMPLER_GOODBYE_SECONDS = 30,
};

static struct {
    struct sockaddr_un address;
    socklen_t address_size;
    pid_t greeted_by;
} sampler;

/* The script exists while a recording is being sampled, and begins "#SOCKET\n". */
static bool sampler_read_address(const char *script)
{
    char *name = sampler.address.sun_path;
    int file = open(script, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t size = read(file, name, sizeof sampler.address.sun_path);
    close(file);
    char *end = size > 0 ? memchr(name, '\n', size) : NULL;
    if (!end)
        return false;
    name[0] = '\0'; /* the abstract namespace */
    sampler.address.sun_family = AF_UNIX;
    sampler.address_size = offsetof(struct sockaddr_un, sun_path) + (end - name);
    return true;
}

/* Returns 0 once the sampler has answered, or else an errno. */
static int sampler_tell(char message, int seconds)
{
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return errno;
    struct timeval patience = {.tv_sec = seconds};
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    errno = ECONNRESET; /* if the sampler hangs up */
    bool is_answered =
        connect(connection, (struct sockaddr *)&sampler.address, sampler.address_size) == 0 &&
        send(connection, &message, 1, MSG_NOSIGNAL) == 1 &&
        recv(connection, &message, 1, 0) == 1;
    int error = is_answered ? 0 : errno;
    close(connection);
    return error;
}

/* Of the processes that try at once, the one that gets the address starts the sampler.
 * The shell leaves it in the background, so that it is no child of ours. */
static void sampler_start(char *script)
{
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    posix_spawn_file_actions_t actions;
    if (bind(listener, (struct sockaddr *)&sampler.address, sampler.address_size) == 0 &&
        listen(listener, SOMAXCONN) == 0 && posix_spawn_file_actions_init(&actions) == 0) {
        char *arguments[] = {"sh", script, NULL}, *no_variables[] = {NULL};
        pid_t shell;
        posix_spawn_file_actions_adddup2(&actions, listener, SAMPLER_LISTENER);
        if (posix_spawn(&shell, "/bin/sh", &actions, NULL, arguments, no_variables) == 0)
            waitpid(shell, NULL, 0);
        posix_spawn_file_actions_destroy(&actions);
    } else {
        usleep(10000); /* for the winner to get from bind to listen */
    }
    close(listener);
}

static __attribute__((constructor)) void sampler_greet(void)
{
    const char *streams = secure_getenv("RANKSCOPE_STREAMS");
    if (!streams || !*streams)
        return;
    int programs_errno = errno;
    char script[PATH_MAX];
    snprintf(script, sizeof script, "%s/../samples/agent", streams);
    if (sampler_read_address(script)) {
        int error = sampler_tell('h', SAMPLER_HELLO_SECONDS);
        for (int i = 0; i < SAMPLER_ATTEMPTS && error && error != EAGAIN; i++) {
            sampler_start(script);
            error = sampler_tell('h', SAMPLER_HELLO_SECONDS);
        }
        sampler.greeted_by = error ? 0 : getpid();
    }
    errno = programs_errno;
}

static __attribute__((destructor)) void sampler_take_leave(void)
{
    if (sampler.greeted_by == getpid())
        sampler_tell('g', SAMPLER_GOODBYE_SECONDS);
}
