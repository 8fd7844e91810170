#include "serve/lake_sizes.h"

#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "base/units.h"
#include "os/disk.h"
#include "sql/address.h"
#include "sql/traits.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FRESH_US (5 * MINUTE_US)
#define RETRY_US (30 * SECOND_US)
#define PATIENCE_US (5 * MINUTE_US)
#define MOST_COPIED_BYTES (INT64_C(256) << 20)

enum {
    MOST_VIEW_BYTES = 32 << 20,
    REST_FACTOR = 20, /* a lake that is slow to list rests this many times as long */
};

lake_sizes *lake_sizes_open(arena *a, const project *p) {
    lake_sizes *g = NEW(a, lake_sizes);
    *g = (lake_sizes){.project = p};
    const file_count unknown = {NONE, NONE};
    const lake_summary nothing = {.totals = UNKNOWN_TOTALS,
                                  .stored = {unknown, unknown, unknown, unknown, unknown},
                                  .total_bytes = NONE,
                                  .missing_files = NONE};
    for (size_t i = 0; p->lakes && i < p->lakes->entries.count; i++)
        LIST_ADD(a, &g->lakes,
                 (lake_reading){.name = p->lakes->entries.items[i].key->text, .summary = nothing});
    for (size_t i = 0; i < g->lakes.count; i++)
        arena_adopt(a, &g->lakes.items[i].views);
    arena_adopt(a, &g->memory);
    return g;
}

void lake_sizes_ask(lake_sizes *g) {
    for (size_t i = 0; i < g->lakes.count; i++)
        g->lakes.items[i].wanted |= clock_steady_us() >= g->lakes.items[i].fresh_until_us;
}

lake_reading *lake_sizes_find(lake_sizes *g, const char *lake) {
    for (size_t i = 0; i < g->lakes.count; i++)
        if (text_equal(g->lakes.items[i].name, lake))
            return &g->lakes.items[i];
    return NULL;
}

void lake_sizes_outdate(lake_sizes *g, const char *lake) {
    lake_reading *found = lake_sizes_find(g, lake);
    if (found)
        found->fresh_until_us = 0;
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
static status copy_catalog(const char *copy, arena *a, const char *path, error *err) {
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
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (before[i].bytes != NONE)
            TRY(disk_copy(arena_printf(a, "%s%s", copy, suffixes[i]), parts[i], err));
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const file_version after = version_of(parts[i]);
        if (memcmp(&after, &before[i], sizeof after) != 0)
            return fail(err, CONFLICT, "its catalog was being written");
    }
    return OK;
}

static status start_worker(lake_sizes *g, error *err) {
    g->started_us = clock_steady_us();
    return verb_start(&g->worker, &g->memory, &g->call, &(process_config){.kind = PROCESS_DETACHED},
                      err);
}

static status start(lake_sizes *g, error *err) {
    static const option_set naming = {.groups = {lake_options, attach_options}};
    arena *a = &g->memory;
    g->listing_problem = (error){0};
    g->started_us = clock_steady_us();
    scratch *folder;
    TRY(scratch_open(&folder, a, err));
    g->call = (verb_call){.verb = VERB_MEASURE,
                          .project_file = g->project->file,
                          .lake = g->current->name,
                          .folder = scratch_folder(folder),
                          .listing = true};
    settings s;
    TRY(settings_make(&s, a, &naming, g->project, g->call.lake, NULL, err));
    const char *label;
    sql_config catalog = {.schema = s.metadata_schema};
    TRY(sql_parse_address(&catalog, &label, a, s.lake, err));
    if (sql_is_file(&catalog)) {
        g->call.catalog_copy = arena_printf(a, "%s%s", g->call.folder, path_name(catalog.target));
        TRY(copy_catalog(g->call.catalog_copy, a, catalog.target, err));
    }
    return start_worker(g, err);
}

static status read_view(char **text, lake_sizes *g, const char *name, error *err) {
    return file_read_text(text, &g->memory, arena_printf(&g->memory, "%s%s", g->call.folder, name),
                          MOST_VIEW_BYTES, err);
}

static status collect(lake_sizes *g, error *err) {
    if (process_watch(g->worker->process, 0)) {
        process_end(g->worker->process);
        return fail(err, FAILED, "it took more than %s", format_duration(&g->memory, PATIENCE_US));
    }
    const verb_result *result = verb_finish(g->worker);
    if (result->failure.code != OK)
        return fail(err, FAILED, "%s", result->failure.message);
    char *page, *metrics;
    TRY(read_view(&page, g, MEASURED_PAGE, err));
    TRY(read_view(&metrics, g, MEASURED_METRICS, err));
    lake_reading *lake = g->current;
    arena_free(&lake->views);
    lake->summary = result->lake;
    lake->page = arena_strdup(&lake->views, page);
    lake->metrics = arena_strdup(&lake->views, metrics);
    return OK;
}

static void finish(lake_sizes *g, status outcome, const error *err) {
    lake_reading *lake = g->current;
    const int64_t now_us = clock_steady_us();
    lake->problem = outcome == OK ? g->listing_problem : *err;
    lake->wanted = false;
    if (outcome != OK)
        lake->fresh_until_us = MIN(lake->fresh_until_us, now_us + RETRY_US);
    arena_free(&g->memory);
    g->current = NULL;
}

/* Storage that cannot be listed, or not in time, still leaves what the catalog says. */
static void end_worker(lake_sizes *g) {
    error err = {0};
    status outcome = collect(g, &err);
    int64_t *fresh_until_us = &g->current->fresh_until_us;
    if (*fresh_until_us) /* or else it was outdated meanwhile */
        *fresh_until_us =
            MAX(*fresh_until_us, g->started_us + REST_FACTOR * (clock_steady_us() - g->started_us));
    if (outcome != OK && g->call.listing) {
        error_set(&g->listing_problem, FAILED, "its storage was not listed: %s", err.message);
        g->call.listing = false;
        outcome = start_worker(g, &err);
        if (outcome == OK)
            return;
    }
    finish(g, outcome, &err);
}

void lake_sizes_advance(lake_sizes *g) {
    if (g->current &&
        (!process_watch(g->worker->process, 0) || clock_steady_us() - g->started_us > PATIENCE_US))
        end_worker(g);
    for (size_t i = 0; !g->current && i < g->lakes.count; i++) {
        if (!g->lakes.items[i].wanted)
            continue;
        g->current = &g->lakes.items[i];
        g->current->fresh_until_us = clock_steady_us() + FRESH_US;
        error err = {0};
        if (start(g, &err) != OK)
            finish(g, error_code(&err), &err);
    }
}
