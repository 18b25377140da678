/* A version column protects only if every write of a guarded column changes it. */
#include "policy/judge.h"
#include "policy/operands.h"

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
static Value old_version(const Case *subject, const Use *use)
{
    const Column *version = use->target->policy.version;
    FOR_EACH (match, use->target->matches, use->target->match_count) {
        if (match->condition->width == 1 && match->condition->height == 1 && match->columns[0] == version)
            return operand_value(&subject->arguments, match->condition->operands);
    }
    const Sighting *read = use->rows.count == 1 && use->target->checked != version
                               ? memory_find(&subject->warden->memory, use->rows.items->id, key_column_id(version))
                               : NULL;
    if (!read || read->is_digest || (read->form != SEEN_TEXT && read->form != SEEN_BINARY))
        return (Value){.form = VALUE_UNKNOWN};
    return value_of_field((Text){read->bytes, read->length}, read->form == SEEN_BINARY, 0);
}

static bool changes_version(const Case *subject, const Use *use)
{
    const Target *target = use->target;
    if (!target->version_change)
        return false;
    Arena *arena = &subject->run->arena;
    Value new =
        key_canonical(assignment_constant(target->version_change, &subject->arguments), target->policy.version, arena);
    Value old = key_canonical(old_version(subject, use), target->policy.version, arena);
    return new.form < VALUE_TEXT || new.form != old.form || !text_equals(new.bytes, old.bytes);
}

Need judge_version(Case *subject)
{
    FOR_EACH (use, subject->run->uses, subject->run->use_count) {
        const Target *target = use->target;
        FOR_EACH (change, target->changes, target->policy.version ? target->change_count : 0) {
            if (!change->is_guarded || !change->assignment ||
                use->written[change - target->changes].kind == WRITE_UNCHANGED || changes_version(subject, use))
                continue;
            case_refuse(subject, (Verdict){.rule = RULE_VERSION_CHECK,
                                           .sqlstate = "LG005",
                                           .word = word_version,
                                           .target = target,
                                           .column = change->column});
            break;
        }
    }
    return NEED_NOTHING;
}
