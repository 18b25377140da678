#include "suggest/proposal.h"

#include "base/printable.h"
#include "base/utf8.h"
#include "config/rules_names.h"

enum { LONGEST_QUOTE = 300 };

Proposal proposal_new(const Summary *summary, RulesDraft *draft)
{
    Proposal proposal = {.summary = summary, .draft = draft};
    proposal.writes = ARENA_NEW(&draft->arena, SeenWrite, HASH_COUNT(summary->paths));
    for (const CodePath *path = keyed_first(summary->paths); path; path = keyed_next(path)) {
        RuledName table;
        if (path_is_write(path) && path->harm != HARM_NONE && proposal_name_table(&proposal, path->table, &table))
            proposal.writes[proposal.write_count++] = (SeenWrite){path, path_sql(&draft->arena, path), table};
    }
    return proposal;
}

void proposal_free(Proposal *proposal)
{
    buffer_free(&proposal->refused);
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
