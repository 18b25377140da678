#include "checks/merge.h"

#include "base/hash.h"
#include "checks/merge_basis.h"
#include "inject/merge_constant.h"
#include "inject/prelude.h"
#include "track/engine_state.h"
#include "track/sharing.h"

enum { MOST_MERGED_ROWS = 256 };

static void word_overdrawn(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message,
                  "%s.%s was changed after it was read, and this change to it would take it below zero; retry, "
                  "starting with the read",
                  verdict->target->label, verdict->column->label);
}

static void word_ambiguous(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message,
                  "%s.%s is given the same value as in an earlier write that was merged, though a newer one has been "
                  "seen since; retry, starting with the read",
                  verdict->target->label, verdict->column->label);
    buffer_printf(&wording->detail, "It may be the old copy saved again, or a change to the new value.");
}

static void word_lent(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message,
                  "%s.%s is overwritten twice on this connection with no read between, while another connection has "
                  "read it; retry, starting with the read",
                  verdict->target->label, verdict->column->label);
    buffer_printf(&wording->detail, "It may be a second save, or another request of a pool.");
    buffer_printf(&wording->hint, "Read and write in one transaction, or send a request tag with each statement.");
}

static const Prelude *probed_values(const Engine *engine, const TableUse *use)
{
    for (const Execution *probe = engine->probe; probe; probe = probe->decision.probe) {
        const Prelude *prelude = probe->decision.preludes;
        if (prelude->kind == PRELUDE_ANSWER && probe->has_finished &&
            prelude->use->target->access == use->target->access &&
            prelude->use->target->change_count == use->target->change_count)
            return prelude;
    }
    return NULL;
}

/* What the probe found in one row. */
typedef struct {
    Value value;
    bool may_be_own; /* this transaction has written the row */
} Current;

/* A row of the probe has the key, each of the target's changes, and last whether it is this transaction's. */
static Current current_of(const Write *write, const Prelude *probe)
{
    const Target *target = write->use->target;
    const KeyColumns *key = &target->lookup;
    Arena *arena = write->subject->arguments.arena;
    for (const AnswerRow *row = probe->answer; row; row = row->next) {
        bool is_it = row->count == key->count + target->change_count + 1;
        for (size_t i = 0; is_it && write->use->rows.count > 1 && i < key->count; i++)
            is_it = text_equals(key_canonical(value_of_field(row->fields[i], false, 0), key->columns[i], arena).bytes,
                                write->row->parts[i].bytes);
        if (is_it)
            return (Current){
                value_of_field(row->fields[key->count + (size_t)(write->change - target->changes)], false, 0),
                !text_is(row->fields[row->count - 1], "f")};
    }
    return (Current){0};
}

/* Under this key is the value that the client last gave in a merged write of this request, or else this connection. */
static SharedKey key_of_last_merge(const Write *write)
{
    uint64_t request = write->subject->execution->request;
    uint64_t owner = request ? request : hash_number(0, write->subject->engine->session);
    return (SharedKey){hash_number(~owner + write->change->id, write->row->id), true};
}

/* A read counts only if it shows the merge: in the merge's transaction, by its RETURNING, or in its request. */
static bool repeats_merged_value(const Write *write, const Basis *basis, const Sighting *given)
{
    const Engine *engine = write->subject->engine;
    SharedRead last;
    if (!shared_reads_find(&engine->host->shared->reads, key_of_last_merge(write), &last) ||
        !sighting_has_same_value(&last.sighting, given))
        return false;
    bool is_in_force = last.session == engine->session && read_set_is_in_force(&engine->read_set, last.sighting.serial);
    return is_in_force || (last.sighting.is_own && (write->subject->execution->request || !basis->read->is_selected));
}

static void add_replacement(Case *subject, Replacement replacement)
{
    Replacement **link = &subject->execution->decision.replacements;
    while (*link && (*link)->offset < replacement.offset)
        link = &(*link)->next;
    if (*link && (*link)->offset == replacement.offset)
        return;
    replacement.next = *link;
    *link = arena_copy(&subject->execution->arena, &replacement, sizeof replacement);
}

