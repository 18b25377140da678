/* Where the lines go: a locked regular file, or a stream (standard output, a pipe, a device). For one thread. */
#ifndef LOCKGATE_AUDIT_OUTPUT_H
#define LOCKGATE_AUDIT_OUTPUT_H

#include "audit/chain.h"

#include <sys/types.h>

typedef struct {
    int fd;
    bool is_file;
    bool is_locked; /* by us; a stream always is */
    off_t size;     /* of a file, as we left it; of a stream, what we wrote */
} LogOutput;

/* A NULL path is standard output. It takes the lock if that is free, and changes nothing in the file. */
MUST_CHECK bool output_open(LogOutput *output, const char *path, Buffer *error);
void output_close(LogOutput *output);
bool output_try_lock(LogOutput *output);
/* Whether `path` no longer names this file. */
bool output_was_moved(const LogOutput *output, const char *path);
/* Whether someone has cut the file short since the last call (logrotate's copytruncate). */
bool output_was_cut(LogOutput *output);

/* Call once it is locked. Sets `head` if the file has a record, and moves a last line that has no end to `torn`. */
void output_recover(LogOutput *output, ChainHead *head, Buffer *torn);

/* Writes some of it, waiting a moment at most for a stream. Gives how much; with 0, errno says why. */
size_t output_write(LogOutput *output, Text bytes);
/* Takes the last bytes back, where that is possible. */
MUST_CHECK bool output_take_back(LogOutput *output, size_t size);
/* False, with errno, if what was written may not have reached the disk. */
MUST_CHECK bool output_sync(LogOutput *output);

#endif
