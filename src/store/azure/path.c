/* Takes a blob's path apart, and puts it together in one spelling. */
#include "store/azure/path.h"

#include "base/buffer.h"
#include "base/hash_set.h"
#include "base/text.h"
#include "store/access.h"

#include <ctype.h>
#include <string.h>

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-."
#define CONTAINER_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-$"

/* A container's name has no dot, and a host's has one. */
bool azure_path_parse(azure_path *out, const char *path) {
    *out = (azure_path){.host = "", .container = ""};
    bucket_service service;
    const char *at = bucket_path_split(&service, path);
    if (!at || service != SERVICE_AZURE)
        return false;
    const bool host_first = at[strcspn(at, "./@")] == '.';
    if (host_first) {
        out->host = at;
        at += out->host_bytes = (int)strspn(at, HOST_LETTERS);
        if (*at != '/')
            return !*at;
        at++;
    }
    out->container = at;
    at += out->container_bytes = (int)strspn(at, CONTAINER_LETTERS);
    if (!host_first && *at == '@') {
        out->host = ++at;
        at += out->host_bytes = (int)strspn(at, HOST_LETTERS);
        if (!memchr(out->host, '.', (size_t)out->host_bytes))
            return false;
    }
    if (*at == '/' && out->container_bytes)
        out->name = at + 1;
    return out->name || !*at;
}

static const char *with_service(arena *a, const char *host, const char *from, const char *to) {
    const char *label = strstr(host, from);
    return label ? arena_printf(a, "%.*s%s%s", (int)(label - host), host, to, label + strlen(from))
                 : host;
}

const char *azure_path_host(arena *a, const azure_path *p) {
    if (!p->host_bytes)
        return NULL;
    char *host = arena_strndup(a, p->host, (size_t)p->host_bytes);
    for (char *c = host; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return with_service(a, host, ".dfs.", ".blob.");
}

const char *azure_path_account(arena *a, const azure_path *p) {
    const char *host = azure_path_host(a, p);
    return host ? arena_strndup(a, host, strcspn(host, ".")) : NULL;
}

const char *azure_path_format(arena *a, const azure_path *p, const char *host) {
    return arena_printf(a, "az://%s%s%.*s%s%s", host ? host : "", host ? "/" : "",
                        p->container_bytes, p->container, p->name ? "/" : "",
                        p->name ? p->name : "");
}

text_list azure_path_spellings(arena *a, const azure_path *p) {
    static const char *const schemes[] = {"az", "azure", "abfss", "abfs"};
    const char *blob = azure_path_host(a, p);
    const char *const hosts[] = {blob, blob ? with_service(a, blob, ".blob.", ".dfs.") : NULL};
    text_list spellings = {0};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        for (size_t h = 0; h < (blob ? COUNT_OF(hosts) : 1); h++) {
            const char *rest = azure_path_format(a, p, hosts[h]) + strlen("az");
            LIST_ADD(a, &spellings, arena_printf(a, "%s%s", schemes[i], rest));
            if (blob && p->name)
                LIST_ADD(a, &spellings,
                         arena_printf(a, "%s://%.*s@%s/%s", schemes[i], p->container_bytes,
                                      p->container, hosts[h], p->name));
        }
    }
    return spellings;
}

/* The service takes a backslash for a slash, follows dots and may drop those that end a part of a
 * name. With a hierarchical namespace it skips empty folders. An identity only spares files, so it
 * errs towards sameness. */
uint64_t azure_identity(const char *path) {
    azure_path p;
    if (!azure_path_parse(&p, path) || !p.name)
        return hash_text(path);
    SCRATCH(a);
    buffer plain = {.arena = a};
    buffer_append(&plain, p.container, (size_t)p.container_bytes);
    for (const char *at = p.name; *at; at += *at != '\0') {
        const size_t bytes = strcspn(at, "/\\");
        const bool only_dots = strspn(at, ".") == bytes;
        const char *slash = only_dots && bytes == 2 ? strrchr(buffer_text(&plain), '/') : NULL;
        if (slash) {
            buffer_truncate(&plain, (size_t)(slash - plain.data));
        } else if (!only_dots) {
            size_t kept = bytes;
            while (at[kept - 1] == '.')
                kept--;
            buffer_add_byte(&plain, '/');
            buffer_append(&plain, at, kept);
        }
        at += bytes;
    }
    if (text_ends_with(path, "/"))
        buffer_add_byte(&plain, '/');
    return hash_text(buffer_text(&plain));
}
