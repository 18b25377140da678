#include "sql/block_summary.h"

#include "base/arena.h"
#include "base/hash.h"
#include "sql/neutral.h"

#include <stdlib.h>

typedef struct {
    uint64_t hash;
    UT_hash_handle hh;
} Member;

typedef struct {
    BlockSummary *summary;
    Arena arena;
    Member *words, *shapes;
    bool changes_rows, reads_catalog;
} Gathering;

/* False if it was there already. */
static bool add_member(Gathering *gathering, Member **set, uint64_t hash)
{
    Member *member = NULL;
    HASH_FIND(hh, *set, &hash, sizeof hash, member);
    if (member)
        return false;
    member = ARENA_NEW(&gathering->arena, Member, 1);
    member->hash = hash;
    HASH_ADD(hh, *set, hash, sizeof hash, member);
    return true;
}

static void add_word(Gathering *gathering, Text word)
{
    BlockSummary *summary = gathering->summary;
    summary->has_more_words |= HASH_COUNT(gathering->words) == MOST_BLOCK_WORDS;
    if (summary->has_more_words || !add_member(gathering, &gathering->words, hash_text(0, word)))
        return;
    buffer_append_text(&summary->words, word);
    buffer_append_char(&summary->words, '\0');
}

static bool visit_word(Text word, void *context)
{
    Gathering *gathering = context;
    gathering->changes_rows |= neutral_word_is_among(word, "update delete merge truncate ");
    gathering->reads_catalog |=
        neutral_word_is_among(word, "information_schema pg_class pg_inherits pg_stat_user_tables pg_tables ");
    add_word(gathering, word);
    return gathering->changes_rows && gathering->summary->has_more_words;
}

static void gather_words(Gathering *gathering, const Statement *block)
{
    statement_find_word(block, true, visit_word, gathering);
    gathering->summary->may_change_any_table = gathering->changes_rows && gathering->reads_catalog;
    if (gathering->changes_rows)
        return;
    HASH_CLEAR(hh, gathering->words);
    buffer_free(&gathering->summary->words);
    gathering->summary->has_more_words = false;
}

static void add_write(Gathering *gathering, Shape *shape)
{
    Buffer *writes = &gathering->summary->writes;
    if (!add_member(gathering, &gathering->shapes, (uintptr_t)shape))
        return;
    buffer_append(writes, (const void *)&shape, sizeof(Shape *));
    if (!writes->failed)
        shape_retain(shape);
}

static void add_inner_block(Gathering *gathering, const BlockSummary *inner)
{
    FOR_EACH (shape, BUFFER_ITEMS(&inner->writes, Shape *), BUFFER_COUNT(&inner->writes, Shape *))
        add_write(gathering, *shape);
    for (size_t at = 0; at < inner->words.length; at += strlen(inner->words.data + at) + 1)
        add_word(gathering, text_of(inner->words.data + at));
    gathering->summary->has_more_words |= inner->has_more_words;
    gathering->summary->may_change_any_table |= inner->may_change_any_table;
}

static bool changes_rows(const Facts *facts)
{
    FOR_EACH (access, facts->accesses, facts->access_count)
        if (access->updates || access->deletes)
            return true;
    return false;
}

static bool sets_search_path(const Facts *facts)
{
    FOR_EACH (setting, facts->settings, facts->setting_count)
        if (setting->name.kind == OPERAND_WORD && strcmp(setting->name.word, "search_path") == 0)
            return true;
    return false;
}

BlockSummary *block_summary_new(const Statement *block, const Script *inner, bool is_whole)
{
    Gathering gathering = {.summary = ALLOC(BlockSummary)};
    gathering.summary->references = 1;
    if (!is_whole)
        gather_words(&gathering, block);
    bool has_own_path = false;
    FOR_EACH (statement, inner->statements, inner->count) {
        has_own_path |= sets_search_path(statement->shape->facts);
        gathering.summary->may_change_any_table |= has_own_path && changes_rows(statement->shape->facts);
        if (changes_rows(statement->shape->facts) || statement->shape->facts->destroyed_count)
            add_write(&gathering, statement->shape);
        else if (statement->block)
            add_inner_block(&gathering, statement->block);
    }
    HASH_CLEAR(hh, gathering.words);
    HASH_CLEAR(hh, gathering.shapes);
    arena_free(&gathering.arena);
    if (!gathering.summary->writes.failed && !gathering.summary->words.failed)
        return gathering.summary;
    block_summary_release(gathering.summary);
    return NULL;
}

BlockSummary *block_summary_retain(BlockSummary *summary)
{
    if (summary)
        summary->references++;
    return summary;
}

void block_summary_release(BlockSummary *summary)
{
    if (!summary || --summary->references)
        return;
    FOR_EACH (shape, BUFFER_ITEMS(&summary->writes, Shape *), BUFFER_COUNT(&summary->writes, Shape *))
        shape_release(*shape);
    buffer_free(&summary->writes);
    buffer_free(&summary->words);
    free(summary);
}

size_t block_summary_size(const BlockSummary *summary)
{
    return summary ? sizeof *summary + summary->writes.capacity + summary->words.capacity : 0;
}
