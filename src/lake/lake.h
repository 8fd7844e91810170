/* An open DuckLake: its catalog, its storage, its options and its tables. */
#ifndef DREDGE_LAKE_LAKE_H
#define DREDGE_LAKE_LAKE_H

#include "base/scratch.h"
#include "sql/sql.h"
#include "store/store.h"

typedef enum lake_mode {
    LAKE_READ,     /* cannot write, and takes no lock */
    LAKE_WRITE,    /* may write dredge's own tables beside a maintainer */
    LAKE_MAINTAIN, /* holds the maintainer's lock */
    /* A dry run. The catalog is opened read-only and copied to scratch space, and the store only
     * rehearses, so the same code runs as for LAKE_MAINTAIN and nothing changes. A delegated
     * lake is only attached read-only. */
    LAKE_REHEARSE,
} lake_mode;

typedef struct lake_config {
    const char *address;         /* as given to ATTACH, with or without "ducklake:" */
    const char *metadata_schema; /* or NULL */
    const char *data_path;       /* overrides the catalog's, or NULL */
    const char *engine;          /* "native", "duckdb", or NULL to go by the address */
    const char *catalog_copy;    /* of its file, which LAKE_READ reads in its place; or NULL */
    lake_mode mode;
    storage_settings storage;
    int64_t memory_bytes; /* for a DuckDB catalog */
} lake_config;

typedef enum lake_format {
    FORMAT_1_0,
    FORMAT_1_1,
} lake_format;

/* A table that some row of the catalog describes, whether or not it still exists. */
typedef struct lake_table {
    int64_t id; /* first, so that compare_int64 orders tables */
    int64_t schema_id;
    const char *name;       /* "schema.table", by its newest names */
    const char *short_name; /* without the schema */
    const char *folder;     /* with a final slash; NULL if its schema's row is missing */
    bool dropped;
    const struct lake_table *earlier; /* itself under the name that it had before, or NULL */
} lake_table;

typedef struct lake_option {
    const char *key, *value;
    const char *scope; /* "table", "schema", or NULL for the lake */
    int64_t scope_id;
} lake_option;

/* Other layers read these fields; only lake/ changes them or runs SQL on `db`. */
typedef struct lake {
    arena *arena;
    lake_mode mode;
    sql *db;
    sql *origin;                /* the real catalog: `db`, except in a rehearsal */
    int64_t first_rehearsed_id; /* files from this id on were made by the rehearsal */
    store *store;
    scratch *scratch;
    const char *label;           /* the address, without any password */
    const char *catalog_file;    /* as it was given; NULL for a server */
    const char *metadata_schema; /* likewise; NULL for the default */
    lake_format format;
    bool encrypted;
    const char *data_path;          /* with a final slash; absolute, if local */
    const char *data_path_as_given; /* before store_resolve, so perhaps with s3a:// */
    bool data_path_is_relative; /* as the catalog records it, so it depends on the working folder */
    text_list anchored;         /* the relative folders that are known to start here */
    const char *mark; /* eight hex digits in the name of every file that dredge writes here */
    LIST(lake_option) options;
    LIST(lake_table) tables; /* by id */
    bool on_motherduck;
    bool managed;                 /* by MotherDuck, so its storage is out of dredge's reach */
    struct delegation *delegated; /* NULL for the native engine; see lake/catalog/delegated.h */
    struct lake_sharing *sharing; /* see lake/files/queue.h */
} lake;

/* Never creates or migrates a lake. It closes with the arena. */
status lake_open(lake **out, arena *a, const lake_config *config, error *err);
/* After a failure: connects and locks again if need be, and fails if the catalog is out of reach.
 */
status lake_recover(lake *l, error *err);
/* Reads the tables again, which moves them. Needed before resolving the paths of newer rows. */
status lake_load_tables(lake *l, error *err);
const lake_table *lake_find_table(const lake *l, int64_t id); /* or NULL */

/* The mark of a lake whose oldest schema has this UUID. */
const char *lake_mark_of(arena *a, const char *schema_uuid);

/* The value at the narrowest scope that has one, or NULL. `table` may be NULL. */
const char *lake_get_option(const lake *l, const lake_table *table, const char *key);
status lake_set_option(lake *l, const char *key, const char *value, error *err); /* lake scope */
status lake_set_table_option(lake *l, const lake_table *table, const char *key, const char *value,
                             error *err);

/* The full path of a data or delete file; NULL if it is relative and `table` has no folder or is
 * NULL. */
const char *lake_file_path(arena *a, const lake_table *table, const char *path, bool relative);

/* What every report, page and metric says of a lake as a whole. An unknown figure is NONE. */
typedef struct lake_totals {
    int64_t taken_us;
    int64_t snapshots;
    int64_t live_files, live_bytes;       /* data and delete files of the newest snapshot */
    int64_t history_files, history_bytes; /* those that only older snapshots use */
    int64_t queued_files;
    int64_t tables, catalog_bytes, growth_bytes_per_day; /* only inspect_status finds these */
} lake_totals;

#define UNKNOWN_TOTALS ((lake_totals){NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE})

status lake_count(lake_totals *out, lake *l, error *err);

#endif
