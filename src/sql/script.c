#include "sql/script.h"

#include "sql/block.h"
#include "sql/block_summary.h"
#include "sql/parser_thread.h"
#include "sql/shape.h"
#include "sql/splitter.h"

/* What script_read() takes on. */
enum {
    QUICK_TEXT_LIMIT = 256 << 10,
    QUICK_STATEMENT_LIMIT = 4096,
    QUICK_PARSE_COST = 4 << 10,
    COST_OF_ANY_PARSE = 32,
};

/* Once a text's statements and their shapes take more memory, the rest of it counts as one unreadable statement. */
enum { LARGEST_SCRIPT = 32 << 20 };

enum { DEEPEST_BLOCK = 4 };

typedef struct {
    Script *script;
    ShapeCache *cache;
    bool is_quick;
    size_t cost_left;
    int depth;          /* of DO blocks around the text */
    size_t blocks_size; /* of its own blocks' summaries */
} Reading;

static ScriptResult read_text(Reading *reading, Text text, Dialect dialect);

static ScriptResult find_shape(Reading *reading, const Neutral *neutral, Shape **shape)
{
    ShapeKey key = shape_key_of(neutral);
    *shape = shape_cache_take(reading->cache, key);
    if (*shape)
        return SCRIPT_READ;
    if (reading->is_quick) {
        size_t cost = neutral_parse_cost(neutral, reading->cost_left);
        if (cost > reading->cost_left || cost + COST_OF_ANY_PARSE > reading->cost_left)
            return SCRIPT_TOO_SLOW;
        reading->cost_left -= cost + COST_OF_ANY_PARSE;
    }
    ScriptResult result = shape_new(key, neutral, reading->is_quick, shape);
    if (result == SCRIPT_READ)
        *shape = shape_cache_adopt(reading->cache, *shape);
    return result;
}

/* Of the latest statement, whose constants are the last in the storage. */
static ScriptResult read_block(Reading *reading, Statement *statement)
{
    if (reading->is_quick)
        return SCRIPT_TOO_SLOW;
    const Buffer *constants = &reading->script->constant_storage;
    if (statement->constant_count)
        statement->constants =
            BUFFER_ITEMS(constants, Constant) + BUFFER_COUNT(constants, Constant) - statement->constant_count;
    Buffer sql = {0};
    Script inner = {0};
    Reading inside = {.script = &inner, .cache = reading->cache, .depth = reading->depth + 1};
    bool is_whole = reading->depth < DEEPEST_BLOCK && block_append_statements(&sql, statement);
    if (!sql.failed && (!sql.length || read_text(&inside, buffer_text(&sql), statement->dialect) == SCRIPT_READ))
        statement->block = block_summary_new(statement, &inner, is_whole);
    reading->blocks_size += block_summary_size(statement->block);
    script_free(&inner);
    buffer_free(&sql);
    return statement->block ? SCRIPT_READ : SCRIPT_NO_MEMORY;
}

static ScriptResult add_statement(Reading *reading, Statement *statement, const Neutral *neutral)
{
    Script *script = reading->script;
    ScriptResult result = find_shape(reading, neutral, &statement->shape);
    if (result != SCRIPT_READ)
        return result;
    BUFFER_PUSH(&script->statement_storage, *statement);
    if (script->statement_storage.failed) {
        shape_release(statement->shape);
        return SCRIPT_NO_MEMORY;
    }
    script->statements = BUFFER_ITEMS(&script->statement_storage, Statement);
    Statement *added = &script->statements[script->count++];
    return added->shape->facts->kind == STATEMENT_DO ? read_block(reading, added) : SCRIPT_READ;
}

/* Comments after the last semicolon belong to the last statement. */
static void add_comments(Statement *statement, const Statement *trailer)
{
    statement->is_allowed |= trailer->is_allowed;
    if (!statement->allowance.length)
        statement->allowance = trailer->allowance;
    if (!statement->tags.length)
        statement->tags = trailer->tags;
}

static size_t size_of_script(const Reading *reading)
{
    const Script *script = reading->script;
    return script->statement_storage.length + script->constant_storage.length + script->slot_storage.length +
           reading->blocks_size + shape_cache_counts(reading->cache).bytes;
}

