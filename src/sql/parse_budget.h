/* Bounds the memory that all threads together spend on parsing. Parses fall into classes by their cost. Those of one
 * class take turns, and none waits for another class, so a large statement never holds up a small one. */
#ifndef LOCKGATE_SQL_PARSE_BUDGET_H
#define LOCKGATE_SQL_PARSE_BUDGET_H

#include <stddef.h>

/* Of neutral_parse_cost(). Up to the first, a parse takes a few megabytes at most and waits for nothing. */
enum { PARSE_SMALL_COST = 16 << 10, PARSE_MEDIUM_COST = 96 << 10 };

/* Waits for this parse's turn. */
void parse_budget_take(size_t cost);
/* On the same thread, with the same cost, once the tree is freed. */
void parse_budget_give_back(size_t cost);

#endif
