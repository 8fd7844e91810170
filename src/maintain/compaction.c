/* The three steps that write files. */
#include "compact/compact.h"
#include "compact/workshop.h"
#include "maintain/steps.h"

static void add_totals(step_totals *sum, const compact_totals *totals) {
    sum->files_in += totals->files_in;
    sum->files_out += totals->files_out;
    sum->bytes_in += totals->bytes_in;
    sum->bytes_out += totals->bytes_out;
    sum->rows_flushed += totals->rows_flushed;
    sum->deletes_flushed += totals->deletes_flushed;
    sum->rows_dropped += totals->rows_dropped;
}

static void table_done(void *context, const lake_table *table, const compact_totals *totals) {
    step_context *step = context;
    step_totals own = {0};
    add_totals(&own, totals);
    add_totals(&step->totals, totals);
    step->observer->table_done(step->observer, table->name, &own);
}

static compact_request request_for(step_context *step) {
    input_check *check = NEW(step->arena, input_check);
    *check = (input_check){coverage_judge_file, &step->guard->backed_up};
    return (compact_request){.lake = step->lake,
                             .observer = &step->observer->base,
                             .threads = step->settings->threads,
                             .memory_bytes = step->settings->memory_bytes,
                             .deadline_us = step->deadline_us,
                             .policy = &step->settings->policy,
                             .check = guard_load_checksums(step->guard) ? check : NULL,
                             .table_done = table_done,
                             .context = step};
}

status step_flush(step_context *step, error *err) {
    const compact_request request = request_for(step);
    return compact_flush(&request, err);
}

status step_merge(step_context *step, error *err) {
    const compact_request request = request_for(step);
    return compact_merge(&request, err);
}

status step_rewrite(step_context *step, error *err) {
    const compact_request request = request_for(step);
    return compact_rewrite(&request, err);
}
