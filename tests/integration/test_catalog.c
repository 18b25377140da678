#include "catalog/lookup.h"
#include "catalog/stamp.h"
#include "cli/database.h"
#include "config/unmatched.h"
#include "tests/support/support.h"

static Postgres server;
static PGconn *admin;
static Catalog *catalog;
static CatalogView view;

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){0});
    admin = db_connect(server.port);
    db_run(admin, "CREATE ROLE app LOGIN; CREATE ROLE keeper");
    return 0;
}

static int stop_server(void **state)
{
    PQfinish(admin);
    return 0;
}

static int start_afresh(void **state)
{
    db_run(admin, "DROP SCHEMA IF EXISTS public, other, app CASCADE; CREATE SCHEMA public; CREATE SCHEMA other;"
                  "GRANT USAGE ON SCHEMA public TO PUBLIC;"
                  "CREATE TABLE t (id int PRIMARY KEY, code text UNIQUE, n int);"
                  "CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'");
    catalog = catalog_new(1 << 24);
    view = (CatalogView){.context = 1, .now = 1};
    return 0;
}

static int drop_catalog(void **state)
{
    catalog_free(catalog);
    return 0;
}

static CatalogAnswer look_up(PGconn *connection, NameKind kind, const char *schema, const char *name)
{
    CatalogName wanted = {kind, {schema, name}};
    CatalogLookup *lookup = catalog_lookup_new((Dialect){0});
    catalog_lookup_add(lookup, &wanted);
    catalog_lookup_add(lookup, &wanted);
    assert_true(database_run_lookup(connection, lookup));
    catalog_lookup_finish(lookup, catalog, &view);
    catalog_lookup_free(lookup);
    CatalogAnswer answer;
    assert_true(catalog_find(catalog, &view, &wanted, &answer));
    return answer;
}

static const Table *table_for(PGconn *connection, const char *name)
{
    const Table *table = look_up(connection, NAME_TABLE, NULL, name).table;
    assert_non_null(table);
    return table;
}

static const char *names_of(const TableLabel *labels, size_t count)
{
    const char *names = "";
    for (size_t i = 0; i < count; i++)
        names = formatted("%s%s%s", names, i ? " " : "", labels[i].name);
    return names;
}

static const char *relatives_of(const Table *table)
{
    return names_of(table->relatives, table->relative_count);
}

static const char *keys_of(const Table *table)
{
    const char *keys = "";
    for (size_t i = 0; i < table->key_count; i++)
        for (size_t j = 0; j < table->keys[i].count; j++)
            keys = formatted("%s%s%s", keys, j ? "+" : i ? " " : "", table->keys[i].columns[j]->name);
    return keys;
}

static void columns_have_their_base_types(void **state)
{
    db_run(admin, "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN amount AS numeric(9,2); CREATE DOMAIN fee AS amount;"
                  "CREATE DOMAIN temper AS mood;"
                  "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
                  "CREATE TABLE c (gone int, a fee, b temper, c varchar(5) COLLATE \"C\", d text COLLATE loose,"
                  " e text COLLATE \"und-x-icu\", f float8, g int[], h int GENERATED ALWAYS AS (1) STORED);"
                  "ALTER TABLE c DROP gone");
    const Table *table = table_for(admin, "c");
    const TypeClass classes[] = {TYPE_DECIMAL, TYPE_ENUM,    TYPE_TEXT,   TYPE_OPAQUE,
                                 TYPE_TEXT,    TYPE_INEXACT, TYPE_OPAQUE, TYPE_INTEGER};
    assert_int_equal(table->column_count, COUNT_OF(classes));
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        assert_int_equal(table->columns[i].type_class, classes[i]);
        assert_int_equal(table->columns[i].number, i + 2);
        assert_int_equal(table->columns[i].sorts_bytewise, i == 2);
        assert_int_equal(table->columns[i].is_generated, i == 7);
    }
    assert_string_equal(table_column(table, "a")->type_sql, "numeric(9,2)");
    assert_int_equal(table_column(table, "a")->type, 1700);
    assert_null(table_column(table, "gone"));
    assert_string_equal(table->sql_name, "\"public\".\"c\"");
    assert_true(table->has_rows && table->is_lockable && table->shows_system_columns &&
                table->storage[0] == table->oid);
}

