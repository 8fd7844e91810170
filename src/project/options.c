/* The groups of options that commands share, and those of maintenance and of repositories. */
#include "base/file.h"
#include "base/text.h"
#include "project/settings.h"

#include <stdlib.h>

#define PROJECT_OPTION                                                                             \
    {                                                                                              \
        .name = "project", .value_name = "FILE", .kind = OPT_TEXT,                                 \
        .field = offsetof(settings, project_file),                                                 \
        .help = "The project file. Default: " PROJECT_FILE ", if the working folder has one."      \
    }

#define DUCKDB_OPTION                                                                              \
    {                                                                                              \
        .name = "duckdb", .value_name = "RELEASE", .kind = OPT_TEXT,                               \
        .field = offsetof(settings, duckdb), .display = SHOW_IF_SET,                               \
        .help = "Work with DuckDB 1.5 or 2.0. Default: 1.5, unless the lake needs 2.0."            \
    }

#define WAIT_OPTION                                                                                \
    {                                                                                              \
        .name = "wait", .value_name = "DURATION", .kind = OPT_DURATION,                            \
        .field = offsetof(settings, wait_us), .as_in_maintain = true,                              \
        .help = "Wait this long for a catalog file or a lock that another process holds."          \
    }

const option_spec wait_options[] = {
    WAIT_OPTION,
    {0},
};

const option_spec duckdb_options[] = {
    DUCKDB_OPTION,
    {0},
};

const option_spec project_options[] = {
    PROJECT_OPTION,
    {0},
};

const option_spec lake_options[] = {
    {.name = "lake",
     .value_name = "LAKE",
     .kind = OPT_TEXT,
     .field = offsetof(settings, lake),
     .positional = true,
     .required = true,
     .variable = "DUCKLAKE_DATABASE",
     .help = "What you give to ATTACH, with or without \"ducklake:\", or the name of a lake in the "
             "project file."},
    PROJECT_OPTION,
    WAIT_OPTION,
    {0},
};

const option_spec repo_lake_options[] = {
    {.name = "lake",
     .value_name = "LAKE",
     .kind = OPT_TEXT,
     .field = offsetof(settings, lake),
     .positional = true,
     .help = "A lake, whose repository stands for --repo."},
    PROJECT_OPTION,
    WAIT_OPTION,
    {0},
};

const option_spec engine_options[] = {
    {.name = "engine",
     .value_name = "NAME",
     .kind = OPT_TEXT,
     .field = offsetof(settings, engine),
     .display = SHOW_IF_SET,
     .help = "native, or duckdb to go through DuckDB's ducklake extension, which reaches "
             "more lakes and promises less. Only md:NAME takes duckdb by default."},
    {0},
};

const option_spec attach_options[] = {
    {.name = "metadata-schema",
     .value_name = "NAME",
     .kind = OPT_TEXT,
     .field = offsetof(settings, metadata_schema),
     .display = SHOW_IF_SET,
     .help = "The schema of the catalog's tables, as in ATTACH."},
    {.name = "data-path",
     .value_name = "PATH",
     .kind = OPT_TEXT,
     .field = offsetof(settings, data_path),
     .display = SHOW_IF_SET,
     .help = "Where the data files are, if not where the catalog says."},
    DUCKDB_OPTION,
    {0},
};

const option_spec machine_options[] = {
    {.name = "threads",
     .value_name = "N",
     .kind = OPT_COUNT,
     .field = offsetof(settings, threads),
     .least = 1,
     .most = 1024,
     .display = SHOW_ALWAYS,
     .help = "Work on this many threads. Default: the CPUs that dredge may use."},
    {.name = "memory-limit",
     .value_name = "SIZE",
     .kind = OPT_SIZE,
     .field = offsetof(settings, memory_bytes),
     .least = 64000000,
     .most = INT64_C(1) << 50,
     .display = SHOW_ALWAYS,
     .help = "Spill to TMPDIR beyond this. Default: half of the memory of "
             "the machine or its cgroup."},
    {0},
};

