/* Keeps the secrets that dredge knows out of what a run shows and stores. */
#ifndef DREDGE_JOBS_RECORD_MASK_H
#define DREDGE_JOBS_RECORD_MASK_H

#include "base/buffer.h"

typedef struct mask {
    arena *arena;
    text_list secrets;
    bool is_first_byte[UINT8_MAX + 1];
} mask;

/* NULL is ignored, and so is a secret of under four bytes, which would show by its gaps. */
void mask_add(mask *m, const char *secret);
/* Appends `data` to `out` with *** for each secret, and returns how many bytes it took. While
 * `more_follows`, it leaves an end that may be the start of a secret. */
size_t mask_copy(buffer *out, const mask *m, const char *data, size_t bytes, bool more_follows);
const char *mask_text(arena *a, const mask *m, const char *text); /* NULL stays NULL */
/* For a text that ends in `cut_mark` if it was shortened, perhaps in the middle of a secret. */
const char *mask_cut_text(arena *a, const mask *m, const char *text, const char *cut_mark);
/* For an HTML page, where a secret may be escaped in several layers, split by highlighting, or
 * inside base64. The page must be shorter than 4 GiB. */
const char *mask_page(arena *a, const mask *m, const char *page);

#endif