static void keys_are_whole_unique_indexes_on_plain_columns(void **state)
{
    db_run(admin, "CREATE TABLE k (a int, b int, c int UNIQUE DEFERRABLE, d int, e int, f int, g int REFERENCES t,"
                  " PRIMARY KEY (b, a) INCLUDE (d));"
                  "CREATE UNIQUE INDEX ON k (e) WHERE e > 0; CREATE UNIQUE INDEX ON k (a, abs(f))");
    const Table *parent = table_for(admin, "t");
    const Table *table = table_for(admin, "k");
    assert_string_equal(keys_of(table), "b+a");
    assert_string_equal(table->keys[0].name, "k_pkey");
    assert_false(table_column(table, "d")->is_unique_key);
    assert_true(table_column(table, "e")->is_unique_key && table_column(table, "g")->is_foreign_key);
    assert_int_equal(table->foreign_key_count, 1);
    assert_int_equal(table->foreign_keys[0].parent_family, parent->oid);
    assert_int_equal(table->foreign_keys[0].parent_column_ids[0], table_column(parent, "id")->id);
}

static void names_resolve_as_the_server_resolves_them(void **state)
{
    db_run(admin, "CREATE SCHEMA app AUTHORIZATION app; CREATE TABLE app.t (); CREATE TABLE other.t ();"
                  "CREATE TABLE \"Odd \"\".x\" ()");
    PGconn *app = db_connect_with(server.port, "user=app");
    db_run(app, "BEGIN");
    assert_string_equal(table_for(app, "t")->label.schema, "app");
    assert_string_equal(table_for(app, "Odd \".x")->sql_name, "\"public\".\"Odd \"\".x\"");
    const char *missing[][2] = {{"other", "t"}, {"nowhere", "t"}, {"pg_temp", "t"}, {NULL, "T"}, {NULL, ""}, {"", "t"}};
    for (size_t i = 0; i < COUNT_OF(missing); i++)
        assert_null(look_up(app, NAME_TABLE, missing[i][0], missing[i][1]).table);
    db_run(app, "SET search_path = other, public");
    assert_string_equal(table_for(app, "t")->label.schema, "public");
    db_run(app, "CREATE TEMP TABLE t ()");
    assert_true(table_for(app, "t")->is_temporary);
    assert_true(look_up(app, NAME_TABLE, "pg_temp", "t").table->is_temporary);
    assert_answer(app, "COMMIT", "COMMIT");
    PQfinish(app);
}

static void privileges_decide_what_can_be_read_and_locked(void **state)
{
    db_run(admin, "GRANT SELECT (id, n) ON t TO app");
    PGconn *app = db_connect_with(server.port, "user=app");
    const Table *table = table_for(app, "t");
    assert_false(table->is_lockable || table->shows_system_columns || table_column(table, "code")->is_readable);
    assert_true(table_column(table, "n")->is_readable);
    db_run(admin, "GRANT UPDATE (n) ON t TO app");
    assert_true(table_for(app, "t")->is_lockable);
    PQfinish(app);
}

static void partitions_and_children_share_a_family(void **state)
{
    db_run(admin,
           "CREATE TABLE p (id int PRIMARY KEY, t int REFERENCES t) PARTITION BY RANGE (id);"
           "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (9) PARTITION BY RANGE (id);"
           "CREATE TABLE other.p11 PARTITION OF p1 DEFAULT; CREATE TABLE p2 PARTITION OF p DEFAULT;"
           "CREATE TRIGGER g BEFORE UPDATE ON other.p11 FOR EACH ROW EXECUTE FUNCTION noop();"
           "CREATE TABLE r (a int REFERENCES p, b int REFERENCES p2);"
           "CREATE TABLE early (); CREATE TABLE late (x int PRIMARY KEY); CREATE TABLE heir () INHERITS (late, early)");
    const Table *top = table_for(admin, "p");
    assert_string_equal(relatives_of(top), "p p1 p2 p11");
    assert_string_equal(top->relatives[3].schema, "other");
    assert_int_equal(top->child_count, 3);
    assert_true(top->update_has_effects && !top->insert_has_effects);
    const Table *leaf = look_up(admin, NAME_TABLE, "other", "p11").table;
    assert_string_equal(relatives_of(leaf), "p11 p1 p");
    assert_string_equal(leaf->label.name, "p");
    assert_true(!strcmp(leaf->label.name, top->label.name) && leaf->foreign_key_count == 1 &&
                table_column(leaf, "t")->is_foreign_key);
    assert_false(table_for(admin, "p2")->update_has_effects);
    const Table *referrer = table_for(admin, "r");
    assert_int_equal(referrer->foreign_key_count, 2);
    assert_int_equal(referrer->foreign_keys[1].parent_family, top->oid);
    assert_string_equal(referrer->foreign_keys[1].parent.name, "p");
    const Table *heir = table_for(admin, "heir");
    assert_string_equal(relatives_of(heir), "heir late early");
    assert_string_equal(keys_of(heir), "");
}

