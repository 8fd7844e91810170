/* People's SQL: attaching their lake, splitting a script, and running each statement. */
#include "sql/duckdb/script.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "sql/address.h"
#include "sql/duckdb/session.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Runs one of a person's statements. The rows of a query are streamed and counted. The first few
 * are handed back to DuckDB through a table function, as only DuckDB can spell every type as text.
 */

#define SAMPLE_FUNCTION "__dredge_sample"

typedef struct result_sample {
    duckdb_logical_type types[SCRIPT_SHOWN_COLUMNS];
    duckdb_data_chunk chunks[SCRIPT_SHOWN_ROWS];
    size_t column_count, chunk_count, next_chunk;
} result_sample;

static void bind_sample(duckdb_bind_info info) {
    const result_sample *sample = duck.bind_get_extra_info(info);
    for (size_t i = 0; i < sample->column_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "c%zu", i);
        duck.bind_add_result_column(info, name, sample->types[i]);
    }
}

static void start_sample(duckdb_init_info info) {
    ((result_sample *)duck.init_get_extra_info(info))->next_chunk = 0;
}

static void scan_sample(duckdb_function_info info, duckdb_data_chunk out) {
    result_sample *sample = duck.function_get_extra_info(info);
    if (sample->next_chunk == sample->chunk_count)
        return;
    duckdb_data_chunk chunk = sample->chunks[sample->next_chunk++];
    for (size_t i = 0; i < sample->column_count; i++)
        duck.vector_reference_vector(duck.data_chunk_get_vector(out, i),
                                     duck.data_chunk_get_vector(chunk, i));
    duck.data_chunk_set_size(out, duck.data_chunk_get_size(chunk));
}

static status register_sample(sql *db, error *err) {
    duck_session *session = db->connection;
    session->sample = NEW(&db->memory, result_sample);
    duckdb_table_function function = duck.create_table_function();
    duck.table_function_set_name(function, SAMPLE_FUNCTION);
    duck.table_function_set_extra_info(function, session->sample, NULL);
    duck.table_function_set_bind(function, bind_sample);
    duck.table_function_set_init(function, start_sample);
    duck.table_function_set_function(function, scan_sample);
    const duckdb_state state = duck.register_table_function(session->link, function);
    duck.destroy_table_function(&function);
    return state == DuckDBSuccess ? OK : fail(err, FAILED, "DuckDB refuses " SAMPLE_FUNCTION);
}

static void clear_sample(result_sample *sample) {
    while (sample->column_count)
        duck.destroy_logical_type(&sample->types[--sample->column_count]);
    while (sample->chunk_count)
        duck.destroy_data_chunk(&sample->chunks[--sample->chunk_count]);
}

static status spell_sample(script_result *out, arena *a, sql *db, error *err) {
    const duck_session *session = db->connection;
    /* A name without its catalog would be looked for in the lake, which takes a transaction. */
    const char *query = arena_printf(
        a,
        "SELECT CASE WHEN system.main.length(COLUMNS(*)) > %d"
        " THEN system.main.concat(system.main.left(COLUMNS(*), %d), '" SCRIPT_CUT_MARK
        "') ELSE COLUMNS(*) END"
        " FROM (SELECT CAST(COLUMNS(*) AS VARCHAR) FROM (FROM system.main." SAMPLE_FUNCTION
        "() LIMIT %d))",
        SCRIPT_SHOWN_CHARACTERS, SCRIPT_SHOWN_CHARACTERS, SCRIPT_SHOWN_ROWS);
    out->shown = rows_open(a);
    duckdb_result answer = {0};
    const status result = duck.query(session->link, query, &answer) == DuckDBSuccess
                              ? duck_read_result(db, &answer, out->shown, err)
                              : duck_fail(duck.result_error(&answer), err);
    duck.destroy_result(&answer);
    return result == OK ? rows_rewind(out->shown, err) : result;
}

