/* dredge plan and dredge work */
#include "cli/command.h"

#include "base/units.h"
#include "compact/exchange/wire.h"
#include "compact/exchange/worker.h"
#include "report/console.h"

typedef struct plan_settings {
    bool with_keys;
} plan_settings;

static const option_spec plan_options[] = {
    {.name = "table",
     .value_name = "GLOB",
     .kind = OPT_LIST,
     .field = offsetof(settings, tables),
     .as_in_maintain = true,
     .help = "Plan only for tables that match, as name or schema.name. Repeatable."},
    {.name = "target-file-size",
     .value_name = "SIZE",
     .kind = OPT_SIZE,
     .field = offsetof(settings, target_file_bytes),
     .variable = "TARGET_FILE_SIZE",
     .catalog_key = "target_file_size",
     .fallback = "512MiB",
     .least = 1000,
     .most = INT64_C(1) << 40,
     .as_in_maintain = true,
     .help = "Merge files up to this size. It is not stored."},
    {.name = "rewrite-delete-threshold",
     .value_name = "SHARE",
     .kind = OPT_FRACTION,
     .field = offsetof(settings, rewrite_threshold),
     .variable = "REWRITE_DELETE_THRESHOLD",
     .catalog_key = "rewrite_delete_threshold",
     .fallback = "0.95",
     .as_in_maintain = true,
     .help =
         "Rewrite a file once this share of its rows is deleted, from 0 to 1. It is not stored."},
    {.name = "full",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, full),
     .variable = "DREDGE_FULL",
     .as_in_maintain = true,
     .help = "Plan for the fewest files and no deleted rows, however much that rewrites."},
    {.name = "with-keys",
     .kind = OPT_SWITCH,
     OWN_FIELD(plan_settings, with_keys),
     .help = "Plan an encrypted lake. Its tasks and their results then hold the keys of files."},
    {0},
};

static status print_line(void *context, const char *text, error *err) {
    (void)context;
    if (puts(text) < 0 || fflush(stdout) != 0) {
        const status result = fail_errno(err, "cannot write to standard output");
        clearerr(stdout); /* so that it is reported once */
        return result;
    }
    return OK;
}

typedef struct plan_tally {
    arena *arena;
    console *console;
    compact_totals sum;
} plan_tally;

static void tell_planned(const plan_tally *tally, const char *name, const compact_totals *t) {
    arena *a = tally->arena;
    console_log(tally->console, STYLE_PLAIN, "%s: %s for %s (%s)", name,
                format_noun(a, t->tasks, "task"), format_noun(a, t->files_in, "file"),
                format_size(a, t->bytes_in));
}

static void count_table(void *context, const lake_table *table, const compact_totals *totals) {
    plan_tally *tally = context;
    tally->sum.tasks += totals->tasks;
    tally->sum.files_in += totals->files_in;
    tally->sum.bytes_in += totals->bytes_in;
    if (console_config_of(tally->console)->verbose)
        tell_planned(tally, table->name, totals);
}

static status plan_lake(arena *a, settings *s, console *c, error *err) {
    lake *l;
    TRY(policy_open_lake(&l, a, s, LAKE_READ, err));
    if (l->delegated || l->managed)
        return fail(err, UNSUPPORTED, "only DuckDB reaches the files of %s; use `dredge maintain`",
                    l->label);
    if (l->encrypted && !((const plan_settings *)s->own)->with_keys)
        return fail(err, INVALID,
                    "%s is encrypted, so its tasks and their results would hold the keys of its "
                    "files; give --with-keys if you can keep them as secret as the catalog",
                    l->label);
    const table_policy policy = policy_of(s);
    TRY(policy_check(&policy, l, err));
    plan_tally tally = {.arena = a, .console = c};
    const compact_request request = {.lake = l,
                                     .observer = relay_open(a, c),
                                     .threads = 1,
                                     .memory_bytes = s->memory_bytes,
                                     .deadline_us = NONE,
                                     .policy = &policy,
                                     .table_done = count_table,
                                     .context = &tally};
    TRY(compact_export(&request, (line_sink){print_line, NULL}, err));
    tell_planned(&tally, "Planned", &tally.sum);
    return OK;
}

static status work_on_input(arena *a, settings *s, console *c, error *err) {
    TRY(policy_refuse_dry_run(s, err));
    line_reader *tasks;
    TRY(lines_open(&tasks, a, "-", MOST_LINE_BYTES, err));
    work_context w = {
        .observer = relay_open(a, c), .threads = (int)s->threads, .memory_bytes = s->memory_bytes};
    TRY(scratch_open(&w.scratch, a, err));
    w.store = store_open(a, &(store_config){.scratch = w.scratch, .storage = settings_storage(s)});
    work_context_open(&w, a);
    return work_on_lines(&w, tasks, (line_sink){print_line, NULL}, err);
}

/* Standard output is JSON lines with or without --json, so neither command prints a document. */
static status run_with(status (*body)(arena *, settings *, console *, error *), settings *s,
                       console *c, bool refused, error *err) {
    SCRATCH(a);
    return refused ? error_code(err) : body(a, s, c, err);
}

static status run_plan(settings *s, console *c, bool refused, error *err) {
    return run_with(plan_lake, s, c, refused, err);
}

static status run_work(settings *s, console *c, bool refused, error *err) {
    return run_with(work_on_input, s, c, refused, err);
}

const command plan_command = {
    .name = "plan",
    .options = {{lake_options, plan_options, attach_options}, sizeof(plan_settings)},
    .summary = "Print the compaction that is due, as tasks for other machines",
    .description =
        "Prints one JSON task a line, for `dredge work`, and changes nothing. The tasks\n"
        "are the merges and rewrites of `dredge maintain`, and hold no credentials.\n",
    .closing = "Examples:\n"
               "  dredge plan postgres:dbname=lake --table 'raw.*' > tasks\n"
               "  dredge plan lake.ducklake | dredge work | dredge commit lake.ducklake -\n",
    .run = run_plan,
};

const command work_command = {
    .name = "work",
    .options = {.groups = {project_options, machine_options, duckdb_options}},
    .summary = "Do the tasks on standard input, and print their results",
    .description = "Writes the new files of each task, and prints one JSON result a line, for\n"
                   "`dredge commit`. It needs the lake's storage, by the AWS_* variables or the\n"
                   "project's `storage`, but not its catalog. It exits with 1 if a task failed.\n",
    .closing = "Example:\n"
               "  dredge work --threads 4 < tasks > results\n",
    .run = run_work,
};
