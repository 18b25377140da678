#include "suggest/protections.h"

#include "guess/naming.h"

static void add_constraint(Proposal *proposal, RuledName table, const char *constraint, const char *remark)
{
    Arena *arena = &proposal->draft->arena;
    const char *schema = table.schema ? arena_printf(arena, "%s.", path_sql_name(arena, table.schema)) : "";
    Buffer line = {0};
    proposal_comment(&line, "#   ",
                     arena_printf(arena, "ALTER TABLE %s%s ADD %s;%s", schema, path_sql_name(arena, table.name),
                                  constraint, remark));
    if (!strstr(buffer_string(&proposal->constraints), buffer_string(&line)))
        buffer_append_text(&proposal->constraints, buffer_text(&line));
    buffer_free(&line);
}

static bool was_stale(const Proposal *proposal, const SeenWrite *write, const char *name)
{
    const TableTotals *totals = summary_table_of(proposal->summary, write->path);
    for (const ChangedColumn *column = totals ? totals->stale_columns : NULL; column; column = column->next)
        if (strcmp(column->name, name) == 0)
            return true;
    return false;
}

static bool is_also_set_blindly(const Proposal *proposal, const SeenWrite *write, const char *name)
{
    FOR_EACH (other, proposal->writes, proposal->write_count) {
        if (other->path->table != write->path->table || !path_has_read(other->path, READ_NONE))
            continue;
        FOR_EACH (column, other->sql.columns, other->sql.column_count)
            if (strcmp(column->name, name) == 0)
                return true;
    }
    return false;
}

/* NULL if there is none. An ORM that saves a whole row also writes back the price that it read, so being read and
 * then written is a reason only for a column that decisions rest on. */
static const char *reason_to_guard(const Proposal *proposal, const SeenWrite *write, const SetColumn *column)
{
    if (name_is_clock(column->name) || (column->kind != SET_OVERWRITE && column->kind != SET_SUBTRACT))
        return NULL;
    if (was_stale(proposal, write, column->name))
        return "changed between a read and a write";
    bool is_decisive = name_guess_amount(write->table.name, column->name) ||
                       ((name_is_status(column->name) || name_is_list(column->name)) &&
                        !is_also_set_blindly(proposal, write, column->name));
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
    if (name_guess_amount(write->table.name, column->name))
        add_constraint(proposal, write->table,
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

/* A keyless read other than max() or sum() is more often a page than a check, and `id` has its primary key. */
static bool is_checked_insert(const SeenWrite *write)
{
    const CodePath *path = write->path;
    FOR_EACH (name, path->column_names, path->column_count)
        if (!proposal_is_identifier(*name) || strcasecmp(*name, "id") == 0)
            return false;
    return path->rule == RULE_UNLOCKED_CHECK && write->sql.inserts &&
           (path->column_count || write->sql.question == ASKS_HIGHEST || write->sql.question == ASKS_SUM);
}

static bool is_keyed_by(const CodePath *path, const char *column)
{
    FOR_EACH (name, path->column_names, path->column_count)
        if (*name == column)
            return true;
    return false;
}

/* Checks by (voucher_id) and by (voucher_id, wallet_id) are both covered by voucher_id. */
static const char *commonest_key(const Proposal *proposal, const CodePath *path)
{
    const char *best = NULL;
    size_t most = 0;
    FOR_EACH (name, path->column_names, path->column_count) {
        size_t count = 0;
        FOR_EACH (other, proposal->writes, proposal->write_count)
            count += other->path->table == path->table && is_checked_insert(other) && is_keyed_by(other->path, *name);
        best = count > most ? *name : best;
        most = count > most ? count : most;
    }
    return best;
}

static bool is_serialized(const Proposal *proposal, const SeenWrite *write)
{
    FOR_EACH (name, write->path->column_names, write->path->column_count)
        if (proposal_lists(proposal, write->table, "serialize_by", *name))
            return true;
    /* A rule by column is never widened to the whole table. */
    return proposal_lists(proposal, write->table, "serialize_by", write->path->column_count ? "table" : NULL);
}

static void propose_serializing(Proposal *proposal, const SeenWrite *write)
{
    static const char *const remarks[] = {[ASKS_ROW] = "  -- if there may be only one",
                                          [ASKS_COUNT] = "  -- if the limit is one",
                                          [ASKS_HIGHEST] = "",
                                          [ASKS_SUM] = "",
                                          [ASKS_OVERLAP] = "  -- needs btree_gist, and the columns' own range type"};
    RulesDraft *draft = proposal->draft;
    const char *constraint = path_constraint(&draft->arena, &write->sql);
    if (constraint)
        add_constraint(proposal, write->table, constraint, remarks[write->sql.question]);
    if (is_serialized(proposal, write))
        return;
    DraftNode *table = draft_table(draft, write->table.schema, write->table.name);
    const char *key = commonest_key(proposal, write->path);
    DraftNode *rule =
        key ? draft_need(draft, table, "serialize_by", YAML_LIST) : draft_set(draft, table, "serialize_by", "table");
    if (key)
        draft_add_name(draft, rule, NULL, key);
    rule->is_one_line = true;
    rule->remark = "checked, then inserted into";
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
        if (is_checked_insert(write))
            propose_serializing(proposal, write);
    }
    if (proposal->draft->rules == rules_default())
        keep_append_only(proposal);
}
