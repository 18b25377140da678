#include "state/recent_commits.h"

#include "base/buffer.h"

void recent_commits_init(RecentCommits *recent)
{
    FOR_EACH (stripe, recent->stripes, COMMIT_STRIPES)
        pthread_mutex_init(&stripe->mutex, NULL);
}

void recent_commits_free(RecentCommits *recent)
{
    FOR_EACH (stripe, recent->stripes, COMMIT_STRIPES)
        pthread_mutex_destroy(&stripe->mutex);
}

CellCommit recent_commits_exchange(RecentCommits *recent, CellCommit commit)
{
    CommitStripe *stripe = &recent->stripes[commit.cell % COMMIT_STRIPES];
    CellCommit *slot = &stripe->commits[commit.cell / COMMIT_STRIPES % COMMITS_PER_STRIPE];
    pthread_mutex_lock(&stripe->mutex);
    CellCommit before = *slot;
    *slot = commit;
    pthread_mutex_unlock(&stripe->mutex);
    return before.cell == commit.cell ? before : (CellCommit){0};
}
