/* dredge check */
#include "cli/command.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"
#include "cli/mend_hint.h"
#include "inspect/repair.h"
#include "report/console.h"

#include <inttypes.h>

typedef struct check_flags {
    bool deep, no_listing, repair, drop_lost_files;
    double sample;
    const char *save_to;
} check_flags;

static const option_spec check_options[] = {
    {.name = "deep",
     .kind = OPT_SWITCH,
     OWN_FIELD(check_flags, deep),
     .help = "Also read the data: footers, pages, bounds, deletes and row ids."},
    {.name = "sample",
     .value_name = "SHARE",
     .kind = OPT_FRACTION,
     OWN_FIELD(check_flags, sample),
     .help = "Like --deep, for this share of the files, such as 0.05."},
    {.name = "no-listing",
     .kind = OPT_SWITCH,
     OWN_FIELD(check_flags, no_listing),
     .help = "Check the catalog only, and leave the storage alone."},
    {.name = "repair",
     .kind = OPT_SWITCH,
     OWN_FIELD(check_flags, repair),
     .help = "Mend what can be mended without losing data, and check again."},
    DRY_RUN_OPTION("With --repair: list the repairs, and change nothing."),
    {.name = "save-to",
     .value_name = "FILE",
     .kind = OPT_TEXT,
     OWN_FIELD(check_flags, save_to),
     .help = "With --repair: save the changed rows here. Default: dredge-repair-TIME.json."},
    {.name = "drop-lost-files",
     .kind = OPT_SWITCH,
     OWN_FIELD(check_flags, drop_lost_files),
     .help = "With --repair: give up the rows of data files that are missing, or too "
             "damaged to read."},
    {0},
};

typedef struct session {
    observer *observer;
    json_t *document;
    arena *arena;
    console *console;
    lake *lake;
    const check_flags *flags;
    check_settings settings;
    bool dry_run;
} session;

static void show_finding(session *s, const finding *f, bool last_of_code) {
    arena *a = s->arena;
    console_result(s->console, f->is_error ? STYLE_BAD : STYLE_WARNING,
                   f->is_error ? "error   " : "warning ",
                   arena_printf(a, "%s: %s%s%s", f->code, f->table ? f->table : "",
                                f->table ? ": " : "", f->message),
                   "");
    if (f->path)
        console_result(s->console, STYLE_PLAIN, "        ", "", f->path);
    if (!last_of_code)
        return;
    console_result(s->console, STYLE_PLAIN, "        ", f->consequence, "");
    console_result(s->console, STYLE_PLAIN, "        ", f->remedy, "");
}

static void show_result(session *s, const check_result *r) {
    arena *a = s->arena;
    json_t *list = json_array();
    for (size_t i = 0; i < r->findings.count; i++) {
        const finding *f = &r->findings.items[i];
        show_finding(s, f, i + 1 == r->findings.count || f[1].code != f->code);
        json_array_append_new(
            list, json_pack("{sssssosososssssb}", "code", f->code, "severity",
                            f->is_error ? "error" : "warning", "message", json_text(f->message),
                            "table", json_text(f->table), "path", json_text(f->path), "consequence",
                            f->consequence, "remedy", f->remedy, "repairable", f->repairable));
    }
    json_object_update_new(
        s->document,
        json_pack("{sosIsIsIsIsIsI}", "findings", list, "errors", (json_int_t)r->errors, "warnings",
                  (json_int_t)r->warnings, "omitted", (json_int_t)r->omitted, "files_seen",
                  (json_int_t)r->files_seen, "files_read", (json_int_t)r->files_read, "bytes_read",
                  (json_int_t)r->bytes_read));
    if (r->omitted)
        console_result(
            s->console, STYLE_PLAIN, "",
            arena_printf(a, "Not shown: %s.", format_noun(a, r->omitted, "more finding")), "");
    const char *scope = s->settings.listing
                            ? arena_printf(a, " Checked the catalog and %s, and read %" PRId64 ".",
                                           format_noun(a, r->files_seen, "file"), r->files_read)
                            : " Checked the catalog only.";
    console_result(s->console, r->errors ? STYLE_BAD : STYLE_GOOD,
                   arena_printf(a, "%s, %s.", format_noun(a, r->errors, "error"),
                                format_noun(a, r->warnings, "warning")),
                   scope, "");
    if (r->errors)
        console_notice(s->console, NOTICE_DAMAGE, NULL,
                       arena_printf(a, "the lake has %s", format_noun(a, r->errors, "error")));
}

static void show_step(session *s, json_t *list, const char *code, const char *action) {
    json_array_append_new(list, json_pack("{ssso}", "code", code, "action", json_text(action)));
    console_result(s->console, STYLE_STRONG, s->dry_run ? "would   " : "repair  ", action,
                   arena_printf(s->arena, " (%s)", code));
}

