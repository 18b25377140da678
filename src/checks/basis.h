/* What a write of one column of one row needs from the server, given the read that it rests on. overwrite.c asks. */
#ifndef LOCKGATE_CHECKS_BASIS_H
#define LOCKGATE_CHECKS_BASIS_H

#include "track/case.h"

/* One column of one row that a statement assigns. */
typedef struct {
    const Case *subject;
    const TableUse *use;
    const Tracked *change;
    NewValue value;
    const RowKey *row;   /* NULL if the statement could write any */
    const uint64_t *ids; /* by which that row may be remembered; 0 stands for none */
    size_t id_count;
    uint64_t kind; /* of the key that `row` has */
} Write;

typedef enum {
    FINDING_SAFE,     /* nothing can be lost */
    FINDING_NO_READ,  /* watched, and nothing suggests that it rests on a read */
    FINDING_UNPROVEN, /* watched, and a loss could not be shown even if there is one */
    FINDING_CHECK,    /* the server has to tell */
} BasisFinding;

typedef struct {
    BasisFinding finding;
    ValueCheck check;     /* without its verdict */
    const Sighting *read; /* the latest, whether or not it can be verified; may be NULL */
    ReadPlace place;
    bool is_shared;           /* the read is not known from this connection */
    bool follows_shared_read; /* its client has one that it may rest on */
} Basis;

/* An overwrite or recount of a guarded column: it passes only if it is shown to lose nothing. */
Basis basis_of_guarded(const Write *write);
/* Whether this transaction has a read of the column that is remembered only under other keys. */
bool basis_may_be_elsewhere(const Write *write);
/* An overwrite of a watched column, or a subtraction from a guarded one: it fails only if it is shown to be stale. */
Basis basis_of_watched(const Write *write);
/* Whether the overwrite stores an amount, and not a clock reading. */
bool basis_is_amount(const Write *write, const Sighting *read);
/* For shape_stats_is_reset(). */
WrittenValue basis_written_value(const Write *write, const Sighting *read);

#endif
