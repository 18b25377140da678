#include "report/path_sql.h"

#include "guess/logged_sql.h"
#include "guess/naming.h"

static bool is_among(const char *name, const char *const *names, size_t count)
{
    FOR_EACH (other, names, count)
        if (strcmp(*other, name) == 0)
            return true;
    return false;
}

static bool has_part(const Formula *formula, FormulaKind kind)
{
    FOR_EACH (part, formula->parts, formula->count)
        if (has_part(part, kind))
            return true;
    return formula->kind == kind;
}

static SetKind kind_of(const Formula *value)
{
    if (has_part(value, FORMULA_COLUMN))
        return has_part(value, FORMULA_SUBTRACT) ? SET_SUBTRACT : SET_IN_SERVER;
    if (has_part(value, FORMULA_TABLES))
        return SET_RECOUNT;
    return has_part(value, FORMULA_SERVER) ? SET_IN_SERVER : SET_OVERWRITE;
}

static SetKind kind_in(const Access *write, const char *column)
{
    for (size_t at = 0; write && at < write->assignment_count; at++)
        if (strcmp(write->assignments[at].column, column) == 0)
            return kind_of(&write->assignments[at].value);
    return SET_OVERWRITE;
}

enum { RANK_OF_CLOCKS = 2 };

static int rank_of(const CodePath *path, const char *column)
{
    if (name_is_clock(column))
        return RANK_OF_CLOCKS;
    return name_is_counter(path->table, column) || name_is_status(column) ? 0 : 1;
}

/* A finding about an overwrite lists the columns at risk. One about a check lists its key instead. */
static void list_columns(Arena *arena, PathSql *sql, const CodePath *path, const Access *write, const Access *read)
{
    bool is_listed = path->rule != RULE_UNLOCKED_CHECK;
    size_t count = is_listed ? path->column_count : write ? write->assignment_count : 0;
    sql->columns = ARENA_NEW(arena, SetColumn, count);
    for (int rank = 0; rank <= RANK_OF_CLOCKS; rank++)
        for (size_t at = 0; at < count; at++) {
            const char *name = is_listed ? path->column_names[at] : write->assignments[at].column;
            if (rank_of(path, name) != rank)
                continue;
            bool is_returned =
                read && (read->returned.has_all || is_among(name, read->returned.names, read->returned.count));
            bool is_said_read = is_listed && path->reads & ~(1U << READ_NONE | 1U << READ_UNSTATED);
            sql->columns[sql->column_count++] =
                (SetColumn){arena_string(arena, name), kind_in(write, name), is_returned || is_said_read};
        }
}

/* The finding may name only the column that turns are taken by, and UNIQUE needs them all. */
static void list_key(Arena *arena, PathSql *sql, const CodePath *path, const Access *read)
{
    size_t most = path->column_count;
    for (size_t at = 0; read && at < read->condition_count; at++)
        most += read->conditions[at].width;
    sql->key = ARENA_NEW(arena, const char *, most);
    FOR_EACH (name, path->column_names, path->column_count)
        sql->key[sql->key_count++] = *name;
    for (size_t at = 0; read && at < read->condition_count; at++)
        FOR_EACH (name, read->conditions[at].columns, read->conditions[at].width)
            if (!is_among(*name, sql->key, sql->key_count))
                sql->key[sql->key_count++] = arena_string(arena, *name);
}

/* Two columns that are tested, and not for equality, one of them named like a beginning. */
static bool find_range(Arena *arena, PathSql *sql, const Access *read)
{
    const char *start = NULL, *end = NULL;
    FOR_EACH (name, read->tested.names, read->tested.count) {
        if (is_among(*name, sql->key, sql->key_count))
            continue;
        if (name_says(*name, ANYWHERE, "start,starts,begin,begins,from,check in,checkin,arrival"))
            start = *name;
        else if (name_says(*name, ANYWHERE, "end,ends,stop,to,until,check out,checkout,departure"))
            end = *name;
    }
    sql->asked[0] = arena_string(arena, start);
    sql->asked[1] = arena_string(arena, end);
    return start && end;
}

