/* One try of a request: signs it, sets libcurl up for it, and reads what came back. */
#include "store/bucket/bucket.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "store/bucket/credentials.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    MOST_REPLY_BYTES = 64 << 20, /* 5,000 blobs with the longest names and metadata */
    CONNECT_SECONDS = 10,
    STALL_SECONDS = 120,
    BLOCK_BYTES = 64 << 10,
};

#define UNRESERVED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~"

static char *encode(arena *a, const char *text, const char *plain) {
    buffer encoded = {.arena = a};
    while (*text) {
        const size_t bytes = strspn(text, plain);
        buffer_append(&encoded, text, bytes);
        text += bytes;
        if (*text)
            buffer_printf(&encoded, "%%%02X", (unsigned char)*text++);
    }
    return arena_strdup(a, buffer_text(&encoded));
}

char *bucket_encode_key(arena *a, const char *key) {
    return encode(a, key, UNRESERVED "/");
}

int bucket_compare_fields(const void *left, const void *right) {
    return strcmp(((const bucket_field *)left)->name, ((const bucket_field *)right)->name);
}

char *bucket_encode_query(arena *a, const bucket_fields *query) {
    bucket_fields encoded = {0};
    for (size_t i = 0; i < query->count; i++)
        LIST_ADD(
            a, &encoded,
            (bucket_field){query->items[i].name, encode(a, query->items[i].value, UNRESERVED)});
    LIST_SORT(&encoded, bucket_compare_fields);
    buffer text = {.arena = a};
    for (size_t i = 0; i < encoded.count; i++) {
        buffer_separate(&text, "&");
        buffer_printf(&text, "%s=%s", encoded.items[i].name, encoded.items[i].value);
    }
    return arena_strdup(a, buffer_text(&text));
}

void bucket_add_query(bucket_request *r, const char *name, const char *value) {
    LIST_ADD(&r->arena, &r->query, (bucket_field){name, arena_strdup(&r->arena, value)});
}

void bucket_add_header(bucket_request *r, const char *name, const char *value) {
    LIST_ADD(&r->arena, &r->headers, (bucket_field){name, value});
}

static bool is_download(const bucket_request *r) {
    return r->file && text_equal(r->method, "GET");
}

bool bucket_has_payload(const bucket_request *r) {
    return text_equal(r->method, "PUT") || text_equal(r->method, "POST");
}

int64_t bucket_payload_bytes(const bucket_request *r) {
    return r->body ? (int64_t)strlen(r->body) : r->file_bytes;
}

/* The next bytes to send; 0 at the end, and -1 with errno set. */
static ssize_t read_payload(bucket_transfer *t, char *out, size_t room) {
    const bucket_request *r = &t->request;
    ssize_t bytes = MIN((ssize_t)room, bucket_payload_bytes(r) - t->moved_bytes);
    if (bytes == 0)
        return 0;
    errno = EIO; /* for a file that has shrunk */
    if (r->body)
        memcpy(out, r->body + t->moved_bytes, (size_t)bytes);
    else if ((bytes = pread(t->fd, out, (size_t)bytes, r->file_offset + t->moved_bytes)) <= 0)
        return -1;
    t->moved_bytes += bytes;
    return bytes;
}

static size_t on_send(char *out, size_t size, size_t count, void *context) {
    bucket_transfer *t = context;
    const ssize_t bytes = read_payload(t, out, size * count);
    if (bytes < 0)
        t->file_errno = errno;
    return bytes < 0 ? CURL_READFUNC_ABORT : (size_t)bytes;
}

/* libcurl starts again when a kept connection turns out to be closed. */
static int on_seek(void *context, curl_off_t offset, int origin) {
    ((bucket_transfer *)context)->moved_bytes = offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static size_t write_download(bucket_transfer *t, const char *data, size_t bytes) {
    const bucket_request *r = &t->request;
    if ((int64_t)bytes > r->file_bytes - t->moved_bytes)
        return 0;
    for (size_t at = 0; at < bytes;) {
        const ssize_t written =
            pwrite(t->fd, data + at, bytes - at, r->file_offset + t->moved_bytes);
        if (written < 0) {
            t->file_errno = errno;
            return 0;
        }
        at += (size_t)written;
        t->moved_bytes += written;
    }
    return bytes;
}

static size_t on_receive(char *data, size_t size, size_t count, void *context) {
    bucket_transfer *t = context;
    const size_t bytes = size * count;
    long http_status = 0;
    curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &http_status);
    if (is_download(&t->request) && http_status / 100 == 2)
        return write_download(t, data, bytes);
    if (t->received.bytes + bytes > MOST_REPLY_BYTES)
        return 0;
    buffer_append(&t->received, data, bytes);
    return bytes;
}

int64_t bucket_parse_time_us(const char *text) {
    const time_t seconds = curl_getdate(text, NULL);
    return seconds > 0 && seconds < INT64_MAX / SECOND_US ? seconds * SECOND_US : 0;
}