const option_spec output_options[] = {
    {.name = "json",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, json),
     .help = "Print the result as one JSON document."},
    {.name = "verbose",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, verbose),
     .letter = 'v',
     .help = "Leave nothing out, such as the names of files and snapshots."},
    {.name = "quiet",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, quiet),
     .letter = 'q',
     .help = "Print only problems and errors."},
    {.name = "help",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, help),
     .letter = 'h',
     .help = "Show this help."},
    {.name = "version",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, version),
     .help = "Show the version."},
    {0},
};

static void add_group(option_list *rows, arena *a, const option_spec *group) {
    for (; group && group->name; group++)
        LIST_ADD(a, rows, group);
}

option_list option_set_rows(arena *a, const option_set *set) {
    option_list rows = {0};
    for (size_t i = 0; i < MOST_OPTION_GROUPS; i++)
        add_group(&rows, a, set->groups[i]);
    for (const option_spec *row = maintain_options; set->assumes_maintenance && row->name; row++)
        if (row->assumed_help)
            LIST_ADD(a, &rows, row);
    add_group(&rows, a, output_options);
    return rows;
}

/* The options of maintenance, in the order of the help text. */

const char *maintain_step_name(maintain_step step) {
    static const char *const names[STEP_COUNT] = {
        [STEP_FLUSH] = "flush",     [STEP_EXPIRE] = "expire",   [STEP_MERGE] = "merge",
        [STEP_REWRITE] = "rewrite", [STEP_CLEANUP] = "cleanup", [STEP_ORPHANS] = "orphans",
        [STEP_AGE] = "age",         [STEP_CLUSTER] = "cluster",
    };
    return names[step];
}

#define STEP(name) (1U << STEP_##name)

