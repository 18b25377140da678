/* All that the checks need to know of a DO block, gathered where the text is read, so that judging it takes no time on
 * an event loop. It has counted references, and belongs to one thread at a time. */
#ifndef LOCKGATE_SQL_BLOCK_SUMMARY_H
#define LOCKGATE_SQL_BLOCK_SUMMARY_H

#include "sql/script.h"

enum { MOST_BLOCK_WORDS = 65536 };

typedef struct BlockSummary {
    size_t references;
    Buffer writes; /* Shape *, held: of its statements that update, delete or drop, and those of blocks inside it */
    /* If it may build such a statement from pieces: its words, in lower case, each once and ended by a NUL. */
    Buffer words;
    bool has_more_words; /* than are listed */
    /* It changes rows of tables that it does not name: it takes names from the catalog, or sets its own search_path. */
    bool may_change_any_table;
} BlockSummary;

/* `inner` has the block's statements, and `is_whole` says that it can run no others. NULL if memory ran out. */
BlockSummary *block_summary_new(const Statement *block, const Script *inner, bool is_whole);
/* These take NULL too. */
BlockSummary *block_summary_retain(BlockSummary *summary);
void block_summary_release(BlockSummary *summary);
size_t block_summary_size(const BlockSummary *summary);

#endif
