/* Names from a catalog or a disk can hold any bytes. These make them safe to show. */
#ifndef DREDGE_BASE_UTF8_H
#define DREDGE_BASE_UTF8_H

#include "base/arena.h"

/* Puts U+FFFD for each byte that is not part of well-formed UTF-8. */
const char *utf8_repair(arena *a, const char *text);
/* Spells such bytes, control characters and direction overrides as \xNN. */
const char *utf8_printable(arena *a, const char *text);
size_t utf8_length(const char *text); /* in characters */
/* The length of the longest start of `text` that fits and splits no character. */
size_t utf8_fitting_bytes(const char *text, size_t most_bytes);

#endif
