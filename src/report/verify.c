#include "report/verify.h"

#include "base/arena.h"
#include "base/hash.h"
#include "base/printable.h"
#include "base/utf8.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { MOST_TOLD = 50, RULE_PLACE = 96 }; /* `rule` stands within so many bytes of a record's start */

/* A member of a set of records, by hash. */
typedef struct KnownRecord {
    ChainHead head;
    UT_hash_handle hh;
} KnownRecord;

typedef struct {
    const char *file;
    uint64_t number;
} LinePlace;

struct Verifier {
    VerifyOptions options;
    Buffer *out;
    Signer **signers; /* the plain one, then one for each key */
    Signer *signer;   /* NULL if the key is not at hand, or not known yet */
    bool is_key_named;
    VerifyResult result;
    ChainHead stray;         /* the last record, if it was out of order */
    KnownRecord *beginnings; /* the first record of each chain */
    KnownRecord *ends;       /* the last record before each change of chain */
    Arena arena;
    LinePlace last;
    uint64_t notes, unreadable_lines; /* the latter since the last record */
    bool has_stopped, has_seen_head;
};

typedef enum { TELL_NOTE, TELL_FAULT } Severity;

PRINTF_LIKE(4, 5) static void tell(Verifier *verifier, Severity severity, LinePlace place, const char *format, ...)
{
    uint64_t *count = severity == TELL_FAULT ? &verifier->result.faults : &verifier->notes;
    if (++*count > MOST_TOLD || (severity == TELL_NOTE && verifier->options.is_lenient))
        return;
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (place.file) {
        printable_append(verifier->out, text_of(place.file), PRINT_TERMINAL);
        buffer_printf(verifier->out, ":%" PRIu64 ": ", place.number);
    }
    buffer_printf(verifier->out, "%s%s\n", severity == TELL_NOTE ? "note: " : "", message);
}

static void free_verifier(Verifier *verifier)
{
    FOR_EACH (signer, verifier->signers, verifier->options.key_count + 1)
        signer_free(*signer);
    free(verifier->signers);
    HASH_CLEAR(hh, verifier->beginnings);
    HASH_CLEAR(hh, verifier->ends);
    arena_free(&verifier->arena);
    free(verifier);
}

Verifier *verifier_new(const VerifyOptions *options, Buffer *out)
{
    Verifier *verifier = ALLOC(Verifier);
    verifier->options = *options;
    verifier->out = out;
    verifier->result.has_key = options->key_count > 0;
    verifier->signers = alloc_zeroed((options->key_count + 1) * sizeof(Signer *));
    for (size_t at = 0; at <= options->key_count; at++)
        if (!(verifier->signers[at] = signer_new(at ? options->key_paths[at - 1] : NULL, out))) {
            free_verifier(verifier);
            return NULL;
        }
    return verifier;
}

static void take_up_key(Verifier *verifier, Text key_id, LinePlace place)
{
    verifier->signer = NULL;
    verifier->is_key_named = true;
    FOR_EACH (signer, verifier->signers, verifier->options.key_count + 1)
        if (text_is(key_id, signer_key_id(*signer)))
            verifier->signer = *signer;
    bool needs_key = verifier->result.has_key || !verifier->options.is_lenient;
    if (!verifier->signer && needs_key)
        tell(verifier, TELL_FAULT, place, "the records from here on are signed with key %.*s; name it with --audit-key",
             (int)key_id.length, key_id.data);
}

/* Records whose key is missing have been reported, and count as linked. */
static bool is_linked(Verifier *verifier, const RecordFrame *frame, const char *previous)
{
    if (frame->prev.length && memcmp(frame->prev.data, previous, AUDIT_HASH_LENGTH) != 0)
        return false;
    if (verifier->is_key_named)
        return !verifier->signer || frame_follows(verifier->signer, frame, previous);
    FOR_EACH (signer, verifier->signers, verifier->options.key_count + 1)
        if (frame_follows(*signer, frame, previous)) {
            verifier->signer = *signer;
            return verifier->is_key_named = true;
        }
    return false;
}

