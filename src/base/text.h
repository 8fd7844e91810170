/* Questions about strings: their paths, their UTF-8, and which known word is close. None touches
 * a file. */
#ifndef DREDGE_BASE_TEXT_H
#define DREDGE_BASE_TEXT_H

#include "base/arena.h"

#include <stddef.h>

bool text_equal(const char *left, const char *right); /* NULL equals only NULL */
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
const char *text_find_last(const char *text, char wanted, size_t bytes); /* or NULL */
/* As strcmp, but runs of digits are compared as numbers: "1.9" comes before "1.10". */
int text_compare_versions(const char *left, const char *right);
char *text_trim(arena *a, const char *text);
/* Decodes %XX escapes and leaves everything else as it is. */
char *text_percent_decode(arena *a, const char *text);

const char *path_name(const char *path);       /* what follows the last slash */
char *path_folder(arena *a, const char *path); /* up to and with the last slash, or "" */

/* Names from a catalog or a disk can hold any bytes. These make them safe to show. */

/* Puts U+FFFD for each byte that is not part of well-formed UTF-8. */
const char *utf8_repair(arena *a, const char *text);
/* Spells such bytes, control characters and direction overrides as \xNN. */
const char *utf8_printable(arena *a, const char *text);
bool text_is_ascii(const void *text, size_t bytes);
bool utf8_is_valid(const void *text, size_t bytes); /* it may hold NULs */
size_t utf8_length(const char *text);               /* in characters */
/* The length of the longest start of `text` that fits and splits no character. */
size_t utf8_fitting_bytes(const char *text, size_t most_bytes);

/* "Did you mean": `suggestion s = {.typed = word}`, then offer each name that would be right. */

typedef struct suggestion {
    const char *typed;
    const char *best; /* NULL while no name is close */
    size_t distance;
} suggestion;

void suggestion_offer(suggestion *s, const char *name); /* borrows the name */

#endif
