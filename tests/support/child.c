#include "tests/support/child.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct Child {
    Child *older;
    pid_t pid;
    bool has_ended;
    int status;
    int last_signal; /* ends it at once; PostgreSQL needs SIGQUIT to give back its shared memory */
    const char *command;
    const char *out_path;
    const char *err_path;
    Buffer printed;
};

static Child *newest;

static void end_children(void)
{
    for (Child *child = newest; child; child = child->older) {
        if (!child_is_running(child))
            continue;
        kill(child->pid, child->last_signal);
        for (int tries = 0; tries < 1000 && child_is_running(child); tries++)
            usleep(5000);
        child_signal(child, SIGKILL);
    }
}

static bool redirect(int descriptor, const char *path, int flags)
{
    int opened = open(path, flags | O_CLOEXEC, 0644);
    return opened >= 0 && dup2(opened, descriptor) == descriptor;
}

static bool become(const struct passwd *user)
{
    return setgroups(0, NULL) == 0 && setgid(user->pw_gid) == 0 && setuid(user->pw_uid) == 0;
}

/* The user that takes the place of root, or NULL if this is not root. */
static const struct passwd *hand_over(const char *folder)
{
    if (geteuid() != 0)
        return NULL;
    const struct passwd *user = getpwnam("nobody");
    if (!user || chown(folder, user->pw_uid, user->pw_gid) != 0)
        FAIL("cannot give %s to the user nobody", folder);
    return user;
}

static Child *spawn(const char *command, const char *unprivileged_folder)
{
    const char *folder = scratch_folder();
    const struct passwd *user = unprivileged_folder ? hand_over(unprivileged_folder) : NULL;
    if (!newest && atexit(end_children) != 0)
        FAIL("cannot register the clean-up");
    Child *child = ALLOC(Child);
    *child = (Child){.older = newest,
                     .last_signal = unprivileged_folder ? SIGQUIT : SIGKILL,
                     .command = command,
                     .out_path = formatted("%s/out", folder),
                     .err_path = formatted("%s/err", folder),
                     .pid = fork()};
    if (child->pid < 0)
        FAIL("cannot start %s: %s", command, strerror(errno));
    if (child->pid > 0)
        return newest = child;

    signal(SIGINT, SIG_DFL);
    signal(SIGQUIT, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    /* A change of user clears the parent-death signal, so that comes last. */
    if (redirect(STDIN_FILENO, "/dev/null", O_RDONLY) && redirect(STDOUT_FILENO, child->out_path, O_WRONLY | O_CREAT) &&
        redirect(STDERR_FILENO, child->err_path, O_WRONLY | O_CREAT) &&
        (!unprivileged_folder || chdir(unprivileged_folder) == 0) && (!user || become(user)) &&
        prctl(PR_SET_PDEATHSIG, child->last_signal) == 0)
        execl("/bin/sh", "sh", "-c", command, (char *)NULL);
    _exit(127);
}

CommandResult run(const char *format, ...)
{
    DECLARE_FORMATTED(command, format);
    return child_wait(spawn(command, NULL));
}

const char *run_ok(const char *format, ...)
{
    DECLARE_FORMATTED(command, format);
    return child_wait_ok(spawn(command, NULL));
}

Child *child_start(const char *format, ...)
{
    DECLARE_FORMATTED(command, format);
    return spawn(formatted("exec %s", command), NULL);
}

Child *child_start_unprivileged(const char *folder, const char *format, ...)
{
    DECLARE_FORMATTED(command, format);
    return spawn(formatted("exec %s", command), folder);
}

pid_t child_pid(const Child *child)
{
    return child->pid;
}

bool child_is_running(Child *child)
{
    int status = 0;
    if (!child->has_ended && waitpid(child->pid, &status, WNOHANG) == child->pid) {
        child->has_ended = true;
        child->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return !child->has_ended;
}

void child_signal(Child *child, int signal_number)
{
    if (child_is_running(child))
        kill(child->pid, signal_number);
}

const char *child_out(Child *child)
{
    return file_load(child->out_path, &child->printed);
}

const char *child_err(Child *child)
{
    return file_load(child->err_path, &child->printed);
}

CommandResult child_wait(Child *child)
{
    const char *awaited = formatted("the end of %s", child->command);
    for (double deadline = patience_deadline(); child_is_running(child);)
        patience_spend(__FILE__, __LINE__, deadline, awaited);
    CommandResult result = {child->status, file_contents(child->out_path), file_contents(child->err_path)};
    if (strstr(result.err, "Sanitizer") || strstr(result.err, ": runtime error: "))
        FAIL("a sanitizer reported on %s:\n%s", child->command, result.err);
    return result;
}

static _Noreturn void fail_for_end(Child *child)
{
    CommandResult result = child_wait(child);
    FAIL("%s\nended with status %d:\n%s%s", child->command, result.status, result.out, result.err);
}

const char *child_wait_ok(Child *child)
{
    CommandResult result = child_wait(child);
    if (result.status != 0)
        fail_for_end(child);
    return result.out;
}

void child_assert_running(Child *child)
{
    if (!child_is_running(child))
        fail_for_end(child);
}

void child_wait_for_port(Child *child, int port)
{
    for (double deadline = patience_deadline(); !port_is_listening(port);) {
        child_assert_running(child);
        patience_spend(__FILE__, __LINE__, deadline, child->command);
    }
}
