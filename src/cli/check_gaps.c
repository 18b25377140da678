/* Each kind of gap is a query whose rows start with a table's OID, and a function that advises on a row if the table
 * has a rule. */
#include "cli/check_gaps.h"

typedef struct {
    const SchemaTable *table;
    const TableRule *guard, *append_only; /* the nearest such rule, on the table or a parent; one may be NULL */
    const TableRule *rule;                /* either of them */
    const PGresult *result;
    int row;
} Gap;

static const char *field(const Gap *gap, int number)
{
    return PQgetvalue(gap->result, gap->row, number);
}

static bool is_set(const Gap *gap, int number)
{
    return field(gap, number)[0] == 't';
}

static bool find_rules(const Rules *rules, Gap *gap)
{
    for (const SchemaTable *table = gap->table; table; table = table->parent) {
        for (const TableRule *rule = NULL; (rule = rules_next_for_table(rules, table->schema, table->name, rule));) {
            if (rule->guard_count && !gap->guard)
                gap->guard = rule;
            if (rule->append_only && !gap->append_only)
                gap->append_only = rule;
        }
    }
    gap->rule = gap->append_only ? gap->append_only : gap->guard;
    return gap->rule != NULL;
}

static void advise_constraints(RulesCheck *check, const SchemaTable *table, const TableRule *rule)
{
    bool can_have_constraints = table->kind == 'r' || table->kind == 'p';
    if (!can_have_constraints)
        return;
    for (size_t i = 0; i < rule->guard_count; i++) {
        const SchemaColumn *column = schema_column(table, rule->guard[i]);
        if (!column || !column->is_number || column->has_check)
            continue;
        check_note(check, NOTE_ADVICE, rule->line,
                   "%s.%s has no CHECK constraint, which would also bind functions, triggers and direct connections; "
                   "if it must never be negative:",
                   table->sql_name, column->sql_name);
        check_mend(check, "ALTER TABLE %s ADD CHECK (%s >= %s) NOT VALID;", table->sql_name, column->sql_name,
                   column->is_money ? "'0'" : "0");
    }
}

#define GRANTEE "CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END"

static const char GRANTS_SQL[] =
    "SELECT c.oid, string_agg(DISTINCT " GRANTEE ", ', ') FROM pg_class c, LATERAL ("
    " SELECT * FROM aclexplode(relacl) UNION ALL"
    " SELECT (aclexplode(attacl)).* FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped) g"
    " WHERE grantee <> relowner AND privilege_type IN ('UPDATE', 'DELETE', 'TRUNCATE') GROUP BY 1 ORDER BY 1";

static void advise_grants(RulesCheck *check, const Gap *gap)
{
    if (!gap->append_only)
        return;
    check_note(check, NOTE_ADVICE, gap->rule->line,
               "%s is append_only, but %s may change its rows from a function or a direct connection; unless they "
               "need SELECT ... FOR UPDATE on it:",
               gap->table->sql_name, field(gap, 1));
    check_mend(check, "REVOKE UPDATE, DELETE, TRUNCATE ON %s FROM %s CASCADE;", gap->table->sql_name, field(gap, 1));
}

/* The checks of a foreign key lock rows as the table's owner, who needs UPDATE for that. */
static const char OWNERS_SQL[] =
    "SELECT c.oid, quote_ident(pg_get_userbyid(relowner)),"
    " EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgconstrrelid <> 0) FROM pg_class c"
    " WHERE relkind IN ('r', 'p') AND NOT relispartition AND (relacl IS NULL OR EXISTS ("
    "  SELECT FROM aclexplode(relacl) WHERE grantee = relowner AND privilege_type IN ('DELETE', 'TRUNCATE'))) ORDER BY "
    "1";

static void advise_owner(RulesCheck *check, const Gap *gap)
{
    if (!gap->append_only)
        return;
    check_note(check, NOTE_ADVICE, gap->rule->line,
               "%s is append_only, but its owner %s may change its rows; let applications log in as another role. "
               "This stops a slip by an owner who is no superuser%s:",
               gap->table->sql_name, field(gap, 1), is_set(gap, 2) ? " (UPDATE stays: foreign keys need it)" : "");
    check_mend(check, "REVOKE %sDELETE, TRUNCATE ON %s FROM %s CASCADE;", is_set(gap, 2) ? "" : "UPDATE, ",
               gap->table->sql_name, field(gap, 1));
}

/* A search of the text of each body: it finds no SQL that is put together at run time. */
#define IDENTIFIER "(\"(?:[^\"]|\"\")+\"|[\\w$]+)"
#define UNQUOTED(word) \
    "CASE WHEN left(" word ", 1) = '\"' THEN replace(left(substr(" word ", 2), -1), '\"\"', '\"') ELSE lower(" word \
    ") END"
