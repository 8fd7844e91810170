/* Reads `changes_made`: `kind:value` tokens between commas, where a value is an id or a name. */
#include "lake/invariants_tokens.h"

#include "base/arena.h"

#include <string.h>
#include <strings.h>

static const char *const with_id[] = {
    "inserted_into_table", "deleted_from_table", "inlined_insert",       "inlined_delete",
    "inline_flush",        "flushed_inlined",    "merge_adjacent",       "rewrite_delete",
    "compacted_table",     "altered_table",      "altered_view",         "dropped_table",
    "dropped_view",        "dropped_schema",     "dropped_scalar_macro", "dropped_table_macro",
};
static const char *const with_name[] = {"created_table", "created_view", "created_schema",
                                        "created_scalar_macro", "created_table_macro"};

/* The value, if the token is of one of these kinds. */
static const char *value_of(const char *token, const char *const *kinds, size_t count) {
    const size_t length = strcspn(token, ":");
    for (size_t i = 0; token[length] && i < count; i++)
        if (strlen(kinds[i]) == length && strncasecmp(token, kinds[i], length) == 0)
            return token + length + 1;
    return NULL;
}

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

/* NULL if it is malformed. */
static const char *skip_token(const char *token) {
    const char *value = value_of(token, with_id, COUNT_OF(with_id));
    if (value) {
        const size_t digits = strspn(value, "0123456789");
        return digits ? value + digits : NULL;
    }
    value = value_of(token, with_name, COUNT_OF(with_name));
    return value ? skip_name(value) : NULL;
}

const char *first_bad_token(const char *changes) {
    while (*changes) {
        const char *end = skip_token(changes);
        if (!end || (*end && *end != ','))
            return changes;
        changes = *end ? end + 1 : end;
    }
    return NULL;
}
