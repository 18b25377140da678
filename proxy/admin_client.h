/* Reads the admin socket of a running lockgate. It blocks, for a few seconds at most. */
#ifndef LOCKGATE_PROXY_ADMIN_CLIENT_H
#define LOCKGATE_PROXY_ADMIN_CLIENT_H

#include "base/buffer.h"

/* Appends all that it says. Gives 0, or an errno. */
MUST_CHECK int admin_client_read(const char *path, Buffer *answer);

#endif
