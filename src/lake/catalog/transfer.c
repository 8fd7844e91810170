/* Moves a catalog into DuckDB and out again. On the way in, inlined values get their own types.
 * A column that cannot take its type is kept as it is stored, so no value stops a backup. */
#include "base/crypto.h"
#include "base/file.h"
#include "base/hash_set.h"
#include "base/text.h"
#include "lake/catalog/dialect.h"
#include "lake/catalog/format.h"
#include "lake/catalog/transfer_table.h"
#include "lake/inlined/unlist.h"
#include "lake/state/own_tables.h"
#include "lake/tables/layout.h"
#include "os/disk.h"
#include "sql/address.h"
#include "sql/duckdb/extras.h"
#include "sql/traits.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static void set_form(moved_column *c, column_form form) {
    c->form = form;
    c->type = form == FORM_TEXT ? "VARCHAR" : "BLOB";
}

static void keep_as_stored(moved_column *c) {
    if (text_equal(c->type, "BLOB"))
        set_form(c, FORM_BYTES);
    else if (text_equal(c->type, "VARCHAR"))
        set_form(c, FORM_TEXT);
}

static void choose_type(moved_column *moved, arena *a, const column *c) {
    moved->name = c->name;
    if (!column_is_known(c)) {
        keep_as_stored(moved);
    } else if (column_contains(c, "variant")) {
        if (text_equal(moved->type, "BLOB") || text_equal(moved->type, "VARCHAR"))
            set_form(moved, column_is(c, "variant") ? FORM_VARIANT : FORM_BYTES);
    } else {
        moved->type = column_sql_type(a, c);
    }
}

static status find_columns(const column **root, arena *a, lake *l, const inlined_table *inlined,
                           const lake_table *owner, error *err) {
    table_layout *layout;
    int64_t snapshot;
    TRY(lake_read_layout(&layout, a, l, owner, err));
    TRY(lake_inlined_snapshot(&snapshot, l, inlined, err));
    return layout_inlined_columns(root, layout, layout_era_at(layout, snapshot), err);
}

static status find_types(moved_table *table, arena *a, lake *l, const inlined_table *inlined,
                         error *err) {
    const lake_table *owner = lake_find_table(l, inlined->table_id);
    if (!owner) /* nothing reads its rows */
        return OK;
    const column *root = NULL;
    const status found = find_columns(&root, a, l, inlined, owner, err);
    if (found != OK && found != CORRUPT && found != UNSUPPORTED)
        return found;
    const bool known = found == OK && lake_inlined_columns_match(table, root);
    for (size_t i = INLINED_SYSTEM_COLUMNS; i < table->columns.count; i++) {
        if (known)
            choose_type(&table->columns.items[i], a, &root->children[i - INLINED_SYSTEM_COLUMNS]);
        else
            keep_as_stored(&table->columns.items[i]);
    }
    return OK;
}

static status drop_table(sql *duckdb, arena *a, const char *name, error *err) {
    return sql_exec(duckdb, arena_printf(a, "DROP TABLE IF EXISTS %s", sql_quote_name(a, name)),
                    SQL_NO_ARGS, err);
}

/* What a cast, or text that is not UTF-8, gives. A fault of another kind with these codes comes
 * again when the values are copied as bytes. */
static bool may_be_a_bad_value(status result) {
    return result == FAILED || result == UNSUPPORTED;
}

/* Copies the column alone, in its type, then as text, then as bytes, until one of them works. */
static status find_form(moved_column *c, sql *duckdb, lake *l, const char *table, error *err) {
    for (;;) {
        SCRATCH(a);
        moved_table alone = {.name = table};
        LIST_ADD(a, &alone.columns, *c);
        TRY(drop_table(duckdb, a, table, err));
        const status result = transfer_copy_table(duckdb, a, l->db, &alone, false, err);
        if (!may_be_a_bad_value(result) || text_equal(c->type, "BLOB") ||
            transfer_has_variant(c->stored_type)) /* as text, it would lose its type */
            return result;
        if (dialects[c->home].duckdb_types && !l->delegated)
            c->home_type = c->stored_type;
        set_form(c, text_equal(c->type, "VARCHAR") ? FORM_BYTES : FORM_TEXT);
    }
}

