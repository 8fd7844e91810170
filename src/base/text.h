/* Small questions about strings and paths. None touches a file. */
#ifndef DREDGE_BASE_TEXT_H
#define DREDGE_BASE_TEXT_H

#include "base/arena.h"

bool text_equal(const char *left, const char *right); /* NULL equals only NULL */
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
char *text_trim(arena *a, const char *text);
/* Decodes %XX escapes and leaves everything else as it is. */
char *text_percent_decode(arena *a, const char *text);

const char *path_name(const char *path);       /* what follows the last slash */
char *path_folder(arena *a, const char *path); /* up to and with the last slash, or "" */

#endif
