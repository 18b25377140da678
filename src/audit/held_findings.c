#include "audit/held_findings.h"

#include "audit/encode.h"

#include <stdlib.h>

enum { MOST_BYTES = 8 << 20 };

typedef struct {
    Finding *finding;
    size_t size;
    uint64_t serial;
    uint64_t unlisted; /* how many came after it, and found no room */
} Held;

static Held *last_of(const HeldFindings *held)
{
    return held->items.length ? BUFFER_ITEMS(&held->items, Held) + BUFFER_COUNT(&held->items, Held) - 1 : NULL;
}

void held_findings_add(HeldFindings *held, const Finding *finding, uint64_t serial)
{
    Held *last = last_of(held);
    if (last && held->size >= MOST_BYTES) {
        last->unlisted++;
        return;
    }
    Held item = {.serial = serial};
    item.finding = finding_copy(finding, &item.size);
    size_t length = held->items.length;
    BUFFER_PUSH(&held->items, item);
    if (held->items.length == length)
        free(item.finding);
    else
        held->size += item.size;
}

void held_findings_drop_from(HeldFindings *held, uint64_t serial)
{
    for (Held *last = NULL; (last = last_of(held)) && last->serial >= serial; held->items.length -= sizeof *last) {
        held->size -= last->size;
        free(last->finding);
    }
    if (!held->items.length)
        buffer_free(&held->items);
}

static void record_unlisted(const Held *item, FindingSink *sink)
{
    Buffer detail = {0};
    buffer_printf(&detail, "the transaction was too large: up to %llu more of its writes have no record",
                  (unsigned long long)item->unlisted);
    const Finding *last = item->finding;
    sink->record(sink, 0,
                 &(Finding){.rule = last->rule,
                            .action = last->action,
                            .session = last->session,
                            .backend_pid = last->backend_pid,
                            .user = last->user,
                            .database = last->database,
                            .application = last->application,
                            .client = last->client,
                            .detail = buffer_string(&detail)});
    buffer_free(&detail);
}

void held_findings_record(const HeldFindings *held, FindingSink *sink)
{
    FOR_EACH (item, BUFFER_ITEMS(&held->items, Held), BUFFER_COUNT(&held->items, Held)) {
        sink->record(sink, 0, item->finding);
        if (item->unlisted)
            record_unlisted(item, sink);
    }
}
