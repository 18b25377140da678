#include "suggest/exceptions.h"

#include "base/utf8.h"
#include "config/rules_clients.h"
#include "guess/naming.h"
#include "report/number.h"
#include "report/shorten.h"

#include <ctype.h>

enum { LONGEST_PATTERN = 63 * 4, FINGERPRINT_DIGITS = 16 };

static bool matches_key(Arena *arena, const DraftNode *match, const char *key, const char *name)
{
    const DraftNode *patterns = draft_find(match, key);
    if (!patterns)
        return true;
    for (const DraftNode *item = patterns->items; item; item = item->next)
        if (rules_pattern_matches(rules_read_pattern(arena, item->text), name))
            return true;
    return !patterns->items && rules_pattern_matches(rules_read_pattern(arena, patterns->text), name);
}

/* The entry of `clients` that the path's client gets, or NULL. Repeats are logged with no address, so an entry that
 * names one is passed over. */
static DraftNode *entry_of(Proposal *proposal, const CodePath *path)
{
    const DraftNode *clients = draft_find(proposal->draft->root, "clients");
    Arena scratch = {0};
    DraftNode *entry = clients ? clients->items : NULL;
    for (; entry; entry = entry->next) {
        const DraftNode *match = draft_find(entry, "match");
        if (!draft_find(match, "address") && matches_key(&scratch, match, "user", path->user) &&
            matches_key(&scratch, match, "database", path->database) &&
            matches_key(&scratch, match, "application", path->application))
            break;
    }
    arena_free(&scratch);
    return entry;
}

static bool says(const DraftNode *map, const char *key, const char *word)
{
    const DraftNode *node = draft_find(map, key);
    return node && strcasecmp(node->text, word) == 0;
}

/* A `match` takes * as a wildcard, and a comma as a mistake, and trims blanks. None may widen an exception. */
static bool is_exact_pattern(const char *name, const char *special)
{
    size_t length = strlen(name);
    bool has_edge_blank = length && (isspace((unsigned char)name[0]) || isspace((unsigned char)name[length - 1]));
    return !has_edge_blank && !strpbrk(name, special) && length <= LONGEST_PATTERN && utf8_is_valid(text_of(name));
}

/* At the end of the list, where it takes no client from another entry. NULL if no `match` can name it alone. */
static DraftNode *add_entry(RulesDraft *draft, const CodePath *path)
{
    if (!*path->user || !*path->database || !is_exact_pattern(path->user, "*,") ||
        !is_exact_pattern(path->database, "*,") || !is_exact_pattern(path->application, "*"))
        return NULL;
    DraftNode *clients = draft_need(draft, draft->root, "clients", YAML_LIST);
    DraftNode *entry = draft_add(draft, clients, NULL, YAML_MAP), *match = draft_add(draft, entry, "match", YAML_MAP);
    clients->is_one_line = false;
    match->is_one_line = true;
    draft_set(draft, match, "user", path->user);
    draft_set(draft, match, "database", path->database);
    draft_set(draft, match, "application", path->application);
    return entry;
}

static void propose_verifying(Proposal *proposal, const CodePath *path)
{
    DraftNode *entry = entry_of(proposal, path);
    const DraftNode *holder = draft_find(entry, "outside_transaction") ? entry : proposal->draft->root;
    if (says(holder, "outside_transaction", "verify"))
        return;
    if (says(holder, "outside_transaction", "reject"))
        proposal_note_refused(proposal, path, "LG001", "its read is outside its transaction, and the rules say reject");
    else if (entry || (entry = add_entry(proposal->draft, path)))
        draft_set(proposal->draft, entry, "outside_transaction", "verify")->remark =
            "it reads outside the transaction that writes";
    else
        proposal_note_refused(proposal, path, "LG001",
                              "its read is outside its transaction, and no `match` names this client");
}

/* A bit for each ReadPlace that the statement was seen with. `allow` would take the guard off all those uses. */
static unsigned reads_of_statement(const Proposal *proposal, const CodePath *path)
{
    unsigned reads = 0;
    FOR_EACH (other, proposal->writes, proposal->write_count)
        reads |= other->path->fingerprint == path->fingerprint ? other->path->reads : 0;
    return reads;
}

static bool has_verified_so_far(const Proposal *proposal, const CodePath *path)
{
    ClientIdentity client = {path->user, path->database, path->application, ""};
    return rules_for_client(proposal->draft->rules, &client)->outside_transaction == OUTSIDE_VERIFY;
}

static bool sets_amount(const SeenWrite *write)
{
    FOR_EACH (column, write->sql.columns, write->sql.column_count)
        if (name_guess_amount(write->table.name, column->name))
            return true;
    return false;
}

