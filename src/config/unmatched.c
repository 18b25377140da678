/* Names travel as ASCII, in lower case and in bytea's escape format, so that no encoding or locale of the database can
 * refuse them, or compare them differently from rules_name_matches(). The parameter is
 *
 *     {"lower": {capital letter: small letter, ...}, "keys": {"schema table column": "RULE COLUMN", ...}}
 *
 * with those parts of a key left empty that do not apply. The query has no join, so its time is linear whatever the
 * planner guesses. */
#include "config/unmatched.h"

#include "config/rules_names.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>

// clang-format off
#define EQ " OPERATOR(pg_catalog.=) "
#define ABOVE " OPERATOR(pg_catalog.>) "
#define HAS " OPERATOR(pg_catalog.?) "

#define ESCAPED(name) \
    "pg_catalog.replace(pg_catalog.lower(pg_catalog.encode(pg_catalog.convert_to(" name ", p.encoding), 'escape') " \
    "COLLATE pg_catalog.\"C\"), ' ', '_A')"

/* It goes letter by letter only if the rules have letters beyond ASCII. */
#define FOLDED(name) \
    "CASE WHEN p.lower IS NULL THEN " ESCAPED(name) " ELSE (" \
      "SELECT pg_catalog.string_agg(COALESCE(pg_catalog.jsonb_object_field_text(p.lower, m[1]), m[1]), '') " \
      "FROM pg_catalog.regexp_matches(" ESCAPED(name) ", E'[\\\\\\\\]3..(?:[\\\\\\\\]2..)*|[\\\\\\\\]{2}|.', 'g') m) END"

/* Always true, but the planner takes it to keep few rows, so the cost stays under that at which JIT starts. */
#define FEW_ROWS(text) "pg_catalog.sign(pg_catalog.length(" text "))" EQ "1"

const char UNMATCHED_RULES_SQL[] =
    "SELECT (e).value FROM (SELECT f.found, pg_catalog.jsonb_each_text(f.keys) e FROM ("
      "SELECT p.keys, COALESCE(("
        "SELECT pg_catalog.jsonb_object_agg(k.key, true) FROM ("
          "SELECT pg_catalog.concat(pg_catalog.unnest(t.prefixes), t.member) AS key FROM ("
            "SELECT t.prefixes, pg_catalog.unnest(pg_catalog.array_append(ARRAY("
              "SELECT " FOLDED("a.attname") " FROM pg_catalog.pg_attribute a "
              "WHERE a.attrelid" EQ "t.oid AND a.attnum" ABOVE "0 AND " FEW_ROWS("a.attname") "), '')) AS member FROM ("
              "SELECT t.oid, ARRAY[pg_catalog.format(' %s ', t.name), "
                                  "pg_catalog.format('%s %s ', t.schema, t.name)] AS prefixes FROM ("
                "SELECT c.oid, " FOLDED("c.relname") " AS name, "
                  "(SELECT " FOLDED("s.nspname") " FROM pg_catalog.pg_namespace s "
                   "WHERE s.oid" EQ "c.relnamespace) AS schema "
                "FROM pg_catalog.pg_class c WHERE c.oid" ABOVE "0::pg_catalog.oid " /* for enable_seqscan = off */
                "AND c.relkind" EQ "ANY ('{r,p,v,m,f}') "
                "AND " FEW_ROWS("c.relname") " AND " FEW_ROWS("c.relkind::pg_catalog.text") " OFFSET 0) t OFFSET 0) t "
            "WHERE pg_catalog.jsonb_exists_any(p.keys, t.prefixes)) t) k "
        "WHERE p.keys" HAS "k.key), '{}') AS found FROM ("
        "SELECT pg_catalog.jsonb_object_field(j, 'keys') AS keys, pg_catalog.jsonb_object_field(j, 'lower') AS lower, "
          "CASE WHEN pg_catalog.getdatabaseencoding()" EQ "ANY ('{SQL_ASCII,MULE_INTERNAL}') "
          "THEN 'SQL_ASCII' ELSE 'UTF8' END::pg_catalog.name AS encoding "
        "FROM (SELECT $1::pg_catalog.text::pg_catalog.jsonb OFFSET 0) i(j) OFFSET 0) p OFFSET 0) f) r "
    "WHERE NOT found" HAS "(e).key "
    "AND (pg_catalog.right((e).key, 1)" EQ "' ' OR found" HAS "pg_catalog.substring((e).key, '.* '))";
