#include "audit/backlog.h"

#include "audit/clock.h"
#include "audit/shares.h"
#include "audit/tally.h"
#include "base/hash.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

enum {
    SINK_SLOT_BITS = 14,
    SINK_SLOTS = 1 << SINK_SLOT_BITS,
    SINK_KEYS = SINK_SLOTS / 2,
    FOLDED_BYTES = 16 << 20, /* shared out among the sinks */
    LEAST_SINK_BYTES = 1 << 20,
    ORDER_SLOT_BITS = 19,
    ORDER_SLOTS = 1 << ORDER_SLOT_BITS,
    ORDER_KEYS = ORDER_SLOTS / 2,
};

/* One finding, shared by the sinks that know its key and the entries that will write it. */
typedef struct {
    uint64_t key;
    Finding *finding;
    size_t size;
    ShareOwner owner;
    uint64_t *counter; /* NULL for a lock order */
    uint64_t pending;  /* times it was found, and not yet queued */
    bool was_queued;
    unsigned sinks, entries;
    UT_hash_handle hh;
} Fold;

struct QueuedRecord {
    Fold *fold; /* NULL: an event, already in `body` */
    Buffer body;
    int64_t time_ms;
    uint64_t count;
    bool is_repeat;
    QueuedRecord *prev, *next;
};

/* The sink's thread alone writes `key` and `fold` (under the lock) and `count` (without it). */
typedef struct {
    uint64_t key;
    _Atomic uint64_t count;
    uint64_t collected;
    Fold *fold;
} SinkSlot;

typedef struct ThreadSink {
    FindingSink interface;
    Backlog *backlog;
    struct ThreadSink *next;
    size_t key_count, bytes;
    SinkSlot *used[SINK_KEYS];
    SinkSlot slots[SINK_SLOTS];
} ThreadSink;

struct Backlog {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_woken;
    ThreadSink *sinks;
    size_t sink_count;
    Fold *folds;
    FindingTally tally;
    QueuedRecord *queue;
    size_t queue_bytes, queue_limit;
    QueueShares shares;
    uint64_t queued, written, dropped;
    uint64_t unreported_records, unreported_findings; /* dropped, and not yet on record */
    atomic_bool is_stalled, is_dropping;
    uint64_t *orders; /* the keys of the lock orders written, open-addressed; NULL while there is none */
    size_t order_count;
};

static size_t first_slot(uint64_t key, unsigned bits)
{
    return (size_t)((key * 0x9e3779b97f4a7c15U) >> (64 - bits));
}

static void clear_orders(Backlog *backlog)
{
    free(backlog->orders);
    backlog->orders = NULL;
    backlog->order_count = 0;
}

/* Where this key is, or belongs. */
static uint64_t *order_slot(Backlog *backlog, uint64_t key)
{
    if (backlog->order_count == ORDER_KEYS)
        clear_orders(backlog);
    /* calloc() leaves the pages untouched until they are used. */
    if (!backlog->orders && !(backlog->orders = calloc(ORDER_SLOTS, sizeof *backlog->orders)))
        return NULL;
    size_t at = first_slot(key, ORDER_SLOT_BITS);
    while (backlog->orders[at] && backlog->orders[at] != key)
        at = (at + 1) % ORDER_SLOTS;
    return &backlog->orders[at];
}

static void free_if_unused(Fold *fold)
{
    if (fold->sinks || fold->entries)
        return;
    free(fold->finding);
    free(fold);
}

static size_t entry_size(const QueuedRecord *entry)
{
    return sizeof *entry + (entry->fold ? entry->fold->size : entry->body.capacity);
}

static void enqueue(Backlog *backlog, QueuedRecord value, bool goes_first)
{
    QueuedRecord *entry = ALLOC(QueuedRecord);
    *entry = value;
    if (goes_first)
        DL_PREPEND(backlog->queue, entry);
    else
        DL_APPEND(backlog->queue, entry);
    backlog->queue_bytes += entry_size(entry);
    if (entry->fold)
        shares_take(&backlog->shares, &entry->fold->owner, entry_size(entry));
    if (backlog->queued++ == 0)
        pthread_cond_signal(&backlog->changed);
}