static void propose_allowing(Proposal *proposal, const CodePath *path, const char *reason)
{
    RulesDraft *draft = proposal->draft;
    DraftNode *allow = draft_need(draft, draft->root, "allow", YAML_LIST);
    for (const DraftNode *entry = allow->items; entry; entry = entry->next)
        if (says(entry, "fingerprint", path->fingerprint))
            return;
    DraftNode *entry = draft_add(draft, allow, NULL, YAML_MAP);
    Buffer statement = {0};
    shorten_lists(&statement, path->statement, path->column_names, path->column_count);
    draft_set(draft, entry, "fingerprint", path->fingerprint)->remark =
        arena_string(&draft->arena, buffer_string(&statement));
    draft_set(draft, entry, "reason", reason);
    allow->is_one_line = false;
    buffer_free(&statement);
}

/* On a pool the read is on another connection, so `outside_transaction: verify` gets its chance before `allow` does. A
 * balance or a stock keeps its guard even at the price of a refusal. */
static void propose_for_blind(Proposal *proposal, const SeenWrite *write)
{
    const CodePath *path = write->path;
    unsigned reads = reads_of_statement(proposal, path);
    bool may_be_pooled = reads & (1U << READ_EARLIER | 1U << READ_POOLED);
    if (may_be_pooled && summary_has_cleared(proposal->summary, path)) {
        proposal_note_risk(proposal, path, "LG001",
                           "it has passed on other connections' reads, and fails where no read comes just before. Tag "
                           "a deliberate overwrite lockgate='allow'");
        return;
    }
    if (strlen(path->fingerprint) != FINGERPRINT_DIGITS ||
        strspn(path->fingerprint, "0123456789abcdef") != FINGERPRINT_DIGITS)
        proposal_note_refused(proposal, path, "LG001", "it came with no read");
    else if (reads == 1U << READ_NONE)
        propose_allowing(proposal, path, "never seen to follow a read");
    else if (!sets_amount(write) && (!may_be_pooled || has_verified_so_far(proposal, path)))
        propose_allowing(proposal, path, "seen both with and without a read");
    else
        proposal_note_refused(
            proposal, path, "LG001",
            "the same statement came with and without a read on its connection. If that is a pool, tag its "
            "requests; if it is deliberate, tag it lockgate='allow'");
}

static bool meets_guard(const Proposal *proposal, const SeenWrite *write)
{
    if (proposal_lists(proposal, write->table, "mode", "observe"))
        return false;
    FOR_EACH (column, write->sql.columns, write->sql.column_count)
        if (column->kind == SET_OVERWRITE && proposal_lists(proposal, write->table, "guard", column->name))
            return true;
    return path_refusal(write->path) != NULL;
}

static void propose_for_write(Proposal *proposal, const SeenWrite *write)
{
    const CodePath *path = write->path;
    if (path_has_read(path, READ_EARLIER) || path_has_read(path, READ_POOLED))
        propose_verifying(proposal, path);
    if (path_has_read(path, READ_NONE))
        propose_for_blind(proposal, write);
    if (path->reads == 1U << READ_IN_TRANSACTION && path_refusal(path))
        proposal_note_refused(proposal, path, path_refusal(path), "its read cannot be verified; make that FOR UPDATE");
}

static bool is_exempt(Proposal *proposal, const CodePath *path)
{
    return says(entry_of(proposal, path), "mode", "observe");
}

static void note_races(Proposal *proposal, const CodePath *path)
{
    uint64_t lost = 0;
    for (const PathOutcome *outcome = path->outcomes; outcome; outcome = outcome->next)
        lost += strcmp(outcome->sqlstate, "40001") == 0 ? outcome->count : 0;
    if (lost && !is_exempt(proposal, path))
        proposal_note_risk(proposal, path, "40001",
                           arena_printf(&proposal->draft->arena, "races lost: %s. Turns prevent most; retry the rest",
                                        number_text(lost).text));
}

void propose_exceptions(Proposal *proposal)
{
    FOR_EACH (write, proposal->writes, proposal->write_count)
        if (meets_guard(proposal, write) && !is_exempt(proposal, write->path))
            propose_for_write(proposal, write);
    for (const CodePath *path = keyed_first(proposal->summary->paths); path; path = keyed_next(path))
        if (!path_is_write(path) && path_refusal(path) && !is_exempt(proposal, path))
            proposal_note_refused(proposal, path, path_refusal(path),
                                  *path->detail ? path->detail : rule_name(path->rule));
    FOR_EACH (write, proposal->writes, proposal->write_count)
        note_races(proposal, write->path);
}
