#include "sql/guess.h"

#include <ctype.h>

/* Past these, a statement counts as naming every column; and further reads and functions go unnoticed. */
enum { MOST_WORDS = 4096, MOST_READS = 32, MOST_FUNCTIONS = 32 };

typedef struct {
    Arena *arena;
    const Neutral *neutral;
    size_t at;
    Buffer accesses, words, functions;
    size_t last_insert; /* its place among the accesses, from 1 */
} Guess;

static Text peek(const Guess *guess)
{
    size_t at = guess->at;
    return neutral_next_word(guess->neutral->text, &at);
}

static Text take(Guess *guess)
{
    return neutral_next_word(guess->neutral->text, &guess->at);
}

static bool take_if(Guess *guess, const char *words)
{
    return neutral_word_is_among(peek(guess), words) && take(guess).length;
}

static bool is_name(Text word)
{
    char first = lexer_byte_at(word, 0);
    return first == '"' || (lexer_is_word_byte(first) && !lexer_is_digit(first) && first != '$');
}

/* As the server spells it: unquoted, or folded. */
static const char *keep_name(const Guess *guess, Text word)
{
    Buffer name = {0}, plain = {0};
    bool is_quoted = word.data[0] == '"';
    for (size_t at = is_quoted; at < word.length - is_quoted; at++) {
        at += is_quoted && word.data[at] == '"';
        buffer_append_char(&name, (char)(is_quoted ? word.data[at] : tolower((unsigned char)word.data[at])));
    }
    if (guess->neutral->is_disguised)
        encoding_append_undisguised(&plain, buffer_text(&name));
    const char *kept = arena_text(guess->arena, buffer_text(guess->neutral->is_disguised ? &plain : &name));
    buffer_free(&name);
    buffer_free(&plain);
    return kept;
}

/* [ONLY] [(] name[.name[.name]] [)] [*]. It has no name if something else comes. */
static Access take_table(Guess *guess)
{
    Access access = {.is_only = take_if(guess, "only "), .has_other_conditions = true};
    bool is_wrapped = access.is_only && take_if(guess, "( ");
    do {
        if (!is_name(peek(guess)))
            return (Access){0};
        access.table = (TableName){access.table.name, keep_name(guess, take(guess))};
    } while (take_if(guess, ". "));
    (void)take_if(guess, is_wrapped ? ") " : "* ");
    return access;
}

static void add_access(Guess *guess, Access access, bool inserts, bool updates, bool deletes)
{
    access.inserts = access.may_skip_inserts = inserts;
    access.updates = updates;
    access.deletes = deletes;
    access.returned.has_all = !inserts && !updates && !deletes;
    if (access.table.name)
        BUFFER_PUSH(&guess->accesses, access);
}

static void read_update(Guess *guess)
{
    Access access = take_table(guess);
    (void)take_if(guess, "as ");
    if (!text_is_ignoring_case(peek(guess), "set"))
        take(guess);
    if (take_if(guess, "set "))
        add_access(guess, access, false, true, false);
}

/* What follows a word, if that starts a write. `previous` only tells the DO UPDATE of an upsert. */
static void read_write(Guess *guess, Text previous, Text word)
{
    if (text_is_ignoring_case(word, "update")) {
        if (guess->last_insert && text_is_ignoring_case(previous, "do") && !guess->accesses.failed)
            BUFFER_ITEMS(&guess->accesses, Access)[guess->last_insert - 1].updates = true;
        read_update(guess);
    } else if (text_is_ignoring_case(word, "delete") && take_if(guess, "from ")) {
        add_access(guess, take_table(guess), false, false, true);
    } else if (text_is_ignoring_case(word, "merge") && take_if(guess, "into ")) {
        add_access(guess, take_table(guess), true, true, true);
    } else if (text_is_ignoring_case(word, "insert") && take_if(guess, "into ")) {
        add_access(guess, take_table(guess), true, false, false);
        guess->last_insert = BUFFER_COUNT(&guess->accesses, Access);
    } else if (text_is_ignoring_case(word, "truncate") && !take_if(guess, "on or , ")) {
        (void)take_if(guess, "table ");
        do
            add_access(guess, take_table(guess), false, false, true);
        while (take_if(guess, ", "));
    }
}

