/* A connection's transaction and the settings that matter to lockgate, followed from the statements that it sends. The
 * server reports almost none of this. It is a plain value, so that one copy can run ahead of the replies. */
#ifndef LOCKGATE_STATE_TRANSACTION_H
#define LOCKGATE_STATE_TRANSACTION_H

#include "sql/facts.h"

typedef struct {
    /* Hashes. They only have to differ when the meaning of a name may. */
    uint64_t search_path, role, session_user;
    uint32_t lock_timeout;     /* in force, in milliseconds */
    uint32_t own_lock_timeout; /* what the server, role or client asked for */
    bool has_own_lock_timeout;
    bool is_read_only_by_default;
    bool is_known; /* false: something may have changed them out of sight */
    Isolation default_isolation;
} Settings;

typedef enum {
    SETTING_UNKNOWN, /* it could be any */
    SETTING_ALL,     /* RESET ALL */
    SETTING_SEARCH_PATH,
    SETTING_ROLE,
    SETTING_SESSION_USER,
    SETTING_LOCK_TIMEOUT,
    SETTING_INJECTED_LOCK_TIMEOUT,
    SETTING_DEFAULT_ISOLATION,
    SETTING_DEFAULT_READ_ONLY,
    SETTING_ISOLATION,
    SETTING_READ_ONLY,
    SETTING_OUTPUT_STYLE, /* changes how values are written as text */
    SETTING_NUMBER_STYLE, /* the same, for floats and money */
    SETTING_IRRELEVANT,
} SettingName;

typedef struct {
    SettingName name;
    bool is_reset, is_local;
    bool is_alone;  /* lockgate sends it as a transaction of its own */
    uint64_t value; /* a hash, milliseconds, an Isolation or a truth value */
} SettingUpdate;

typedef enum {
    TRANSACTION_NONE,
    TRANSACTION_IMPLICIT, /* lasts until the Sync, or the end of the Query */
    TRANSACTION_OPEN,
    TRANSACTION_FAILED,
} TransactionStatus;

/* What ROLLBACK TO puts back. */
typedef struct {
    Settings now;
    Settings at_commit; /* without SET LOCAL */
    bool is_read_only;
    bool has_written;
} TransactionLevel;

typedef struct {
    TransactionStatus status;
    Isolation isolation;
    TransactionLevel level;
    Settings at_start;
    bool has_changed_schema;
    bool has_changed_shared_schema; /* in other ways than CREATE TEMP TABLE */
} Transaction;

/* Whether the next statement runs at REPEATABLE READ or above. */
static inline bool transaction_has_snapshot(const Transaction *transaction)
{
    bool is_new = transaction->status == TRANSACTION_NONE;
    return (is_new ? transaction->level.now.default_isolation : transaction->isolation) == ISOLATION_SNAPSHOT;
}

/* A statement is about to run. */
void transaction_start(Transaction *transaction);
/* `login` has the values that RESET goes back to. */
void transaction_set(Transaction *transaction, const SettingUpdate *update, const Settings *login);
/* The effect of a statement that succeeds, apart from SET and savepoints. */
void transaction_apply(Transaction *transaction, const Facts *facts, const Settings *login);
void transaction_end(Transaction *transaction, bool commits);

#endif
