/* The end of the chain in its output: where the next record goes, and which hash it follows. For one thread.
 *
 * During a take-over two processes write one chain. They take turns: a turn locks the file, takes up the chain where
 * the other has left it, and follows the other into a new file after a rotation.
 *
 * A signed record vouches for all before it. So a running process goes on from a record that it did not write only if
 * that is newer than its own and signed with its key, and processes with different keys never write side by side. */
#ifndef LOCKGATE_AUDIT_CHAIN_FILE_H
#define LOCKGATE_AUDIT_CHAIN_FILE_H

#include "audit/chain.h"
#include "audit/output.h"

typedef struct {
    const char *path; /* borrowed; NULL for standard output */
    Signer *signer;
    LogOutput output;
    ChainHead head;
    bool has_written; /* this process, to any file */
    bool is_marked;   /* as a writer of this file */
    bool is_last_writer;
} ChainFile;

/* What a turn came upon, for the caller to record. It frees the buffers. */
typedef struct {
    Buffer torn;      /* an incomplete last line, which was taken out of the file */
    bool is_new_file; /* the file was renamed or cut, and the chain goes on in its successor */
    Buffer complaint; /* for the operator */
    int fault;        /* an errno, if the turn was lost because the file cannot be read */
} TurnNews;

/* Without `may_share`, a file that another process writes is an error. Close it even if this fails. */
MUST_CHECK bool chain_file_open(ChainFile *file, const char *path, const char *key_path, bool may_share, Buffer *error);
void chain_file_close(ChainFile *file);

/* Never waits: false if another process is in the way, or on a fault. Write only between this and
 * chain_file_end_turn(). */
MUST_CHECK bool chain_file_take_turn(ChainFile *file, TurnNews *news);
/* Within a turn: if the file was renamed, goes on in the one that has the name now, or complains and stays. */
void chain_file_reopen(ChainFile *file, TurnNews *news);
/* How the turn's first record has to be sealed. */
Seal chain_file_next_seal(const ChainFile *file);
/* Records up to `head` were written. */
void chain_file_advance(ChainFile *file, ChainHead head);
void chain_file_end_turn(ChainFile *file);

#endif
