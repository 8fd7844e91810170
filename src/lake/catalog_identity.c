/* A recorded catalog is harmless only if it is shown to be this one, or to be gone. */
#include "lake/catalog_identity.h"

#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *schema_of(const lake *l) {
    return l->metadata_schema ? l->metadata_schema : "main";
}

static const char *this_machine(arena *a) {
    char name[HOST_NAME_MAX + 1] = {0}, *id;
    error ignored; /* many containers have none */
    const bool has_id = file_read_text(&id, a, "/etc/machine-id", 256, &ignored) == OK;
    gethostname(name, sizeof name - 1);
    const char *both = arena_printf(a, "dredge %s %s", has_id ? id : "", name);
    return arena_printf(a, "%016" PRIx64, crypto_hash64(both, strlen(both)));
}

/* Without the device, whose number differs between machines and mounts. */
static status find_inode(const char **out, arena *a, const char *path, error *err) {
    struct statx info;
    if (statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &info) != 0)
        return fail_errno(err, "cannot look at %s", path);
    *out = arena_printf(a, "%" PRIu64 "@%" PRId64, (uint64_t)info.stx_ino,
                        info.stx_mask & STATX_BTIME ? (int64_t)info.stx_btime.tv_sec : 0);
    return OK;
}

static status identify_file(catalog_identity *out, arena *a, lake *l, error *err) {
    char real[PATH_MAX];
    if (!realpath(l->catalog_file, real))
        return fail_errno(err, "cannot look at %s", l->catalog_file);
    out->address = arena_strdup(a, real);
    out->host = this_machine(a);
    return find_inode(&out->database, a, real, err);
}

static status compare_files(bool *another, arena *a, lake *l, const catalog_identity *own,
                            const catalog_identity *recorded, error *err) {
    (void)l, (void)err;
    const bool same_file = text_equal(own->database, recorded->database);
    const bool same_schema = text_equal(own->schema, recorded->schema);
    const char *there = NULL;
    error why;
    const status looked = find_inode(&there, a, recorded->address, &why);
    /* A path tells of a file only on the machine that recorded it. */
    *another = !same_schema || !(same_file || text_equal(own->host, recorded->host)) ||
               (looked == OK ? !text_equal(there, own->database) : looked != NOT_FOUND);
    return OK;
}

/* Leaves the rows at their first. The delegated engine's statements are DuckDB's. */
static status ask_postgres(sql_rows **rows, arena *a, lake *l, const char *query, error *err) {
    if (l->delegated)
        query = arena_printf(a, "FROM postgres_query(current_database(), %s)",
                             sql_quote_text(a, query));
    TRY(sql_query(rows, a, l->origin, query, SQL_NO_ARGS, err));
    return rows_next(*rows) ? OK : fail(err, FAILED, "%s does not tell who it is", l->label);
}

static status name_metadata_table(const char **name, arena *a, lake *l, error *err) {
    *name = "ducklake_metadata";
    if (!l->delegated)
        return OK;
    sql_rows *rows;
    TRY(sql_query(&rows, a, l->origin, "SELECT current_schema()", SQL_NO_ARGS, err));
    if (rows_next(rows))
        *name = arena_printf(a, "%s.%s", sql_quote_name(a, rows_text(rows, 0)), *name);
    return OK;
}

static status identify_postgres(catalog_identity *out, arena *a, lake *l, error *err) {
    const char *table;
    sql_rows *rows;
    TRY(name_metadata_table(&table, a, l, err));
    TRY(ask_postgres(&rows, a, l,
                     arena_printf(a,
                                  "SELECT d.oid::text AS database, m.tableoid::text AS metadata,"
                                  " has_function_privilege('pg_control_system()', 'execute') AND"
                                  " has_function_privilege('pg_control_checkpoint()', 'execute')"
                                  " AS may_ask FROM pg_database d, %s m"
                                  " WHERE d.datname = current_database() LIMIT 1",
                                  table),
                     err));
    out->database = arena_strdup(a, rows_text(rows, 0));
    out->schema = arena_strdup(a, rows_text(rows, 1));
    if (!rows_bool(rows, 2))
        return OK;
    TRY(ask_postgres(&rows, a, l,
                     "SELECT system_identifier::text, timeline_id::text"
                     " FROM pg_control_system(), pg_control_checkpoint()",
                     err));
    out->host = arena_strdup(a, rows_text(rows, 0));
    out->timeline = arena_strdup(a, rows_text(rows, 1));
    return OK;
}

