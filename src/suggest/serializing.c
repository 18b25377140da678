#include "suggest/serializing.h"

/* The writes of one table that follow a read by something other than a unique key. */
typedef struct {
    Proposal *proposal;
    const SeenWrite **writes;
    bool *is_check; /* for each: its read is known to be one */
    size_t count;
} CheckedTable;

/* A read that another worker saw is logged without its text. It comes again with it. */
static bool follows_read(const SeenWrite *write)
{
    return write->path->rule == RULE_UNLOCKED_CHECK && *write->path->related;
}

/* A NULL column stands for the whole table. */
static bool is_keyed_by(const SeenWrite *write, const char *column)
{
    for (size_t at = 0; column && at < write->sql.key_count; at++)
        if (strcmp(write->sql.key[at], column) == 0)
            return true;
    return !column;
}

/* A keyless read other than max() or sum() is more often a page than a check, and `id` has its primary key. */
static bool may_be_checked_insert(const SeenWrite *write)
{
    const CodePath *path = write->path;
    FOR_EACH (name, path->column_names, path->column_count)
        if (!proposal_is_identifier(*name) || strcasecmp(*name, "id") == 0)
            return false;
    ReadQuestion question = write->sql.question;
    return write->sql.inserts && question != ASKS_LIST &&
           (path->column_count || question == ASKS_HIGHEST || question == ASKS_SUM);
}

/* Outside a transaction, a pool's read may be any request's. But no page asks for the highest number or an overlap. */
static bool proves_check(const SeenWrite *write)
{
    return may_be_checked_insert(write) &&
           (path_has_read(write->path, READ_IN_TRANSACTION) || write->sql.question == ASKS_HIGHEST ||
            write->sql.question == ASKS_OVERLAP || !write->is_of_pool);
}

static void find_checks(CheckedTable *table)
{
    FOR_EACH (proof, table->writes, table->count) {
        if (!proves_check(*proof))
            continue;
        for (size_t at = 0; at < table->count; at++)
            table->is_check[at] |= table->writes[at]->path->related == (*proof)->path->related;
    }
}

static bool binds_only_checks(const CheckedTable *table, const char *column)
{
    for (size_t at = 0; at < table->count; at++)
        if (!table->is_check[at] && is_keyed_by(table->writes[at], column))
            return false;
    return true;
}

/* Checks by (voucher_id) and by (voucher_id, wallet_id) are both covered by voucher_id. Only a column that turns were
 * taken by will do, which leaves out flags. NULL for the whole table. */
static const char *commonest_key(const CheckedTable *table, const SeenWrite *write)
{
    const char *best = NULL;
    size_t most = 0;
    for (size_t at = 0; write->path->column_count && at < write->sql.key_count; at++) {
        const char *name = write->sql.key[at];
        size_t count = 0;
        bool is_turn_key = false;
        FOR_EACH (other, table->writes, table->count) {
            count += is_keyed_by(*other, name);
            is_turn_key |= strcmp((*other)->path->columns, name) == 0;
        }
        if (!best || (is_turn_key && count > most)) {
            best = name;
            most = count;
        }
    }
    return best;
}

static bool is_serialized(const Proposal *proposal, const SeenWrite *write)
{
    FOR_EACH (name, write->sql.key, write->sql.key_count)
        if (proposal_lists(proposal, write->table, "serialize_by", *name))
            return true;
    /* A rule by column is never widened to the whole table. */
    return proposal_lists(proposal, write->table, "serialize_by", write->path->column_count ? "table" : NULL);
}

/* Nobody would ask by (voucher_id, wallet_id) if there could be only one row for each voucher_id. */
static bool is_also_asked_narrowly(const CheckedTable *table, const SeenWrite *write)
{
    FOR_EACH (other, table->writes, table->count) {
        bool is_narrower = (*other)->sql.key_count > write->sql.key_count;
        FOR_EACH (name, write->sql.key, write->sql.key_count)
            is_narrower &= is_keyed_by(*other, *name);
        if (is_narrower)
            return true;
    }
    return false;
}

