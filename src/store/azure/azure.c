/* The driver for Azure Blob Storage. It speaks only to the Blob service, which also serves accounts
 * with a hierarchical namespace. */
#include "store/azure/azure.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/hash_set.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define API_VERSION "2021-12-02"

/* Does not quote a malformed address, which may hold a secret. */
static status azure_split(const char **container, size_t *container_bytes, const char **name,
                          const char *path, error *err) {
    azure_path p;
    if (!azure_path_parse(&p, path) || !p.name)
        return fail(err, UNSUPPORTED,
                    "an address that starts with %.*s:// names no container; write it like "
                    "az://container/folder/",
                    (int)strcspn(path, ":"), path);
    const char *query = strchr(p.name, '?');
    if (query && (strstr(query, "?sig=") || strstr(query, "&sig=")))
        return fail(err, INVALID, "a path must not hold a SAS; give it in AZURE_STORAGE_SAS_TOKEN");
    *container = p.container;
    *container_bytes = (size_t)p.container_bytes;
    *name = p.name;
    return OK;
}

/* With credentials that only DuckDB can use, this is storage that dredge cannot reach. */
static status azure_resolve(const char **resolved, arena *a, store_driver *d, const char *path,
                            error *err) {
    const char *container, *name;
    size_t bytes;
    TRY(azure_split(&container, &bytes, &name, path, err));
    bucket_place place;
    if (bucket_locate(&place, (bucket_driver *)d, path, err) == UNSUPPORTED)
        return UNSUPPORTED;
    *resolved = arena_strdup(a, bucket_path_normalize(a, path));
    return OK;
}

/* A path without an account, and without credentials that name one, is taken to mean the other's.
 */
static const char *azure_respell(arena *a, store_driver *d, const char *path, const char *model) {
    azure_path ours, theirs;
    if (!azure_path_parse(&ours, path) || !azure_path_parse(&theirs, model) ||
        !ours.host_bytes == !theirs.host_bytes)
        return path;
    const char *named = azure_path_account(a, ours.host_bytes ? &ours : &theirs);
    bucket_place place;
    error unknown;
    if (bucket_locate(&place, (bucket_driver *)d, azure_path_format(a, &ours, NULL), &unknown) ==
            OK &&
        strcasecmp(place.bucket->access.account, named) != 0)
        return path;
    return azure_path_format(a, &ours, azure_path_host(a, &theirs));
}

/* Signing. */

