#include "session/names.h"

#include "base/hash.h"

#include <stdlib.h>
#include <sys/param.h>

typedef struct PreparedSlot {
    UT_hash_handle hh;
    uint64_t name;
    Prepared *oldest;
} PreparedSlot;

typedef struct PortalSlot {
    UT_hash_handle hh;
    uint64_t name;
    Portal portal;
} PortalSlot;

uint64_t name_id(Text name)
{
    return name.length ? hash_text(0, text_slice(name, 0, MIN(name.length, LONGEST_NAME))) : UNNAMED;
}

static PreparedSlot *find_slot(const Names *names, uint64_t name)
{
    PreparedSlot *slot = NULL;
    HASH_FIND_BYHASHVALUE(hh, names->statements, &name, sizeof name, (unsigned)name, slot);
    return slot;
}

Prepared *names_add_statement(Names *names, uint64_t name, Statement *kept)
{
    PreparedSlot *slot = name == UNNAMED ? NULL : find_slot(names, name);
    if (name != UNNAMED && !slot) {
        slot = ALLOC(PreparedSlot);
        slot->name = name;
        HASH_ADD_BYHASHVALUE(hh, names->statements, name, sizeof name, (unsigned)name, slot);
    }
    Prepared **oldest = slot ? &slot->oldest : &names->unnamed_statement;
    Prepared *prepared = alloc_plain(sizeof *prepared);
    *prepared = (Prepared){.serial = ++names->serial, .statement = kept};
    names->statement_bytes += kept->text.length;
    DL_APPEND(*oldest, prepared);
    return prepared;
}

static Prepared *find_oldest(const Names *names, uint64_t name)
{
    if (name == UNNAMED)
        return names->unnamed_statement;
    const PreparedSlot *slot = find_slot(names, name);
    return slot ? slot->oldest : NULL;
}

Prepared *names_find_statement(const Names *names, uint64_t name)
{
    const Prepared *oldest = find_oldest(names, name);
    return oldest ? oldest->prev : NULL;
}

Prepared *names_find_statement_at(const Names *names, uint64_t name, uint64_t serial)
{
    Prepared *found = NULL;
    for (Prepared *next = find_oldest(names, name); next && next->serial <= serial; next = next->next)
        found = next;
    return found;
}

bool prepared_shadows_another(const Prepared *newest)
{
    return newest->prev != newest;
}

bool names_is_in_doubt(const Names *names, const Prepared *newest)
{
    return prepared_shadows_another(newest) && newest->serial <= names->synced;
}

void prepared_set_types(Prepared *prepared, WireReader *reader)
{
    free(prepared->types);
    prepared->type_count = wire_read_u16(reader);
    prepared->types = prepared->type_count ? alloc_plain(prepared->type_count * sizeof *prepared->types) : NULL;
    FOR_EACH (type, prepared->types, prepared->type_count)
        *type = wire_read_u32(reader);
}

static void drop_from_chain(Names *names, Prepared **oldest, uint64_t first, uint64_t last)
{
    for (Prepared *prepared = *oldest, *next = NULL; prepared && prepared->serial <= last; prepared = next) {
        next = prepared->next;
        if (prepared->serial < first)
            continue;
        DL_DELETE(*oldest, prepared);
        names->statement_bytes -= prepared->statement->text.length;
        statement_release(prepared->statement);
        free(prepared->types);
        free(prepared);
    }
}

void names_drop_statements(Names *names, uint64_t name, uint64_t first, uint64_t last)
{
    PreparedSlot *slot = name == UNNAMED ? NULL : find_slot(names, name);
    if (name == UNNAMED || slot)
        drop_from_chain(names, slot ? &slot->oldest : &names->unnamed_statement, first, last);
    if (slot && !slot->oldest) {
        HASH_DELETE(hh, names->statements, slot);
        free(slot);
    }
}

void names_drop_named_statements(Names *names, uint64_t last)
{
    for (PreparedSlot *slot = names->statements, *next = NULL; slot; slot = next) {
        next = slot->hh.next;
        names_drop_statements(names, slot->name, 0, last);
    }
}

bool names_has_room_for_statement(const Names *names, uint64_t name, size_t size)
{
    return (name == UNNAMED || HASH_COUNT(names->statements) < MOST_PREPARED) &&
           names->statement_bytes + size <= MOST_PREPARED_BYTES;
}

static void empty_portal(Engine *engine, Portal *portal)
{
    execution_release(engine, portal->execution);
    if (portal->prepares)
        statement_release(portal->prepares);
    *portal = (Portal){0};
}

static PortalSlot *find_portal_slot(const Names *names, uint64_t name)
{
    PortalSlot *slot = NULL;
    HASH_FIND_BYHASHVALUE(hh, names->portals, &name, sizeof name, (unsigned)name, slot);
    return slot;
}

Portal *names_find_portal(Names *names, uint64_t name)
{
    if (name == UNNAMED)
        return names->unnamed_portal.execution ? &names->unnamed_portal : NULL;
    PortalSlot *slot = find_portal_slot(names, name);
    return slot ? &slot->portal : NULL;
}

void names_set_portal(Names *names, Engine *engine, uint64_t name, Portal portal)
{
    Portal *place = name == UNNAMED ? &names->unnamed_portal : names_find_portal(names, name);
    if (name != UNNAMED && !place) {
        PortalSlot *slot = ALLOC(PortalSlot);
        slot->name = name;
        HASH_ADD_BYHASHVALUE(hh, names->portals, name, sizeof name, (unsigned)name, slot);
        place = &slot->portal;
    }
    empty_portal(engine, place);
    *place = portal;
}

void names_drop_portal(Names *names, Engine *engine, uint64_t name, uint64_t last)
{
    Portal *portal = names_find_portal(names, name);
    if (!portal || portal->execution->serial > last)
        return;
    empty_portal(engine, portal);
    PortalSlot *slot = name == UNNAMED ? NULL : find_portal_slot(names, name);
    if (slot) {
        HASH_DELETE(hh, names->portals, slot);
        free(slot);
    }
}

void names_drop_portals(Names *names, Engine *engine, uint64_t last, bool drops_held)
{
    names_drop_portal(names, engine, UNNAMED, last);
    for (PortalSlot *slot = names->portals, *next = NULL; slot; slot = next) {
        next = slot->hh.next;
        if (drops_held || !slot->portal.execution->facts->is_held)
            names_drop_portal(names, engine, slot->name, last);
    }
}

bool names_has_room_for_portal(const Names *names, uint64_t name)
{
    return name == UNNAMED || HASH_COUNT(names->portals) < MOST_PORTALS;
}

void names_free(Names *names, Engine *engine)
{
    names_drop_portals(names, engine, UINT64_MAX, true);
    names_drop_named_statements(names, UINT64_MAX);
    names_drop_statements(names, UNNAMED, 0, UINT64_MAX);
}
