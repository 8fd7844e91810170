/* Steps are paired by phase and name, so that a step added between two runs shifts no other. The
 * terminal, JSON and the page show the same pairs. */
#include "jobs/record/comparison.h"

#include "base/text.h"
#include "base/units.h"
#include "jobs/record/run_output.h"
#include "jobs/record/run_page.h"
#include "jobs/record/run_text.h"
#include "report/html.h"

#include <inttypes.h>
#include <stdlib.h>

typedef enum measure {
    MEASURE_TIME,
    MEASURE_ROWS,
    MEASURE_BYTES,
    MEASURES,
} measure;

static const struct {
    const char *label, *key;
    char *(*format)(arena *a, int64_t amount);
} measures[] = {
    [MEASURE_TIME] = {"Time", "seconds", format_duration},
    [MEASURE_ROWS] = {"Rows written", "rows_written", format_count},
    [MEASURE_BYTES] = {"Bytes written", "bytes_written", format_size},
};

typedef struct side {
    const char *state; /* NULL if the run has no such step */
    int64_t amounts[MEASURES];
} side;

typedef struct pair {
    const char *name, *phase;
    side base, run;
} pair;

typedef LIST(pair) pair_list;

static side side_of_step(const step_record *step) {
    if (!step)
        return (side){NULL, {NONE, NONE, NONE}};
    return (side){run_state_name(step->state),
                  {step_elapsed_us(step), step->rows_written, step->bytes_written}};
}

static side side_of_run(const run_record *run) {
    side whole = {run_state_name(run->state), {run_elapsed_us(run), NONE, NONE}};
    for (size_t i = 0; i < run->steps.count; i++) {
        const side step = side_of_step(&run->steps.items[i]);
        for (measure m = MEASURE_ROWS; m < MEASURES; m++)
            if (step.amounts[m] != NONE &&
                __builtin_add_overflow(MAX(whole.amounts[m], 0), step.amounts[m],
                                       &whole.amounts[m]))
                whole.amounts[m] = INT64_MAX;
    }
    return whole;
}

static const step_record *take_partner(bool *taken, const step_records *among,
                                       const step_record *step) {
    for (size_t i = 0; i < among->count; i++) {
        const step_record *other = &among->items[i];
        if (!taken[i] && text_equal(other->name, step->name) &&
            text_equal(other->phase, step->phase)) {
            taken[i] = true;
            return other;
        }
    }
    return NULL;
}

/* The whole runs, then the steps of `run`, then those that only `base` has. */
static pair_list pair_up(arena *a, const run_record *base, const run_record *run) {
    pair_list pairs = {0};
    LIST_ADD(a, &pairs, (pair){"Whole run", NULL, side_of_run(base), side_of_run(run)});
    bool *taken = NEW_ARRAY(a, bool, base->steps.count);
    for (size_t i = 0; i < run->steps.count; i++) {
        const step_record *step = &run->steps.items[i];
        const step_record *partner = take_partner(taken, &base->steps, step);
        LIST_ADD(a, &pairs,
                 (pair){step->name, step->phase, side_of_step(partner), side_of_step(step)});
    }
    for (size_t i = 0; i < base->steps.count; i++) {
        const step_record *step = &base->steps.items[i];
        if (!taken[i])
            LIST_ADD(a, &pairs,
                     (pair){step->name, step->phase, side_of_step(step), side_of_step(NULL)});
    }
    return pairs;
}

static bool both_known(const pair *p, measure m) {
    return p->base.amounts[m] != NONE && p->run.amounts[m] != NONE;
}

static json_t *amount_json(measure m, int64_t amount, bool known) {
    if (!known)
        return json_null();
    return m == MEASURE_TIME ? json_real((double)amount / 1e6) : json_integer(amount);
}

static json_t *pair_json(const pair *p) {
    json_t *out = json_pack("{s{soso}}", "status", "base", json_text(p->base.state), "run",
                            json_text(p->run.state));
    for (measure m = 0; m < MEASURES; m++) {
        const int64_t from = p->base.amounts[m], to = p->run.amounts[m];
        const bool known = both_known(p, m);
        json_object_set_new(out, measures[m].key,
                            json_pack("{sososo}", "base", amount_json(m, from, from != NONE), "run",
                                      amount_json(m, to, to != NONE), "change",
                                      amount_json(m, known ? to - from : 0, known)));
    }
    return out;
}

json_t *comparison_to_json(const run_record *base, const run_record *run) {
    SCRATCH(a);
    const pair_list pairs = pair_up(a, base, run);
    json_t *steps = json_array();
    for (size_t i = 1; i < pairs.count; i++) {
        json_t *step = json_pack("{soso}", "name", json_text(pairs.items[i].name), "phase",
                                 json_text(pairs.items[i].phase));
        json_object_update_new(step, pair_json(&pairs.items[i]));
        json_array_append_new(steps, step);
    }
    return json_pack("{sIsIsoso}", "base", (json_int_t)base->number, "run", (json_int_t)run->number,
                     "total", pair_json(pairs.items), "steps", steps);
}

/* A line is a label, the value in each run, and the change. */
enum {
    CELLS = 4
};

static const char *amount_text(arena *a, measure m, int64_t amount) {
    return amount == NONE ? "-" : measures[m].format(a, amount);
}

