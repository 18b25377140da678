#include "catalog/lookup.h"

#include "base/hex.h"
#include "catalog/cache.h"
#include "catalog/flatten.h"

#include <stdlib.h>
#include <sys/param.h>

typedef struct PendingName {
    uint64_t hash;
    CatalogName name;
    bool is_asked, is_answered;
    Volatility volatility;
    Relation *relation;
    UT_hash_handle hh;
} PendingName;

/* One element of the parameter, for a name or else for a relation. Its place among the requests is its id. */
typedef struct {
    PendingName *name;
    Relation *relation;
    unsigned parts;
} LookupRequest;

struct CatalogLookup {
    RelationSet set;
    PendingName *names;
    Buffer queue;    /* Relation *: those to ask for next */
    Buffer requests; /* Request: those of this round */
    Buffer parameter;
    bool saw_temporary;
    bool has_begun, is_checking;
    uint64_t epoch;           /* of the database's stamp, as the first name was asked for; 0: none */
    uint32_t newest_relation; /* the highest OID that any round saw */
};

CatalogLookup *catalog_lookup_new(Dialect dialect)
{
    CatalogLookup *lookup = ALLOC(CatalogLookup);
    lookup->set.dialect = dialect;
    return lookup;
}

void catalog_lookup_free(CatalogLookup *lookup)
{
    if (!lookup)
        return;
    HASH_CLEAR(hh, lookup->names);
    relation_set_free(&lookup->set);
    buffer_free(&lookup->queue);
    buffer_free(&lookup->requests);
    buffer_free(&lookup->parameter);
    free(lookup);
}

void catalog_lookup_add(CatalogLookup *lookup, const CatalogName *name)
{
    uint64_t hash = catalog_hash_name(0, name);
    PendingName *added = NULL;
    HASH_FIND(hh, lookup->names, &hash, sizeof hash, added);
    if (added)
        return;
    Arena *arena = &lookup->set.arena;
    added = ARENA_NEW(arena, PendingName, 1);
    added->hash = hash;
    added->name.kind = name->kind;
    added->name.name = (TableName){arena_string(arena, name->name.schema), arena_string(arena, name->name.name)};
    HASH_ADD(hh, lookup->names, hash, sizeof hash, added);
}

static void append_hex_field(Buffer *out, const char *field, const char *text)
{
    if (!text)
        return;
    buffer_printf(out, ",\"%s\":\"", field);
    hex_append(out, text, strlen(text));
    buffer_append_char(out, '"');
}

static void append_flag(Buffer *out, const char *field, bool is_set)
{
    buffer_printf(out, ",\"%s\":%s", field, is_set ? "true" : "false");
}

static void add_request(CatalogLookup *lookup, LookupRequest request)
{
    Buffer *out = &lookup->parameter;
    size_t id = BUFFER_COUNT(&lookup->requests, LookupRequest);
    BUFFER_PUSH(&lookup->requests, request);
    buffer_printf(out, "%c{\"id\":%zu", id ? ',' : '[', id);
    if (request.name) {
        append_hex_field(out, "schema", request.name->name.name.schema);
        append_hex_field(out, "name", request.name->name.name.name);
    } else {
        buffer_printf(out, ",\"oid\":%u", request.relation->oid);
    }
    append_flag(out, "routine", request.parts == 0);
    append_flag(out, "detail", request.parts & PART_DETAIL);
    append_flag(out, "children", request.parts & PART_CHILDREN);
    append_flag(out, "referrers", request.parts & PART_REFERRERS);
    append_flag(out, "tree", request.parts & PART_TREE);
    buffer_append_char(out, '}');
}

bool catalog_lookup_begin(CatalogLookup *lookup, Catalog *catalog, const CatalogView *view, bool may_check)
{
    Stamp *stamp = lookup->has_begun ? NULL : catalog_stamp(catalog, view);
    lookup->has_begun = true;
    lookup->is_checking = stamp && may_check && stamp_begin_check(stamp, view);
    if (stamp)
        lookup->epoch = stamp->epoch;
    return lookup->is_checking;
}

