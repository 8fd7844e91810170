/* YAML as a tree: built from libyaml's events, and then asked for values. An alias shares its
 * node, and counts as a copy of it. */
#include "project/document.h"

#include "base/buffer.h"
#include "base/file.h"
#include "base/hash_set.h"
#include "base/text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

enum {
    MOST_BYTES = 1 << 20,
    MOST_EXPANDED_MEBIBYTES = 16,
    MOST_LEVELS = 32,
    MOST_NODES = 100000,
    MOST_ANCHORS = 1000,
};

typedef struct anchor {
    const char *name;
    const node *target;
} anchor;

/* A list or map whose end has not come yet. */
typedef struct level {
    node *parent;
    const char *anchor;
    const node *key; /* that waits for its value */
} level;

typedef struct builder {
    arena *arena;
    const char *file;
    const node *root;
    level levels[MOST_LEVELS];
    size_t depth, weight, bytes;
    LIST(anchor) anchors;
    hash_set keys; /* of every map, so that few keys need a search for their double */
} builder;

static status check_key(builder *b, const node *map, const node *key, error *err) {
    if (key->kind != NODE_TEXT)
        return node_fail(err, key, "a key must be plain text; put quotes around it");
    if (hash_set_add(&b->keys, hash_pair((uintptr_t)map, hash_text(key->text))))
        return OK;
    for (size_t i = 0; i < map->entries.count; i++)
        if (text_equal(map->entries.items[i].key->text, key->text))
            return node_fail(err, key, "this key is already on line %zu; keep one of the two",
                             map->entries.items[i].key->line);
    return OK;
}

/* Hands a complete node to the list or map around it. */
static status attach(builder *b, const node *n, const char *anchor_name, error *err) {
    if (anchor_name && b->anchors.count == MOST_ANCHORS)
        return node_fail(err, n, "the file has more than %d anchors", MOST_ANCHORS);
    if (anchor_name)
        LIST_ADD(b->arena, &b->anchors, (anchor){arena_strdup(b->arena, anchor_name), n});
    if (!b->depth) {
        b->root = n;
        return OK;
    }
    level *top = &b->levels[b->depth - 1];
    top->parent->weight += n->weight;
    top->parent->bytes += n->bytes;
    top->parent->height = MAX(top->parent->height, n->height + 1);
    if (top->parent->kind == NODE_MAP && !top->key) {
        top->key = n;
        return check_key(b, top->parent, n, err);
    }
    LIST_ADD(b->arena, &top->parent->entries, (node_entry){top->key, n});
    top->key = NULL;
    return OK;
}

static status make_room(builder *b, const node *at, const node *content, error *err) {
    b->weight += content->weight;
    if (b->weight > MOST_NODES)
        return node_fail(err, at, "the file has more than %d values, counting those of aliases",
                         MOST_NODES);
    b->bytes += content->bytes;
    if (b->bytes > (size_t)MOST_EXPANDED_MEBIBYTES << 20)
        return node_fail(err, at,
                         "with its aliases and variables written out, the file is larger than the "
                         "limit of %d MiB; move long texts into files of their own",
                         MOST_EXPANDED_MEBIBYTES);
    if (b->depth + content->height > MOST_LEVELS)
        return node_fail(err, at, "this is nested more than %d levels deep", MOST_LEVELS);
    return OK;
}

static status add_scalar(builder *b, node *n, const yaml_event_t *event, error *err) {
    const char *text = (const char *)event->data.scalar.value;
    if (strlen(text) != event->data.scalar.length)
        return node_fail(err, n, "a value cannot hold a zero byte");
    n->quoted = event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    if (n->quoted || (*text && !text_equal(text, "~") && strcasecmp(text, "null") != 0)) {
        n->kind = NODE_TEXT;
        n->text = arena_strdup(b->arena, text);
        n->bytes = node_expanded_bytes(text);
    }
    TRY(make_room(b, n, n, err));
    return attach(b, n, (const char *)event->data.scalar.anchor, err);
}

static status add_alias(builder *b, const node *at, const char *name, error *err) {
    for (size_t i = b->anchors.count; i-- > 0;) {
        const anchor *known = &b->anchors.items[i];
        if (text_equal(known->name, name)) {
            TRY(make_room(b, at, known->target, err));
            return attach(b, known->target, NULL, err);
        }
    }
    return node_fail(err, at, "no anchor above has this name; quote a value that starts with *");
}

static status open_level(builder *b, node *n, node_kind kind, const void *anchor_name, error *err) {
    n->kind = kind;
    TRY(make_room(b, n, n, err));
    b->levels[b->depth++] = (level){.parent = n, .anchor = arena_strdup(b->arena, anchor_name)};
    return OK;
}

