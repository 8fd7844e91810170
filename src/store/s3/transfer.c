/* One try of a request: signs it, sets libcurl up for it, and reads what came back. */
#include "store/s3/s3.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    MOST_REPLY_BYTES = 8 << 20, /* a page of the longest keys, all escaped, is under half that */
    CONNECT_SECONDS = 10,
    STALL_SECONDS = 120,
    BLOCK_BYTES = 64 << 10,
};

void s3_add_query(s3_request *r, const char *name, const char *value) {
    LIST_ADD(&r->arena, &r->query, (s3_field){name, arena_strdup(&r->arena, value)});
}

void s3_add_header(s3_request *r, const char *name, const char *value) {
    LIST_ADD(&r->arena, &r->headers, (s3_field){name, value});
}

static bool is_download(const s3_request *r) {
    return r->file && text_equal(r->method, "GET");
}

static bool has_payload(const s3_request *r) {
    return text_equal(r->method, "PUT") || text_equal(r->method, "POST");
}

static int64_t payload_bytes(const s3_request *r) {
    return r->body ? (int64_t)strlen(r->body) : r->file_bytes;
}

/* The next bytes to send; 0 at the end, and -1 with errno set. */
static ssize_t read_payload(s3_transfer *t, char *out, size_t room) {
    const s3_request *r = &t->request;
    ssize_t bytes = MIN((ssize_t)room, payload_bytes(r) - t->moved_bytes);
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
    s3_transfer *t = context;
    const ssize_t bytes = read_payload(t, out, size * count);
    if (bytes < 0)
        t->file_errno = errno;
    return bytes < 0 ? CURL_READFUNC_ABORT : (size_t)bytes;
}

/* libcurl starts again when a kept connection turns out to be closed. */
static int on_seek(void *context, curl_off_t offset, int origin) {
    ((s3_transfer *)context)->moved_bytes = offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static size_t write_download(s3_transfer *t, const char *data, size_t bytes) {
    const s3_request *r = &t->request;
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
    s3_transfer *t = context;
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

static int64_t parse_http_time_us(const char *text) {
    const time_t seconds = curl_getdate(text, NULL);
    return seconds > 0 && seconds < INT64_MAX / SECOND_US ? seconds * SECOND_US : 0;
}

static size_t on_header(char *line, size_t size, size_t count, void *context) {
    s3_request *r = context;
    s3_reply *reply = &r->reply;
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
    else if (strcasecmp(name, "last-modified") == 0)
        reply->modified_us = parse_http_time_us(value);
    else if (strcasecmp(name, "date") == 0)
        reply->date_us = parse_http_time_us(value);
    else if (strcasecmp(name, "content-range") == 0)
        reply->object_bytes = strtoll(path_name(value), NULL, 10);
    return size * count;
}

/* The service checks the payload against this, and a bucket with Object Lock insists on it. */
static status add_digest(s3_fields *headers, s3_transfer *t, error *err) {
    arena *a = &t->request.arena;
    digest *md5 = digest_begin(DIGEST_MD5);
    if (!md5)
        return fail(err, UNSUPPORTED, "this machine's OpenSSL offers no MD5, which S3 needs");
    char block[BLOCK_BYTES];
    ssize_t bytes;
    while ((bytes = read_payload(t, block, sizeof block)) > 0)
        digest_add(md5, block, (size_t)bytes);
    const status result = bytes < 0 ? fail_errno(err, "cannot read %s", t->request.file) : OK;
    uint8_t sum[MOST_DIGEST_BYTES];
    const size_t sum_bytes = digest_end(md5, sum);
    t->moved_bytes = 0;
    LIST_ADD(a, headers, (s3_field){"content-md5", base64_encode(a, sum, sum_bytes)});
    return result;
}

/* Only AWS's own addresses name a region. Credentials never follow a hint to another host. */
const char *s3_host(arena *a, const s3_bucket *bucket, const char *region) {
    const bucket_access *access = &bucket->access;
    const bool is_aws =
        text_equal(access->host, "s3.amazonaws.com") ||
        text_equal(access->host, arena_printf(a, "s3.%s.amazonaws.com", access->region));
    if (is_aws && !text_equal(region, access->region))
        return arena_printf(a, "s3.%s.amazonaws.com", region);
    return access->host;
}

static bool is_loopback(arena *a, const char *host) {
    const char *name = arena_strndup(a, host, strcspn(host, ":"));
    uint8_t address[4];
    return text_starts_with(host, "[::1]") || strcasecmp(name, "localhost") == 0 ||
           text_ends_with(name, ".localhost") ||
           (inet_pton(AF_INET, name, address) == 1 && address[0] == 127);
}

static void address_request(s3_signing *out, s3_request *r) {
    arena *a = &r->arena;
    const s3_bucket *bucket = r->place.bucket;
    const char *key = r->of_bucket ? "" : s3_encode_key(a, r->place.key);
    const char *host = s3_host(a, bucket, out->region), *base = bucket->access.base_path;
    /* A wildcard certificate does not cover a name with dots. */
    if (bucket->access.path_style || (bucket->access.tls && strchr(bucket->name, '.'))) {
        out->host = host;
        out->path = arena_printf(a, "%s/%s%s%s", base, bucket->name, *key ? "/" : "", key);
    } else {
        out->host = arena_printf(a, "%s.%s", bucket->name, host);
        out->path = arena_printf(a, "%s/%s", base, key);
    }
    out->query = s3_encode_query(a, &r->query);
}

static void add_line(s3_transfer *t, const char *line) {
    t->header_lines = curl_slist_append(t->header_lines, line);
    if (!t->header_lines)
        abort(); /* out of memory */
}

static status make_headers(s3_transfer *t, const s3_signing *signing, error *err) {
    s3_request *r = &t->request;
    s3_fields headers = {0};
    for (size_t i = 0; i < r->headers.count; i++)
        LIST_ADD(&r->arena, &headers, r->headers.items[i]);
    if (r->place.bucket->access.requester_pays || r->pays_for_source)
        LIST_ADD(&r->arena, &headers, (s3_field){"x-amz-request-payer", "requester"});
    if (has_payload(r) && (r->body || r->file))
        TRY(add_digest(&headers, t, err));
    s3_sign(&headers, &r->arena, signing);
    for (const s3_field *h = headers.items; h < headers.items + headers.count; h++) {
        if (strpbrk(h->value, "\r\n"))
            return fail(err, INVALID, "the credentials or region for %s hold a line break",
                        r->place.bucket->root);
        add_line(t, arena_printf(&r->arena, "%s: %s", h->name, h->value));
    }
    add_line(t, "Expect:"); /* R2 does not support it */
    return OK;
}

static void set_connection(s3_transfer *t, const s3_signing *to) {
    arena *a = &t->request.arena;
    const bucket_access *access = &t->request.place.bucket->access;
    CURL *easy = t->easy;
    curl_easy_setopt(easy, CURLOPT_URL,
                     arena_printf(a, "%s://%s%s%s%s", access->tls ? "https" : "http", to->host,
                                  to->path, *to->query ? "?" : "", to->query));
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
    if (is_loopback(a, access->host))
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
}

static void set_exchange(s3_transfer *t) {
    s3_request *r = &t->request;
    CURL *easy = t->easy;
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, t->header_lines);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, r);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, r->method);
    if (text_equal(r->method, "HEAD"))
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    if (!has_payload(r))
        return;
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)payload_bytes(r));
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_send);
    curl_easy_setopt(easy, CURLOPT_READDATA, t);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_seek);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, t);
}

