/* Helpers on jansson, and a writer for documents too long to hold in memory. */
#ifndef DREDGE_BASE_JSON_H
#define DREDGE_BASE_JSON_H

#include "base/arena.h"

#include <jansson.h>
#include <stdio.h>

json_t *json_text(const char *text); /* null for NULL; repairs malformed UTF-8 */
json_t *json_seconds(int64_t duration_us);
json_t *json_count(int64_t count);               /* null for -1, which stands for unknown */
void json_release_with(arena *a, json_t *value); /* takes the reference, which may be NULL */
void json_set_integer(json_t *object, const char *key, int64_t value);

/* `json_stream s = {.file = f}`. Each member takes a line. A key is NULL for the document itself
 * and inside an array. A failed write shows in ferror(file). */
typedef struct json_stream {
    FILE *file;
    int depth;
    bool has_members; /* of the innermost open object or array */
} json_stream;

void json_stream_open(json_stream *s, const char *key, char bracket); /* '{' or '[' */
void json_stream_close(json_stream *s, char bracket);                 /* '}' or ']' */
void json_stream_put(json_stream *s, const char *key, json_t *value); /* takes the reference */
void json_stream_put_members(json_stream *s, json_t *object);         /* likewise */

#endif
