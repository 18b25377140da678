/* A connection's prepared statements and portals, which the protocol and SQL share. All zeroes has none. They go by
 * name_id(), and results are borrowed until the next change.
 *
 * A statement can be bound before its Parse is answered, so it is added when that is sent. It then shadows the older
 * one of its name until the reply says which of the two the server has. */
#ifndef LOCKGATE_SESSION_NAMES_H
#define LOCKGATE_SESSION_NAMES_H

#include "track/execution.h"
#include "wire/message.h"

enum { UNNAMED = 0, MOST_PREPARED = 100000, MOST_PREPARED_BYTES = 256 << 20, MOST_PORTALS = 10000 };

#define TOO_MANY_PREPARED "a connection may have at most 100000 prepared statements, of 256 MiB in all; deallocate some"
#define TOO_MANY_PORTALS "a connection may have at most 10000 portals and cursors; close some"

typedef struct Prepared {
    struct Prepared *prev, *next; /* of the same name, oldest first */
    uint64_t serial;
    Statement *statement;
    uint32_t *types; /* of its parameters, as far as they are known */
    size_t type_count;
    size_t field_count; /* of its result, once it has been described */
} Prepared;

typedef struct {
    Execution *execution;
    Statement *prepares; /* if it is SQL's PREPARE */
} Portal;

typedef struct {
    struct PreparedSlot *statements;
    Prepared *unnamed_statement;
    size_t statement_bytes;
    uint64_t serial;
    uint64_t synced; /* the serial at the latest Sync or Query */
    struct PortalSlot *portals;
    Portal unnamed_portal;
} Names;

uint64_t name_id(Text name);

/* It takes over the statement. */
Prepared *names_add_statement(Names *names, uint64_t name, Statement *kept);
Prepared *names_find_statement(const Names *names, uint64_t name);
/* The newest of that name that is no newer than `serial`. */
Prepared *names_find_statement_at(const Names *names, uint64_t name, uint64_t serial);
bool prepared_shadows_another(const Prepared *newest);
/* Whether a Bind or EXECUTE sent now could meet an older statement of the name: an error skips only up to a Sync. */
bool names_is_in_doubt(const Names *names, const Prepared *newest);
/* From the count and list of type OIDs that end a Parse, and make up a ParameterDescription. */
void prepared_set_types(Prepared *prepared, WireReader *reader);
/* Drops those of this name with a serial from `first` to `last`. */
void names_drop_statements(Names *names, uint64_t name, uint64_t first, uint64_t last);
void names_drop_named_statements(Names *names, uint64_t last);
bool names_has_room_for_statement(const Names *names, uint64_t name, size_t size);

/* It takes over what the portal holds. */
void names_set_portal(Names *names, Engine *engine, uint64_t name, Portal portal);
Portal *names_find_portal(Names *names, uint64_t name);
/* Unless it is newer than the statement with this serial. */
void names_drop_portal(Names *names, Engine *engine, uint64_t name, uint64_t last);
void names_drop_portals(Names *names, Engine *engine, uint64_t last, bool drops_held);
bool names_has_room_for_portal(const Names *names, uint64_t name);

void names_free(Names *names, Engine *engine);

#endif
