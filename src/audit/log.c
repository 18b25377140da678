#include "audit/log.h"

#include "audit/backlog.h"
#include "audit/clock.h"
#include "audit/output.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    DEFAULT_FOLD_PERIOD_MS = 800, /* so that a repeat is in the file within a second */
    DEFAULT_QUEUE_LIMIT = 32 << 20,
    BATCH_RECORDS = 128,
    ROUND_MS = 100,     /* the writer looks at its requests at least this often */
    SYNC_MS = 500,      /* from a write to its fdatasync() */
    RETRY_MS = 50,      /* after a failure, and while another process has the lock */
    PATIENCE_MS = 1000, /* a stream that takes nothing for this long counts as failing */
    FAREWELL_MS = 500,  /* for the writer to end, once it is told to */
};

struct AuditLog {
    AuditOptions options; /* owns `path` */
    Backlog *backlog;
    pthread_t thread;
    bool began_on_file;
    atomic_bool is_started, wants_reopen, must_end, is_waiting;
    _Atomic uint64_t flushes_asked, flushes_done;
    pthread_mutex_t head_lock;
    ChainHead head; /* the writer changes it under the lock */

    /* The writer's own. */
    LogOutput output;
    Signer *signer;
    bool is_attached, must_name_key, is_stalled;
    int64_t next_fold_ms, next_sync_ms; /* the latter is 0 while nothing is unsynced */
    Buffer body, lines;
};

PRINTF_LIKE(2, 3) static void say(const AuditLog *log, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (log->options.say)
        log->options.say(message);
    else
        (void)fprintf(stderr, "lockgate: %s\n", message);
}

static void publish_head(AuditLog *log, ChainHead head)
{
    pthread_mutex_lock(&log->head_lock);
    log->head = head;
    pthread_mutex_unlock(&log->head_lock);
}

/* `cause` is an errno, or 0 when all is well. */
static void set_stalled(AuditLog *log, int cause)
{
    if (log->is_stalled == (cause != 0))
        return;
    log->is_stalled = cause != 0;
    backlog_set_stalled(log->backlog, log->is_stalled);
    if (cause)
        say(log, "cannot write the audit log: %s; records wait in memory, and are counted if they must be dropped",
            cause == EAGAIN ? "nothing is reading it" : strerror(cause));
    else
        say(log, "the audit log can be written again");
}

static void sync_now(AuditLog *log)
{
    if (log->next_sync_ms && !output_sync(&log->output))
        say(log, "the newest audit records may not be on disk: %s", strerror(errno));
    log->next_sync_ms = 0;
}

/* Goes over to the file that has the name now. The old one stays locked until the new one is, so that a successor
 * that waits for it cannot get in between. */
static bool switch_file(AuditLog *log, bool may_wait)
{
    LogOutput next;
    Buffer error = {0};
    bool is_open = output_open(&next, log->options.path, &error);
    bool is_usable = is_open && (next.is_locked || may_wait);
    if (is_usable) {
        sync_now(log);
        output_close(&log->output);
        log->output = next;
        log->is_attached = false;
    } else {
        say(log, "%s; the audit log stays in the old file",
            is_open ? "another process has locked the new audit log" : buffer_string(&error));
        output_close(&next);
    }
    buffer_free(&error);
    return is_usable;
}

/* Takes up the chain where the file ends, following a predecessor through a rotation. False while that has the lock. */
static bool attach(AuditLog *log)
{
    while (!log->is_attached) {
        if (!output_try_lock(&log->output))
            return false;
        ChainHead head = log->head;
        Buffer torn = {0};
        output_recover(&log->output, &head, &torn);
        publish_head(log, head);
        if (torn.length)
            backlog_add_event(log->backlog, &(LogEvent){.kind = EVENT_TORN,
                                                        .detail = "The file ended in an incomplete line.",
                                                        .fragment = buffer_text(&torn)});
        buffer_free(&torn);
        log->is_attached = log->must_name_key = true;
        if (output_was_moved(&log->output, log->options.path))
            switch_file(log, true);
    }
    if (atomic_exchange(&log->is_waiting, false))
        say(log, "the audit log is free: writing the records that waited");
    return true;
}

/* Writes the lines, and gives how many bytes of them stay written. A failure leaves whole lines only: a part of one is
 * taken back, and where that cannot be done, it is finished however long that takes. */
static size_t send_lines(AuditLog *log, Text lines)
{
    size_t sent = 0;
    for (int64_t progress_ms = clock_steady_ms(); sent < lines.length && !log->must_end;) {
        size_t more = output_write(&log->output, text_from(lines, sent));
        int cause = errno ? errno : EIO;
        sent += more;
        if (more)
            progress_ms = clock_steady_ms();
        if (more || (cause == EAGAIN && clock_steady_ms() - progress_ms < PATIENCE_MS))
            continue;
        set_stalled(log, cause);
        const char *line_end = memrchr(lines.data, '\n', sent);
        size_t whole = line_end ? (size_t)(line_end - lines.data) + 1 : 0;
        if (whole == sent || output_take_back(&log->output, sent - whole))
            return whole;
        usleep(RETRY_MS * 1000);
    }
    return sent;
}

