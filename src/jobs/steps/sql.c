/* `sql` and `check` steps: the runner's side of sql_worker.h. */
#include "jobs/job_run.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "jobs/record/result_table.h"
#include "jobs/steps/sql_worker.h"
#include "os/machine.h"
#include "sql/address.h"
#include "sql/duckdb/script.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define CLOSING_US MINUTE_US /* a catalog in a DuckDB file is checkpointed as it closes */

enum {
    MOST_RESULT_BYTES = 1 << 20, /* of one step */
    LOGGED_ROWS = 20,
    LOGGED_OFFENDERS = 10,
};

typedef struct findings {
    json_t *results;
    size_t result_bytes;
    int64_t queries, rows;
    int64_t first_line_with_rows;
} findings;

typedef struct sql_session {
    arena arena;
    job_run *run;
    process *process;
    buffer incoming;
    json_t *verdict;      /* that ended the last request */
    const step_run *step; /* during a request for a file */
    findings found;
} sql_session;

static void mask_strings(arena *a, const mask *secrets, json_t *value) {
    if (json_is_string(value))
        json_string_set(value,
                        mask_cut_text(a, secrets, json_string_value(value), SCRIPT_CUT_MARK));
    for (size_t i = 0; i < json_array_size(value); i++)
        mask_strings(a, secrets, json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        mask_strings(a, secrets, json_object_iter_value(at));
}

static void take_result(sql_session *s, json_t *result, size_t bytes) {
    findings *found = &s->found;
    const int64_t rows = json_integer_value(json_object_get(result, "row_count"));
    const int64_t line = json_integer_value(json_object_get(result, "line"));
    if (!found->rows)
        found->first_line_with_rows = line;
    found->queries++;
    found->rows += rows;
    SCRATCH(a);
    mask_strings(a, s->run->secrets, result);
    const bool is_check = s->step->spec->kind == ACTION_CHECK;
    if (rows > 0 || !is_check) {
        const char *table =
            arena_printf(a, "%s:%" PRId64 "\n%s", utf8_printable(a, s->step->spec->target), line,
                         result_table(a, result, is_check ? LOGGED_OFFENDERS : LOGGED_ROWS));
        transcript_output(s->run->transcript, is_check ? STREAM_ERRORS : STREAM_OUTPUT, table,
                          strlen(table));
    }
    if (found->result_bytes < MOST_RESULT_BYTES)
        json_array_append(found->results, result);
    found->result_bytes += bytes;
}

static void receive(void *context, process_stream from, const char *data, size_t bytes) {
    sql_session *s = context;
    if (from != STREAM_CHANNEL) {
        transcript_output(s->run->transcript, from, data, bytes);
        return;
    }
    for (const char *end; (end = memchr(data, '\n', bytes)); data = end + 1) {
        buffer_append(&s->incoming, data, (size_t)(end - data));
        bytes -= (size_t)(end - data) + 1;
        json_t *message = json_loads(buffer_text(&s->incoming), 0, NULL);
        json_t *result = json_object_get(message, "result");
        if (result && s->step)
            take_result(s, result, s->incoming.bytes);
        else if (!result && !s->verdict)
            s->verdict = json_incref(message);
        json_decref(message);
        buffer_clear(&s->incoming);
    }
    buffer_append(&s->incoming, data, bytes);
}

/* Takes the reference to `request`. */
static status ask(sql_session *s, const step_run *step, json_t *request, error *err) {
    char *line = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    if (!line)
        return fail(err, FAILED, "cannot write a request to the SQL worker");
    json_decref(s->verdict);
    s->verdict = NULL;
    process_send(s->process, line, strlen(line));
    process_send(s->process, "\n", 1);
    free(line);
    status result = OK;
    for (bool running = true; result == OK && running && !s->verdict;)
        result = run_watch(&running, s->run, s->process, err);
    int64_t *peak = &step->record->peak_memory_bytes;
    if (!s->verdict) {
        const process_exit ended = process_end(s->process);
        *peak = MAX(*peak, ended.peak_memory_bytes);
        TRY(result);
        if (!s->verdict)
            return fail(err, FAILED, "DuckDB's process ended: %s",
                        process_exit_text(step->arena, ended));
    }
    *peak = MAX(*peak, json_integer_value(json_object_get(s->verdict, "peak_memory_bytes")));
    const json_t *commit = json_object_get(s->verdict, "last_commit");
    s->run->lake.last_commit =
        json_is_integer(commit) ? json_integer_value(commit) : UNKNOWN_COMMIT;
    const char *message = json_string_value(json_object_get(s->verdict, "error"));
    return message ? fail(err, FAILED, "%s", message) : OK;
}

static json_t *describe_params(const param_list *params) {
    static const char *const types[] = {[PARAM_TEXT] = "VARCHAR",
                                        [PARAM_INTEGER] = "BIGINT",
                                        [PARAM_NUMBER] = "DOUBLE",
                                        [PARAM_BOOLEAN] = "BOOLEAN"};
    json_t *list = json_array();
    for (size_t i = 0; i < params->count; i++)
        json_array_append_new(list, json_pack("{sossso}", "name", json_text(params->items[i].name),
                                              "type", types[params->items[i].type], "value",
                                              json_text(params->items[i].value)));
    return list;
}

/* Fails as the worker's attaching would. `is_new` tells whether the lake must be created. */
static status examine_lake(bool *is_new, arena *a, job_run *r, error *err) {
    const settings *s = r->lake.settings;
    const status found = job_lake_find(r, err);
    *is_new = found == NOT_FOUND;
    /* A dry run attaches nothing, so only this can tell that the catalog is out of reach. */
    const bool unreachable = (found == FAILED || found == DENIED || found == CORRUPT) &&
                             err->cause != CAUSE_CATALOG_IN_USE;
    if (found == INVALID || (unreachable && r->request.dry_run))
        return found;
    if (found != NOT_FOUND) /* the extension may get further, and otherwise tells why not */
        return job_lake_require_anchor(r, err);
    if (!s->data_path)
        return fail(err, FAILED, "%s; to have a job create the lake %s, give it a data_path",
                    arena_strdup(a, err->message), s->lake_name);
    /* To a new lake they would be orphans, which maintenance deletes. */
    if (disk_has_lake_files(s->data_path))
        return fail(err, FAILED,
                    "the lake %s has no catalog, but %s holds a lake's files; correct `catalog` or "
                    "restore it, or empty that folder to start anew",
                    s->lake_name, s->data_path);
    return OK;
}

/* Gives the data path for a lake that must be created, once its folders are there; or NULL. */
static status prepare_lake(const char **new_data_path, arena *a, job_run *r, error *err) {
    const settings *s = r->lake.settings;
    bool is_new;
    TRY(examine_lake(&is_new, a, r, err));
    if (!is_new || r->request.dry_run)
        return OK;
    sql_config catalog = {.delegated = true};
    const char *label;
    TRY(sql_parse_address(&catalog, &label, a, s->lake, err));
    if (sql_is_file(&catalog))
        TRY(file_make_folders(catalog.target, err));
    *new_data_path =
        arena_printf(a, "%s%s", s->data_path, text_ends_with(s->data_path, "/") ? "" : "/");
    transcript_say(r->transcript, STYLE_PLAIN, "Creating the lake %s, with its data in %s",
                   s->lake_name, *new_data_path);
    return strstr(s->data_path, "://") ? OK : file_make_folders(*new_data_path, err);
}

static status describe_session(json_t **out, arena *a, job_run *r, error *err) {
    const settings *s = r->lake.settings;
    const char *new_data_path = NULL;
    text_list statements = {0}, azure_statements = {0};
    if (s)
        TRY(prepare_lake(&new_data_path, a, r, err));
    if (!r->request.dry_run) {
        TRY(job_secrets_statements(&statements, a, r, false, err));
        TRY(job_secrets_statements(&azure_statements, a, r, true, err));
    }
    json_t *storage = json_array(), *azure_storage = json_array();
    for (size_t i = 0; i < azure_statements.count; i++)
        json_array_append_new(azure_storage, json_text(azure_statements.items[i]));
    for (size_t i = 0; i < statements.count; i++)
        json_array_append_new(storage, json_text(statements.items[i]));
    bucket_service service;
    const bool in_bucket = r->lake.data_path && bucket_path_split(&service, r->lake.data_path);
    const bool in_azure = in_bucket && service == SERVICE_AZURE;
    *out = json_pack("{sIsIsbsososbsosososo}", "threads",
                     (json_int_t)(r->job->threads ? r->job->threads : machine_measure().cpus),
                     "memory_bytes", (json_int_t)r->job->memory_bytes, "parse_only",
                     r->request.dry_run, "params", describe_params(&r->request.params), "storage",
                     storage, "needs_httpfs", (in_bucket && !in_azure) || r->lake.encrypted, "lake",
                     json_text(r->job->lake), "catalog", json_text(s ? s->lake : NULL),
                     "metadata_schema", json_text(s ? s->metadata_schema : NULL), "new_data_path",
                     json_text(new_data_path));
    json_object_set_new(*out, "azure_storage", azure_storage);
    json_object_set_new(*out, "needs_azure", json_boolean(in_azure));
    json_object_set_new(*out, "duckdb", json_text(job_lake_duckdb(r)));
    return OK;
}

static status open_session(const step_run *step, error *err) {
    job_run *r = step->run;
    sql_session *s = r->session = NEW(r->arena, sql_session);
    s->run = r;
    s->incoming.arena = &s->arena;
    process_config config = {.has_channel = true, .receive = receive, .context = s};
    LIST_ADD(&s->arena, &config.arguments, OWN_PROGRAM);
    LIST_ADD(&s->arena, &config.arguments, SQL_WORKER_COMMAND);
    TRY(process_start(&s->process, &s->arena, &config, err));
    json_t *setup = NULL;
    TRY(describe_session(&setup, step->arena, r, err));
    return ask(s, step, setup, err);
}

void run_release_lake(job_run *r) {
    sql_session *s = r->session;
    if (!s)
        return;
    process_close_channel(s->process);
    const int64_t end_us = clock_steady_us() + CLOSING_US;
    while (clock_steady_us() < end_us && process_watch(s->process, end_us - clock_steady_us()))
        continue;
    arena_free(&s->arena);
    json_decref(s->verdict);
    r->session = NULL;
    job_made_count(r);
}

status step_create_lake(const step_run *step, error *err) {
    job_run *r = step->run;
    if (!r->lake.settings || !r->lake.settings->data_path || job_lake_find(r, err) != NOT_FOUND)
        return OK;
    const status result = open_session(step, err);
    run_release_lake(r);
    return result;
}

static void save_results(const step_run *step, const findings *found) {
    const job_run *r = step->run;
    if ((int64_t)json_array_size(found->results) < found->queries)
        transcript_say(r->transcript, STYLE_WARNING,
                       "Only the first %zu results are kept, as a step keeps up to %s",
                       json_array_size(found->results),
                       format_size(step->arena, MOST_RESULT_BYTES));
    if (!r->record.folder)
        return;
    const char *path = run_step_file(step->arena, &r->record, step->index, ".results.json");
    if (found->queries && json_dump_file(found->results, path, JSON_COMPACT) != 0)
        transcript_say(r->transcript, STYLE_WARNING, "cannot write %s", path);
}

static status judge(const step_run *step, const sql_session *s, error *err) {
    const findings *found = &s->found;
    const char *file = step->spec->target;
    const int64_t statements = json_integer_value(json_object_get(s->verdict, "statements"));
    const bool is_check = step->spec->kind == ACTION_CHECK, dry_run = step->run->request.dry_run;
    if (is_check && !(dry_run ? statements : found->queries))
        return fail(err, FAILED, "%s has no query; a check selects the rows that are wrong", file);
    if (dry_run)
        return step_skip(step, arena_printf(step->arena, "dry run; parsed %s",
                                            format_noun(step->arena, statements, "statement")));
    if (!is_check)
        return OK;
    step->record->offending_rows = found->rows;
    if (!found->rows)
        return OK;
    return fail(err, FAILED, "%s:%" PRId64 ": the check found %s offending row%s", file,
                found->first_line_with_rows, format_count(step->arena, found->rows),
                found->rows == 1 ? "" : "s");
}

static status run_file(const step_run *step, error *err) {
    job_run *r = step->run;
    const char *file = step->spec->target;
    char *text;
    TRY(file_read_text(&text, step->arena, file_expand_home(step->arena, file),
                       MOST_STEP_FILE_BYTES, err));
    if (!text_equal(text, utf8_repair(step->arena, text)))
        return fail(err, FAILED, "%s is not UTF-8; save it as that", file);
    TRY(provenance_save_source(r, step->index, text, err));
    if (!r->session)
        TRY(open_session(step, err));
    sql_session *s = r->session;
    s->step = step;
    s->found = (findings){.results = json_array()};
    const status result =
        ask(s, step, json_pack("{soso}", "file", json_text(file), "text", json_text(text)), err);
    s->step = NULL;
    save_results(step, &s->found);
    json_decref(s->found.results);
    return result == OK ? judge(step, s, err) : result;
}

status step_sql(const step_run *step, error *err) {
    const status result = run_file(step, err);
    if (result != OK)
        run_release_lake(step->run);
    return result;
}
