/* A maintenance run in words, laid out for 80 columns. */
#include "report/maintain_record.h"

#include "base/units.h"
#include "base/utf8.h"
#include "report/progress.h"

enum {
    NAME_COLUMNS = 9,
    LINE_COLUMNS = 79,
    MOST_TABLE_COLUMNS = 28,
};

static const char *files_and_size(arena *a, int64_t files, int64_t bytes) {
    return arena_printf(a, "%s (%s)", format_noun(a, files, "file"), format_size(a, bytes));
}

static void describe_flush(buffer *text, const step_totals *t) {
    arena *a = text->arena;
    if (t->rows_flushed)
        buffer_add(text, format_noun(a, t->rows_flushed, "row"));
    if (t->deletes_flushed) {
        buffer_separate(text, " and ");
        buffer_add(text, format_noun(a, t->deletes_flushed, "delete"));
    }
    if (t->files_out) {
        buffer_separate(text, " into ");
        buffer_add(text, files_and_size(a, t->files_out, t->bytes_out));
    }
}

/* What follows the step's verb; empty if nothing was done. */
static const char *describe_work(arena *a, maintain_step step, const step_totals *t) {
    buffer text = {.arena = a};
    if (step == STEP_FLUSH)
        describe_flush(&text, t);
    else if (t->files_in || t->files_out)
        buffer_printf(&text, "%s into %s (%s)", files_and_size(a, t->files_in, t->bytes_in),
                      format_count(a, t->files_out), format_size(a, t->bytes_out));
    if (t->snapshots)
        buffer_add(&text, format_noun(a, t->snapshots, "snapshot"));
    if (t->files) {
        buffer_separate(&text, " and ");
        buffer_add(&text, files_and_size(a, t->files, t->bytes));
    }
    return buffer_text(&text);
}

static void add_remarks(buffer *text, const step_totals *t, bool with_rows) {
    if (t->rows_dropped && with_rows) {
        buffer_separate(text, ", ");
        buffer_printf(text, "less %s", format_noun(text->arena, t->rows_dropped, "dead row"));
    }
    if (t->waiting) {
        buffer_separate(text, "; ");
        buffer_printf(text, "%s must still wait", format_count(text->arena, t->waiting));
    }
}

static const char *describe_step(arena *a, const step_record *step, bool dry_run) {
    static const char *const verbs[STEP_COUNT][2] = {
        [STEP_FLUSH] = {"flushed", "would flush"},    [STEP_EXPIRE] = {"expired", "would expire"},
        [STEP_MERGE] = {"merged", "would merge"},     [STEP_REWRITE] = {"rewrote", "would rewrite"},
        [STEP_CLEANUP] = {"deleted", "would delete"}, [STEP_ORPHANS] = {"deleted", "would delete"},
    };
    static const char *const sweeping[2] = {"swept", "would sweep"};
    const char *work = describe_work(a, step->step, &step->totals);
    buffer text = {.arena = a};
    if (*work)
        buffer_printf(&text, "%s %s",
                      (step->totals.swept_files ? sweeping : verbs[step->step])[dry_run], work);
    else if (!step->totals.skipped)
        buffer_add(&text, step->had_problems ? "nothing done" : "nothing to do");
    if (step->totals.skipped)
        buffer_printf(&text, "%s: %s", *work ? ", then stopped" : "skipped",
                      step->totals.skipped == SKIP_HOLD ? "on hold" : "no backup");
    add_remarks(&text, &step->totals, step->tables.count == 0);
    return buffer_text(&text);
}

static int printed_columns(arena *a, const char *text) {
    return (int)utf8_length(utf8_printable(a, text));
}

static void print_tables(console *c, arena *a, const step_record *step) {
    int width = 0;
    for (size_t i = 0; i < step->tables.count; i++) {
        const int columns = printed_columns(a, step->tables.items[i].name);
        width = MAX(width, MIN(columns, MOST_TABLE_COLUMNS));
    }
    for (size_t i = 0; i < step->tables.count; i++) {
        const table_record *table = &step->tables.items[i];
        buffer text = {.arena = a};
        buffer_add(&text, describe_work(a, step->step, &table->totals));
        add_remarks(&text, &table->totals, true);
        const int padding = width - printed_columns(a, table->name);
        console_result(c, STYLE_PLAIN,
                       arena_printf(a, "  %s%*s  ", table->name, MAX(padding, 0), ""),
                       buffer_text(&text), "");
    }
}

static void print_work(console *c, arena *a, const char *name, bool had_problems, const char *text,
                       int64_t duration_us) {
    const int room = LINE_COLUMNS - NAME_COLUMNS - printed_columns(a, text) - 1;
    console_result(c, had_problems ? STYLE_WARNING : STYLE_STRONG,
                   arena_printf(a, "%-*s", NAME_COLUMNS, name), text,
                   arena_printf(a, " %*s", MAX(room, 0), format_duration(a, duration_us)));
}