status s3_transfer_begin(s3_transfer *t, bool renew_credentials, error *err) {
    s3_request *r = &t->request;
    r->reply = (s3_reply){.object_bytes = -1};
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

    s3_signing signing = {.method = r->method, .region = r->place.bucket->region};
    TRY(bucket_credentials(&signing.credentials, &r->arena, &r->place.bucket->access,
                           renew_credentials, err));
    const char *body = r->body ? r->body : "";
    signing.payload_hash = r->file && has_payload(r)
                               ? "UNSIGNED-PAYLOAD"
                               : crypto_sha256_hex(&r->arena, body, strlen(body));
    signing.time_us = clock_now_us();
    t->signed_region = signing.region;
    address_request(&signing, r);
    TRY(make_headers(t, &signing, err));
    set_connection(t, &signing);
    set_exchange(t);
    return OK;
}

void s3_transfer_end(s3_transfer *t) {
    if (!t->easy)
        return;
    curl_easy_cleanup(t->easy);
    curl_slist_free_all(t->header_lines);
    if (t->fd >= 0)
        close(t->fd);
    t->easy = t->header_lines = NULL;
}

static int64_t measure(const s3_transfer *t, CURLINFO what) {
    curl_off_t value = 0;
    curl_easy_getinfo(t->easy, what, &value);
    return value;
}

static void explain_no_reply(s3_transfer *t, CURLcode result) {
    s3_request *r = &t->request;
    s3_reply *reply = &r->reply;
    reply->http_status = 0;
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
              s3_host(&r->arena, r->place.bucket, t->signed_region), cause,
              distrusted ? "name the authority that signed its certificate in AWS_CA_BUNDLE"
                         : "check the endpoint and the network");
}

/* A success can be cut off, or hold an error. */
static void read_reply(s3_transfer *t) {
    s3_request *r = &t->request;
    s3_reply *reply = &r->reply;
    if (t->received.bytes)
        reply->document = xml_parse(&r->arena, t->received.data, t->received.bytes);
    const char *root = reply->document ? reply->document->name : NULL;
    if (reply->http_status / 100 != 2 || text_equal(root, "Error")) {
        reply->code = xml_text(reply->document, "Code");
        if (!reply->region)
            reply->region = xml_text(reply->document, "Region");
        s3_explain(reply, r->verb, &r->place, xml_text(reply->document, "Message"));
    } else if ((r->expected_root && !text_equal(root, r->expected_root)) ||
               (is_download(r) && t->moved_bytes != r->file_bytes)) {
        reply->transient = reply->object_bytes < 0 || !is_download(r);
        error_set(&reply->failure, FAILED,
                  "cannot %s %s: the reply is cut off or is not S3's; check the endpoint", r->verb,
                  r->place.path);
    }
}

void s3_transfer_judge(s3_transfer *t, s3_driver *self, int curl_result) {
    s3_reply *reply = &t->request.reply;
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