static size_t on_header(char *line, size_t size, size_t count, void *context) {
    bucket_request *r = context;
    bucket_reply *reply = &r->reply;
    char *name = arena_strndup(&r->arena, line, size * count), *colon = strchr(name, ':');
    if (!colon)
        return size * count;
    *colon = '\0';
    const char *value = text_trim(&r->arena, colon + 1);
    if (strcasecmp(name, "etag") == 0)
        reply->etag = value;
    else if (strcasecmp(name, "x-amz-bucket-region") == 0)
        reply->region = value;
    else if (strcasecmp(name, "x-amz-delete-marker") == 0)
        reply->delete_marker = text_equal(value, "true");
    else if (strcasecmp(name, "x-ms-error-code") == 0)
        reply->code = value;
    else if (strcasecmp(name, "x-ms-copy-status") == 0)
        reply->copy_status = value;
    else if (strcasecmp(name, "x-ms-copy-id") == 0)
        reply->copy_id = value;
    else if (strcasecmp(name, "x-ms-delete-type-permanent") == 0)
        reply->delete_marker = text_equal(value, "false");
    else if (strcasecmp(name, "x-ms-version-id") == 0)
        r->place.bucket->versioned = true;
    else if (strcasecmp(name, "last-modified") == 0)
        reply->modified_us = bucket_parse_time_us(value);
    else if (strcasecmp(name, "date") == 0)
        reply->date_us = bucket_parse_time_us(value);
    else if (strcasecmp(name, "content-range") == 0)
        reply->object_bytes = strtoll(path_name(value), NULL, 10);
    return size * count;
}

/* The service checks the payload against this, and a bucket with Object Lock insists on it. */
static status add_digest(bucket_fields *headers, bucket_transfer *t, error *err) {
    arena *a = &t->request.arena;
    digest *md5 = digest_begin(DIGEST_MD5);
    if (!md5)
        return fail(err, UNSUPPORTED, "this machine's OpenSSL offers no MD5, which uploads need");
    char block[BLOCK_BYTES];
    ssize_t bytes;
    while ((bytes = read_payload(t, block, sizeof block)) > 0)
        digest_add(md5, block, (size_t)bytes);
    const status result = bytes < 0 ? fail_errno(err, "cannot read %s", t->request.file) : OK;
    uint8_t sum[MOST_DIGEST_BYTES];
    const size_t sum_bytes = digest_end(md5, sum);
    t->moved_bytes = 0;
    LIST_ADD(a, headers, (bucket_field){"content-md5", base64_encode(a, sum, sum_bytes)});
    return result;
}

bool endpoint_is_loopback(arena *a, const char *host) {
    const char *name = arena_strndup(a, host, strcspn(host, ":"));
    uint8_t address[4];
    return text_starts_with(host, "[::1]") || strcasecmp(name, "localhost") == 0 ||
           text_ends_with(name, ".localhost") ||
           (inet_pton(AF_INET, name, address) == 1 && address[0] == 127);
}

static void add_line(bucket_transfer *t, const char *line) {
    t->header_lines = curl_slist_append(t->header_lines, line);
    if (!t->header_lines)
        abort(); /* out of memory */
}

static status make_headers(bucket_transfer *t, credentials who, error *err) {
    bucket_request *r = &t->request;
    bucket_fields headers = {0};
    for (size_t i = 0; i < r->headers.count; i++)
        LIST_ADD(&r->arena, &headers, r->headers.items[i]);
    if (bucket_has_payload(r) && (r->body || r->file))
        TRY(add_digest(&headers, t, err));
    r->place.bucket->protocol->address(t, &headers, who);
    for (const bucket_field *h = headers.items; h < headers.items + headers.count; h++) {
        if (strpbrk(h->value, "\r\n"))
            return fail(err, INVALID, "the credentials or region for %s hold a line break",
                        r->place.bucket->root);
        add_line(t, arena_printf(&r->arena, "%s: %s", h->name, h->value));
    }
    add_line(t, "Expect:"); /* R2 does not support it */
    return OK;
}

static void set_connection(bucket_transfer *t) {
    arena *a = &t->request.arena;
    const bucket_access *access = &t->request.place.bucket->access;
    CURL *easy = t->easy;
    curl_easy_setopt(
        easy, CURLOPT_URL,
        arena_printf(a, "%s://%s%s", access->tls ? "https" : "http", t->host, t->target));
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "dredge/" DREDGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, t->curl_message);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, t);
    if (access->ca_file)
        curl_easy_setopt(easy, CURLOPT_CAINFO, access->ca_file);
    if (endpoint_is_loopback(a, access->host))
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
}

static void set_exchange(bucket_transfer *t) {
    bucket_request *r = &t->request;
    CURL *easy = t->easy;
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, t->header_lines);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, r);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, r->method);
    if (text_equal(r->method, "HEAD"))
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    if (!bucket_has_payload(r))
        return;
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)bucket_payload_bytes(r));
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_send);
    curl_easy_setopt(easy, CURLOPT_READDATA, t);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_seek);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, t);
}