void maintain_print_backup(console *c, const maintain_record *run, const backup_result *backup,
                           int64_t duration_us) {
    SCRATCH(a);
    const char *text =
        backup ? arena_printf(a, "copied %s into %s%s",
                              files_and_size(a, backup->objects_copied, backup->bytes_copied),
                              backup->id, backup->complete ? "" : ", incomplete")
               : arena_printf(a, "would back up to %s", run->failsafe.repository);
    print_work(c, a, "backup", backup && !backup->complete, text, duration_us);
}

void maintain_print_step(console *c, step_record *step, bool dry_run) {
    SCRATCH(a);
    print_work(c, a, maintain_step_name(step->step), step->had_problems,
               describe_step(a, step, dry_run), step->duration_us);
    print_tables(c, a, step);
    if (console_config_of(c)->verbose)
        details_print(&step->details, c, dry_run);
    else if (dry_run)
        details_print_kept(&step->details, c);
}

static const char *cell(arena *a, int64_t count, int64_t bytes) {
    return arena_printf(a, "%14s%s", format_count(a, count),
                        bytes == NONE ? "" : arena_printf(a, "%11s", format_size(a, bytes)));
}

static void print_row(console *c, arena *a, const char *name, const char *before,
                      const char *after) {
    console_result(c, STYLE_PLAIN, "", arena_printf(a, "%-14s%-25s%s", name, before, after), "");
}

static void print_totals(console *c, arena *a, const maintain_record *run) {
    const lake_totals *was = &run->result.before, *is = &run->result.after;
    console_result(c, STYLE_STRONG,
                   arena_printf(a, "%28s%25s", "before", run->dry_run ? "would be" : "after"), "",
                   "");
    print_row(c, a, "Live files", cell(a, was->live_files, was->live_bytes),
              cell(a, is->live_files, is->live_bytes));
    print_row(c, a, "History files", cell(a, was->history_files, was->history_bytes),
              cell(a, is->history_files, is->history_bytes));
    print_row(c, a, "Queued files", cell(a, was->queued_files, NONE),
              cell(a, is->queued_files, NONE));
    print_row(c, a, "Snapshots", cell(a, was->snapshots, NONE), cell(a, is->snapshots, NONE));
    console_result(c, STYLE_PLAIN, "", "", "");
}

static const char *describe_storage(arena *a, const maintain_record *run) {
    int64_t written_bytes = 0, deleted_bytes = 0;
    for (size_t i = 0; i < run->steps.count; i++) {
        const step_record *step = &run->steps.items[i];
        written_bytes += step->totals.bytes_out;
        deleted_bytes +=
            step->step == STEP_EXPIRE ? 0 : step->totals.bytes - step->totals.swept_bytes;
    }
    const char *written = format_size(a, written_bytes), *deleted = format_size(a, deleted_bytes);
    if (run->dry_run)
        return arena_printf(a, " A real run would write %s and delete %s.", written, deleted);
    return arena_printf(a, " Wrote %s and deleted %s.", written, deleted);
}

static void print_traffic(console *c, arena *a, const store_traffic *t) {
    if (t->requests > 0)
        console_result(c, STYLE_PLAIN, "",
                       arena_printf(a, "Made %s, which downloaded %s and uploaded %s.",
                                    format_noun(a, t->requests, "request"),
                                    format_size(a, t->downloaded_bytes),
                                    format_size(a, t->uploaded_bytes)),
                       "");
}

static bool removed_anything(const maintain_record *run) {
    bool removed = false;
    for (size_t i = 0; i < run->steps.count; i++)
        removed |= run->steps.items[i].totals.snapshots ||
                   run->steps.items[i].totals.files > run->steps.items[i].totals.swept_files;
    return removed;
}

static void print_failsafe(console *c, arena *a, const maintain_record *run) {
    const failsafe_record *f = &run->failsafe;
    if (removed_anything(run))
        console_result(c, STYLE_PLAIN, "",
                       f->repository ? arena_printf(a, "What %s removed can be restored for %s.",
                                                    run->dry_run ? "would be" : "was",
                                                    format_duration(a, f->keep_us))
                                     : "Without --repo, deletions are final.",
                       "");
    if (f->backups_pruned)
        console_result(c, STYLE_PLAIN, "",
                       arena_printf(a, "Pruned %s, which freed %s.",
                                    format_noun(a, f->backups_pruned, "old failsafe backup"),
                                    format_size(a, f->bytes_freed)),
                       "");
}

void maintain_print_summary(console *c, const maintain_record *run, const error *failure) {
    SCRATCH(a);
    console_result(c, STYLE_PLAIN, "", "", "");
    if (totals_are_known(&run->result.before) && totals_are_known(&run->result.after))
        print_totals(c, a, run);
    print_traffic(c, a, &run->result.traffic);
    print_failsafe(c, a, run);
    const int64_t problems = console_problems(c);
    const char *time = format_duration(a, run->duration_us);
    const char *verdict =
        arena_printf(a, "%s in %s.", run->dry_run ? "Dry run done" : "Done", time);
    if (failure)
        verdict = arena_printf(a, "Stopped after %s.", time);
    else if (problems)
        verdict =
            arena_printf(a, "Partly done in %s: %s.", time, format_noun(a, problems, "problem"));
    console_result(c, failure || problems ? STYLE_WARNING : STYLE_GOOD, verdict,
                   describe_storage(a, run), "");
}
