/* Members are only ever added within a format, so one that is unknown is ignored, and one that is
 * missing is not known. */
#include "jobs/record/record.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    FORMAT = 1,
    MOST_RECORD_BYTES = 64 << 20,
};

static const char *const state_names[] = {
    [RUN_PENDING] = "pending",         [RUN_RUNNING] = "running",
    [RUN_SUCCEEDED] = "succeeded",     [RUN_FAILED] = "failed",
    [RUN_SKIPPED] = "skipped",         [RUN_CANCELLED] = "cancelled",
    [RUN_INTERRUPTED] = "interrupted", [RUN_UNREADABLE] = "unreadable",
};

const char *run_state_name(run_state state) {
    return state_names[state];
}

run_record run_blank(const char *job, int64_t number, const char *folder) {
    const before_after unknown = {NONE, NONE};
    return (run_record){.job = job,
                        .number = number,
                        .folder = folder,
                        .trigger = "",
                        .started_us = NONE,
                        .duration_us = NONE,
                        .peak_memory_bytes = NONE,
                        .attempts = 1,
                        .dredge_version = "",
                        .duckdb_version = "",
                        .snapshot = unknown,
                        .lake_bytes = unknown,
                        .project_bytes = unknown};
}

static json_t *pair_json(before_after pair) {
    return json_pack("{soso}", "before", json_count(pair.before), "after", json_count(pair.after));
}

static json_t *time_json(int64_t time_us) {
    if (time_us <= 0)
        return json_null();
    SCRATCH(a);
    const char *whole = time_format_iso(a, time_us);
    json_t *value =
        json_sprintf("%.*s.%06" PRId64 "Z", (int)strlen(whole) - 1, whole, time_us % SECOND_US);
    return value;
}

/* The members that a run and a step both have. */
static void put_outcome(json_t *out, run_state state, const char *message, int64_t started_us,
                        int64_t duration_us, int64_t peak_memory_bytes) {
    json_object_set_new(out, "status", json_string(run_state_name(state)));
    json_object_set_new(out, "message", json_text(message));
    json_object_set_new(out, "started_at", time_json(started_us));
    json_object_set_new(out, "seconds", duration_us < 0 ? json_null() : json_seconds(duration_us));
    json_object_set_new(out, "peak_memory_bytes", json_count(peak_memory_bytes));
}

static void put_made(json_t *out, const step_record *step) {
    json_object_set_new(out, "snapshot", pair_json(step->snapshot));
    json_object_set_new(out, "rows_written", json_count(step->rows_written));
    json_object_set_new(out, "bytes_written", json_count(step->bytes_written));
    json_t *files = json_array();
    for (size_t i = 0; i < step->files.count; i++)
        json_array_append_new(files, json_text(step->files.items[i]));
    json_object_set_new(out, "files", files);
    json_object_set_new(out, "child_run",
                        step->child_job ? json_pack("{soso}", "job", json_text(step->child_job),
                                                    "number", json_count(step->child_number))
                                        : json_null());
}

static json_t *steps_json(const step_records *steps) {
    json_t *list = json_array();
    for (size_t i = 0; i < steps->count; i++) {
        const step_record *step = &steps->items[i];
        json_t *out = json_pack("{sososo}", "name", json_text(step->name), "kind",
                                json_text(step->kind), "phase", json_text(step->phase));
        put_outcome(out, step->state, step->message, step->started_us, step->duration_us,
                    step->peak_memory_bytes);
        json_object_set_new(out, "offending_rows", json_count(step->offending_rows));
        put_made(out, step);
        json_array_append_new(list, out);
    }
    return list;
}

static json_t *params_json(const param_list *params) {
    json_t *out = json_object();
    for (size_t i = 0; i < params->count; i++) {
        const job_param *param = &params->items[i];
        json_t *value =
            param->type == PARAM_TEXT ? NULL : json_loads(param->value, JSON_DECODE_ANY, NULL);
        json_object_set_new(out, param->name, value ? value : json_text(param->value));
    }
    return out;
}

