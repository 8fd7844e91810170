/* The checksum covers a canonical spelling, so a line survives tools that respace or reorder it. */
#include "compact/exchange/wire.h"

#include "base/buffer.h"
#include "base/crypto.h"
#include "base/json.h"
#include "base/text.h"
#include "sql/sql.h"

static const char checksum_key[] = "sha256";

void wire_require(wire w, const char *key, bool holds) {
    if (!holds && !*w.fault)
        *w.fault = key ? key : w.name;
}

static json_t *get(wire w, const char *key) {
    json_t *value = key ? json_object_get(w.container, key) : json_array_get(w.container, w.index);
    return json_is_null(value) ? NULL : value;
}

/* Takes the reference. NULL leaves a member out. */
static void put(wire w, const char *key, json_t *value) {
    if (!key)
        json_array_append_new(w.container, value ? value : json_null());
    else if (value)
        json_object_set_new(w.container, key, value);
}

void wire_int(wire w, const char *key, int64_t *value, int64_t least, int64_t most) {
    if (w.reading) {
        const json_t *found = get(w, key);
        wire_require(w, key, !found || json_is_integer(found));
        *value = found ? json_integer_value(found) : NONE;
    } else {
        put(w, key, *value == NONE ? NULL : json_integer(*value));
    }
    wire_require(w, key, *value >= least && *value <= most);
}

void wire_text(wire w, const char *key, const char **value) {
    if (w.reading) {
        const json_t *found = get(w, key);
        wire_require(w, key, !found || json_is_string(found));
        *value = arena_strdup(w.arena, json_string_value(found));
    } else {
        json_t *text = *value ? json_string(*value) : NULL;
        wire_require(w, key, text || !*value); /* it is not UTF-8 */
        put(w, key, text);
    }
}

void wire_required_text(wire w, const char *key, const char **value) {
    wire_text(w, key, value);
    wire_require(w, key, *value != NULL);
    if (w.reading && !*value)
        *value = "";
}

void wire_bool(wire w, const char *key, bool *value) {
    if (w.reading) {
        const json_t *found = get(w, key);
        wire_require(w, key, !found || json_is_boolean(found));
        *value = json_is_true(found);
    } else {
        put(w, key, *value ? json_true() : NULL);
    }
}

static wire enter(wire w, const char *key, json_t *(*make)(void)) {
    wire inner = w;
    inner.name = key ? key : w.name;
    inner.container = w.reading ? get(w, key) : make();
    if (!w.reading)
        put(w, key, inner.container);
    return inner;
}

wire wire_object(wire w, const char *key) {
    const wire inner = enter(w, key, json_object);
    wire_require(w, key, json_is_object(inner.container));
    return inner;
}

void *wire_array(wire w, const char *key, void *items, size_t *count, size_t item_bytes,
                 wire_codec each) {
    if (!w.reading && !*count)
        return items;
    wire inner = enter(w, key, json_array);
    inner.depth++;
    if (w.reading) {
        wire_require(w, key, !inner.container || json_is_array(inner.container));
        *count = *w.fault ? 0 : json_array_size(inner.container);
        items = *count ? arena_alloc(w.arena, *count, item_bytes) : NULL;
    }
    for (inner.index = 0; inner.index < *count; inner.index++)
        each(inner, (char *)items + inner.index * item_bytes);
    return items;
}

static json_t *owned(arena *a, json_t *document) {
    json_release_with(a, document);
    return document;
}

bool wire_same(wire_codec codec, const void *x, const void *y) {
    SCRATCH(a);
    json_t *left = owned(a, json_object()), *right = owned(a, json_object());
    error ignored;
    return wire_write(left, a, codec, x, &ignored) == OK &&
           wire_write(right, a, codec, y, &ignored) == OK && json_equal(left, right);
}

static const char *version_key(arena *a, const char *kind) {
    return arena_printf(a, "dredge_%s", kind);
}

json_t *wire_document(arena *a, const char *kind) {
    return owned(a, json_pack("{si}", version_key(a, kind), WIRE_VERSION));
}

static status run_codec(wire w, wire_codec codec, void *value, error *err) {
    const char *fault = NULL;
    w.fault = &fault;
    codec(w, value);
    return fault ? fail(err, CORRUPT, "its \"%s\" is missing or not valid", fault) : OK;
}

status wire_write(json_t *document, arena *a, wire_codec codec, const void *value, error *err) {
    return run_codec((wire){.arena = a, .container = document}, codec, (void *)value, err);
}

status wire_read(void *value, arena *a, json_t *document, wire_codec codec, error *err) {
    return run_codec((wire){.arena = a, .reading = true, .container = document}, codec, value, err);
}

static int append(const char *data, size_t bytes, void *text) {
    buffer_append(text, data, bytes);
    return 0;
}

static buffer spell(arena *a, const json_t *document, size_t flags) {
    buffer text = {.arena = a};
    json_dump_callback(document, append, &text, JSON_COMPACT | flags);
    return text;
}

static const char *checksum_of(arena *a, json_t *document) {
    SCRATCH(work);
    json_t *covered = owned(work, json_copy(document));
    json_object_del(covered, checksum_key);
    const buffer text = spell(work, covered, JSON_SORT_KEYS);
    const char *checksum = crypto_sha256_hex(a, text.data, text.bytes);
    return checksum;
}

const char *wire_seal(arena *a, json_t *document) {
    json_object_set_new(document, checksum_key, json_string(checksum_of(a, document)));
    /* ASCII passes through a pipe in any encoding. */
    return spell(a, document, JSON_ENSURE_ASCII).data;
}

const char *wire_checksum(const json_t *checked) {
    return json_string_value(json_object_get(checked, checksum_key));
}

status wire_check(json_t *document, arena *a, const char *kind, error *err) {
    const json_int_t version = json_integer_value(json_object_get(document, version_key(a, kind)));
    if (version < 1)
        return fail(err, CORRUPT, "it is not a %s; give the lines that `dredge %s` prints", kind,
                    text_equal(kind, "task") ? "plan" : "work");
    if (version > WIRE_VERSION)
        return fail(err, UNSUPPORTED,
                    "it is a %s of version %lld, and this dredge knows only %d; upgrade dredge",
                    kind, (long long)version, WIRE_VERSION);
    if (!text_equal(wire_checksum(document), checksum_of(a, document)))
        return fail(err, CORRUPT, "the %s does not match its checksum, so it was altered", kind);
    return OK;
}

status wire_parse(json_t **document, arena *a, const line *from, const char *kind, error *err) {
    if (from->too_long)
        return fail(err, CORRUPT, "it is longer than the %d MiB that a line may have",
                    MOST_LINE_BYTES >> 20);
    json_error_t problem;
    *document = owned(a, json_loadb(from->text, from->bytes, JSON_REJECT_DUPLICATES, &problem));
    if (!*document) /* jansson's own message quotes the line, which may hold a key */
        return fail(err, CORRUPT, "it is cut short or is not JSON, at byte %d; give one %s a line",
                    problem.position, kind);
    return wire_check(*document, a, kind, err);
}
