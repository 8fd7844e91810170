/* dredge commit */
#include "cli/command.h"

#include "backup/backed_up.h"
#include "backup/repository/open.h"
#include "base/clock.h"
#include "base/spool.h"
#include "base/units.h"
#include "compact/exchange/results.h"
#include "report/console.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define STOCK_ORPHAN_WINDOW_US (2 * DAY_US)

typedef struct commit_settings {
    const char *file;
    int64_t most_age_us;
    bool sizes_only;
} commit_settings;

static const option_spec commit_options[] = {
    {.name = "file",
     .value_name = "FILE",
     .kind = OPT_TEXT,
     .positional = true,
     .required = true,
     OWN_FIELD(commit_settings, file),
     .help = "The lines that `dredge work` printed, or - for standard input."},
    DRY_RUN_OPTION("Report what would be committed, and change nothing."),
    {.name = "max-age",
     .value_name = "AGE",
     .kind = OPT_DURATION,
     OWN_FIELD(commit_settings, most_age_us),
     .help = "Refuse older files, which DuckLake's own sweep might be deleting. Default: the "
             "lake's delete_older_than, or 2 days; at least one hour."},
    {.name = "sizes-only",
     .kind = OPT_SWITCH,
     OWN_FIELD(commit_settings, sizes_only),
     .help = "Check only the size of each new file, and do not read it for its hash and footer."},
    {0},
};

static const char *const verdict_names[VERDICT_OPEN] = {[VERDICT_COMMITTED] = "committed",
                                                        [VERDICT_REPEATED] = "repeated",
                                                        [VERDICT_SKIPPED] = "skipped",
                                                        [VERDICT_REFUSED] = "refused"};

typedef struct commit_report {
    console *console;
    spool *entries; /* of JSON texts, for --json; or NULL */
    int64_t verdicts[VERDICT_OPEN];
    int64_t files_in, files_out, bytes_in, bytes_out;
} commit_report;

static void add_file(json_t *files, const char *action, const stored_file *f) {
    if (f->path)
        json_array_append_new(files, json_pack("{sssosI}", "action", action, "path",
                                               json_text(f->path), "bytes", (json_int_t)f->bytes));
}

static json_t *count_files(commit_report *report, const replacement *change) {
    json_t *files = json_array();
    for (size_t i = 0; i < change->inputs.count; i++) {
        const data_file *f = &change->inputs.items[i];
        report->files_in++;
        report->bytes_in += f->file.bytes;
        add_file(files, "read", &f->file);
        for (size_t k = 0; k < f->delete_files.count; k++)
            add_file(files, "read", &f->delete_files.items[k]);
    }
    for (size_t i = 0; i < change->outputs.count; i++) {
        report->files_out++;
        report->bytes_out += change->outputs.items[i].data.bytes;
        add_file(files, "written", &change->outputs.items[i].data);
        add_file(files, "written", &change->outputs.items[i].deletes);
    }
    return files;
}

static void show_details(console *c, arena *a, const judged_result *r, const json_t *files) {
    const char *table = r->result.label.table_name;
    console_result(c, STYLE_STRONG, arena_printf(a, "line %" PRId64, r->line_number),
                   arena_printf(a, " %s %s", verdict_names[r->verdict], table ? table : ""),
                   r->reason ? arena_printf(a, ": %s", r->reason) : "");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        console_result(
            c, STYLE_PLAIN,
            arena_printf(a, "  %-8s", json_string_value(json_object_get(file, "action"))),
            json_string_value(json_object_get(file, "path")), "");
    }
}

static status keep_entry(spool *entries, const json_t *entry, error *err) {
    char *text = json_dumps(entry, JSON_COMPACT);
    if (!text)
        abort(); /* out of memory */
    const status result = spool_add(entries, text, strlen(text), err);
    free(text);
    return result;
}