// clang-format on

static void append_escaped(Buffer *out, const char *name)
{
    for (; *name; name++) {
        if (!isascii(*name))
            buffer_printf(out, "\\%03o", (unsigned char)*name);
        else if (*name == '\\' || *name == ' ')
            buffer_append_string(out, *name == ' ' ? "_A" : "\\\\");
        else
            buffer_append_char(out, *name);
    }
}

static void note_letter(json_t *letters, const char *small)
{
    FoldedName capital;
    rules_upper_name(small, &capital);
    if (!rules_name_matches(small, capital.text))
        return;
    Buffer from = {0};
    Buffer to = {0};
    append_escaped(&from, capital.text);
    append_escaped(&to, small);
    (void)json_object_set_new(letters, buffer_string(&from), json_string(buffer_string(&to)));
    buffer_free(&from);
    buffer_free(&to);
}

static void append_folded(Buffer *out, json_t *letters, const char *name)
{
    FoldedName lower;
    rules_lower_name(name ? name : "", &lower);
    append_escaped(out, lower.text);
    for (const char *at = lower.text; *at; at++) {
        char letter[5] = {*at};
        for (size_t length = 1; length < 4 && (at[1] & 0xC0) == 0x80; length++)
            letter[length] = *++at;
        if (letter[1])
            note_letter(letters, letter);
    }
}

/* 0 is the table itself; then come the columns of guard, of serialize_by and of version. */
static const char *column_numbered(const TableRule *rule, size_t number)
{
    if (number == 0)
        return NULL;
    if (number <= rule->guard_count)
        return rule->guard[number - 1];
    number -= rule->guard_count;
    return number <= rule->serialize_by.count ? rule->serialize_by.columns[number - 1] : rule->version;
}

static void add_key(json_t *keys, json_t *letters, size_t place, const TableRule *rule, size_t column)
{
    Buffer key = {0};
    append_folded(&key, letters, rule->schema);
    buffer_append_char(&key, ' ');
    append_folded(&key, letters, rule->name);
    buffer_append_char(&key, ' ');
    append_folded(&key, letters, column_numbered(rule, column));
    (void)json_object_set_new(keys, buffer_string(&key), json_sprintf("%zu %zu", place, column));
    buffer_free(&key);
}

void unmatched_append_parameter(Buffer *out, const Rules *rules)
{
    json_t *keys = json_object();
    json_t *letters = json_object();
    const TableRule *rule = NULL;
    for (size_t place = 0; (rule = rules_table_at(rules, place)); place++)
        for (size_t column = 0; column <= rule->guard_count + rule->serialize_by.count + (rule->version != NULL);
             column++)
            add_key(keys, letters, place, rule, column);
    json_t *parameter = json_pack("{s:O, s:O*}", "keys", keys, "lower", json_object_size(letters) ? letters : NULL);
    char *text = json_dumps(parameter, JSON_COMPACT | JSON_ENSURE_ASCII);
    buffer_append_text(out, text_of(text));
    out->failed |= !text;
    free(text);
    json_decref(parameter);
    json_decref(letters);
    json_decref(keys);
}

bool unmatched_read_row(const Rules *rules, Text field, const TableRule **rule, const char **column)
{
    char text[48] = "";
    if (field.length == 0 || field.length >= sizeof text)
        return false;
    memcpy(text, field.data, field.length);
    char *end = NULL;
    size_t place = strtoul(text, &end, 10);
    if (*end != ' ' || !rules_table_at(rules, place))
        return false;
    size_t number = strtoul(end, &end, 10);
    *rule = rules_table_at(rules, place);
    *column = column_numbered(*rule, number);
    return !*end && number <= (*rule)->guard_count + (*rule)->serialize_by.count + ((*rule)->version != NULL);
}
