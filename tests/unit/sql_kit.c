#include "tests/unit/sql_kit.h"

#include "tests/support/basics.h"

typedef struct {
    Buffer *out;
    const Statement *statement;
} Printer;

bool sql_read(Script *script, ShapeCache *cache, Text text, Dialect dialect)
{
    ScriptResult result = script_read(script, cache, text, dialect);
    if (result != SCRIPT_TOO_SLOW)
        return result == SCRIPT_READ;
    result = script_read_slowly(script, text, dialect);
    script_share_shapes(script, cache);
    return result == SCRIPT_READ;
}

static void append_slot(Buffer *out, const Statement *statement, uint32_t index)
{
    Slot slot = statement->slots[index];
    for (uint32_t item = 0; item < slot.count; item++) {
        Constant constant = statement->constants[slot.first + item * slot.stride];
        buffer_append_string(out, item ? "," : "");
        buffer_append(out, statement->text.data + constant.offset, constant.length);
        buffer_append_string(out, constant.length ? "" : "?");
    }
}

static void append_clause(Buffer *out, const Statement *statement, const char *label, Clause clause)
{
    buffer_append_string(out, clause.is_there ? label : "");
    buffer_append_text(out, clause.before);
    if (!clause.slot_count)
        return;
    Slot last = statement->slots[clause.first_slot + clause.slot_count - 1];
    Constant from = statement->constants[statement->slots[clause.first_slot].first];
    Constant to = statement->constants[last.first + (last.count - 1) * last.stride];
    buffer_append_text(out, text_slice(statement->text, from.offset, to.offset + to.length));
    buffer_append_text(out, clause.after);
}

void sql_append_filter(Buffer *out, const Statement *statement, const Access *access)
{
    const RowFilter *filter = access->filter;
    if (!filter)
        return;
    append_clause(out, statement, "", filter->where);
    append_clause(out, statement, " |and ", filter->condition);
    append_clause(out, statement, filter->from_has_table ? " |from " : " |joins ", filter->from);
    append_clause(out, statement, " |with ", filter->with);
}

static void put(const Printer *printer, const char *string)
{
    buffer_append_string(printer->out, string);
}

static void put_if(const Printer *printer, bool is_set, const char *word)
{
    if (is_set)
        buffer_printf(printer->out, " %s", word);
}

static void put_operands(const Printer *printer, const Operand *operands, size_t count)
{
    FOR_EACH (operand, operands, count) {
        put(printer, operand == operands ? "" : " ");
        put(printer, operand->is_negated ? "-" : "");
        put(printer, operand->kind == OPERAND_ARRAY ? "@" : "");
        if (operand->kind == OPERAND_SLOT || operand->kind == OPERAND_ARRAY)
            append_slot(printer->out, printer->statement, operand->slot);
        else if (operand->kind == OPERAND_WORD)
            put(printer, operand->word);
        else
            put(printer, operand->kind == OPERAND_NULL ? "NULL" : "?");
        if (operand->cast)
            buffer_printf(printer->out, "::%s", operand->cast);
    }
}

static void put_names(const Printer *printer, const char *label, ColumnSet set)
{
    if (!set.count && !set.has_all)
        return;
    buffer_printf(printer->out, " %s(%s", label, set.has_all ? "*" : "");
    for (size_t index = 0; index < set.count; index++)
        buffer_printf(printer->out, "%s%s", index || set.has_all ? " " : "", set.names[index]);
    put(printer, ")");
}

static void put_condition(const Printer *printer, const char *label, const Condition *condition)
{
    put_names(printer, label,
              (ColumnSet){condition->columns, condition->columns ? condition->width : 0, !condition->columns});
    for (size_t row = 0; row < condition->height; row++) {
        put(printer, "[");
        put_operands(printer, condition->operands + row * condition->width, condition->width);
        put(printer, "]");
    }
    if (condition->if_unique)
        buffer_printf(printer->out, "via(%s)", condition->if_unique);
}

static void put_access_flags(const Printer *printer, const Access *access)
{
    static const char *const locks[] = {"", "for-key-share", "for-share", "for-no-key-update", "for-update"};
    put_if(printer, access->is_only, "only");
    put_if(printer, !access->owns_names, "guessed");
    put_if(printer, access->inserts, "inserts");
    put_if(printer, access->updates, "updates");
    put_if(printer, access->deletes, "deletes");
    put_if(printer, access->may_skip_inserts, "may-skip");
    put_if(printer, access->is_main, "main");
    put_if(printer, access->is_top_level, "top");
    put_if(printer, access->lock, locks[access->lock]);
    put_if(printer, access->never_waits, "nowait");
    put_if(printer, access->is_limited, "limited");
    put_if(printer, access->is_outer_nullable, "nullable");
    put_if(printer, access->is_summarised, "summarised");
    if (access->order)
        buffer_printf(printer->out, " order(%s%s)", access->order, access->is_descending ? " desc" : "");
}

static void put_access(const Printer *printer, const Access *access)
{
    const TableName *table = &access->table;
    buffer_printf(printer->out, " | %s%s%s%s%s", table->schema ? table->schema : "", table->schema ? "." : "",
                  table->name, access->alias ? "~" : "", access->alias ? access->alias : "");
    put_access_flags(printer, access);
    FOR_EACH (condition, access->conditions, access->condition_count)
        put_condition(printer, "key", condition);
    put_if(printer, access->has_other_conditions, "other");
    if (access->offered.width)
        put_condition(printer, "offers", &access->offered);
    put_names(printer, "conflict", access->conflict_columns);
    if (access->conflict_constraint)
        buffer_printf(printer->out, " constraint(%s)", access->conflict_constraint);
    FOR_EACH (assignment, access->assignments, access->assignment_count)
        buffer_printf(printer->out, " sets(%s)", assignment->column);
    put_names(printer, "returns", access->returned);
    put_names(printer, "tests", access->tested);
    put_names(printer, "equal", access->compared);
    put_names(printer, "moves", access->moved);
    put_if(printer, access->filter, "filter{");
    sql_append_filter(printer->out, printer->statement, access);
    put(printer, access->filter ? "}" : "");
}

