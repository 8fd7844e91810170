/* A catalog on a Quack server. A client that dies inside a transaction would leave it open there
 * and block the writers, so no transaction outlasts one call.
 *
 * A write transaction holds its writes back. Each of its queries runs at once, and leaves a digest
 * of its result in a variable of the session. The commit is one call that runs the queries again,
 * raises an error if a digest differs, and then writes. A read transaction copies the lake's tables
 * to temporary ones of the same names, in one call, and reads those. */
#include "base/crypto.h"
#include "base/text.h"
#include "sql/duckdb/extras.h"
#include "sql/quack/session.h"

#include <string.h>

#define DIGEST "dredge_digest_%d"
#define IN_SCHEMA "database_name = current_database() AND schema_name = current_schema()"
#define IN_VIEW                                                                                    \
    "CASE WHEN getvariable('dredge_copied') THEN database_name = 'temp' ELSE " IN_SCHEMA " END"

enum {
    MOST_VALUES_BYTES = 256 << 10 /* of the rows that go into one statement */
};

typedef struct transaction {
    arena memory;
    bool is_begun, writes, reads, has_late_checks;
    buffer checks;       /* of queries that no earlier write affects; they run first */
    buffer shaky_checks; /* those of them that an earlier attempt failed */
    buffer steps;        /* the writes, with the other checks between them */
    const char *last;    /* the newest write, which is not in `steps` until something follows it */
    text_list written;   /* the tables that `steps` write */
    buffer cleanup;      /* undoes what the transaction has put in the session */
    int staged_tables;
} transaction;

typedef struct quack_session {
    sql client;
    const char *id;
    bool has_locks;
    quack_lease *lease;
    transaction open;
    quack_answers answers;
} quack_session;

/* Only a commit can be in doubt. */
static status settled(status result, error *err) {
    if (result == IN_DOUBT)
        err->code = FAILED;
    return result == IN_DOUBT ? FAILED : result;
}

static void start_transaction(quack_session *s, bool writes) {
    transaction *t = &s->open;
    t->is_begun = true;
    t->writes = writes;
    t->checks.arena = t->shaky_checks.arena = t->steps.arena = t->cleanup.arena = &t->memory;
}

static void end_transaction(quack_session *s) {
    if (!s->open.is_begun) /* a failed commit has ended it, and is rolled back all the same */
        return;
    /* A session outlives a lost request, and copies left in it would take later commits. */
    error ignored;
    if (s->open.cleanup.bytes && quack_call(&s->client, s->open.cleanup.data, NULL, &ignored) != OK)
        quack_disconnect(&s->client);
    quack_end_attempt(&s->answers);
    arena_free(&s->open.memory);
    s->open = (transaction){0};
}

/* `statement` may be NULL, and must last as long as the transaction. */
static void hold_back(transaction *t, const char *statement) {
    if (t->last) {
        buffer_printf(&t->steps, "%s;", t->last);
        LIST_ADD(&t->memory, &t->written, quack_written_table(&t->memory, t->last));
    }
    t->last = statement;
}

static bool may_see_writes(const transaction *t, const char *query) {
    for (size_t i = 0; i < t->written.count; i++)
        if (strcasestr(query, t->written.items[i]))
            return true;
    return false;
}

/* A call that may hold checks. */
static status call_checked(quack_session *s, const char *statements, sql_rows *rows, error *err) {
    const status result = quack_call(&s->client, statements, rows, err);
    if (result == CONFLICT)
        quack_note_conflict(&s->answers, s->client.failed_check);
    return result;
}

/* For a query that may depend on held writes, they are made and rolled back. That meets conflicts
 * as a commit does. After one, the query is asked without them, until its check shows a need. */
static status ask(quack_session *s, quack_answer *answer, const char *digest, bool late,
                  error *err) {
    const transaction *t = &s->open;
    SCRATCH(a);
    const bool replays = late && (answer->changes || !answer->was_overtaken);
    sql_rows *rows = rows_open(answer->memory);
    const status result = call_checked(
        s,
        arena_printf(a, "BEGIN; %s %s SET VARIABLE " DIGEST " = %s; %s; ROLLBACK",
                     replays ? buffer_text(&t->checks) : "", replays ? buffer_text(&t->steps) : "",
                     answer->number, digest, answer->query),
        rows, err);
    if (result == FAILED && late && !replays) { /* it may name a table that they create */
        answer->changes = true;
        return ask(s, answer, digest, late, err);
    }
    answer->was_overtaken |= result == CONFLICT;
    answer->rows = result == OK ? rows : NULL;
    return result;
}