const option_spec maintain_options[] = {
    {.name = "steps",
     .value_name = "LIST",
     .kind = OPT_STEPS,
     .field = offsetof(settings, steps),
     .fallback = "all",
     .display = SHOW_ALWAYS,
     .help = "Run only these steps, separated by commas. Their order is fixed."},
    {.name = "table",
     .value_name = "GLOB",
     .kind = OPT_LIST,
     .field = offsetof(settings, tables),
     .display = SHOW_IF_SET,
     .help = "Work only on tables that match, as name or schema.name. Repeatable. "
             "Every setting is then for those tables alone, and the others keep all their history.",
     .assumed_help = "Flag only tables that match, as name or schema.name. Repeatable."},
    DRY_RUN_OPTION("Report what a run would do, and change nothing."),
    {.name = "expire-older-than",
     .value_name = "AGE",
     .kind = OPT_WINDOW,
     .field = offsetof(settings, expire_us),
     .rule = RULE_OF_TABLES,
     .variable = "EXPIRE_OLDER_THAN",
     .catalog_key = "expire_older_than",
     .fallback = "7 days",
     .steps = STEP(EXPIRE),
     .display = SHOW_ALWAYS,
     .help = "Keep time travel this far back, and expire the snapshots before.",
     .assumed_help = "Reckon with this window for time travel."},
    {.name = "keep-last",
     .value_name = "N",
     .kind = OPT_COUNT,
     .field = offsetof(settings, keep.last),
     .rule = RULE_OF_LAKE,
     .most = INT64_MAX,
     .steps = STEP(EXPIRE),
     .display = SHOW_IF_SET,
     .help = "Also keep this many of the newest snapshots.",
     .assumed_help = "Reckon that this many of the newest snapshots stay too."},
    {.name = "keep-daily",
     .value_name = "N",
     .kind = OPT_COUNT,
     .field = offsetof(settings, keep.periods[PERIOD_DAY]),
     .rule = RULE_OF_LAKE,
     .most = MOST_KEPT_PERIODS,
     .steps = STEP(EXPIRE),
     .display = SHOW_IF_SET,
     .help = "Also keep the newest snapshot of each of the last N days that have one, in UTC.",
     .assumed_help = "Likewise for the newest of each of the last N days that have one."},
    {.name = "keep-weekly",
     .value_name = "N",
     .kind = OPT_COUNT,
     .field = offsetof(settings, keep.periods[PERIOD_WEEK]),
     .rule = RULE_OF_LAKE,
     .most = MOST_KEPT_PERIODS,
     .steps = STEP(EXPIRE),
     .display = SHOW_IF_SET,
     .help = "Also keep the newest of each of the last N weeks, which start on Monday.",
     .assumed_help = "Likewise for weeks."},
    {.name = "keep-monthly",
     .value_name = "N",
     .kind = OPT_COUNT,
     .field = offsetof(settings, keep.periods[PERIOD_MONTH]),
     .rule = RULE_OF_LAKE,
     .most = MOST_KEPT_PERIODS,
     .steps = STEP(EXPIRE),
     .display = SHOW_IF_SET,
     .help = "Also keep the newest of each of the last N months.",
     .assumed_help = "Likewise for months."},
    {.name = "cleanup-older-than",
     .value_name = "AGE",
     .kind = OPT_WINDOW,
     .field = offsetof(settings, cleanup_us),
     .rule = RULE_OF_TABLES,
     .variable = "CLEANUP_OLDER_THAN",
     .catalog_key = "delete_older_than",
     .fallback = "7 days",
     .steps = STEP(CLEANUP),
     .display = SHOW_ALWAYS,
     .help = "Delete files that have been queued for deletion this long.",
     .assumed_help = "Reckon with this wait in the deletion queue."},
    {.name = "orphan-older-than",
     .value_name = "AGE",
     .kind = OPT_WINDOW,
     .field = offsetof(settings, orphan_us),
     .rule = RULE_OF_LAKE,
     .variable = "ORPHAN_OLDER_THAN",
     .catalog_key = "delete_older_than",
     .fallback = "7 days",
     .steps = STEP(ORPHANS),
     .display = SHOW_ALWAYS,
     .help = "Delete files of this age that the catalog does not know."},
    {.name = "lock-retention",
     .value_name = "DURATION",
     .kind = OPT_DURATION,
     .field = offsetof(settings, lock_retention_us),
     .rule = RULE_OF_LAKE,
     .steps = STEP(CLEANUP) | STEP(ORPHANS),
     .display = SHOW_IF_SET,
     .help = "Let younger files wait, as the bucket's lock would refuse to delete them."},
    {.name = "failsafe",
     .value_name = "DURATION",
     .kind = OPT_DURATION,
     .field = offsetof(settings, failsafe_us),
     .rule = RULE_OF_LAKE,
     .fallback = "7 days",
     .steps = STEP(EXPIRE) | STEP(CLEANUP) | STEP(ORPHANS),
     .display = SHOW_IF_SET,
     .help = "With --repo, keep what the run removes restorable for this long."},
    {.name = "target-file-size",
     .value_name = "SIZE",
     .kind = OPT_SIZE,
     .field = offsetof(settings, target_file_bytes),
     .rule = RULE_OF_TABLES,
     .variable = "TARGET_FILE_SIZE",
     .catalog_key = "target_file_size",
     .fallback = "512MiB",
     .least = 1000,
     .most = INT64_C(1) << 40,
     .steps = STEP(FLUSH) | STEP(MERGE) | STEP(REWRITE) | STEP(CLUSTER),
     .display = SHOW_ALWAYS,
     .help = "Merge files up to this size. Stored in the catalog when given.",
     .assumed_help = "Count mergeable files for this size."},
    {.name = "rewrite-delete-threshold",
     .value_name = "SHARE",
     .kind = OPT_FRACTION,
     .field = offsetof(settings, rewrite_threshold),
     .rule = RULE_OF_TABLES,
     .variable = "REWRITE_DELETE_THRESHOLD",
     .catalog_key = "rewrite_delete_threshold",
     .fallback = "0.95",
     .steps = STEP(REWRITE),
     .display = SHOW_ALWAYS,
     .help = "Rewrite a file once this share of its rows is deleted, from 0 to 1. Stored in "
             "the catalog when given.",
     .assumed_help = "Count files to rewrite for this share of deleted rows."},
    {.name = "full",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, full),
     .variable = "DREDGE_FULL",
     .display = SHOW_IF_SET,
     .help = "Leave the fewest files, in order and without deleted rows, whatever that costs."},
    {.name = "where",
     .value_name = "EXPR",
     .field = offsetof(settings, where),
     .help = "With --full, compact only the files that may hold a row for which this is true."},
    {.name = "max-duration",
     .value_name = "DURATION",
     .kind = OPT_DURATION,
     .field = offsetof(settings, max_duration_us),
     .display = SHOW_IF_SET,
     .help = "Start no more work after this long, and say what is left."},
    {.name = "no-writers",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, no_writers),
     .display = SHOW_IF_SET,
     .help = "Promise that nothing else uses the lake, which allows an AGE under one hour."},
    {.name = "force-orphans",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, force_orphans),
     .display = SHOW_IF_SET,
     .help = "Sweep a folder even if so many files in it are unknown that "
             "they may be another lake's."},
    {0},
};

