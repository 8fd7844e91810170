/* The worker's side of sql_worker.h. */
#include "jobs/steps/sql_worker.h"

#include "base/json.h"
#include "base/scratch.h"
#include "base/text.h"
#include "os/machine.h"
#include "os/process.h"
#include "sql/duckdb/extras.h"
#include "sql/duckdb/script.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MOST_QUOTED_BYTES = 4000 /* of the statement that comes with a result */
};

typedef struct worker {
    arena *arena;
    json_t *setup;
    sql *db;
    const char *lake; /* as it is attached, or NULL */
    int64_t statements;
    bool entered; /* and nothing has run since that could undo it */
} worker;

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static int64_t number_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static bool is_set(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static void reply(json_t *message) {
    char *line = json_dumps(message, JSON_COMPACT);
    dprintf(PROCESS_CHANNEL_FD, "%s\n", line ? line : "");
    free(line);
    json_decref(message);
}

/* `storage` may be there only for backups, so a job that has no need of the extension runs without
 * it. */
static status reach_storage(worker *w, const char *extension, const char *key, error *err) {
    const json_t *statements = json_object_get(w->setup, key);
    const bool needed = is_set(w->setup, arena_printf(w->arena, "needs_%s", extension));
    if (!needed && !json_array_size(statements))
        return OK;
    if (sql_duckdb_load(w->db, extension, err) != OK) {
        if (needed)
            return error_code(err);
        fprintf(stderr, "SQL steps cannot use `storage`: %s\n", err->message);
        return OK;
    }
    for (size_t i = 0; i < json_array_size(statements); i++)
        TRY(sql_exec(w->db, json_string_value(json_array_get(statements, i)), SQL_NO_ARGS, err));
    return OK;
}

static status set_up(worker *w, error *err) {
    scratch *space;
    TRY(scratch_open(&space, w->arena, err));
    const sql_config config = {.dialect = SQL_DUCKDB,
                               .memory_bytes = number_of(w->setup, "memory_bytes"),
                               .temp_folder = scratch_folder(space)};
    sql_duckdb_choose(text_of(w->setup, "duckdb"));
    TRY(sql_open(&w->db, w->arena, &config, err));
    if (is_set(w->setup, "parse_only"))
        return OK;
    TRY(script_configure(w->db, number_of(w->setup, "threads"), err));
    TRY(reach_storage(w, "httpfs", "storage", err));
    TRY(reach_storage(w, "azure", "azure_storage", err));
    const script_lake lake = {.name = text_of(w->setup, "lake"),
                              .address = text_of(w->setup, "catalog"),
                              .metadata_schema = text_of(w->setup, "metadata_schema"),
                              .new_data_path = text_of(w->setup, "new_data_path")};
    return lake.name ? script_attach(&w->lake, w->arena, w->db, &lake, err) : OK;
}

/* Each file starts in the lake and with the parameters, whatever the one before has set. */
static status enter(worker *w, arena *a, error *err) {
    const char *home = sql_quote_name(a, w->lake ? w->lake : "memory");
    TRY(sql_exec(w->db, arena_printf(a, "USE %s.main", home), SQL_NO_ARGS, err));
    const json_t *params = json_object_get(w->setup, "params");
    for (size_t i = 0; i < json_array_size(params); i++) {
        const json_t *param = json_array_get(params, i);
        const char *name = text_of(param, "name");
        const char *statement = arena_printf(a, "SET VARIABLE %s = CAST(? AS %s)",
                                             sql_quote_name(a, name), text_of(param, "type"));
        if (sql_exec(w->db, statement, SQL_ARGS(sql_text(text_of(param, "value"))), err) != OK)
            return fail_within(err, "the parameter %s", name);
    }
    return OK;
}

static json_t *describe(arena *a, const script_statement *statement, const script_result *result) {
    json_t *columns = json_array(), *rows = json_array();
    for (size_t i = 0; i < result->columns.count; i++)
        json_array_append_new(columns, json_text(result->columns.items[i]));
    while (result->shown && rows_next(result->shown)) {
        json_t *row = json_array();
        for (int i = 0; i < rows_columns(result->shown); i++)
            json_array_append_new(row, json_text(rows_text(result->shown, i)));
        json_array_append_new(rows, row);
    }
    const size_t bytes = utf8_fitting_bytes(statement->text, MOST_QUOTED_BYTES);
    const char *text = arena_printf(a, "%.*s%s", (int)bytes, statement->text,
                                    statement->text[bytes] ? SCRIPT_CUT_MARK : "");
    return json_pack("{s{sosIsososI}}", "result", "sql", json_text(text), "line",
                     (json_int_t)statement->line, "columns", columns, "rows", rows, "row_count",
                     (json_int_t)result->row_count);
}

static status run_statement(worker *w, const char *file, const script_statement *statement,
                            error *err) {
    SCRATCH(a);
    script_result result;
    const status outcome = script_run(&result, a, w->db, file, statement, err);
    if (outcome == OK && result.is_query)
        reply(describe(a, statement, &result));
    return outcome;
}

/* All of a file is parsed first, so that a slip near its end does not leave it half done. */
static status run_file(worker *w, arena *a, const json_t *request, error *err) {
    const char *file = text_of(request, "file"), *text = text_of(request, "text");
    const script_statements all = script_split(a, text ? text : "");
    w->statements = (int64_t)all.count;
    for (size_t i = 0; i < all.count; i++)
        TRY(script_parse(w->db, file, &all.items[i], err));
    if (is_set(w->setup, "parse_only"))
        return OK;
    if (!w->entered)
        TRY(enter(w, a, err));
    w->entered = true;
    for (size_t i = 0; i < all.count; i++) {
        w->entered = w->entered && !script_may_change_session(&all.items[i]);
        TRY(run_statement(w, file, &all.items[i], err));
    }
    if (script_abandon_transaction(w->db))
        return fail(err, FAILED,
                    "%s leaves a transaction open, so it was rolled back; end it with COMMIT",
                    file);
    return OK;
}

/* The snapshot that this worker last made, NONE if it made none, or null if that cannot be told.
 * The extension knows it without reading the catalog. */
static json_t *last_commit(const worker *w, arena *a) {
    if (!w->lake)
        return json_null();
    const char *query = arena_printf(a,
                                     "SELECT coalesce(CAST(id AS BIGINT), -1)"
                                     " FROM system.main.ducklake_last_committed_snapshot(%s)",
                                     sql_quote_text(a, w->lake));
    int64_t snapshot;
    error unknown; /* as for a lake that another service manages */
    return sql_query_int(&snapshot, w->db, query, SQL_NO_ARGS, &unknown) == OK
               ? json_integer(snapshot)
               : json_null();
}

static bool answer(worker *w, json_t *request) {
    SCRATCH(a);
    error err;
    const bool first = !w->setup;
    if (first)
        w->setup = json_incref(request);
    const status outcome = first ? set_up(w, &err) : run_file(w, a, request, &err);
    reply(json_pack("{sosIsIso}", "error", json_text(outcome == OK ? NULL : err.message),
                    "statements", (json_int_t)w->statements, "peak_memory_bytes",
                    (json_int_t)machine_take_peak_memory_bytes(), "last_commit",
                    outcome == OK && !first ? last_commit(w, a) : json_null()));
    return outcome == OK;
}

status sql_worker_serve(arena *a, error *err) {
    int type;
    FILE *channel =
        getsockopt(PROCESS_CHANNEL_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0
            ? fdopen(fcntl(PROCESS_CHANNEL_FD, F_DUPFD_CLOEXEC, 0), "r")
            : NULL;
    if (!channel)
        return fail(err, INVALID, "only `dredge run` starts " SQL_WORKER_COMMAND);
    /* A lake loses nothing when its writer dies, so there is nothing to wait for. */
    signal(SIGTERM, SIG_DFL);
    worker w = {.arena = a};
    char *line = NULL;
    size_t capacity = 0;
    for (bool going = true; going && getline(&line, &capacity, channel) > 0;) {
        json_t *request = json_loads(line, 0, NULL);
        going = request && answer(&w, request);
        json_decref(request);
    }
    json_release_with(a, w.setup);
    free(line);
    fclose(channel);
    return OK;
}