static void note_new_file(AuditLog *log)
{
    log->must_name_key = true;
    backlog_forget_orders(log->backlog);
    backlog_add_event(log->backlog, &(LogEvent){.kind = EVENT_REOPEN});
}

static Seal next_seal(const AuditLog *log)
{
    return log->output.size == 0 ? SEAL_OPENS_FILE : log->must_name_key ? SEAL_NAMES_KEY : SEAL_PLAIN;
}

typedef enum { BATCH_WRITTEN, BATCH_NONE, BATCH_FAILED } BatchResult;

static BatchResult write_batch(AuditLog *log)
{
    const QueuedRecord *entries[BATCH_RECORDS];
    size_t count = backlog_peek(log->backlog, entries, BATCH_RECORDS);
    if (!count)
        return BATCH_NONE;
    if (output_was_cut(&log->output))
        note_new_file(log);
    struct {
        ChainHead head;
        size_t end;
    } after[BATCH_RECORDS];
    ChainHead head = log->head;
    buffer_clear(&log->lines);
    for (size_t at = 0; at < count; at++) {
        buffer_clear(&log->body);
        entry_encode(entries[at], &log->body);
        chain_seal(log->signer, &head, buffer_text(&log->body), at == 0 ? next_seal(log) : SEAL_PLAIN, &log->lines);
        if (log->body.failed || log->lines.failed) {
            set_stalled(log, ENOMEM);
            return BATCH_FAILED;
        }
        after[at].head = head;
        after[at].end = log->lines.length;
    }
    size_t sent = send_lines(log, buffer_text(&log->lines)), written = 0;
    while (written < count && after[written].end <= sent)
        written++;
    if (written) {
        publish_head(log, after[written - 1].head);
        backlog_pop(log->backlog, written);
        log->must_name_key = false;
        if (!log->next_sync_ms)
            log->next_sync_ms = clock_steady_ms() + SYNC_MS;
    }
    if (written < count)
        return BATCH_FAILED;
    set_stalled(log, 0);
    return BATCH_WRITTEN;
}

/* One round of the writer's work. False if it should pause before the next. */
static bool work(AuditLog *log)
{
    uint64_t flushes = log->flushes_asked;
    bool is_flushing = flushes != log->flushes_done, wants_reopen = atomic_exchange(&log->wants_reopen, false);
    int64_t start_ms = clock_steady_ms();
    bool has_all_repeats = true;
    if (is_flushing || wants_reopen || start_ms >= log->next_fold_ms) {
        has_all_repeats = backlog_queue_repeats(log->backlog);
        log->next_fold_ms = start_ms + log->options.fold_period_ms;
    }
    BatchResult result;
    do
        result = write_batch(log);
    while (result == BATCH_WRITTEN && clock_steady_ms() - start_ms < ROUND_MS);

    bool has_switched = wants_reopen && output_was_moved(&log->output, log->options.path) && switch_file(log, false);
    if (has_switched)
        note_new_file(log);
    bool is_flushed = is_flushing && has_all_repeats && result == BATCH_NONE && !has_switched;
    if (is_flushed || clock_steady_ms() >= log->next_sync_ms)
        sync_now(log);
    if (is_flushed)
        log->flushes_done = flushes;
    return result != BATCH_FAILED;
}

static void *run_writer(void *argument)
{
    AuditLog *log = argument;
    while (!log->must_end) {
        bool is_well = log->is_started && attach(log) && work(log);
        int64_t until_ms = log->next_fold_ms;
        if (!is_well)
            until_ms = clock_steady_ms() + RETRY_MS;
        else if (log->flushes_asked != log->flushes_done)
            continue;
        else if (log->next_sync_ms && log->next_sync_ms < until_ms)
            until_ms = log->next_sync_ms;
        backlog_wait(log->backlog, is_well, until_ms);
    }
    return NULL;
}

static void free_log(AuditLog *log)
{
    output_close(&log->output);
    backlog_free(log->backlog);
    signer_free(log->signer);
    buffer_free(&log->body);
    buffer_free(&log->lines);
    pthread_mutex_destroy(&log->head_lock);
    free((char *)log->options.path);
    free(log);
}

static bool start_writer(AuditLog *log, Buffer *error)
{
    log->began_on_file = log->output.is_file;
    log->is_waiting = !log->output.is_locked;
    if (log->is_waiting && !log->options.takes_over) {
        buffer_printf(error, "the audit log %s is in use by another lockgate; give each instance a file of its own",
                      log->options.path);
        return false;
    }
    if (log->is_waiting)
        say(log, "the audit log %s is still in use: records wait in memory until the other process has stopped",
            log->options.path);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&log->thread, NULL, run_writer, log);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause)
        buffer_printf(error, "cannot start the audit log's thread: %s", strerror(cause));
    return cause == 0;
}