static status copy_table(sql *duckdb, arena *a, lake *l, moved_table *table, error *err) {
    const status result = transfer_copy_table(duckdb, a, l->db, table, false, err);
    if (!may_be_a_bad_value(result))
        return result;
    for (size_t i = 0; i < table->columns.count; i++)
        TRY(find_form(&table->columns.items[i], duckdb, l, table->name, err));
    TRY(drop_table(duckdb, a, table->name, err));
    return transfer_copy_table(duckdb, a, l->db, table, false, err);
}

static status export_zeros(sql *duckdb, arena *a, lake *l, const moved_table *table, error *err) {
    moved_table as_text;
    TRY(transfer_find_zeros(&as_text, a, l->db, table, err));
    if (as_text.columns.count == 0)
        return OK;
    TRY(copy_table(duckdb, a, l, &as_text, err));
    return sql_exec(duckdb,
                    arena_printf(a, "ALTER TABLE %s RENAME TO %s", sql_quote_name(a, table->name),
                                 sql_quote_name(a, transfer_zeros_name(a, table->name))),
                    SQL_NO_ARGS, err);
}

/* Most columns get their declared type from a restore anyway, and need no note. */
static void forget_usual_type(moved_column *c, const char *table) {
    const char *declared = c->home_type;
    if (!declared || c->form != FORM_TYPED)
        return;
    c->home_type = NULL;
    const char *shorter = text_equal(declared, "character varying")          ? "VARCHAR"
                          : text_equal(declared, "timestamp with time zone") ? "TIMESTAMPTZ"
                                                                             : declared;
    if (strcasecmp(shorter, transfer_type_in(c->home, table, c)) != 0)
        c->home_type = declared;
}

static status export_table(sql *duckdb, arena *a, lake *l, const char *name,
                           const inlined_list *untyped, error *err) {
    moved_table table;
    TRY(transfer_describe(&table, a, l->db, name, err));
    for (size_t i = 0; i < untyped->count && transfer_holds_inlined_rows(name); i++)
        if (text_equal(untyped->items[i].name, name))
            TRY(find_types(&table, a, l, &untyped->items[i], err));
    TRY(export_zeros(duckdb, a, l, &table, err));
    TRY(copy_table(duckdb, a, l, &table, err));
    for (size_t i = 0; i < table.columns.count; i++)
        forget_usual_type(&table.columns.items[i], name);
    return transfer_write_notes(duckdb, a, &table, err);
}

static status export_tables(sql *duckdb, arena *a, lake *l, error *err) {
    text_list names;
    TRY(transfer_list_tables(&names, a, l->db, err));
    inlined_list untyped = {0};
    if (!dialect_of(l->db)->duckdb_types || l->delegated) {
        TRY(lake_load_tables(l, err));
        TRY(lake_list_inlined(&untyped, a, l, err));
        TRY(lake_list_unlisted(&untyped, a, l, err));
    }
    for (size_t i = 0; i < names.count; i++) {
        SCRATCH(work);
        const status result = export_table(duckdb, work, l, names.items[i], &untyped, err);
        if (result != OK)
            return fail_within(err, "cannot copy the table %s of %s", names.items[i], l->label);
    }
    return OK;
}

status lake_export_catalog(sql *duckdb, lake *l, error *err) {
    TRY(sql_begin(l->origin, SQL_READ, err));
    SCRATCH(a);
    /* The real catalog, even in a rehearsal. The tables that `l` lists stay as they are. */
    lake real = *l;
    real.db = l->origin;
    real.arena = a;
    const status result = export_tables(duckdb, a, &real, err);
    sql_rollback(l->origin);
    return result;
}

