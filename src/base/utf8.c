/* Well-formed UTF-8 has no overlong forms, no surrogates and nothing above U+10FFFF. */
#include "base/utf8.h"

#include "base/buffer.h"

#include <string.h>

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
           (code >= 0x2066 && code <= 0x2069);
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
