/* Reads and writes markers. One is rewritten only when it no longer describes its catalog, so a
 * run with nothing to do writes nothing. */
#include "lake/files/marker.h"

#include "base/crypto.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "lake/catalog/contents.h"
#include "lake/files/data_path.h"
#include "lake/lake.h"
#include "os/disk.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Tells a catalog from its copies, which have the same rows, and knows it again under another host
 * name or after a move. It holds no secret, and never connects to the catalog that it compares. A
 * recorded catalog is harmless only if it is shown to be this one, or to be gone. */

/* No field is NULL. One that does not apply, or is unknown, is empty. */
typedef struct catalog_identity {
    const char *kind;     /* "file", "postgres" or "remote" */
    const char *address;  /* a file's real path, or the lake's label */
    const char *host;     /* a hash of the machine's id and name; PostgreSQL's system identifier */
    const char *database; /* a file's inode and time of birth; the database's OID */
    const char *schema;   /* its name; in PostgreSQL, the OID of its ducklake_metadata */
    const char *timeline; /* PostgreSQL's, which a recovered or promoted server changes */
} catalog_identity;

static const char *schema_of(const lake *l) {
    return l->metadata_schema ? l->metadata_schema : "main";
}

static const char *this_machine(arena *a) {
    char name[_POSIX_HOST_NAME_MAX + 1] = {0}, *id;
    error ignored; /* many containers have none */
    const bool has_id = file_read_text(&id, a, "/etc/machine-id", 256, &ignored) == OK;
    gethostname(name, sizeof name - 1);
    const char *both = arena_printf(a, "dredge %s %s", has_id ? id : "", name);
    return arena_printf(a, "%016" PRIx64, crypto_hash64(both, strlen(both)));
}

