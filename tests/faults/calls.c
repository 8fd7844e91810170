/* Stands between dredge and its catalog and store. CMakeLists.txt gives the linker a --wrap for
 * each line that starts with WRAP, so a new call needs only its few lines here. A wrapper leaves
 * things as a real failure of its call would. */
#include "fault.h"
#include "sql/driver.h"
#include "store/probe.h"

#define WRAP(name, ...)                                                                            \
    __typeof__(name) __real_##name, __wrap_##name;                                                 \
    status __wrap_##name(__VA_ARGS__)

/* Makes `call` unless the fault forbids it, and yields the status that the caller gets. */
#define UNDER(f, call) reply((f), is_made(f) ? (call) : OK, err)

/* The whole body of a wrapper. */
#define STORE_CALL(name, ...)                                                                      \
    const fault f = fault_at(#name);                                                               \
    return UNDER(f, __real_##name(__VA_ARGS__))
#define STATEMENT(name, ...)                                                                       \
    const fault f = fault_on(&db->config, #name);                                                  \
    return spoil_transaction(db, f, UNDER(f, __real_##name(__VA_ARGS__)))

static bool is_made(fault f) {
    return f == FAULT_NONE || f == FAULT_LOSE;
}

static status reply(fault f, status real, error *err) {
    return f == FAULT_NONE ? real : fail(err, FAILED, "injected fault");
}

/* Databases in memory and scratch databases are no part of a lake. */
static fault fault_on(const sql_config *config, const char *call) {
    return config->target && !config->disposable ? fault_at(call) : FAULT_NONE;
}

static status spoil_transaction(sql *db, fault f, status result) {
    if (f != FAULT_NONE && db->in_transaction)
        db->transaction_failure = result;
    return result;
}

WRAP(sql_open, sql **out, arena *a, const sql_config *config, error *err) {
    const fault f = fault_on(config, "sql_open");
    return UNDER(f, __real_sql_open(out, a, config, err));
}

WRAP(sql_open_locked, sql **out, arena *a, const sql_config *config, error *err) {
    const fault f = fault_on(config, "sql_open_locked");
    return UNDER(f, __real_sql_open_locked(out, a, config, err));
}

WRAP(sql_exec, sql *db, const char *statement, sql_args args, error *err) {
    STATEMENT(sql_exec, db, statement, args, err);
}

WRAP(sql_query, sql_rows **out, arena *a, sql *db, const char *query, sql_args args, error *err) {
    STATEMENT(sql_query, out, a, db, query, args, err);
}

WRAP(sql_query_int, int64_t *out, sql *db, const char *query, sql_args args, error *err) {
    STATEMENT(sql_query_int, out, db, query, args, err);
}

WRAP(sql_list_tables, text_list *names, arena *a, sql *db, error *err) {
    STATEMENT(sql_list_tables, names, a, db, err);
}

WRAP(sql_list_columns, text_list *names, arena *a, sql *db, const char *table, error *err) {
    STATEMENT(sql_list_columns, names, a, db, table, err);
}

WRAP(sql_recover, sql *db, error *err) {
    STATEMENT(sql_recover, db, err);
}

WRAP(sql_bulk_finish, sql_bulk *bulk, error *err) {
    sql *db = sql_bulk_database(bulk);
    STATEMENT(sql_bulk_finish, bulk, err);
}

WRAP(sql_vacuum, int64_t *freed_bytes, sql *db, sql_vacuum_mode mode, error *err) {
    STATEMENT(sql_vacuum, freed_bytes, db, mode, err);
}

WRAP(sql_begin, sql *db, sql_access access, error *err) {
    const fault f = fault_on(&db->config, "sql_begin");
    const status result = UNDER(f, __real_sql_begin(db, access, err));
    if (f == FAULT_LOSE)
        sql_rollback(db);
    return result;
}

WRAP(sql_commit, sql *db, error *err) {
    const fault f = fault_on(&db->config, "sql_commit");
    const status result = UNDER(f, __real_sql_commit(db, err));
    if (!is_made(f))
        sql_rollback(db);
    if (f == FAULT_LOSE || f == FAULT_DROP)
        return fail(err, IN_DOUBT, "injected fault: a commit got no reply");
    return result;
}

WRAP(store_resolve, const char **resolved, arena *a, store *s, const char *path, error *err) {
    STORE_CALL(store_resolve, resolved, a, s, path, err);
}

WRAP(store_stat, store_object *out, store *s, const char *path, error *err) {
    STORE_CALL(store_stat, out, s, path, err);
}

WRAP(store_identify, uint64_t *identity, bool *exists, store *s, const char *path, error *err) {
    STORE_CALL(store_identify, identity, exists, s, path, err);
}

WRAP(store_list, store *s, const char *folder, store_visitor visit, void *context, error *err) {
    STORE_CALL(store_list, s, folder, visit, context, err);
}

WRAP(store_fetch, store *s, arena *a, store_file *files, size_t count, error *err) {
    STORE_CALL(store_fetch, s, a, files, count, err);
}

WRAP(store_stage, store *s, arena *a, store_file *file, error *err) {
    STORE_CALL(store_stage, s, a, file, err);
}

WRAP(store_publish, store *s, const store_file *files, size_t count, error *err) {
    STORE_CALL(store_publish, s, files, count, err);
}

WRAP(store_copy, store *s, const store_pair *pairs, size_t count, error *err) {
    STORE_CALL(store_copy, s, pairs, count, err);
}

WRAP(store_probe, bucket_probe *out, arena *a, store *s, const char *folder, error *err) {
    *out = (bucket_probe){0};
    STORE_CALL(store_probe, out, a, s, folder, err);
}

WRAP(store_free_bytes, int64_t *bytes, store *s, const char *folder, error *err) {
    STORE_CALL(store_free_bytes, bytes, s, folder, err);
}

static status spoil_outcomes(store_removal *items, size_t count, fault f, status result) {
    for (size_t i = 0; i < count && f != FAULT_NONE; i++) {
        items[i].outcome = FAILED;
        items[i].message = "injected fault";
    }
    return result;
}

WRAP(store_remove, store *s, arena *a, store_removal *items, size_t count, error *err) {
    const fault f = fault_at("store_remove");
    return spoil_outcomes(items, count, f, UNDER(f, __real_store_remove(s, a, items, count, err)));
}

WRAP(store_rename, store *s, arena *a, store_removal *items, const char *const *targets,
     size_t count, error *err) {
    const fault f = fault_at("store_rename");
    return spoil_outcomes(items, count, f,
                          UNDER(f, __real_store_rename(s, a, items, targets, count, err)));
}
