#include "audit/log.h"

#include "audit/backlog.h"
#include "audit/chain_file.h"
#include "audit/clock.h"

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
    ROUND_MS = 100,    /* the writer looks at its requests at least this often */
    SYNC_MS = 500,     /* from a write to its fdatasync() */
    RETRY_MS = 50,     /* after a failure, and during a long wait for another process */
    TURN_RETRY_MS = 1, /* while another process has its turn */
    YIELD_MS = 3,      /* after a round of nothing but writing, so that another process gets a turn */
    PATIENCE_MS =
        1000, /* a stream that takes nothing for this long is failing, and a turn that does not come is a wait */
    FAREWELL_MS = 500, /* for the writer to end, once it is told to */
};

struct AuditLog {
    AuditOptions options; /* owns `path` */
    Backlog *backlog;
    pthread_t thread;
    bool began_on_file;
    atomic_bool is_started, wants_reopen, must_end, is_waiting;
    _Atomic uint64_t flushes_asked, flushes_done;
    pthread_mutex_t head_lock;
    ChainHead head; /* the writer's copy of the file's, under the lock */

    /* The writer's own. */
    ChainFile file;
    bool is_stalled;
    int64_t waiting_since_ms;           /* for a turn; 0 if the last one came */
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
    if (log->next_sync_ms && !output_sync(&log->file.output))
        say(log, "the newest audit records may not be on disk: %s", strerror(errno));
    log->next_sync_ms = 0;
}

static void record_news(AuditLog *log, TurnNews *news)
{
    if (news->complaint.length)
        say(log, "%s", buffer_string(&news->complaint));
    if (news->torn.length)
        backlog_add_event(log->backlog, &(LogEvent){.kind = EVENT_TORN,
                                                    .detail = "The file ended in an incomplete line.",
                                                    .fragment = buffer_text(&news->torn)});
    if (news->is_new_file) {
        backlog_forget_orders(log->backlog);
        backlog_add_event(log->backlog, &(LogEvent){.kind = EVENT_REOPEN});
    }
    buffer_free(&news->complaint);
    buffer_free(&news->torn);
}

static void note_waiting(AuditLog *log, bool has_turn)
{
    if (has_turn)
        log->waiting_since_ms = 0;
    else if (!log->waiting_since_ms)
        log->waiting_since_ms = clock_steady_ms();
    bool is_waiting = !has_turn && clock_steady_ms() - log->waiting_since_ms >= PATIENCE_MS;
    if (atomic_exchange(&log->is_waiting, is_waiting) == is_waiting)
        return;
    if (is_waiting)
        say(log, "another process holds the audit log %s: records wait in memory until it lets go", log->options.path);
    else
        say(log, "the audit log is free: writing the records that waited");
}

/* Writes the lines, and gives how many bytes of them stay written. A failure leaves whole lines only: a part of one is
 * taken back, and where that cannot be done, it is finished however long that takes. */
static size_t send_lines(AuditLog *log, Text lines)
{
    size_t sent = 0;
    for (int64_t progress_ms = clock_steady_ms(); sent < lines.length && !log->must_end;) {
        size_t more = output_write(&log->file.output, text_from(lines, sent));
        int cause = errno ? errno : EIO;
        sent += more;
        if (more)
            progress_ms = clock_steady_ms();
        if (more || (cause == EAGAIN && clock_steady_ms() - progress_ms < PATIENCE_MS))
            continue;
        set_stalled(log, cause);
        size_t whole = sent - text_last_line(text_slice(lines, 0, sent)).length;
        if (whole == sent || output_take_back(&log->file.output, sent - whole))
            return whole;
        usleep(RETRY_MS * 1000);
    }
    return sent;
}

typedef enum { BATCH_WRITTEN, BATCH_NONE, BATCH_NO_TURN, BATCH_FAILED } BatchResult;

/* Within a turn. */
static BatchResult write_batch(AuditLog *log)
{
    const QueuedRecord *entries[BATCH_RECORDS];
    size_t count = backlog_peek(log->backlog, entries, BATCH_RECORDS);
    if (!count)
        return BATCH_NONE;
    struct {
        ChainHead head;
        size_t end;
    } after[BATCH_RECORDS];
    ChainHead head = log->file.head;
    buffer_clear(&log->lines);
    for (size_t at = 0; at < count; at++) {
        buffer_clear(&log->body);
        entry_encode(entries[at], &log->body);
        Seal seal = at == 0 ? chain_file_next_seal(&log->file) : SEAL_PLAIN;
        if (seal != SEAL_PLAIN)
            encode_process(&log->body);
        chain_seal(log->file.signer, &head, buffer_text(&log->body), seal, &log->lines);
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
        chain_file_advance(&log->file, after[written - 1].head);
        publish_head(log, log->file.head);
        backlog_pop(log->backlog, written);
        if (!log->next_sync_ms)
            log->next_sync_ms = clock_steady_ms() + SYNC_MS;
    }
    if (written < count)
        return BATCH_FAILED;
    set_stalled(log, 0);
    return BATCH_WRITTEN;
}

