/* The groups of options that many commands take. */
#include "project/settings.h"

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
    {0},
};

const option_spec repo_lake_options[] = {
    {.name = "lake",
     .value_name = "LAKE",
     .kind = OPT_TEXT,
     .field = offsetof(settings, lake),
     .positional = true,
     .help = "A lake of the project file, whose `repo` stands for --repo."},
    PROJECT_OPTION,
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