static status query_checked(quack_session *s, const char *query, sql_rows *rows, error *err) {
    transaction *t = &s->open;
    arena *a = &t->memory;
    const bool late = may_see_writes(t, query);
    quack_answer *answer = quack_find_answer(&s->answers, query);
    const char *digest =
        arena_printf(a,
                     "(SELECT concat(count(*), ':', sum(hash(CAST(dredge_row AS VARCHAR))))"
                     " FROM (%s) dredge_row)",
                     query);
    if (!answer->rows)
        TRY(ask(s, answer, digest, late, err));
    answer->is_used = t->reads = true;
    t->has_late_checks |= late;
    const char *holds = arena_printf(a, "%s = getvariable('" DIGEST "')", digest, answer->number);
    quack_add_check(late ? &t->steps : &t->checks, holds, answer->number);
    if (answer->changes && !late)
        quack_add_check(&t->shaky_checks, holds, answer->number);
    return rows ? quack_copy_answer(rows, answer, err) : OK;
}

static status count_changes(sql *db, error *err) {
    quack_session *s = db->connection;
    transaction *t = &s->open;
    db->changed_rows = 0;
    const char *query = t->last ? quack_count_query(&t->memory, t->last) : NULL;
    if (!query)
        return fail(err, FAILED, "dredge cannot tell what a statement changes on Quack");
    sql_rows *rows = rows_open(&t->memory);
    TRY(settled(query_checked(s, query, rows, err), err));
    db->changed_rows = rows_next(rows) ? rows_int(rows, 0) : 0;
    return OK;
}

static bool is_outdated(sql *db) {
    quack_session *s = db->connection;
    if (!s || !s->open.writes || !s->open.reads)
        return false;
    transaction *t = &s->open;
    error why;
    return db->transaction_failure == CONFLICT ||
           call_checked(s,
                        arena_printf(&t->memory, "BEGIN; %s %s ROLLBACK", buffer_text(&t->checks),
                                     t->has_late_checks ? buffer_text(&t->steps) : ""),
                        NULL, &why) == CONFLICT;
}

static status refuse_write(error *err) {
    return fail(err, DENIED, "the catalog is open for reading only");
}

static status run_bound(sql *db, const char *statement, sql_rows *rows, error *err) {
    quack_session *s = db->connection;
    transaction *t = &s->open;
    const bool is_query = quack_is_query(statement);
    if (!is_query && (db->config.read_only || (db->in_transaction && !t->writes)))
        return refuse_write(err);
    if (!t->writes)
        return is_query ? quack_stream(&s->client, statement, rows, err)
                        : quack_call_int(&db->changed_rows, &s->client, statement, err);
    hold_back(t, is_query ? NULL : arena_strdup(&t->memory, statement));
    return is_query ? query_checked(s, statement, rows, err) : OK;
}

static status run(sql *db, const char *statement, sql_args args, sql_rows *rows, error *err) {
    if (text_equal(statement, "ROLLBACK")) {
        end_transaction(db->connection);
        return OK;
    }
    arena a = {0};
    status result = quack_bind(&statement, &a, statement, args, err);
    if (result == OK)
        result = run_bound(db, statement, rows, err);
    arena_free(&a);
    db->met_lock = result == CONFLICT;
    return settled(result, err);
}

/* Of two commits at once, the first to end wins, and that is always the writer's shorter one. So a
 * transaction that writers have overtaken touches the rows which each append must update. For the
 * rest of the call it is the writer that loses, and DuckLake retries that by itself. */
#define HOLD_OFF_APPENDS                                                                           \
    "UPDATE ducklake_table_stats SET next_row_id = next_row_id + 1;"                               \
    "UPDATE ducklake_table_stats SET next_row_id = next_row_id - 1;"

static status commit_writes(quack_session *s, error *err) {
    transaction *t = &s->open;
    hold_back(t, NULL);
    if (!t->steps.bytes && !t->reads)
        return OK;
    buffer call = {.arena = &t->memory};
    buffer_add(&call, "BEGIN;");
    if (s->has_locks && t->shaky_checks.bytes)
        buffer_printf(&call, "%s" HOLD_OFF_APPENDS, t->shaky_checks.data);
    buffer_add(&call, buffer_text(&t->checks));
    if (s->has_locks)
        quack_add_turn(&call, s->id, s->lease);
    buffer_printf(&call, "%s COMMIT", buffer_text(&t->steps));
    return call_checked(s, call.data, NULL, err);
}

static status commit(sql *db, error *err) {
    quack_session *s = db->connection;
    const status result = s->open.writes ? commit_writes(s, err) : OK;
    end_transaction(s);
    return result;
}

