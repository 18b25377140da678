/* What `lockgate top` shows: each waiter joined with its holder, longest wait first. */
#ifndef LOCKGATE_TOP_VIEW_H
#define LOCKGATE_TOP_VIEW_H

#include "base/json.h"

/* From the lines of the admin socket. The caller owns it. NULL if they are cut short, or are not lockgate's. */
json_t *top_view_make(Text lines);
/* As text for a terminal of this size. */
void top_view_append(Buffer *out, const json_t *view, size_t width, size_t height);

#endif
