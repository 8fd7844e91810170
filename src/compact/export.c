/* Plans as maintenance does, and hands the tasks out as lines. Nothing is committed between the
 * passes, so a later pass has to be kept from the files of an earlier one. */
#include "base/hash_set.h"
#include "compact/select.h"
#include "compact/task_line.h"

typedef struct exporter {
    task_outlet base;
    line_sink sink;
    hash_set taken; /* only the files with deletes, as later passes want no others */
} exporter;

static uint64_t id_hash(const data_file *f) {
    return hash_pair(0, (uint64_t)f->file.id);
}

static bool had_deletes_at(const data_file *f, int64_t snapshot) {
    for (size_t i = 0; i < f->inlined_deletes.count; i++)
        if (f->inlined_deletes.items[i].snapshot <= snapshot)
            return true;
    return f->delete_files.count && f->delete_files.items[0].begin <= snapshot;
}

/* A file whose first delete came during the planning may be in a merge without being noted. */
static bool is_free(const task_outlet *self, const compactor *c, task_kind kind,
                    const data_file *f) {
    return kind == TASK_MERGE ||
           (had_deletes_at(f, c->retained.items[c->retained.count - 1].last) &&
            !hash_set_has(&((const exporter *)self)->taken, id_hash(f)));
}

static status spell_task(const char **text, exporter *e, const lake *l, job *j, error *err) {
    for (size_t i = 0; i < j->task.inputs.count; i++) {
        data_file *f = &j->task.inputs.items[i];
        if (f->delete_files.count || f->inlined_deletes.count)
            hash_set_add(&e->taken, id_hash(f));
        TRY(data_file_make_absolute(f, &j->arena, l->store, err));
    }
    return task_line_write(text, &j->arena, j, l, err);
}

static status take(task_outlet *self, compactor *c, job *j, error *err) {
    exporter *e = (exporter *)self;
    table_state *state = compactor_table(c, j->change.table->id);
    if (!state)
        return OK;
    const char *text = NULL;
    const status spelled = spell_task(&text, e, c->lake, j, err);
    if (spelled != OK)
        return compactor_excuse(c, state, spelled, err);
    state->totals.tasks++;
    state->totals.files_in += (int64_t)j->task.inputs.count;
    state->totals.bytes_in += task_input_bytes(&j->task);
    const status delivered = e->sink.deliver(e->sink.context, text, err);
    arena_free(&j->arena);
    return delivered;
}

static status plan_all(compactor *c, error *err) {
    TRY(select_files(c, TASK_MERGE, err));
    TRY(select_files(c, TASK_PURGE, err));
    return select_files(c, TASK_REWRITE, err);
}

status compact_export(const compact_request *request, line_sink tasks, error *err) {
    SCRATCH(a);
    exporter e = {.base = {is_free, take}, .sink = tasks, .taken = {.arena = a}};
    compact_request with_outlet = *request;
    with_outlet.outlet = &e.base;
    return compactor_run(&with_outlet, "planning", plan_all, err);
}
