/* SQL text to statements. One fast pass splits the text, and turns each statement into a shape plus its constants;
 * only a shape that the cache has not seen is parsed.
 *
 *     UPDATE t SET n = 5 WHERE id IN (7, $1, 9) -- note
 *     shape      UPDATE t SET n = $1 WHERE id IN ($2)
 *     constants  5  7  $1  9
 *     slots      {first 0, count 1}  {first 1, count 3, stride 1}
 *
 * A list of constants folds into one slot, and a run of VALUES rows into one row, so that the length of a list
 * makes no new shape. A cache, and the shapes in it, belong to one thread at a time. */
#ifndef LOCKGATE_SQL_SCRIPT_H
#define LOCKGATE_SQL_SCRIPT_H

#include "sql/facts.h"
#include "sql/side_effects.h"
#include "sql/statement.h"

/* Counted references. */
typedef struct Shape {
    uint64_t id;      /* the same in every run and thread; the audit log's fingerprint */
    const char *text; /* with $1, $2, ... for its slots, and no comments; cut short past 8 kB */
    const Facts *facts;
    SideEffects side_effects;
    /* For the cache's user. Released with the shape. */
    void *attachment;
    void (*release_attachment)(void *attachment);
} Shape;

Shape *shape_retain(Shape *shape);
void shape_release(Shape *shape);
/* Counts these bytes toward the limit of the shape's cache, in place of the figure given before. That may push out any
 * shape, this one too, so the caller must hold a reference. */
void shape_set_attachment_size(Shape *shape, size_t size);

/* Shapes by text, under a byte limit; the least recently used go first. */
typedef struct ShapeCache ShapeCache;

typedef struct {
    uint64_t hits, misses, evictions, bytes;
} ShapeCacheCounts;

ShapeCache *shape_cache_new(size_t byte_limit);
void shape_cache_free(ShapeCache *cache);
ShapeCacheCounts shape_cache_counts(const ShapeCache *cache);
/* Borrowed; NULL if it is no longer cached. */
const Shape *shape_cache_find(const ShapeCache *cache, uint64_t id);

/* The statements of one text. All zeroes is empty; reading into it again reuses its storage. It holds its shapes and
 * borrows the text. Blanks between semicolons are no statement; a text with none has one, STATEMENT_EMPTY. */
typedef struct {
    Statement *statements;
    size_t count;
    Buffer statement_storage, constant_storage, slot_storage, scratch, places, mask;
} Script;

typedef enum {
    SCRIPT_READ,
    SCRIPT_TOO_SLOW, /* it would hold up an event loop: call script_read_slowly() on another thread */
    SCRIPT_NO_MEMORY,
} ScriptResult;

/* Spends a few milliseconds at most. */
MUST_CHECK ScriptResult script_read(Script *script, ShapeCache *cache, Text text, Dialect dialect);
/* Takes as long as it takes, on any thread with any stack, and uses no cache. */
MUST_CHECK ScriptResult script_read_slowly(Script *script, Text text, Dialect dialect);
/* Back on the cache's thread: lets the cache keep what script_read_slowly() parsed. */
void script_share_shapes(Script *script, ShapeCache *cache);
/* Lets go of the shapes, and keeps small storage for reuse. */
void script_clear(Script *script);
void script_free(Script *script);

/* Appends the text with $n for each constant and without comments, parsing nothing. */
void sql_append_normalized(Buffer *out, Text text, Dialect dialect);
/* Appends the name in double quotes. */
void sql_append_identifier(Buffer *out, const char *name);
/* The major version of PostgreSQL whose grammar is read. */
const char *sql_grammar_version(void);

#endif