/* One overwrite, as numbers. */
typedef struct {
    MergedCell cell;
    MergeConstant given;
    ExactNumber difference;
    Sighting given_text;
} Merge;

static bool start_merge(const Write *write, const Sighting *read, Merge *merge)
{
    const Column *column = write->change->column;
    Text bytes = {read->form == SEEN_NULL ? NULL : read->bytes, read->length};
    Value seen = value_of_field(bytes, read->form == SEEN_BINARY, column->type);
    ExactNumber basis;
    merge->cell = (MergedCell){write->subject, write->use, write->change, write->row};
    if (!merge_find_constant(&merge->cell, &merge->given) ||
        !merge_read_number(seen, column, write->subject->arguments.arena, &basis))
        return false;
    char room[LONGEST_DECIMAL];
    merge->given_text = (Sighting){.serial = write->subject->execution->serial, .time = write->subject->engine->now};
    sighting_set_value(
        &merge->given_text,
        (Value){.form = VALUE_TEXT, .bytes = decimal_format(decimal_trimmed(merge->given.number), room)});
    return decimal_add(merge->given.number, decimal_negated(basis), &merge->difference);
}

static bool replace_constant(Case *subject, const Write *write, const Merge *merge, ExactNumber sum)
{
    Replacement replacement = {.key = key_of_last_merge(write).id, .given = merge->given_text};
    if (!merge_spell(&merge->cell, &merge->given, sum, &replacement))
        return false;
    add_replacement(subject, replacement);
    return true;
}

static bool may_merge(const Write *write)
{
    TypeClass type = write->change->column->type_class;
    return write->subject->request->can_replace && write->value.kind == WRITE_OVERWRITE && write->change->assignment &&
           (type == TYPE_INTEGER || type == TYPE_DECIMAL) && write->row &&
           rows_find(&write->use->rows, write->row->id) && write->use->rows.count <= MOST_MERGED_ROWS &&
           !write->use->target->is_written_twice;
}

static MergeOutcome try_to_merge(Case *subject, const Write *write, const Basis *basis, Verdict *verdict)
{
    Merge merge;
    BasisTrust trust = may_merge(write) ? merge_trust_in(write, basis) : BASIS_DOUBTFUL;
    if (trust == BASIS_DOUBTFUL || !start_merge(write, basis->read, &merge))
        return MERGE_NOT_POSSIBLE;
    bool is_own_value = basis->read->form == SEEN_WRITTEN;
    if (!is_own_value && merge.difference.digits && repeats_merged_value(write, basis, &merge.given_text)) {
        verdict->word = word_ambiguous;
        return MERGE_REFUSED;
    }
    /* Under a lock, the value is still what was read, or what was written unless that was merged. */
    if (basis->finding == FINDING_SAFE && !(is_own_value && subject->engine->turns.has_merged))
        return MERGE_NOT_POSSIBLE;
    const Prelude *probe = probed_values(subject->engine, write->use);
    if (!probe)
        return MERGE_NEEDS_VALUES;
    Current current = current_of(write, probe);
    ExactNumber stored, sum, change;
    if ((trust == BASIS_SURE_UNLESS_WRITTEN && current.may_be_own) || current.value.form != VALUE_TEXT ||
        !decimal_parse(current.value.bytes, &stored) || !decimal_add(stored, merge.difference, &sum) ||
        !decimal_add(sum, decimal_negated(merge.given.number), &change))
        return MERGE_NOT_POSSIBLE;
    if (sum.digits < 0 && merge.given.number.digits >= 0) {
        verdict->word = word_overdrawn;
        return MERGE_REFUSED;
    }
    if (change.digits && !replace_constant(subject, write, &merge, sum))
        return MERGE_REFUSED;
    verdict->rule = change.digits ? RULE_STALE_WRITE : RULE_UNLOCKED_WRITE;
    verdict->action = change.digits ? ACTION_MERGED : ACTION_VERIFIED;
    verdict->sqlstate = NULL;
    verdict->word = NULL;
    verdict->needs_rows = true;
    return MERGE_DONE;
}

