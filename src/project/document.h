/* A YAML file as a tree whose nodes know their lines. Every error is INVALID, starts with
 * "file:line: ", and quotes no value, as any may be a secret. */
#ifndef DREDGE_PROJECT_DOCUMENT_H
#define DREDGE_PROJECT_DOCUMENT_H

#include "base/arena.h"

typedef enum node_kind {
    NODE_NULL, /* nothing, ~ or null; it passes for an empty list or map */
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP,
} node_kind;

typedef struct node node;

typedef struct node_entry {
    const node *key; /* text, and unique in its map; NULL in a list */
    const node *value;
} node_entry;

struct node {
    node_kind kind;
    const char *file;
    size_t line;
    const char *text;         /* of NODE_TEXT */
    bool quoted;              /* so it is text even if it looks like a number */
    LIST(node_entry) entries; /* in the file's order */
    size_t weight, height;    /* nodes and levels, with aliases written out */
    size_t bytes;             /* of text, likewise, and with the values of variables */
};

/* Takes up to 1 MiB, which may expand to 32 levels, 100,000 nodes and 16 MiB of text. `file` is for
 * messages, and is borrowed. */
status document_parse(const node **root, arena *a, const char *file, const char *text, error *err);
status document_read(const node **root, arena *a, const char *file, error *err);

const node *node_get(const node *map, const char *key); /* NULL if either is missing */
const char *node_place(arena *a, const node *n);        /* "dredge.yaml:3" */

#define node_fail(err, n, ...)                                                                     \
    (error_set((err), INVALID, __VA_ARGS__), fail_within((err), "%s:%zu", (n)->file, (n)->line))

/* `what` names the node in a message. A node that is NULL passes these checks. */
status node_expect(const node *n, node_kind kind, const char *what, error *err);
/* That it is a map with no keys but `known`, which ends with NULL. */
status node_check_keys(const node *map, const char *const *known, const char *what, error *err);
/* Its text, with each ${NAME} read from the environment; $${ gives ${. NULL for no node. */
status node_expand(const char **text, arena *a, const node *n, error *err);
/* No less than the length of what node_expand makes of `text`. */
size_t node_expanded_bytes(const char *text);
/* The YAML for a text on one line, between quotes, which reads and expands to that text. */
const char *document_quote(arena *a, const char *text);

#endif
