/* The codes of a check, and the collecting of its findings. */
#include "inspect/check.h"

#include "base/stop.h"
#include "base/text.h"
#include "base/units.h"
#include "compact/plan/order/overlap.h"
#include "compact/work/work_context.h"
#include "lake/catalog/invariants.h"
#include "lake/inlined/inlined.h"
#include "lake/tables/layout.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>

enum {
    MOST_OF_A_CODE = 100
};

#define REPAIR "Run `dredge check --repair`."
#define RESTORE_CATALOG "Restore the catalog from a backup."
#define RESTORE_OR_DROP                                                                            \
    "Restore the file, or give up a data file's rows with `--repair --drop-lost-files`."
#define RESTORE_FILE "Restore the file from a backup."

static const struct {
    const char *code;
    enum {
        WARNING,
        ERROR
    } severity;
    bool repairable;
    const char *consequence, *remedy;
} codes[] = {
    {"corrupt-catalog", ERROR, false, "Any answer from the catalog may be wrong.", RESTORE_CATALOG},
    {"missing-primary-key", ERROR, false, "Two writers can commit under one id without noticing.",
     "Stop the writers, remove any duplicates, and add the key."},
    {"no-snapshot", ERROR, false, "The lake cannot be read or written.", RESTORE_CATALOG},
    {"bad-token", ERROR, false,
     "Listing the snapshots fails, and so can a writer's check for conflicts.",
     "Correct that row's changes_made in ducklake_snapshot_changes."},
    {"low-counter", ERROR, true, "Writers fail, or use an id twice.", REPAIR},
    {"null-totals", ERROR, true, "Readers and writers of format 1.0 fail on the statistics.",
     REPAIR},
    {"overlapping-versions", ERROR, false,
     "The lake can fail to attach, or show the wrong definition.",
     "Set the older row's end_snapshot to the begin_snapshot of the newer one."},
    {"table-without-schema", ERROR, false, "The lake can fail to attach.", RESTORE_CATALOG},
    {"table-without-columns", ERROR, false, "The lake can fail to attach.", RESTORE_CATALOG},
    {"table-without-totals", ERROR, false, "The next insert uses row ids again.",
     "Restore the table's statistics from a backup, or copy the table to a new one."},
    {"file-without-table", ERROR, false, "No query can reach the file's rows.", RESTORE_CATALOG},
    {"file-without-schema-version", ERROR, false,
     "Compaction can fail on the file, or lose its columns.",
     "Restore the table's rows in ducklake_schema_versions from a backup."},
    {"bad-partition-values", ERROR, false,
     "Filters can skip the file's rows, and merges can mix partitions.",
     "Correct its rows in ducklake_file_partition_value, or set its partition_id to NULL."},
    {"two-delete-files", ERROR, false,
     "Queries return the file's rows twice, deleted ones included.",
     "Keep the row of the delete file that holds all the positions, or restore a backup."},
    {"delete-without-file", ERROR, false,
     "A data file's entry may have been lost, and its rows with it.",
     "Restore the catalog from a backup, or delete the row if the file is rightly gone."},
    {"delete-out-of-range", ERROR, false,
     "Counts are wrong, and a row that was meant to go may remain.",
     "Correct or remove the delete, or restore the catalog from a backup."},
    {"repeated-delete", ERROR, true, "Counts are wrong, and deleted rows can come back.", REPAIR},
    {"missing-inlined-table", ERROR, false,
     "Reading the table fails, and its inlined rows are lost.",
     "Restore a backup, or delete its row in ducklake_inlined_data_tables if it was empty."},
    {"unlisted-inlined-rows", ERROR, false, "Queries do not see the rows.",
     "Run `dredge maintain`, which lists their table again."},
    {"bad-inlined-rows", ERROR, false, "Queries that read the rows fail, and they are not flushed.",
     "Correct the values in that table of the catalog, or delete the rows there."},
    {"missing-file", ERROR, false, "Queries that need the file fail.",
     "Restore the file, or give up a data file's rows with --repair --drop-lost-files."},
    {"unreadable-file", ERROR, false, "Queries that need the file may fail.",
     "Check the permissions and the storage, then check again."},
    {"wrong-size", ERROR, false, "The file was cut or replaced, and queries on it can fail.",
     RESTORE_OR_DROP},
    {"bad-footer", ERROR, false, "Queries that need the file fail.", RESTORE_OR_DROP},
    {"wrong-row-count", ERROR, false, "Counts and row ids are wrong.",
     "Restore the file, or correct its record_count if the file is the right one."},
    {"bad-deletes", ERROR, false, "Queries fail, or deleted rows come back.",
     "--repair removes inlined deletes that repeat a file's; otherwise restore the file."},
    {"bad-pages", ERROR, false, "Queries that read the damaged part fail.", RESTORE_OR_DROP},
    {"wrong-bounds", ERROR, false, "Filters skip rows that match.",
     "Set the wrong min_value and max_value to NULL in the catalog's statistics."},
    {"repeated-row-id", ERROR, false, "Rows may be doubled, and the change feed confuses them.",
     "Look for doubled rows, then copy the table to a new one."},
    {"queued-in-use", ERROR, true, "DuckLake's own cleanup would delete a file that is in use.",
     REPAIR},
    {"unknown-type", WARNING, false,
     "The table is backed up, but its values are neither compacted nor checked.",
     "Use a newer dredge, or correct column_type in ducklake_column."},
    {"hidden-by-buckets", WARNING, false,
     "DuckDB's = and IN on the bucketed column miss the rows of those files.",
     "Run `dredge maintain`, which moves the rows into buckets."},
    {"ownerless-rows", WARNING, true, "They take space and slow the catalog.", REPAIR},
    {"dead-inlined-rows", WARNING, false, "They take space and slow reads.",
     "Run `dredge maintain`."},
    {"registered-twice", WARNING, false,
     "DuckLake's own cleanup deletes the file when either entry expires.",
     "Maintain the lake with dredge only, or give each entry a copy of its own."},
    {"relative-data-path", WARNING, false,
     "A program in another working folder reads and writes other files.",
     "Set data_path in ducklake_metadata to the absolute path."},
    {"shared-data-path", WARNING, false,
     "Another lake's files look like orphans, and a sweep can delete them.",
     "Give each lake a data path of its own, and do not force a sweep until then."},
    {"missing-index", WARNING, true, "Each filtered query reads all of the file statistics.",
     REPAIR},
};

