#include "checks/version.h"

#include "track/engine_state.h"
#include "track/findings.h"

static void word_version(const Verdict *verdict, Wording *wording)
{
    const char *version = verdict->target->policy.version->label;
    buffer_printf(&wording->message, "a write to %s.%s must also change %s", verdict->target->label,
                  verdict->column->label, version);
    buffer_printf(&wording->detail, "Other writers rely on %s to notice this one.", version);
    buffer_printf(&wording->hint, "Add %s = %s + 1 to SET, and for an overwrite AND %s = the version read to WHERE.",
                  version, version, version);
}

/* The version that the statement takes the row to have: from its WHERE, or else from the latest read. */
static Value old_version(const Case *subject, const TableUse *use)
{
    const Column *version = use->target->policy.version;
    FOR_EACH (match, use->target->matches, use->target->match_count) {
        if (match->condition->width == 1 && match->condition->height == 1 && match->columns[0] == version)
            return operand_value(&subject->arguments, match->condition->operands);
    }
    const Sighting *read = use->rows.count == 1 && use->target->checked != version
                               ? read_set_find(&subject->engine->read_set, use->rows.items->id, key_column_id(version))
                               : NULL;
    if (!read || read->is_digest || (read->form != SEEN_TEXT && read->form != SEEN_BINARY))
        return (Value){.form = VALUE_UNKNOWN};
    return value_of_field((Text){read->bytes, read->length}, read->form == SEEN_BINARY, 0);
}

static bool changes_version(const Case *subject, const TableUse *use)
{
    const Target *target = use->target;
    if (!target->version_change)
        return false;
    Arena *arena = &subject->execution->arena;
    Value new =
        key_canonical(assignment_constant(target->version_change, &subject->arguments), target->policy.version, arena);
    Value old = key_canonical(old_version(subject, use), target->policy.version, arena);
    return !value_has_bytes(new) || new.form != old.form || !text_equals(new.bytes, old.bytes);
}

static Need judge_version(Case *subject)
{
    FOR_EACH (use, subject->execution->uses, subject->execution->use_count) {
        const Target *target = use->target;
        if (!target->policy.version)
            continue;
        FOR_EACH (change, target->changes, target->change_count) {
            if (!change->is_guarded || !change->assignment ||
                use->written[change - target->changes].kind == WRITE_UNCHANGED || changes_version(subject, use))
                continue;
            case_refuse(subject, (Verdict){.rule = RULE_VERSION_CHECK,
                                           .word = word_version,
                                           .target = target,
                                           .column = change->column});
            break;
        }
    }
    return NEED_NOTHING;
}

/* UPDATE ... WHERE id = 1 AND version = 7 that changes no row has lost a race. */
static void report_conflicts(Engine *engine, Execution *execution, int64_t rows)
{
    FOR_EACH (use, execution->uses, execution->use_count) {
        const Target *target = use->target;
        if (target->checked && target->lookup.count && target_writes(target) &&
            use_row_count(execution, use, rows) == 0)
            engine_report(engine, execution,
                          &(Verdict){.rule = RULE_VERSION_CONFLICT,
                                     .action = ACTION_OBSERVED,
                                     .target = target,
                                     .column = target->checked},
                          NULL);
    }
}

const Check version_check = {.cases = CASE_OF_CHANGE, .judge = judge_version, .on_result = report_conflicts};