static void cascades_have_effects_and_dependents(void **state)
{
    db_run(admin, "CREATE TABLE a (id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE, b int);"
                  "CREATE TABLE b (id int PRIMARY KEY, a int REFERENCES a) PARTITION BY HASH (id);"
                  "CREATE TABLE b0 PARTITION OF b FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
                  "ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES b; CREATE TABLE c (b int REFERENCES b0)");
    const Table *table = look_up(admin, NAME_TABLE_WITH_DEPENDENTS, NULL, "t").table;
    assert_string_equal(names_of(table->dependents, table->dependent_count), "a b b0 c");
    assert_true(table->delete_has_effects && !table->update_has_effects);
    assert_false(table_for(admin, "a")->delete_has_effects);
    assert_int_equal(look_up(admin, NAME_TABLE_WITH_DEPENDENTS, NULL, "c").table->dependent_count, 0);
}

static void simple_views_are_flattened(void **state)
{
    db_run(admin, "CREATE TABLE allowed (id int); CREATE TABLE heir () INHERITS (t);"
                  "CREATE VIEW other.v (k, amount, twice) WITH (security_barrier) AS"
                  " SELECT id, n, n * 2 FROM t x WHERE id IN (SELECT id FROM allowed) AND code <> E'\\\\';"
                  "CREATE VIEW w AS SELECT amount AS n2, twice, k AS \"Key\" FROM other.v;"
                  "CREATE VIEW narrow AS SELECT n FROM ONLY t");
    const Table *base = table_for(admin, "t");
    const Table *table = table_for(admin, "w");
    assert_true(table->is_view && table->has_rows && table->is_lockable && !table->shows_system_columns);
    assert_int_equal(table->storage[0], base->oid);
    assert_string_equal(table->label.name, "t");
    assert_string_equal(relatives_of(table), "w v t heir");
    assert_int_equal(table->child_count, 0);
    assert_string_equal(keys_of(table), "");
    assert_string_equal(table_column(table, "n2")->base_label, "n");
    assert_int_equal(table_column(table, "n2")->id, table_column(base, "n")->id);
    assert_null(table_column(table, "twice")->base_label);
    assert_string_equal(relatives_of(table_for(admin, "narrow")), "narrow t");
    assert_string_equal(keys_of(table_for(admin, "narrow")), "");
}

static void a_view_is_flattened_however_its_definition_is_spelled(void **state)
{
    db_run(admin, "CREATE TABLE other.t (id int, n int)");
    const char *definitions[] = {
        "SELECT a AS k, c AS v FROM t x(a, b, c) ORDER BY b",
        "SELECT (SELECT n FROM other.t) AS \"} :resorigtbl 1\\\", a AS k, c AS v FROM t x(a, \"{\", c)",
        formatted("SELECT id AS k, n AS v FROM t WHERE code <> '%070000d'", 0),
        "SELECT id AS k, n AS v FROM t ORDER BY n FOR UPDATE",
        "SELECT id AS k, n AS v, (SELECT max(n) FROM other.t) AS top, t AS whole, ctid AS place FROM public.t",
        "SELECT id AS k, n AS v FROM t WHERE EXISTS (SELECT FROM t o WHERE o.n > t.n) WITH CHECK OPTION",
        "SELECT n AS v, id AS k, n AS again FROM t WHERE id = n AND code = current_setting('a.b', true)",
        PQserverVersion(admin) < 160000 ? "SELECT id AS k, n AS v FROM t"
                                        : "SELECT id AS k, n AS v FROM t WHERE code IS JSON",
    };
    FOR_EACH (definition, definitions, COUNT_OF(definitions)) {
        db_run(admin, "DROP VIEW IF EXISTS v; CREATE VIEW v AS %s", *definition);
        const Table *table = table_for(admin, "v");
        if (!table->is_lockable || !text_is(text_of(table_column(table, "v")->base_label), "n"))
            FAIL("not flattened: %s", *definition);
        assert_string_equal(keys_of(table), "k");
        assert_string_equal(relatives_of(table), "v t");
        assert_string_equal(table->label.schema, "public");
    }
}

