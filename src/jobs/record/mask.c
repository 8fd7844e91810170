/* Replaces secrets in text that may arrive in pieces, and in rendered notebooks. */
#include "jobs/record/mask.h"

#include "base/crypto.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_SECRET_BYTES = 4
};

void mask_add(mask *m, const char *secret) {
    secret = text_trim(m->arena, secret ? secret : "");
    if (strlen(secret) < LEAST_SECRET_BYTES)
        return;
    LIST_ADD(m->arena, &m->secrets, secret);
    m->is_first_byte[(uint8_t)*secret] = true;
}

/* The length of the longest secret that `data` starts with, or may if more follows. */
static size_t longest_match(const mask *m, const char *data, size_t bytes, bool more_follows) {
    size_t longest = 0;
    for (size_t i = 0; m->is_first_byte[(uint8_t)*data] && i < m->secrets.count; i++) {
        const size_t length = strlen(m->secrets.items[i]);
        if ((length <= bytes || more_follows) &&
            memcmp(data, m->secrets.items[i], MIN(length, bytes)) == 0)
            longest = MAX(longest, length);
    }
    return longest;
}

size_t mask_copy(buffer *out, const mask *m, const char *data, size_t bytes, bool more_follows) {
    size_t copied = 0, at = 0;
    while (at < bytes) {
        const size_t length = longest_match(m, data + at, bytes - at, more_follows);
        if (length > bytes - at)
            break;
        if (length) {
            buffer_append(out, data + copied, at - copied);
            buffer_add(out, "***");
            copied = at + length;
        }
        at += MAX(length, 1);
    }
    buffer_append(out, data + copied, at - copied);
    return at;
}

const char *mask_text(arena *a, const mask *m, const char *text) {
    if (!text)
        return NULL;
    buffer out = {.arena = a};
    mask_copy(&out, m, text, strlen(text), false);
    return buffer_text(&out);
}

const char *mask_cut_text(arena *a, const mask *m, const char *text, const char *cut_mark) {
    if (!text_ends_with(text, cut_mark))
        return mask_text(a, m, text);
    buffer out = {.arena = a};
    mask_copy(&out, m, text, strlen(text) - strlen(cut_mark), true);
    buffer_add(&out, cut_mark);
    return buffer_text(&out);
}

/* Masks a rendered notebook. It holds text as HTML inside JSON inside HTML, to any depth, and also
 * in URLs and base64. So the page and the secrets are both brought to their plainest form, and a
 * match there is starred out where it came from. The page keeps its length and its structure. */

enum {
    MOST_ESCAPE_BYTES = 10, /* "&#x10FFFF;" */
    MOST_TAG_BYTES = 100,
    LEAST_BASE64_BYTES = 8,
    MOST_BASE64_LEVELS = 2,
    HIGH_SURROGATE = 0xD800,
    LOW_SURROGATE = 0xDC00,
    LAST_CHARACTER = 0x10FFFF,
};

/* Text with its escapes undone. Byte i came from the source's bytes from starts[i] on. */
typedef struct plain_text {
    char *data;
    uint32_t *starts;
    size_t bytes;
} plain_text;

/* An escape at the end of a text; `bytes` is 0 if there is none. */
typedef struct escape {
    size_t bytes;
    long value; /* a character; or a byte, which is marked by a negative sign */
} escape;

static bool ends_with(const plain_text *t, const char *suffix) {
    const size_t bytes = strlen(suffix);
    return t->bytes >= bytes && memcmp(t->data + t->bytes - bytes, suffix, bytes) == 0;
}

/* The value of the `digits` hex digits that end `skipped` bytes before the end and follow `lead`;
 * or -1. */
static long hex_after(const plain_text *t, const char *lead, size_t digits, size_t skipped) {
    const size_t lead_bytes = strlen(lead);
    if (t->bytes < skipped + digits + lead_bytes)
        return -1;
    const char *start = t->data + t->bytes - skipped - digits;
    if (start[-1] != lead[lead_bytes - 1] || memcmp(start - lead_bytes, lead, lead_bytes) != 0)
        return -1;
    char number[MOST_ESCAPE_BYTES] = {0};
    memcpy(number, start, digits);
    return strspn(number, "0123456789abcdefABCDEF") == digits ? strtol(number, NULL, 16) : -1;
}