const option_spec row_options[] = {
    {.name = "row-ttl",
     .value_name = "'AGE on COLUMN'",
     .kind = OPT_TTL,
     .rule = RULE_OF_ROWS,
     .steps = STEP(AGE),
     .display = SHOW_IF_SET},
    {.name = "cluster",
     .value_name = "true",
     .kind = OPT_SWITCH,
     .rule = RULE_OF_ROWS,
     .steps = STEP(CLUSTER),
     .display = SHOW_IF_SET},
    {0},
};

/* The options that name a backup repository and its passphrase. */

enum {
    MOST_PASSPHRASE_BYTES = 4096
};

const option_spec repo_options[] = {
    {.name = "repo",
     .value_name = "PATH",
     .kind = OPT_TEXT,
     .field = offsetof(settings, repo),
     .rule = RULE_OF_LAKE,
     .display = SHOW_IF_SET,
     .help = "The folder or bucket prefix that holds the lake's backups. Default: the lake's own."},
    {.name = "passphrase-file",
     .value_name = "FILE",
     .kind = OPT_TEXT,
     .field = offsetof(settings, passphrase_file),
     .help = "Holds the passphrase for the backups of an encrypted lake. Default: the value of "
             "DREDGE_PASSPHRASE."},
    {0},
};

option_list rule_options(arena *a) {
    const option_spec *const groups[] = {maintain_options, row_options, repo_options};
    option_list rows = {0};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        for (const option_spec *row = groups[i]; row->name; row++)
            if (row->rule)
                LIST_ADD(a, &rows, row);
    return rows;
}

const option_spec *rule_option(const char *key) {
    SCRATCH(a);
    const option_list rows = rule_options(a);
    for (size_t i = 0; i < rows.count; i++)
        if (text_equal(key, rows.items[i]->name) || text_equal(key, project_key(a, rows.items[i])))
            return rows.items[i];
    return NULL;
}

status settings_passphrase(const char **passphrase, const settings *s, error *err) {
    char *text = getenv("DREDGE_PASSPHRASE");
    if (s->passphrase_file &&
        file_read_text(&text, s->arena, s->passphrase_file, MOST_PASSPHRASE_BYTES, err) != OK)
        return fail_within(err, "--passphrase-file");
    text = text_trim(s->arena, text ? text : "");
    if (s->passphrase_file && !*text)
        return fail(err, INVALID, "%s is empty; put the passphrase in it", s->passphrase_file);
    *passphrase = *text ? text : NULL;
    return OK;
}