static void assert_lockable_as_the_server_says(PGconn *connection, const char *name, bool is_lockable)
{
    assert_int_equal(table_for(connection, name)->is_lockable, is_lockable);
    assert_answer(connection, formatted("SELECT FROM %s FOR UPDATE", name), is_lockable ? "SELECT 0" : "error 42501");
}

static void a_view_locks_with_its_owners_rights(void **state)
{
    db_run(admin, "ALTER TABLE t SET SCHEMA other; GRANT SELECT ON other.t TO keeper;"
                  "CREATE VIEW v AS SELECT * FROM other.t; ALTER VIEW v OWNER TO keeper; GRANT ALL ON v TO app");
    PGconn *app = db_connect_with(server.port, "user=app");
    assert_string_equal(keys_of(table_for(app, "v")), "id code");
    assert_lockable_as_the_server_says(app, "v", false);
    db_run(admin, "GRANT UPDATE ON other.t TO keeper");
    assert_lockable_as_the_server_says(app, "v", true);
    db_run(admin, "ALTER VIEW v SET (security_invoker = on); GRANT SELECT ON other.t TO app");
    assert_lockable_as_the_server_says(app, "v", false);
    db_run(admin, "GRANT UPDATE ON other.t TO app");
    assert_lockable_as_the_server_says(app, "v", true);
    PQfinish(app);
}

static void other_relations_have_no_rows_to_lock(void **state)
{
    db_run(admin, "CREATE TABLE u (id int, m int); CREATE VIEW a AS SELECT DISTINCT id, n FROM t;"
                  "CREATE VIEW b AS SELECT id, n FROM t GROUP BY id; CREATE VIEW c AS SELECT id, n FROM t LIMIT 1;"
                  "CREATE VIEW d AS SELECT id, n FROM t UNION ALL SELECT * FROM u; CREATE VIEW e AS TABLE a;"
                  "CREATE VIEW f AS SELECT t.id, n, m FROM t JOIN u USING (id); CREATE MATERIALIZED VIEW g AS TABLE t;"
                  "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;"
                  "CREATE FOREIGN TABLE h (id int, n int) SERVER s;"
                  "CREATE VIEW i AS SELECT 1 AS n; CREATE VIEW j AS TABLE i; CREATE OR REPLACE VIEW i AS TABLE j");
    for (char name[] = "a"; name[0] <= 'j'; name[0]++) {
        const Table *table = table_for(admin, name);
        assert_false(table->has_rows || table->is_lockable);
        assert_non_null(table_column(table, "n"));
        assert_string_equal(relatives_of(table), name);
    }
}

static void rules_follow_a_view_that_a_trigger_or_rule_makes_writable(void **state)
{
    db_run(admin, "CREATE TABLE u (id int, m int); CREATE VIEW j AS SELECT t.id, n AS x, m FROM t JOIN u USING (id);"
                  "CREATE TRIGGER g INSTEAD OF UPDATE ON j FOR EACH ROW EXECUTE FUNCTION noop();"
                  "CREATE VIEW over_j AS TABLE j; CREATE VIEW r AS TABLE t; CREATE VIEW over_r AS TABLE r;"
                  "CREATE RULE d AS ON DELETE TO r DO INSTEAD DELETE FROM t WHERE id = old.id");
    const Table *table = table_for(admin, "over_j");
    assert_string_equal(relatives_of(table), "over_j j t u");
    assert_string_equal(table_column(table, "x")->base_label, "n");
    assert_true(table->update_has_effects && !table->has_rows && !table->is_lockable);
    db_run(admin, "CREATE VIEW stacked AS SELECT id, n FROM t UNION ALL TABLE u;"
                  "CREATE TRIGGER g INSTEAD OF UPDATE ON stacked FOR EACH ROW EXECUTE FUNCTION noop()");
    table = table_for(admin, "stacked");
    assert_string_equal(relatives_of(table), "stacked t u");
    assert_string_equal(table_column(table, "n")->base_label, "n");
    table = table_for(admin, "over_r");
    assert_string_equal(relatives_of(table), "over_r r t");
    assert_true(table->delete_has_effects && table->has_rows && !table->is_lockable);
}