static void show_losses(session *s, const file_list *lost) {
    json_t *list = json_array();
    int64_t live_rows = 0;
    for (size_t i = 0; i < lost->count; i++) {
        const data_file *f = &lost->items[i];
        const lake_table *table = lake_find_table(s->lake, f->table_id);
        const bool live = f->file.end == NONE;
        const int64_t rows = live ? f->file.rows - data_file_deleted_rows(f) : f->file.rows;
        live_rows += live ? rows : 0;
        json_array_append_new(
            list, json_pack("{sososIsb}", "table", json_text(table ? table->name : NULL), "path",
                            json_text(f->file.path), "rows", (json_int_t)rows, "live", live));
        console_result(s->console, STYLE_WARNING, "lost    ",
                       arena_printf(s->arena, "%s of %s%s: ", format_noun(s->arena, rows, "row"),
                                    table ? table->name : "an unknown table",
                                    live ? "" : ", in older snapshots only"),
                       f->file.path);
    }
    json_object_set_new(s->document, "lost_files", list);
    json_object_set_new(s->document, "rows_lost", json_integer(live_rows));
}

static void show_repair(session *s, const repair *r) {
    arena *a = s->arena;
    json_t *list = json_array();
    for (size_t i = 0; i < r->plan.edits.count; i++) {
        const catalog_edit *e = &r->plan.edits.items[i];
        show_step(s, list, e->code,
                  arena_printf(a, "%s %s of %s", e->assignments ? "update" : "delete",
                               format_noun(a, e->count, "row"), e->rows.table));
    }
    if (r->plan.commits)
        show_step(s, list, r->lost.count ? "missing-file" : "low-counter",
                  "commit a snapshot whose counters are above every id in use");
    for (size_t i = 0; i < r->plan.indexes.count; i++)
        show_step(s, list, "missing-index",
                  arena_printf(a, "build the index %s", r->plan.indexes.items[i].name));
    if (repair_is_empty(r))
        console_result(s->console, STYLE_PLAIN, "Nothing to repair.", "", "");
    json_object_set_new(s->document, "repairs", list);
    show_losses(s, &r->lost);
}

static status run_check(check_result *out, session *s, error *err) {
    console_activity(s->console, "check");
    const status result = inspect_check(out, s->arena, s->lake, &s->settings, s->observer, err);
    console_activity(s->console, NULL);
    return result;
}

static status save_rows(session *s, const repair *r, error *err) {
    const char *path = s->flags->save_to ? file_expand_home(s->arena, s->flags->save_to)
                                         : arena_printf(s->arena, "dredge-repair-%" PRId64 ".json",
                                                        clock_now_us() / MILLISECOND_US);
    TRY(repair_save(r, path, err));
    json_object_set_new(s->document, "saved_to", json_text(path));
    console_result(s->console, STYLE_PLAIN, "Saved the rows as they were to ", path, "");
    return OK;
}

/* Replaces `found` with what is left. */
static status run_repair(check_result *found, session *s, error *err) {
    repair r;
    TRY(repair_prepare(&r, s->arena, s->lake, found, &s->settings, s->flags->drop_lost_files,
                       s->observer, err));
    show_repair(s, &r);
    json_object_set_new(s->document, "saved_to", json_null());
    if (s->dry_run || repair_is_empty(&r))
        return OK;
    if (r.plan.edits.count > 0)
        TRY(save_rows(s, &r, err));
    TRY(lake_apply_repairs(&r.plan, err));
    return run_check(found, s, err);
}

static status refuse_contradictions(const check_flags *flags, bool sampled, error *err) {
    if (sampled && flags->sample <= 0)
        return fail(err, INVALID, "--sample needs a share above 0, such as 0.05");
    if (flags->no_listing && (flags->deep || sampled || flags->drop_lost_files))
        return fail(err, INVALID,
                    "--deep, --sample and --drop-lost-files need the storage; leave out "
                    "--no-listing");
    if (!flags->repair && (flags->drop_lost_files || flags->save_to))
        return fail(err, INVALID, "%s needs --repair",
                    flags->save_to ? "--save-to" : "--drop-lost-files");
    return OK;
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    const check_flags *flags = s->own;
    const bool sampled = settings_given(s, &flags->sample);
    TRY(refuse_contradictions(flags, sampled, err));
    session run = {.observer = relay_open(a, c),
                   .document = document,
                   .arena = a,
                   .console = c,
                   .flags = flags,
                   .settings = {.listing = !flags->no_listing,
                                .deep = flags->deep || sampled,
                                .sample = sampled ? flags->sample : 1,
                                .threads = (int)s->threads,
                                .memory_bytes = s->memory_bytes},
                   .dry_run = s->dry_run};
    TRY(policy_open_lake(&run.lake, a, s, flags->repair && !s->dry_run ? LAKE_MAINTAIN : LAKE_READ,
                         err));
    if (flags->repair && (run.lake->delegated || run.lake->managed))
        return fail(err, UNSUPPORTED,
                    "--repair needs the native engine; `dredge doctor` says whether %s can use it",
                    run.lake->label);
    check_result found;
    TRY(run_check(&found, &run, err));
    if (flags->repair)
        TRY(run_repair(&found, &run, err));
    show_result(&run, &found);
    mend_hint_show(document, c, s, run.lake, &found);
    return OK;
}

const command check_command = {
    .name = "check",
    .options = {{lake_options, check_options, repo_options, machine_options, attach_options},
                sizeof(check_flags)},
    .summary = "Find damage in the catalog and the files, and repair what is safe",
    .description =
        "Checks the catalog, and each file's presence and size. Changes nothing without\n"
        "--repair. Exits with 3 if there is an error, and with 0 on warnings alone.\n",
    .closing = "Examples:\n"
               "  dredge check lake.ducklake --sample 0.05\n"
               "  dredge check lake.ducklake --repair --dry-run\n",
    .answer = answer,
};
