/* Records go into a window on the end of the file, whose space has been written with
 * zeros beforehand. So a full disk is met between records, with room left to say so.
 *
 * Where it is safe, the window is a mapping of the file, and even SIGKILL loses nothing.
 * Network and copy-on-write file systems can refuse a mapped page later, with a SIGBUS,
 * so there the window is a buffer, written out when it is full and from time to time. */
#include "stream.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core.h"

enum {
    SMALLEST_WINDOW = 16 << 10,
    LARGEST_WINDOW = 256 << 10,
    CUT_RECORD_LIMIT = 100,
    LARGEST_HEADROOM = 256 << 20,
    XFS_MAGIC = 0x58465342, /* missing from older kernels' headers */
};

bool is_recording;

static struct {
    int descriptor;
    bool is_mapped;
    uint8_t *window, *cursor, *flushed;
    size_t window_size;
    off_t window_offset, allotted;
} stream;

uint64_t file_size_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

static off_t offset_of(const uint8_t *address)
{
    return stream.window_offset + (address - stream.window);
}

static bool write_fully(const uint8_t *bytes, size_t size, off_t offset)
{
    while (size > 0) {
        ssize_t written = pwrite(stream.descriptor, bytes, size, offset);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return false;
        bytes += written;
        size -= written;
        offset += written;
    }
    return true;
}

/* The last twentieth of a small disk, or 256 MiB of a large one, is left to the job. */
static bool disk_has_room(uint64_t size)
{
    struct statfs disk;
    if (fstatfs(stream.descriptor, &disk) != 0 || disk.f_blocks == 0)
        return true;
    uint64_t headroom = disk.f_blocks * disk.f_bsize / 20;
    if (headroom > LARGEST_HEADROOM)
        headroom = LARGEST_HEADROOM;
    return disk.f_bavail * disk.f_bsize >= size + headroom;
}

static bool allot(off_t end)
{
    static uint8_t zeros[LARGEST_WINDOW];
    if ((uint64_t)end > file_size_limit()) {
        errno = EFBIG;
        return false;
    }
    if (end > stream.allotted && !disk_has_room(end - stream.allotted)) {
        errno = ENOSPC;
        return false;
    }
    while (stream.allotted < end) {
        size_t size = end - stream.allotted;
        size = size < sizeof zeros ? size : sizeof zeros;
        if (!write_fully(zeros, size, stream.allotted))
            return false;
        stream.allotted += size;
    }
    return true;
}

static bool write_buffer(void)
{
    uint8_t *start = stream.flushed, *end = stream.cursor;
    stream.flushed = end;
    return stream.is_mapped || write_fully(start, end - start, offset_of(start));
}

/* On failure the old window stays. */
static bool move_window(size_t room)
{
    size_t page = sysconf(_SC_PAGESIZE);
    off_t position = offset_of(stream.cursor), offset = position / page * page;
    size_t size = position < SMALLEST_WINDOW  ? SMALLEST_WINDOW
                  : position < LARGEST_WINDOW ? position
                                              : LARGEST_WINDOW;
    size = (size + room) / page * page + 2 * page;
    if (!write_buffer() || !allot(offset + size))
        return false;
    int flags = stream.is_mapped ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
    uint8_t *window = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, stream.descriptor, offset);
    if (window == MAP_FAILED)
        return false;
    if (stream.window)
        munmap(stream.window, stream.window_size);
    stream.window = window;
    stream.window_size = size;
    stream.window_offset = offset;
    stream.cursor = stream.flushed = window + (position - offset);
    return true;
}

static bool is_safe_to_map(int descriptor)
{
    struct statfs disk;
    return fstatfs(descriptor, &disk) == 0 &&
           (disk.f_type == EXT4_SUPER_MAGIC || disk.f_type == XFS_MAGIC ||
            disk.f_type == TMPFS_MAGIC || disk.f_type == OVERLAYFS_SUPER_MAGIC);
}

bool open_stream(const char *path)
{
    stream.descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (stream.descriptor < 0)
        return false;
    stream.is_mapped = is_safe_to_map(stream.descriptor);
    if (!(is_recording = move_window(0))) {
        int error = errno;
        close(stream.descriptor);
        errno = error;
    }
    return is_recording;
}

static OUT_OF_LINE uint8_t *begin_record_in_new_window(size_t size)
{
    if (move_window(size))
        return stream.cursor;
    const char *reason = strerror(errno);
    complain("rank %d runs on, but its recording ends here: %s", state->rank, reason);
    cut_stream(reason);
    return NULL;
}

uint8_t *begin_record(size_t size)
{
    if (!is_recording)
        return NULL;
    size += CUT_RECORD_LIMIT;
    if (size > (size_t)(stream.window + stream.window_size - stream.cursor))
        return begin_record_in_new_window(size);
    return stream.cursor;
}

/* Until its first byte is in place, a record reads as the end of the stream. */
void end_record(uint8_t first_byte, uint8_t *end)
{
    __atomic_store_n(stream.cursor, first_byte, __ATOMIC_RELEASE);
    stream.cursor = end;
}

/* Also runs at exit, when another thread may be recording: it must not unmap anything. */
__attribute__((destructor)) void flush_stream(void)
{
    if (is_recording && !write_buffer())
        abandon_stream();
}

void cut_stream(const char *reason)
{
    if (!is_recording)
        return;
    size_t length = strnlen(reason, CUT_RECORD_LIMIT - 2);
    uint8_t *text = put_varint(stream.cursor + 1, length);
    end_record(RECORD_CUT, mempcpy(text, reason, length));
    close_stream();
}

void close_stream(void)
{
    if (!is_recording)
        return;
    off_t size = offset_of(stream.cursor);
    bool is_written = write_buffer();
    munmap(stream.window, stream.window_size);
    if (!is_written || ftruncate(stream.descriptor, size) != 0)
        complain("rank %d could not finish its recording: %m", state->rank);
    abandon_stream();
}

void abandon_stream(void)
{
    if (is_recording)
        close(stream.descriptor);
    is_recording = false;
}
