#include "report/lines.h"

#include "audit/chain.h"
#include "report/record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { CHUNK_SIZE = 128 << 10, FOLLOW_PAUSE_US = 100000, DATING_LINES = 64 };

typedef struct {
    const char *name;
    int fd; /* -1 while closed */
    gzFile compressed;
    struct stat status;
    Buffer read;
    size_t taken; /* of `read` */
    uint64_t line_count;
    bool is_at_end, is_skipping; /* the latter: the rest of a line that is too long */
    const char *fault;
    int64_t first_time_ms;
    uint64_t first_seq;
} LogSource;

struct LogLines {
    LogSource *sources;
    size_t count, current;
    off_t total_size, done_size; /* the total is negative if a pipe is among them */
    bool follows;
    void (*before_waiting)(void);
};

static bool is_standard_input(const LogSource *source)
{
    return strcmp(source->name, "-") == 0;
}

static bool can_reopen(const LogSource *source)
{
    return S_ISREG(source->status.st_mode) && !is_standard_input(source);
}

static bool is_gzip(Text start)
{
    return start.length >= 2 && memcmp(start.data, "\x1f\x8b", 2) == 0;
}

/* False with errno. */
static bool open_source(LogSource *source)
{
    source->fd = is_standard_input(source) ? dup(STDIN_FILENO) : open(source->name, O_RDONLY | O_CLOEXEC);
    if (source->fd < 0 || fstat(source->fd, &source->status) != 0)
        return false;
    char start[2];
    if (pread(source->fd, start, sizeof start, 0) != sizeof start || !is_gzip((Text){start, sizeof start}))
        return true;
    source->compressed = gzdopen(source->fd, "rb");
    return source->compressed && gzbuffer(source->compressed, CHUNK_SIZE) == 0;
}

static void close_source(LogSource *source)
{
    if (source->compressed)
        gzclose(source->compressed);
    else if (source->fd >= 0)
        close(source->fd);
    buffer_free(&source->read);
    *source = (LogSource){.name = source->name,
                          .fd = -1,
                          .status = source->status,
                          .first_time_ms = source->first_time_ms,
                          .first_seq = source->first_seq};
}

static ssize_t read_chunk(LogSource *source, char *place)
{
    if (!source->compressed) {
        ssize_t size = read(source->fd, place, CHUNK_SIZE);
        source->fault = size < 0 ? strerror(errno) : NULL;
        return size;
    }
    int size = gzread(source->compressed, place, CHUNK_SIZE), status = Z_OK;
    gzerror(source->compressed, &status);
    source->fault = size <= 0 && status != Z_OK ? "the compressed data is damaged or cut short" : NULL;
    return size;
}

static void fill(LogSource *source)
{
    buffer_drop_front(&source->read, source->taken);
    source->taken = 0;
    ssize_t size = 0;
    if (buffer_grow(&source->read, CHUNK_SIZE))
        size = read_chunk(source, source->read.data + source->read.length);
    else
        source->fault = strerror(ENOMEM);
    source->is_at_end = size <= 0;
    source->read.length += size > 0 ? (size_t)size : 0;
}

/* Gives a whole line, if one has been read. */
static bool take_line(LogSource *source, LogLine *line)
{
    while (source->read.data && source->taken < source->read.length) {
        Text rest = {source->read.data + source->taken, source->read.length - source->taken};
        const char *end = memchr(rest.data, '\n', rest.length);
        size_t length = end ? (size_t)(end - rest.data) : rest.length;
        bool was_skipping = source->is_skipping;
        if (!end && !was_skipping && length <= AUDIT_LINE_LIMIT)
            return false;
        source->taken += length + (end != NULL);
        source->is_skipping = !end;
        if (was_skipping)
            continue;
        *line = (LogLine){.file = source->name, .number = ++source->line_count};
        if (length > AUDIT_LINE_LIMIT)
            line->fault = "the line is longer than any record (1 MiB)";
        else
            line->text = text_slice(rest, 0, length - (length && rest.data[length - 1] == '\r'));
        return true;
    }
    return false;
}

/* At the end: a last line with no line end, or why the rest cannot be read. */
static bool take_rest(LogSource *source, LogLine *line)
{
    Text rest = text_from(buffer_text(&source->read), source->taken);
    if (!rest.length && !source->fault)
        return false;
    *line = (LogLine){.file = source->name, .number = ++source->line_count, .fault = source->fault};
    if (!source->fault) {
        line->text = rest;
        line->is_torn = rest.data && frame_could_begin(rest) && rest.data[rest.length - 1] != '}';
    }
    source->taken = source->read.length;
    source->fault = NULL;
    return true;
}

