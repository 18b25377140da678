#include "suggest/protections.h"

#include "guess/naming.h"

static bool was_stale(const Proposal *proposal, const SeenWrite *write, const char *name)
{
    const TableTotals *totals = summary_table_of(proposal->summary, write->path);
    for (const ChangedColumn *column = totals ? totals->stale_columns : NULL; column; column = column->next)
        if (strcmp(column->name, name) == 0)
            return true;
    return false;
}

static bool has_no_read(const SeenWrite *write)
{
    return path_has_read(write->path, READ_NONE);
}

static bool is_pooled(const SeenWrite *write)
{
    return write->is_of_pool && write->path->reads != 1U << READ_IN_TRANSACTION;
}

static bool is_also_set_by(const Proposal *proposal, const SeenWrite *write, const char *name,
                           bool (*is_such)(const SeenWrite *))
{
    FOR_EACH (other, proposal->writes, proposal->write_count) {
        if (other->path->table != write->path->table || !is_such(other))
            continue;
        FOR_EACH (column, other->sql.columns, other->sql.column_count)
            if (strcmp(column->name, name) == 0)
                return true;
    }
    return false;
}

/* NULL if there is none. An ORM that saves a whole row also writes back the price that it read, so being read and
 * then written is a reason only for a column that decisions rest on. Any other that was found stale is watched
 * already, and on a pool a guard promises no more than that, while it refuses more. */
static const char *reason_to_guard(const Proposal *proposal, const SeenWrite *write, const SetColumn *column)
{
    if (name_is_clock(column->name) || (column->kind != SET_OVERWRITE && column->kind != SET_SUBTRACT))
        return NULL;
    bool is_decisive = name_guess_amount(write->table.name, column->name) ||
                       ((name_is_status(column->name) || name_is_list(column->name)) &&
                        !is_also_set_by(proposal, write, column->name, has_no_read));
    if (was_stale(proposal, write, column->name) &&
        (is_decisive || !is_also_set_by(proposal, write, column->name, is_pooled)))
        return "changed between a read and a write";
    if (!column->was_read || write->path->has_version_check || !is_decisive)
        return NULL;
    return column->kind == SET_SUBTRACT ? "checked, then subtracted from" : "read, then overwritten";
}

static void propose_guard(Proposal *proposal, const SeenWrite *write, const SetColumn *column)
{
    RulesDraft *draft = proposal->draft;
    const char *reason = reason_to_guard(proposal, write, column);
    if (!reason || !proposal_is_identifier(column->name) ||
        proposal_lists(proposal, write->table, "ignore", column->name))
        return;
    bool is_amount = name_guess_amount(write->table.name, column->name);
    proposal->has_raced_amounts |=
        is_amount && column->kind == SET_OVERWRITE && was_stale(proposal, write, column->name);
    if (is_amount)
        proposal_add_constraint(
            proposal, write->table,
            arena_printf(&draft->arena, "CHECK (%s >= 0)", path_sql_name(&draft->arena, column->name)),
            "  -- if it is never negative; this does not stop a lost update");
    if (proposal_lists(proposal, write->table, "guard", column->name))
        return;
    DraftNode *guard =
        draft_need(draft, draft_table(draft, write->table.schema, write->table.name), "guard", YAML_LIST);
    guard->is_one_line = true;
    guard->remark = arena_printf(&draft->arena, "%s%s%s: %s", guard->remark ? guard->remark : "",
                                 guard->remark ? "; " : "", column->name, reason);
    draft_add_name(draft, guard, NULL, column->name);
    proposal->has_new_guards = true;
}

/* With no file to extend, the log is all that tells of this rule. */
static void keep_append_only(Proposal *proposal)
{
    RuledName name;
    for (const TableTotals *table = keyed_first(proposal->summary->tables); table; table = keyed_next(table))
        if (table->is_append_only && proposal_name_table(proposal, table->name, &name))
            draft_set(proposal->draft, draft_table(proposal->draft, name.schema, name.name), "append_only", "true");
}

void propose_protections(Proposal *proposal)
{
    FOR_EACH (write, proposal->writes, proposal->write_count) {
        FOR_EACH (column, write->sql.columns, write->sql.column_count)
            propose_guard(proposal, write, column);
    }
    if (proposal->draft->rules == rules_default())
        keep_append_only(proposal);
}
