/* One execution of one statement: its rows, what the rules made of it, and the preludes that go ahead of it. It lives
 * from the verdict to the last reply, has counted references, and owns all that it points to. */
#ifndef LOCKGATE_TRACK_EXECUTION_H
#define LOCKGATE_TRACK_EXECUTION_H

#include "audit/finding.h"
#include "plan/classify.h"
#include "state/pending_writes.h"
#include "state/shape_stats.h"
#include "state/transaction.h"

/* A row that the server has listed (listing.h). */
typedef struct {
    RowKey key;               /* by the target's first identity */
    uint64_t ids[MOST_KINDS]; /* by each of them; 0 where the row has no such key */
    const Text *values;       /* for each of the target's `seen`, if it was listed for a read */
    uint32_t version;
} ListedRow;

typedef struct {
    Buffer rows; /* ListedRow */
    size_t limit;
    bool is_whole; /* the server has listed them all, and every one could be named */
    bool has_gaps;
} Listing;

// NOLINTNEXTLINE(bugprone-macro-parentheses): `row` is a name being declared
#define FOR_EACH_LISTED(row, listing) \
    FOR_EACH (row, BUFFER_ITEMS(&(listing)->rows, ListedRow), BUFFER_COUNT(&(listing)->rows, ListedRow))

/* A column that a result shows and the catalog does not have yet. */
typedef struct {
    uint64_t id;
    size_t field;
} AddedColumn;

/* One key under which a read may be a check. */
typedef struct {
    const struct TurnKey *key;
    Rows values;
    uint64_t path; /* turns/code_path.h */
    bool takes_turn, is_ruled;
    bool is_loose;     /* its act comes after its transaction, if it has one */
    bool ends_at_lock; /* its turn is only a place in the queue for the row's lock */
} CheckKey;

/* One Target in this execution. */
typedef struct {
    const Target *target;
    Rows rows;                 /* by the target's lookup key */
    LockMode row_lock;         /* the target's, or weaker where a key is only written back as it is */
    bool moves_rows;           /* it changes the key by which it finds them */
    uint64_t *taken_keys;      /* for each of the target's identities: the id that it gives a row, or 0; may be NULL */
    NewValue *written;         /* for each of the target's changes */
    NewValue **written_by_row; /* and, where it is not NULL, for each of `rows` */
    Value *offered;            /* for each of the table's columns: what an INSERT of one row gives it; may be NULL */

    bool is_read_locked, skips_taken_rows; /* by a prelude */
    bool is_scored;                        /* a read that the `auto` strategy decides on */
    Listing *listing;                      /* of the rows that it reads or is about to write, if the server was asked */
    bool owns_listing;
    const Listing *audited;                  /* of the rows that it is about to write, for audit_writes alone */
    Buffer checks;                           /* ValueCheck: what the server is to test before the write */
    const struct Verification *verification; /* how; NULL if there is nothing to test */
    bool tests_held;                         /* a prelude asks which rows the transaction held before it */
    bool is_tallied;                         /* its preludes count the rows that they clear */
    WrittenValue *overwrites; /* for each of the target's changes: set if it is a watched overwrite of one row */
    const Column *counted;    /* overwritten and watched, so that it counts for pool detection */
    bool had_read, may_rest_elsewhere, follows_shared_read;

    CheckKey *check_keys;
    size_t check_key_count;
    uint64_t patience;  /* within which an act is expected, if it takes a turn */
    bool may_feed_pool; /* a read in a transaction, whose acts have come after that */

    const int *fields;
    AddedColumn *added;
    size_t added_count;
    uint64_t first_shown;   /* the id of the first row of the result */
    uint64_t shown_primary; /* the id of the latest, by its primary key */
    size_t shared_rows;
    bool has_unnamed_rows; /* the result showed a row without a key */
    const Value *pinned;   /* for each of the target's pinned columns: its value, if all the rows share one */

    bool is_recognised[MOST_KINDS]; /* every result row so far was, by the target's recogniser */
} TableUse;

typedef struct Engine Engine;
typedef struct EngineHost EngineHost;
typedef struct EngineShared EngineShared;
typedef struct Execution Execution;
typedef struct Verdict Verdict;

/* What an error says. */
typedef struct {
    Buffer message, detail, hint;
} Wording;

/* What one rule found. Its text is written only if someone is going to read it. */
struct Verdict {
    Verdict *next;
    Rule rule; /* RULE_COUNT: it is no finding, and its error is just `sqlstate` and `text` */
    Action action;
    const char *sqlstate;
    void (*word)(const Verdict *verdict, Wording *wording);
    const Target *target;
    const TableLabel *place; /* where there is no target: for the fields of an error */
    const char *text_table;  /* and for its words */
    const Column *column;
    uint64_t related; /* the id of a shape */
    uint64_t related_table_id;
    const char *related_text, *related_table;
    uint64_t holder;
    ReadPlace read;
    RowOrder rows;
    uint64_t duration_ms;
    const char *text;    /* for `word` to use */
    bool may_be_allowed; /* `allow` lets it through, as it does any overwrite */
    bool needs_rows;     /* as a note, it counts only if the statement changed some */
};

/* In the order they are sent. */
typedef enum {
    PRELUDE_REFUSE,
    PRELUDE_VALUE_LOCKS, /* of serialize_by */
    PRELUDE_LOCK,        /* gives the keys of the rows that it locked */
    PRELUDE_SORT,
    PRELUDE_NEW_KEYS, /* orders the keys that an upsert will insert */
    PRELUDE_LIST,     /* gives the rows that the statement is about to meet */
    PRELUDE_ANSWER,   /* its rows are kept */
    PRELUDE_XID,      /* gives a bound on the xmin of what triggers and functions are about to write */
    PRELUDE_VERIFY,   /* fails with a marker that names one of its checks */
    PRELUDE_COMPARE,  /* gives that marker as a row instead, and locks nothing */
} PreludeKind;

