/* What a check is: one file of this folder, and one row in registry/rows.h. Every hook may be NULL.
 *
 * A statement is judged in two phases. In the first, each check reads the engine's state and writes only to the case
 * and its execution: if one needs something, the attempt is thrown away, and the statement is judged afresh. In the
 * second, which a refused statement does not reach, its locks are published to other sessions and its preludes are
 * written. */
#ifndef LOCKGATE_CHECKS_CHECK_H
#define LOCKGATE_CHECKS_CHECK_H

#include "track/case.h"

typedef struct {
    unsigned cases; /* the CaseKinds that the three hooks of a statement are for; 0 stands for CASE_OF_TABLES */
    /* Once for each plan: work that needs no values. */
    void (*plan)(Plan *plan, const Facts *facts);
    /* The first phase. It calls case_refuse() or case_note(), and gives NEED_NOTHING unless it cannot tell yet. */
    Need (*judge)(Case *subject);
    /* The second phase: all publish, and then all inject. One that needs something has published nothing. */
    Need (*publish)(Case *subject);
    void (*inject)(Case *subject);
    /* A statement with a plan has succeeded. `rows` is the number in its command tag, or ROWS_UNCOUNTED. A check
     * without CASE_OF_READ does not hear of plain reads. */
    void (*on_result)(Engine *engine, Execution *execution, int64_t rows);
    /* What this statement and all later ones did is undone. With 0, it is the whole transaction, or the client has
     * gone. */
    void (*on_undo)(Engine *engine, uint64_t serial);
    /* The transaction has ended, and its state is about to go. */
    void (*on_end)(Engine *engine, bool has_committed);
} Check;

#endif
