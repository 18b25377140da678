#include "audit/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TAIL_SIZE = 2 * AUDIT_LINE_LIMIT, STREAM_WAIT_MS = 100, OWNER_ONLY = 0600 };

static off_t current_size(const LogOutput *output)
{
    struct stat status;
    return fstat(output->fd, &status) == 0 ? status.st_size : output->size;
}

static bool read_tail(LogOutput *output, Buffer *tail)
{
    output->size = current_size(output);
    size_t size = output->size < TAIL_SIZE ? (size_t)output->size : TAIL_SIZE;
    void *place = size ? buffer_extend(tail, size) : NULL;
    return !size || (place && pread(output->fd, place, size, output->size - (off_t)size) == (ssize_t)size);
}

static Text last_line(Text text)
{
    const char *end = text.data ? memrchr(text.data, '\n', text.length) : NULL;
    return end ? text_from(text, (size_t)(end - text.data) + 1) : text;
}

static bool find_last_record(Text text, RecordFrame *frame)
{
    while (text.length) {
        Text line = last_line(text);
        if (frame_parse(line, frame))
            return true;
        text.length -= line.length + (line.length < text.length);
    }
    return false;
}

/* A mistyped path must not get records appended, its mode changed or its last line taken. Gives the fault, or NULL. */
static const char *claim_file(LogOutput *output)
{
    Buffer tail = {0};
    RecordFrame frame;
    const char *fault = NULL;
    if (!read_tail(output, &tail))
        fault = "its end cannot be read";
    /* A power failure can leave a new file full of zeroes. */
    else if (tail.data && tail.data[0] && !frame_could_begin(buffer_text(&tail)) &&
             !find_last_record(buffer_text(&tail), &frame))
        fault = "it holds something other than audit records; name a new file";
    buffer_free(&tail);
    struct stat status;
    if (!fault && (fstat(output->fd, &status) != 0 || ((status.st_mode & 077) && fchmod(output->fd, OWNER_ONLY) != 0)))
        fault = "others can read it, and its mode cannot be set to 0600; make lockgate's user its owner";
    return fault;
}

bool output_open(LogOutput *output, const char *path, Buffer *error)
{
    struct stat status;
    bool is_file = path && (stat(path, &status) != 0 || S_ISREG(status.st_mode));
    int flags = O_CLOEXEC | O_NOCTTY | O_APPEND | (is_file ? O_RDWR | O_CREAT : O_WRONLY | O_NONBLOCK);
    int fd = path ? open(path, flags, OWNER_ONLY) : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    *output = (LogOutput){.fd = fd, .is_file = is_file, .is_locked = !is_file};
    const char *fault = fd < 0 ? strerror(errno) : NULL;
    if (!fault && !output_try_lock(output) && errno != EWOULDBLOCK)
        fault = "its file system cannot lock it";
    if (!fault && is_file)
        fault = claim_file(output);
    if (!fault)
        return true;
    buffer_printf(error, "cannot write the audit log to %s: %s", path ? path : "standard output", fault);
    output_close(output);
    return false;
}

void output_close(LogOutput *output)
{
    if (output->fd >= 0)
        close(output->fd);
    output->fd = -1;
}

bool output_try_lock(LogOutput *output)
{
    output->is_locked = output->is_locked || flock(output->fd, LOCK_EX | LOCK_NB) == 0;
    return output->is_locked;
}

bool output_was_moved(const LogOutput *output, const char *path)
{
    struct stat ours, named;
    return output->is_file && fstat(output->fd, &ours) == 0 &&
           (stat(path, &named) != 0 || named.st_dev != ours.st_dev || named.st_ino != ours.st_ino);
}

bool output_was_cut(LogOutput *output)
{
    off_t expected = output->size;
    if (output->is_file)
        output->size = current_size(output);
    return output->size < expected;
}

void output_recover(LogOutput *output, ChainHead *head, Buffer *torn)
{
    Buffer tail = {0};
    if (output->is_file && read_tail(output, &tail)) {
        RecordFrame frame;
        if (find_last_record(buffer_text(&tail), &frame))
            *head = frame_head(&frame);
        Text unended = last_line(buffer_text(&tail));
        bool is_torn = unended.length && !frame_parse(unended, &frame);
        if (is_torn)
            buffer_append_text(torn, unended);
        if (unended.length && !(is_torn && output_take_back(output, unended.length)))
            output_write(output, text_of("\n"));
    }
    buffer_free(&tail);
}

/* Standard output is shared with other processes, so it cannot be made non-blocking. A pipe that polls as writable
 * takes PIPE_BUF bytes at once; ending there at a line end keeps the lines of standard error out of the records. */
static size_t stream_room(const LogOutput *output, Text bytes)
{
    struct pollfd wanted = {.fd = output->fd, .events = POLLOUT};
    errno = EAGAIN;
    if (poll(&wanted, 1, STREAM_WAIT_MS) <= 0)
        return 0;
    if (bytes.length <= PIPE_BUF)
        return bytes.length;
    size_t unended = last_line(text_slice(bytes, 0, PIPE_BUF)).length;
    return unended < PIPE_BUF ? PIPE_BUF - unended : PIPE_BUF;
}

size_t output_write(LogOutput *output, Text bytes)
{
    size_t size = output->is_file ? bytes.length : stream_room(output, bytes);
    ssize_t written = size ? write(output->fd, bytes.data, size) : 0;
    if (written <= 0)
        return 0;
    output->size += written;
    return (size_t)written;
}

bool output_take_back(LogOutput *output, size_t size)
{
    if (!output->is_file || output_was_cut(output) || ftruncate(output->fd, output->size - (off_t)size) != 0)
        return false;
    output->size -= (off_t)size;
    return true;
}

bool output_sync(LogOutput *output)
{
    return !output->is_file || fdatasync(output->fd) == 0;
}
