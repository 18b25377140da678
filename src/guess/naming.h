/* What the English name of a column suggests, for when nothing but names is known. */
#ifndef LOCKGATE_GUESS_NAMING_H
#define LOCKGATE_GUESS_NAMING_H

#include <stdbool.h>

typedef enum { ANYWHERE, AT_THE_END, AS_A_WHOLE } WordPlace;

/* `phrases` are in lower case, with commas between: "qtyOnHand" and "qty_on_hand" both say "on hand". */
bool name_says(const char *name, WordPlace place, const char *phrases);
/* updated_at, last_used_unix, expiresOn */
bool name_is_clock(const char *column);
/* status, paymentState */
bool name_is_status(const char *column);
/* items, member_ids: an array or a JSON list, which is read, added to and written back. */
bool name_is_list(const char *column);
/* "a balance", "a stock" or "a quota"; NULL if it looks like none. */
const char *name_guess_amount(const char *table, const char *column);
/* An amount, or another number that is added to: num_stars, total. */
bool name_is_counter(const char *table, const char *column);

#endif