typedef struct collector {
    checker checker; /* first, so that each points at the other */
    arena *arena;
    pthread_mutex_t mutex;
    int64_t counts[COUNT_OF(codes)];
} collector;

static size_t find_code(const char *code) {
    size_t at = 0;
    while (at + 1 < COUNT_OF(codes) && !text_equal(codes[at].code, code))
        at++;
    assert(text_equal(codes[at].code, code));
    return at;
}

static void collect(checker *self, const char *code, const char *table, const char *path,
                    const char *message) {
    collector *c = (collector *)self;
    check_result *result = self->result;
    const size_t at = find_code(code);
    const bool is_error = codes[at].severity == ERROR;
    pthread_mutex_lock(&c->mutex);
    result->errors += is_error;
    result->warnings += !is_error;
    if (text_equal(code, "corrupt-catalog"))
        result->catalog_is_corrupt = true;
    if (path && text_equal(code, "missing-file"))
        hash_set_add(&result->missing_paths, hash_text(path));
    if (path && (text_equal(code, "wrong-size") || text_equal(code, "bad-footer") ||
                 text_equal(code, "bad-pages")))
        hash_set_add(&result->damaged_paths, hash_text(path));
    if (path && text_equal(code, "bad-deletes"))
        hash_set_add(&result->paths_with_bad_deletes, hash_text(path));
    if (c->counts[at]++ >= MOST_OF_A_CODE)
        result->omitted++;
    else
        LIST_ADD(c->arena, &result->findings,
                 (finding){.code = codes[at].code,
                           .is_error = is_error,
                           .table = arena_strdup(c->arena, table),
                           .path = arena_strdup(c->arena, path),
                           .message = arena_strdup(c->arena, message),
                           .consequence = codes[at].consequence,
                           .remedy = codes[at].remedy,
                           .repairable = codes[at].repairable});
    pthread_mutex_unlock(&c->mutex);
}

static void found_violation(void *context, const violation *v) {
    checker *c = context;
    c->found(c, v->code, v->table ? v->table->name : NULL, v->path, v->message);
}

static status check_catalog(checker *c, error *err) {
    if (c->lake->data_path_is_relative)
        c->found(c, "relative-data-path", NULL, lake_get_option(c->lake, NULL, "data_path"),
                 "the catalog records a relative data path");
    return lake_visit_violations(c->lake, found_violation, c, err);
}