static void put_source(const Printer *printer, const char *before, ColumnSource source)
{
    put(printer, before);
    for (uint64_t bits = source.accesses; bits; bits &= bits - 1)
        buffer_printf(printer->out, "%s%d", bits == source.accesses ? "" : "/", __builtin_ctzll(bits));
    buffer_printf(printer->out, ".%s", source.column ? source.column : "*");
}

static void put_outputs(const Printer *printer, const Facts *facts)
{
    put_if(printer, facts->output_count, "| out");
    FOR_EACH (output, facts->outputs, facts->output_count) {
        if (output->kind == OUTPUT_COLUMN || output->kind == OUTPUT_ALL)
            put_source(printer, " ", output->source);
        else if (output->kind == OUTPUT_COLUMN_TEXT)
            put_source(printer, " text:", output->source);
        else
            put(printer, output->kind == OUTPUT_OTHER ? " ?" : " ?*");
    }
    FOR_EACH (link, facts->links, facts->link_count) {
        put_source(printer, " ", link->left);
        put_source(printer, "=", link->right);
    }
}

static void put_call(const Printer *printer, const char *label, const Operand *operands, size_t count)
{
    buffer_printf(printer->out, " %s(", label);
    put_operands(printer, operands, count);
    put(printer, ")");
}

static void put_effects(const Printer *printer, const Facts *facts)
{
    put_if(printer, facts->is_wrapped, "wrapped");
    put_if(printer, facts->copies_in, "copies-in");
    put_if(printer, facts->changes_schema, "ddl");
    put_if(printer, facts->makes_temporary, "temporary");
    put_if(printer, facts->is_concurrent, "concurrent");
    put_if(printer, facts->cascades, "cascades");
    put_if(printer, facts->chains, "chains");
    put_if(printer, facts->is_held, "held");
    put_if(printer, facts->isolation, facts->isolation == ISOLATION_SNAPSHOT ? "snapshot" : "read-committed");
    put_if(printer, facts->access_mode, facts->access_mode == ACCESS_MODE_READ_ONLY ? "read-only" : "read-write");
    if (facts->table_lock)
        buffer_printf(printer->out, " mode=%d", facts->table_lock);
    FOR_EACH (change, facts->settings, facts->setting_count) {
        put_call(printer, "name", &change->name, 1);
        put_call(printer, "to", change->values, change->value_count);
        put_call(printer, "local", &change->is_local, 1);
        put_if(printer, change->is_uncertain, "uncertain");
    }
    FOR_EACH (lock, facts->advisory_locks, facts->advisory_lock_count)
        put_call(printer, lock->is_transaction_level ? "xact-lock" : "session-lock", lock->keys, lock->key_count);
    put_names(printer, "calls", (ColumnSet){facts->functions, facts->function_count, false});
    if (facts->argument_count)
        put_call(printer, "arguments", facts->arguments, facts->argument_count);
}

static void put_facts(const Printer *printer, const Facts *facts)
{
    static const char *const kinds[] = {
        "other",
        "empty",
        "unreadable",
        "query",
        "copy-from",
        "truncate",
        "lock",
        "do",
        "call",
        "begin",
        "commit",
        "rollback",
        "savepoint",
        "release",
        "rollback-to",
        "set-transaction",
        "set-characteristics",
        "set",
        "discard-all",
        "prepare",
        "execute",
        "deallocate",
        "declare",
        "fetch",
        "close",
    };
    put(printer, kinds[facts->kind]);
    put_if(printer, facts->name, facts->name);
    put_effects(printer, facts);
    FOR_EACH (access, facts->accesses, facts->access_count)
        put_access(printer, access);
    put_outputs(printer, facts);
    if (facts->prepared) {
        put(printer, " as ");
        put_facts(printer, facts->prepared);
    }
}

void sql_describe(Buffer *out, const Statement *statement)
{
    put_facts(&(Printer){out, statement}, statement->shape->facts);
}

void sql_describe_shape(Buffer *out, const Statement *statement)
{
    buffer_append_string(out, statement->shape->text);
}

void sql_describe_text(Buffer *out, const Statement *statement)
{
    buffer_printf(out, "<%s>", kept(statement->text));
}

void sql_describe_values(Buffer *out, const Statement *statement)
{
    Buffer scratch = {0};
    for (size_t index = 0; index < statement->constant_count; index++) {
        const Constant *constant = &statement->constants[index];
        Text value;
        if (constant->kind == CONSTANT_PARAMETER)
            buffer_printf(out, "#%u", statement_parameter_number(statement, constant));
        else if (statement_constant_value(statement, constant, &scratch, &value))
            buffer_printf(out, "<%s>", kept(value));
        else
            buffer_append_char(out, '?');
    }
    buffer_free(&scratch);
}

void sql_describe_comments(Buffer *out, const Statement *statement)
{
    buffer_printf(out, "%s<%s>", statement->is_allowed ? "allowed" : "", kept(statement->tags));
}

static bool add_word(Text word, void *out)
{
    buffer_printf(out, "<%s>", kept(word));
    return text_is(word, "stop");
}

void sql_describe_words(Buffer *out, const Statement *statement)
{
    if (statement_find_word(statement, statement->shape->facts->kind == STATEMENT_DO, add_word, out))
        buffer_append_char(out, '!');
}
