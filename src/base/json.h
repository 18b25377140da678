/* Any bytes as JSON, through Jansson. What comes out is valid UTF-8, and holds no raw control character. */
#ifndef LOCKGATE_BASE_JSON_H
#define LOCKGATE_BASE_JSON_H

#include "base/buffer.h"

#include <jansson.h>

/* A new string, in which each invalid byte is the text \xNN. NULL if memory ran out. */
json_t *json_of_text(Text text);
/* Appends the value on one line. `flags` are json_dumps()'s. Sets `out->failed` if it is NULL, or memory ran out. */
void json_append_compact(Buffer *out, const json_t *value, size_t flags);

#endif