static status check_buckets(checker *c, error *err) {
    SCRATCH(a);
    overlap_list tables;
    TRY(overlap_measure(&tables, a, c->lake, err));
    for (size_t i = 0; i < tables.count; i++)
        if (tables.items[i].hidden_files)
            c->found(c, "hidden-by-buckets",
                     lake_find_table(c->lake, tables.items[i].table_id)->name, NULL,
                     arena_printf(a, "its partitioning by buckets came after %s of its live files",
                                  format_count(a, tables.items[i].hidden_files)));
    return OK;
}

static int compare_texts(const char *left, const char *right) {
    return strcmp(left ? left : "", right ? right : "");
}

/* By code, errors first, whichever thread found them. */
static int compare_findings(const void *left, const void *right) {
    const finding *x = left, *y = right;
    if (x->code != y->code)
        return COMPARE(find_code(x->code), find_code(y->code));
    int order = compare_texts(x->table, y->table);
    if (order == 0)
        order = compare_texts(x->path, y->path);
    return order ? order : compare_texts(x->message, y->message);
}

status inspect_check(check_result *out, arena *a, lake *l, const check_settings *settings,
                     observer *o, error *err) {
    /* An arena of their own, as other threads add findings while the lake's arena is in use. */
    arena *memory = NEW(a, arena);
    arena_adopt(a, memory);
    *out = (check_result){.missing_paths = {.arena = memory},
                          .damaged_paths = {.arena = memory},
                          .paths_with_bad_deletes = {.arena = memory}};
    collector c = {.checker = {l, settings, o, out, collect},
                   .arena = memory,
                   .mutex = PTHREAD_MUTEX_INITIALIZER};
    TRY(check_catalog(&c.checker, err));
    if (!out->catalog_is_corrupt) {
        TRY(check_inlined(&c.checker, err));
        TRY(check_buckets(&c.checker, err));
    }
    if (settings->listing && !out->catalog_is_corrupt)
        TRY(check_objects(&c.checker, err));
    LIST_SORT(&out->findings, compare_findings);
    return OK;
}

/* Decodes the inlined rows, as a flush would. */

/* NULL for a table whose types are unknown or damaged, which the catalog's check reports. */
static status find_columns(const column **out, arena *a, lake *l, const lake_table *table,
                           const inlined_table *inlined, error *err) {
    table_layout *layout;
    int64_t snapshot;
    TRY(lake_inlined_snapshot(&snapshot, l, inlined, err));
    status result = lake_read_layout(&layout, a, l, table, err);
    if (result == OK)
        result = layout_columns(out, layout, layout_era_at(layout, snapshot), err);
    if (result != CORRUPT && result != UNSUPPORTED)
        return result;
    *out = NULL;
    return OK;
}

static status decode_page(checker *c, work_context *w, inlined_page *page, error *err) {
    SCRATCH(loan);
    sql *duckdb;
    TRY(stop_check(err));
    TRY(work_engine(&duckdb, loan, w, false, err));
    TRY(lake_load_inlined(&duckdb, c->lake, page, err));
    return sql_exec(duckdb, "DROP TABLE dredge_rows", SQL_NO_ARGS, err);
}

static status check_table(checker *c, work_context *w, const inlined_table *inlined, error *err) {
    SCRATCH(a);
    const lake_table *table = lake_find_table(c->lake, inlined->table_id);
    inlined_page page = {.table = inlined, .newest_snapshot = INT64_MAX, .skips_unreadable = true};
    if (table)
        TRY(find_columns(&page.columns, a, c->lake, table, inlined, err));
    if (!page.columns)
        return OK;
    status result = OK;
    while (result == OK && page.first_row_id != NONE)
        result = decode_page(c, w, &page, err);
    if (result == CORRUPT)
        c->found(c, "bad-inlined-rows", table->name, NULL, err->message);
    else if (page.unreadable.count)
        c->found(c, "bad-inlined-rows", table->name, NULL, unreadable_rows_text(a, &page));
    /* CONFLICT: maintenance has dropped it meanwhile. */
    return result == CORRUPT || result == CONFLICT ? OK : result;
}

status check_inlined(checker *c, error *err) {
    SCRATCH(a);
    inlined_list inlined;
    TRY(lake_list_inlined(&inlined, a, c->lake, err));
    work_context w = {.scratch = c->lake->scratch,
                      .observer = c->observer,
                      .threads = 1,
                      .memory_bytes = c->settings->memory_bytes};
    work_context_open(&w, a);
    for (size_t i = 0; i < inlined.count; i++)
        if (inlined.items[i].schema_version != NONE && inlined.items[i].rows)
            TRY(check_table(c, &w, &inlined.items[i], err));
    return OK;
}
