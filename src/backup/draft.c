/* Shows a backup's objects under the paths that they had. */
#include "backup/draft.h"

#include "backup/backed_up.h"
#include "backup/repository/layout.h"
#include "base/crypto.h"
#include "base/text.h"
#include "lake/catalog/transfer.h"

typedef struct draft {
    store_contents contents;
    repository *repository;
    const backup_manifest *backup;
    coverage files;
} draft;

static status find_copy(const covered_file **out, const draft *d, const char *path, error *err) {
    *out = coverage_find_file(&d->files, path);
    return *out ? OK : fail(err, NOT_FOUND, "backup %s lacks %s", d->backup->id, path);
}

static status measure(void *context, int64_t *bytes, const char *path, error *err) {
    const covered_file *copy;
    TRY(find_copy(&copy, context, path, err));
    *bytes = copy->bytes;
    return OK;
}

static status fetch(void *context, arena *a, store_file *file, error *err) {
    const draft *d = context;
    const covered_file *copy;
    TRY(find_copy(&copy, d, file->path, err));
    const char *sha256 = hex_encode(a, copy->sha256, sizeof copy->sha256);
    content object = {.path = repository_object_path(a, d->repository, sha256),
                      .bytes = copy->bytes};
    TRY(content_read(d->repository->config.store, a, &object, 1, err));
    if (object.outcome != OK || !text_equal(object.sha256, sha256))
        return fail(err, CORRUPT, "%s, the backup of %s, is missing, cut or altered", object.path,
                    file->path);
    file->local = object.local;
    return OK;
}

static status list(void *context, const char *folder, store_visitor visit, void *visitor,
                   error *err) {
    const draft *d = context;
    SCRATCH(a);
    SCRATCH(row);
    object_reader *objects;
    TRY(repository_read_objects(&objects, a, d->repository, d->backup, err));
    for (backup_object o; object_reader_next(&o, objects); arena_free(row)) {
        const char *path = arena_printf(row, "%s%s", o.outside ? "" : d->backup->data_path, o.path);
        if (text_starts_with(path, folder))
            TRY(visit(visitor, &(store_object){path, o.bytes, 0, hash_text(path)}, err));
    }
    return OK;
}

status backup_open_draft(lake **out, arena *a, repository *r, const backup_manifest *backup,
                         error *err) {
    sql *db;
    TRY(repository_open_catalog(&db, a, r, backup, err));
    TRY(lake_open_copy(out, a, db, &(lake_config){.data_path = backup->data_path}, err));
    lake *l = *out;
    draft *d = NEW(a, draft);
    *d = (draft){{d, measure, fetch, list}, r, backup, {.lake = l}};
    l->store = store_open(a, &(store_config){.scratch = l->scratch, .contents = &d->contents});
    l->data_path = l->data_path_as_given = backup->data_path; /* wherever that leads here */
    TRY(lake_load_tables(l, err));
    return backup_read_coverage(&d->files, a, r, backup->id, err);
}
