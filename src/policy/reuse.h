/* Preludes that a connection keeps sending are prepared on the server, which saves most of their cost there.
 *
 * A name is never used twice, so all doubt is settled by forgetting: after an error that may have skipped the
 * preparation, and ahead of anything that may deallocate. Behind a pooler nothing is prepared. All zeroes has none. */
#ifndef LOCKGATE_POLICY_REUSE_H
#define LOCKGATE_POLICY_REUSE_H

#include "policy/run.h"

enum { REUSE_SLOTS = 16 };

typedef struct {
    uint64_t id;
    uint32_t number; /* in its name; 0 until it is prepared */
    uint8_t uses;
    bool is_confirmed;
} ReusedPrelude;

typedef struct {
    ReusedPrelude slots[REUSE_SLOTS];
    uint32_t last_number;
    uint32_t on_server; /* forgotten ones too */
    bool is_off;
} Reuse;

/* How a prelude goes to the server. */
typedef struct {
    char name[32]; /* empty: it is not prepared */
    bool is_new;   /* it has to be prepared first */
} Preparation;

/* Call it once, as the prelude is sent. */
Preparation reuse_choose(Reuse *reuse, Prelude *prelude);
void reuse_confirm(Reuse *reuse, const Prelude *prelude);
void reuse_forget_unconfirmed(Reuse *reuse);
/* A statement is sent; and it has succeeded. */
void reuse_send(Reuse *reuse, const Run *run);
void reuse_complete(Reuse *reuse, const Run *run);

#endif
