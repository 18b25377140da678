/* One execution of one statement: its rows, what the rules made of it, and the preludes that go ahead of it. It lives
 * from the verdict to the last reply, has counted references, and owns all that it points to. */
#ifndef LOCKGATE_POLICY_RUN_H
#define LOCKGATE_POLICY_RUN_H

#include "audit/finding.h"
#include "policy/plan.h"
#include "state/key.h"
#include "state/transaction.h"
#include "state/waits.h"

/* A row as the statement names it. */
typedef struct {
    uint64_t id;
    const Value *parts; /* canonical, one for each column of the key */
} RowKey;

typedef struct {
    RowKey *items; /* without repeats */
    size_t count;
    bool is_known; /* false: it could be any rows */
} Rows;

/* A column that a result shows and the catalog does not have yet. */
typedef struct {
    uint64_t id;
    size_t field;
} AddedColumn;

/* One Target in this run. */
typedef struct {
    const Target *target;
    Rows rows;         /* by the target's lookup key */
    LockMode row_lock; /* the target's, or weaker where a key is only written back as it is */
    bool moves_rows;   /* it changes the key by which it finds them */
    Value *written;    /* for each of the target's changes: the one value that every row gets */
    Value *offered;    /* for each of the table's columns: what an INSERT of one row gives it; may be NULL */

    bool is_read_locked, skips_taken_rows; /* by a prelude */
    bool is_scored;                        /* a read that the `auto` strategy decides on */
    const Column *counted;                 /* overwritten and watched, so that it counts for pool detection */
    bool had_read, follows_read;

    const int *fields;
    AddedColumn *added;
    size_t added_count;
    const Value *pinned; /* for each column of the lookup key: its value, if all the rows share one */
    bool has_protected_rows, has_unlisted_rows;
    bool is_recognised[MOST_KINDS]; /* every result row so far was, by the target's recogniser */
} Use;

typedef struct Run Run;
typedef struct Verdict Verdict;

/* What an error says. */
typedef struct {
    Buffer message, detail, hint;
} Wording;

/* What one rule found. Its text is written only if someone is going to read it. */
struct Verdict {
    Verdict *next;
    Rule rule;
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
    const char *text; /* for `word` to use */
};

/* In the order they are sent. */
typedef enum {
    PRELUDE_REFUSE,
    PRELUDE_LOCK, /* gives the keys of the rows that it locked */
    PRELUDE_SORT,
    PRELUDE_VERIFY,  /* fails with a marker that names one of its checks */
    PRELUDE_COMPARE, /* gives that marker as a row instead, and locks nothing */
} PreludeKind;

typedef enum {
    CHECK_VALUE,    /* the row holds what was seen */
    CHECK_INSERTED, /* it is this transaction's own */
    CHECK_COVERED,  /* no row passes, unless it is spared */
} CheckKind;

/* One value that a verify prelude holds against the row. */
typedef struct {
    const RowKey *row; /* NULL: whichever the write's WHERE finds */
    const Tracked *change;
    CheckKind kind;
    bool spares_covered_rows; /* those that were read under protection, by another key */
    bool spares_own_rows;     /* those that this transaction has written */
    Sighting sighting;
    Verdict verdict; /* if it differs */
} Check;

typedef struct Prelude {
    struct Prelude *next;
    PreludeKind kind;
    Text sql;
    const Value *parameters;
    size_t parameter_count;
    const size_t *places; /* where in `sql` each parameter stands, if it may be spliced */
    uint32_t prepared_as; /* see reuse.h */
    Use *use;
    bool copies_filter; /* an error in it may be the client's own */
    const Check *checks;
    size_t check_count, checked_rows;
    size_t rows; /* that it has given */
    bool has_differed;
    Verdict verdict; /* if it goes through and this has a target; for a refusal, the refusal */
} Prelude;

struct Run {
    size_t references;
    Arena arena;
    Run *next_free;

    Shape *shape; /* NULL if the statement was refused unread */
    const Facts *facts;
    Plan *plan; /* NULL if it names no table */
    Text tags;
    Use *uses;
    size_t use_count;
    SettingUpdate *settings;
    size_t setting_count;

    uint64_t serial; /* of its verdict */
    uint64_t moment; /* the serial of its latest execution: a portal or cursor has several */
    uint64_t sent_at;
    bool is_wrapped, has_effects;
    bool has_started, has_finished;

    LockRequest *requests;
    size_t request_count;
    bool is_unlisted; /* its locks were not put on record when it was sent */
    Prelude *preludes;
    bool is_refused;
    uint32_t bound;          /* the lock_timeout of this one statement; 0: the session's */
    const Verdict *deadlock; /* what running into that bound means */
    Verdict *notes;          /* for the log, once it has run */
    /* A COMMIT that has to fail although it ends the transaction. The prelude goes after it. */
    Prelude *postlude;

    bool wants_rows;
    bool has_overflowed; /* it showed rows that are not remembered */
    size_t remembered;   /* bytes */
    size_t field_count;
    Text formats; /* the result format codes, two bytes each: none (text), one for all, or one for each field */
};

#endif
