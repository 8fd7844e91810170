/* Keeps only what a listing says of the wanted files, so memory does not grow with the folder. */
#include "maintain/listed_files.h"

#include "base/text.h"

#include <string.h>

void listed_files_want(listed_files *s, const lake_place *place) {
    if (!place->inside || !place->identified)
        return;
    LIST_ADD(s->arena, &s->files, (listed_file){(int64_t)place->identity, NONE, 0});
    if (!s->folder) {
        s->folder = path_folder(s->arena, place->path);
        s->root_bytes = strlen(place->path) - strlen(place->inside);
    }
    while (!text_starts_with(place->inside, s->folder + s->root_bytes)) {
        s->folder[strlen(s->folder) - 1] = '\0';
        s->folder[path_name(s->folder) - s->folder] = '\0';
    }
}

listed_file *listed_files_find(const listed_files *s, uint64_t identity) {
    const int64_t key = (int64_t)identity;
    const size_t at = LIST_LOWER_BOUND(&s->files, &key, compare_int64);
    return at < s->files.count && s->files.items[at].identity == key ? &s->files.items[at] : NULL;
}

static status note_object(void *context, const store_object *object, error *err) {
    (void)err;
    listed_file *file = listed_files_find(context, object->identity);
    if (file) {
        file->bytes = object->bytes;
        file->modified_us = object->modified_us;
    }
    return OK;
}

status listed_files_read(listed_files *s, store *where, error *err) {
    LIST_SORT(&s->files, compare_int64);
    const status listed = s->folder ? store_list(where, s->folder, note_object, s, err) : OK;
    return listed == NOT_FOUND ? OK : listed;
}
