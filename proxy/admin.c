#include "proxy/admin.h"

#include "base/hash.h"
#include "proxy/net/listener.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOST_READERS = 16 };

typedef struct AdminReader {
    struct AdminReader *prev, *next;
    Admin *admin;
    uv_pipe_t pipe;
    uv_write_t write;
    Buffer answer; /* empty while it waits for the census */
} AdminReader;

struct Admin {
    AdminOptions options;
    Listener *listener;
    Census census;
    bool is_counting;
    AdminReader *readers;
    size_t reader_count;
};

static void on_reader_closed(uv_handle_t *handle)
{
    AdminReader *reader = handle->data;
    buffer_free(&reader->answer);
    free(reader);
}

static void close_reader(AdminReader *reader)
{
    if (uv_is_closing((uv_handle_t *)&reader->pipe))
        return;
    DL_DELETE(reader->admin->readers, reader);
    reader->admin->reader_count--;
    uv_close((uv_handle_t *)&reader->pipe, on_reader_closed);
}

static void on_written(uv_write_t *write, int status)
{
    (void)status;
    close_reader(write->handle->data);
}

static void answer(AdminReader *reader, const Buffer *lines)
{
    buffer_append_text(&reader->answer, buffer_text(lines));
    uv_buf_t bytes = {.base = reader->answer.data, .len = reader->answer.length};
    if (lines->failed || reader->answer.failed ||
        uv_write(&reader->write, (uv_stream_t *)&reader->pipe, &bytes, 1, on_written) != 0)
        close_reader(reader);
}

static void on_counted(uv_async_t *bell)
{
    Admin *admin = bell->data;
    Census *census = &admin->census;
    pthread_mutex_lock(&census->lock);
    Buffer lines = census->lines;
    buffer_printf(&lines, "{\"connections\":%zu}\n", census->connections);
    census->lines = (Buffer){0};
    census->connections = 0;
    pthread_mutex_unlock(&census->lock);
    admin->is_counting = false;
    AdminReader *reader = NULL;
    AdminReader *next = NULL;
    DL_FOREACH_SAFE (admin->readers, reader, next) {
        if (!reader->answer.length)
            answer(reader, &lines);
    }
    buffer_free(&lines);
}

static void start_census(Admin *admin)
{
    admin->is_counting = true;
    admin->census.pending = admin->options.worker_count;
    FOR_EACH (worker, admin->options.workers, admin->options.worker_count)
        worker_ask_census(*worker, &admin->census);
}

/* A reader that was suspended keeps its answer in memory, so the oldest makes room. */
static void on_reader(void *owner, int fd, const Address *peer, bool is_last_descriptor)
{
    (void)peer;
    Admin *admin = owner;
    if (is_last_descriptor || !admin->listener) {
        close(fd);
        return;
    }
    if (admin->reader_count == MOST_READERS)
        close_reader(admin->readers);
    AdminReader *reader = ALLOC(AdminReader);
    reader->admin = admin;
    uv_pipe_init(admin->options.loop, &reader->pipe, 0);
    reader->pipe.data = reader;
    DL_APPEND(admin->readers, reader);
    admin->reader_count++;
    if (uv_pipe_open(&reader->pipe, fd) != 0) {
        close(fd);
        close_reader(reader);
    } else if (!admin->is_counting) {
        start_census(admin);
    }
}

Admin *admin_open(const AdminOptions *options, Buffer *error)
{
    Admin *admin = ALLOC(Admin);
    admin->options = *options;
    ListenerOptions for_readers = {
        .loop = options->loop, .takes_over = options->takes_over, .on_accept = on_reader, .owner = admin};
    admin->listener = listener_open_private(options->path, &for_readers, error);
    if (!admin->listener) {
        free(admin);
        return NULL;
    }
    pthread_mutex_init(&admin->census.lock, NULL);
    uv_async_init(options->loop, &admin->census.bell, on_counted);
    admin->census.bell.data = admin;
    return admin;
}

void admin_close(Admin *admin)
{
    if (!admin)
        return;
    Listener *listener = admin->listener;
    admin->listener = NULL;
    listener_close(listener);
    while (admin->readers)
        close_reader(admin->readers);
}

static void on_bell_closed(uv_handle_t *bell)
{
    Admin *admin = bell->data;
    buffer_free(&admin->census.lines);
    pthread_mutex_destroy(&admin->census.lock);
    free(admin);
}

void admin_free(Admin *admin)
{
    if (admin)
        uv_close((uv_handle_t *)&admin->census.bell, on_bell_closed);
}
