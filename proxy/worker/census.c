#include "proxy/worker/census.h"

#include "proxy/worker/connection.h"
#include "session/activity.h"

void census_answer(Census *census, const Connection *connections)
{
    Buffer lines = {0};
    size_t count = 0;
    uint64_t now = worker_now();
    for (const Connection *connection = connections; connection; connection = connection->next, count++) {
        if (connection->session)
            session_append_activity(connection->session, now, &lines);
    }
    pthread_mutex_lock(&census->lock);
    buffer_append_text(&census->lines, buffer_text(&lines));
    census->lines.failed |= lines.failed;
    census->connections += count;
    if (--census->pending == 0)
        uv_async_send(&census->bell);
    pthread_mutex_unlock(&census->lock);
    buffer_free(&lines);
}