static bool agree(const char *one, const char *other) {
    return !*one || !*other || text_equal(one, other);
}

static status compare_postgres(bool *another, arena *a, lake *l, const catalog_identity *own,
                               const catalog_identity *recorded, error *err) {
    /* A server that was recovered from another's files differs in its timeline and address alone.
     */
    const bool same_server =
        agree(own->host, recorded->host) &&
        (agree(own->timeline, recorded->timeline) || text_equal(own->address, recorded->address));
    const bool same_database = text_equal(own->database, recorded->database);
    *another = !(same_server && same_database && text_equal(own->schema, recorded->schema));
    if (!*another || !same_server || !*own->host || !*recorded->host)
        return OK;
    sql_rows *rows;
    TRY(ask_postgres(
        &rows, a, l,
        arena_printf(a, "SELECT count(*) FROM %s WHERE oid::bigint = %lld",
                     same_database ? "pg_class" : "pg_database",
                     strtoll(same_database ? recorded->schema : recorded->database, NULL, 10)),
        err));
    *another = rows_int(rows, 0) != 0;
    return OK;
}

static status identify_remote(catalog_identity *out, arena *a, lake *l, error *err) {
    (void)out, (void)a, (void)l, (void)err;
    return OK;
}

static status compare_remote(bool *another, arena *a, lake *l, const catalog_identity *own,
                             const catalog_identity *recorded, error *err) {
    (void)a, (void)l, (void)err;
    *another =
        !text_equal(own->address, recorded->address) || !text_equal(own->schema, recorded->schema);
    return OK;
}

typedef struct catalog_kind {
    const char *name;
    status (*identify)(catalog_identity *out, arena *a, lake *l, error *err);
    status (*compare)(bool *another, arena *a, lake *l, const catalog_identity *own,
                      const catalog_identity *recorded, error *err);
} catalog_kind;

static const catalog_kind *kind_of(const lake *l) {
    static const catalog_kind file = {"file", identify_file, compare_files},
                              postgres = {"postgres", identify_postgres, compare_postgres},
                              remote = {"remote", identify_remote, compare_remote};
    if (l->catalog_file)
        return &file;
    return text_starts_with(l->label, "postgres:") ? &postgres : &remote;
}

status catalog_identify(catalog_identity *out, arena *a, lake *l, error *err) {
    const catalog_kind *kind = kind_of(l);
    *out = (catalog_identity){kind->name, l->label, "", "", schema_of(l), ""};
    return kind->identify(out, a, l, err);
}

status catalog_may_be_another(bool *another, lake *l, const catalog_identity *own,
                              const catalog_identity *recorded, error *err) {
    *another = true;
    if (!text_equal(own->kind, recorded->kind))
        return OK;
    SCRATCH(a);
    return kind_of(l)->compare(another, a, l, own, recorded, err);
}

json_t *catalog_identity_json(const catalog_identity *id) {
    return json_pack("{sosososososo}", "kind", json_text(id->kind), "address",
                     json_text(id->address), "host", json_text(id->host), "database",
                     json_text(id->database), "schema", json_text(id->schema), "timeline",
                     json_text(id->timeline));
}

bool catalog_identity_read(catalog_identity *out, const json_t *object) {
    return json_unpack((json_t *)object, "{ssssssssssss}", "kind", &out->kind, "address",
                       &out->address, "host", &out->host, "database", &out->database, "schema",
                       &out->schema, "timeline", &out->timeline) == 0;
}
