/* What the steps of a suggestion share. Each step adds to the draft, and to the comments that go above it. */
#ifndef LOCKGATE_SUGGEST_PROPOSAL_H
#define LOCKGATE_SUGGEST_PROPOSAL_H

#include "report/path_sql.h"
#include "suggest/draft.h"

/* A table of the log, as a rule names it. */
typedef struct {
    const char *schema; /* NULL if the log has none */
    const char *name;
} RuledName;

/* A write that may rest on a read. */
typedef struct {
    const CodePath *path;
    PathSql sql;
    RuledName table;
    bool is_of_pool; /* its client lends a connection for each statement */
} SeenWrite;

/* It borrows the summary and the draft, and keeps its own strings in the draft's arena. */
typedef struct {
    const Summary *summary;
    RulesDraft *draft;
    SeenWrite *writes;
    size_t write_count;
    bool has_new_guards;
    bool has_raced_amounts;                              /* one was overwritten after it had changed */
    Buffer refused, risks, doubts, constraints, misfits; /* comment lines */
} Proposal;

Proposal proposal_new(const Summary *summary, RulesDraft *draft);
void proposal_free(Proposal *proposal);

/* Whether PostgreSQL could have such a name. */
bool proposal_is_identifier(const char *name);
/* False if no rule can name it, or would match it in another session. */
MUST_CHECK bool proposal_name_table(Proposal *proposal, const char *label, RuledName *table);
/* Whether the draft lists the column under this key of the table, such as `guard`. A NULL column stands for any. */
bool proposal_lists(const Proposal *proposal, RuledName table, const char *key, const char *column);
/* Appends `before` and any text as one line of a comment; nothing if the text is empty. */
void proposal_comment(Buffer *out, const char *before, const char *text);
/* Appends an indented line of a comment, unless `out` has it already. */
void proposal_list_once(Buffer *out, const char *text);
/* Lists `ALTER TABLE ... ADD constraint;` once, with the remark after it. */
void proposal_add_constraint(Proposal *proposal, RuledName table, const char *constraint, const char *remark);
/* Lists a code path at the top of the output. */
void proposal_note_refused(Proposal *proposal, const CodePath *path, const char *sqlstate, const char *why);
/* Lists one below those, which is refused only now and then. */
void proposal_note_risk(Proposal *proposal, const CodePath *path, const char *sqlstate, const char *why);

#endif