status bucket_transfer_begin(bucket_transfer *t, bool renew_credentials, error *err) {
    bucket_request *r = &t->request;
    r->reply = (bucket_reply){.object_bytes = -1};
    t->received = (buffer){.arena = &r->arena};
    t->moved_bytes = t->file_errno = 0;
    t->curl_message[0] = '\0';
    t->fd = -1;
    if (!(t->easy = curl_easy_init()))
        abort(); /* out of memory */
    const int mode = is_download(r) ? O_WRONLY | O_CREAT : O_RDONLY;
    if (r->file && (t->fd = open(r->file, mode | O_CLOEXEC, 0600)) < 0)
        return fail(err, errno == ENOSPC ? NO_SPACE : FAILED, "cannot open %s: %s", r->file,
                    strerror(errno));

    credentials who;
    TRY(bucket_credentials(&who, &r->arena, &r->place.bucket->access, renew_credentials, err));
    t->signed_region = r->place.bucket->region;
    TRY(make_headers(t, who, err));
    set_connection(t);
    set_exchange(t);
    return OK;
}

void bucket_transfer_end(bucket_transfer *t) {
    if (!t->easy)
        return;
    curl_easy_cleanup(t->easy);
    curl_slist_free_all(t->header_lines);
    if (t->fd >= 0)
        close(t->fd);
    t->easy = t->header_lines = NULL;
}

static int64_t measure(const bucket_transfer *t, CURLINFO what) {
    curl_off_t value = 0;
    curl_easy_getinfo(t->easy, what, &value);
    return value;
}

static void explain_no_reply(bucket_transfer *t, CURLcode result) {
    bucket_request *r = &t->request;
    bucket_reply *reply = &r->reply;
    reply->http_status = 0;
    reply->code = NULL;
    if (t->file_errno) {
        errno = t->file_errno;
        error_set_errno(&reply->failure, "cannot %s %s through the temporary file %s", r->verb,
                        r->place.path, r->file);
        return;
    }
    const bool distrusted =
        result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
    const char *cause = *t->curl_message ? t->curl_message : curl_easy_strerror(result);
    if (result == CURLE_WRITE_ERROR)
        cause = "the reply is longer than it can be";
    reply->transient = !distrusted && result != CURLE_WRITE_ERROR && result != CURLE_URL_MALFORMAT;
    error_set(&reply->failure, FAILED, "cannot %s %s at %s: %s; %s", r->verb, r->place.path,
              t->host, cause,
              distrusted
                  ? arena_printf(&r->arena, "name the authority that signed its certificate in %s",
                                 r->place.bucket->protocol->ca_setting)
                  : "check the endpoint and the network");
}

/* A success can be cut off, or hold an error. */
static void read_reply(bucket_transfer *t) {
    bucket_request *r = &t->request;
    bucket_reply *reply = &r->reply;
    reply->text = buffer_text(&t->received);
    if (t->received.bytes)
        reply->document = xml_parse(&r->arena, t->received.data, t->received.bytes);
    const char *root = reply->document ? reply->document->name : NULL;
    if (reply->http_status / 100 != 2 || text_equal(root, "Error")) {
        if (!reply->code)
            reply->code = xml_text(reply->document, "Code");
        if (!reply->region)
            reply->region = xml_text(reply->document, "Region");
        bucket_explain(reply, r->verb, &r->place, xml_text(reply->document, "Message"));
    } else if ((r->expected_root && !text_equal(root, r->expected_root)) ||
               (is_download(r) && t->moved_bytes != r->file_bytes)) {
        reply->transient = reply->object_bytes < 0 || !is_download(r);
        error_set(&reply->failure, FAILED,
                  "cannot %s %s: the reply is cut off or is not %s's; check the endpoint", r->verb,
                  r->place.path, r->place.bucket->protocol->name);
    }
}

void bucket_transfer_judge(bucket_transfer *t, bucket_driver *self, int curl_result) {
    bucket_reply *reply = &t->request.reply;
    curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &reply->http_status);
    self->requests++;
    self->downloaded_bytes += measure(t, CURLINFO_SIZE_DOWNLOAD_T);
    self->uploaded_bytes += measure(t, CURLINFO_SIZE_UPLOAD_T);
    const int64_t connected_us =
        MAX(measure(t, CURLINFO_CONNECT_TIME_T), measure(t, CURLINFO_APPCONNECT_TIME_T));
    reply->latency_us = measure(t, CURLINFO_TOTAL_TIME_T) - connected_us;
    if (reply->http_status == 200)
        reply->object_bytes = measure(t, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T);
    if (curl_result == CURLE_OK)
        read_reply(t);
    else
        explain_no_reply(t, (CURLcode)curl_result);
}
