/* Follows the settings that matter: from the server's answer at login, and then from SET, RESET and set_config(). */
#ifndef LOCKGATE_ENGINE_SETTINGS_H
#define LOCKGATE_ENGINE_SETTINGS_H

#include "track/case.h"

/* A query with one row, for engine_take_settings(). Borrowed until the next call. */
const char *engine_settings_sql(Engine *engine);
/* No fields: the query failed. */
void engine_take_settings(Engine *engine, const Text *fields, size_t count);
/* Whether it may change a setting that lockgate follows. */
bool settings_may_matter(const Facts *facts);
/* Fills in the execution's settings from the statement's constants. */
void settings_resolve(Case *subject);

#endif