/* Without strftime, whose names follow the locale. */
static const char *format_date(arena *a, int64_t time_us) {
    static const char days[][4] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
    static const char months[][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    const time_t seconds = time_us / SECOND_US;
    struct tm t;
    gmtime_r(&seconds, &t);
    return arena_printf(a, "%s, %02d %s %d %02d:%02d:%02d GMT", days[t.tm_wday], t.tm_mday,
                        months[t.tm_mon], t.tm_year + 1900, t.tm_hour, t.tm_min, t.tm_sec);
}

static const char *field_value(const bucket_fields *fields, const char *name) {
    for (size_t i = 0; i < fields->count; i++)
        if (text_equal(fields->items[i].name, name))
            return fields->items[i].value;
    return "";
}

static const char *shared_key(arena *a, bucket_request *r, const char *path, bucket_fields *headers,
                              credentials who) {
    const int64_t bytes = bucket_has_payload(r) ? bucket_payload_bytes(r) : 0;
    buffer text = {.arena = a};
    /* The empty lines are for standard headers that are never sent. */
    buffer_printf(&text, "%s\n\n\n%s\n%s\n%s\n\n\n\n\n\n%s\n", r->method,
                  bytes ? arena_printf(a, "%lld", (long long)bytes) : "",
                  field_value(headers, "content-md5"), field_value(headers, "content-type"),
                  field_value(headers, "range"));
    LIST_SORT(headers, bucket_compare_fields);
    for (const bucket_field *h = headers->items; h < headers->items + headers->count; h++)
        if (text_starts_with(h->name, "x-ms-"))
            buffer_printf(&text, "%s:%s\n", h->name, h->value);
    buffer_printf(&text, "/%s%s", who.key_id, path);
    LIST_SORT(&r->query, bucket_compare_fields);
    for (size_t i = 0; i < r->query.count; i++)
        buffer_printf(&text, "\n%s:%s", r->query.items[i].name, r->query.items[i].value);
    size_t key_bytes = 0;
    const uint8_t *key = base64_decode(a, &key_bytes, who.secret);
    const uint8_t *signature = crypto_hmac_sha256(a, key, key_bytes, buffer_text(&text));
    return arena_printf(a, "SharedKey %s:%s", who.key_id,
                        base64_encode(a, signature, SHA256_BYTES));
}

/* Without a key, a request is for the account if it says so, and else for the container. */
static const char *path_of(arena *a, const bucket_request *r) {
    const bucket_handle *container = r->place.bucket;
    const char *base = container->access.base_path;
    if (text_equal(field_value(&r->query, "restype"), "service"))
        return arena_printf(a, "%s/", base);
    if (r->of_bucket)
        return arena_printf(a, "%s/%s", base, container->name);
    return arena_printf(a, "%s/%s/%s", base, container->name, bucket_encode_key(a, r->place.key));
}

/* Returns the path and the query. */
static const char *authorize(arena *a, bucket_request *r, bucket_fields *headers, credentials who) {
    const char *path = path_of(a, r);
    buffer query = {.arena = a};
    buffer_add(&query, bucket_encode_query(a, &r->query));
    LIST_ADD(a, headers, (bucket_field){"x-ms-date", format_date(a, clock_now_us())});
    const azure_proof proof = r->place.bucket->access.proof;
    if (proof == PROOF_SAS) {
        buffer_separate(&query, "&");
        buffer_add(&query, who.session_token);
    } else {
        const char *value = proof == PROOF_KEY ? shared_key(a, r, path, headers, who)
                                               : arena_printf(a, "Bearer %s", who.session_token);
        LIST_ADD(a, headers, (bucket_field){"authorization", value});
    }
    return arena_printf(a, "%s%s%s", path, query.bytes ? "?" : "", buffer_text(&query));
}

static void azure_address(bucket_transfer *t, bucket_fields *headers, credentials who) {
    bucket_request *r = &t->request;
    LIST_ADD(&r->arena, headers, (bucket_field){"x-ms-version", API_VERSION});
    t->host = r->place.bucket->access.host;
    t->target = authorize(&r->arena, r, headers, who);
}

const char *azure_blob_url(arena *a, const bucket_place *place, credentials who) {
    const bucket_access *access = &place->bucket->access;
    const bool has_sas = access->proof == PROOF_SAS;
    return arena_printf(a, "%s://%s%s%s%s", access->tls ? "https" : "http", access->host,
                        path_of(a, &(bucket_request){.place = *place}), has_sas ? "?" : "",
                        has_sas ? who.session_token : "");
}

/* Batches of deletions: a MIME part for each request, and one for each reply. */

static status azure_write_batch(bucket_request *r, error *err) {
    arena *a = &r->arena;
    credentials who;
    TRY(bucket_credentials(&who, a, &r->place.bucket->access, false, err));
    const bucket_target *targets = r->subject;
    const char *boundary = arena_printf(a, "batch_%s", crypto_uuid(a));
    buffer body = {.arena = a};
    for (size_t i = 0; i < r->index; i++) {
        SCRATCH(brief);
        bucket_request part = {.method = "DELETE", .place = targets[i].place};
        bucket_fields headers = {0};
        buffer_printf(&body,
                      "--%s\r\nContent-Type: application/http\r\n"
                      "Content-Transfer-Encoding: binary\r\nContent-ID: %zu\r\n\r\n"
                      "DELETE %s HTTP/1.1\r\n",
                      boundary, i, authorize(brief, &part, &headers, who));
        for (size_t h = 0; h < headers.count; h++)
            buffer_printf(&body, "%s: %s\r\n", headers.items[h].name, headers.items[h].value);
        buffer_add(&body, "Content-Length: 0\r\n\r\n");
    }
    buffer_printf(&body, "--%s--\r\n", boundary);
    r->body = buffer_text(&body);
    bucket_add_query(r, "restype", "container");
    bucket_add_query(r, "comp", "batch");
    bucket_add_header(r, "content-type", arena_printf(a, "multipart/mixed; boundary=%s", boundary));
    return OK;
}

static const char *after(const char *line, const char *label) {
    return strncasecmp(line, label, strlen(label)) == 0 ? line + strlen(label) : NULL;
}

/* Any other refusal may be of the batch only, so that blob is tried again by itself. */
static void settle_part(bucket_request *r, int64_t id, bucket_reply *part) {
    if (id < 0 || id >= (int64_t)r->index)
        return;
    bucket_target *target = (bucket_target *)r->subject + id;
    if (bucket_is_lock(part->code) || text_equal(part->code, "BlobNotFound"))
        bucket_explain(part, "delete", &target->place, NULL);
    else if (part->http_status != 202 || part->code)
        return;
    bucket_settle(target, part);
}

static void azure_read_batch(bucket_request *r) {
    arena *a = &r->arena;
    bucket_reply part = {0};
    int64_t id = -1;
    for (const char *at = r->reply.text, *value; *at; at += *at != '\0') {
        const size_t bytes = strcspn(at, "\n");
        const char *line = text_trim(a, arena_strndup(a, at, bytes));
        at += bytes;
        error malformed;
        if (after(line, "--")) {
            settle_part(r, id, &part);
            part = (bucket_reply){0};
            id = -1;
        } else if ((value = after(line, "Content-ID:"))) {
            if (parse_count(&id, text_trim(a, value), &malformed) != OK)
                id = -1;
        } else if ((value = after(line, "HTTP/1.1 "))) {
            part.http_status = strtol(value, NULL, 10);
        } else if ((value = after(line, "x-ms-error-code:"))) {
            part.code = text_trim(a, value);
        } else if ((value = after(line, "x-ms-delete-type-permanent:"))) {
            part.delete_marker = text_equal(text_trim(a, value), "false");
        }
    }
}

/* Listing. Only an empty NextMarker ends it: a page may be empty with more to come. */

static bucket_request page_request(const bucket_place *folder, const char *most_blobs) {
    bucket_request r = {.method = "GET",
                        .verb = "list",
                        .place = *folder,
                        .of_bucket = true,
                        .expected_root = "EnumerationResults"};
    bucket_add_query(&r, "restype", "container");
    bucket_add_query(&r, "comp", "list");
    bucket_add_query(&r, "include", "metadata");
    bucket_add_query(&r, "maxresults", most_blobs);
    if (*folder->key)
        bucket_add_query(&r, "prefix", folder->key);
    return r;
}

typedef struct listing {
    bucket_place folder;
    store_visitor visit;
    void *context;
    bool found;
    buffer marker;    /* of the next page */
    hash_set markers; /* all so far */
} listing;

static status incomplete(const listing *l, const char *fault, error *err) {
    return fail(err, FAILED, "the listing of %s is incomplete: %s; try again later", l->folder.path,
                fault);
}

static status visit_blob(listing *l, arena *a, const xml_node *blob, error *err) {
    const xml_node *name = xml_child(blob, "Name"), *properties = xml_child(blob, "Properties");
    if (!name)
        return incomplete(l, "an entry has no name", err);
    if (name->encoded && strstr(name->text, "%00"))
        return OK; /* no path can name it */
    const char *key = name->encoded ? text_percent_decode(a, name->text) : name->text;
    if (!text_starts_with(key, l->folder.key))
        return incomplete(l, "an entry is not in that folder", err);
    l->found = true;
    const char *size = xml_text(properties, "Content-Length");
    const char *time = xml_text(properties, "Last-Modified");
    const char *is_folder = xml_text(xml_child(blob, "Metadata"), "hdi_isfolder");
    if (text_ends_with(key, "/") || text_equal(xml_text(properties, "ResourceType"), "directory") ||
        (is_folder && strcasecmp(is_folder, "true") == 0 && text_equal(size, "0")))
        return OK;
    store_object object = {.path = arena_printf(a, "%s%s", l->folder.bucket->root, key),
                           .modified_us = time ? bucket_parse_time_us(time) : 0};
    if (!size || !object.modified_us || parse_count(&object.bytes, size, err) != OK)
        return incomplete(l, "an entry lacks its size or time", err);
    object.identity = azure_identity(object.path);
    return l->visit(l->context, &object, err);
}

static status read_page(listing *l, bucket_driver *self, bucket_request *r, error *err) {
    const status asked = bucket_call(r, self, false, err);
    if (asked != OK) /* NOT_FOUND would say that the folder is empty */
        return asked == NOT_FOUND ? (err->code = FAILED) : asked;
    const xml_node *blobs = xml_child(r->reply.document, "Blobs");
    const char *marker = xml_text(r->reply.document, "NextMarker");
    if (!blobs || !marker)
        return incomplete(l, "a page lacks its blobs, or does not say if it is the last", err);
    if (*marker && !hash_set_add(&l->markers, hash_text(marker)))
        return incomplete(l, "a page leads back to an earlier one", err);
    buffer_clear(&l->marker);
    buffer_add(&l->marker, marker);
    for (const xml_node *entry = blobs->children; entry; entry = entry->next)
        TRY(text_equal(entry->name, "Blob") ? visit_blob(l, &r->arena, entry, err)
                                            : incomplete(l, "an entry is not a blob", err));
    return OK;
}

static status azure_list(store_driver *d, const char *folder, store_visitor visit, void *context,
                         error *err) {
    SCRATCH(a);
    listing l = {.visit = visit, .context = context, .marker.arena = a, .markers.arena = a};
    TRY(bucket_locate(&l.folder, (bucket_driver *)d, folder, err));
    do {
        bucket_request r = page_request(&l.folder, "5000");
        if (l.marker.bytes)
            bucket_add_query(&r, "marker", buffer_text(&l.marker));
        const status result = read_page(&l, (bucket_driver *)d, &r, err);
        arena_free(&r.arena);
        TRY(result);
    } while (l.marker.bytes);
    return l.found ? OK : fail(err, NOT_FOUND, "there is nothing in %s", folder);
}

/* Questions about a container as a whole. */

/* The service tells of soft delete. That it keeps versions shows only in replies about blobs. */
static bucket_versioning ask_versioning(bucket_driver *self, const bucket_place *place) {
    bucket_request r = {.method = "GET",
                        .verb = "look at",
                        .place = *place,
                        .expected_root = "StorageServiceProperties"};
    bucket_add_query(&r, "restype", "service");
    bucket_add_query(&r, "comp", "properties");
    error ignored; /* many credentials may not ask */
    const bool answered = bucket_call(&r, self, true, &ignored) == OK;
    const xml_node *policy = xml_child(r.reply.document, "DeleteRetentionPolicy");
    if (answered && text_equal(xml_text(policy, "Enabled"), "true"))
        place->bucket->versioned = true;
    arena_free(&r.arena);
    place->bucket->versioning_asked = true;
    if (place->bucket->versioned)
        return VERSIONING_ON;
    return answered ? VERSIONING_OFF : VERSIONING_UNKNOWN;
}

static bool azure_keeps_versions(store_driver *d, const char *path) {
    bucket_place place;
    error ignored; /* the removal reports it */
    if (bucket_locate(&place, (bucket_driver *)d, path, &ignored) != OK)
        return false;
    if (!place.bucket->versioned && !place.bucket->versioning_asked)
        ask_versioning((bucket_driver *)d, &place);
    return place.bucket->versioned;
}

static status azure_probe(bucket_probe *out, arena *a, store_driver *d, const char *folder,
                          error *err) {
    bucket_driver *self = (bucket_driver *)d;
    bucket_place place;
    TRY(bucket_locate(&place, self, folder, err));
    credentials who;
    TRY(bucket_credentials(&who, a, &place.bucket->access, false, err));
    bucket_request r = page_request(&place, "1");
    const status result = bucket_call(&r, self, true, err);
    r.place = place;
    *out = bucket_probe_from(a, &r, place.bucket->access.host);
    arena_free(&r.arena);
    if (result == OK)
        out->versioning = ask_versioning(self, &place);
    return result;
}

store_driver *azure_driver_open(arena *a, scratch *space, const storage_settings *settings) {
    static const bucket_protocol protocol = {
        .name = "Azure",
        .ca_setting = "ca_file, under `storage` in dredge.yaml",
        .split = azure_split,
        .identity = azure_identity,
        .address = azure_address,
        .most_batch_keys = 256,
        .batch_needs_more_rights = true,
        .write_batch = azure_write_batch,
        .read_batch = azure_read_batch,
    };
    store_driver *d = bucket_driver_open(a, &protocol, space, settings);
    d->resolve = azure_resolve;
    d->respell = azure_respell;
    d->list = azure_list;
    d->publish = azure_publish;
    d->copy = azure_copy;
    d->keeps_versions = azure_keeps_versions;
    d->probe = azure_probe;
    return d;
}