json_t *run_to_json(const run_record *run) {
    json_t *out = json_pack("{sisosI}", "format", FORMAT, "job", json_text(run->job), "number",
                            (json_int_t)run->number);
    put_outcome(out, run->state, run->message, run->started_us, run->duration_us,
                run->peak_memory_bytes);
    json_object_set_new(out, "trigger", json_text(run->trigger));
    json_object_set_new(out, "dry_run", json_boolean(run->dry_run));
    json_object_set_new(out, "attempts", json_count(run->attempts));
    json_object_set_new(out, "params", params_json(&run->params));
    json_object_set_new(out, "dredge_version", json_text(run->dredge_version));
    json_object_set_new(out, "duckdb_version", json_text(run->duckdb_version));
    json_object_set_new(out, "git_commit", json_text(run->git_commit));
    json_object_set_new(out, "git_dirty", json_boolean(run->git_dirty));
    json_object_set_new(out, "lake", json_text(run->lake));
    json_object_set_new(out, "snapshot", pair_json(run->snapshot));
    json_object_set_new(out, "lake_bytes", pair_json(run->lake_bytes));
    json_object_set_new(out, "project_bytes", pair_json(run->project_bytes));
    json_object_set_new(out, "steps", steps_json(&run->steps));
    json_t *earlier = json_array();
    for (size_t i = 0; i < run->abandoned.count; i++)
        json_array_append_new(earlier,
                              json_pack("{so}", "steps", steps_json(&run->abandoned.items[i])));
    json_object_set_new(out, "earlier_attempts", earlier);
    return out;
}

static const char *get_text(arena *a, const json_t *from, const char *key, const char *fallback) {
    const char *text = json_string_value(json_object_get(from, key));
    return text ? arena_strdup(a, text) : fallback;
}

static int64_t get_figure(const json_t *from, const char *key) {
    const json_t *value = json_object_get(from, key);
    return json_is_integer(value) ? MAX(json_integer_value(value), NONE) : NONE;
}

static before_after get_pair(const json_t *from, const char *key) {
    const json_t *pair = json_object_get(from, key);
    return (before_after){get_figure(pair, "before"), get_figure(pair, "after")};
}

static int64_t get_duration_us(const json_t *from) {
    const json_t *value = json_object_get(from, "seconds");
    const double seconds = json_is_number(value) ? json_number_value(value) : -1;
    return seconds >= 0 && seconds < 1e10 ? (int64_t)((seconds * SECOND_US) + 0.5) : NONE;
}

static int64_t get_started_us(const json_t *from) {
    const char *text = json_string_value(json_object_get(from, "started_at"));
    int64_t time_us;
    return text && time_parse(&time_us, text) && time_us > 0 ? time_us : NONE;
}

static status get_state(run_state *out, const json_t *from, error *err) {
    const char *name = json_string_value(json_object_get(from, "status"));
    for (*out = RUN_PENDING; *out < RUN_UNREADABLE; ++*out)
        if (text_equal(name, state_names[*out]))
            return OK;
    return fail(err, CORRUPT, "a status is missing or unknown");
}

static void get_made(step_record *step, arena *a, const json_t *from) {
    step->snapshot = get_pair(from, "snapshot");
    step->rows_written = get_figure(from, "rows_written");
    step->bytes_written = get_figure(from, "bytes_written");
    const json_t *files = json_object_get(from, "files"),
                 *child = json_object_get(from, "child_run");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = json_string_value(json_array_get(files, i));
        if (path)
            LIST_ADD(a, &step->files, arena_strdup(a, path));
    }
    step->child_job = get_text(a, child, "job", NULL);
    step->child_number = get_figure(child, "number");
}

