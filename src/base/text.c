/* Questions about strings: their paths, their UTF-8, and which known word is close. */
#include "base/text.h"

#include "base/arena.h"
#include "base/buffer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool text_equal(const char *left, const char *right) {
    return left && right ? strcmp(left, right) == 0 : left == right;
}

bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix) {
    const size_t bytes = strlen(text), suffix_bytes = strlen(suffix);
    return bytes >= suffix_bytes && strcmp(text + bytes - suffix_bytes, suffix) == 0;
}

const char *text_find_last(const char *text, char wanted, size_t bytes) {
    while (bytes--)
        if (text[bytes] == wanted)
            return text + bytes;
    return NULL;
}

int text_compare_versions(const char *left, const char *right) {
    static const char digits[] = "0123456789";
    while (*left && *right) {
        size_t bytes = 1;
        if (isdigit((unsigned char)*left) && isdigit((unsigned char)*right)) {
            left += strspn(left, "0");
            right += strspn(right, "0");
            bytes = strspn(left, digits);
            if (bytes != strspn(right, digits))
                return bytes < strspn(right, digits) ? -1 : 1;
        }
        const int order = memcmp(left, right, bytes);
        if (order != 0)
            return order;
        left += bytes;
        right += bytes;
    }
    return strcmp(left, right);
}

char *text_trim(arena *a, const char *text) {
    while (isspace((unsigned char)*text))
        text++;
    size_t bytes = strlen(text);
    while (bytes && isspace((unsigned char)text[bytes - 1]))
        bytes--;
    return arena_strndup(a, text, bytes);
}

char *text_percent_decode(arena *a, const char *text) {
    char *decoded = arena_strndup(a, text, strlen(text)), *to = decoded;
    while (*text) {
        if (text[0] == '%' && isxdigit((unsigned char)text[1]) &&
            isxdigit((unsigned char)text[2])) {
            *to++ = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 3;
        } else {
            *to++ = *text++;
        }
    }
    *to = '\0';
    return decoded;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_folder(arena *a, const char *path) {
    return arena_strndup(a, path, (size_t)(path_name(path) - path));
}

/* Well-formed UTF-8 has no overlong forms, no surrogates and nothing above U+10FFFF. */

/* The length of the character at `text`, or 0 if it is malformed. */
static size_t decode(uint32_t *code, const char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)text;
    *code = *at;
    if (*at < 0x80)
        return 1;
    if (*at < 0xC0 || *at > 0xF4)
        return 0;
    const size_t bytes = 2 + (*at >= 0xE0) + (*at >= 0xF0);
    *code &= 0x7FU >> bytes;
    for (size_t i = 1; i < bytes; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3F);
    }
    const bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < least[bytes] || *code > 0x10FFFF || surrogate ? 0 : bytes;
}

static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xFFFE || code == 0xFFFF;
}

const char *utf8_repair(arena *a, const char *text) {
    buffer out = {.arena = a};
    for (size_t bytes; *text; text += MAX(bytes, 1)) {
        uint32_t code;
        bytes = decode(&code, text);
        if (bytes)
            buffer_append(&out, text, bytes);
        else
            buffer_add(&out, "\xEF\xBF\xBD");
    }
    return buffer_text(&out);
}

const char *utf8_printable(arena *a, const char *text) {
    buffer out = {.arena = a};
    while (*text) {
        uint32_t code;
        const size_t bytes = decode(&code, text);
        if (bytes && !is_control(code)) {
            buffer_append(&out, text, bytes);
            text += bytes;
        } else {
            buffer_printf(&out, "\\x%02x", (unsigned char)*text++);
        }
    }
    return buffer_text(&out);
}

bool text_is_ascii(const void *text, size_t bytes) {
    const uint8_t *at = text;
    uint64_t all = 0;
    for (uint64_t word; bytes >= sizeof word; bytes -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        all |= word;
    }
    while (bytes--)
        all |= *at++;
    return !(all & 0x8080808080808080);
}

bool utf8_is_valid(const void *text, size_t bytes) {
    if (text_is_ascii(text, bytes))
        return true;
    for (const char *at = text, *end = at + bytes; at < end;) {
        char last[5] = {0}; /* the end of the text, with the NUL that stops `decode` */
        const char *next = end - at < 4 ? memcpy(last, at, (size_t)(end - at)) : at;
        uint32_t code;
        const size_t length = (uint8_t)*at < 0x80 ? 1 : decode(&code, next);
        if (length == 0)
            return false;
        at += length;
    }
    return true;
}

size_t utf8_length(const char *text) {
    size_t length = 0;
    for (; *text; text++)
        length += ((unsigned char)*text & 0xC0) != 0x80;
    return length;
}

size_t utf8_fitting_bytes(const char *text, size_t most_bytes) {
    size_t bytes = strnlen(text, most_bytes);
    while (bytes && (text[bytes] & 0xC0) == 0x80)
        bytes--;
    return bytes;
}

/* Closeness is the edit distance, where case is free and a swap of neighbours is one edit. */

enum {
    LONGEST_BYTES = 48
};

static bool alike(char left, char right) {
    return tolower((unsigned char)left) == tolower((unsigned char)right);
}

static size_t edit_distance(const char *left, size_t rows, const char *right, size_t columns) {
    size_t cost[LONGEST_BYTES + 1][LONGEST_BYTES + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t least = i + j;
            if (i && j) {
                least = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                least = MIN(least, cost[i - 1][j - 1] + !alike(left[i - 1], right[j - 1]));
            }
            if (i > 1 && j > 1 && alike(left[i - 1], right[j - 2]) &&
                alike(left[i - 2], right[j - 1]))
                least = MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(suggestion *s, const char *name) {
    const size_t typed_bytes = strlen(s->typed), name_bytes = strlen(name);
    if (typed_bytes > LONGEST_BYTES || name_bytes > LONGEST_BYTES)
        return;
    const size_t distance = edit_distance(s->typed, typed_bytes, name, name_bytes);
    const bool abbreviates = typed_bytes >= 3 && strncasecmp(s->typed, name, typed_bytes) == 0;
    const bool close = abbreviates || distance <= (MAX(typed_bytes, name_bytes) + 1) / 3;
    if (close && (!s->best || distance < s->distance)) {
        s->best = name;
        s->distance = distance;
    }
}
