#include "sql/parser_thread.h"

#include "base/hash.h"
#include "sql/shape.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Above the stack that a parse may need: the thread's own variables and outer frames. */
enum { STACK_TOP_SIZE = 4 << 20 };

typedef struct ParserThread {
    struct ParserThread *next;
    sem_t called, returned;
    void (*function)(void *argument);
    void *argument;
    bool was_starved;
} ParserThread;

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static ParserThread *idle_threads;

static void wait_for(sem_t *event)
{
    while (sem_wait(event) != 0)
        continue;
}

/* NULL if memory is short. */
static void *lowest_stack_address(void)
{
    pthread_attr_t attributes;
    void *lowest = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return NULL;
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
    return lowest;
}

static _Noreturn void *serve_calls(void *data)
{
    ParserThread *thread = data;
    pthread_setname_np(pthread_self(), "lockgate-parser");
    void *stack = lowest_stack_address();
    for (;;) {
        wait_for(&thread->called);
        thread->function(thread->argument);
        thread->was_starved = alloc_was_starved();
        /* One deep statement would otherwise keep its pages resident for good. */
        if (stack)
            madvise(stack, SHAPE_STACK_SIZE, MADV_DONTNEED);
        sem_post(&thread->returned);
    }
}

static ParserThread *start_thread(void)
{
    ParserThread *thread = ALLOC(ParserThread);
    sem_init(&thread->called, 0, 0);
    sem_init(&thread->returned, 0, 0);
    sigset_t all_signals;
    sigfillset(&all_signals);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, SHAPE_STACK_SIZE + STACK_TOP_SIZE);
    pthread_t id;
    bool has_started = pthread_attr_setsigmask_np(&attributes, &all_signals) == 0 &&
                       pthread_create(&id, &attributes, serve_calls, thread) == 0;
    pthread_attr_destroy(&attributes);
    if (has_started)
        return thread;
    free(thread);
    return NULL;
}

static ParserThread *take_thread(void)
{
    pthread_mutex_lock(&idle_lock);
    ParserThread *thread = idle_threads;
    if (thread)
        idle_threads = thread->next;
    pthread_mutex_unlock(&idle_lock);
    return thread ? thread : start_thread();
}

bool parser_thread_run(void (*function)(void *argument), void *argument)
{
    ParserThread *thread = take_thread();
    if (!thread)
        return false;
    thread->function = function;
    thread->argument = argument;
    sem_post(&thread->called);
    wait_for(&thread->returned);
    bool was_starved = thread->was_starved;
    pthread_mutex_lock(&idle_lock);
    LL_PREPEND(idle_threads, thread);
    pthread_mutex_unlock(&idle_lock);
    return !was_starved;
}
