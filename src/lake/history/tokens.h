/* The grammar of `changes_made`, by which writers notice one another: `kind:value` between commas,
 * where a value is an id or a name. */
#ifndef DREDGE_LAKE_HISTORY_TOKENS_H
#define DREDGE_LAKE_HISTORY_TOKENS_H

#include "sql/sql.h"

/* The messages of those commits of dredge's whose tokens say compaction, and mean something else.
 */
#define COMMIT_MESSAGE_ERASE "dredge: erase"
#define COMMIT_MESSAGE_REPAIR "Repair the catalog"
#define COMMIT_MESSAGE_FILLER "dredge: no change"

typedef enum token_action {
    TOKEN_CREATE, /* also a rename. Only these have a name */
    TOKEN_DROP,
    TOKEN_ALTER,
    TOKEN_INSERT,
    TOKEN_DELETE,
    TOKEN_MERGE,
    TOKEN_REWRITE,
    TOKEN_FLUSH,
} token_action;

typedef enum object_type {
    OBJECT_TABLE,
    OBJECT_VIEW,
    OBJECT_SCHEMA,
    OBJECT_MACRO,
} object_type;

typedef struct change_token {
    token_action action;
    object_type object;
    int64_t id;              /* NONE if it has a name */
    const char *value, *end; /* within the text */
} change_token;

/* Reads the token at `*at` and moves past it. False at the end, and at a token that DuckLake could
 * not read, where `*at` then stays. */
bool token_next(change_token *out, const char **at);
const char *token_name(arena *a, const change_token *token); /* "schema.name", without quotes */

#endif
