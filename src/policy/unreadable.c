/* What cannot be read is judged by its words: a keyword that changes rows, beside the name of a protected table. */
#include "policy/judge.h"
#include "policy/target.h"

typedef struct {
    const Rules *rules;
    const TableRule *table;
    bool changes_rows;
    bool follows_qualifier;
} Search;

static bool is_one_of(Text word, const char *const *words, size_t count)
{
    FOR_EACH (each, words, count) {
        if (text_is(word, *each))
            return true;
    }
    return false;
}

static bool visit_word(Text word, void *context)
{
    static const char *const CHANGES[] = {"update", "delete", "merge", "truncate"};
    /* As in FOR UPDATE, ON DELETE CASCADE and BEFORE UPDATE, which change nothing. */
    static const char *const QUALIFIERS[] = {"for", "on", "before", "after", "or", "of", "grant", "revoke", "no"};
    Search *search = context;
    search->changes_rows |= !search->follows_qualifier && is_one_of(word, CHANGES, COUNT_OF(CHANGES));
    search->follows_qualifier =
        is_one_of(word, QUALIFIERS, COUNT_OF(QUALIFIERS)) || (search->follows_qualifier && text_is(word, "key"));

    char name[LONGEST_NAME + 1] = "";
    memcpy(name, word.data, word.length < LONGEST_NAME ? word.length : LONGEST_NAME);
    for (const TableRule *rule = NULL; (rule = rules_next_for_table(search->rules, NULL, name, rule));) {
        if (rule->append_only || (rule->guard_count && !search->table))
            search->table = rule;
    }
    return search->changes_rows && search->table && search->table->append_only;
}

static void word_unreadable(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "this statement may change rows of %s, and lockgate cannot read it",
                  verdict->text_table);
    buffer_printf(&wording->detail, "%s", verdict->text);
    buffer_printf(&wording->hint, "Send the write as a plain statement of its own, or give this client mode: observe "
                                  "under clients in the rules.");
}

static const char *reason(const Case *subject)
{
    if (subject->run->facts->kind == STATEMENT_DO)
        return "The body of a DO block runs inside the server, out of lockgate's sight.";
    if (subject->run->facts->kind != STATEMENT_UNREADABLE)
        return "It shares one query string with a COPY, or with a statement that lockgate cannot parse.";
    return "It has a syntax error, is too large or deep, or needs a newer grammar than lockgate --version names.";
}

Need judge_unreadable(Case *subject)
{
    Search search = {.rules = subject->warden->rules};
    if (search.rules->table_count)
        statement_find_word(subject->statement, subject->run->facts->kind == STATEMENT_DO, visit_word, &search);
    if (!search.changes_rows || !search.table)
        return NEED_NOTHING;
    Arena *arena = &subject->run->arena;
    TableLabel place = {arena_string(arena, search.table->schema ? search.table->schema : subject->warden->schema),
                        arena_string(arena, search.table->name)};
    Verdict verdict = {.rule = RULE_UNREADABLE,
                       .action = ACTION_ALLOWED,
                       .word = word_unreadable,
                       .text = reason(subject),
                       .place = arena_copy(arena, &place, sizeof place),
                       .text_table = target_label(place, arena)};
    if (subject->is_allowed && !search.table->append_only) {
        case_note(subject, verdict);
    } else {
        verdict.sqlstate = "LG006";
        case_refuse(subject, verdict);
    }
    return NEED_NOTHING;
}