bool catalog_lookup_is_checking(const CatalogLookup *lookup)
{
    return lookup->is_checking;
}

bool catalog_lookup_take_stamp(CatalogLookup *lookup, Catalog *catalog, const CatalogView *view, Text field)
{
    Stamp *stamp = catalog_stamp(catalog, view);
    if (!stamp || !stamp_take(stamp, view, field))
        return false;
    bool is_unchanged = stamp->epoch == lookup->epoch;
    lookup->epoch = stamp->epoch;
    for (PendingName *name = lookup->names, *next = NULL; name && is_unchanged; name = next) {
        CatalogAnswer answer;
        next = name->hh.next;
        if (catalog_find(catalog, view, &name->name, &answer) && answer.expires_at >= view->now + CATALOG_LONGEST_LIFE)
            HASH_DELETE(hh, lookup->names, name); // NOLINT(clang-analyzer-*): the table goes with its last name
    }
    return true;
}

void catalog_lookup_fail_check(Catalog *catalog, const CatalogView *view)
{
    Stamp *stamp = catalog_stamp(catalog, view);
    if (stamp)
        stamp_fail(stamp, view);
}

bool catalog_lookup_next(CatalogLookup *lookup, Text *parameter)
{
    static const unsigned parts_for[] = {
        [NAME_TABLE] = PART_BASICS | PART_DETAIL | PART_CHILDREN,
        [NAME_TABLE_WITH_DEPENDENTS] = PART_BASICS | PART_DETAIL | PART_CHILDREN | PART_REFERRERS,
        [NAME_FUNCTION] = 0,
    };
    buffer_clear(&lookup->requests);
    buffer_clear(&lookup->parameter);
    for (PendingName *name = lookup->names; name; name = name->hh.next) {
        if (!name->is_asked)
            add_request(lookup, (LookupRequest){.name = name, .parts = parts_for[name->name.kind]});
        name->is_asked = true;
    }
    FOR_EACH (queued, BUFFER_ITEMS(&lookup->queue, Relation *), BUFFER_COUNT(&lookup->queue, Relation *)) {
        Relation *relation = *queued;
        relation->is_queued = false;
        if (relation->wanted != relation->fetched)
            add_request(lookup, (LookupRequest){.relation = relation, .parts = relation->wanted});
    }
    buffer_clear(&lookup->queue);
    buffer_append_char(&lookup->parameter, ']');
    *parameter = buffer_text(&lookup->parameter);
    return lookup->requests.length > 0 && !lookup->parameter.failed;
}

static void want(CatalogLookup *lookup, Relation *relation, unsigned parts)
{
    relation->wanted |= parts | PART_BASICS;
    if (relation->is_queued || relation->wanted == relation->fetched)
        return;
    relation->is_queued = true;
    buffer_append(&lookup->queue, (const void *)&relation, sizeof(Relation *));
}

static void want_related(CatalogLookup *lookup, Relation *relation)
{
    if (relation->view.needs_tree)
        want(lookup, relation, PART_TREE);
    FOR_EACH (parent, relation->parents.items, relation->parents.count)
        want(lookup, *parent, relation->fetched & PART_DETAIL);
    FOR_EACH (child, relation->children.items, relation->children.count)
        if ((*child)->has_children || relation->fetched & PART_REFERRERS)
            want(lookup, *child, relation->fetched & (PART_CHILDREN | PART_REFERRERS));
    FOR_EACH (referrer, relation->referrers.items, relation->referrers.count)
        want(lookup, *referrer, PART_CHILDREN | PART_REFERRERS);
    FOR_EACH (source, relation->view.sources, relation->view.source_count)
        if (source->is_shown)
            want(lookup, source->relation, PART_DETAIL | PART_CHILDREN);
    FOR_EACH (key, relation->own.foreign_keys, relation->own.foreign_key_count) {
        Relation *parent = relation_set_get(&lookup->set, key->parent_family);
        if (parent->has_parents)
            want(lookup, parent, PART_BASICS);
    }
}

