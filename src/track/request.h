/* What the engine is asked about one statement, and what it may need before it can answer. */
#ifndef LOCKGATE_TRACK_REQUEST_H
#define LOCKGATE_TRACK_REQUEST_H

#include "sql/statement.h"
#include "wire/value.h"

typedef enum { SEQUEL_UNKNOWN, SEQUEL_NONE, SEQUEL_MORE } Sequel;

typedef struct {
    const Statement *statement;
    const Value *parameters;
    size_t parameter_count;
    const Statement *executed; /* the prepared statement that an EXECUTE names, if there is one */
    size_t described_fields;   /* of its result, if the server has said; else 0 */
    bool is_spliced;           /* preludes go into the text, so they can have no parameters */
    Sequel sequel;             /* whether more follows before the Sync, or the end of the Query */
    bool can_replace;          /* the sender can put other values in the place of its constants */
    bool has_looked_up;        /* it is being asked again after a lookup */
    bool accepts_old_answers;  /* a lookup would cost more than a round trip */
    bool is_blind;             /* its need cannot be met: treat it as unreadable */
    bool lacks_catalog;        /* it is blind because the server refuses lookups */
} StatementRequest;

typedef enum {
    NEED_NOTHING,
    NEED_REPLIES,  /* all that are due */
    NEED_SETTINGS, /* see engine_settings_sql() */
    NEED_CATALOG,  /* run engine_lookup(), then call engine_finish_lookup() */
    NEED_ROWS,     /* run the preludes of engine_probe() */
    NEED_SEQUEL,
    NEED_TURN, /* see engine_turn_wait() */
} Need;

typedef struct {
    uint64_t since, ask_again_at;
    uint64_t holder; /* the session that is in the way */
    uint64_t serial;
} TurnWait;

#endif
