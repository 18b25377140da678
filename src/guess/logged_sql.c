#include "guess/logged_sql.h"

#include "guess/naming.h"

const Access *logged_access(Script *script, const char *statement, const char *table)
{
    if (!*statement || script_read_slowly(script, text_of(statement), (Dialect){0}) != SCRIPT_READ)
        return NULL;
    const char *dot = strchr(table, '.');
    const Facts *facts = script->statements->shape->facts;
    if (facts->kind != STATEMENT_QUERY)
        return NULL;
    const Access *first = NULL;
    FOR_EACH (access, facts->accesses, facts->access_count) {
        if (strcmp(access->table.name, dot ? dot + 1 : table) != 0)
            continue;
        if (access->inserts || access->updates || access->deletes)
            return access;
        first = first ? first : access;
    }
    return first;
}

bool logged_has_version_check(const char *statement, const char *table)
{
    /* A summary asks this of every path, so most are spared the parser. */
    if (!strcasestr(statement, "version") && !strcasestr(statement, "revision") && !strcasestr(statement, "optlock"))
        return false;
    Script script = {0};
    const Access *write = logged_access(&script, statement, table);
    bool has_check = false;
    for (size_t at = 0; write && at < write->assignment_count; at++)
        has_check |= write->assignments[at].holding == HELD_EQUAL &&
                     name_says(write->assignments[at].column, ANYWHERE, "version,revision,optlock");
    script_free(&script);
    return has_check;
}
