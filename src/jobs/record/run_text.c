/* Lists of runs, and one run with its steps and results. */
#include "jobs/record/run_text.h"

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "jobs/record/result_table.h"
#include "jobs/record/run_output.h"

#include <inttypes.h>

enum {
    MOST_COLUMN_WIDTH = 48, /* a longer value pushes only its own row aside */
    MOST_SHOWN_ROWS = 100,
};

void text_rows_add(arena *a, text_rows *rows, const char *const *cells, size_t count) {
    text_list row = {0};
    for (size_t i = 0; i < count; i++)
        LIST_ADD(a, &row, utf8_printable(a, cells[i]));
    LIST_ADD(a, rows, row);
}

static const char *padded(arena *a, const text_list *row, const size_t *widths) {
    buffer line = {.arena = a};
    for (size_t i = 0; i < row->count; i++) {
        const size_t length = utf8_length(row->items[i]);
        buffer_printf(&line, "%s%*s  ", row->items[i], (int)(widths[i] - MIN(length, widths[i])),
                      "");
    }
    while (line.bytes && line.data[line.bytes - 1] == ' ')
        line.data[--line.bytes] = '\0';
    return buffer_text(&line);
}

void text_rows_show(console *c, arena *a, const text_rows *rows) {
    if (!rows->count)
        return;
    size_t *widths = NEW_ARRAY(a, size_t, rows->items[0].count);
    for (size_t row = 0; row < rows->count; row++) {
        for (size_t i = 0; i < rows->items[row].count; i++) {
            const size_t length = utf8_length(rows->items[row].items[i]);
            widths[i] = MAX(widths[i], MIN(length, MOST_COLUMN_WIDTH));
        }
    }
    for (size_t row = 0; row < rows->count; row++)
        console_result(c, row ? STYLE_PLAIN : STYLE_STRONG, padded(a, &rows->items[row], widths),
                       "", "");
}

static text_style style_of(run_state state) {
    if (state == RUN_SUCCEEDED)
        return STYLE_GOOD;
    if (state == RUN_PENDING || state == RUN_SKIPPED)
        return STYLE_FAINT;
    return state == RUN_RUNNING || state == RUN_CANCELLED ? STYLE_WARNING : STYLE_BAD;
}

static const char *note_of(arena *a, const run_record *run) {
    if (run->state == RUN_UNREADABLE)
        return run->message;
    for (size_t i = 0; i < run->steps.count; i++) {
        const step_record *step = &run->steps.items[i];
        if (step->state == run->state && run->state != RUN_SUCCEEDED)
            return arena_printf(a, "%sat %s", run->dry_run ? "dry run, " : "", step->name);
    }
    return run->dry_run ? "dry run" : "";
}

void run_show_list(console *c, arena *a, const run_list *runs) {
    static const char *const heading[] = {"Run",  "Status",  "Started", "Time",
                                          "Lake", "Trigger", ""};
    text_rows rows = {0};
    text_rows_add(a, &rows, heading, COUNT_OF(heading));
    for (size_t i = 0; i < runs->count; i++) {
        const run_record *run = &runs->items[i];
        const char *const cells[] = {arena_printf(a, "%" PRId64, run->number),
                                     run_state_name(run->state),
                                     run_start_text(a, run),
                                     run_time_text(a, run),
                                     run_growth_text(a, run->lake_bytes),
                                     run->trigger,
                                     note_of(a, run)};
        text_rows_add(a, &rows, cells, COUNT_OF(cells));
    }
    text_rows_show(c, a, &rows);
}

static void show_message(console *c, arena *a, const char *indent, const char *message) {
    const text_list lines = log_split_lines(a, message ? message : "");
    for (size_t i = 0; i < lines.count; i++)
        console_result(c, STYLE_PLAIN, indent, lines.items[i], "");
}

static void show_fact(console *c, arena *a, const char *label, const char *value) {
    console_result(c, STYLE_FAINT, arena_printf(a, "  %-13s ", label), value, "");
}

static void show_heading(console *c, const char *heading) {
    console_result(c, STYLE_PLAIN, "", "", "");
    console_result(c, STYLE_STRONG, heading, "", "");
}

static void show_steps(console *c, arena *a, const char *heading, const step_records *steps) {
    if (steps->count)
        show_heading(c, heading);
    for (size_t i = 0; i < steps->count; i++) {
        const step_record *step = &steps->items[i];
        const char *figures = step_figures_text(a, step);
        console_result(c, style_of(step->state),
                       arena_printf(a, "  %-13s ", run_state_name(step->state)), step->name,
                       *figures ? arena_printf(a, "  (%s)", figures) : "");
        show_message(c, a, "                ", step_remark(step));
        show_message(c, a, "                ", step_writes_text(a, step));
        for (size_t k = 0; k < step->files.count; k++)
            console_result(c, STYLE_PLAIN, "                Left ", step->files.items[k], "");
    }
}

void run_show_summary(console *c, arena *a, const run_record *run) {
    const char *time = run_time_text(a, run);
    console_result(c, style_of(run->state),
                   arena_printf(a, "%s, %srun %" PRId64 ": %s", run->job,
                                run->dry_run ? "dry " : "", run->number,
                                run_state_name(run->state)),
                   "", *time ? arena_printf(a, "  (%s)", time) : "");
    show_message(c, a, "  ", run->message);
    const run_facts facts = run_describe(a, run);
    for (size_t i = 0; i < facts.count; i++)
        show_fact(c, a, facts.items[i].label, facts.items[i].value);
    if (run->peak_memory_bytes > 0)
        show_fact(c, a, "Peak memory", format_size(a, run->peak_memory_bytes));
    for (size_t i = 0; i < run->params.count; i++)
        show_fact(
            c, a, i ? "" : "Parameters",
            arena_printf(a, "%s = %s", run->params.items[i].name, run->params.items[i].value));
    show_fact(c, a, "Folder", run->folder);
    for (size_t i = 0; i < run->abandoned.count; i++)
        show_steps(c, a, arena_printf(a, "Attempt %zu", i + 1), &run->abandoned.items[i]);
    show_steps(c, a, "Steps", &run->steps);
}

void run_show_results(console *c, arena *a, const run_record *run) {
    for (size_t i = 0; i < run->steps.count; i++) {
        const step_record *step = &run->steps.items[i];
        if (text_equal(step->kind, "check") && step->state == RUN_SUCCEEDED)
            continue;
        const json_t *results = run_results(a, run, i);
        for (size_t k = 0; k < json_array_size(results); k++) {
            show_heading(c, arena_printf(a, "%s of %s",
                                         step->offending_rows > 0 ? "Offending rows" : "Result",
                                         step->name));
            show_message(c, a, "", result_table(a, json_array_get(results, k), MOST_SHOWN_ROWS));
        }
    }
}

void run_show_lines(console *c, text_list lines) {
    for (size_t i = 0; i < lines.count; i++)
        console_result(c, STYLE_PLAIN, lines.items[i], "", "");
}