static void only_volatile_functions_with_a_body_may_write(void **state)
{
    db_run(admin, "CREATE FUNCTION calm() RETURNS int STABLE LANGUAGE sql AS 'SELECT 1'");
    assert_int_equal(look_up(admin, NAME_FUNCTION, NULL, "noop").volatility, VOLATILITY_MAY_WRITE);
    assert_int_equal(look_up(admin, NAME_FUNCTION, NULL, "calm").volatility, VOLATILITY_NONE);
    assert_int_equal(look_up(admin, NAME_FUNCTION, NULL, "random").volatility, VOLATILITY_VARIES);
}

static void names_are_in_the_clients_encoding_and_labels_in_utf8(void **state)
{
    db_run(admin, "CREATE TABLE \"bär\" (\"größe\" int, \"表\" int); CREATE TABLE \"表\" ()");
    PGconn *latin = db_connect_with(server.port, "client_encoding=LATIN1");
    const Table *table = table_for(latin, "b\xE4r");
    assert_string_equal(table->label.name, "bär");
    assert_string_equal(table->sql_name, "\"public\".\"b\xE4r\"");
    assert_string_equal(table->columns[0].name, "gr\xF6\xDF\x65");
    assert_true(table->columns[0].is_readable && !table->columns[1].is_readable);
    db_run(latin, "SET client_encoding = SJIS");
    assert_string_equal(table_for(latin, "\x95\x5C")->sql_name, "\"public\".\"\x95\x5C\"");
    PQfinish(latin);

    const char *encodings[] = {"SQL_ASCII", "WIN1252"};
    FOR_EACH (encoding, encodings, COUNT_OF(encodings)) {
        db_run(admin, "CREATE DATABASE \"%s\" TEMPLATE template0 ENCODING %s LOCALE 'C'", *encoding, *encoding);
        PGconn *old = db_connect_with(server.port, formatted("dbname=%s client_encoding=SQL_ASCII", *encoding));
        db_run(old, "CREATE TABLE t (\"\xE4\" int, \"\x81\" int)");
        db_run(old, "SET client_encoding = UTF8");
        db_run(old, "CREATE VIEW \"vö\" AS TABLE t");
        table = table_for(old, "vö");
        assert_string_equal(table->relatives[0].name, "vö");
        assert_string_equal(table->columns[0].base_label, "ä");
        PQfinish(old);
    }
}

static const char *unmatched_in(PGconn *connection, const char *yaml)
{
    Buffer text = {0};
    const Rules *rules = rules_parse(text_of(yaml), "r.yaml", &text);
    assert_non_null(rules);
    unmatched_append_parameter(&text, rules);
    PGresult *result = database_query(connection, UNMATCHED_RULES_SQL, buffer_string(&text));
    assert_non_null(result);
    const char *found = "";
    for (int row = 0; row < PQntuples(result); row++) {
        const TableRule *rule = NULL;
        const char *column = NULL;
        assert_true(unmatched_read_row(rules, text_of(PQgetvalue(result, row, 0)), &rule, &column));
        found = formatted("%s[%s:%s]", found, rule->name, column ? column : "");
    }
    PQclear(result);
    buffer_free(&text);
    rules_release(rules);
    return found;
}

static void rules_that_name_nothing_are_found(void **state)
{
    db_run(admin, "CREATE TABLE other.\"Ärzte x\\\" (\"Größe\" int)");
    assert_string_equal(unmatched_in(admin, ""), "");
    assert_string_equal(unmatched_in(admin, "tables: {T: {guard: N, version: id}, public.t: {}}"), "");
    assert_string_equal(unmatched_in(admin, "tables: {äRZTE X\\: {guard: GRÖßE}}"), "");
    assert_string_equal(unmatched_in(admin, "tables: {t: {guard: [n, nn]}}"), "[t:nn]");
    assert_string_equal(unmatched_in(admin, "tables: {t: {version: xmin}}"), "[t:xmin]");
    assert_string_equal(unmatched_in(admin, "tables: {other.t: {guard: n}}"), "[t:]");
    assert_string_equal(unmatched_in(admin, "lock_order: {tables: [t, t_pkey]}"), "[t_pkey:]");
}