static const char *change_text(arena *a, const pair *p, measure m) {
    if (!both_known(p, m))
        return "";
    const int64_t from = p->base.amounts[m], change = p->run.amounts[m] - from;
    if (!change)
        return "same";
    const char *share =
        from ? arena_printf(a, " (%+.0f%%)", 100.0 * (double)change / (double)from) : "";
    return arena_printf(a, "%c%s%s", change < 0 ? '-' : '+', measures[m].format(a, llabs(change)),
                        share);
}

static void add_line(arena *a, text_rows *lines, const char *label, const char *base,
                     const char *run, const char *change) {
    const char *const cells[CELLS] = {label, base, run, change};
    text_rows_add(a, lines, cells, CELLS);
}

static const char *name_of(arena *a, const pair *p) {
    return !p->phase || text_equal(p->phase, "steps")
               ? p->name
               : arena_printf(a, "%s (%s)", p->name, p->phase);
}

static const char *label_of(arena *a, const run_record *run) {
    return arena_printf(a, "%s %" PRId64, run->dry_run ? "Dry run" : "Run", run->number);
}

static const char *title_of(arena *a, const run_record *base, const run_record *run) {
    return arena_printf(a, "%s, run %" PRId64 " compared with run %" PRId64, run->job, run->number,
                        base->number);
}

static text_rows lines_of(arena *a, const pair *p) {
    text_rows lines = {0};
    add_line(a, &lines, "Status", p->base.state ? p->base.state : "absent",
             p->run.state ? p->run.state : "absent", "");
    for (measure m = 0; m < MEASURES; m++)
        if (p->base.amounts[m] != NONE || p->run.amounts[m] != NONE)
            add_line(a, &lines, measures[m].label, amount_text(a, m, p->base.amounts[m]),
                     amount_text(a, m, p->run.amounts[m]), change_text(a, p, m));
    return lines;
}

static const char *param_of(const run_record *run, const char *name) {
    for (size_t i = 0; i < run->params.count; i++)
        if (text_equal(run->params.items[i].name, name))
            return run->params.items[i].value;
    return NULL;
}

static void add_difference(arena *a, text_rows *lines, const char *label, const char *base,
                           const char *run) {
    if (!text_equal(base, run))
        add_line(a, lines, label, base && *base ? base : "-", run && *run ? run : "-", "");
}

/* With what else differs between the runs, which may explain the figures. */
static text_rows lines_of_whole(arena *a, const pair *p, const run_record *base,
                                const run_record *run) {
    text_rows lines = lines_of(a, p);
    add_difference(a, &lines, "Lake growth", run_growth_text(a, base->lake_bytes),
                   run_growth_text(a, run->lake_bytes));
    add_difference(a, &lines, "Started", run_start_text(a, base), run_start_text(a, run));
    add_difference(a, &lines, "Commit", base->git_commit, run->git_commit);
    for (size_t i = 0; i < run->params.count; i++) {
        const job_param *param = &run->params.items[i];
        add_difference(a, &lines, arena_printf(a, "Parameter %s", param->name),
                       param_of(base, param->name), param->value);
    }
    return lines;
}

void comparison_show(console *c, const run_record *base, const run_record *run) {
    SCRATCH(a);
    const pair_list pairs = pair_up(a, base, run);
    text_rows rows = {0};
    add_line(a, &rows, run->job, label_of(a, base), label_of(a, run), "Change");
    for (size_t i = 0; i < pairs.count; i++) {
        const pair *p = &pairs.items[i];
        const text_rows lines = i ? lines_of(a, p) : lines_of_whole(a, p, base, run);
        add_line(a, &rows, name_of(a, p), "", "", "");
        for (size_t k = 0; k < lines.count; k++) {
            lines.items[k].items[0] = arena_printf(a, "  %s", lines.items[k].items[0]);
            LIST_ADD(a, &rows, lines.items[k]);
        }
    }
    text_rows_show(c, a, &rows);
}

static void add_table(buffer *page, arena *a, const text_rows *lines, const run_record *base,
                      const run_record *run) {
    buffer_printf(page,
                  "<table class=\"compared\"><tr><td></td>"
                  "<th><a href=\"../%" PRId64 "/\">%s</a></th><th><a href=\"./\">%s</a></th>"
                  "<th>Change</th></tr>\n",
                  base->number, label_of(a, base), label_of(a, run));
    for (size_t i = 0; i < lines->count; i++) {
        buffer_add(page, "<tr>");
        for (size_t k = 0; k < CELLS; k++) {
            const char *cell = lines->items[i].items[k];
            const bool is_state = i == 0 && k > 0 && *cell; /* one of the program's own words */
            html_element(page, k ? "td" : "th", is_state ? arena_printf(a, "is is-%s", cell) : NULL,
                         cell);
        }
        buffer_add(page, "</tr>\n");
    }
    buffer_add(page, "</table>\n");
}

void comparison_page_body(buffer *page, const run_record *base, const run_record *run) {
    SCRATCH(a);
    const pair_list pairs = pair_up(a, base, run);
    run_page_begin(page);
    html_element(page, "h1", NULL, title_of(a, base, run));
    html_element(page, "p", "faint", "Times are in UTC.");
    for (size_t i = 0; i < pairs.count; i++) {
        const pair *p = &pairs.items[i];
        const text_rows lines = i ? lines_of(a, p) : lines_of_whole(a, p, base, run);
        html_begin_section(page, name_of(a, p));
        add_table(page, a, &lines, base, run);
        html_end_section(page);
    }
    run_page_end(page);
}