/* The types of format 1.1 that DuckDB 1.5 lacks must not go into a file that it would open. */
status lake_storage_version(const char **version, arena *a, lake *l, error *err) {
    TRY(sql_duckdb_storage_version(version, a, l->origin, err));
    if (*version || !lake_formats[l->format].needs_newer_duckdb || !sql_duckdb_is_newer())
        return OK;
    bool needed;
    TRY(lake_has_newer_types(&needed, l, err));
    *version = needed ? "v" SQL_DUCKDB_NEWER ".0" : NULL;
    return OK;
}

/* Creates a catalog from its copy in DuckDB. It appears whole or not at all, and replaces nothing.
 */

typedef struct destination {
    sql_config config;
    const char *label;
} destination;

/* What DuckDB and SQLite keep beside a file, and would apply to a new file of that name. */
static const char *const logs[] = {".wal", "-wal", "-journal"};

static status parse_destination(destination *to, arena *a, const lake_config *address, error *err) {
    to->config =
        (sql_config){.schema = address->metadata_schema, .memory_bytes = address->memory_bytes};
    const status parsed = sql_parse_address(&to->config, &to->label, a, address->address, err);
    if (!sql_traits_of(&to->config)->can_create)
        return fail(
            err, UNSUPPORTED,
            "dredge cannot create a catalog in %s; give a DuckDB file, SQLite, PostgreSQL or Quack",
            to->label);
    return parsed;
}

static status look_for_file(bool *exists, const char *path, error *err) {
    struct stat info;
    *exists = lstat(path, &info) == 0;
    return *exists || errno == ENOENT ? OK : fail_errno(err, "cannot look for %s", path);
}

static status look_for_lake(bool *exists, arena *a, const destination *to, error *err) {
    if (sql_is_file(&to->config))
        return look_for_file(exists, to->config.target, err);
    *exists = false;
    sql *db;
    sql_config config = to->config;
    config.read_only = true;
    const status opened = sql_open(&db, a, &config, err);
    if (opened != OK)
        return opened == NOT_FOUND ? OK : opened;
    text_list names;
    TRY(transfer_list_tables(&names, a, db, err));
    for (size_t i = 0; i < names.count; i++)
        *exists |= text_starts_with(names.items[i], "ducklake_");
    return OK;
}

status lake_exists(bool *exists, const lake_config *address, error *err) {
    SCRATCH(a);
    destination to;
    TRY(parse_destination(&to, a, address, err));
    return look_for_lake(exists, a, &to, err);
}

static status refuse(const char *label, error *err) {
    return fail(err, INVALID,
                "%s exists already, and dredge never overwrites a lake; give a new catalog", label);
}

static status check_file(arena *a, const sql_config *config, error *err) {
    const char *path = config->target;
    if (text_ends_with(path, "/") || !store_traits_of(path)->mounted)
        return fail(err, INVALID, "%s cannot be a catalog; give the name of a local file", path);
    if (!sql_traits_of(config)->has_schemas && config->schema &&
        strcasecmp(config->schema, "main") != 0)
        return fail(err, INVALID, "a SQLite catalog has no schemas; leave out --metadata-schema");
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        bool exists;
        TRY(look_for_file(&exists, arena_printf(a, "%s%s", path, logs[i]), err));
        if (exists)
            return fail(err, INVALID,
                        "%s%s is the log of an earlier catalog, and would damage the new one; "
                        "move it away",
                        path, logs[i]);
    }
    return OK;
}

static status check_destination(destination *to, arena *a, const lake_config *address, error *err) {
    bool exists;
    TRY(parse_destination(to, a, address, err));
    TRY(look_for_lake(&exists, a, to, err));
    if (exists)
        return refuse(to->label, err);
    return sql_is_file(&to->config) ? check_file(a, &to->config, err) : OK;
}

status lake_check_new(const char **label, arena *a, const lake_config *address, error *err) {
    destination to;
    SCRATCH(work);
    const status result = check_destination(&to, work, address, err);
    *label = arena_strdup(a, to.label);
    return result;
}