static status take_event(builder *b, const yaml_event_t *event, error *err) {
    node *n = NEW(b->arena, node);
    *n = (node){.file = b->file, .line = event->start_mark.line + 1, .weight = 1, .height = 1};
    switch (event->type) {
    case YAML_DOCUMENT_START_EVENT:
        /* libyaml would write its prefix out for each use, and tags mean nothing here. */
        if (event->data.document_start.tag_directives.start !=
            event->data.document_start.tag_directives.end)
            return node_fail(err, n, "%%TAG is not supported; remove that line");
        return b->root ? node_fail(err, n, "a second document starts here; remove the ---") : OK;
    case YAML_SCALAR_EVENT:
        return add_scalar(b, n, event, err);
    case YAML_ALIAS_EVENT:
        return add_alias(b, n, (const char *)event->data.alias.anchor, err);
    case YAML_SEQUENCE_START_EVENT:
        return open_level(b, n, NODE_LIST, event->data.sequence_start.anchor, err);
    case YAML_MAPPING_START_EVENT:
        return open_level(b, n, NODE_MAP, event->data.mapping_start.anchor, err);
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        assert(b->depth > 0); /* libyaml pairs each end with a start */
        b->depth--;
        return attach(b, b->levels[b->depth].parent, b->levels[b->depth].anchor, err);
    case YAML_STREAM_END_EVENT:
        b->root = b->root ? b->root : n;
        return OK;
    default:
        return OK;
    }
}

/* Text that was copied from a page often has one, and it looks like any space. The parser stumbles
 * on its line or the next. 0 if neither has one. */
static size_t line_of_no_break_space(const char *text, size_t stumbled_at) {
    for (size_t line = 1; *text && line <= stumbled_at; line += *text++ == '\n')
        if (line + 1 >= stumbled_at && text_starts_with(text, "\xC2\xA0"))
            return line;
    return 0;
}

static status syntax_error(const yaml_parser_t *parser, const char *file, const char *text,
                           error *err) {
    node at = {.file = file, .line = parser->problem_mark.line + 1};
    const char *problem = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < parser->problem_offset && text[i]; i++)
            at.line += text[i] == '\n';
        return node_fail(err, &at, "%s; save the file as UTF-8", problem);
    }
    if (text_starts_with(text, "```"))
        return node_fail(err, &at, "not valid YAML; remove the Markdown fence (```) around it");
    const size_t odd_line = line_of_no_break_space(text, at.line);
    if (odd_line)
        return node_fail(err, &at,
                         "not valid YAML: %s; line %zu has a no-break space (U+00A0), so type its "
                         "spaces again",
                         problem, odd_line);
    return node_fail(err, &at,
                     "not valid YAML: %s; indent with spaces, and put quotes around a value "
                     "with any of : # { } [ ] * @",
                     problem);
}

status document_parse(const node **root, arena *a, const char *file, const char *text, error *err) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return fail(err, FAILED, "out of memory");
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    builder b = {.arena = a, .file = file, .keys = {.arena = a}};
    status result = OK;
    for (bool ended = false; result == OK && !ended;) {
        yaml_event_t event;
        result = yaml_parser_parse(&parser, &event) ? take_event(&b, &event, err)
                                                    : syntax_error(&parser, file, text, err);
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    *root = b.root;
    return result;
}

status document_read(const node **root, arena *a, const char *file, error *err) {
    char *text;
    if (file_read_text(&text, a, file, MOST_BYTES, err) != OK)
        return err->code = INVALID;
    return document_parse(root, a, file, text, err);
}

/* Looks values up in the tree, and says what is wrong with them. */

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

static status check_known_key(arena *a, const node_entry *entry, const char *const *known,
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
        result = check_known_key(a, &map->entries.items[i], known, what, err);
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

static int add_output(void *out, unsigned char *text, size_t bytes) {
    buffer_append(out, text, bytes);
    return 1;
}

const char *document_quote(arena *a, const char *text) {
    buffer plain = {.arena = a}, quoted = {.arena = a};
    for (const char *c = utf8_repair(a, text); *c; c++)
        buffer_printf(&plain, text_starts_with(c, "${") ? "$%c" : "%c", *c);
    yaml_emitter_t emitter;
    yaml_document_t document;
    if (!yaml_emitter_initialize(&emitter) ||
        !yaml_document_initialize(&document, NULL, NULL, NULL, true, true))
        abort(); /* out of memory */
    yaml_emitter_set_output(&emitter, add_output, &quoted);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    if (!yaml_document_add_scalar(&document, NULL, (const yaml_char_t *)buffer_text(&plain), -1,
                                  YAML_DOUBLE_QUOTED_SCALAR_STYLE) ||
        !yaml_emitter_dump(&emitter, &document))
        abort(); /* likewise */
    yaml_emitter_delete(&emitter);
    return text_trim(a, buffer_text(&quoted));
}
