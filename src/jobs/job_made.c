/* What each step made: rows and bytes in the lake, and files in the run's folder. The lake is read
 * once no worker holds it, which is before a later step can compact what was written. */
#include "jobs/job_run.h"

#include "base/path.h"
#include "base/text.h"
#include "jobs/record/record.h"
#include "lake/history/snapshots.h"
#include "lake/history/written.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    MOST_FILES = 100, /* of one step */
    MOST_DEPTH = 8,
};

static status count_step(const uncounted_step *step, lake *l, job_lake *seen, error *err) {
    if (step->left_worker && step->last_commit == UNKNOWN_COMMIT) {
        seen->has_count = false;
        return OK;
    }
    lake_head head = {.snapshot = step->last_commit};
    if (!step->left_worker)
        TRY(lake_read_head(&head, l, err));
    const before_after span = {seen->counted_snapshot, MAX(head.snapshot, seen->counted_snapshot)};
    const bool has_start = seen->has_count;
    seen->counted_snapshot = span.after;
    seen->has_count |= !step->left_worker;
    if (!has_start)
        return OK;
    step->record->snapshot = span;
    if (step->rewrites)
        return OK;
    lake_written written = {0};
    if (span.after > span.before)
        TRY(lake_count_written(&written, l, span.before, span.after, err));
    step->record->rows_written = written.rows;
    step->record->bytes_written = written.bytes;
    return OK;
}

void job_made_count(job_run *r) {
    if (!r->lake.uncounted.count)
        return;
    SCRATCH(a);
    lake *l;
    error err; /* the figures stay unknown, and the measuring at the run's end says why */
    status result = job_lake_open(&l, a, r, LAKE_READ, &err);
    for (size_t i = 0; result == OK && i < r->lake.uncounted.count; i++)
        result = count_step(&r->lake.uncounted.items[i], l, &r->lake, &err);
    r->lake.has_count &= result == OK;
    r->lake.uncounted.count = 0;
}

static bool is_own_file(const char *path) {
    static const char *const starts[] = {RUN_RECORD, RUN_PAGE, RUN_LOG};
    static const char *const ends[] = {".log", ".results.json", ".notebook.html"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts_with(path, starts[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (text_ends_with(path, ends[i]))
            return text_starts_with(path, "step-") || text_starts_with(path, "attempt-");
    return text_equal(path, "sources") || text_equal(path, "cancel");
}

static bool is_claimed(const step_records *steps, const char *path) {
    for (size_t i = 0; i < steps->count; i++)
        for (size_t k = 0; k < steps->items[i].files.count; k++)
            if (text_equal(steps->items[i].files.items[k], path))
                return true;
    return false;
}

/* `below` starts at the run's folder, and is empty or has a final slash. */
static void claim_files(const step_run *step, const char *below, int depth) {
    job_run *r = step->run;
    SCRATCH(a);
    text_list *files = &step->record->files;
    struct dirent **entries = NULL;
    const int count =
        scandir(arena_printf(a, "%s%s", r->record.folder, below), &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *path = arena_printf(a, "%s%s", below, entries[i]->d_name);
        const char *shown = mask_text(a, r->secrets, path);
        struct stat info;
        const bool found = files->count < MOST_FILES && !path_is_dots(entries[i]->d_name) &&
                           !is_own_file(path) &&
                           lstat(arena_printf(a, "%s%s", r->record.folder, path), &info) == 0;
        if (found && S_ISREG(info.st_mode) && !is_claimed(&r->record.steps, shown))
            LIST_ADD(r->arena, files, arena_strdup(r->arena, shown));
        if (found && S_ISDIR(info.st_mode) && depth < MOST_DEPTH)
            claim_files(step, arena_printf(a, "%s/", path), depth + 1);
        free(entries[i]);
    }
    free((void *)entries);
}

void job_made_note(const step_run *step) {
    job_run *r = step->run;
    const action_kind kind = step->spec->kind;
    if (r->request.dry_run)
        return;
    if (r->record.folder && (kind == ACTION_SHELL || kind == ACTION_NOTEBOOK))
        claim_files(step, "", 0);
    if (!r->lake.settings)
        return;
    LIST_ADD(r->arena, &r->lake.uncounted,
             (uncounted_step){.record = step->record,
                              .rewrites = kind == ACTION_COMMAND,
                              .left_worker = r->session != NULL,
                              .last_commit = r->lake.last_commit});
    if (!r->session)
        job_made_count(r);
}
