/* The latest committed write of each cell (one column of one row), in a table of fixed size where a newer cell pushes
 * out an older one. Safe on any thread. */
#ifndef LOCKGATE_STATE_RECENT_COMMITS_H
#define LOCKGATE_STATE_RECENT_COMMITS_H

#include <pthread.h>
#include <stdint.h>

enum { COMMIT_STRIPES = 64, COMMITS_PER_STRIPE = 256 };

/* The server committed it at some time between `asked_at` and `answered_at`. */
typedef struct {
    uint64_t cell;
    uint64_t session; /* 0: there is none */
    uint64_t value;   /* a hash of what was stored; 0 if the server decided it, as in n = n - 1 */
    uint64_t asked_at, answered_at;
} CellCommit;

typedef struct {
    pthread_mutex_t mutex;
    CellCommit commits[COMMITS_PER_STRIPE];
} CommitStripe;

typedef struct {
    CommitStripe stripes[COMMIT_STRIPES];
} RecentCommits;

void recent_commits_init(RecentCommits *recent);
void recent_commits_free(RecentCommits *recent);
/* Stores it, and gives the one before it of the same cell. */
CellCommit recent_commits_exchange(RecentCommits *recent, CellCommit commit);

#endif
