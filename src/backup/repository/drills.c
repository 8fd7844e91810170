/* Writes and reads drills/<id>.json. */
#include "backup/repository/drills.h"

#include "backup/repository/layout.h"
#include "base/clock.h"
#include "base/text.h"

#include <string.h>

enum {
    MOST_READ_DRILLS = 100 /* in search of one lake's, where a copy shares the repository */
};

status repository_log_drill(repository *r, const backup_manifest *backup, bool passed, error *err) {
    SCRATCH(a);
    return sealed_write(r, arena_printf(a, "%sdrills/%s.json", r->path, backup_id_new(a, NULL)),
                        json_pack("{sisssssosb}", "format", REPOSITORY_FORMAT, "ended_at",
                                  time_format_iso(a, clock_now_us()), "backup", backup->id,
                                  "data_path", json_text(backup->data_path), "passed", passed),
                        err);
}

typedef struct drill_listing {
    arena *arena;
    LIST(store_object) files;
} drill_listing;

static status note_file(void *context, const store_object *object, error *err) {
    (void)err;
    drill_listing *listing = context;
    store_object file = *object;
    file.path = arena_strdup(listing->arena, object->path);
    LIST_ADD(listing->arena, &listing->files, file);
    return OK;
}

static int compare_newest_first(const void *left, const void *right) {
    return strcmp(((const store_object *)right)->path, ((const store_object *)left)->path);
}

static const char *text_of(const json_t *record, const char *key) {
    return json_string_value(json_object_get(record, key));
}

status repository_last_drill(drill_record *out, arena *a, repository *r, const char *data_path,
                             error *err) {
    *out = (drill_record){.ended_us = NONE};
    SCRATCH(work);
    drill_listing listing = {.arena = work};
    TRY(repository_list(r, "drills/", note_file, &listing, err));
    LIST_SORT(&listing.files, compare_newest_first);
    for (size_t i = 0; i < MIN(listing.files.count, (size_t)MOST_READ_DRILLS); i++) {
        json_t *record;
        const status read = sealed_read(&record, work, r, &listing.files.items[i], err);
        if (read == CORRUPT || read == NOT_FOUND)
            continue;
        TRY(read);
        const char *ended_at = text_of(record, "ended_at");
        int64_t ended_us;
        if (!text_equal(text_of(record, "data_path"), data_path) || !ended_at ||
            !time_parse(&ended_us, ended_at))
            continue;
        *out = (drill_record){ended_us, arena_strdup(a, text_of(record, "backup")),
                              json_is_true(json_object_get(record, "passed"))};
        break;
    }
    return OK;
}