/* Changes the copy, so it is done once for each table. */
static status prepare_table(moved_table *table, arena *a, sql *duckdb, const char *name,
                            bool has_notes, sql_dialect to, error *err) {
    TRY(transfer_describe(table, a, duckdb, name, err));
    if (has_notes)
        TRY(transfer_read_notes(table, a, duckdb, err));
    TRY(transfer_restore_zeros(table, a, duckdb, err));
    return transfer_convert_variants(table, a, duckdb, to, err);
}

static status import_table(sql *db, arena *a, sql *duckdb, const char *name, bool has_notes,
                           error *err) {
    moved_table table;
    TRY(prepare_table(&table, a, duckdb, name, has_notes, sql_dialect_of(db), err));
    return transfer_copy_table(db, a, duckdb, &table, true, err);
}

static status create_schema(sql *db, arena *a, const char *schema, error *err) {
    const char *name = sql_quote_name(a, schema);
    TRY(sql_exec(db, arena_printf(a, "CREATE SCHEMA %s", name), SQL_NO_ARGS, err));
    return sql_exec(db, arena_printf(a, "%s %s", dialect_of(db)->enter_schema, name), SQL_NO_ARGS,
                    err);
}

/* A failure leaves the transaction open, to end with the connection. */
static status fill(sql *db, arena *a, const char *new_schema, sql *duckdb, error *err) {
    text_list names;
    TRY(transfer_list_tables(&names, a, duckdb, err));
    bool has_notes;
    TRY(transfer_has_notes(&has_notes, a, duckdb, err));
    TRY(sql_begin(db, SQL_WRITE, err));
    if (new_schema)
        TRY(create_schema(db, a, new_schema, err));
    for (size_t i = 0; i < names.count; i++) {
        SCRATCH(work);
        const status result = import_table(db, work, duckdb, names.items[i], has_notes, err);
        if (result != OK)
            return fail_within(err, "cannot create the table %s", names.items[i]);
    }
    return sql_commit(db, err);
}

static status import_to_server(arena *a, sql_config config, sql *duckdb, error *err) {
    sql *db;
    const status opened = sql_open(&db, a, &config, err);
    if (opened != NOT_FOUND)
        return opened == OK ? fill(db, a, NULL, duckdb, err) : opened;
    const char *schema = config.schema ? config.schema : "public";
    config.schema = sql_traits_of(&config)->lasting_schema;
    TRY(sql_open(&db, a, &config, err));
    return fill(db, a, schema, duckdb, err);
}

static status write_file(arena *a, sql_config config, sql *duckdb, error *err) {
    const char *schema = NULL;
    if (sql_traits_of(&config)->duckdb_storage) {
        scratch *space;
        TRY(scratch_open(&space, a, err));
        config.temp_folder = scratch_folder(space);
        schema = config.schema && strcasecmp(config.schema, "main") != 0 ? config.schema : NULL;
        config.schema = NULL;
    }
    config.create = true;
    sql *db;
    TRY(sql_open(&db, a, &config, err));
    TRY(fill(db, a, schema, duckdb, err));
    return sql_traits_of(&config)->duckdb_storage ? sql_exec(db, "CHECKPOINT", SQL_NO_ARGS, err)
                                                  : OK;
}

static status publish(const char *whole, const char *path, error *err) {
    if (link(whole, path) != 0) { /* unlike rename, it never replaces, but not every disk has it */
        bool exists;
        TRY(look_for_file(&exists, path, err));
        if (exists)
            return refuse(path, err);
        if (rename(whole, path) != 0)
            return fail_errno(err, "cannot create %s", path);
    }
    return disk_sync_name(path, err);
}

/* Once the catalog exists, no other attempt at it can succeed. */
static void remove_attempts(arena *a, const char *folder, const char *prefix) {
    DIR *listing = opendir(arena_printf(a, "%s.", folder));
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (text_starts_with(entry->d_name, prefix))
            unlink(arena_printf(a, "%s%s", folder, entry->d_name));
    closedir(listing);
}