MergeOutcome merge_write(Case *subject, const Write *write, const Basis *basis, Verdict *verdict)
{
    if (write->value.kind == WRITE_OVERWRITE && basis->finding == FINDING_CHECK &&
        merge_basis_may_be_lent(write, basis)) {
        verdict->word = word_lent;
        return MERGE_REFUSED;
    }
    RowSearch search;
    bool is_exact = false;
    bool can_probe = search_of_use(subject, write->use, &search, &is_exact) && is_exact &&
                     case_may_lock(subject, write->use->target) && !case_prelude_fails(subject, write->use->target);
    MergeOutcome outcome = can_probe ? try_to_merge(subject, write, basis, verdict) : MERGE_NOT_POSSIBLE;
    /* The row is locked, so nothing would verify it; but the client may not know what a merge has stored there. */
    bool is_blind = subject->engine->turns.has_merged && basis->finding == FINDING_SAFE &&
                    write->value.kind == WRITE_OVERWRITE && !merge_basis_was_shown(write, basis);
    return outcome == MERGE_NOT_POSSIBLE && is_blind ? MERGE_REFUSED : outcome;
}

Basis merge_basis_of_subtraction(const Write *write, Basis basis)
{
    if (!write->subject->engine->turns.has_merged || !basis.read || basis.read->form != SEEN_WRITTEN ||
        write->use->target->policy.strategy != STRATEGY_MERGE || basis.finding != FINDING_SAFE)
        return basis;
    Sighting *read = arena_copy(write->subject->arguments.arena, basis.read, sizeof *read);
    read->is_selected = true;
    return (Basis){
        FINDING_CHECK, {write->row, write->change, CHECK_VALUE, .sighting = *read}, read, .place = basis.place};
}

static void put_own_write_test(PreludeWriter *writer)
{
    const Engine *engine = writer->subject->engine;
    if (!engine->pipeline.confirmed.level.has_written && !engine->read_set.effects.from) {
        prelude_put(writer, ", false");
    } else if (!writer->target->table->shows_system_columns) {
        prelude_put(writer, ", true");
    } else {
        prelude_put(writer, ", (SELECT " CATALOG_IS_OWN_WRITE("lockgate.written") " FROM (SELECT ");
        prelude_put_column(writer, &(Column){.name = "xmin"}, true);
        prelude_put(writer, " AS written) AS lockgate)");
    }
}

Need merge_probe(Case *subject, TableUse *use)
{
    const Target *target = use->target;
    RowSearch search;
    bool is_exact = false;
    if (!search_of_use(subject, use, &search, &is_exact))
        return NEED_NOTHING;
    if (engine_awaits(subject->engine, subject->engine->pipeline.sent))
        return NEED_REPLIES;
    PreludeWriter writer = prelude_begin(subject, target);
    prelude_put_select(&writer, &search);
    prelude_put_columns(&writer, &target->lookup, true);
    FOR_EACH (change, target->changes, target->change_count) {
        prelude_put(&writer, change->is_guarded && change->column->is_readable ? ", " : ", NULL");
        if (change->is_guarded && change->column->is_readable)
            prelude_put_column(&writer, change->column, true);
    }
    put_own_write_test(&writer);
    prelude_put_source(&writer, &search);
    prelude_put_locking(&writer, use->row_lock, use->rows.count > 1, false);
    Prelude *prelude = prelude_keep(&writer, PRELUDE_ANSWER, use);
    return prelude ? case_probe(subject, prelude) : NEED_NOTHING;
}

void merge_remember(const Case *subject)
{
    const Decision *decision = &subject->execution->decision;
    if (decision->is_refused)
        return;
    for (const Replacement *each = decision->replacements; each; each = each->next)
        sharing_note_merge(subject->engine, (SharedKey){each->key, true}, &each->given);
    subject->engine->turns.has_merged |= decision->replacements != NULL;
}
