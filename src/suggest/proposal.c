#include "suggest/proposal.h"

#include "base/printable.h"
#include "base/utf8.h"
#include "config/rules_names.h"
#include "report/number.h"
#include "report/shorten.h"

enum { LONGEST_QUOTE = 300, MOST_KEPT_READS_OF_A_POOL = 10 /* for each on another connection */ };

static bool is_same_client(const CodePath *left, const CodePath *right)
{
    return left->user == right->user && left->database == right->database && left->application == right->application;
}

/* Now and then, a write of a client that keeps its connections is taken to follow another connection's read. */
static bool is_pool(const Proposal *proposal, const CodePath *client)
{
    uint64_t pooled = 0, earlier = 0;
    FOR_EACH (write, proposal->writes, proposal->write_count) {
        pooled += is_same_client(write->path, client) ? write->path->pooled_count : 0;
        earlier += is_same_client(write->path, client) ? write->path->earlier_count : 0;
    }
    return pooled * MOST_KEPT_READS_OF_A_POOL > earlier;
}

static void find_pools(Proposal *proposal)
{
    FOR_EACH (write, proposal->writes, proposal->write_count) {
        const SeenWrite *first = proposal->writes;
        while (!is_same_client(first->path, write->path))
            first++;
        write->is_of_pool = first == write ? is_pool(proposal, write->path) : first->is_of_pool;
    }
}

Proposal proposal_new(const Summary *summary, RulesDraft *draft)
{
    Proposal proposal = {.summary = summary, .draft = draft};
    proposal.writes = ARENA_NEW(&draft->arena, SeenWrite, HASH_COUNT(summary->paths));
    for (const CodePath *path = keyed_first(summary->paths); path; path = keyed_next(path)) {
        RuledName table;
        if (path_is_write(path) && path->harm != HARM_NONE && proposal_name_table(&proposal, path->table, &table))
            proposal.writes[proposal.write_count++] =
                (SeenWrite){path, path_sql(&draft->arena, path), table, .is_of_pool = false};
    }
    find_pools(&proposal);
    return proposal;
}

void proposal_free(Proposal *proposal)
{
    buffer_free(&proposal->refused);
    buffer_free(&proposal->risks);
    buffer_free(&proposal->doubts);
    buffer_free(&proposal->constraints);
    buffer_free(&proposal->misfits);
}

bool proposal_is_identifier(const char *name)
{
    size_t characters = utf8_count_characters(text_of(name));
    return characters > 0 && characters <= RULES_LONGEST_NAME && utf8_is_valid(text_of(name));
}

bool proposal_name_table(Proposal *proposal, const char *label, RuledName *table)
{
    const char *dot = strchr(label, '.');
    table->schema = dot ? arena_text(&proposal->draft->arena, (Text){label, (size_t)(dot - label)}) : NULL;
    table->name = dot ? dot + 1 : label;
    return !is_advisory_lock(text_of(label)) && strncmp(label, "pg_", 3) != 0 && proposal_is_identifier(table->name) &&
           (!dot || proposal_is_identifier(table->schema));
}

bool proposal_lists(const Proposal *proposal, RuledName table, const char *key, const char *column)
{
    const DraftNode *tables = draft_find(proposal->draft->root, "tables");
    for (const DraftNode *entry = tables ? tables->items : NULL; entry; entry = entry->next) {
        const DraftNode *list = draft_find(entry, key);
        if (list && draft_name_matches(entry->key, table.schema, table.name) &&
            (!column || draft_has_name(list, NULL, column)))
            return true;
    }
    return false;
}

void proposal_comment(Buffer *out, const char *before, const char *text)
{
    if (!*text)
        return;
    Text shown = utf8_cut(text_of(text), LONGEST_QUOTE);
    buffer_append_string(out, before);
    printable_append(out, shown, PRINT_TERMINAL);
    buffer_append_string(out, shown.length < strlen(text) ? "...\n" : "\n");
}

void proposal_list_once(Buffer *out, const char *text)
{
    Buffer line = {0};
    proposal_comment(&line, "#   ", text);
    if (!strstr(buffer_string(out), buffer_string(&line)))
        buffer_append_text(out, buffer_text(&line));
    buffer_free(&line);
}

void proposal_add_constraint(Proposal *proposal, RuledName table, const char *constraint, const char *remark)
{
    Arena *arena = &proposal->draft->arena;
    const char *schema = table.schema ? arena_printf(arena, "%s.", path_sql_name(arena, table.schema)) : "";
    proposal_list_once(&proposal->constraints, arena_printf(arena, "ALTER TABLE %s%s ADD %s;%s", schema,
                                                            path_sql_name(arena, table.name), constraint, remark));
}

static void note_path(Arena *arena, Buffer *out, const CodePath *path, const char *sqlstate, const char *why)
{
    Buffer statement = {0};
    shorten_lists(&statement, path->statement, path->column_names, path->column_count);
    proposal_comment(out, "#   ", arena_printf(arena, "%s %s: %s", sqlstate, path->table, why));
    proposal_comment(out, "#     ", buffer_string(&statement));
    proposal_comment(out, "#     at ", path->tags);
    proposal_comment(out, "#     ",
                     arena_printf(arena, "user %s, database %s%s%s; seen: %s", path->user, path->database,
                                  *path->application ? ", application " : "", path->application,
                                  number_text(path->count).text));
    buffer_free(&statement);
}

void proposal_note_refused(Proposal *proposal, const CodePath *path, const char *sqlstate, const char *why)
{
    note_path(&proposal->draft->arena, &proposal->refused, path, sqlstate, why);
}

void proposal_note_risk(Proposal *proposal, const CodePath *path, const char *sqlstate, const char *why)
{
    note_path(&proposal->draft->arena, &proposal->risks, path, sqlstate, why);
}