/* A signed record vouches for all before it. So with a key, only a chain's end has to be signed. */
static void end_chain(Verifier *verifier)
{
    if (!verifier->result.records)
        return;
    if (verifier->options.key_count && (!verifier->is_key_named || verifier->signer == verifier->signers[0]))
        tell(verifier, TELL_FAULT, verifier->last, "the chain ends in records that no key has signed");
    if (!verifier->has_stopped)
        tell(verifier, TELL_NOTE, verifier->last,
             "the chain ends with no stop record: lockgate is running or was killed, or later records are missing");
}

static bool is_known(KnownRecord *set, Text hash)
{
    KnownRecord *record;
    HASH_FIND(hh, set, hash.data, hash.length, record);
    return record != NULL;
}

static void remember(Verifier *verifier, KnownRecord **set, ChainHead head)
{
    KnownRecord *record = ARENA_NEW(&verifier->arena, KnownRecord, 1);
    record->head = head;
    HASH_ADD(hh, *set, head.hash, AUDIT_HASH_LENGTH, record);
}

/* Whether this record begins a chain, or a piece of one that does not follow the record before. */
static bool opens_chain(const Verifier *verifier, const RecordFrame *frame)
{
    if (!verifier->result.records)
        return true;
    if (!frame->prev.length)
        return false;
    return frame->seq == 1 || (verifier->options.is_lenient && !text_is(frame->prev, verifier->result.head.hash));
}

/* As when the rotated files of two instances come by turns. */
static bool resumes_chain(const Verifier *verifier, const RecordFrame *frame)
{
    return frame->prev.length && is_known(verifier->ends, frame->prev);
}

static void begin_chain(Verifier *verifier, const RecordFrame *frame, LinePlace place)
{
    if (is_known(verifier->beginnings, frame->hash)) {
        tell(verifier, TELL_FAULT, place, "this record is a copy of an earlier one: it was added");
        return;
    }
    remember(verifier, &verifier->beginnings, frame_head(frame));
    if (verifier->result.records)
        remember(verifier, &verifier->ends, verifier->result.head);
    end_chain(verifier);
    if (resumes_chain(verifier, frame))
        return;
    verifier->result.gaps += frame->seq > 1;
    if (verifier->result.chains++)
        tell(verifier, TELL_NOTE, place, "a new chain begins: lockgate started on an empty file or on a stream");
}

static void tell_changed(Verifier *verifier, const RecordFrame *frame, LinePlace place)
{
    tell(verifier, TELL_FAULT, place,
         "seq %" PRIu64 " does not match its hash: it was edited or added, or the record before it was", frame->seq);
}

/* For a record with nothing before it. */
static void check_opening(Verifier *verifier, const RecordFrame *frame, LinePlace place)
{
    if (frame->prev.length && !is_linked(verifier, frame, frame->prev.data))
        tell_changed(verifier, frame, place);
    else if (!frame->prev.length && !verifier->options.may_start_late && !verifier->unreadable_lines)
        tell(verifier, TELL_FAULT, place,
             "seq %" PRIu64 " did not open its file: the records before it were removed or moved "
             "(for a part of a log, use --partial)",
             frame->seq);
    else if (frame->seq > 1)
        tell(verifier, TELL_NOTE, place, "the check begins at seq %" PRIu64 "; earlier records were not given",
             frame->seq);
}

