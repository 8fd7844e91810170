/* The value of every option for one command, and where each came from. Every error is INVALID,
 * names the source and quotes the value as it was typed. */
#ifndef DREDGE_PROJECT_SETTINGS_H
#define DREDGE_PROJECT_SETTINGS_H

#include "base/json.h"
#include "base/observer.h"
#include "compact/plan/choice.h"
#include "project/project.h"

/* Weakest first. */
typedef enum setting_source {
    FROM_DEFAULT,
    FROM_MACHINE,
    FROM_CATALOG,
    FROM_POLICY, /* stored in the lake */
    FROM_PROJECT,
    FROM_ENVIRONMENT,
    FROM_FLAG,
} setting_source;

/* One option of the command, and how it was set. */
typedef struct option_slot {
    const option_spec *option;
    void *field;
    setting_source source;
    const char *typed;
    const char *place; /* in the project file, if it came from there */
} option_slot;

/* The value that one source gives an option that a lake can store. */
typedef struct rule {
    const option_spec *option;
    const char *tables; /* a name or a pattern; NULL for the lake */
    setting_source source;
    const char *typed; /* NULL for a default of nothing */
    const char *place; /* as in a slot */
    union {
        row_ttl ttl; /* first, as the largest; `number` is its age */
        int64_t number;
        bool on;
        double share;
        const char *text;
    } value;
    bool of_run;     /* given for this run, and so stored only if it keeps more */
    bool by_project; /* stored because an entry named it */
    bool dropped;    /* stored, but no longer in force */
} rule;

typedef LIST(rule) rule_list;

/* A setting, as a report shows it. */
typedef struct setting {
    const char *name;  /* as its flag, without the dashes in front */
    const char *table; /* if it holds for one table only */
    const char *text;  /* NULL leaves it out of the text */
    json_t *value;
    const char *source;     /* flag, environment, project, policy, catalog, machine or default */
    const char *source_key; /* the variable, the file and line or the catalog's option, or NULL */
} setting;

typedef LIST(setting) setting_list;

/* It must not be moved, as its slots point into it. */
typedef struct settings {
    arena *arena;
    option_slot *slots, *slots_end;
    void *own; /* the command's own struct, zeroed before it is read */

    const char *project_file;
    project project;
    const char *lake_name; /* of the project's entry, if LAKE is its name or means its catalog */
    observer *observer;    /* or NULL; it is told of a wait for the lake */
    rule_list entry_rules; /* those that the entry names */

    /* Once policy/ has opened the lake: */
    const char *lake_label; /* the address without secrets */
    rule_list rules;        /* of every source */
    setting_list in_force;  /* the lake's, and then what each table has of its own */
    table_windows windows;
    row_rules row_rules;
    unsigned idle_steps; /* those that need a rule which no chosen table has */
    const char *doubt;   /* why the lake's rules are not all known, or NULL */
    bool delegated;

    const char *lake, *metadata_schema, *data_path, *engine, *duckdb;
    const char *repo, *passphrase_file;
    unsigned steps;
    text_list tables;
    const char *where;
    const text_list *compact_only; /* no option sets it; see table_policy */
    const char *catalog_copy;      /* likewise; see lake_config */
    int64_t expire_us, cleanup_us, orphan_us, lock_retention_us, target_file_bytes;
    keep_rules keep;
    int64_t max_duration_us, failsafe_us, wait_us;
    double rewrite_threshold;
    int64_t threads, memory_bytes;
    bool dry_run, full, no_writers, force_orphans;
    bool json, verbose, quiet, help, version;
} settings;

/* A value for an option, from a caller that has no command line. It counts as a flag. */
typedef struct option_value {
    const char *name;  /* of the flag, or its key in a project */
    const char *text;  /* as it would be typed; give a list as one value for each item */
    const char *place; /* such as "dredge.yaml:12", for messages; or NULL */
} option_value;

typedef LIST(option_value) option_values;

/* Reads the arguments after the command's name, then the environment, the project file and the
 * defaults. After an error the flags that shape the output are still set. */
status settings_read(settings *out, arena *a, const option_set *options, int count,
                     const char *const *arguments, error *err);
/* Likewise from values. `lake_name` is a name in `p` or an address, or NULL; `values` may be NULL.
 * `p` must outlive the settings. */
status settings_make(settings *out, arena *a, const option_set *options, const project *p,
                     const char *lake_name, const option_values *values, error *err);
/* Likewise for other `options`, with the project of `from` and those of its flags that they have.
 */
status settings_derive(settings *out, const settings *from, const option_set *options,
                       const option_values *values, error *err);
/* Takes what the project says of the lake that `s` names. It is part of making settings. */
status settings_read_entry(settings *s, error *err);
/* Refuses a project's data_path that is not the one that the catalog records. */
status settings_check_data_path(const settings *s, const lake *l, error *err);
/* From --passphrase-file or DREDGE_PASSPHRASE, without spaces around it; or NULL. */
status settings_passphrase(const char **passphrase, const settings *s, error *err);
/* How any command reaches buckets: the project's `storage`, and DuckDB's secrets. */
storage_settings settings_storage(const settings *s);
/* Lets the catalog's options replace the defaults. */
status settings_read_catalog(settings *s, const lake *l, error *err);
/* Parses a value into its field. The caller sees to it that no stronger source has set it. */
status settings_set(settings *s, option_slot *slot, setting_source source, const char *text,
                    error *err);

/* Sets its value from what was typed. */
status rule_parse(rule *r, arena *a, error *err);
/* INVALID if it is a window that is too short for the steps that use it. */
status settings_check_window(const settings *s, const rule *r, error *err);

/* "--threads", "DRY_RUN" or "the catalog option delete_older_than". */
const char *settings_origin(const settings *s, const option_slot *slot);
bool settings_in_use(const settings *s, const option_slot *slot); /* by the chosen steps */
/* The option whose field is at this address; NULL if the command has none. */
option_slot *settings_slot(const settings *s, const void *field);
/* That of this row, or of one that is as it is in maintain; NULL if the command has neither. */
option_slot *settings_slot_like(const settings *s, const option_spec *option);
/* Whether the user set the option whose field is at this address. */
bool settings_given(const settings *s, const void *field);
setting_list settings_describe(const settings *s);
setting rule_describe(arena *a, const rule *r);

#endif
