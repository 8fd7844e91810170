/* Looks values up in the tree, and says what is wrong with them. */
#include "project/document.h"

#include "base/buffer.h"
#include "base/suggest.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

const node *node_get(const node *map, const char *key) {
    for (size_t i = 0; map && map->kind == NODE_MAP && i < map->entries.count; i++)
        if (text_equal(map->entries.items[i].key->text, key))
            return map->entries.items[i].value;
    return NULL;
}

const char *node_place(arena *a, const node *n) {
    return arena_printf(a, "%s:%zu", n->file, n->line);
}

status node_expect(const node *n, node_kind kind, const char *what, error *err) {
    static const char *const shapes[] = {[NODE_NULL] = "empty",
                                         [NODE_TEXT] = "a single value",
                                         [NODE_LIST] = "a list",
                                         [NODE_MAP] = "a map of `key: value`"};
    if (!n || n->kind == kind || (n->kind == NODE_NULL && kind != NODE_TEXT))
        return OK;
    return node_fail(err, n, "%s must be %s, but is %s", what, shapes[kind], shapes[n->kind]);
}

/* A slip in the punctuation turns a secret into a key, or into part of one. */
static const char *mention_key(arena *a, const node_entry *entry) {
    const char *key = entry->key->text;
    const bool is_word = !key[strspn(key, NAME_LETTERS "-<")] && entry->value->kind != NODE_NULL;
    return is_word ? arena_printf(a, " \"%.60s\"", key) : "";
}

static status check_key(arena *a, const node_entry *entry, const char *const *known,
                        const char *what, error *err) {
    suggestion close = {.typed = entry->key->text};
    buffer all = {.arena = a};
    for (; *known; known++) {
        if (text_equal(*known, entry->key->text))
            return OK;
        suggestion_offer(&close, *known);
        buffer_separate(&all, ", ");
        buffer_add(&all, *known);
    }
    return node_fail(err, entry->key, "unknown key%s in %s; %s", mention_key(a, entry), what,
                     close.best ? arena_printf(a, "did you mean %s?", close.best)
                                : arena_printf(a, "choose from %s", buffer_text(&all)));
}

status node_check_keys(const node *map, const char *const *known, const char *what, error *err) {
    status result = node_expect(map, NODE_MAP, what, err);
    SCRATCH(a);
    for (size_t i = 0; result == OK && map && i < map->entries.count; i++)
        result = check_key(a, &map->entries.items[i], known, what, err);
    return result;
}

/* `*rest` is at a "${", and moves past its "}". */
static status add_variable(buffer *out, const char **rest, const node *n, error *err) {
    const char *start = *rest + strlen("${");
    const size_t bytes = strspn(start, NAME_LETTERS);
    if (!bytes || start[bytes] != '}')
        return node_fail(err, n, "write a variable as ${NAME}, or $${ for those two characters");
    const char *name = arena_strndup(out->arena, start, bytes), *value = getenv(name);
    if (!value || !*value)
        return node_fail(err, n, "the variable %.100s is not set; export it", name);
    buffer_add(out, value);
    *rest = start + bytes + 1;
    return OK;
}

size_t node_expanded_bytes(const char *text) {
    SCRATCH(names);
    size_t bytes = strlen(text);
    while ((text = strstr(text, "${"))) {
        text += strlen("${");
        const char *value = getenv(arena_strndup(names, text, strspn(text, NAME_LETTERS)));
        bytes += value ? strlen(value) : 0;
    }
    return bytes;
}

status node_expand(const char **text, arena *a, const node *n, error *err) {
    *text = NULL;
    if (!n)
        return OK;
    TRY(node_expect(n, NODE_TEXT, "this", err));
    buffer out = {.arena = a};
    for (const char *rest = n->text; *rest;) {
        if (text_starts_with(rest, "${")) {
            TRY(add_variable(&out, &rest, n, err));
        } else {
            buffer_add_byte(&out, (uint8_t)*rest);
            rest += text_starts_with(rest, "$${") ? 2 : 1;
        }
    }
    *text = text_trim(a, buffer_text(&out));
    return **text ? OK : node_fail(err, n, "the value is empty; give one, or leave the key out");
}