static void add_name(Guess *guess, Buffer *names, Text word, size_t limit)
{
    if (BUFFER_COUNT(names, char *) > limit)
        return;
    const char *name = keep_name(guess, word);
    FOR_EACH (known, BUFFER_ITEMS(names, const char *), BUFFER_COUNT(names, char *))
        if (strcmp(*known, name) == 0)
            return;
    buffer_append(names, (const void *)&name, sizeof(char *));
}

/* Whether a table may follow this word: FROM, JOIN, or a comma in a FROM clause. */
static bool leads_to_table(Text word, bool *is_in_from)
{
    bool is_keyword = neutral_word_is_among(word, "from join ");
    *is_in_from =
        is_keyword || (*is_in_from && !neutral_word_is_among(word, "where group order select set returning "));
    return is_keyword || (*is_in_from && text_is(word, ","));
}

static void read_source(Guess *guess)
{
    size_t at = guess->at;
    while (take_if(guess, "( "))
        continue;
    if (!neutral_word_is_among(peek(guess), "select values with "))
        add_access(guess, take_table(guess), false, false, false);
    guess->at = at;
}

static void read_words(Guess *guess, Facts *facts)
{
    static SettingChange unknown_change = {.is_uncertain = true};
    Text previous = {0};
    size_t reads = 0;
    bool is_in_from = false;
    for (Text word = take(guess); word.length; previous = word, word = take(guess)) {
        if (leads_to_table(word, &is_in_from) && !facts->changes_schema && reads++ < MOST_READS)
            read_source(guess);
        if (!is_name(word))
            continue;
        size_t at = guess->at;
        add_name(guess, &guess->words, word, facts->changes_schema ? 0 : MOST_WORDS);
        if (text_is(peek(guess), "("))
            add_name(guess, &guess->functions, word, MOST_FUNCTIONS);
        if (text_is_ignoring_case(word, "set_config") || text_is(word, "\"set_config\"")) {
            facts->settings = &unknown_change;
            facts->setting_count = 1;
        }
        facts->cascades |= text_is_ignoring_case(word, "cascade");
        read_write(guess, previous, word);
        guess->at = at;
    }
}

static Facts read_command(Text text)
{
    size_t at = 0;
    Text first = neutral_next_word(text, &at);
    bool is_copy = text_is_ignoring_case(first, "copy");
    Facts facts = {
        .kind = STATEMENT_UNREADABLE,
        .changes_schema = neutral_word_is_among(first, "create alter drop grant revoke reassign import security do "),
    };
    bool is_maintenance = facts.changes_schema || text_is_ignoring_case(first, "reindex");
    for (long depth = 0; at < text.length && (is_copy || is_maintenance);) {
        Text word = neutral_next_word(text, &at);
        depth += neutral_nesting_of(word);
        facts.copies_in |= is_copy && depth == 0 && text_is_ignoring_case(word, "from");
        facts.is_concurrent |= is_maintenance && text_is_ignoring_case(word, "concurrently");
    }
    return facts;
}

static void *keep_and_free(Arena *arena, Buffer *items)
{
    void *kept = arena_copy(arena, items->data, items->length);
    buffer_free(items);
    return kept;
}

Facts guess_facts(Arena *arena, const Neutral *neutral)
{
    Facts facts = read_command(neutral->text);
    Guess guess = {.arena = arena, .neutral = neutral};
    read_words(&guess, &facts);

    ColumnSet words = {.count = BUFFER_COUNT(&guess.words, char *)};
    words.has_all = facts.changes_schema || words.count > MOST_WORDS;
    words.names = keep_and_free(arena, &guess.words);
    facts.function_count = facts.changes_schema ? 0 : BUFFER_COUNT(&guess.functions, char *);
    facts.functions = keep_and_free(arena, &guess.functions);
    facts.access_count = BUFFER_COUNT(&guess.accesses, Access);
    facts.accesses = keep_and_free(arena, &guess.accesses);
    FOR_EACH (access, facts.accesses, facts.access_count)
        if (access->updates)
            access->tested = words;
    return facts;
}
