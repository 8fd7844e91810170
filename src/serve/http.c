#include "serve/http.h"

#include "os/disk.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <sys/select.h>
#include <unistd.h>

enum {
    MOST_CONNECTIONS = 64,
    MOST_HEADER_BYTES = 32 << 10,
    MOST_BODY_BYTES = 64 << 10,
    IDLE_SECONDS = 15,
};

struct http {
    struct MHD_Daemon *daemon;
    http_handler handler;
    void *context;
};

typedef struct request {
    arena memory;
    exchange x;
} request;

const char *http_header(const exchange *x, const char *name) {
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

const char *http_cookie(const exchange *x, const char *name) {
    return MHD_lookup_connection_value(x->connection, MHD_COOKIE_KIND, name);
}

const char *http_query(const exchange *x, const char *name) {
    return MHD_lookup_connection_value(x->connection, MHD_GET_ARGUMENT_KIND, name);
}

void http_add_header(exchange *x, const char *name, const char *value) {
    LIST_ADD(x->arena, &x->headers, name);
    LIST_ADD(x->arena, &x->headers, value);
}

void http_redirect(exchange *x, const char *path) {
    x->code = HTTP_SEE_OTHER;
    http_add_header(x, "Location", path);
}

static enum MHD_Result send_reply(exchange *x) {
    struct MHD_Response *response =
        x->file >= 0
            ? MHD_create_response_from_fd_at_offset64((uint64_t)x->file_bytes, x->file,
                                                      (uint64_t)x->file_offset)
            : MHD_create_response_from_buffer(x->reply.bytes, x->reply.data, MHD_RESPMEM_MUST_COPY);
    if (!response) {
        if (x->file >= 0)
            close(x->file);
        return MHD_NO;
    }
    http_add_header(x, "Content-Type", x->type);
    http_add_header(x, "Content-Security-Policy", x->policy);
    http_add_header(x, "X-Content-Type-Options", "nosniff");
    http_add_header(x, "Cross-Origin-Resource-Policy", "same-origin");
    http_add_header(x, "Referrer-Policy", "same-origin");
    http_add_header(x, "Cache-Control", "no-store");
    bool whole = true;
    for (size_t i = 0; whole && i < x->headers.count; i += 2)
        whole = MHD_add_response_header(response, x->headers.items[i], x->headers.items[i + 1]);
    const enum MHD_Result result =
        whole ? MHD_queue_response(x->connection, x->code, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

/* The first that is heard of a request. on_end follows whatever becomes of it. */
static void *on_target(void *context, const char *target, struct MHD_Connection *connection) {
    (void)context, (void)connection;
    request *r = calloc(1, sizeof *r);
    if (r)
        r->x.target = arena_strdup(&r->memory, target);
    return r;
}

static enum MHD_Result begin(request *r, struct MHD_Connection *connection, const char *path,
                             const char *method) {
    exchange *x = &r->x;
    *x = (exchange){.arena = &r->memory,
                    .method = method,
                    .path = path,
                    .target = x->target,
                    .body = {.arena = &r->memory},
                    .connection = connection,
                    .code = HTTP_OK,
                    .type = HTTP_TEXT,
                    .policy = "default-src 'none'; frame-ancestors 'none'; sandbox",
                    .reply = {.arena = &r->memory},
                    .file = -1};
    const char *length = http_header(x, "Content-Length");
    if (!length || strtoull(length, NULL, 10) <= MOST_BODY_BYTES)
        return MHD_YES;
    x->code = HTTP_TOO_LARGE;
    buffer_printf(&x->reply, "the body is larger than the limit of %d bytes\n", MOST_BODY_BYTES);
    return send_reply(x);
}

/* Called for the headers, for each piece of the body, and once more at the end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *piece, size_t *piece_bytes, void **state) {
    (void)version;
    const http *h = context;
    request *r = *state;
    if (!r)
        return MHD_NO;
    if (!r->x.method)
        return begin(r, connection, path, method);
    if (*piece_bytes > MOST_BODY_BYTES - r->x.body.bytes)
        return MHD_NO;
    if (*piece_bytes > 0) {
        buffer_append(&r->x.body, piece, *piece_bytes);
        *piece_bytes = 0;
        return MHD_YES;
    }
    h->handler(h->context, &r->x);
    return send_reply(&r->x);
}

static void on_end(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode why) {
    (void)context, (void)connection, (void)why;
    request *r = *state;
    if (r)
        arena_free(&r->memory);
    free(r);
    *state = NULL;
}

static status listen_on(int *out, arena *a, listen_address *address, error *err) {
    const int on = 1;
    socklen_t bytes = address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
    const char *name = address_format(a, address);
    *out = socket(address->any.sa_family, SOCK_STREAM, 0);
    if (*out >= 0 && disk_set_up_descriptor(*out, false) &&
        setsockopt(*out, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(*out, &address->any, bytes) == 0 && listen(*out, MOST_CONNECTIONS) == 0 &&
        getsockname(*out, &address->any, &bytes) == 0)
        return OK;
    const status outcome =
        errno == EADDRINUSE
            ? fail(err, FAILED, "%s is in use; choose another --port, or 0 for a free one", name)
            : fail_errno(err, "cannot listen on %s", name);
    if (*out >= 0)
        close(*out);
    return outcome;
}

static void release(void *handle) {
    MHD_stop_daemon(handle);
}

status http_open(http **out, arena *a, listen_address *address, http_handler handler, void *context,
                 error *err) {
    int listener;
    TRY(listen_on(&listener, a, address, err));
    http *h = NEW(a, http);
    *h = (http){.handler = handler, .context = context};
    /* clang-format off */
    h->daemon = MHD_start_daemon(MHD_NO_FLAG, 0, NULL, NULL, on_request, h,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_URI_LOG_CALLBACK, on_target, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, on_end, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MOST_HEADER_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_END);
    /* clang-format on */
    if (!h->daemon)
        return fail_errno(err, "cannot start the dashboard");
    arena_defer(a, release, h->daemon);
    *out = h;
    return OK;
}

/* libmicrohttpd has select(2) on every system, and refuses a connection that is beyond its sets. */
void http_wait(const http *h, int other_fd, int most_ms) {
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    if (MHD_get_timeout(h->daemon, &wait_ms) != MHD_YES || wait_ms > (unsigned)most_ms)
        wait_ms = (unsigned)most_ms;
    fd_set reads, writes, faults;
    FD_ZERO(&reads);
    FD_ZERO(&writes);
    FD_ZERO(&faults);
    int highest = -1;
    if (other_fd < FD_SETSIZE) {
        FD_SET(other_fd, &reads);
        highest = other_fd;
    }
    MHD_get_fdset(h->daemon, &reads, &writes, &faults, &highest);
    select(highest + 1, &reads, &writes, &faults,
           &(struct timeval){(int)(wait_ms / 1000), (int)(wait_ms % 1000 * 1000)});
}

void http_work(http *h) {
    MHD_run(h->daemon);
}