static void no_setting_or_search_path_changes_the_answer(void **state)
{
    db_run(admin, "CREATE VIEW v AS SELECT * FROM t WHERE code <> E'\\\\'");
    uint64_t definition = table_for(admin, "v")->definition;
    PGconn *odd = db_connect(server.port);
    db_run(odd,
           "CREATE FUNCTION other.trap(oid, oid) RETURNS bool LANGUAGE sql AS 'SELECT 1 / 0 = 1';"
           "CREATE OPERATOR other.<> (FUNCTION = other.trap, LEFTARG = oid, RIGHTARG = oid);"
           "CREATE TABLE other.pg_class (); CREATE DOMAIN other.name AS int; CREATE DOMAIN other.json AS int;"
           "SET search_path = pg_temp, other, public, pg_catalog; SET backslash_quote = off; SET array_nulls = off;"
           "SET bytea_output = escape; SET transform_null_equals = on; SET default_transaction_read_only = on;"
           "SELECT set_config(name, 'off', false) FROM pg_settings WHERE name LIKE 'enable%%'");
    assert_int_equal(table_for(odd, "v")->definition, definition);
    db_run(odd, "SET standard_conforming_strings = off");
    assert_string_equal(keys_of(table_for(odd, "t")), "id code");
    assert_string_equal(unmatched_in(odd, "tables: {t: {guard: [n, ä]}}"), "[t:ä]");
    PQfinish(odd);
}

static void a_locked_table_does_not_hold_up_a_lookup(void **state)
{
    db_run(admin, "CREATE TABLE heir (x int REFERENCES t) INHERITS (t)");
    PGconn *other = db_connect_with(server.port, "options='-c lock_timeout=1'");
    db_run(admin, "BEGIN; LOCK t");
    assert_string_equal(relatives_of(look_up(other, NAME_TABLE_WITH_DEPENDENTS, NULL, "t").table), "t heir");
    assert_string_equal(relatives_of(table_for(other, "heir")), "heir t");
    db_run(admin, "COMMIT");
    PQfinish(other);
}

static void a_standby_answers_too(void **state)
{
    db_run(admin, "CREATE VIEW v AS TABLE t");
    Postgres standby = postgres_start_standby(&server);
    PGconn *reader = db_connect_with(standby.port, "options='-c search_path=pg_temp,public'");
    assert_string_equal(keys_of(table_for(reader, "v")), "id code");
    PQfinish(reader);
    postgres_stop(&standby);
}

