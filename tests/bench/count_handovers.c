/* Preloaded into lockgate: counts the times that a thread takes a mutex or read-write lock which another thread took
 * last. The count is a 64-bit number in the file that HANDOVER_COUNTER names. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLOT_COUNT = 1048573 }; /* a prime, so that few locks share a slot */

static _Atomic uint64_t *handovers;
static _Atomic pthread_t last_takers[SLOT_COUNT];

__attribute__((constructor)) static void map_counter(void)
{
    const char *path = getenv("HANDOVER_COUNTER");
    int descriptor = path ? open(path, O_RDWR) : -1;
    if (descriptor < 0)
        abort();
    handovers = mmap(NULL, sizeof *handovers, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
}

static void note_taking(const volatile void *lock)
{
    pthread_t last = atomic_exchange(&last_takers[(uintptr_t)lock % SLOT_COUNT], pthread_self());
    if (handovers && last && !pthread_equal(last, pthread_self()))
        atomic_fetch_add(handovers, 1);
}

#define COUNTED(function, Lock) \
    int function(Lock *lock) \
    { \
        static int (*_Atomic original)(Lock *); \
        if (!original) \
            original = (int (*)(Lock *))dlsym(RTLD_NEXT, #function); \
        note_taking(lock); \
        return original(lock); \
    }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library uses reserved names
COUNTED(pthread_mutex_lock, pthread_mutex_t)
COUNTED(pthread_mutex_trylock, pthread_mutex_t)
COUNTED(pthread_rwlock_rdlock, pthread_rwlock_t)
COUNTED(pthread_rwlock_wrlock, pthread_rwlock_t)
COUNTED(pthread_spin_lock, pthread_spinlock_t)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
