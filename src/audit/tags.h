/* The comments that sqlcommenter (key='url%20encoded',...) and marginalia (key:value,...) put on statements. */
#ifndef LOCKGATE_AUDIT_TAGS_H
#define LOCKGATE_AUDIT_TAGS_H

#include "base/buffer.h"

/* Takes the next pair that names a place in the code off `comment`, and decodes its value into `value`. Gives its key,
 * a static string, or NULL at the end. Trace, request and user ids, and all keys that it does not know, are skipped. */
const char *tags_next(Text *comment, Buffer *value);
/* Decodes the value of the tag with this key into `value`. False if the comment has none, or it is empty. */
bool tags_find(Text comment, Text key, Buffer *value);
/* Takes the next key off a list with commas between them, as Rules.audit_tags is. It is empty at the end. */
Text tags_next_listed(Text *list);

#endif