/* DuckDB points into the statement with "LINE 2:". That becomes the line of the file. */
static status fail_at(const char *file, const script_statement *statement, const char *message,
                      error *err) {
    static const char pointer[] = "\nLINE ";
    const char *inside = message ? strstr(message, pointer) : NULL;
    const int64_t offset = inside ? strtoll(inside + strlen(pointer), NULL, 10) - 1 : 0;
    driver_set_error(err, FAILED, "DuckDB", message);
    if (offset > 0)
        return fail_within(err, "%s:%" PRId64 " (at line %" PRId64 ")", file, statement->line,
                           statement->line + offset);
    return fail_within(err, "%s:%" PRId64, file, statement->line);
}

typedef struct execution {
    script_result *out;
    arena *arena;
    sql *db;
    const char *file;
    const script_statement *statement;
    result_sample *sample;
} execution;

static status read_answer(const execution *e, duckdb_result *answer, error *err) {
    if (duck.result_error(answer))
        return fail_at(e->file, e->statement, duck.result_error(answer), err);
    if (duck.result_return_type(*answer) != DUCKDB_RESULT_TYPE_QUERY_RESULT)
        return OK;
    script_result *out = e->out;
    result_sample *sample = e->sample;
    clear_sample(sample);
    *out = (script_result){0};
    for (idx_t i = 0; i < MIN(duck.column_count(answer), SCRIPT_SHOWN_COLUMNS); i++) {
        LIST_ADD(e->arena, &out->columns, arena_strdup(e->arena, duck.column_name(answer, i)));
        sample->types[sample->column_count++] = duck.column_logical_type(answer, i);
    }
    for (duckdb_data_chunk chunk; (chunk = duck.fetch_chunk(*answer));) {
        const int64_t rows = (int64_t)duck.data_chunk_get_size(chunk);
        if (rows > 0 && out->row_count < SCRIPT_SHOWN_ROWS)
            sample->chunks[sample->chunk_count++] = chunk;
        else
            duck.destroy_data_chunk(&chunk);
        out->row_count += rows;
    }
    /* CHECKPOINT and calls like it answer with an empty column of this name. */
    out->is_query = out->row_count > 0 || out->columns.count != 1 ||
                    !text_equal(out->columns.items[0], "Success");
    const char *failure = duck.result_error(answer);
    return failure ? fail_at(e->file, e->statement, failure, err) : OK;
}

static status stream_part(const execution *e, duckdb_extracted_statements parts, idx_t index,
                          error *err) {
    const duck_session *session = e->db->connection;
    duckdb_prepared_statement prepared = NULL;
    duckdb_pending_result pending = NULL;
    duckdb_result answer = {0};
    status result;
    if (duck.prepare_extracted_statement(session->link, parts, index, &prepared) != DuckDBSuccess)
        result = fail_at(e->file, e->statement, duck.prepare_error(prepared), err);
    else if (duck.pending_prepared_streaming(prepared, &pending) != DuckDBSuccess)
        result = fail_at(e->file, e->statement, duck.pending_error(pending), err);
    else if (duck.execute_pending(pending, &answer) != DuckDBSuccess)
        result = fail_at(e->file, e->statement, duck.result_error(&answer), err);
    else
        result = read_answer(e, &answer, err);
    duck.destroy_result(&answer);
    duck.destroy_pending(&pending);
    duck.destroy_prepare(&prepared);
    return result;
}

/* One statement may stand for several: a PIVOT first creates a type. */
static status stream(const execution *e, error *err) {
    const duck_session *session = e->db->connection;
    duckdb_extracted_statements parts = NULL;
    const idx_t count = duck.extract_statements(session->link, e->statement->text, &parts);
    status result =
        count ? OK : fail_at(e->file, e->statement, duck.extract_statements_error(parts), err);
    for (idx_t i = 0; result == OK && i < count; i++)
        result = stream_part(e, parts, i, err);
    duck.destroy_extracted(&parts);
    return result;
}

static status run_whole(const execution *e, error *err) {
    const duck_session *session = e->db->connection;
    duckdb_result answer = {0};
    const status result = duck.query(session->link, e->statement->text, &answer) == DuckDBSuccess
                              ? read_answer(e, &answer, err)
                              : fail_at(e->file, e->statement, duck.result_error(&answer), err);
    duck.destroy_result(&answer);
    return result;
}