static status note_result(void *context, const judged_result *r, error *err) {
    commit_report *report = context;
    const task_label *label = &r->result.label;
    SCRATCH(a);
    report->verdicts[r->verdict]++;
    json_t *files = r->verdict == VERDICT_COMMITTED
                        ? count_files(report, &r->result.compaction->change)
                        : json_array();
    if (r->verdict == VERDICT_REFUSED)
        console_notice(
            report->console, NOTICE_PROBLEM, label->table_name,
            arena_printf(a, "line %" PRId64 " is refused: %s", r->line_number, r->reason));
    else if (console_config_of(report->console)->verbose)
        show_details(report->console, a, r, files);
    json_t *entry =
        json_pack("{sIsososssoso}", "line", (json_int_t)r->line_number, "id", json_text(label->id),
                  "table", json_text(label->table_name), "verdict", verdict_names[r->verdict],
                  "reason", json_text(r->reason), "files", files);
    const status kept = report->entries ? keep_entry(report->entries, entry, err) : OK;
    json_decref(entry);
    return kept;
}

static int64_t most_age_us(const commit_settings *own, const lake *l) {
    if (own->most_age_us)
        return own->most_age_us;
    const char *option = lake_get_option(l, NULL, "delete_older_than");
    int64_t window_us;
    error ignored;
    if (!option || parse_duration(&window_us, option, &ignored) != OK)
        return STOCK_ORPHAN_WINDOW_US;
    return MAX(window_us, HOUR_US);
}

/* Another dredge has the lock, or another program has the catalog's file. */
static bool is_busy(status opened) {
    return opened == LOCKED || opened == CONFLICT;
}

/* The lock is taken only when all results are there, since whatever feeds the pipe may hold the
 * catalog's file, or take hours. A wrong LAKE must not cost that work, so it is tried first. */
static status open_results(line_reader **results, bool *piped, arena *a, settings *s, error *err) {
    const commit_settings *own = s->own;
    if (lines_open(results, a, own->file, MOST_LINE_BYTES, err) != OK)
        return fail(err, INVALID, "%s; give the file that `dredge work` wrote, or - for a pipe",
                    arena_strdup(a, err->message));
    *piped = !lines_are_stored(*results);
    if (!*piped)
        return OK;
    arena trial = {0};
    lake *l;
    const int64_t wait_us = s->wait_us;
    s->wait_us = 0; /* whoever holds the catalog may be waiting for the pipe to be read */
    const status opened = policy_open_lake(&l, &trial, s, LAKE_READ, err);
    s->wait_us = wait_us;
    arena_free(&trial);
    if (!is_busy(opened))
        TRY(opened);
    scratch *space;
    TRY(scratch_open(&space, a, err));
    return lines_gather(*results, space, err);
}

/* NULL without checksums. A repository that is out of reach must not cost the results. */
static const input_check *check_against_backup(arena *a, const settings *s, lake *l, observer *o) {
    if (!s->repo || ((const commit_settings *)s->own)->sizes_only)
        return NULL;
    coverage *backed_up = NEW(a, coverage);
    backed_up->lake = l;
    repository *r;
    error err;
    if (repository_open_named(&r, a, s, true, &err) != OK ||
        backup_read_newest_coverage(backed_up, a, r, l, &err) != OK)
        observer_tell(o, NOTICE_PROBLEM, NULL,
                      "the inputs are not checked against their backups: %s", err.message);
    input_check *check = NEW(a, input_check);
    *check = (input_check){coverage_judge_file, backed_up};
    return backed_up->files.count ? check : NULL;
}