static void enqueue_event(Backlog *backlog, const LogEvent *event)
{
    QueuedRecord entry = {0};
    encode_event(event, clock_wall_ms(), &entry.body);
    if (entry.body.failed)
        buffer_free(&entry.body);
    else
        enqueue(backlog, entry, event->kind == EVENT_REOPEN);
}

static bool has_room_for(const Backlog *backlog, const Fold *fold)
{
    if (backlog->queue_bytes + fold->size > backlog->queue_limit)
        return !backlog->queue;
    return shares_allow(&backlog->shares, &fold->owner, backlog->queue_limit - backlog->queue_bytes);
}

/* False if there is no room. Then the count stays pending. */
static bool queue_pending(Backlog *backlog, Fold *fold)
{
    bool is_order = !fold->counter;
    uint64_t *order = is_order && fold->key && fold->pending ? order_slot(backlog, fold->key) : NULL;
    if (order && *order)
        fold->pending = 0;
    if (!fold->pending)
        return true;
    if (!has_room_for(backlog, fold))
        return false;
    if (order) {
        *order = fold->key;
        backlog->order_count++;
    }
    fold->entries++;
    enqueue(backlog,
            (QueuedRecord){.fold = fold,
                           .time_ms = clock_wall_ms(),
                           .count = is_order ? 1 : fold->pending,
                           .is_repeat = fold->was_queued || fold->pending > 1},
            false);
    fold->was_queued = true;
    fold->pending = 0;
    return true;
}

/* For a fold that no sink knows: this is its last chance. */
static void retire(Backlog *backlog, Fold *fold)
{
    if (!queue_pending(backlog, fold)) {
        backlog->dropped++;
        backlog->unreported_records++;
        backlog->unreported_findings += fold->counter ? fold->pending : 0;
        backlog->is_dropping = true;
    }
    free_if_unused(fold);
}

static void add_sightings(Fold *fold, uint64_t count)
{
    fold->pending += count;
    if (fold->counter)
        *fold->counter += count;
}

static void collect(ThreadSink *sink)
{
    FOR_EACH (slot, sink->used, sink->key_count) {
        uint64_t count = atomic_load_explicit(&(*slot)->count, memory_order_relaxed);
        if (count != (*slot)->collected)
            add_sightings((*slot)->fold, count - (*slot)->collected);
        (*slot)->collected = count;
    }
}

static void collect_all(Backlog *backlog)
{
    for (ThreadSink *sink = backlog->sinks; sink; sink = sink->next)
        collect(sink);
}

static void empty_sink(ThreadSink *sink)
{
    collect(sink);
    FOR_EACH (slot, sink->used, sink->key_count) {
        Fold *fold = (*slot)->fold;
        **slot = (SinkSlot){0};
        if (--fold->sinks == 0 && sink->backlog->folds) {
            HASH_DEL(sink->backlog->folds, fold);
            retire(sink->backlog, fold);
        }
    }
    sink->key_count = sink->bytes = 0;
}

/* Where this key is, or belongs. */
static SinkSlot *find_slot(ThreadSink *sink, uint64_t key)
{
    size_t at = first_slot(key, SINK_SLOT_BITS);
    while (sink->slots[at].key != key && sink->slots[at].key)
        at = (at + 1) % SINK_SLOTS;
    return &sink->slots[at];
}

static bool sink_repeat(FindingSink *interface, uint64_t key)
{
    SinkSlot *slot = find_slot((ThreadSink *)interface, key);
    if (!slot->key)
        return false;
    uint64_t count = atomic_load_explicit(&slot->count, memory_order_relaxed);
    atomic_store_explicit(&slot->count, count + 1, memory_order_relaxed);
    return true;
}