static void propose_constraint(const CheckedTable *table, const SeenWrite *write)
{
    const char *constraint = path_constraint(&table->proposal->draft->arena, &write->sql), *remark = "";
    if (write->sql.question == ASKS_OVERLAP) {
        remark = "  -- needs btree_gist, and the columns' own range type";
    } else if (write->sql.question != ASKS_HIGHEST) {
        remark = "  -- if there may be only one";
        constraint = is_also_asked_narrowly(table, write) ? NULL : constraint;
    }
    if (constraint)
        proposal_add_constraint(table->proposal, write->table, constraint, remark);
}

static void add_rule(RulesDraft *draft, RuledName name, const char *key)
{
    DraftNode *table = draft_table(draft, name.schema, name.name);
    DraftNode *rule =
        key ? draft_need(draft, table, "serialize_by", YAML_LIST) : draft_set(draft, table, "serialize_by", "table");
    if (key)
        draft_add_name(draft, rule, NULL, key);
    rule->is_one_line = true;
    rule->remark = "checked, then inserted into";
}

static void note_doubt(Proposal *proposal, const SeenWrite *write, const char *key)
{
    Arena *arena = &proposal->draft->arena;
    const char *rule = key ? arena_printf(arena, "[%s]", key) : "table";
    proposal_list_once(&proposal->doubts, arena_printf(arena, "%s: {serialize_by: %s}", write->path->table, rule));
}

static void propose_for_insert(const CheckedTable *table, const SeenWrite *write)
{
    Proposal *proposal = table->proposal;
    const char *key = commonest_key(table, write);
    bool is_proven = binds_only_checks(table, key);
    if (is_proven)
        propose_constraint(table, write);
    if (is_serialized(proposal, write))
        return;
    if (is_proven)
        add_rule(proposal->draft, write->table, key);
    else
        note_doubt(proposal, write, key);
}

static bool was_found_stale(const CodePath *path)
{
    for (const PathOutcome *outcome = path->outcomes; outcome; outcome = outcome->next)
        if (outcome->rule == RULE_STALE_CHECK)
            return true;
    return false;
}

static void propose_for_table(CheckedTable *table)
{
    Proposal *proposal = table->proposal;
    find_checks(table);
    FOR_EACH (write, table->writes, table->count)
        if (may_be_checked_insert(*write))
            propose_for_insert(table, *write);
    for (size_t at = 0; at < table->count; at++) {
        const SeenWrite *write = table->writes[at];
        bool is_doubted = write->sql.question == ASKS_LIST || write->is_of_pool;
        if (was_found_stale(write->path) && !table->is_check[at] && is_doubted &&
            !path_has_read(write->path, READ_IN_TRANSACTION) && is_serialized(proposal, write))
            proposal_note_refused(proposal, write->path, "40001",
                                  "under serialize_by it fails when an earlier read of its connection has changed, "
                                  "and that read may be no check. Tag the requests, or take the rule back");
    }
}

void propose_serializing(Proposal *proposal)
{
    Arena *arena = &proposal->draft->arena;
    const SeenWrite **writes = ARENA_NEW(arena, const SeenWrite *, proposal->write_count);
    bool *is_done = ARENA_NEW(arena, bool, proposal->write_count);
    for (size_t first = 0; first < proposal->write_count; first++) {
        if (is_done[first] || !follows_read(&proposal->writes[first]))
            continue;
        CheckedTable table = {proposal, writes, .count = 0};
        for (size_t at = first; at < proposal->write_count; at++) {
            const SeenWrite *write = &proposal->writes[at];
            if (write->path->table != proposal->writes[first].path->table || !follows_read(write))
                continue;
            is_done[at] = true;
            writes[table.count++] = write;
        }
        table.is_check = ARENA_NEW(arena, bool, table.count);
        propose_for_table(&table);
    }
}
