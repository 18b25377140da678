#include "checks/merge.h"

#include "base/decimal.h"
#include "base/hash.h"
#include "inject/prelude.h"
#include "track/engine_state.h"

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

static bool read_number(Value value, Arena *arena, ExactNumber *number)
{
    value = key_canonical_number(value, arena);
    return value.form == VALUE_TEXT && decimal_parse(value.bytes, number);
}

static bool is_test_of_row(const Write *write, const Formula *test)
{
    const KeyColumns *key = &write->use->target->lookup;
    const Arguments *arguments = &write->subject->arguments;
    if (test->kind != FORMULA_EQUAL || test->count != 2 || key->count != 1)
        return false;
    const Formula *column = test->parts, *given = test->parts + 1;
    if (column->kind != FORMULA_COLUMN || given->kind != FORMULA_GIVEN ||
        strcmp(column->column, key->columns[0]->name) != 0)
        return false;
    Value value = key_canonical(operand_value(arguments, &given->operand), key->columns[0], arguments->arena);
    return value.form == VALUE_TEXT && text_equals(value.bytes, write->row->parts->bytes);
}

/* The one constant that only this row gets: SET n = 8, COALESCE(8, n), or CASE id WHEN 1 THEN 8 .... */
static const Operand *find_operand(const Write *write, const Formula *formula, bool is_of_one_row)
{
    if (formula->kind == FORMULA_GIVEN)
        return is_of_one_row && formula->operand.kind == OPERAND_SLOT ? &formula->operand : NULL;
    if (formula->kind == FORMULA_COALESCE)
        return find_operand(write, formula->parts, is_of_one_row);
    if (formula->kind != FORMULA_CASE)
        return NULL;
    for (size_t i = 0; i + 1 < formula->count; i += 2) {
        if (is_test_of_row(write, &formula->parts[i]))
            return find_operand(write, &formula->parts[i + 1], true);
    }
    return NULL;
}

/* A prepared statement's literals stay as they are, and so does a parameter that stands in another place too. */
static const Constant *replaceable_constant(const Case *subject, const Operand *operand)
{
    const Statement *statement = subject->arguments.statement;
    const Slot *slot = &statement->slots[operand->slot];
    const Constant *constant = &statement->constants[slot->first];
    bool is_parameter = constant->kind == CONSTANT_PARAMETER;
    if (slot->count != 1 || subject->request->executed || is_parameter == subject->request->is_spliced)
        return NULL;
    if (!is_parameter)
        return constant;
    FOR_EACH (other, statement->constants, statement->constant_count) {
        if (other != constant && other->kind == CONSTANT_PARAMETER &&
            statement_parameter_number(statement, other) == statement_parameter_number(statement, constant))
            return NULL;
    }
    return constant;
}

/* A driver may have chosen the type by the value that it had: smallint for 8. */
static bool fits_type(Text number, uint32_t type)
{
    enum { FLOAT_DIGITS = 6, DOUBLE_DIGITS = 15 };
    bool is_whole = !memchr(number.data, '.', number.length);
    ExactNumber value = {0};
    if (!decimal_parse(number, &value))
        return false;
    DecimalDigits size = value.digits < 0 ? -value.digits : value.digits;
    switch (type) {
    case OID_INT2:
        return is_whole && size <= INT16_MAX;
    case OID_INT4:
        return is_whole && size <= INT32_MAX;
    case OID_INT8:
        return is_whole;
    case OID_FLOAT4:
        return number.length <= FLOAT_DIGITS;
    case OID_FLOAT8:
        return number.length <= DOUBLE_DIGITS;
    default:
        return true;
    }
}

