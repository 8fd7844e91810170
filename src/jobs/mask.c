/* Replaces secrets in text, also in text that arrives in pieces. */
#include "jobs/mask.h"

#include "base/text.h"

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