static bool starts_with_one_of(const char *text, const char *const *starts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strncasecmp(text, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

bool script_may_change_session(const script_statement *statement) {
    static const char *const harmless[] = {"select", "from",  "with", "create", "insert", "update",
                                           "delete", "merge", "copy", "begin",  "commit"};
    return !starts_with_one_of(statement->text, harmless, COUNT_OF(harmless));
}

/* Only a prepared statement can be streamed, and it may be bound twice. That is for queries, then,
 * and not for DuckLake's calls, which do part of their work while they are bound. */
static bool may_return_many_rows(const char *text) {
    static const char *const starts[] = {"select", "from",  "with",    "values",
                                         "table",  "pivot", "unpivot", "("};
    return starts_with_one_of(text, starts, COUNT_OF(starts));
}

status script_run(script_result *out, arena *a, sql *db, const char *file,
                  const script_statement *statement, error *err) {
    const duck_session *session = db->connection;
    *out = (script_result){0};
    if (!session->sample)
        TRY(register_sample(db, err));
    const execution e = {out, a, db, file, statement, session->sample};
    status result = may_return_many_rows(statement->text) ? stream(&e, err) : run_whole(&e, err);
    if (result == OK && out->row_count > 0 && spell_sample(out, a, db, err) != OK)
        result = fail_within(err, "%s:%" PRId64 ": cannot show the result", file, statement->line);
    clear_sample(e.sample);
    return result;
}

status script_parse(sql *db, const char *file, const script_statement *statement, error *err) {
    const duck_session *session = db->connection;
    duckdb_extracted_statements parts = NULL;
    const char *message = duck.extract_statements(session->link, statement->text, &parts)
                              ? NULL
                              : duck.extract_statements_error(parts);
    /* A PRAGMA is also expanded, which may fail for want of what an earlier statement makes. */
    const status result = message && text_starts_with(message, "Parser Error")
                              ? fail_at(file, statement, message, err)
                              : OK;
    duck.destroy_extracted(&parts);
    return result;
}

bool script_abandon_transaction(sql *db) {
    error none_open;
    return duck_run(db, "ROLLBACK", SQL_NO_ARGS, NULL, &none_open) == OK;
}

/* Finds where statements begin and end, by DuckDB's rules for quotes and comments. Whatever is left
 * open runs to the end of the text, where DuckDB's parser reports it. */

static bool is_letter(char c) {
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

/* NULL if it is never closed. */
static const char *after_block_comment(const char *at) {
    for (int64_t depth = 0; *at;) {
        const int change = text_starts_with(at, "/*") - text_starts_with(at, "*/");
        at += change ? 2 : 1;
        depth += change;
        if (!depth)
            return at;
    }
    return NULL;
}

/* `at` itself if no space or comment starts there. */
static const char *after_blank(const char *at) {
    if (text_starts_with(at, "--"))
        return at + strcspn(at, "\r\n");
    if (text_starts_with(at, "\xC2\xA0")) /* a no-break space */
        return at + 2;
    const char *end = text_starts_with(at, "/*") ? after_block_comment(at) : NULL;
    return end ? end : at + strspn(at, " \t\r\n\f\v");
}

static const char *after_quotes(const char *at, bool has_escapes) {
    const char quote = *at++;
    for (; *at; at++) {
        if ((has_escapes && *at == '\\' && at[1]) || (*at == quote && at[1] == quote))
            at++;
        else if (*at == quote)
            return at + 1;
    }
    return at;
}

static const char *after_dollar(const char *at) {
    size_t tag_bytes = 1;
    while (is_letter(at[tag_bytes]))
        tag_bytes++;
    if (at[tag_bytes++] != '$' || isdigit((unsigned char)at[1]))
        return at + 1;
    const char *end = at + tag_bytes;
    while (*end && strncmp(end, at, tag_bytes) != 0)
        end++;
    return *end ? end + tag_bytes : end;
}

static const char *after_token(const char *at) {
    if (*at == '\'' || *at == '"')
        return after_quotes(at, false);
    if ((*at == 'e' || *at == 'E') && at[1] == '\'')
        return after_quotes(at + 1, true);
    if (*at == '$')
        return after_dollar(at);
    if (text_starts_with(at, "/*"))
        return at + strlen(at);
    if (!is_letter(*at))
        return at + 1;
    while (is_letter(*at) || *at == '$')
        at++;
    return at;
}

script_statements script_split(arena *a, const char *text) {
    script_statements found = {0};
    const char *start = NULL, *end = NULL, *counted = text;
    int64_t line = 1;
    for (const char *at = text; *at || start;) {
        const char *next = after_blank(at);
        if (next > at) {
            at = next;
        } else if (*at && *at != ';') {
            start = start ? start : at;
            at = end = after_token(at);
        } else {
            for (; start && counted < start; counted++)
                line += *counted == '\n' || (*counted == '\r' && counted[1] != '\n');
            if (start)
                LIST_ADD(a, &found,
                         (script_statement){arena_strndup(a, start, (size_t)(end - start)), line});
            start = NULL;
            at += *at == ';';
        }
    }
    return found;
}

/* Prepares a DuckDB for people's SQL, and attaches their lake to it. */

#define CATALOG_WAIT_US (15 * SECOND_US)

status script_configure(sql *db, int64_t threads, error *err) {
    static const char *const usual[] = {
        "SET autoload_known_extensions = true",
        "SET autoinstall_known_extensions = true",
        "RESET enable_external_file_cache",
        "RESET allocator_flush_threshold",
        "RESET allocator_bulk_deallocation_flush_threshold",
    };
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        TRY(driver_exec(db, usual[i], err));
    return driver_exec(db, arena_printf(&db->memory, "SET threads = %" PRId64, threads), err);
}

static status load_extensions(arena *a, sql *db, const sql_config *catalog, error *err) {
    TRY(sql_duckdb_load(db, "ducklake", err));
    const catalog_traits *traits = sql_traits_of(catalog);
    return traits->load ? traits->load(a, db, catalog, err) : OK;
}

static const char *database_name(arena *a, const char *lake_name) {
    static const char *const taken[] = {"main", "memory", "system", "temp"};
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        if (strcasecmp(lake_name, taken[i]) == 0)
            return arena_printf(a, "%s_lake", lake_name);
    return lake_name;
}

static const char *attach_statement(arena *a, const sql_config *catalog, const script_lake *lake) {
    if (catalog->managed)
        return arena_printf(a, "ATTACH IF NOT EXISTS %s",
                            sql_quote_text(a, arena_printf(a, "md:%s", catalog->managed)));
    const char *address =
        arena_printf(a, "ducklake:%s:%s", sql_traits_of(catalog)->scheme, catalog->target);
    buffer text = {.arena = a};
    buffer_printf(&text, "ATTACH %s AS %s (", sql_quote_text(a, address),
                  sql_quote_name(a, database_name(a, lake->name)));
    if (catalog->schema)
        buffer_printf(&text, "METADATA_SCHEMA %s, ", sql_quote_text(a, catalog->schema));
    if (lake->new_data_path)
        buffer_printf(&text, "DATA_PATH %s)", sql_quote_text(a, lake->new_data_path));
    else
        buffer_add(&text, "CREATE_IF_NOT_EXISTS false, AUTOMATIC_MIGRATION false)");
    return buffer_text(&text);
}

static status attach_when_free(sql *db, const char *statement, error *err) {
    for (lock_wait wait = {.limit_us = CATALOG_WAIT_US};;) {
        const status result = duck_run(db, statement, SQL_NO_ARGS, NULL, err);
        if (result == OK || err->cause != CAUSE_CATALOG_IN_USE)
            return result;
        TRY(lock_wait_pause(&wait, err));
    }
}

status script_attach(const char **name, arena *a, sql *db, const script_lake *lake, error *err) {
    sql_config catalog = {.delegated = true, .schema = lake->metadata_schema};
    const char *label;
    TRY(sql_parse_address(&catalog, &label, a, lake->address, err));
    *name = catalog.managed ? catalog.managed : database_name(a, lake->name);
    if (load_extensions(a, db, &catalog, err) == OK &&
        attach_when_free(db, attach_statement(a, &catalog, lake), err) == OK)
        return OK;
    duck_hide_secret(&(sql){.config = catalog}, err);
    if (sql_traits_of(&catalog)->opaque_password)
        error_set(err, FAILED, "DuckDB's message may hold the password; ATTACH it there to see it");
    return fail_within(err, "cannot attach the lake %s", lake->name);
}