static status import_to_file(arena *a, sql_config config, sql *duckdb, error *err) {
    const char *path = config.target;
    TRY(file_make_folders(path, err));
    const char *folder = path_folder(a, path), *name = path_name(path);
    const char *prefix =
        arena_printf(a, ".dredge-import-%016" PRIx64 "-", crypto_hash64(name, strlen(name)));
    config.target = arena_printf(a, "%s%s%s.tmp", folder, prefix, crypto_uuid(a));
    arena session = {0};
    status result = write_file(&session, config, duckdb, err);
    arena_free(&session);
    if (result == OK)
        result = publish(config.target, path, err);
    if (result == OK)
        remove_attempts(a, folder, prefix);
    unlink(config.target);
    for (size_t i = 0; i < COUNT_OF(logs); i++)
        unlink(arena_printf(a, "%s%s", config.target, logs[i]));
    return result;
}

status lake_import_catalog(const lake_config *address, sql *duckdb, const char *storage_version,
                           error *err) {
    SCRATCH(a);
    destination to;
    TRY(check_destination(&to, a, address, err));
    to.config.storage_version = storage_version;
    return (sql_is_file(&to.config) ? import_to_file : import_to_server)(a, to.config, duckdb, err);
}

/* Replaces a catalog by a copy of another. */

typedef struct replacement {
    sql *duckdb;
    LIST(moved_table) tables;
    hash_set names;
    lake_writer check;
    void *context;
} replacement;

/* It is this connection's own lease, and no part of either lake. */
static bool is_lease(const char *table) {
    return text_equal(table, "dredge_lock");
}

static status replace_table(lake *l, sql *duckdb, const moved_table *table, bool exists,
                            error *err) {
    SCRATCH(a);
    bool refills = false;
    if (exists && dialect_of(l->db)->new_tables_look_empty)
        TRY(transfer_fits(&refills, a, l->db, table, err));
    if (refills)
        return transfer_refill_table(l->db, a, duckdb, table, err);
    if (exists)
        TRY(drop_table(l->db, a, table->name, err));
    TRY(transfer_copy_table(l->db, a, duckdb, table, true, err));
    return lake_share_table(l, a, table->name, err);
}

static status replace_tables(lake *l, arena *a, void *context, error *err) {
    const replacement *r = context;
    TRY(r->check(l, a, r->context, err));
    text_list names;
    TRY(transfer_list_tables(&names, a, l->db, err));
    hash_set present = {.arena = a};
    for (size_t i = 0; i < names.count; i++)
        hash_set_add(&present, hash_text(names.items[i]));
    for (size_t i = 0; i < r->tables.count; i++) {
        const moved_table *table = &r->tables.items[i];
        const bool exists = hash_set_has(&present, hash_text(table->name));
        if (replace_table(l, r->duckdb, table, exists, err) != OK)
            return fail_within(err, "cannot replace the table %s", table->name);
    }
    for (size_t i = 0; i < names.count; i++)
        if (!is_lease(names.items[i]) && !hash_set_has(&r->names, hash_text(names.items[i])))
            TRY(lake_drop_table(l, a, names.items[i], err));
    return OK;
}

status lake_replace_catalog(lake *l, sql *duckdb, lake_writer check, void *context, error *err) {
    SCRATCH(a);
    replacement r = {.duckdb = duckdb, .names.arena = a, .check = check, .context = context};
    text_list names;
    bool has_notes;
    TRY(transfer_list_tables(&names, a, duckdb, err));
    TRY(transfer_has_notes(&has_notes, a, duckdb, err));
    for (size_t i = 0; i < names.count; i++) {
        if (is_lease(names.items[i]))
            continue;
        moved_table table;
        TRY(prepare_table(&table, a, duckdb, names.items[i], has_notes, sql_dialect_of(l->db),
                          err));
        LIST_ADD(a, &r.tables, table);
        hash_set_add(&r.names, hash_text(table.name));
    }
    TRY(lake_write(l, replace_tables, &r, err));
    TRY(lake_read_format(&l->format, l, err));
    return lake_load_tables(l, err);
}
