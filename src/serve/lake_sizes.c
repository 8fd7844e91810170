#include "serve/lake_sizes.h"

#include "base/scratch.h"
#include "base/text.h"
#include "base/units.h"
#include "jobs/verb.h"
#include "os/disk.h"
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

lake_sizes *lake_sizes_open(arena *a, const project *p) {
    lake_sizes *g = NEW(a, lake_sizes);
    *g = (lake_sizes){.project = p};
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
    verb_call call = {
        .verb = VERB_TOTALS, .project_file = g->project->file, .lake = g->current->name};
    settings s;
    TRY(settings_make(&s, a, &naming, g->project, call.lake, NULL, err));
    const char *label;
    sql_config catalog = {.schema = s.metadata_schema};
    TRY(sql_parse_address(&catalog, &label, a, s.lake, err));
    if (sql_is_file(&catalog)) {
        const char *copy;
        TRY(copy_catalog(&copy, a, catalog.target, err));
        call.lake = arena_printf(a, "%s:%s", sql_traits_of(&catalog)->scheme, copy);
    }
    if (catalog.schema)
        LIST_ADD(a, &call.values,
                 (option_value){.name = "metadata-schema", .text = catalog.schema});
    if (s.duckdb)
        LIST_ADD(a, &call.values, (option_value){.name = "duckdb", .text = s.duckdb});
    g->deadline_us = clock_steady_us() + PATIENCE_US;
    return verb_start(&g->worker, a, &call, &(process_config){.kind = PROCESS_DETACHED}, err);
}

static status collect(lake_sizes *g, error *err) {
    if (process_watch(g->worker->process, 0))
        return fail(err, FAILED, "it took more than %s", format_duration(&g->memory, PATIENCE_US));
    const verb_result *result = verb_finish(g->worker);
    if (result->failure.code != OK)
        return fail(err, FAILED, "%s", result->failure.message);
    g->current->totals = result->totals;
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
    if (g->current && (!process_watch(g->worker->process, 0) || clock_steady_us() > g->deadline_us))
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