static bool survives_cast(Text number, const char *cast)
{
    static const struct {
        const char *name;
        uint32_t type;
    } CASTS[] = {{"int2", OID_INT2},       {"int4", OID_INT4},     {"int8", OID_INT8},
                 {"numeric", OID_NUMERIC}, {"float4", OID_FLOAT4}, {"float8", OID_FLOAT8}};
    FOR_EACH (known, CASTS, COUNT_OF(CASTS)) {
        if (cast && strcmp(cast, known->name) == 0)
            return fits_type(number, known->type);
    }
    return !cast;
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

/* A row of the probe has the key, and then each of the target's changes. */
static Value current_value(const Write *write, const Prelude *probe)
{
    const Target *target = write->use->target;
    const KeyColumns *key = &target->lookup;
    Arena *arena = write->subject->arguments.arena;
    for (const AnswerRow *row = probe->answer; row; row = row->next) {
        bool is_it = row->count == key->count + target->change_count;
        for (size_t i = 0; is_it && write->use->rows.count > 1 && i < key->count; i++)
            is_it = text_equals(key_canonical(value_of_field(row->fields[i], false, 0), key->columns[i], arena).bytes,
                                write->row->parts[i].bytes);
        if (is_it)
            return value_of_field(row->fields[key->count + (size_t)(write->change - target->changes)], false, 0);
    }
    return (Value){0};
}

/* Under this key is the value that the client last gave in a merged write of this request, or else this transaction. */
static SharedKey key_of_last_merge(const Write *write)
{
    const Engine *engine = write->subject->engine;
    uint64_t request = write->subject->execution->request;
    uint64_t owner = request ? request : hash_number(engine->session, engine->read_set.transaction_start);
    return (SharedKey){hash_number(~owner + write->change->id, write->row->id), true};
}

static bool repeats_merged_value(const Write *write, const Sighting *given)
{
    SharedRead last;
    return shared_reads_find(&write->subject->engine->host->shared->reads, key_of_last_merge(write), &last) &&
           sighting_has_same_value(&last.sighting, given);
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
    const Operand *operand;
    const Constant *constant;
    ExactNumber given, difference;
    Sighting given_text;
} Merge;

static bool start_merge(const Write *write, const Sighting *read, Merge *merge)
{
    const Arguments *arguments = &write->subject->arguments;
    const Column *column = write->change->column;
    Value given = write->value.value;
    given.type = given.type ? given.type : column->type;
    Value seen = value_of_field((Text){read->bytes, read->length}, read->form == SEEN_BINARY, column->type);
    ExactNumber basis;
    merge->operand = find_operand(write, &write->change->assignment->value, write->use->rows.count == 1);
    merge->constant = merge->operand ? replaceable_constant(write->subject, merge->operand) : NULL;
    merge->given_text = (Sighting){.time = write->subject->engine->now};
    sighting_set_value(&merge->given_text, key_canonical_number(given, arguments->arena));
    return merge->constant && read_number(given, arguments->arena, &merge->given) &&
           read_number(seen, arguments->arena, &basis) &&
           decimal_add(merge->given, decimal_negated(basis), &merge->difference);
}

static bool replace_constant(Case *subject, const Write *write, const Merge *merge, ExactNumber sum)
{
    const Arguments *arguments = &subject->arguments;
    char room[LONGEST_DECIMAL];
    Text number = decimal_format(merge->operand->is_negated ? decimal_negated(sum) : sum, room);
    bool is_parameter = merge->constant->kind == CONSTANT_PARAMETER;
    uint32_t parameter = is_parameter ? statement_parameter_number(arguments->statement, merge->constant) : 0;
    if (!fits_type(number, is_parameter ? arguments->parameters[parameter - 1].type : 0) ||
        !survives_cast(number, merge->operand->cast))
        return false;
    const char *text = arena_text(arguments->arena, number);
    if (!is_parameter)
        text = arena_printf(arguments->arena, merge->constant->kind == CONSTANT_STRING ? "'%s'" : "(%s)", text);
    add_replacement(subject, (Replacement){.parameter = parameter,
                                           .offset = merge->constant->offset,
                                           .length = merge->constant->length,
                                           .text = text_of(text),
                                           .key = key_of_last_merge(write).id,
                                           .given = merge->given_text});
    return true;
}

/* A write by one key leaves what was read under another key of the row as it was. */
static bool may_have_been_written(const Write *write, const Basis *basis)
{
    const Target *target = write->use->target;
    if (basis->is_shared)
        return target->lookup.kind != target->order.kind;
    OwnDoing own = read_set_own_doing(&write->subject->engine->read_set, target->id, write->kind, basis->read);
    return own.is_unknown || (own.in_transaction && write->subject->engine->turns.has_merged);
}

static bool may_merge(const Write *write, const Basis *basis)
{
    const Target *target = write->use->target;
    TypeClass type = write->change->column->type_class;
    const Sighting *read = basis->read;
    bool is_exact = basis->finding == FINDING_SAFE || (basis->check.kind == CHECK_VALUE && basis->place != READ_POOLED);
    return target->policy.strategy == STRATEGY_MERGE && write->subject->request->can_replace &&
           write->value.kind == WRITE_OVERWRITE && write->change->assignment &&
           (type == TYPE_INTEGER || type == TYPE_DECIMAL) && is_exact && read && sighting_has_value(read) &&
           read->form != SEEN_NULL && !read->is_digest && !read->version && read->novelty != NOVELTY_MISSED &&
           write->row && rows_find(&write->use->rows, write->row->id) && write->use->rows.count <= MOST_MERGED_ROWS &&
           !target->is_written_twice && !read->is_disputed && !may_have_been_written(write, basis);
}

static MergeOutcome try_to_merge(Case *subject, const Write *write, const Basis *basis, Verdict *verdict)
{
    Merge merge;
    if (!may_merge(write, basis) || !start_merge(write, basis->read, &merge))
        return MERGE_NOT_POSSIBLE;
    bool is_own_value = basis->read->form == SEEN_WRITTEN;
    if (!is_own_value && merge.difference.digits && repeats_merged_value(write, &merge.given_text)) {
        verdict->word = word_ambiguous;
        return MERGE_REFUSED;
    }
    /* What was read under a lock is still there. What the client wrote may have been merged. */
    if (basis->finding == FINDING_SAFE && !is_own_value)
        return MERGE_NOT_POSSIBLE;
    const Prelude *probe = probed_values(subject->engine, write->use);
    if (!probe)
        return MERGE_NEEDS_VALUES;
    ExactNumber current, sum, change;
    if (!read_number(current_value(write, probe), subject->arguments.arena, &current) ||
        !decimal_add(current, merge.difference, &sum) || !decimal_add(sum, decimal_negated(merge.given), &change))
        return basis->finding == FINDING_SAFE && probe->answer ? MERGE_REFUSED : MERGE_NOT_POSSIBLE;
    if (sum.digits < 0 && merge.given.digits >= 0) {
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
    RowSearch search;
    bool is_exact = false;
    bool can_probe = search_of_use(subject, write->use, &search, &is_exact) && is_exact &&
                     case_may_lock(subject, write->use->target) && !case_prelude_fails(subject, write->use->target);
    MergeOutcome outcome = can_probe ? try_to_merge(subject, write, basis, verdict) : MERGE_NOT_POSSIBLE;
    /* The row is locked, so nothing would verify it; but the client may not know what a merge has stored there. */
    bool knows_stored = basis->read && sighting_has_value(basis->read) && basis->read->form != SEEN_WRITTEN;
    bool is_blind = subject->engine->turns.has_merged && basis->finding == FINDING_SAFE && !knows_stored &&
                    write->value.kind == WRITE_OVERWRITE;
    return outcome == MERGE_NOT_POSSIBLE && is_blind ? MERGE_REFUSED : outcome;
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
    prelude_put_source(&writer, &search);
    prelude_put_locking(&writer, use->row_lock, use->rows.count > 1, false);
    Prelude *prelude = prelude_keep(&writer, PRELUDE_ANSWER, use);
    return prelude ? case_probe(subject, prelude) : NEED_NOTHING;
}

void merge_remember(const Case *subject)
{
    for (const Replacement *each = subject->execution->decision.replacements; each; each = each->next)
        shared_reads_add(&subject->engine->host->shared->reads, (SharedKey){each->key, true}, &each->given,
                         (SharedReadTerms){0});
    subject->engine->turns.has_merged |= subject->execution->decision.replacements != NULL;
}