/* Teaches the sink a key. Gives the fold that stands for it: `fresh`, unless another thread was first. */
static Fold *learn_key(ThreadSink *sink, Fold *fresh)
{
    Backlog *backlog = sink->backlog;
    if (sink->key_count == SINK_KEYS ||
        (sink->bytes > LEAST_SINK_BYTES && sink->bytes > FOLDED_BYTES / backlog->sink_count))
        empty_sink(sink);
    Fold *fold;
    HASH_FIND(hh, backlog->folds, &fresh->key, sizeof fresh->key, fold);
    if (fold) {
        free_if_unused(fresh);
    } else {
        fold = fresh;
        HASH_ADD(hh, backlog->folds, key, sizeof fold->key, fold);
    }
    SinkSlot *slot = find_slot(sink, fold->key);
    slot->key = fold->key;
    slot->fold = fold;
    fold->sinks++;
    sink->used[sink->key_count++] = slot;
    sink->bytes += fold->size;
    return fold;
}

/* The same for findings whose records of repeats would be the same. Never 0. */
static uint64_t key_of_contents(const Finding *finding)
{
    Buffer body = {0};
    encode_finding(finding, 0, 1, true, &body);
    uint64_t key = hash_text(0, buffer_text(&body)) | 1;
    buffer_free(&body);
    return key;
}

static void sink_record(FindingSink *interface, uint64_t key, const Finding *finding)
{
    if (sink_repeat(interface, key))
        return;
    ThreadSink *sink = (ThreadSink *)interface;
    Backlog *backlog = sink->backlog;
    Fold *fold = ALLOC(Fold);
    fold->key = key;
    fold->owner = shares_owner_of(finding);
    fold->finding = finding_copy(finding, &fold->size);
    fold->size += sizeof *fold;

    pthread_mutex_lock(&backlog->lock);
    /* A refusal that finds no room is counted with its like, so a client that retries in a loop loses nothing. */
    if (!key && !has_room_for(backlog, fold)) {
        pthread_mutex_unlock(&backlog->lock);
        sink_record(interface, key_of_contents(fold->finding), finding);
        free_if_unused(fold);
        return;
    }
    if (finding->rule != RULE_ORDER_SEEN)
        fold->counter = tally_counter(&backlog->tally, fold->finding);
    if (key)
        fold = learn_key(sink, fold);
    add_sightings(fold, 1);
    if (!key)
        retire(backlog, fold);
    else if (!fold->was_queued)
        queue_pending(backlog, fold);
    pthread_mutex_unlock(&backlog->lock);
}

static bool is_failing(const Backlog *backlog)
{
    return backlog->is_stalled || backlog->is_dropping;
}

static bool sink_is_failing(FindingSink *interface)
{
    return is_failing(((ThreadSink *)interface)->backlog);
}

