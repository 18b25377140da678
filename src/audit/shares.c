#include "audit/shares.h"

#include "base/buffer.h"
#include "base/hash.h"

#include <assert.h>

typedef struct QueueShare {
    uint64_t key;
    size_t bytes;
    UT_hash_handle hh;
} QueueShare;

/* "10.0.0.7" of "10.0.0.7:41234". */
static Text host_of(const char *client)
{
    const char *colon = client ? strrchr(client, ':') : NULL;
    return colon ? (Text){client, (size_t)(colon - client)} : text_of(client);
}

ShareOwner shares_owner_of(const Finding *finding)
{
    uint64_t login = hash_string(hash_string(hash_text(0, host_of(finding->client)), finding->user), finding->database);
    uint64_t application = hash_string(login, finding->application);
    return (ShareOwner){{[SHARE_LOGIN] = login,
                         [SHARE_APPLICATION] = application,
                         [SHARE_SESSION] = hash_number(login, finding->session)}};
}

static QueueShare *find_share(const QueueShares *shares, uint64_t key)
{
    QueueShare *share;
    HASH_FIND(hh, shares->by_key, &key, sizeof key, share);
    return share;
}

bool shares_allow(const QueueShares *shares, const ShareOwner *owner, size_t free_bytes)
{
    const size_t limits[SHARE_LEVELS] = {
        [SHARE_LOGIN] = 2 * free_bytes, [SHARE_APPLICATION] = free_bytes, [SHARE_SESSION] = free_bytes / 2};
    for (ShareLevel level = 0; level < SHARE_LEVELS; level++) {
        const QueueShare *share = find_share(shares, owner->keys[level]);
        if (share && share->bytes > limits[level])
            return false;
    }
    return true;
}

void shares_take(QueueShares *shares, const ShareOwner *owner, size_t bytes)
{
    FOR_EACH (key, owner->keys, SHARE_LEVELS) {
        QueueShare *share = find_share(shares, *key);
        if (!share) {
            share = ALLOC(QueueShare);
            share->key = *key;
            HASH_ADD(hh, shares->by_key, key, sizeof share->key, share);
        }
        share->bytes += bytes;
    }
}

void shares_give_back(QueueShares *shares, const ShareOwner *owner, size_t bytes)
{
    FOR_EACH (key, owner->keys, SHARE_LEVELS) {
        QueueShare *share = find_share(shares, *key);
        assert(share && share->bytes >= bytes);
        share->bytes -= bytes;
        if (share->bytes == 0) {
            HASH_DEL(shares->by_key, share);
            free(share);
        }
    }
}
