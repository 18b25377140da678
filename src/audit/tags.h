/* The comments that sqlcommenter (key='url%20encoded',...) and marginalia (key:value,...) put on statements. */
#ifndef LOCKGATE_AUDIT_TAGS_H
#define LOCKGATE_AUDIT_TAGS_H

#include "base/buffer.h"

/* Takes the next pair that names a place in the code off `comment`, and decodes its value into `value`. Gives its key,
 * a static string, or NULL at the end. Trace, request and user ids, and all keys that it does not know, are skipped. */
const char *tags_next(Text *comment, Buffer *value);

#endif
