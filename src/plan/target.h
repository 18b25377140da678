/* Builds the targets of a plan. Everything goes into the plan's arena. */
#ifndef LOCKGATE_PLAN_TARGET_H
#define LOCKGATE_PLAN_TARGET_H

#include "plan/plan.h"

/* Fills in a target whose `access` and `table` are set, apart from its result fields. */
void target_build(Target *target, const Facts *facts, const PlanContext *context, Arena *arena);

/* Once all the targets are built: what their assignments can come to. */
void target_weigh_changes(Target *target, const Plan *plan, const Facts *facts);

/* schema.name */
const char *target_label(TableLabel table, Arena *arena);
KeyColumns target_key(const UniqueKey *unique, Arena *arena);
/* How many of the table's keys name one row for this access. */
size_t target_key_count(const Target *target);
bool target_key_has(const KeyColumns *key, const Column *column);
bool key_is_readable(const KeyColumns *key);
bool column_set_has(const ColumnSet *set, const char *name);
/* Whether the match gives a constant for this column in each of its tuples. */
bool match_pins(const Match *match, size_t index);

#endif
