#include "audit/output.h"

#include "audit/chain.h"
#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TAIL_SIZE = 2 * AUDIT_LINE_LIMIT, STREAM_WAIT_MS = 100, OWNER_ONLY = 0600 };

static off_t current_size(const LogOutput *output)
{
    struct stat status;
    return fstat(output->fd, &status) == 0 ? status.st_size : output->size;
}

bool output_read_news(LogOutput *output, Buffer *news)
{
    off_t end = output->is_file ? current_size(output) : 0;
    if (end <= output->size)
        return true;
    size_t size = (size_t)MIN(end - output->size, TAIL_SIZE);
    void *place = buffer_extend(news, size);
    if (!place || pread(output->fd, place, size, end - (off_t)size) != (ssize_t)size)
        return false;
    output->size = end;
    return true;
}

/* A mistyped path must not get records appended, its mode changed or its last line taken. Gives the fault, or NULL. */
static const char *claim_file(const LogOutput *output)
{
    LogOutput peeking = *output;
    Buffer tail = {0};
    RecordFrame frame;
    const char *fault = NULL;
    if (!output_read_news(&peeking, &tail))
        fault = "its end cannot be read";
    /* A power failure can leave a new file full of zeroes. */
    else if (tail.data && tail.data[0] && !frame_could_begin(buffer_text(&tail)) &&
             !frame_take_last(&(Text){tail.data, tail.length}, &frame))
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
    *output = (LogOutput){.fd = fd, .is_file = is_file};
    const char *fault = fd < 0 ? strerror(errno) : NULL;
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
    return !output->is_file || flock(output->fd, LOCK_EX | LOCK_NB) == 0;
}

void output_unlock(LogOutput *output)
{
    if (output->is_file)
        (void)flock(output->fd, LOCK_UN);
}

static off_t place_of_mark(const char *key_id)
{
    enum { BITS = sizeof(off_t) * CHAR_BIT - 2 }; /* well short of the largest offset */
    return (off_t)(hash_string(0, key_id) >> (64 - BITS));
}

/* All writers of a file have one key, so any mark speaks for them all. */
OtherWriters output_other_writers(const LogOutput *output, const char *key_id)
{
    struct flock any = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (!output->is_file || fcntl(output->fd, F_OFD_GETLK, &any) != 0 || any.l_type == F_UNLCK)
        return WRITERS_NONE;
    return any.l_start == place_of_mark(key_id) ? WRITERS_SAME_KEY : WRITERS_OTHER_KEY;
}

bool output_mark_writer(LogOutput *output, const char *key_id)
{
    struct flock mark = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = place_of_mark(key_id), .l_len = 1};
    return !output->is_file || fcntl(output->fd, F_OFD_SETLK, &mark) == 0;
}

bool output_was_moved(const LogOutput *output, const char *path)
{
    struct stat ours, named;
    return output->is_file && fstat(output->fd, &ours) == 0 &&
           (stat(path, &named) != 0 || named.st_dev != ours.st_dev || named.st_ino != ours.st_ino);
}

bool output_was_cut(LogOutput *output)
{
    bool was_cut = output->is_file && current_size(output) < output->size;
    if (was_cut)
        output->size = 0;
    return was_cut;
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
    size_t unended = text_last_line(text_slice(bytes, 0, PIPE_BUF)).length;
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
    if (!output->is_file || current_size(output) != output->size ||
        ftruncate(output->fd, output->size - (off_t)size) != 0)
        return false;
    output->size -= (off_t)size;
    return true;
}

bool output_sync(LogOutput *output)
{
    return !output->is_file || fdatasync(output->fd) == 0;
}
