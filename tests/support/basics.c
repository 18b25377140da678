#include "tests/support/basics.h"

#include "base/arena.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static Arena strings;
static pthread_mutex_t strings_lock = PTHREAD_MUTEX_INITIALIZER;
static char *scratch_root;

const char *kept(Text text)
{
    pthread_mutex_lock(&strings_lock);
    const char *copy = arena_text(&strings, text);
    pthread_mutex_unlock(&strings_lock);
    return copy;
}

const char *string_cut(const char *text, const char *separator, const char **rest)
{
    const char *found = strstr(text, separator);
    *rest = found ? found + strlen(separator) : NULL;
    return found ? kept((Text){text, (size_t)(found - text)}) : text;
}

const char *string_unescaped(const char *text)
{
    Buffer out = {0};
    while (*text) {
        if (strncmp(text, "%x", 2) == 0 && isxdigit((unsigned char)text[2]) && isxdigit((unsigned char)text[3])) {
            buffer_append_char(&out, (char)strtol((char[]){text[2], text[3], '\0'}, NULL, 16));
            text += strlen("%x0A");
        } else {
            buffer_append_char(&out, *text++);
        }
    }
    const char *copy = kept(buffer_text(&out));
    buffer_free(&out);
    return copy;
}

const char *formatted_list(const char *format, va_list arguments)
{
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    const char *copy = kept(text_of(text));
    free(text);
    return copy;
}

const char *formatted(const char *format, ...)
{
    DECLARE_FORMATTED(text, format);
    return text;
}

void fail_at(const char *file, int line, const char *format, ...)
{
    DECLARE_FORMATTED(message, format);
    fprintf(stderr, "%s:%d: %s\n", file, line, message);
    _fail(file, line);
    abort();
}

void check_contains(const char *file, int line, const char *whole, const char *part, bool is_wanted)
{
    if (!whole || (strstr(whole, part) != NULL) != is_wanted)
        fail_at(file, line, "%s \"%s\" in:\n%s", is_wanted ? "no" : "unwanted", part, whole ? whole : "(null)");
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double patience_deadline(void)
{
    return seconds_now() + PATIENCE_SECONDS;
}

void patience_check(const char *file, int line, double deadline, const char *awaited)
{
    if (seconds_now() > deadline)
        fail_at(file, line, "waited in vain for: %s", awaited);
}

void patience_spend(const char *file, int line, double deadline, const char *awaited)
{
    patience_check(file, line, deadline, awaited);
    double seconds_waited = seconds_now() - (deadline - PATIENCE_SECONDS);
    usleep(seconds_waited < 0.02 ? 500 : 4000);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

/* A destructor runs after the atexit handler that stops the children. */
__attribute__((destructor)) static void remove_scratch(void)
{
    if (scratch_root)
        nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

const char *scratch_folder(void)
{
    static unsigned count;
    if (!scratch_root) {
        const char *parent = getenv("TMPDIR");
        scratch_root = mkdtemp(alloc_string(formatted("%s/lockgate-XXXXXX", parent ? parent : "/tmp")));
        if (!scratch_root || chmod(scratch_root, 0711) != 0)
            FAIL("cannot make a scratch folder: %s", strerror(errno));
    }
    const char *path = formatted("%s/%u", scratch_root, ++count);
    if (mkdir(path, 0755) != 0 || chmod(path, 0755) != 0)
        FAIL("cannot make %s: %s", path, strerror(errno));
    return path;
}

const char *scratch_file(const char *name, const char *contents)
{
    const char *path = formatted("%s/%s", scratch_folder(), name);
    file_put(path, contents);
    return path;
}

void file_put(const char *path, const char *contents)
{
    FILE *file = fopen(path, "we");
    if (!file || fputs(contents, file) < 0 || fclose(file) != 0)
        FAIL("cannot write %s: %s", path, strerror(errno));
}

const char *file_load(const char *path, Buffer *contents)
{
    buffer_clear(contents);
    FILE *file = fopen(path, "re");
    if (!file)
        return "";
    char block[16384];
    while (!feof(file) && !ferror(file))
        buffer_append(contents, block, fread(block, 1, sizeof block, file));
    fclose(file);
    return buffer_string(contents);
}

const char *file_contents(const char *path)
{
    Buffer contents = {0};
    file_load(path, &contents);
    const char *copy = kept(buffer_text(&contents));
    buffer_free(&contents);
    return copy;
}

/* Sockets with SO_REUSEADDR may share a port until one of them listens. Gives -1 if one does. */
static int bind_loopback(int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0)
        FAIL("cannot make a socket: %s", strerror(errno));
    if (bind(descriptor, (struct sockaddr *)&address, sizeof address) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

int port_reserve(void)
{
    struct sockaddr_in address = {0};
    int descriptor = bind_loopback(0);
    if (descriptor < 0 || getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        FAIL("no free port");
    return ntohs(address.sin_port);
}

bool port_is_listening(int port)
{
    int descriptor = bind_loopback(port);
    if (descriptor >= 0)
        close(descriptor);
    return descriptor < 0;
}
