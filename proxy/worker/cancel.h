/* CancelRequests to the upstream. Both functions take over the channel, copy the rest, and finish by themselves. */
#ifndef LOCKGATE_PROXY_WORKER_CANCEL_H
#define LOCKGATE_PROXY_WORKER_CANCEL_H

#include "proxy/worker/worker.h"

/* Passes on a client's request. The client is closed only after the server has closed: that is how it knows that the
 * cancel cannot hit its next statement. An unknown key may be another instance's, and goes to every host. */
void cancel_relay(Worker *worker, Text key, Channel *client);

/* Closes a server connection whose backend may be busy. A backend notices a close only between statements, and ignores
 * a cancel that comes before the statement has begun, so this cancels again until the backend has gone. */
void cancel_and_close(Worker *worker, Text key, const Endpoint *endpoint, Channel *server);

#endif
