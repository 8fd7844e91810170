/* Versioned JSON lines under a checksum. One function describes a struct, and serves both for
 * writing and for reading it, so that the two cannot drift apart. */
#ifndef DREDGE_COMPACT_EXCHANGE_WIRE_H
#define DREDGE_COMPACT_EXCHANGE_WIRE_H

#include "base/json.h"
#include "base/lines.h"

enum {
    WIRE_VERSION = 1,
    MOST_LINE_BYTES = 128 << 20,
};

/* A place in a document. A key names a member of an object, and NULL an array's current item. */
typedef struct wire {
    arena *arena;
    bool reading;
    const char **fault; /* the first key whose value is missing or out of range */
    json_t *container;
    const char *name; /* of the container */
    size_t index;
    int depth;
} wire;

typedef void (*wire_codec)(wire w, void *value);

/* Unless `holds`, notes a fault. */
void wire_require(wire w, const char *key, bool holds);
/* NONE, NULL, false and an empty array are left out, and read back as such. */
void wire_int(wire w, const char *key, int64_t *value, int64_t least, int64_t most);
void wire_text(wire w, const char *key, const char **value);
void wire_required_text(wire w, const char *key, const char **value);
void wire_bool(wire w, const char *key, bool *value);
wire wire_object(wire w, const char *key);
/* Returns the items, which are new if it reads. */
void *wire_array(wire w, const char *key, void *items, size_t *count, size_t item_bytes,
                 wire_codec each);

#define WIRE_LIST(w, key, list, each)                                                              \
    do {                                                                                           \
        (list)->items = wire_array(w, key, (list)->items, &(list)->count, ITEM_BYTES(list), each); \
        if ((w).reading)                                                                           \
            (list)->capacity = (list)->count;                                                      \
    } while (0)

/* Whether two values would be written alike. */
bool wire_same(wire_codec codec, const void *x, const void *y);

/* `kind` is "task" or "result". Documents last as long as the arena. */
json_t *wire_document(arena *a, const char *kind);
status wire_write(json_t *document, arena *a, wire_codec codec, const void *value, error *err);
status wire_read(void *value, arena *a, json_t *document, wire_codec codec, error *err);
/* Adds the checksum, and returns the line, without a newline. */
const char *wire_seal(arena *a, json_t *document);
/* Parses a line, and checks it as wire_check does. */
status wire_parse(json_t **document, arena *a, const line *from, const char *kind, error *err);
/* CORRUPT unless kind and checksum are right, and UNSUPPORTED if the version is newer. */
status wire_check(json_t *document, arena *a, const char *kind, error *err);
const char *wire_checksum(const json_t *checked);

#endif