static status get_steps(step_records *out, arena *a, const json_t *from, error *err) {
    const json_t *list = json_object_get(from, "steps");
    if (!json_is_array(list))
        return fail(err, CORRUPT, "it has no list of steps");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        step_record step = {.name = get_text(a, item, "name", ""),
                            .kind = get_text(a, item, "kind", ""),
                            .phase = get_text(a, item, "phase", "steps"),
                            .message = get_text(a, item, "message", NULL),
                            .started_us = get_started_us(item),
                            .duration_us = get_duration_us(item),
                            .peak_memory_bytes = get_figure(item, "peak_memory_bytes"),
                            .offending_rows = get_figure(item, "offending_rows")};
        get_made(&step, a, item);
        TRY(get_state(&step.state, item, err));
        LIST_ADD(a, out, step);
    }
    return OK;
}

static job_param get_param(arena *a, const char *name, const json_t *value) {
    job_param param = {.name = arena_strdup(a, name), .type = PARAM_TEXT};
    if (json_is_string(value)) {
        param.value = arena_strdup(a, json_string_value(value));
        return param;
    }
    if (json_is_number(value))
        param.type = json_is_integer(value) ? PARAM_INTEGER : PARAM_NUMBER;
    if (json_is_boolean(value))
        param.type = PARAM_BOOLEAN;
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    param.value = arena_strdup(a, text ? text : "");
    free(text);
    return param;
}

static status get_run(run_record *run, arena *a, const json_t *from, error *err) {
    if (get_figure(from, "format") != FORMAT)
        return fail(err, CORRUPT, "it names no format");
    TRY(get_state(&run->state, from, err));
    run->message = get_text(a, from, "message", NULL);
    run->trigger = get_text(a, from, "trigger", "");
    run->dry_run = json_is_true(json_object_get(from, "dry_run"));
    run->started_us = get_started_us(from);
    run->duration_us = get_duration_us(from);
    run->peak_memory_bytes = get_figure(from, "peak_memory_bytes");
    run->attempts = MAX(get_figure(from, "attempts"), 1);
    run->dredge_version = get_text(a, from, "dredge_version", "");
    run->duckdb_version = get_text(a, from, "duckdb_version", "");
    run->git_commit = get_text(a, from, "git_commit", NULL);
    run->git_dirty = json_is_true(json_object_get(from, "git_dirty"));
    run->lake = get_text(a, from, "lake", NULL);
    run->snapshot = get_pair(from, "snapshot");
    run->lake_bytes = get_pair(from, "lake_bytes");
    run->project_bytes = get_pair(from, "project_bytes");
    json_t *params = json_object_get(from, "params");
    for (void *at = json_object_iter(params); at; at = json_object_iter_next(params, at))
        LIST_ADD(a, &run->params,
                 get_param(a, json_object_iter_key(at), json_object_iter_value(at)));
    const json_t *earlier = json_object_get(from, "earlier_attempts");
    for (size_t i = 0; i < json_array_size(earlier); i++) {
        step_records steps = {0};
        TRY(get_steps(&steps, a, json_array_get(earlier, i), err));
        LIST_ADD(a, &run->abandoned, steps);
    }
    return get_steps(&run->steps, a, from, err);
}

static status parse(run_record *run, arena *a, const char *path, const char *text, error *err) {
    json_error_t problem;
    json_t *root = json_loads(text, 0, &problem);
    if (!root)
        return fail(err, CORRUPT, "%s is damaged on line %d; the run's other files may be whole",
                    path, problem.line);
    const int64_t format = get_figure(root, "format");
    run_record read = *run;
    const status result = get_run(&read, a, root, err);
    json_decref(root);
    if (format > FORMAT)
        return fail(err, UNSUPPORTED,
                    "%s has format %" PRId64 ", and this dredge reads format %d; upgrade dredge",
                    path, format, FORMAT);
    if (result != OK)
        return fail_within(err, "%s is damaged", path);
    *run = read;
    return OK;
}

status run_load(run_record *run, arena *a, error *err) {
    const char *path = arena_printf(a, "%s" RUN_RECORD, run->folder);
    SCRATCH(scratch);
    char *text;
    status result = file_read_text(&text, scratch, path, MOST_RECORD_BYTES, err);
    if (result == INVALID)
        result = fail(err, CORRUPT, "%s is damaged; the run's other files may be whole", path);
    if (result == OK)
        result = parse(run, a, path, text, err);
    return result;
}
