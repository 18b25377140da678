/* What the rules share. Each rule is a function from a Case to what it still needs; judge.c lists them. */
#ifndef LOCKGATE_POLICY_JUDGE_H
#define LOCKGATE_POLICY_JUDGE_H

#include "policy/warden.h"

/* One statement before the rules. Until the last rule has passed it, nothing but the run may be changed: a rule that
 * needs something ends the attempt, and the statement is judged afresh. */
typedef struct {
    Warden *warden;
    Run *run;
    const Request *request;
    Arguments arguments; /* of the statement whose facts the run has: for EXECUTE, the prepared one */
    bool is_allowed;     /* it carries lockgate:allow */
} Case;

Need judge_unreadable(Case *subject);
Need judge_block(Case *subject);
Need judge_commit_after_error(Case *subject);
Need judge_append_only(Case *subject);
Need judge_audit_health(Case *subject);
Need judge_lock_outside_transaction(Case *subject);
Need judge_version(Case *subject);
Need judge_overwrites(Case *subject);
Need judge_read_locks(Case *subject);
Need judge_lock_order(Case *subject);
Need add_read_locks(Case *subject);
Need add_sorting(Case *subject);
Need add_read_listings(Case *subject);
Need add_xid_bound(Case *subject);

/* Refuses the statement, or in observe mode notes that it would have been. The verdict is copied. */
void case_refuse(Case *subject, Verdict verdict);
void case_note(Case *subject, Verdict verdict);
/* Of a statement inside this one. NULL if names must be looked up first. */
Plan *case_find_plan(const Case *subject, Shape *shape);
bool case_is_enforced(const Case *subject);
/* Whether it runs in a transaction that holds more than this statement. */
bool case_is_in_transaction(const Case *subject);

/* Whether a statement at or after this serial is unanswered. */
static inline bool warden_awaits(const Warden *warden, uint64_t serial)
{
    return serial > warden->answered;
}

/* Whether an unanswered COMMIT or ROLLBACK stands between the known locks and this statement. */
static inline bool warden_awaits_boundary(const Warden *warden)
{
    return warden_awaits(warden, warden->boundary_at);
}

/* A migration fills the column that it has just added. */
bool case_is_adding(const Case *subject, const Column *column);
/* Whether lockgate may lock rows of this table now without failing a statement that would have worked. */
bool case_may_lock(const Case *subject, const Target *target);
/* Whether a prelude of this statement on this table is bound to fail: one has of late, and not for a conflict. */
bool case_prelude_fails(const Case *subject, const Target *target);
static inline Waits *warden_waits(const Warden *warden)
{
    return &warden->host->shared->waits[warden->database_slot];
}
/* Whether this transaction has kept all other writers off the table since that statement. */
bool warden_held_table_by(const Warden *warden, const Target *target, uint64_t serial);

static inline bool warden_holds_table(const Warden *warden, const Target *target)
{
    return warden_held_table_by(warden, target, UINT64_MAX);
}

PlanContext warden_plan_context(const Warden *warden);
/* The schema is not what the run's plan was made from. */
void warden_distrust(Warden *warden, const Run *run);
/* Frees what is kept of the transaction outside its memory, locks and trail. */
void warden_forget_transaction(Warden *warden);
/* The server has failed a statement. `by` is the rule that made it, or RULE_COUNT. */
void warden_abort(Warden *warden, Run *run, Rule by);

/* Tells the statement's shape from the same shape of another user or application. */
static inline uint64_t habit_of(const Run *run, uint64_t client)
{
    return run->shape->id ^ client;
}

/* Tells a row from the same row as another client uses it. */
static inline uint64_t habit_of_row(const Warden *warden, uint64_t row)
{
    return row ^ warden->identity_id;
}

/* Writes a finding. `run` and `prelude` may be NULL. */
void warden_report(Warden *warden, const Run *run, const Verdict *verdict, const Prelude *prelude);
/* Writes the finding, and appends its ErrorResponse. */
void warden_refuse(Warden *warden, const Run *run, const Verdict *verdict, const Prelude *prelude, bool is_fatal,
                   Buffer *error);
/* For a verdict whose `text` is the whole message. */
void word_plainly(const Verdict *verdict, Wording *wording);

/* What the replies to a statement teach. */
void learn_prepare(Run *run, Use *use, const Arguments *arguments);
/* The result is not what the plan expects, so none of its fields is read. */
void learn_distrust_fields(Warden *warden, Run *run);
void learn_reads(Warden *warden, Run *run, int64_t rows);
/* Gives whether any row may have been written. */
bool learn_writes(Warden *warden, Run *run, int64_t rows);
void learn_locks(Warden *warden, Run *run, int64_t rows);
void learn_locked_row(Warden *warden, const Run *run, const Use *use, const Key *key, const RowKey *row, LockMode mode);
void learn_inserted_row(Warden *warden, const Run *run, const Use *use, uint64_t row);
/* Whether it may change a setting that lockgate follows. */
bool settings_may_matter(const Facts *facts);
/* Fills in the run's settings from the statement's constants. */
void settings_resolve(Case *subject);

/* The rows that the command tag counts, if they are this use's. */
static inline int64_t use_row_count(const Run *run, const Use *use, int64_t rows)
{
    const Access *access = use->target->access;
    bool is_counted = target_writes(use->target) ? access->is_main : access->is_top_level && !run->plan->writes;
    return is_counted && !run->is_wrapped ? rows : ROWS_UNCOUNTED;
}

#endif