/* False if it is out of order, and the chain should go on from the record before. */
static bool check_link(Verifier *verifier, const RecordFrame *frame, LinePlace place)
{
    const ChainHead *head = &verifier->result.head, *stray = &verifier->stray;
    if (stray->seq && frame->seq == stray->seq + 1 && is_linked(verifier, frame, stray->hash))
        return true;
    if (frame->seq <= head->seq) {
        tell(verifier, TELL_FAULT, place, "seq %" PRIu64 " comes after seq %" PRIu64 ": it was added or moved",
             frame->seq, head->seq);
        return false;
    }
    uint64_t missing = frame->seq - head->seq - 1;
    if (missing > verifier->unreadable_lines)
        tell(verifier, TELL_FAULT, place,
             "seq %" PRIu64 " comes after seq %" PRIu64 ": %" PRIu64 " %s removed or moved%s", frame->seq, head->seq,
             missing, missing == 1 ? "record was" : "records were", place.number == 1 ? ", or a file is missing" : "");
    else if (!missing && !is_linked(verifier, frame, head->hash))
        tell_changed(verifier, frame, place);
    return true;
}

static void add_record(Verifier *verifier, const RecordFrame *frame, LinePlace place)
{
    bool is_opening = opens_chain(verifier, frame), is_in_order = true;
    if (is_opening)
        begin_chain(verifier, frame, place);
    if (frame->key_id.length)
        take_up_key(verifier, frame->key_id, place);
    if (is_opening)
        check_opening(verifier, frame, place);
    else
        is_in_order = check_link(verifier, frame, place);
    verifier->stray.seq = 0;
    *(is_in_order ? &verifier->result.head : &verifier->stray) = frame_head(frame);
    verifier->result.records++;
    verifier->result.unchecked += verifier->is_key_named && !verifier->signer;
    verifier->unreadable_lines = 0;
    verifier->last = place;
    Text start = utf8_cut(frame->signed_part, RULE_PLACE), stop = text_of("\"rule\":\"stop\"");
    verifier->has_stopped = memmem(start.data, start.length, stop.data, stop.length) != NULL;
    const char *wanted = verifier->options.head;
    verifier->has_seen_head |= wanted && strncasecmp(wanted, frame->hash.data, strlen(wanted)) == 0;
}

void verifier_add(Verifier *verifier, const LogLine *line)
{
    LinePlace place = {line->file, line->number};
    RecordFrame frame;
    if (line->is_torn) {
        tell(verifier, TELL_NOTE, place, "the last line is incomplete; lockgate accounts for it when it next starts");
    } else if (!frame_parse(line->text, &frame)) {
        tell(verifier, TELL_FAULT, place, "%s", line->fault ? line->fault : "not a record: it was damaged or added");
        verifier->unreadable_lines++;
    } else if (frame.version != AUDIT_FORMAT_VERSION) {
        tell(verifier, TELL_FAULT, place, "format version %" PRIu64 " is not one that this lockgate reads",
             frame.version);
        verifier->unreadable_lines++;
    } else {
        add_record(verifier, &frame, place);
    }
}

VerifyResult verifier_finish(Verifier *verifier)
{
    end_chain(verifier);
    if (!verifier->result.records)
        tell(verifier, TELL_FAULT, (LinePlace){0}, "there is no record to verify");
    else if (verifier->options.head && !verifier->has_seen_head)
        tell(verifier, TELL_FAULT, verifier->last,
             "no record has the hash %s: the log's end was cut off, or its chain was computed anew",
             verifier->options.head);
    VerifyResult result = verifier->result;
    free_verifier(verifier);
    return result;
}

void verify_append_verdict(const VerifyResult *result, Buffer *out)
{
    if (result->faults)
        buffer_printf(out, "FAILED: %" PRIu64 " fault%s in %" PRIu64 " records%s\n", result->faults,
                      result->faults == 1 ? "" : "s", result->records,
                      result->faults > MOST_TOLD ? "; only the first are listed" : "");
    else
        buffer_printf(out, "OK: %" PRIu64 " records in %" PRIu64 " chain%s (%s); head: seq %" PRIu64 ", hash %s\n",
                      result->records, result->chains, result->chains == 1 ? "" : "s",
                      result->has_key ? "HMAC-SHA-256" : "SHA-256, no key", result->head.seq, result->head.hash);
}
