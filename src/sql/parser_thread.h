/* Threads with a stack that is deep enough for any parse.
 *
 * They are reused and never end, because libpg_query uses up one of the process's few thread-local keys for every
 * thread that it ever runs on. There are as many as there have been callers at once, so no caller waits for another. */
#ifndef LOCKGATE_SQL_PARSER_THREAD_H
#define LOCKGATE_SQL_PARSER_THREAD_H

#include "base/alloc.h"

/* Runs the function on one of them, and waits for it. False if no thread could be started, or if an allocation failed
 * during the call. */
MUST_CHECK bool parser_thread_run(void (*function)(void *argument), void *argument);

#endif