Backlog *backlog_new(size_t queue_limit)
{
    Backlog *backlog = ALLOC(Backlog);
    pthread_mutex_init(&backlog->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&backlog->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    backlog->queue_limit = queue_limit;
    return backlog;
}

void backlog_free(Backlog *backlog)
{
    ThreadSink *sink, *next;
    LL_FOREACH_SAFE (backlog->sinks, sink, next) {
        empty_sink(sink);
        free(sink);
    }
    backlog_pop(backlog, backlog->queued);
    assert(!backlog->folds && !backlog->queue_bytes && !backlog->shares.by_key);
    tally_free(&backlog->tally);
    clear_orders(backlog);
    pthread_cond_destroy(&backlog->changed);
    pthread_mutex_destroy(&backlog->lock);
    free(backlog);
}

FindingSink *backlog_new_sink(Backlog *backlog)
{
    ThreadSink *sink = ALLOC(ThreadSink);
    sink->interface = (FindingSink){.repeat = sink_repeat, .record = sink_record, .is_failing = sink_is_failing};
    sink->backlog = backlog;
    pthread_mutex_lock(&backlog->lock);
    LL_PREPEND(backlog->sinks, sink);
    backlog->sink_count++;
    pthread_mutex_unlock(&backlog->lock);
    return &sink->interface;
}

void backlog_add_event(Backlog *backlog, const LogEvent *event)
{
    pthread_mutex_lock(&backlog->lock);
    enqueue_event(backlog, event);
    pthread_mutex_unlock(&backlog->lock);
}

bool backlog_queue_repeats(Backlog *backlog)
{
    bool has_room = true;
    pthread_mutex_lock(&backlog->lock);
    collect_all(backlog);
    for (Fold *fold = backlog->folds; fold; fold = fold->hh.next)
        has_room &= queue_pending(backlog, fold);
    pthread_mutex_unlock(&backlog->lock);
    return has_room;
}

void backlog_forget_orders(Backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    clear_orders(backlog);
    pthread_mutex_unlock(&backlog->lock);
}

static bool has_records(const Backlog *backlog)
{
    return backlog->queue || backlog->unreported_records;
}

bool backlog_has_records(Backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    bool has_some = has_records(backlog);
    pthread_mutex_unlock(&backlog->lock);
    return has_some;
}

void backlog_wait(Backlog *backlog, bool wants_entries, int64_t until_ms)
{
    const struct timespec until = {.tv_sec = until_ms / 1000, .tv_nsec = until_ms % 1000 * 1000000};
    pthread_mutex_lock(&backlog->lock);
    while (!backlog->is_woken && !(wants_entries && has_records(backlog)) &&
           pthread_cond_timedwait(&backlog->changed, &backlog->lock, &until) == 0) {
    }
    backlog->is_woken = false;
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_wake(Backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    backlog->is_woken = true;
    pthread_cond_signal(&backlog->changed);
    pthread_mutex_unlock(&backlog->lock);
}

static void report_drops(Backlog *backlog)
{
    Buffer detail = {0};
    buffer_printf(&detail, "%llu records, of %llu findings, were lost while the log could not be written fast enough.",
                  (unsigned long long)backlog->unreported_records, (unsigned long long)backlog->unreported_findings);
    enqueue_event(
        backlog,
        &(LogEvent){.kind = EVENT_DROPPED, .count = backlog->unreported_records, .detail = buffer_string(&detail)});
    buffer_free(&detail);
    backlog->unreported_records = backlog->unreported_findings = 0;
    backlog->is_dropping = false;
}

size_t backlog_peek(Backlog *backlog, const QueuedRecord **entries, size_t limit)
{
    size_t count = 0;
    pthread_mutex_lock(&backlog->lock);
    /* Nothing is dropped while less than a third of the queue is taken, so the flood is over. */
    if (backlog->unreported_records && backlog->queue_bytes <= backlog->queue_limit / 4)
        report_drops(backlog);
    for (const QueuedRecord *entry = backlog->queue; entry && count < limit; entry = entry->next)
        entries[count++] = entry;
    pthread_mutex_unlock(&backlog->lock);
    return count;
}

void backlog_pop(Backlog *backlog, size_t count)
{
    pthread_mutex_lock(&backlog->lock);
    for (; count > 0; count--) {
        QueuedRecord *entry = backlog->queue;
        assert(entry);
        DL_DELETE(backlog->queue, entry);
        backlog->queue_bytes -= entry_size(entry);
        backlog->queued--;
        backlog->written++;
        if (entry->fold) {
            shares_give_back(&backlog->shares, &entry->fold->owner, entry_size(entry));
            entry->fold->entries--;
            free_if_unused(entry->fold);
        }
        buffer_free(&entry->body);
        free(entry);
    }
    pthread_mutex_unlock(&backlog->lock);
}

void entry_encode(const QueuedRecord *entry, Buffer *out)
{
    if (entry->fold)
        encode_finding(entry->fold->finding, entry->time_ms, entry->count, entry->is_repeat, out);
    else
        buffer_append_text(out, buffer_text(&entry->body));
}

void backlog_set_stalled(Backlog *backlog, bool is_stalled)
{
    backlog->is_stalled = is_stalled;
}

void backlog_status(Backlog *backlog, AuditStatus *status)
{
    pthread_mutex_lock(&backlog->lock);
    status->written = backlog->written;
    status->dropped = backlog->dropped;
    status->queued = backlog->queued;
    status->is_failing = is_failing(backlog);
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_counts(Backlog *backlog, Buffer *counts)
{
    pthread_mutex_lock(&backlog->lock);
    collect_all(backlog);
    tally_list(&backlog->tally, counts);
    pthread_mutex_unlock(&backlog->lock);
}