/* Looks at its first record without using it up. A file that has none sorts last. */
static void date_source(LogSource *source, RecordParser *parser)
{
    source->first_time_ms = INT64_MAX;
    do
        fill(source);
    while (!source->is_at_end && source->read.length < AUDIT_LINE_LIMIT &&
           !memchr(source->read.data, '\n', source->read.length));
    LogSource peeked = *source;
    LogLine line;
    Record record;
    while (peeked.line_count < DATING_LINES && take_line(&peeked, &line))
        if (!record_parse(parser, line.text, &record)) {
            source->first_time_ms = record.time_ms;
            source->first_seq = record.seq;
            return;
        }
}

static int compare_sources(const void *left_item, const void *right_item)
{
    const LogSource *left = left_item, *right = right_item;
    if (left->first_time_ms != right->first_time_ms)
        return left->first_time_ms < right->first_time_ms ? -1 : 1;
    if (left->first_seq != right->first_seq)
        return left->first_seq < right->first_seq ? -1 : 1;
    return strcmp(right->name, left->name); /* audit.jsonl.1 is older than audit.jsonl */
}

static bool is_same_file(const struct stat *left, const struct stat *right)
{
    return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

/* Gives the fault, or NULL. A file that is named twice is read once. */
static const char *add_source(LogLines *lines, const char *name, RecordParser *parser)
{
    LogSource *source = &lines->sources[lines->count++];
    source->name = name;
    if (!open_source(source))
        return strerror(errno);
    FOR_EACH (earlier, lines->sources, lines->count - 1)
        if (is_same_file(&earlier->status, &source->status)) {
            close_source(source);
            lines->count--;
            return NULL;
        }
    date_source(source, parser);
    if (source->fault && !source->compressed)
        return source->fault;
    if (is_gzip(buffer_text(&source->read)))
        return "it is compressed; name the file itself, or pipe it through zcat";
    bool is_sized = S_ISREG(source->status.st_mode) && lines->total_size >= 0;
    lines->total_size = is_sized ? lines->total_size + source->status.st_size : -1;
    if (can_reopen(source))
        close_source(source);
    return NULL;
}

LogLines *lines_open(char *const *names, size_t count, Buffer *error)
{
    LogLines *lines = ALLOC(LogLines);
    lines->sources = alloc_zeroed(count * sizeof *lines->sources);
    RecordParser *parser = record_parser_new();
    const char *fault = NULL;
    for (size_t at = 0; at < count && !fault; at++)
        if ((fault = add_source(lines, names[at], parser)))
            buffer_printf(error, "cannot read %s: %s", names[at], fault);
    record_parser_free(parser);
    if (fault) {
        lines_close(lines);
        return NULL;
    }
    qsort(lines->sources, lines->count, sizeof *lines->sources, compare_sources);
    return lines;
}

void lines_close(LogLines *lines)
{
    if (!lines)
        return;
    FOR_EACH (source, lines->sources, lines->count)
        close_source(source);
    free(lines->sources);
    free(lines);
}

void lines_follow(LogLines *lines)
{
    lines->follows = true;
}

void lines_on_idle(LogLines *lines, void (*before_waiting)(void))
{
    lines->before_waiting = before_waiting;
}

/* The writer stays with a renamed file until it is told, so the old one is left only when the new one has begun. */
static void wait_for_more(LogSource *source)
{
    struct stat named;
    bool has_name = stat(source->name, &named) == 0, is_same = has_name && is_same_file(&named, &source->status);
    bool is_replaced = is_same ? named.st_size < lseek(source->fd, 0, SEEK_CUR) : has_name && named.st_size > 0;
    fill(source);
    if (source->is_at_end && is_replaced)
        close_source(source);
    else if (source->is_at_end)
        usleep(FOLLOW_PAUSE_US);
}

bool lines_next(LogLines *lines, LogLine *line)
{
    while (lines->current < lines->count) {
        LogSource *source = &lines->sources[lines->current];
        if (take_line(source, line))
            return true;
        if (source->fd < 0 && !source->is_at_end && !open_source(source)) {
            source->fault = strerror(errno);
            source->is_at_end = true;
        }
        bool is_followed = lines->follows && lines->current + 1 == lines->count && can_reopen(source) &&
                           !source->compressed && !source->fault && source->fd >= 0;
        if (lines->before_waiting)
            lines->before_waiting();
        if (!source->is_at_end) {
            fill(source);
        } else if (is_followed) {
            wait_for_more(source);
        } else if (take_rest(source, line)) {
            return true;
        } else {
            lines->done_size += source->status.st_size;
            close_source(source);
            lines->current++;
        }
    }
    return false;
}

int lines_percent(const LogLines *lines)
{
    if (lines->total_size <= 0)
        return -1;
    off_t place = lines->current < lines->count ? lseek(lines->sources[lines->current].fd, 0, SEEK_CUR) : 0;
    off_t percent = (lines->done_size + (place > 0 ? place : 0)) * 100 / lines->total_size;
    return percent < 100 ? (int)percent : 100;
}