static ReadQuestion question_of(Arena *arena, PathSql *sql, const CodePath *path, const Access *read)
{
    if (find_range(arena, sql, read))
        return ASKS_OVERLAP;
    if (strcasestr(path->related, "max(") && read->returned.count == 1) {
        sql->asked[0] = arena_string(arena, read->returned.names[0]);
        return ASKS_HIGHEST;
    }
    if (strcasestr(path->related, "sum("))
        return ASKS_SUM;
    if (strcasestr(path->related, "count("))
        return ASKS_COUNT;
    bool shows_rows = !read->is_limited && read->is_top_level && (read->returned.count || read->returned.has_all);
    bool is_by_parent = sql->key_count == 1 && name_says(sql->key[0], AT_THE_END, "id");
    return shows_rows && (is_by_parent || strcasestr(path->related, "order by")) ? ASKS_LIST : ASKS_ROW;
}

static bool is_key_all(const PathSql *sql, const CodePath *path, const Script *reading, const Access *read)
{
    FOR_EACH (name, sql->key, sql->key_count)
        if (name_is_status(*name) || name_says(*name, ANYWHERE, "is,has,deleted,active"))
            return false;
    return !read->has_other_conditions && !strcasestr(path->related, " desc") &&
           reading->statements->shape->facts->access_count == 1;
}

PathSql path_sql(Arena *arena, const CodePath *path)
{
    Script writing = {0}, reading = {0};
    const Access *write = logged_access(&writing, path->statement, path->table);
    const Access *read = logged_access(&reading, path->related, path->table);
    PathSql sql = {.inserts = write && write->inserts && !write->updates, .deletes = write && write->deletes};
    list_columns(arena, &sql, path, write, read);
    if (path->rule == RULE_UNLOCKED_CHECK)
        list_key(arena, &sql, path, read);
    sql.question = read ? question_of(arena, &sql, path, read) : ASKS_LIST;
    sql.is_key_all = read && is_key_all(&sql, path, &reading, read);
    script_free(&writing);
    script_free(&reading);
    return sql;
}

const char *path_sql_name(Arena *arena, const char *name)
{
    if (!name[strspn(name, "abcdefghijklmnopqrstuvwxyz_0123456789")] && !strchr("0123456789", name[0]) &&
        !name_says(name, AS_A_WHOLE, "user,order,group,from,to,end,limit,offset,table,check,default"))
        return name;
    Buffer quoted = {0};
    sql_append_identifier(&quoted, name);
    const char *kept = arena_string(arena, buffer_string(&quoted));
    buffer_free(&quoted);
    return kept;
}

const char *path_constraint(Arena *arena, const PathSql *sql)
{
    if (!sql->inserts || sql->question == ASKS_SUM || sql->question == ASKS_LIST)
        return NULL;
    const char *key = "", *suffix = sql->question == ASKS_OVERLAP ? " WITH =" : "";
    FOR_EACH (name, sql->key, sql->key_count)
        key = arena_printf(arena, "%s%s%s%s", key, *key ? ", " : "", path_sql_name(arena, *name), suffix);
    const char *comma = *key ? ", " : "";
    if (sql->question == ASKS_OVERLAP)
        return arena_printf(arena, "EXCLUDE USING gist (%s%s%s(%s, %s) WITH &&)", key, comma,
                            name_is_clock(sql->asked[0]) ? "tstzrange" : "numrange",
                            path_sql_name(arena, sql->asked[0]), path_sql_name(arena, sql->asked[1]));
    if (sql->question == ASKS_HIGHEST)
        return arena_printf(arena, "UNIQUE (%s%s%s)", key, comma, path_sql_name(arena, sql->asked[0]));
    return *key && sql->is_key_all ? arena_printf(arena, "UNIQUE (%s)", key) : NULL;
}