static ScriptResult add_statements(Reading *reading, Text text, Dialect dialect)
{
    Script *script = reading->script;
    Splitter splitter;
    splitter_start(&splitter, script, text, dialect);
    ScriptResult result = SCRIPT_READ;
    for (size_t parts = 0; result == SCRIPT_READ && !splitter.is_done; parts++) {
        Statement statement;
        Neutral neutral;
        if (reading->is_quick && parts == QUICK_STATEMENT_LIMIT)
            return SCRIPT_TOO_SLOW;
        if (script->count && splitter.start == text.length)
            break;
        splitter.takes_rest = !reading->is_quick && size_of_script(reading) > LARGEST_SCRIPT;
        if (!splitter_next(&splitter, &statement, &neutral))
            return SCRIPT_NO_MEMORY;
        if (neutral.text.length) {
            result = add_statement(reading, &statement, &neutral);
        } else if (splitter.is_done && script->count) {
            add_comments(&script->statements[script->count - 1], &statement);
        } else if (splitter.is_done) {
            statement.text = text;
            result = add_statement(reading, &statement, &neutral);
        }
    }
    return result;
}

/* Once the storage has stopped moving. */
static void point_into_storage(Script *script)
{
    size_t constant = 0, slot = 0;
    FOR_EACH (statement, script->statements, script->count) {
        if (!statement->constant_count)
            continue;
        statement->constants = BUFFER_ITEMS(&script->constant_storage, Constant) + constant;
        statement->slots = BUFFER_ITEMS(&script->slot_storage, Slot) + slot;
        constant += statement->constant_count;
        slot += statement->slot_count;
    }
}

static ScriptResult read_text(Reading *reading, Text text, Dialect dialect)
{
    script_clear(reading->script);
    if (reading->is_quick && text.length > QUICK_TEXT_LIMIT)
        return SCRIPT_TOO_SLOW;
    ScriptResult result = add_statements(reading, text, dialect);
    if (result == SCRIPT_READ)
        point_into_storage(reading->script);
    else
        script_clear(reading->script);
    return result;
}

ScriptResult script_read(Script *script, ShapeCache *cache, Text text, Dialect dialect)
{
    Reading reading = {script, cache, .is_quick = true, .cost_left = QUICK_PARSE_COST};
    return read_text(&reading, text, dialect);
}

typedef struct {
    Script *script;
    Text text;
    Dialect dialect;
    ScriptResult result;
} SlowRead;

static void read_slowly(void *argument)
{
    SlowRead *call = argument;
    Reading reading = {.script = call->script, .cache = shape_cache_new(SIZE_MAX)};
    call->result = read_text(&reading, call->text, call->dialect);
    shape_cache_free(reading.cache);
    buffer_free(&call->script->scratch);
    buffer_free(&call->script->places);
}

ScriptResult script_read_slowly(Script *script, Text text, Dialect dialect)
{
    SlowRead call = {.script = script, .text = text, .dialect = dialect};
    if (parser_thread_run(read_slowly, &call))
        return call.result;
    script_clear(script);
    return SCRIPT_NO_MEMORY;
}

void script_share_shapes(Script *script, ShapeCache *cache)
{
    /* A text with more statements than script_read() takes would only push out shapes that are in use. */
    if (script->count > QUICK_STATEMENT_LIMIT)
        return;
    FOR_EACH (statement, script->statements, script->count)
        statement->shape = shape_cache_adopt(cache, statement->shape);
}

static inline void let_go(Script *script, void (*empty)(Buffer *buffer))
{
    FOR_EACH (statement, script->statements, script->count) {
        shape_release(statement->shape);
        block_summary_release(statement->block);
    }
    script->statements = NULL;
    script->count = 0;
    Buffer *buffers[] = {&script->statement_storage, &script->constant_storage, &script->slot_storage,
                         &script->scratch,           &script->places,           &script->mask};
    FOR_EACH (buffer, buffers, COUNT_OF(buffers))
        empty(*buffer);
}

void script_clear(Script *script)
{
    let_go(script, buffer_clear);
}

void script_free(Script *script)
{
    let_go(script, buffer_free);
}

void sql_append_normalized(Buffer *out, Text text, Dialect dialect)
{
    Script storage = {0};
    Splitter splitter;
    splitter_start(&splitter, &storage, text, dialect);
    for (size_t start = out->length; !splitter.is_done && !out->failed;) {
        Statement statement;
        Neutral neutral;
        if (!splitter_next(&splitter, &statement, &neutral)) {
            out->failed = true;
        } else if (neutral.text.length) {
            buffer_append_string(out, out->length > start ? "; " : "");
            neutral_append_numbered(out, &neutral, SIZE_MAX);
        }
    }
    script_free(&storage);
}

void sql_append_identifier(Buffer *out, const char *name)
{
    buffer_append_char(out, '"');
    for (const char *quote = NULL; (quote = strchr(name, '"')); name = quote + 1) {
        buffer_append(out, name, (size_t)(quote - name));
        buffer_append_string(out, "\"\"");
    }
    buffer_append_string(out, name);
    buffer_append_char(out, '"');
}