static void take_answer(CatalogLookup *lookup, const LookupRequest *request, const json_t *row)
{
    Spelling spelling = {
        .arena = &lookup->set.arena,
        .server = json_string_value(json_array_get(row, 1)),
        .client = json_string_value(json_array_get(row, 2)),
    };
    lookup->saw_temporary |= answer_oid(json_array_get(row, 3)) != 0;
    lookup->newest_relation = MAX(lookup->newest_relation, answer_oid(json_array_get(row, 7)));
    uint32_t oid = answer_oid(json_array_get(row, 4));
    Relation *relation = oid ? relation_set_get(&lookup->set, oid) : NULL;
    if (request->name) {
        request->name->is_answered = true;
        request->name->relation = relation;
        request->name->volatility = (Volatility)answer_integer(json_array_get(row, 5));
    }
    if (!relation || (request->parts & ~relation->fetched) == 0)
        return;
    relation->fetched = request->parts;
    want(lookup, relation, request->parts);
    if (!json_is_object(json_array_get(row, 6)))
        return;
    relation_read(&lookup->set, relation, &spelling, json_array_get(row, 6));
    want_related(lookup, relation);
}

bool catalog_lookup_row(CatalogLookup *lookup, Text field)
{
    json_t *row = answer_parse(field);
    size_t id = (size_t)answer_integer(json_array_get(row, 0));
    bool is_read = json_is_integer(json_array_get(row, 0)) && id < BUFFER_COUNT(&lookup->requests, LookupRequest) &&
                   json_is_string(json_array_get(row, 1)) && json_is_string(json_array_get(row, 2));
    if (is_read)
        take_answer(lookup, &BUFFER_ITEMS(&lookup->requests, LookupRequest)[id], row);
    json_decref(row);
    return is_read && !lookup->set.lacks_memory;
}

bool catalog_lookup_saw_temporary(const CatalogLookup *lookup)
{
    return lookup->saw_temporary;
}

/* A transaction's old snapshot can hide a relation that its statements still reach. Others must not rely on that. */
static bool has_hidden_relation(const CatalogLookup *lookup)
{
    for (const Relation *relation = lookup->set.by_oid; relation; relation = relation->hh.next)
        if (relation->wanted && !relation->kind)
            return true;
    return false;
}

/* For such a relation, what another session saw is better than nothing, however old. */
static const Table *table_seen_before(Catalog *catalog, const CatalogView *view, const PendingName *name)
{
    CatalogAnswer old;
    bool is_known = catalog_find(catalog, &(CatalogView){.context = view->context}, &name->name, &old);
    return is_known && old.table && old.table->oid == name->relation->oid ? table_retain(old.table) : NULL;
}

void catalog_lookup_finish(CatalogLookup *lookup, Catalog *catalog, const CatalogView *view)
{
    bool is_doubtful = has_hidden_relation(lookup);
    const Stamp *stamp = is_doubtful || lookup->saw_temporary ? NULL : catalog_stamp(catalog, view);
    /* A table or index that is newer than the check could be gone by the next one, which would then see no change. */
    bool is_stamped = stamp && stamp->value && lookup->newest_relation == stamp->newest_relation;
    for (const PendingName *name = lookup->names; name; name = name->hh.next) {
        const Table *table = NULL;
        if (name->relation && name->relation->kind)
            table = relation_make_table(&lookup->set, name->relation, name->name.kind == NAME_TABLE_WITH_DEPENDENTS);
        else if (name->relation)
            table = table_seen_before(catalog, view, name);
        catalog_store(catalog, view, &name->name, table, name->volatility, is_doubtful || !name->is_answered);
        if (is_stamped && name->is_answered)
            catalog_tie_to_stamp(catalog, view, &name->name, lookup->epoch);
    }
    catalog_trim(catalog, HASH_COUNT(lookup->names));
}
