/* Reads `changes_made` as DuckLake does. */
#include "lake/history/tokens.h"

#include "base/buffer.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *kind;
    token_action action;
    object_type object;
} kinds[] = {
    {"inserted_into_table", TOKEN_INSERT, OBJECT_TABLE},
    {"deleted_from_table", TOKEN_DELETE, OBJECT_TABLE},
    {"inlined_insert", TOKEN_INSERT, OBJECT_TABLE},
    {"inlined_delete", TOKEN_DELETE, OBJECT_TABLE},
    {"inline_flush", TOKEN_FLUSH, OBJECT_TABLE},
    {"flushed_inlined", TOKEN_FLUSH, OBJECT_TABLE},
    {"merge_adjacent", TOKEN_MERGE, OBJECT_TABLE},
    {"rewrite_delete", TOKEN_REWRITE, OBJECT_TABLE},
    {"compacted_table", TOKEN_MERGE, OBJECT_TABLE},
    {"altered_table", TOKEN_ALTER, OBJECT_TABLE},
    {"altered_view", TOKEN_ALTER, OBJECT_VIEW},
    {"dropped_table", TOKEN_DROP, OBJECT_TABLE},
    {"dropped_view", TOKEN_DROP, OBJECT_VIEW},
    {"dropped_schema", TOKEN_DROP, OBJECT_SCHEMA},
    {"dropped_scalar_macro", TOKEN_DROP, OBJECT_MACRO},
    {"dropped_table_macro", TOKEN_DROP, OBJECT_MACRO},
    {"created_table", TOKEN_CREATE, OBJECT_TABLE},
    {"created_view", TOKEN_CREATE, OBJECT_VIEW},
    {"created_schema", TOKEN_CREATE, OBJECT_SCHEMA},
    {"created_scalar_macro", TOKEN_CREATE, OBJECT_MACRO},
    {"created_table_macro", TOKEN_CREATE, OBJECT_MACRO},
};

/* Quoted parts between dots. A doubled quote reads as two parts side by side. */
static const char *skip_name(const char *at) {
    while (*at == '"' && (at = strchr(at + 1, '"'))) {
        at++;
        if (*at == '.')
            at++;
        else if (*at != '"')
            return at;
    }
    return NULL;
}

static const char *skip_id(const char *at) {
    const size_t digits = strspn(at, "0123456789");
    return digits ? at + digits : NULL;
}

bool token_next(change_token *out, const char **at) {
    const size_t length = strcspn(*at, ":");
    for (size_t i = 0; (*at)[length] && i < COUNT_OF(kinds); i++) {
        if (strlen(kinds[i].kind) != length || strncasecmp(*at, kinds[i].kind, length) != 0)
            continue;
        const bool named = kinds[i].action == TOKEN_CREATE;
        const char *value = *at + length + 1, *end = named ? skip_name(value) : skip_id(value);
        if (!end || (*end && *end != ','))
            return false;
        *out = (change_token){kinds[i].action, kinds[i].object,
                              named ? NONE : strtoll(value, NULL, 10), value, end};
        *at = *end ? end + 1 : end;
        return true;
    }
    return false;
}

const char *token_name(arena *a, const change_token *token) {
    buffer name = {.arena = a};
    bool quoted = false;
    for (const char *c = token->value; c < token->end; c++) {
        quoted ^= *c == '"';
        if (*c != '"' || (quoted && c > token->value && c[-1] == '"'))
            buffer_add_byte(&name, (uint8_t)*c);
    }
    return buffer_text(&name);
}
