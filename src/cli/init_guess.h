/* What the names in a schema suggest. */
#ifndef LOCKGATE_CLI_INIT_GUESS_H
#define LOCKGATE_CLI_INIT_GUESS_H

#include "cli/database_schema.h"

/* "a balance", "a stock" or "a quota"; NULL if it looks like none. */
const char *guess_counter(const SchemaTable *table, const SchemaColumn *column);
/* NULL if there is none. */
const SchemaColumn *guess_version(const SchemaTable *table);
bool guess_is_ledger(const SchemaTable *table);
/* Applications prune such a table, or delete from it along with its subject, so it is only worth a remark. */
bool guess_is_history(const SchemaTable *table);

#endif
