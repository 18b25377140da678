/* Where the new value of an assigned column comes from, with the parameters filled in. Only what comes from the client
 * can be stale. */
#ifndef LOCKGATE_PLAN_CLASSIFY_H
#define LOCKGATE_PLAN_CLASSIFY_H

#include "plan/operands.h"

/* Safest first. */
typedef enum {
    WRITE_UNCHANGED, /* the column itself: COALESCE($1, n) with NULL */
    WRITE_ATOMIC,    /* decided in the server from the row, or held against it: n - $1; SET n = 8 WHERE n = 10 */
    WRITE_RECOUNT,   /* read from tables by this statement: (SELECT count(*) ...) */
    WRITE_OVERWRITE, /* from the client: 8, $1, EXCLUDED.n */
} WriteKind;

static inline bool write_can_be_stale(WriteKind kind)
{
    return kind == WRITE_RECOUNT || kind == WRITE_OVERWRITE;
}

typedef struct {
    WriteKind kind;
    Value value;      /* the one constant that is written, if there is one and it is short; it borrows nothing */
    bool is_cast;     /* so the column may get another */
    bool is_unproven; /* an overwrite for all that lockgate can tell, but the server may make something else of it */
    Value sample;     /* where there is no one value: the longest constant that goes into it */
    Value step;       /* the one constant that it adds to the column, if that is all it does */
    bool may_lower;   /* it is atomic, and may come to less than the column holds */
} NewValue;

/* With no arguments, the worst that any could make of it. */
NewValue classify(const Target *target, const Tracked *change, const Arguments *arguments);
/* One for each of the rows, where a CASE tells them apart by their key; otherwise NULL. */
NewValue *classify_rows(const Target *target, const Tracked *change, const Arguments *arguments, const Rows *rows);

/* SET n = n, whatever the parameters. */
bool assignment_is_column_itself(const Assignment *assignment);
/* VALUE_UNKNOWN unless it assigns one plain constant. */
Value assignment_constant(const Assignment *assignment, const Arguments *arguments);

#endif
