#include "audit/chain_file.h"

#include <assert.h>
#include <errno.h>
#include <sys/stat.h>

static OtherWriters other_writers(const ChainFile *file, const LogOutput *output)
{
    return output_other_writers(output, signer_key_id(file->signer));
}

static bool mark_writer(const ChainFile *file, LogOutput *output)
{
    return output_mark_writer(output, signer_key_id(file->signer));
}

bool chain_file_open(ChainFile *file, const char *path, const char *key_path, bool may_share, Buffer *error)
{
    *file = (ChainFile){.path = path, .signer = signer_new(key_path, error), .output.fd = -1, .head = chain_origin()};
    if (!file->signer || !output_open(&file->output, path, error))
        return false;
    bool is_locked = output_try_lock(&file->output), has_locks = is_locked || errno == EWOULDBLOCK;
    bool is_alone = is_locked && other_writers(file, &file->output) == WRITERS_NONE;
    if (is_alone)
        has_locks = file->is_marked = mark_writer(file, &file->output);
    output_unlock(&file->output);
    if (!has_locks)
        buffer_printf(error, "cannot write the audit log to %s: its file system cannot lock it", path);
    else if (!is_alone && !may_share)
        buffer_printf(error, "the audit log %s is in use by another lockgate; give each instance a file of its own",
                      path);
    return has_locks && (is_alone || may_share);
}

void chain_file_close(ChainFile *file)
{
    output_close(&file->output);
    signer_free(file->signer);
}

/* Whether the last record of `lines` is newer than the head, and signed as this process would sign it. */
static bool continues_chain(const ChainFile *file, Text lines)
{
    RecordFrame last, before;
    if (!frame_take_last(&lines, &last) || last.seq <= file->head.seq)
        return false;
    if (last.prev.length)
        return frame_follows(file->signer, &last, last.prev.data);
    return frame_follows(file->signer, &last, frame_take_last(&lines, &before) ? before.hash.data : file->head.hash);
}

/* A process that was killed may have left half a line. A whole record that lacks only its line end gets one. */
static void mend_last_line(ChainFile *file, Text lines, TurnNews *news)
{
    Text unended = text_last_line(lines);
    RecordFrame frame;
    if (!unended.length)
        return;
    bool is_torn = !frame_parse(unended, &frame);
    if (is_torn)
        buffer_append_text(&news->torn, unended);
    if (!is_torn || !output_take_back(&file->output, unended.length))
        output_write(&file->output, text_of("\n"));
}

/* `lines` end the file, and this process did not write them. */
static void go_on_after(ChainFile *file, Text lines, bool takes_any_chain, TurnNews *news)
{
    Text rest = lines;
    RecordFrame last;
    if ((takes_any_chain || continues_chain(file, lines)) && frame_take_last(&rest, &last))
        file->head = frame_head(&last);
    if (lines.length)
        file->is_last_writer = false;
    mend_last_line(file, lines, news);
}

static bool read_news(LogOutput *output, Buffer *lines, TurnNews *news)
{
    errno = EIO; /* for a short read */
    if (!output_read_news(output, lines))
        news->fault = errno;
    return !news->fault;
}

static bool catch_up(ChainFile *file, TurnNews *news)
{
    news->is_new_file |= output_was_cut(&file->output);
    Buffer lines = {0};
    bool is_read = read_news(&file->output, &lines, news);
    if (is_read)
        go_on_after(file, buffer_text(&lines), !file->has_written, news);
    buffer_free(&lines);
    return is_read;
}

/* `next` is locked and marked before the old file is let go, so a process that takes its turn there next finds it. */
static void move_to(ChainFile *file, LogOutput *next, Text lines, TurnNews *news)
{
    if (!output_sync(&file->output))
        buffer_printf(&news->complaint, "the newest audit records may not be on disk: %s", strerror(errno));
    output_unlock(&file->output);
    output_close(&file->output);
    file->output = *next;
    next->fd = -1;
    file->is_last_writer = false;
    news->is_new_file |= file->has_written;
    go_on_after(file, lines, true, news);
}

static bool is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* For the locked file that has the name now. False if this process has to wait for it. */
static bool follow_into(ChainFile *file, LogOutput *next, TurnNews *news)
{
    OtherWriters others = other_writers(file, next);
    if (others == WRITERS_OTHER_KEY)
        return file->has_written;
    Buffer lines = {0};
    bool is_read = read_news(next, &lines, news);
    bool has_chain_moved =
        lines.length ? is_read && continues_chain(file, buffer_text(&lines)) : others == WRITERS_SAME_KEY;
    if (is_read && (has_chain_moved || !file->has_written) && mark_writer(file, next))
        move_to(file, next, buffer_text(&lines), news);
    buffer_free(&lines);
    return is_read;
}

/* A process that has begun stays in a renamed file until it is told to reopen, or another has taken the chain along.
 * One that has not goes by the name. False if it has to wait. */
static bool follow_rotation(ChainFile *file, TurnNews *news)
{
    if (!output_was_moved(&file->output, file->path) || (file->has_written && !is_regular_file(file->path)))
        return true;
    LogOutput next;
    Buffer ignored = {0};
    bool may_write =
        !output_open(&next, file->path, &ignored) || (output_try_lock(&next) && follow_into(file, &next, news));
    output_close(&next);
    buffer_free(&ignored);
    return may_write;
}

bool chain_file_take_turn(ChainFile *file, TurnNews *news)
{
    if (!output_try_lock(&file->output))
        return false;
    if (!file->is_marked && other_writers(file, &file->output) != WRITERS_OTHER_KEY)
        file->is_marked = mark_writer(file, &file->output);
    if (file->is_marked && catch_up(file, news) && follow_rotation(file, news))
        return true;
    output_unlock(&file->output);
    return false;
}

void chain_file_reopen(ChainFile *file, TurnNews *news)
{
    assert(file->is_marked);
    if (!output_was_moved(&file->output, file->path))
        return;
    LogOutput next;
    Buffer lines = {0}, error = {0};
    if (output_open(&next, file->path, &error)) {
        if (!output_try_lock(&next) || other_writers(file, &next) != WRITERS_NONE || !mark_writer(file, &next))
            buffer_append_string(&error, "another process has locked the new audit log");
        else if (!output_read_news(&next, &lines))
            buffer_append_string(&error, "the end of the new audit log cannot be read");
        else
            move_to(file, &next, buffer_text(&lines), news);
    }
    if (error.length)
        buffer_printf(&news->complaint, "%s; the audit log stays in the old file", buffer_string(&error));
    output_close(&next);
    buffer_free(&lines);
    buffer_free(&error);
}

Seal chain_file_next_seal(const ChainFile *file)
{
    if (file->output.size == 0)
        return SEAL_OPENS_FILE;
    return file->is_last_writer ? SEAL_PLAIN : SEAL_NAMES_KEY;
}

void chain_file_advance(ChainFile *file, ChainHead head)
{
    assert(head.seq > file->head.seq);
    file->head = head;
    file->has_written = file->is_last_writer = true;
}

void chain_file_end_turn(ChainFile *file)
{
    output_unlock(&file->output);
}