static status commit_results(commit_report *report, arena *a, settings *s, error *err) {
    const commit_settings *own = s->own;
    line_reader *results;
    bool piped = false;
    TRY(open_results(&results, &piped, a, s, err));
    lake *l;
    if (piped && !s->wait_us) /* results from a pipe cannot be read again */
        s->wait_us = DAY_US;
    TRY(policy_open_lake(&l, a, s, s->dry_run ? LAKE_REHEARSE : LAKE_MAINTAIN, err));
    if (l->delegated || l->managed)
        return fail(err, UNSUPPORTED, "only DuckDB reaches the files of %s; use `dredge maintain`",
                    l->label);
    observer *o = relay_open(a, report->console);
    const results_request request = {
        .lake = l,
        .observer = o,
        .threads = (int)s->threads,
        .memory_bytes = s->memory_bytes,
        .checks = {most_age_us(own, l), own->sizes_only, check_against_backup(a, s, l, o)},
        .judged = note_result,
        .context = report};
    return results_settle(&request, results, err);
}

static void write_document(const commit_report *report, const settings *s, const error *failure) {
    json_stream json = console_begin_document(report->console, failure);
    json_stream_put(&json, "lake", json_text(s->lake_label));
    json_stream_put(&json, "dry_run", json_boolean(s->dry_run));
    for (size_t i = 0; i < VERDICT_OPEN; i++)
        json_stream_put(&json, verdict_names[i], json_integer(report->verdicts[i]));
    json_stream_put(&json, "files_in", json_integer(report->files_in));
    json_stream_put(&json, "files_out", json_integer(report->files_out));
    json_stream_put(&json, "bytes_in", json_integer(report->bytes_in));
    json_stream_put(&json, "bytes_out", json_integer(report->bytes_out));
    json_stream_open(&json, "results", '[');
    error ignored; /* the counts above would show that entries are missing */
    size_t bytes;
    if (spool_rewind(report->entries, &ignored) == OK)
        for (const char *text; (text = spool_next(report->entries, &bytes));)
            json_stream_put(&json, NULL, json_loadb(text, bytes, 0, NULL));
    json_stream_close(&json, ']');
    json_stream_close(&json, '}');
}

static void print_summary(const commit_report *report, arena *a, bool dry_run) {
    const int64_t *n = report->verdicts;
    console_result(
        report->console, STYLE_GOOD, dry_run ? "Would commit" : "Committed",
        arena_printf(a, " %s: %s (%s) into %s (%s).",
                     format_noun(a, n[VERDICT_COMMITTED], "result"),
                     format_noun(a, report->files_in, "file"), format_size(a, report->bytes_in),
                     format_count(a, report->files_out), format_size(a, report->bytes_out)),
        arena_printf(a, " %s repeated, %s skipped, %s refused.",
                     format_count(a, n[VERDICT_REPEATED]), format_count(a, n[VERDICT_SKIPPED]),
                     format_count(a, n[VERDICT_REFUSED])));
}

static status run(settings *s, console *c, bool refused, error *err) {
    commit_report report = {.console = c, .entries = s->json ? spool_open(s->arena) : NULL};
    arena lake_memory = {0}; /* freed first, so that a slow reader of the report holds no lock */
    const status outcome =
        refused ? error_code(err) : commit_results(&report, &lake_memory, s, err);
    arena_free(&lake_memory);
    if (report.entries)
        write_document(&report, s, outcome == OK ? NULL : err);
    else if (outcome == OK || report.verdicts[VERDICT_COMMITTED])
        print_summary(&report, s->arena, s->dry_run);
    return outcome;
}

const command commit_command = {
    .name = "commit",
    .options = {{lake_options, commit_options, repo_options, machine_options, attach_options},
                sizeof(commit_settings)},
    .summary = "Check the results of `dredge work`, and commit them",
    .description = "A repeated result counts once, and newer deletes are kept. A result that is\n"
                   "stale or altered, or whose file is gone, is refused with exit code 3, and the\n"
                   "others are still committed. Unused files are left for the orphan sweep.\n",
    .closing = "Examples:\n"
               "  dredge commit postgres:dbname=lake results\n"
               "  cat results-* | dredge commit postgres:dbname=lake - --dry-run -v\n",
    .run = run,
};
