/* What the runner itself reads of a job's lake. It never holds the lake for longer than one call,
 * as a catalog in a DuckDB file admits one process. */
#include "jobs/job_run.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "inspect/status.h"
#include "lake/catalog/format.h"
#include "lake/files/data_path.h"
#include "lake/history/snapshots.h"
#include "policy/policy.h"
#include "report/console.h"
#include "sql/address.h"
#include "sql/duckdb/extras.h"

#include <string.h>

status job_lake_settings(settings **out, arena *a, const job_run *r, const job_spec *job,
                         const step_spec *step, error *err) {
    static const option_set naming = {.groups = {lake_options, attach_options}};
    *out = NEW(a, settings);
    return settings_make(*out, a, step ? r->request.options_of(step->key) : &naming, r->project,
                         step && step->without_lake ? NULL : job->lake, step ? &step->values : NULL,
                         err);
}

/* Steps run in the project's folder, which is the working folder by now. */
static status check_folder(lake *l, error *err) {
    TRY(lake_require_anchor(l, NULL, err));
    const char *recorded = lake_get_option(l, NULL, "data_path"), *meant;
    if (!recorded || !lake_path_floats(l, file_expand_home(l->arena, recorded)))
        return OK;
    TRY(store_resolve(&meant, l->arena, l->store, arena_printf(l->arena, "%s/", recorded), err));
    if (text_equal(meant, l->data_path))
        return OK;
    return fail(err, FAILED, "the catalog's data path %s means %s here, but the files are in %s",
                recorded, meant, l->data_path);
}

status job_lake_require_anchor(const job_run *r, error *err) {
    if (!r->lake.misplaced)
        return OK;
    return fail(err, FAILED,
                "%s. Steps run in the project's folder; if the writers do too, give the lake a "
                "data_path, and otherwise make the catalog's absolute",
                r->lake.misplaced);
}

/* `s` is completed with the lake's rules, so it serves one opening. */
static status open_with(lake **out, arena *a, job_run *r, settings *s, lake_mode mode, error *err) {
    s->wait_us = MIN(r->lake.wait_us, r->limit.end_us - clock_steady_us());
    TRY(policy_open_lake(out, a, s, mode, err));
    r->lake.format = (*out)->format;
    error why;
    r->lake.misplaced = check_folder(*out, &why) == OK ? NULL : arena_strdup(r->arena, why.message);
    r->lake.exists = true;
    r->lake.encrypted = (*out)->encrypted;
    r->lake.data_path = arena_strdup(r->arena, (*out)->data_path);
    return OK;
}

status job_lake_open(lake **out, arena *a, job_run *r, lake_mode mode, error *err) {
    settings *s;
    TRY(job_lake_settings(&s, a, r, r->job, NULL, err));
    return open_with(out, a, r, s, mode, err);
}

/* Only the extension of the newer DuckDB attaches format 1.1. */
const char *job_lake_duckdb(const job_run *r) {
    const settings *s = r->lake.settings;
    if (s && s->duckdb)
        return s->duckdb;
    if (lake_formats[r->lake.format].needs_newer_duckdb)
        return SQL_DUCKDB_NEWER;
    sql_config catalog = {0};
    const char *label;
    error unusable; /* that is reported where the lake is used */
    if (s && sql_parse_address(&catalog, &label, r->arena, s->lake, &unusable) == OK &&
        sql_is_file(&catalog))
        return sql_duckdb_release_of_file(catalog.target);
    return SQL_DUCKDB_OLDER;
}

status job_lake_require_repository(const job_run *r, const job_spec *job, const step_spec *step,
                                   error *err) {
    static const option_set options = {.groups = {lake_options, repo_options, attach_options}};
    SCRATCH(a);
    settings *s = NEW(a, settings);
    TRY(settings_make(s, a, &options, r->project, job->lake, NULL, err));
    s->wait_us = 0;
    lake *l;
    const status opened = s->repo ? OK : policy_open_lake(&l, a, s, LAKE_READ, err);
    if (s->repo || (opened != OK && opened != NOT_FOUND))
        return OK;
    return fail(err, INVALID, "%s: %s needs a repository; give the lake %s `repo: PATH`",
                step->place, step->key, job->lake);
}

status job_lake_find(job_run *r, error *err) {
    if (r->lake.exists)
        return OK;
    SCRATCH(a);
    lake *l;
    return job_lake_open(&l, a, r, LAKE_READ, err);
}

/* A bucket is not listed, so there the files that await deletion are left out. */
static status measure(int64_t *snapshot, int64_t *bytes, arena *a, job_run *r, error *err) {
    lake *l;
    const status opened = job_lake_open(&l, a, r, LAKE_READ, err);
    if (opened == NOT_FOUND)
        *bytes = 0;
    TRY(opened);
    lake_head head;
    TRY(lake_read_head(&head, l, err));
    *snapshot = head.snapshot;
    pin_list pins;
    TRY(lake_read_pins(&pins, a, l, err));
    for (size_t i = 0; i < pins.count; i++)
        r->lake.has_pins |= pin_is_of_job(&pins.items[i], r->job->name);
    *bytes = store_traits_of(l->data_path)->mounted ? disk_use_of_folder(l->data_path) : NONE;
    if (*bytes != NONE)
        return OK;
    lake_totals totals = {0};
    TRY(lake_count(&totals, l, err));
    *bytes = totals.live_bytes + totals.history_bytes;
    return OK;
}

void job_lake_measure(int64_t *snapshot, int64_t *bytes, job_run *r) {
    *snapshot = *bytes = NONE;
    if (!r->lake.settings)
        return;
    SCRATCH(a);
    error err;
    const status result = measure(snapshot, bytes, a, r, &err);
    if (result != OK && result != NOT_FOUND)
        transcript_say(r->transcript, STYLE_WARNING, "cannot measure the lake: %s", err.message);
}

status job_lake_flagged_tables(text_list *out, const step_run *step, error *err) {
    SCRATCH(a);
    job_run *r = step->run;
    settings *s;
    TRY(job_lake_settings(&s, a, r, r->job, step->spec, err));
    s->engine = NULL; /* the extension's SQLite must not meet the runner's */
    lake *l;
    TRY(open_with(&l, a, r, s, LAKE_READ, err));
    status_settings assumed = settings_for_status(s);
    assumed.tables_only = true;
    /* What status has to remark is not the job's concern; maintenance reports for itself. */
    const terminal nowhere = {.file = fopen("/dev/null", "we")};
    if (!nowhere.file)
        return fail_errno(err, "cannot open /dev/null");
    console *unheard = console_open(a, &(console_config){nowhere, nowhere, .quiet = true});
    lake_status found;
    const status result = inspect_status(&found, a, l, &assumed, relay_open(a, unheard), err);
    fclose(nowhere.file);
    TRY(result);
    for (size_t i = 0; i < found.tables.count; i++) {
        const table_status *table = &found.tables.items[i];
        if (!table->needs_maintenance)
            continue;
        LIST_ADD(step->arena, out, arena_strdup(step->arena, table->name));
        transcript_say(r->transcript, STYLE_PLAIN, "%s needs maintenance: %s", table->name,
                       table->flagged_because);
    }
    return OK;
}