static status copy_tables(quack_session *s, error *err) {
    transaction *t = &s->open;
    arena *a = &t->memory;
    sql_rows *names = rows_open(a);
    TRY(query_checked(s,
                      "SELECT table_name FROM duckdb_tables() WHERE " IN_SCHEMA
                      " AND regexp_matches(table_name, '^(ducklake|dredge)_')",
                      names, err));
    buffer call = {.arena = a};
    buffer_printf(&call, "BEGIN; %s", buffer_text(&t->checks));
    buffer_add(&t->cleanup, "SET VARIABLE dredge_copied = false;");
    while (rows_next(names)) {
        const char *name = sql_quote_name(a, rows_text(names, 0));
        buffer_printf(&call, "CREATE TEMP TABLE %s AS FROM %s;", name, name);
        buffer_printf(&t->cleanup, "DROP TABLE IF EXISTS temp.main.%s;", name);
    }
    buffer_add(&call, "COMMIT; SET VARIABLE dredge_copied = true");
    return call_checked(s, call.data, NULL, err);
}

static status begin(sql *db, sql_access access, error *err) {
    quack_session *s = db->connection;
    if (!s)
        return fail(err, FAILED, "the connection to the catalog is lost; run dredge again");
    for (lock_wait wait = {0};;) {
        start_transaction(s, access == SQL_WRITE);
        const status result = access == SQL_WRITE ? OK : copy_tables(s, err);
        if (result != CONFLICT)
            return settled(result, err);
        end_transaction(s);
        TRY(lock_wait_pause(&wait, err));
    }
}

/* Whether rows are left. */
static bool take_values(buffer *values, sql_rows *rows) {
    buffer_clear(values);
    while (values->bytes < MOST_VALUES_BYTES) {
        if (!rows_next(rows))
            return false;
        buffer_separate(values, ",");
        for (int i = 0; i < rows_columns(rows); i++) {
            sql_value value = rows_value(rows, i);
            if (value.kind != SQL_NULL && rows_column_kind(rows, i) == SQL_TEXT)
                value = sql_sized_text(rows_text(rows, i), rows_bytes(rows, i));
            buffer_add(values, i ? "," : "(");
            quack_add_literal(values, value);
        }
        buffer_add(values, ")");
    }
    return true;
}

/* Many rows wait in a temporary table, which keeps them out of memory and the commit short.
 * `values` has the first of them. */
static status stage_rows(const char **table, quack_session *s, buffer *values, sql_rows *rows,
                         error *err) {
    static const char *const types[] = {[SQL_NULL] = "VARCHAR",
                                        [SQL_INT] = "BIGINT",
                                        [SQL_BOOL] = "BOOLEAN",
                                        [SQL_TEXT] = "VARCHAR",
                                        [SQL_BLOB] = "BLOB"};
    transaction *t = &s->open;
    *table = arena_printf(&t->memory, "temp.main.staged_by_dredge_%d", t->staged_tables++);
    buffer_printf(&t->cleanup, "DROP TABLE IF EXISTS %s;", *table);
    buffer call = {.arena = values->arena};
    buffer_printf(&call, "CREATE OR REPLACE TEMP TABLE %s ", *table);
    for (int i = 0; i < rows_columns(rows); i++)
        buffer_printf(&call, "%sc%d %s", i ? ", " : "(", i, types[rows_column_kind(rows, i)]);
    buffer_add(&call, ");");
    for (; values->bytes; take_values(values, rows)) {
        buffer_printf(&call, "INSERT INTO %s VALUES %s", *table, values->data);
        TRY(quack_call(&s->client, call.data, NULL, err));
        buffer_clear(&call);
    }
    return OK;
}

static status hold_rows(quack_session *s, arena *a, const char *into, sql_rows *rows, error *err) {
    buffer values = {.arena = a};
    const char *staged = NULL;
    if (take_values(&values, rows))
        TRY(settled(stage_rows(&staged, s, &values, rows, err), err));
    hold_back(&s->open,
              arena_printf(&s->open.memory, "INSERT INTO %s %s %s", into,
                           staged ? "SELECT * FROM" : "VALUES", staged ? staged : values.data));
    return OK;
}

static status insert(sql *db, const char *into, sql_rows *rows, error *err) {
    quack_session *s = db->connection;
    if (db->config.read_only || (db->in_transaction && !s->open.writes))
        return refuse_write(err);
    if (!db->in_transaction)
        start_transaction(s, true);
    arena a = {0};
    status result = rows_count(rows) ? hold_rows(s, &a, into, rows, err) : OK;
    arena_free(&a);
    if (db->in_transaction)
        return result;
    if (result == OK)
        result = commit_writes(s, err);
    end_transaction(s);
    db->met_lock = result == CONFLICT;
    return result;
}

