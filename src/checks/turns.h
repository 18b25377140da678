/* The reading half of turns: a check waits while another check of its key is open, and is remembered for the act that
 * may follow (acts.h). A turn never causes an error, and safety never rests on one. */
#ifndef LOCKGATE_CHECKS_TURNS_H
#define LOCKGATE_CHECKS_TURNS_H

#include "checks/check.h"

extern const Check turns_check;

/* The statement that was waiting no longer wants its turn. */
void turns_withdraw(Engine *engine);

#endif