// clang-format off
static const char FUNCTIONS_SQL[] =
    "WITH writes AS MATERIALIZED (SELECT p.oid, prorettype, proacl, proowner, m[1] !~* '^(delete|truncate)' AS updates,"
    " " UNQUOTED("m[2]") " AS schema, " UNQUOTED("m[3]") " AS name"
    " FROM pg_proc p, regexp_matches(coalesce(pg_get_function_sqlbody(p.oid), prosrc),"
    "  '\\m(update|delete\\s+from|truncate(?:\\s+table)?|merge\\s+into|insert\\s+into(?=[^;]*do\\s+update))"
    "\\s+(?:only\\s+)?(?:" IDENTIFIER "\\s*\\.\\s*)?" IDENTIFIER "', 'gi') m"
    " WHERE prolang NOT IN (12, 13) AND p.oid >= 16384)"
    " SELECT c.oid, w.oid::regprocedure, bool_or(updates),"
    "  (SELECT string_agg(format('%I on %s', tgname, tgrelid::regclass), ', ' ORDER BY tgname) FROM pg_trigger"
    "   WHERE tgfoid = w.oid AND tgparentid = 0 AND prorettype = 'trigger'::regtype),"
    "  (SELECT string_agg(DISTINCT " GRANTEE ", ', ') FROM aclexplode(coalesce(proacl, acldefault('f', proowner)))"
    "   WHERE grantee <> proowner AND prorettype <> 'trigger'::regtype)"
    " FROM writes w JOIN pg_class c ON relname = name::name JOIN pg_namespace s ON s.oid = relnamespace"
    " WHERE coalesce(nspname = schema::name, true) GROUP BY c.oid, w.oid, prorettype, proacl, proowner ORDER BY 1, 2";
// clang-format on

static void advise_function(RulesCheck *check, const Gap *gap)
{
    if (!gap->append_only && !is_set(gap, 2))
        return;
    const char *triggers = field(gap, 3);
    const char *callers = field(gap, 4);
    check_note(check, NOTE_ADVICE, gap->rule->line, "the function %s%s%s%s changes %s out of lockgate's sight; %s%s",
               field(gap, 1), *triggers ? " (trigger " : "", triggers, *triggers ? ")" : "", gap->table->sql_name,
               gap->append_only ? "make it insert a correcting entry instead"
                                : "make sure that it reads FOR UPDATE, or updates relatively",
               *callers ? ". If no application needs it:" : "");
    if (*callers)
        check_mend(check, "REVOKE EXECUTE ON ROUTINE %s FROM %s CASCADE;", field(gap, 1), callers);
}

/* 19 is FOR EACH ROW, BEFORE and UPDATE. */
static const char REWRITES_SQL[] =
    "SELECT tgrelid, 'trigger ' || quote_ident(tgname) FROM pg_trigger"
    " WHERE NOT tgisinternal AND tgparentid = 0 AND tgenabled <> 'D' AND tgtype & 19 = 19"
    " UNION ALL SELECT ev_class, 'rewrite rule ' || quote_ident(rulename) FROM pg_rewrite WHERE ev_type <> '1'"
    " ORDER BY 1, 2";

static void advise_rewrite(RulesCheck *check, const Gap *gap)
{
    check_note(check, NOTE_ADVICE, gap->rule->line,
               "the %s on %s can change what a statement writes, out of lockgate's sight; make sure that it keeps to "
               "the rule",
               field(gap, 1), gap->table->sql_name);
}

static const char CASCADES_SQL[] =
    "SELECT conrelid, quote_ident(conname), confrelid::regclass,"
    " regexp_replace(pg_get_constraintdef(oid), '(\"[^\"]*\")| ON (?:UPDATE|DELETE) (?:CASCADE|SET NULL|SET DEFAULT)"
    "(?: \\((?:\"[^\"]*\"|[^\")])*\\))?', '\\1', 'g')"
    " FROM pg_constraint WHERE contype = 'f' AND conparentid = 0"
    " AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd')) ORDER BY 1, 2";

static void advise_cascade(RulesCheck *check, const Gap *gap)
{
    check_note(check, NOTE_ADVICE, gap->rule->line,
               "a change to %s cascades to rows of %s through the foreign key %s, out of lockgate's sight; to forbid "
               "that:",
               field(gap, 2), gap->table->sql_name, field(gap, 1));
    check_mend(check, "ALTER TABLE %s DROP CONSTRAINT %s, ADD CONSTRAINT %s %s;", gap->table->sql_name, field(gap, 1),
               field(gap, 1), field(gap, 3));
}

static const char ROW_SECURITY_SQL[] = "SELECT oid FROM pg_class WHERE relrowsecurity ORDER BY 1";

static void advise_row_security(RulesCheck *check, const Gap *gap)
{
    if (gap->guard)
        check_note(check, NOTE_ADVICE, gap->guard->line,
                   "%s has row-level security: a row that a role may read but not update is neither locked nor "
                   "verified for it; give the SELECT and UPDATE policies the same condition",
                   gap->table->sql_name);
}

bool check_gaps(RulesCheck *check)
{
    static const struct {
        const char *sql;
        void (*advise)(RulesCheck *check, const Gap *gap);
    } kinds[] = {
        {GRANTS_SQL, advise_grants},    {OWNERS_SQL, advise_owner},     {FUNCTIONS_SQL, advise_function},
        {REWRITES_SQL, advise_rewrite}, {CASCADES_SQL, advise_cascade}, {ROW_SECURITY_SQL, advise_row_security},
    };
    FOR_EACH (table, check->schema.tables, check->schema.table_count)
        for (const TableRule *rule = NULL;
             (rule = rules_next_for_table(check->rules, table->schema, table->name, rule));)
            advise_constraints(check, table, rule);
    FOR_EACH (kind, kinds, COUNT_OF(kinds)) {
        PGresult *result = database_query(check->schema.connection, kind->sql, NULL);
        if (!result)
            return false;
        for (int row = 0; row < PQntuples(result); row++) {
            Gap gap = {.table = schema_table(&check->schema, PQgetvalue(result, row, 0)), .result = result, .row = row};
            if (find_rules(check->rules, &gap))
                kind->advise(check, &gap);
        }
        PQclear(result);
    }
    return true;
}