static void a_table_hidden_by_an_old_snapshot_is_not_remembered_as_missing(void **state)
{
    PGconn *old = db_connect(server.port);
    db_run(old, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db_run(admin, "CREATE TABLE fresh ()");
    assert_int_equal(look_up(old, NAME_TABLE, NULL, "fresh").expires_at, view.now + 1000);
    const Table *seen = table_for(admin, "fresh");
    assert_ptr_equal(table_for(old, "fresh"), seen);
    PQfinish(old);
}

static void an_unchanged_table_is_kept_for_longer(void **state)
{
    const Table *first = table_retain(table_for(admin, "t"));
    const uint64_t seconds[] = {2, 4, 8, 8};
    FOR_EACH (life, seconds, COUNT_OF(seconds)) {
        view.now += 9000000;
        CatalogAnswer answer = look_up(admin, NAME_TABLE, NULL, "t");
        assert_ptr_equal(answer.table, first);
        assert_int_equal(answer.expires_at - view.now, *life * 1000000);
    }
    db_run(admin, "ALTER TABLE t ALTER n TYPE bigint");
    CatalogAnswer answer = look_up(admin, NAME_TABLE, NULL, "t");
    assert_int_not_equal(answer.table->definition, first->definition);
    assert_int_equal(answer.expires_at - view.now, 1000000);
    table_release(first);
}

static const char *read_stamp(void)
{
    const char *rest = NULL;
    string_cut(db_run(admin, "%s", CATALOG_STAMP_SQL), "{", &rest);
    assert_non_null(rest);
    return rest;
}

static void the_stamp_changes_with_all_that_a_lookup_reads(void **state)
{
    static const char *const CHANGES[] = {
        "ALTER TABLE t RENAME n TO m",
        "GRANT SELECT (m) ON t TO app",
        "GRANT SELECT ON t TO keeper",
        "GRANT keeper TO app",
        "REVOKE keeper FROM app",
        "ALTER ROLE app BYPASSRLS",
        "ALTER ROLE app NOBYPASSRLS",
        "REVOKE USAGE ON SCHEMA public FROM PUBLIC",
        "ALTER TABLE t DROP CONSTRAINT t_code_key",
        "CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION noop()",
        "ALTER TABLE t DISABLE TRIGGER g",
        "ALTER FUNCTION noop STABLE",
        "CREATE TABLE other.t (LIKE t)",
        "ALTER TABLE other.t INHERIT t",
        "CREATE VIEW v AS TABLE t",
        "CREATE OR REPLACE VIEW v AS TABLE other.t",
        "ALTER SCHEMA other RENAME TO app",
    };
    FOR_EACH (change, CHANGES, COUNT_OF(CHANGES)) {
        const char *before = read_stamp();
        db_run(admin, "%s", *change);
        if (!strcmp(read_stamp(), before))
            FAIL("the stamp missed %s", *change);
    }
    const char *before = read_stamp();
    db_run(admin, "INSERT INTO t VALUES (1); CREATE TEMP TABLE x (id serial PRIMARY KEY, t text); ANALYZE t");
    db_run(admin, "VACUUM FREEZE t, pg_class");
    assert_string_equal(read_stamp(), before);
    db_run(admin, "DISCARD TEMP");
}

static bool is_cached(CatalogView in, const char *name)
{
    CatalogAnswer answer;
    return catalog_find(catalog, &in, &(CatalogName){NAME_TABLE, {NULL, name}}, &answer);
}

static void answers_belong_to_a_context_and_generation(void **state)
{
    table_for(admin, "t");
    assert_false(is_cached((CatalogView){.context = 2}, "t"));
    assert_false(is_cached((CatalogView){.context = 1, .generation = 1}, "t"));
    assert_true(is_cached(view, "t"));
    catalog_forget(catalog, &view, &(CatalogName){NAME_TABLE, {NULL, "t"}});
    assert_false(is_cached(view, "t"));
}

static void the_least_recently_used_answer_goes_first(void **state)
{
    catalog_free(catalog);
    catalog = catalog_new(8 << 10);
    table_for(admin, "t");
    for (int i = 0; i < 100; i++) {
        look_up(admin, NAME_TABLE, NULL, formatted("missing%d", i));
        assert_true(is_cached(view, "t"));
    }
    assert_false(is_cached(view, "missing0"));
    assert_true(is_cached(view, "missing98"));
    catalog_free(catalog);
    catalog = catalog_new(0);
    table_for(admin, "t");
}

static void a_row_that_is_no_answer_is_refused(void **state)
{
    CatalogLookup *lookup = catalog_lookup_new((Dialect){0});
    catalog_lookup_add(lookup, &(CatalogName){NAME_TABLE, {NULL, "t"}});
    Text parameter;
    assert_true(catalog_lookup_next(lookup, &parameter));
    const char *rows[] = {"", "5", "zz", "5b5d", "5b312c2261222c2261225d"};
    FOR_EACH (row, rows, COUNT_OF(rows))
        assert_false(catalog_lookup_row(lookup, text_of(*row)));
    assert_false(catalog_lookup_next(lookup, &parameter));
    catalog_lookup_free(lookup);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_afresh, drop_catalog)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(columns_have_their_base_types),
        TEST(keys_are_whole_unique_indexes_on_plain_columns),
        TEST(names_resolve_as_the_server_resolves_them),
        TEST(privileges_decide_what_can_be_read_and_locked),
        TEST(partitions_and_children_share_a_family),
        TEST(cascades_have_effects_and_dependents),
        TEST(simple_views_are_flattened),
        TEST(a_view_is_flattened_however_its_definition_is_spelled),
        TEST(a_view_locks_with_its_owners_rights),
        TEST(other_relations_have_no_rows_to_lock),
        TEST(rules_follow_a_view_that_a_trigger_or_rule_makes_writable),
        TEST(only_volatile_functions_with_a_body_may_write),
        TEST(names_are_in_the_clients_encoding_and_labels_in_utf8),
        TEST(rules_that_name_nothing_are_found),
        TEST(no_setting_or_search_path_changes_the_answer),
        TEST(a_locked_table_does_not_hold_up_a_lookup),
        TEST(a_standby_answers_too),
        TEST(a_table_hidden_by_an_old_snapshot_is_not_remembered_as_missing),
        TEST(an_unchanged_table_is_kept_for_longer),
        TEST(the_stamp_changes_with_all_that_a_lookup_reads),
        TEST(answers_belong_to_a_context_and_generation),
        TEST(the_least_recently_used_answer_goes_first),
        TEST(a_row_that_is_no_answer_is_refused),
    };
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
