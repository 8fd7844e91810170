/* Finds where statements begin and end, by DuckDB's rules for quotes and comments. Whatever is left
 * open runs to the end of the text, where DuckDB's parser reports it. */
#include "sql/script.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

static bool is_letter(char c) {
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

/* NULL if it is never closed. */
static const char *after_block_comment(const char *at) {
    for (int64_t depth = 0; *at;) {
        const int change = text_starts_with(at, "/*") - text_starts_with(at, "*/");
        at += change ? 2 : 1;
        depth += change;
        if (!depth)
            return at;
    }
    return NULL;
}

/* `at` itself if no space or comment starts there. */
static const char *after_blank(const char *at) {
    if (text_starts_with(at, "--"))
        return at + strcspn(at, "\r\n");
    if (text_starts_with(at, "\xC2\xA0")) /* a no-break space */
        return at + 2;
    const char *end = text_starts_with(at, "/*") ? after_block_comment(at) : NULL;
    return end ? end : at + strspn(at, " \t\r\n\f\v");
}

static const char *after_quotes(const char *at, bool has_escapes) {
    const char quote = *at++;
    for (; *at; at++) {
        if ((has_escapes && *at == '\\' && at[1]) || (*at == quote && at[1] == quote))
            at++;
        else if (*at == quote)
            return at + 1;
    }
    return at;
}

static const char *after_dollar(const char *at) {
    size_t tag_bytes = 1;
    while (is_letter(at[tag_bytes]))
        tag_bytes++;
    if (at[tag_bytes++] != '$' || isdigit((unsigned char)at[1]))
        return at + 1;
    const char *end = at + tag_bytes;
    while (*end && strncmp(end, at, tag_bytes) != 0)
        end++;
    return *end ? end + tag_bytes : end;
}

static const char *after_token(const char *at) {
    if (*at == '\'' || *at == '"')
        return after_quotes(at, false);
    if ((*at == 'e' || *at == 'E') && at[1] == '\'')
        return after_quotes(at + 1, true);
    if (*at == '$')
        return after_dollar(at);
    if (text_starts_with(at, "/*"))
        return at + strlen(at);
    if (!is_letter(*at))
        return at + 1;
    while (is_letter(*at) || *at == '$')
        at++;
    return at;
}

script_statements script_split(arena *a, const char *text) {
    script_statements found = {0};
    const char *start = NULL, *end = NULL, *counted = text;
    int64_t line = 1;
    for (const char *at = text; *at || start;) {
        const char *next = after_blank(at);
        if (next > at) {
            at = next;
        } else if (*at && *at != ';') {
            start = start ? start : at;
            at = end = after_token(at);
        } else {
            for (; start && counted < start; counted++)
                line += *counted == '\n' || (*counted == '\r' && counted[1] != '\n');
            if (start)
                LIST_ADD(a, &found,
                         (script_statement){arena_strndup(a, start, (size_t)(end - start)), line});
            start = NULL;
            at += *at == ';';
        }
    }
    return found;
}
