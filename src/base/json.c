/* jansson spells every key and value; the stream adds only brackets, commas and indents. */
#include "base/json.h"

#include "base/clock.h"
#include "base/text.h"

enum {
    /* ASCII keeps a name's control characters off the terminal. */
    DUMP_FLAGS = JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)
};

json_t *json_text(const char *text) {
    json_t *value = text ? json_string(text) : json_null();
    if (!value) {
        SCRATCH(a);
        value = json_string(utf8_repair(a, text));
    }
    return value;
}

json_t *json_count(int64_t count) {
    return count == -1 ? json_null() : json_integer(count);
}

static void release(void *value) {
    json_decref(value);
}

void json_release_with(arena *a, json_t *value) {
    arena_defer(a, release, value);
}

void json_set_integer(json_t *object, const char *key, int64_t value) {
    json_object_set_new(object, key, json_integer(value));
}

json_t *json_seconds(int64_t duration_us) {
    return json_real((double)duration_us / SECOND_US);
}

static void dump(const json_stream *s, json_t *value) {
    json_dumpf(value ? value : json_null(), s->file, DUMP_FLAGS);
    json_decref(value);
}

static void start_member(json_stream *s, const char *key) {
    if (s->depth)
        fprintf(s->file, "%s\n%*s", s->has_members ? "," : "", 2 * s->depth, "");
    s->has_members = true;
    if (key) {
        dump(s, json_text(key));
        fputs(": ", s->file);
    }
}

void json_stream_open(json_stream *s, const char *key, char bracket) {
    start_member(s, key);
    fputc(bracket, s->file);
    s->depth++;
    s->has_members = false;
}

void json_stream_close(json_stream *s, char bracket) {
    s->depth--;
    if (s->has_members)
        fprintf(s->file, "\n%*s", 2 * s->depth, "");
    fprintf(s->file, "%c%s", bracket, s->depth ? "" : "\n");
    s->has_members = true;
}

void json_stream_put(json_stream *s, const char *key, json_t *value) {
    start_member(s, key);
    dump(s, value);
}

void json_stream_put_members(json_stream *s, json_t *object) {
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        json_stream_put(s, json_object_iter_key(at), json_incref(json_object_iter_value(at)));
    json_decref(object);
}
