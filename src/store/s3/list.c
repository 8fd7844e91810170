/* Lists a folder as several ranges of keys at once. A full page shows how dense the keys are, and
 * so where to cut off a new range. That suits one huge folder as well as many tiny ones, and wastes
 * at most a page a range. */
#include "store/s3/s3.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#include <string.h>

enum {
    MOST_RANGES = 16,
    LEAST_KEYS_TO_CUT = 100,
};

typedef struct key_range {
    enum {
        RANGE_UNUSED,
        RANGE_READY,
        RANGE_ASKED
    } state;
    buffer after, last; /* it holds keys in (after, last]; an empty bound is none */
    buffer token;
} key_range;

typedef struct listing {
    bucket_place folder;
    store_visitor visit;
    void *context;
    bool found;
    key_range ranges[MOST_RANGES];
} listing;

typedef struct page {
    const char *first, *last;
    size_t keys;
    bool unordered;
} page;

static void set_text(buffer *b, const char *text) {
    buffer_clear(b);
    buffer_add(b, text);
}

static key_range *find_range(listing *l, unsigned state) {
    for (key_range *range = l->ranges; range < l->ranges + MOST_RANGES; range++)
        if (range->state == state)
            return range;
    return NULL;
}

static bool next_page(bucket_request *r, void *context) {
    listing *l = context;
    key_range *range = find_range(l, RANGE_READY);
    if (!range)
        return false;
    range->state = RANGE_ASKED;
    *r = (bucket_request){.method = "GET",
                          .verb = "list",
                          .place = l->folder,
                          .of_bucket = true,
                          .expected_root = "ListBucketResult",
                          .subject = range};
    bucket_add_query(r, "list-type", "2");
    bucket_add_query(r, "encoding-type", "url");
    bucket_add_query(r, "prefix", l->folder.key);
    if (range->token.bytes)
        bucket_add_query(r, "continuation-token", buffer_text(&range->token));
    else if (range->after.bytes)
        bucket_add_query(r, "start-after", buffer_text(&range->after));
    return true;
}

static status incomplete(const listing *l, const char *fault, error *err) {
    return fail(err, FAILED, "the listing of %s is incomplete: %s; try again later", l->folder.path,
                fault);
}

static const char *decode_key(arena *a, const char *encoded) {
    char *key = arena_strdup(a, encoded);
    for (char *plus = key; (plus = strchr(plus, '+'));)
        *plus = ' ';
    return text_percent_decode(a, key);
}

static bool is_beyond(const key_range *range, const char *key) {
    return range->last.bytes && strcmp(key, buffer_text(&range->last)) > 0;
}

static status visit_entry(listing *l, arena *a, const xml_node *entry, const char *key,
                          error *err) {
    const char *size = xml_text(entry, "Size"), *time = xml_text(entry, "LastModified");
    store_object object = {.path = arena_printf(a, "%s%s", l->folder.bucket->root, key)};
    if (!size || !time || parse_count(&object.bytes, size, err) != OK ||
        !time_parse(&object.modified_us, time))
        return incomplete(l, "an entry lacks its size or time", err);
    object.identity = s3_identity(object.path);
    l->found = true;
    return text_ends_with(key, "/") ? OK /* only marks a folder */
                                    : l->visit(l->context, &object, err);
}

static status visit_page(page *out, listing *l, bucket_request *r, error *err) {
    const key_range *range = r->subject;
    const bool encoded = text_equal(xml_text(r->reply.document, "EncodingType"), "url");
    for (const xml_node *entry = r->reply.document->children; entry; entry = entry->next) {
        if (!text_equal(entry->name, "Contents"))
            continue;
        const char *key = xml_text(entry, "Key");
        if (key && encoded && strstr(key, "%00"))
            continue; /* no path can name it */
        if (key && encoded)
            key = decode_key(&r->arena, key);
        if (!key || !text_starts_with(key, l->folder.key))
            return incomplete(l, "an entry is not in that folder", err);
        out->unordered |= out->last && strcmp(out->last, key) >= 0;
        out->last = key;
        if (out->keys++ == 0)
            out->first = key;
        if (strcmp(key, buffer_text(&range->after)) > 0 && !is_beyond(range, key))
            TRY(visit_entry(l, &r->arena, entry, key, err));
    }
    return OK;
}

/* The keys that share one character less than those of the page do should fill some more pages.
 * What follows them becomes a range of its own. */
static void cut_range(listing *l, arena *a, key_range *range, const page *p) {
    key_range *rest = find_range(l, RANGE_UNUSED);
    if (!rest || p->unordered || p->keys < LEAST_KEYS_TO_CUT)
        return;
    size_t shared = 0;
    while (p->first[shared] == p->last[shared]) /* they are in order, so they differ */
        shared++;
    if (shared <= strlen(l->folder.key) + 1 || (unsigned char)p->last[shared - 1] >= '~')
        return;
    const char *cut = arena_printf(a, "%.*s~", (int)shared - 1, p->last);
    if (strcmp(cut, buffer_text(&range->after)) <= 0 ||
        (range->last.bytes && strcmp(cut, buffer_text(&range->last)) >= 0))
        return;
    rest->state = RANGE_READY;
    set_text(&rest->after, cut);
    set_text(&rest->last, buffer_text(&range->last));
    buffer_clear(&rest->token);
    set_text(&range->last, cut);
}

static status read_page(void *context, bucket_request *r, error *err) {
    listing *l = context;
    key_range *range = r->subject;
    if (r->reply.failure.code == NOT_FOUND) /* which would say that the folder is empty */
        r->reply.failure.code = FAILED;
    TRY(bucket_outcome(r, err));
    const char *truncated = xml_text(r->reply.document, "IsTruncated");
    const char *token = xml_text(r->reply.document, "NextContinuationToken");
    const bool more = !text_equal(truncated, "false");
    if (more && (!token || !*token || text_equal(token, buffer_text(&range->token))))
        return incomplete(l, "a page is not the last, yet leads to no other", err);
    page p = {0};
    TRY(visit_page(&p, l, r, err));
    range->state = more && !(p.last && is_beyond(range, p.last)) ? RANGE_READY : RANGE_UNUSED;
    if (range->state == RANGE_READY) {
        set_text(&range->token, token);
        cut_range(l, &r->arena, range, &p);
    }
    return OK;
}

status s3_list(store_driver *d, const char *folder, store_visitor visit, void *context,
               error *err) {
    listing l = {.visit = visit, .context = context, .ranges[0].state = RANGE_READY};
    TRY(bucket_locate(&l.folder, (bucket_driver *)d, folder, err));
    SCRATCH(a);
    for (key_range *range = l.ranges; range < l.ranges + MOST_RANGES; range++)
        range->after.arena = range->last.arena = range->token.arena = a;
    const bucket_work work = {.context = &l, .next = next_page, .done = read_page};
    TRY(bucket_run((bucket_driver *)d, &work, err));
    return l.found ? OK : fail(err, NOT_FOUND, "there is nothing in %s", folder);
}