/* Without the device, whose number differs between machines and mounts. */
static status find_inode(const char **out, arena *a, const char *path, error *err) {
    disk_identity file;
    TRY(disk_identify(&file, path, err));
    *out = arena_printf(a, "%" PRIu64 "@%" PRId64, file.inode, file.born_s);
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

static status catalog_identify(catalog_identity *out, arena *a, lake *l, error *err) {
    const catalog_kind *kind = kind_of(l);
    *out = (catalog_identity){kind->name, l->label, "", "", schema_of(l), ""};
    return kind->identify(out, a, l, err);
}

/* Whether `recorded` may be a catalog that still exists beside that of `l`, which is `own`. */
static status catalog_may_be_another(bool *another, lake *l, const catalog_identity *own,
                                     const catalog_identity *recorded, error *err) {
    *another = true;
    if (!text_equal(own->kind, recorded->kind))
        return OK;
    SCRATCH(a);
    return kind_of(l)->compare(another, a, l, own, recorded, err);
}

static json_t *catalog_identity_json(const catalog_identity *id) {
    return json_pack("{sosososososo}", "kind", json_text(id->kind), "address",
                     json_text(id->address), "host", json_text(id->host), "database",
                     json_text(id->database), "schema", json_text(id->schema), "timeline",
                     json_text(id->timeline));
}

/* Borrows from it. */
static bool catalog_identity_read(catalog_identity *out, const json_t *object) {
    return json_unpack((json_t *)object, "{ssssssssssss}", "kind", &out->kind, "address",
                       &out->address, "host", &out->host, "database", &out->database, "schema",
                       &out->schema, "timeline", &out->timeline) == 0;
}

enum {
    MARKER_FORMAT = 1,
    MOST_MARKER_BYTES = 64 << 10,
};

typedef struct marker_file {
    const char *text, *data_path;
    const json_t *marks; /* the lake's mark, and those that it may come to have */
    catalog_identity catalog;
} marker_file;

bool lake_storage_is_in_reach(lake *l) {
    const char *resolved;
    error why;
    return !l->managed &&
           store_resolve(&resolved, l->arena, l->store, l->data_path, &why) != UNSUPPORTED;
}

static status damaged(const char *path, error *err) {
    return fail(err, CORRUPT, "%s is damaged, so it may name another catalog", path);
}

static status read_file(marker_file *out, arena *a, lake *l, const char *path, error *err) {
    store_object found;
    TRY(store_stat(&found, l->store, path, err));
    if (found.bytes > MOST_MARKER_BYTES)
        return damaged(path, err);
    store_file file = {.path = path, .bytes = found.bytes};
    TRY(store_fetch(l->store, a, &file, 1, err));
    char *text;
    const status read = file_read_text(&text, a, file.local, MOST_MARKER_BYTES, err);
    if (read != OK)
        return read == INVALID ? damaged(path, err) : read;
    json_t *document = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    json_release_with(a, document);
    const json_int_t format = json_integer_value(json_object_get(document, "format"));
    if (format > MARKER_FORMAT)
        return fail(err, UNSUPPORTED,
                    "%s has format %lld, and this dredge knows only %d; upgrade dredge", path,
                    format, MARKER_FORMAT);
    *out = (marker_file){.text = text,
                         .data_path = json_string_value(json_object_get(document, "data_path")),
                         .marks = json_object_get(document, "marks")};
    const bool whole = format == MARKER_FORMAT && out->data_path &&
                       catalog_identity_read(&out->catalog, json_object_get(document, "catalog"));
    return whole ? OK : damaged(path, err);
}

static status compose(const char **text, arena *a, lake *l, const catalog_identity *own,
                      error *err) {
    text_list marks;
    const char *data_path;
    TRY(lake_read_marks(&marks, a, l, err));
    TRY(store_resolve(&data_path, a, l->store, l->data_path, err));
    json_t *list = json_array();
    for (size_t i = 0; i < marks.count; i++)
        json_array_append_new(list, json_text(marks.items[i]));
    json_t *document = json_pack("{sisososo}", "format", MARKER_FORMAT, "marks", list, "data_path",
                                 json_text(data_path), "catalog", catalog_identity_json(own));
    json_release_with(a, document);
    char *dumped = json_dumps(document, JSON_INDENT(1));
    if (!dumped)
        abort(); /* out of memory */
    *text = arena_printf(a, "%s\n", dumped);
    free(dumped);
    return OK;
}

/* Whether the marker came here with a copy of the files, whose original is still in its place.
 * A table outside the data path was not copied, so both catalogs would share it. */
static bool was_copied(arena *a, lake *l, const marker_file *found, const char *path) {
    if (!store_traits_of(path)->mounted || !store_traits_of(found->data_path)->mounted)
        return false;
    for (size_t i = 0; i < l->tables.count; i++)
        if (l->tables.items[i].folder && !text_starts_with(l->tables.items[i].folder, l->data_path))
            return false;
    const char *original = arena_printf(a, "%s%s", found->data_path, path_name(path));
    store_object here, there;
    error ignored; /* it is then not shown to be a copy */
    return store_stat(&here, l->store, path, &ignored) == OK &&
           store_stat(&there, l->store, original, &ignored) == OK &&
           here.identity != there.identity;
}

status lake_read_marker(lake_marker *out, arena *a, lake *l, error *err) {
    *out = (lake_marker){0};
    if (!lake_storage_is_in_reach(l))
        return OK;
    const char *path = lake_marker_path(a, l), *text;
    catalog_identity own;
    TRY(catalog_identify(&own, a, l, err));
    TRY(compose(&text, a, l, &own, err));
    marker_file found = {0};
    const status read = read_file(&found, a, l, path, err);
    if (read != OK && read != NOT_FOUND && read != CORRUPT)
        return read;
    bool another = false;
    if (read == OK)
        TRY(catalog_may_be_another(&another, l, &own, &found.catalog, err));
    out->exists = read != NOT_FOUND;
    out->due = text_equal(text, found.text) ? NULL : text;
    if (read == CORRUPT)
        out->rival = arena_strdup(a, err->message);
    else if (another && !was_copied(a, l, &found, path))
        out->rival = arena_printf(a,
                                  "this catalog may be a copy, as %.700s names %.700s; release the "
                                  "hold only if that one is no longer in use",
                                  path, utf8_printable(a, found.catalog.address));
    return OK;
}

/* Whole or not at all, since half a marker would put the lake on hold. */
static status write_file(lake *l, arena *a, const char *text, error *err) {
    const store_file file = {lake_marker_path(a, l), (int64_t)strlen(text),
                             scratch_file(l->scratch, a, ".json")};
    TRY(file_write_text(file.local, text, err));
    return store_traits_of(file.path)->in_place
               ? store_copy(l->store, &(store_pair){file.local, file.path, file.bytes}, 1, err)
               : store_publish(l->store, &file, 1, err);
}

status lake_write_marker(lake_marker *marker, lake *l, error *err) {
    if (!marker->due || l->mode == LAKE_REHEARSE)
        return OK;
    uint64_t identity;
    bool has_folder;
    TRY(store_identify(&identity, &has_folder, l->store, l->data_path, err));
    if (!has_folder)
        return OK;
    TRY(marker->exists ? lake_require_anchor(l, NULL, err) : lake_confirm_data_path(l, err));
    arena a = {0};
    const status result = write_file(l, &a, marker->due, err);
    arena_free(&a);
    if (result == OK)
        *marker = (lake_marker){.exists = true};
    return result;
}

status lake_judge_marker(bool *ours, const char **catalog, arena *a, lake *l, const char *path,
                         error *err) {
    *ours = false;
    *catalog = NULL;
    marker_file found = {0};
    const status read = read_file(&found, a, l, path, err);
    if (read != OK)
        return read == INTERRUPTED ? read : OK;
    *catalog = utf8_printable(a, found.catalog.address);
    bool foretold = false, another = true;
    for (size_t i = 0; i < json_array_size(found.marks); i++)
        foretold |= text_equal(json_string_value(json_array_get(found.marks, i)), l->mark);
    if (!foretold)
        return OK;
    catalog_identity own;
    TRY(catalog_identify(&own, a, l, err));
    TRY(catalog_may_be_another(&another, l, &own, &found.catalog, err));
    *ours = !another;
    return OK;
}
