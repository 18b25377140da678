/* SQL text to statements. One fast pass splits the text, and turns each statement into a shape plus its constants;
 * only a shape that the cache has not seen is parsed.
 *
 *     UPDATE t SET n = 5 WHERE id IN (7, $1, 9) -- note
 *     shape      UPDATE t SET n = $1 WHERE id IN ($2)
 *     constants  5  7  $1  9
 *     slots      {first 0, count 1}  {first 1, count 3, stride 1}
 *
 * A list of constants folds into one slot, and a run of like VALUES rows into one row, so that the length of a list
 * makes no new shape. A cache, and the shapes in it, belong to one thread at a time. */
#ifndef LOCKGATE_SQL_SCRIPT_H
#define LOCKGATE_SQL_SCRIPT_H

#include "base/buffer.h"
#include "sql/facts.h"

/* How the server will read this client's text. */
typedef enum {
    ENCODING_UTF8,
    ENCODING_SINGLE_BYTE,
    ENCODING_EUC,    /* multibyte, with no ASCII byte inside a character */
    ENCODING_SJIS,   /* from here on, a later byte of a character can look like ASCII */
    ENCODING_DOUBLE, /* BIG5, GBK, UHC, JOHAB */
    ENCODING_GB18030,
} Encoding;

typedef struct {
    Encoding encoding;
    bool has_backslash_escapes; /* standard_conforming_strings is off */
} Dialect;

/* From the value of client_encoding. */
Encoding encoding_named(Text name);
size_t encoding_count_characters(Encoding encoding, Text text);

/* Counted references. */
typedef struct Shape {
    uint64_t id;      /* the same in every run and thread; the audit log's fingerprint */
    const char *text; /* with $1, $2, ... for its slots, and no comments; cut short past 8 kB */
    const Facts *facts;
    /* For the cache's user. Released with the shape. */
    void *attachment;
    void (*release_attachment)(void *attachment);
} Shape;

Shape *shape_retain(Shape *shape);
void shape_release(Shape *shape);

typedef enum { CONSTANT_NUMBER, CONSTANT_STRING, CONSTANT_PARAMETER, CONSTANT_OTHER /* bit strings */ } ConstantKind;

/* A literal or $n as written: a part of the statement's `text`. After `(`, `[` or `,` a number has its minus sign. */
typedef struct {
    uint32_t offset, length;
    ConstantKind kind;
} Constant;

/* constants[first], constants[first + stride], ... */
typedef struct {
    uint32_t first, count, stride;
} Slot;

typedef struct {
    Shape *shape;
    Text text; /* from the end of the statement before it, up to its own semicolon */
    Dialect dialect;
    const Constant *constants;
    const Slot *slots;
    uint32_t constant_count, slot_count;
    bool is_allowed; /* it carries the comment lockgate:allow */
    Text tags;       /* the inside of its sqlcommenter (key='value',...) or marginalia (key:value,...) comment */
} Statement;

/* The n of a CONSTANT_PARAMETER. */
uint32_t statement_parameter_number(const Statement *statement, const Constant *constant);
/* What a number or string means: a part of the text, or decoded into `scratch` (which is cleared first). A number comes
 * as decimal digits with its sign. False if that is not certain. */
MUST_CHECK bool statement_constant_value(const Statement *statement, const Constant *constant, Buffer *scratch,
                                         Text *value);
/* Calls `visit` with each word and quoted name outside comments, in lower case, until it returns true. Gives whether it
 * did. With `looks_in_strings`, as for the body of a DO block, words inside strings count too. */
bool statement_find_word(const Statement *statement, bool looks_in_strings, bool (*visit)(Text word, void *context),
                         void *context);
/* A copy that outlives its script and text, in one block; NULL if memory ran out. It holds its shape. */
MUST_CHECK Statement *statement_keep(const Statement *statement);
void statement_free(Statement *kept);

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
    Buffer statement_storage, constant_storage, slot_storage, scratch, places, openings, mask;
} Script;

typedef enum {
    SCRIPT_READ,
    SCRIPT_TOO_SLOW, /* it would hold up an event loop: call script_read_slowly() on another thread */
    SCRIPT_NO_MEMORY,
} ScriptResult;

/* Spends about a millisecond at most. */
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
