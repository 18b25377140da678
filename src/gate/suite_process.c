#include "gate/suite_process.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>

enum { STATUS_NOT_RUNNABLE = 126, STATUS_NOT_FOUND = 127, STATUS_OF_SIGNALS = 128 };

sigset_t suite_block_signals(void)
{
    static const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};
    sigset_t signals;
    sigemptyset(&signals);
    FOR_EACH (number, numbers, COUNT_OF(numbers))
        sigaddset(&signals, *number);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

/* Gives 0 or an errno. */
static int spawn(pid_t *child, char *const *command, char *const *environment)
{
    sigset_t none, ignored_here;
    sigemptyset(&none);
    sigemptyset(&ignored_here);
    sigaddset(&ignored_here, SIGPIPE);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &ignored_here);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int failure = posix_spawnp(child, command[0], NULL, &attributes, command, environment);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

SuiteResult suite_run(char *const *command, char *const *environment, const sigset_t *signals, Buffer *error)
{
    pid_t child = 0;
    int failure = spawn(&child, command, environment), status = 0;
    if (failure) {
        buffer_printf(error, "cannot run %s: %s", command[0], strerror(failure));
        return (SuiteResult){.status = failure == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE};
    }
    bool is_interrupted = false;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t arrived;
        if (sigwaitinfo(signals, &arrived) < 0 || arrived.si_signo == SIGCHLD)
            continue;
        is_interrupted = true;
        /* A terminal's Ctrl-C has reached the child too. */
        if (arrived.si_code != SI_KERNEL)
            kill(child, arrived.si_signo);
    }
    if (WIFSIGNALED(status))
        return (SuiteResult){.status = STATUS_OF_SIGNALS + WTERMSIG(status)};
    return (SuiteResult){.status = WEXITSTATUS(status), .is_finished = !is_interrupted};
}