static BatchResult take_turn_and_write(AuditLog *log, bool reopens)
{
    /* An idle process follows a rotation too, since after the next one it could not find the way. */
    if (!reopens && !backlog_has_records(log->backlog) && !output_was_moved(&log->file.output, log->options.path))
        return BATCH_NONE;
    TurnNews news = {0};
    bool has_turn = chain_file_take_turn(&log->file, &news);
    if (has_turn && reopens)
        chain_file_reopen(&log->file, &news);
    else if (reopens)
        log->wants_reopen = true;
    record_news(log, &news);
    if (news.fault) {
        set_stalled(log, news.fault);
        return BATCH_FAILED;
    }
    note_waiting(log, has_turn);
    if (!has_turn)
        return BATCH_NO_TURN;
    BatchResult result = write_batch(log);
    chain_file_end_turn(&log->file);
    return result;
}

/* One round of the writer's work. Gives how its last batch went. */
static BatchResult work(AuditLog *log)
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
        result = take_turn_and_write(log, false);
    while (result == BATCH_WRITTEN && clock_steady_ms() - start_ms < ROUND_MS);

    if (wants_reopen)
        result = take_turn_and_write(log, true);
    bool is_flushed = is_flushing && has_all_repeats && result == BATCH_NONE;
    if (is_flushed || clock_steady_ms() >= log->next_sync_ms)
        sync_now(log);
    if (is_flushed)
        log->flushes_done = flushes;
    return result;
}

static void pause_for(AuditLog *log, int64_t milliseconds)
{
    backlog_wait(log->backlog, false, clock_steady_ms() + milliseconds);
}

static void wait_for_work(AuditLog *log)
{
    bool is_sync_next = log->next_sync_ms && log->next_sync_ms < log->next_fold_ms;
    if (log->flushes_asked == log->flushes_done)
        backlog_wait(log->backlog, true, is_sync_next ? log->next_sync_ms : log->next_fold_ms);
}

static void *run_writer(void *argument)
{
    AuditLog *log = argument;
    while (!log->must_end && !log->is_started)
        pause_for(log, RETRY_MS);
    while (!log->must_end) {
        switch (work(log)) {
        case BATCH_NONE:
            wait_for_work(log);
            break;
        case BATCH_WRITTEN:
            pause_for(log, YIELD_MS);
            break;
        case BATCH_NO_TURN:
            pause_for(log, log->is_waiting ? RETRY_MS : TURN_RETRY_MS);
            break;
        case BATCH_FAILED:
            pause_for(log, RETRY_MS);
            break;
        }
    }
    return NULL;
}

static void free_log(AuditLog *log)
{
    chain_file_close(&log->file);
    backlog_free(log->backlog);
    buffer_free(&log->body);
    buffer_free(&log->lines);
    pthread_mutex_destroy(&log->head_lock);
    free((char *)log->options.path);
    free(log);
}

static bool start_writer(AuditLog *log, Buffer *error)
{
    log->began_on_file = log->file.output.is_file;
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
    pthread_mutex_init(&log->head_lock, NULL);
    if (chain_file_open(&log->file, log->options.path, options->key_path, options->takes_over, error) &&
        start_writer(log, error))
        return log;
    free_log(log);
    return NULL;
}

FindingSink *audit_log_new_sink(AuditLog *log)
{
    return backlog_new_sink(log->backlog);
}

void audit_log_started(AuditLog *log, const char *rules_digest, Text rules)
{
    backlog_add_event(log->backlog, &(LogEvent){.kind = EVENT_START, .rules_digest = rules_digest, .rules = rules});
    log->is_started = true;
    backlog_wake(log->backlog);
}

void audit_log_reloaded(AuditLog *log, const char *rules_digest, Text rules, const char *fault)
{
    LogEvent event = {.kind = EVENT_RELOAD,
                      .has_failed = fault != NULL,
                      .rules_digest = rules_digest,
                      .rules = rules,
                      .detail = fault};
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
