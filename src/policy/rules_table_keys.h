/* The keys of a table in the rules file, as TABLE_KEY(key, type, the members of its RulesKey). Each row is also the
 * field of TableRule with that name, which is zero if the file leaves the key out. rules_keys.h has the type for each
 * kind. rules.h and rules_keys.c include this file, each with its own TABLE_KEY. */
TABLE_KEY(guard, const char **, .kind = VALUE_GUARD)
TABLE_KEY(version, const char *, .kind = VALUE_COLUMN)
TABLE_KEY(strategy, Strategy, .kind = VALUE_CHOICE, .words = {STRATEGY_WORDS})
TABLE_KEY(nowait, bool, .kind = VALUE_SWITCH)
TABLE_KEY(append_only, bool, .kind = VALUE_SWITCH)