AuditLog *audit_log_open(const AuditOptions *options, Buffer *error)
{
    AuditLog *log = ALLOC(AuditLog);
    Text path = text_of(options->path);
    bool is_standard_output = !options->path || text_is(path, "-") || text_is(path, "/dev/stdout");
    log->options = *options;
    log->options.path = is_standard_output ? NULL : alloc_string(options->path);
    log->options.fold_period_ms = options->fold_period_ms ? options->fold_period_ms : DEFAULT_FOLD_PERIOD_MS;
    log->backlog = backlog_new(options->queue_limit ? options->queue_limit : DEFAULT_QUEUE_LIMIT);
    log->next_fold_ms = clock_steady_ms() + log->options.fold_period_ms;
    log->head = chain_origin();
    log->output.fd = -1;
    pthread_mutex_init(&log->head_lock, NULL);
    log->signer = signer_new(options->key_path, error);
    if (log->signer && output_open(&log->output, log->options.path, error) && start_writer(log, error))
        return log;
    free_log(log);
    return NULL;
}

FindingSink *audit_log_new_sink(AuditLog *log)
{
    return backlog_new_sink(log->backlog);
}

void audit_log_started(AuditLog *log, const char *rules_digest)
{
    backlog_add_event(log->backlog, &(LogEvent){.kind = EVENT_START, .rules_digest = rules_digest});
    log->is_started = true;
    backlog_wake(log->backlog);
}

void audit_log_reloaded(AuditLog *log, const char *rules_digest, const char *fault)
{
    LogEvent event = {.kind = EVENT_RELOAD, .has_failed = fault != NULL, .rules_digest = rules_digest, .detail = fault};
    backlog_add_event(log->backlog, &event);
}

void audit_log_reopen(AuditLog *log)
{
    log->wants_reopen = true;
    backlog_wake(log->backlog);
}

/* If it `is_patient`, the time starts again with each record that is written. */
static bool flush_within(AuditLog *log, uint32_t timeout_ms, bool is_patient)
{
    uint64_t ticket = ++log->flushes_asked, written = audit_log_status(log).written;
    backlog_wake(log->backlog);
    for (int64_t start_ms = clock_steady_ms(); log->flushes_done < ticket; usleep(1000)) {
        uint64_t written_before = written;
        written = audit_log_status(log).written;
        if (is_patient && written != written_before)
            start_ms = clock_steady_ms();
        if (clock_steady_ms() - start_ms >= timeout_ms)
            return false;
    }
    return true;
}

/* The stop record comes after the last repeats and the count of what was dropped. A stream could trickle for hours. */
static bool write_last_records(AuditLog *log, uint32_t timeout_ms)
{
    if (!flush_within(log, timeout_ms, log->began_on_file))
        return false;
    backlog_add_event(log->backlog, &(LogEvent){.kind = EVENT_STOP});
    return flush_within(log, timeout_ms, false);
}

bool audit_log_close(AuditLog *log, uint32_t timeout_ms)
{
    if (!log)
        return true;
    bool is_whole = !log->is_started || write_last_records(log, timeout_ms);
    log->must_end = true;
    backlog_wake(log->backlog);
    int64_t until_ms = clock_wall_ms() + FAREWELL_MS;
    const struct timespec until = {.tv_sec = until_ms / 1000, .tv_nsec = until_ms % 1000 * 1000000};
    bool has_ended =
        (is_whole ? pthread_join(log->thread, NULL) : pthread_timedjoin_np(log->thread, NULL, &until)) == 0;
    if (!is_whole)
        backlog_queue_repeats(log->backlog);
    AuditStatus status = audit_log_status(log);
    /* A writer that hangs may hang on standard error, and then so would this thread. It keeps its memory, too. */
    if (!has_ended)
        return false;
    if (!is_whole)
        say(log, "the audit log is incomplete: %" PRIu64 " records could not be written",
            status.queued + status.dropped);
    if (status.written)
        say(log, "the audit chain ends at seq %" PRIu64 " with hash %s", status.seq, status.head);
    free_log(log);
    return is_whole;
}

AuditStatus audit_log_status(AuditLog *log)
{
    AuditStatus status = {.is_waiting = log->is_waiting};
    backlog_status(log->backlog, &status);
    pthread_mutex_lock(&log->head_lock);
    status.seq = log->head.seq;
    memcpy(status.head, log->head.hash, sizeof status.head);
    pthread_mutex_unlock(&log->head_lock);
    return status;
}

void audit_log_visit_counts(AuditLog *log, void (*visit)(void *context, const AuditCount *count), void *context)
{
    Buffer counts = {0};
    backlog_counts(log->backlog, &counts);
    FOR_EACH (count, BUFFER_ITEMS(&counts, AuditCount), BUFFER_COUNT(&counts, AuditCount))
        visit(context, count);
    buffer_free(&counts);
}