static status open_session(sql *db, error *err) {
    quack_session *s = db->connection = NEW(&db->memory, quack_session);
    s->id = crypto_uuid(&db->memory);
    TRY(settled(quack_connect(&s->client, &db->config, err), err));
    if (db->config.read_only)
        return OK;
    return settled(quack_prepare_locks(&s->has_locks, &s->client, err), err);
}

static void close_session(sql *db) {
    quack_session *s = db->connection;
    if (!s)
        return;
    end_transaction(s);
    quack_end_attempt(&s->answers);
    quack_lease_release(s->lease, &s->client);
    quack_disconnect(&s->client);
    db->connection = NULL;
}

/* Where there is no lake, there is nothing to lock, and the caller will find that out. */
static status lock(sql *db, error *err) {
    quack_session *s = db->connection;
    if (!s->has_locks)
        return OK;
    return settled(quack_lease_take(&s->lease, &db->memory, &s->client, err), err);
}

static status recover(sql *db, error *err) {
    quack_session *s = db->connection;
    const char *old = s->id;
    quack_end_attempt(&s->answers); /* their digests end with the session */
    quack_disconnect(&s->client);
    s->id = crypto_uuid(&db->memory);
    TRY(settled(quack_connect(&s->client, &db->config, err), err));
    return s->has_locks ? settled(quack_shut_out(&s->client, old, err), err) : OK;
}

static status slice_start(int64_t *start, sql *db, const char *table, int64_t end, error *err) {
    return sql_duckdb_driver.slice_start(start, db, table, end, err);
}

bool sql_duckdb_is_local(const sql *db) {
    return db->driver == &sql_duckdb_driver;
}

sql *sql_duckdb_local(const char **query, arena *a, sql *db) {
    if (db->driver != &sql_quack_driver)
        return db;
    *query = quack_forward(a, *query);
    return &((quack_session *)db->connection)->client;
}

const sql_driver sql_quack_driver = {
    .open = open_session,
    .close = close_session,
    .run = run,
    .insert = insert,
    .begin = begin,
    .commit = commit,
    .count_changes = count_changes,
    .is_outdated = is_outdated,
    .lock = lock,
    .recover = recover,
    .slice_start = slice_start,
    .position_column = "rowid",
    .position_prefix = "",
    .position_suffix = "",
    .tables_query = "SELECT table_name FROM duckdb_tables() WHERE " IN_VIEW
                    " AND table_name <> '" QUACK_LOCK_TABLE "' ORDER BY 1",
    .columns_query = "SELECT column_name FROM duckdb_columns() WHERE " IN_VIEW
                     " AND lower(table_name) = lower(?) ORDER BY column_index",
};

/* What the queries of a transaction returned, for its next attempt. A commit fails if any writer
 * commits after its first query, so beside a busy writer it must not wait for a dozen of them
 * again. An old answer is as safe as a new one, since the commit checks them all. */

enum {
    MOST_KEPT_ANSWERS = 256
};

quack_answer *quack_find_answer(quack_answers *all, const char *query) {
    for (size_t i = 0; i < all->list.count; i++)
        if (!all->list.items[i].is_used && text_equal(all->list.items[i].query, query))
            return &all->list.items[i];
    LIST_ADD(&all->memory, &all->list,
             (quack_answer){.number = (int)all->list.count,
                            .query = arena_strdup(&all->memory, query),
                            .memory = NEW(&all->memory, arena)});
    return &all->list.items[all->list.count - 1];
}

status quack_copy_answer(sql_rows *to, const quack_answer *answer, error *err) {
    sql_rows *from = answer->rows;
    TRY(rows_rewind(from, err));
    for (int i = 0; i < rows_columns(from); i++)
        rows_add_column(to, rows_column_name(from, i));
    while (rows_next(from)) {
        for (int i = 0; i < rows_columns(from); i++)
            rows_add_value(to, rows_value(from, i));
        TRY(rows_end_row(to, err));
    }
    return rows_rewind(to, err);
}

void quack_note_conflict(quack_answers *all, int64_t number) {
    all->met_conflict = true;
    if (number != NONE && (size_t)number < all->list.count)
        all->list.items[number].changes = true;
}

void quack_end_attempt(quack_answers *all) {
    const bool keeps = all->met_conflict && all->list.count <= MOST_KEPT_ANSWERS;
    all->met_conflict = false;
    for (size_t i = 0; i < all->list.count; i++) {
        quack_answer *answer = &all->list.items[i];
        answer->is_used = false;
        if (!keeps || answer->changes) {
            arena_free(answer->memory);
            answer->rows = NULL;
        }
    }
    if (keeps)
        return;
    arena_free(&all->memory);
    *all = (quack_answers){0};
}
