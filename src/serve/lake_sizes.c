#include "serve/lake_sizes.h"

#include "base/json.h"
#include "base/scratch.h"
#include "base/text.h"
#include "base/units.h"
#include "os/disk.h"
#include "project/settings.h"
#include "serve/child.h"
#include "sql/address.h"
#include "sql/traits.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FRESH_US (5 * MINUTE_US)
#define RETRY_US (30 * SECOND_US)
#define PATIENCE_US (2 * MINUTE_US)
#define MOST_COPIED_BYTES (INT64_C(256) << 20)

lake_sizes *lake_sizes_open(arena *a, const project *p, const char *program) {
    lake_sizes *g = NEW(a, lake_sizes);
    *g = (lake_sizes){.project = p, .program = program};
    for (size_t i = 0; p->lakes && i < p->lakes->entries.count; i++)
        LIST_ADD(
            a, &g->lakes,
            (lake_reading){.name = p->lakes->entries.items[i].key->text, .totals = UNKNOWN_TOTALS});
    arena_adopt(a, &g->memory);
    return g;
}

void lake_sizes_ask(lake_sizes *g) {
    for (size_t i = 0; i < g->lakes.count; i++)
        g->lakes.items[i].wanted |= clock_steady_us() >= g->lakes.items[i].fresh_until_us;
}

void lake_sizes_outdate(lake_sizes *g, const char *lake) {
    for (size_t i = 0; i < g->lakes.count; i++)
        if (text_equal(g->lakes.items[i].name, lake))
            g->lakes.items[i].fresh_until_us = 0;
}

typedef struct file_version {
    int64_t bytes, changed_s, changed_ns; /* all NONE if there is no such file */
} file_version;

static file_version version_of(const char *path) {
    struct stat info;
    return stat(path, &info) == 0
               ? (file_version){info.st_size, info.st_ctim.tv_sec, info.st_ctim.tv_nsec}
               : (file_version){NONE, NONE, NONE};
}

/* Takes no lock. If no part changed meanwhile, the copy is what a crash would have left. */
static status copy_catalog(const char **copy, arena *a, const char *path, error *err) {
    static const char *const suffixes[] = {"", ".wal", "-wal", "-journal"};
    const char *parts[COUNT_OF(suffixes)];
    file_version before[COUNT_OF(suffixes)];
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        parts[i] = arena_printf(a, "%s%s", path, suffixes[i]);
        before[i] = version_of(parts[i]);
        if (before[i].bytes > MOST_COPIED_BYTES)
            return fail(err, UNSUPPORTED, "its catalog is larger than %s; use `dredge status`",
                        format_size(a, MOST_COPIED_BYTES));
    }
    if (access(path, R_OK) != 0)
        return errno == ENOENT ? fail(err, NOT_FOUND, "its catalog does not exist yet")
                               : fail_errno(err, "cannot read %s", path);
    scratch *folder;
    TRY(scratch_open(&folder, a, err));
    *copy = arena_printf(a, "%s%s", scratch_folder(folder), path_name(path));
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (before[i].bytes != NONE)
            TRY(disk_copy(arena_printf(a, "%s%s", *copy, suffixes[i]), parts[i], err));
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const file_version after = version_of(parts[i]);
        if (memcmp(&after, &before[i], sizeof after) != 0)
            return fail(err, CONFLICT, "its catalog was being written");
    }
    return OK;
}

static status start(lake_sizes *g, error *err) {
    static const option_set naming = {.groups = {lake_options, attach_options}};
    arena *a = &g->memory;
    const char *project_file = g->project->file, *lake = g->current->name, *label;
    const char *const words[] = {"--project", project_file, "--", lake};
    settings s;
    TRY(settings_read(&s, a, &naming, COUNT_OF(words), words, err));
    sql_config catalog = {.schema = s.metadata_schema};
    TRY(sql_parse_address(&catalog, &label, a, s.lake, err));
    if (sql_is_file(&catalog)) {
        const char *copy;
        TRY(copy_catalog(&copy, a, catalog.target, err));
        lake = arena_printf(a, "%s:%s", sql_traits_of(&catalog)->scheme, copy);
    }
    const char *const always[] = {"status",       lake,        "--json",
                                  "--no-listing", "--project", project_file};
    text_list arguments = {0};
    for (size_t i = 0; i < COUNT_OF(always); i++)
        LIST_ADD(a, &arguments, always[i]);
    if (catalog.schema)
        LIST_ADD(a, &arguments, arena_printf(a, "--metadata-schema=%s", catalog.schema));
    if (s.duckdb)
        LIST_ADD(a, &arguments, arena_printf(a, "--duckdb=%s", s.duckdb));
    g->deadline_us = clock_steady_us() + PATIENCE_US;
    return child_start(&g->process, a, g->program, &arguments, NULL, err);
}

static int64_t figure(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : NONE;
}

static status collect(lake_sizes *g, error *err) {
    if (!child_has_ended(g->process))
        return fail(err, FAILED, "`dredge status` took more than %s",
                    format_duration(&g->memory, PATIENCE_US));
    const json_t *document = child_document(g->process, &g->memory);
    const json_t *bytes = json_object_get(document, "bytes");
    if (!bytes)
        return fail(err, FAILED, "%s", child_failure(g->process, &g->memory));
    g->current->totals = (lake_totals){
        .taken_us = clock_now_us(),
        .live_bytes = figure(bytes, "live"),
        .history_bytes = figure(bytes, "history"),
        .catalog_bytes = figure(document, "catalog_bytes"),
        .growth_bytes_per_day = figure(document, "growth_bytes_per_day"),
        .snapshots = figure(document, "snapshots"),
    };
    const json_t *tables = json_object_get(document, "tables");
    for (size_t i = 0; i < json_array_size(tables); i++)
        g->current->totals.tables +=
            !json_is_true(json_object_get(json_array_get(tables, i), "dropped"));
    return OK;
}

static void finish(lake_sizes *g, status outcome, const error *err) {
    lake_reading *lake = g->current;
    lake->problem = outcome == OK ? (error){0} : *err;
    lake->wanted = false;
    if (outcome != OK)
        lake->fresh_until_us = MIN(lake->fresh_until_us, clock_steady_us() + RETRY_US);
    arena_free(&g->memory);
    g->current = NULL;
}

void lake_sizes_advance(lake_sizes *g) {
    error err = {0};
    if (g->current && (child_has_ended(g->process) || clock_steady_us() > g->deadline_us))
        finish(g, collect(g, &err), &err);
    for (size_t i = 0; !g->current && i < g->lakes.count; i++) {
        if (!g->lakes.items[i].wanted)
            continue;
        g->current = &g->lakes.items[i];
        g->current->fresh_until_us = clock_steady_us() + FRESH_US;
        if (start(g, &err) != OK)
            finish(g, error_code(&err), &err);
    }
}