typedef enum {
    CHECK_VALUE,   /* the row holds what was seen */
    CHECK_UNSEEN,  /* no row passes, unless it is spared */
    CHECK_CLEARED, /* any does: it is only counted */
} CheckKind;

/* A column that the write's WHERE holds, as it was seen. */
typedef struct {
    const Column *column;
    Sighting sighting;
} Witness;

/* One value that a verify prelude holds against the row. */
typedef struct {
    const RowKey *row; /* NULL: whichever the write's WHERE finds */
    const Tracked *change;
    CheckKind kind;
    Sighting sighting;
    bool locks; /* the row, also where no value is compared */
    /* A row that would fail is spared: */
    bool spares_held;         /* if this transaction held it already */
    bool spares_own;          /* if this transaction wrote it */
    uint32_t spares_from_xid; /* if its xmin is this or newer */
    bool spares_solvent;      /* unless the write takes it down to below zero */
    const Witness *witnesses; /* if one of these has changed as well */
    size_t witness_count;
    Verdict verdict; /* if it fails */
} ValueCheck;

typedef struct AnswerRow {
    struct AnswerRow *next;
    const Text *fields;
    size_t count;
} AnswerRow;

typedef struct Prelude {
    struct Prelude *next;
    PreludeKind kind;
    Text sql;
    const Value *parameters;
    size_t parameter_count;
    const size_t *places; /* where in `sql` each parameter stands, if it may be spliced */
    uint32_t prepared_as; /* see prelude_cache.h */
    TableUse *use;
    bool copies_filter; /* an error in it may be the client's own */
    const ValueCheck *checks;
    size_t check_count;
    size_t rows;       /* that it has given */
    AnswerRow *answer; /* the last first */
    bool has_differed;
    Verdict verdict; /* if it goes through and this has a target; for a refusal, the refusal */
} Prelude;

/* A constant of the client's that the server gets another value for. */
typedef struct Replacement {
    struct Replacement *next; /* further on in the text */
    uint32_t parameter;       /* 0: it is the literal at this place in the statement's text */
    size_t offset, length;
    Text text;
    uint64_t key; /* under which `given`, the client's own value, is remembered */
    Sighting given;
} Replacement;

/* What the checks made of the statement. */
typedef struct {
    LockRequest *requests;
    size_t request_count;
    bool is_unlisted; /* its locks were not put on record when it was sent */
    Prelude *preludes;
    Replacement *replacements;
    bool is_refused;
    uint32_t bound;          /* the lock_timeout of this one statement; 0: the session's */
    const Verdict *deadlock; /* what running into that bound means */
    Verdict *notes;          /* for the log, once it has run */
    /* It goes after the statement, whose command tag waits for it. It fails a write that reached rows which no prelude
     * had cleared, or a COMMIT that has to fail although it ends the transaction. */
    Prelude *postlude;
    Execution *probe; /* held: an earlier attempt at the verdict, whose listings this one uses */
} Decision;

/* How its result is being read. */
typedef struct {
    bool wants_rows;
    bool has_overflowed; /* it showed rows that are not remembered */
    size_t remembered;   /* bytes */
    size_t field_count;
    Text formats; /* the result format codes, two bytes each: none (text), one for all, or one for each field */
    Text tag;     /* the command tag, while it waits for the postlude */
} ResultReader;

struct Execution {
    size_t references;
    Arena arena;
    Execution *next_free;

    Shape *shape; /* NULL if the statement was refused unread */
    const Facts *facts;
    Plan *plan; /* NULL if it names no table */
    Text tags;
    const char *reason;           /* given with its `allow`; may be NULL */
    uint64_t request;             /* origin.h */
    bool has_waited;              /* for its turn */
    bool is_in_block;             /* a read inside BEGIN */
    struct OpenCheck *open_check; /* of serialize_by, until its result is in */
    TableUse *uses;
    size_t use_count;
    SettingUpdate *settings;
    size_t setting_count;

    uint64_t serial; /* of its verdict */
    uint64_t moment; /* the serial of its latest execution: a portal or cursor has several */
    uint64_t sent_at;
    bool is_wrapped, has_effects;
    bool only_reads; /* it locks and changes nothing */
    bool is_unread;  /* its values were not looked at */
    bool has_started, has_finished;

    Decision decision;
    ResultReader result;
};

enum { ROWS_UNCOUNTED = -1 };

/* The server quotes this in its error when a prelude casts it to int. */
#define MARKER_REFUSED "lockgate_refused"

Execution *execution_new(Engine *engine);
Execution *execution_retain(Execution *execution);
void execution_release(Engine *engine, Execution *execution);
/* Frees those that the host keeps for reuse. */
void execution_free_spares(EngineHost *host);
/* A prelude that always fails. It is not yet among the execution's. */
Prelude *execution_refusal(Execution *execution, Verdict verdict);

static inline WrittenRows use_written_rows(const TableUse *use)
{
    const KeyColumns *key = &use->target->lookup;
    bool is_keyed = use->rows.is_known && key->is_exact && !use->moves_rows && !use->listing;
    return (WrittenRows){use->target->id, is_keyed ? key->table ^ key->kind : 0};
}

/* The rows that the command tag counts, if they are this use's. */
static inline int64_t use_row_count(const Execution *execution, const TableUse *use, int64_t rows)
{
    const Access *access = use->target->access;
    bool is_counted = target_writes(use->target) ? access->is_main : access->is_top_level && !execution->plan->writes;
    return is_counted && !execution->is_wrapped ? rows : ROWS_UNCOUNTED;
}

#endif
