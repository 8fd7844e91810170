/* Looks for evidence that the data path is the one that the lake's writers use. */
#include "lake/whereabouts.h"

#include "base/text.h"

#include <unistd.h>

enum {
    FILES_TO_TRY = 20
};

/* A lake without files is known to be here by its folder, or by its catalog being here too. */
static status confirm_empty(lake *l, arena *a, error *err) {
    if (!l->data_path_is_relative || access(l->data_path, F_OK) == 0)
        return OK;
    const char *catalog = l->catalog_file, *here;
    if (catalog && *catalog != '/' && !text_starts_with(catalog, "../"))
        return OK;
    TRY(store_resolve(&here, a, l->store, "./", err));
    if (catalog)
        TRY(store_resolve(&catalog, a, l->store, catalog, err));
    if (catalog && text_equal(path_folder(a, catalog), here))
        return OK;
    return fail(err, NOT_FOUND,
                "the lake's data path is relative, and %s does not exist; run dredge in the folder "
                "that the writers use, or give --data-path",
                l->data_path);
}

static status confirm(lake *l, arena *a, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->origin,
                  "SELECT table_id, max(path) FROM ducklake_data_file"
                  " WHERE end_snapshot IS NULL AND path_is_relative GROUP BY table_id LIMIT ?",
                  SQL_ARGS(sql_int(FILES_TO_TRY)), err));
    const char *missing = NULL;
    while (rows_next(rows)) {
        const char *path =
            lake_file_path(a, lake_find_table(l, rows_int(rows, 0)), rows_text(rows, 1), true);
        store_object found;
        const status looked = path ? store_stat(&found, l->store, path, err) : NOT_FOUND;
        if (looked != NOT_FOUND)
            return looked;
        missing = path ? path : missing;
    }
    if (!missing)
        return confirm_empty(l, a, err);
    return fail(err, NOT_FOUND,
                "the lake's files are not in %s, such as %s; check the working folder, the mount "
                "and --data-path",
                l->data_path, missing);
}

status lake_confirm_data_path(lake *l, error *err) {
    arena a = {0};
    const status result = confirm(l, &a, err);
    arena_free(&a);
    return result;
}
