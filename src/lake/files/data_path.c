/* Looks for evidence that a folder is the one that the lake's writers use: the lake's marker, one
 * of its files, or, while it has none, the catalog's file and the tables' folders. */
#include "lake/files/data_path.h"

#include "base/text.h"

#include <string.h>

enum {
    FILES_TO_TRY = 40
};

const char *lake_marker_path(arena *a, const lake *l) {
    return arena_printf(a, "%s" LAKE_MARKER_PREFIX "%s", l->data_path, l->mark);
}

bool lake_path_floats(const lake *l, const char *path) {
    return *path != '/' && store_traits_of(path)->mounted && !text_starts_with(path, "file:/") &&
           !text_starts_with(path, l->data_path);
}

typedef struct evidence {
    const char *found, *missing; /* one file of each kind, or NULL */
} evidence;

static status try_file(evidence *e, lake *l, const char *path, error *err) {
    const status looked = store_stat(&(store_object){0}, l->store, path, err);
    *(looked == OK ? &e->found : &e->missing) = path;
    return looked == NOT_FOUND ? OK : looked;
}

/* Tries a few of the files that the catalog records below `folder`, the live ones first. */
static status try_files(evidence *e, arena *a, lake *l, const char *folder, bool with_history,
                        error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->origin,
                  "SELECT table_id, end_snapshot IS NULL, max(path), min(path)"
                  " FROM ducklake_data_file WHERE path_is_relative GROUP BY 1, 2 ORDER BY 2 DESC",
                  SQL_NO_ARGS, err));
    for (int tried = 0; !e->found && tried < FILES_TO_TRY && rows_next(rows);) {
        const lake_table *table = lake_find_table(l, rows_int(rows, 0));
        for (int column = 2; column < 4 && (with_history || rows_bool(rows, 1)); column++) {
            const char *path = lake_file_path(a, table, rows_text(rows, column), true);
            if (e->found || !path || !text_starts_with(path, folder))
                continue;
            TRY(try_file(e, l, path, err));
            tried++;
        }
    }
    return OK;
}

/* A writer makes a table's folder even for rows that it inlines. Sets `missing` if some tables
 * have only such rows, and none of their folders is here. */
static status try_folders(evidence *e, arena *a, lake *l, const char *folder, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->origin,
                  "SELECT table_id FROM ducklake_table_stats"
                  " EXCEPT SELECT table_id FROM ducklake_data_file",
                  SQL_NO_ARGS, err));
    while (rows_next(rows)) {
        const lake_table *table = lake_find_table(l, rows_int(rows, 0));
        if (!table || !table->folder || !text_starts_with(table->folder, folder))
            continue;
        uint64_t identity;
        bool exists;
        TRY(store_identify(&identity, &exists, l->store, table->folder, err));
        e->missing = exists ? NULL : table->folder;
        if (exists)
            break;
    }
    return OK;
}

/* The folder of the catalog's file, or NULL for a server. */
static status find_home(const char **home, bool *is_here, arena *a, lake *l, error *err) {
    *home = NULL;
    *is_here = false;
    if (!l->catalog_file)
        return OK;
    const char *here, *catalog;
    TRY(store_resolve(&here, a, l->store, "./", err));
    TRY(store_resolve(&catalog, a, l->store, l->catalog_file, err));
    *home = path_folder(a, catalog);
    *is_here = text_equal(*home, here);
    return OK;
}

/* A lake that was copied with its files has the same evidence in both places. */
static status refuse_duplicate(arena *a, lake *l, const char *path, const char *duplicate,
                               error *err) {
    store_object ours, theirs;
    TRY(store_stat(&ours, l->store, path, err));
    const status looked = store_stat(&theirs, l->store, duplicate, err);
    if (looked != OK || ours.identity == theirs.identity)
        return looked == NOT_FOUND ? OK : looked;
    return fail(err, NOT_FOUND,
                "the lake has a relative path, and its files are both in %s and in %s; run dredge "
                "in the catalog's folder, or give --data-path",
                path_folder(a, path), path_folder(a, duplicate));
}

/* `folder` is how the lake spells the path that the catalog records as `recorded`. */
static status anchor(arena *a, lake *l, const char *folder, const char *recorded, error *err) {
    const bool is_data_path = folder == l->data_path;
    evidence marker = {0}, files = {0};
    if (is_data_path)
        TRY(try_file(&marker, l, lake_marker_path(a, l), err));
    if (!marker.found)
        TRY(try_files(&files, a, l, folder, true, err));
    const char *found = marker.found ? marker.found : files.found, *home;
    bool at_home;
    TRY(find_home(&home, &at_home, a, l, err));
    if (found && home && !at_home)
        return refuse_duplicate(
            a, l, found, arena_printf(a, "%s%s/%s", home, recorded, found + strlen(folder)), err);
    if (!found && at_home && !files.missing)
        TRY(try_folders(&files, a, l, folder, err));
    if (found || (at_home && !files.missing))
        return OK;
    const bool try_home = home && !at_home;
    return fail(err, NOT_FOUND,
                "the path %s is relative, and no file of this lake shows that it means %s; run "
                "dredge in the folder that the writers use%s%s%s",
                recorded, is_data_path ? folder : "one below the working folder",
                try_home ? ", which may be " : "", try_home ? home : "",
                is_data_path ? ", or give --data-path" : "");
}

/* Remembers a success, since every task asks. */
static status anchor_once(lake *l, const char *folder, const char *recorded, error *err) {
    for (size_t i = 0; i < l->anchored.count; i++)
        if (text_equal(l->anchored.items[i], folder))
            return OK;
    arena a = {0};
    const status result = anchor(&a, l, folder, recorded, err);
    arena_free(&a);
    if (result == OK)
        LIST_ADD(l->arena, &l->anchored, folder);
    return result;
}

status lake_require_anchor(lake *l, const lake_table *table, error *err) {
    if (l->data_path_is_relative && !l->managed)
        TRY(anchor_once(l, l->data_path, lake_get_option(l, NULL, "data_path"), err));
    if (table && table->folder && lake_path_floats(l, table->folder))
        TRY(anchor_once(l, table->folder, table->folder, err));
    return OK;
}

status lake_confirm_data_path(lake *l, error *err) {
    TRY(lake_require_anchor(l, NULL, err));
    SCRATCH(a);
    evidence live = {0};
    TRY(try_files(&live, a, l, l->data_path, false, err));
    if (!live.found && live.missing)
        return fail(err, NOT_FOUND,
                    "the lake's files are not in %s, such as %s; check the working folder, the "
                    "mount and --data-path",
                    l->data_path, live.missing);
    return OK;
}
