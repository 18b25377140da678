/* Where the lines go: a regular file, or a stream (standard output, a pipe, a device). For one thread.
 *
 * Several processes may have one file open. Two kinds of lock keep them apart, and both end with their process:
 *
 *     the write lock   flock(), held while one process appends
 *     a writer's mark  a shared fcntl() lock on one byte, held for as long as it uses the file. The byte's place
 *                      stands for its key, so others can tell whether they sign as it does.
 *
 * A stream has neither, and is never shared. */
#ifndef LOCKGATE_AUDIT_OUTPUT_H
#define LOCKGATE_AUDIT_OUTPUT_H

#include "base/buffer.h"

#include <sys/types.h>

typedef struct {
    int fd;
    bool is_file;
    off_t size; /* the bytes that this process has read or written; 0 again when the file was cut */
} LogOutput;

typedef enum { WRITERS_NONE, WRITERS_SAME_KEY, WRITERS_OTHER_KEY } OtherWriters;

/* A NULL path is standard output. It takes no lock, and changes nothing in the file. */
MUST_CHECK bool output_open(LogOutput *output, const char *path, Buffer *error);
void output_close(LogOutput *output);

/* False, with errno, if another process has the write lock (EWOULDBLOCK) or there are no locks here. */
MUST_CHECK bool output_try_lock(LogOutput *output);
void output_unlock(LogOutput *output);
/* Call these two under the write lock. The second is false if there are no locks here. */
OtherWriters output_other_writers(const LogOutput *output, const char *key_id);
MUST_CHECK bool output_mark_writer(LogOutput *output, const char *key_id);

/* Whether `path` no longer names this file. */
bool output_was_moved(const LogOutput *output, const char *path);
/* Whether someone has cut the file short since the last call (logrotate's copytruncate). */
bool output_was_cut(LogOutput *output);
/* Appends what the file holds beyond `size`, or enough of its end for two records. False if that cannot be read. */
MUST_CHECK bool output_read_news(LogOutput *output, Buffer *news);

/* Writes some of it, waiting a moment at most for a stream. Gives how much; with 0, errno says why. */
size_t output_write(LogOutput *output, Text bytes);
/* Takes the last bytes back, where that is possible. */
MUST_CHECK bool output_take_back(LogOutput *output, size_t size);
/* False, with errno, if what was written may not have reached the disk. */
MUST_CHECK bool output_sync(LogOutput *output);

#endif
