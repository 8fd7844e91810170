/* A small HTTP server on libmicrohttpd. It has no thread: the caller waits on its descriptor. */
#ifndef DREDGE_SERVE_HTTP_H
#define DREDGE_SERVE_HTTP_H

#include "base/buffer.h"
#include "serve/access.h"

typedef enum http_code {
    HTTP_OK = 200,
    HTTP_ACCEPTED = 202,
    HTTP_SEE_OTHER = 303,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_BAD_METHOD = 405,
    HTTP_CONFLICT = 409,
    HTTP_TOO_LARGE = 413,
    HTTP_FAILED = 500,
    HTTP_UNAVAILABLE = 503,
} http_code;

#define HTTP_TEXT "text/plain; charset=utf-8"
#define HTTP_HTML "text/html; charset=utf-8"
#define HTTP_JSON "application/json"

/* A request and its reply. Both end with `arena`. */
typedef struct exchange {
    arena *arena;
    const char *method, *path; /* the path is decoded */
    const char *target;        /* the path and the query, as they came */
    buffer body;
    struct MHD_Connection *connection;

    http_code code;
    const char *type, *policy; /* Content-Type and Content-Security-Policy */
    text_list headers;         /* further names and values in turn */
    buffer reply;
    int file; /* if not -1, this part of it is sent in the place of `reply`, and it is closed */
    int64_t file_offset, file_bytes;
} exchange;

/* Each is NULL if the request has none. */
const char *http_header(const exchange *x, const char *name);
const char *http_cookie(const exchange *x, const char *name);
const char *http_query(const exchange *x, const char *name);

void http_add_header(exchange *x, const char *name, const char *value);
void http_redirect(exchange *x, const char *path);

typedef struct http http;
typedef void (*http_handler)(void *context, exchange *x);

/* Fills in the port that was picked for 0. The server ends with the arena. */
status http_open(http **out, arena *a, listen_address *address, http_handler handler, void *context,
                 error *err);
/* Until there is something for http_work, or `other_fd` can be read. */
void http_wait(const http *h, int other_fd, int most_ms);
void http_work(http *h);

#endif