static escape final_entity(const plain_text *t) {
    static const struct {
        const char *name;
        char value;
    } names[] = {{"&amp;", '&'}, {"&lt;", '<'}, {"&gt;", '>'}, {"&quot;", '"'}, {"&apos;", '\''}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (ends_with(t, names[i].name))
            return (escape){strlen(names[i].name), names[i].value};
    for (size_t bytes = strlen("&#0;"); bytes <= MIN(t->bytes, MOST_ESCAPE_BYTES); bytes++) {
        const char *start = t->data + t->bytes - bytes;
        if (start[0] != '&' || start[1] != '#')
            continue;
        const bool hex = start[2] == 'x' || start[2] == 'X';
        char *end; /* the final semicolon stops it */
        const long value = strtol(start + 2 + hex, &end, hex ? 16 : 10);
        if (end == start + bytes - 1 && value > 0 && value <= LAST_CHARACTER)
            return (escape){bytes, value};
    }
    return (escape){0};
}

/* A high surrogate waits for its low one. */
static escape final_unicode(const plain_text *t) {
    const size_t bytes = strlen("\\u0000");
    const long last = hex_after(t, "\\u", 4, 0);
    if (last < 0 || (last & ~0x3FF) == HIGH_SURROGATE)
        return (escape){0};
    if ((last & ~0x3FF) != LOW_SURROGATE)
        return (escape){bytes, last};
    size_t low_bytes = bytes; /* with the backslashes of further layers */
    while (low_bytes < t->bytes && t->data[t->bytes - low_bytes - 1] == '\\')
        low_bytes++;
    const long high = hex_after(t, "\\u", 4, low_bytes);
    if ((high & ~0x3FF) != HIGH_SURROGATE)
        return (escape){0};
    return (escape){bytes + low_bytes, 0x10000 + ((high & 0x3FF) << 10) + (last & 0x3FF)};
}

static escape final_escape(const plain_text *t) {
    if (t->bytes && t->data[t->bytes - 1] == ';')
        return final_entity(t);
    long byte = hex_after(t, "%", 2, 0);
    if (byte >= 0)
        return (escape){strlen("%00"), -byte};
    byte = hex_after(t, "\\x", 2, 0);
    return byte >= 0 ? (escape){strlen("\\x00"), -byte} : final_unicode(t);
}

static void push(plain_text *t, long byte, uint32_t start) {
    t->data[t->bytes] = (char)byte;
    t->starts[t->bytes++] = start;
}

/* No character is longer in UTF-8 than its escape. */
static void replace_escape(plain_text *t, escape found) {
    t->bytes -= found.bytes;
    const uint32_t start = t->starts[t->bytes];
    if (found.value < 0x80) {
        push(t, labs(found.value), start);
        return;
    }
    int following = 1 + (found.value >= 0x800) + (found.value >= 0x10000);
    push(t, ((0xFF80 >> following) & 0xFF) | (found.value >> (6 * following)), start);
    while (following-- > 0)
        push(t, 0x80 | ((found.value >> (6 * following)) & 0x3F), start);
}

/* Highlighting splits a word with <span> and </span>. */
static void drop_final_span(plain_text *t) {
    const size_t window = MIN(t->bytes, MOST_TAG_BYTES);
    const char *tag = text_find_last(t->data + t->bytes - window, '<', window);
    if (!tag)
        return;
    const size_t start = (size_t)(tag - t->data);
    if (ends_with(t, "</span>") ||
        (t->bytes - start > strlen("<span") && memcmp(tag, "<span", strlen("<span")) == 0))
        t->bytes = start;
}

/* Each layer doubles the backslashes, so none counts: they join the byte after them. A line break
 * then reads as the "n" of its escape. */
static void drop_backslashes(plain_text *t, uint32_t source_bytes) {
    const size_t bytes = t->bytes;
    t->starts[bytes] = source_bytes;
    t->bytes = 0;
    size_t first = 0;
    for (size_t at = 0; at < bytes; at++) {
        static const char controls[] = "\n\r\t", letters[] = "nrt";
        if (t->data[at] == '\\')
            continue;
        const char *control = t->data[at] ? strchr(controls, t->data[at]) : NULL;
        push(t, control ? letters[control - controls] : t->data[at], t->starts[first]);
        first = at + 1;
    }
    t->starts[t->bytes] = t->starts[first];
}

static plain_text unescape(arena *a, const char *data, size_t bytes, bool without_spans) {
    plain_text t = {NEW_ARRAY(a, char, bytes + 1), NEW_ARRAY(a, uint32_t, bytes + 1), 0};
    for (size_t at = 0; at < bytes; at++) {
        push(&t, data[at], (uint32_t)at);
        for (escape found; (found = final_escape(&t)).bytes;)
            replace_escape(&t, found);
        if (without_spans && t.data[t.bytes - 1] == '>')
            drop_final_span(&t);
    }
    drop_backslashes(&t, (uint32_t)bytes);
    return t;
}

static void star_escaped(char *data, size_t bytes, const mask *m, bool without_spans) {
    SCRATCH(a);
    const plain_text text = unescape(a, data, bytes, without_spans);
    for (size_t i = 0; i < m->secrets.count; i++) {
        const char *given = m->secrets.items[i], *found;
        const plain_text secret = unescape(a, given, strlen(given), without_spans);
        for (size_t end = 0; secret.bytes && (found = memmem(text.data + end, text.bytes - end,
                                                             secret.data, secret.bytes));) {
            const size_t at = (size_t)(found - text.data);
            end = at + secret.bytes;
            memset(data + text.starts[at], '*', text.starts[end] - text.starts[at]);
        }
    }
}

/* For a secret whose start passes for the end of an escape, as after "100%". */
static void star_literal(char *data, size_t bytes, const mask *m) {
    for (size_t i = 0; i < m->secrets.count; i++) {
        const char *secret = m->secrets.items[i];
        const size_t length = strlen(secret);
        for (char *at = data; (at = memmem(at, bytes - (size_t)(at - data), secret, length));
             at += length)
            memset(at, '*', length);
    }
}

static void star_all(char *data, size_t bytes, const mask *m, int levels);

/* A run may begin with the end of an escape, so each of its four alignments is tried. */
static void star_base64(char *run, size_t run_bytes, const mask *m, int levels) {
    for (size_t shift = 0; shift < 4; shift++) {
        SCRATCH(a);
        const size_t length = (run_bytes - shift) / 4 * 4;
        size_t bytes;
        char *content = (char *)base64_decode(a, &bytes, arena_strndup(a, run + shift, length));
        if (!content)
            continue;
        const char *before = memcpy(arena_alloc(a, bytes + 1, 1), content, bytes);
        star_all(content, bytes, m, levels);
        if (memcmp(before, content, bytes) != 0) {
            const char *encoded = base64_encode(a, content, bytes);
            memcpy(run + shift, encoded, strnlen(encoded, length));
        }
    }
}

static void star_all(char *data, size_t bytes, const mask *m, int levels) {
    star_escaped(data, bytes, m, false);
    if (memmem(data, bytes, "span", strlen("span")))
        star_escaped(data, bytes, m, true);
    star_literal(data, bytes, m);
    for (size_t start = 0, end; levels > 0 && start < bytes; start = MAX(end, start + 1)) {
        end = start;
        while (end < bytes &&
               (isalnum((unsigned char)data[end]) || data[end] == '+' || data[end] == '/'))
            end++;
        while (end < bytes && data[end] == '=')
            end++;
        if (end - start >= LEAST_BASE64_BYTES)
            star_base64(data + start, end - start, m, levels - 1);
    }
}

const char *mask_page(arena *a, const mask *m, const char *page) {
    if (!m->secrets.count)
        return page;
    char *masked = arena_strdup(a, page);
    star_all(masked, strlen(masked), m, MOST_BASE64_LEVELS);
    return masked;
}
