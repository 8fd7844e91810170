/* Joins maintenance to backups, which are layers that do not know each other. */
#include "cli/failsafe.h"

#include "backup/backed_up.h"
#include "backup/backup.h"
#include "backup/stale_catalog.h"
#include "base/clock.h"
#include "cli/repository.h"
#include "report/console.h"

typedef struct keeper {
    failsafe calls;
    lake *lake;
    const settings *settings;
    console *console;
    maintain_report *report;
    observer *observer;
    repository *repository;
    bool backed_up; /* if only in part */
} keeper;

static status open_repository(keeper *k, error *err) {
    if (k->repository)
        return OK;
    repository *r;
    TRY(command_open_repository(&r, k->lake->arena, k->settings, true, err));
    k->repository = r;
    maintain_report_failsafe(k->report, repository_path(r), k->settings->failsafe_us);
    return OK;
}

static status find_staleness(void *context, const char **reason, arena *a, error *err) {
    keeper *k = context;
    TRY(open_repository(k, err));
    return stale_catalog_find(reason, a, k->lake, k->repository, err);
}

static status back_up(void *context, coverage *out, arena *a, error *err) {
    keeper *k = context;
    const settings *s = k->settings;
    TRY(open_repository(k, err));
    if (k->lake->mode == LAKE_REHEARSE) {
        TRY(backup_foresee(k->lake, k->repository, err));
        maintain_report_backup(k->report, NULL, 0);
        return OK;
    }
    const backup_settings chosen = {.threads = (int)s->threads,
                                    .memory_bytes = s->memory_bytes,
                                    .with_orphans = s->steps & 1U << STEP_ORPHANS,
                                    .failsafe = true,
                                    .keep_us = s->failsafe_us};
    const int64_t started_us = clock_steady_us();
    out->started_us = clock_now_us();
    backup_result taken;
    console_activity(k->console, "backup");
    TRY(backup_take(&taken, k->lake, k->repository, &chosen, k->observer, err));
    maintain_report_backup(k->report, &taken, clock_steady_us() - started_us);
    k->backed_up = true;
    if (!taken.complete)
        return fail(err, CORRUPT, "backup %s lacks files; `dredge check` says more", taken.id);
    return backup_read_coverage(out, a, k->repository, taken.id, err);
}

static status read_checksums(void *context, coverage *out, arena *a, error *err) {
    keeper *k = context;
    TRY(open_repository(k, err));
    return backup_read_newest_coverage(out, a, k->repository, k->lake, err);
}

static status verify(void *context, backed_file *files, size_t count, arena *a, error *err) {
    keeper *k = context;
    return copies_verify(k->repository, k->lake->store, a, (int)k->settings->threads, k->observer,
                         files, count, err);
}

static status prune(void *context, error *err) {
    keeper *k = context;
    if (!k->backed_up)
        return OK;
    SCRATCH(a);
    prune_result pruned;
    console_activity(k->console, "prune");
    const status result = backup_prune_failsafes(&pruned, a, k->repository, k->observer, err);
    maintain_report_prune(k->report, &pruned);
    return result;
}

const failsafe *command_failsafe(lake *l, const settings *s, console *c, maintain_report *report) {
    if (!s->repo)
        return NULL;
    keeper *k = NEW(l->arena, keeper);
    *k = (keeper){.calls = {.context = k,
                            .find_staleness = find_staleness,
                            .back_up = back_up,
                            .read_checksums = read_checksums,
                            .verify = verify,
                            .prune = prune},
                  .lake = l,
                  .settings = s,
                  .console = c,
                  .report = report,
                  .observer = relay_open(l->arena, c)};
    maintain_report_failsafe(report, s->repo, s->failsafe_us);
    return &k->calls;
}
