/* The verb `maintain`: a lake, its policy and its failsafe, put together for one run. */
#include "maintain/maintain.h"

#include "backup/backed_up.h"
#include "backup/repository/open.h"
#include "backup/stale_catalog.h"
#include "base/clock.h"
#include "compact/plan/narrowing.h"
#include "lake/files/data_path.h"

typedef struct keeper {
    failsafe calls;
    lake *lake;
    const settings *settings;
    maintain_observer *observer;
    repository *repository;
    bool failed; /* to take any backup, even in part */
} keeper;

static status open_repository(keeper *k, error *err) {
    if (k->repository)
        return OK;
    repository *r;
    TRY(repository_open_named(&r, k->lake->arena, k->settings, true, err));
    k->repository = r;
    k->observer->has_failsafe(k->observer, repository_path(r), k->settings->failsafe_us);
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
        k->observer->backed_up(k->observer, NULL, 0);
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
    k->observer->activity(k->observer, "backup");
    k->failed = true;
    TRY(backup_take(&taken, k->lake, k->repository, &chosen, k->observer->of_backups, err));
    k->failed = false;
    k->observer->backed_up(k->observer, &taken, clock_steady_us() - started_us);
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
    return copies_verify(k->repository, k->lake->store, a, (int)k->settings->threads,
                         k->observer->of_backups, files, count, err);
}

static status prune(void *context, error *err) {
    keeper *k = context;
    if (k->failed)
        return OK;
    SCRATCH(a);
    prune_result pruned;
    k->observer->activity(k->observer, "prune");
    const status result =
        backup_prune_failsafes(&pruned, a, k->repository, k->observer->of_backups, err);
    k->observer->pruned(k->observer, &pruned);
    return result;
}

/* NULL if there is no repository. It opens at first use, so one that is out of reach stops only the
 * deletions. */
static const failsafe *failsafe_of(lake *l, const settings *s, maintain_observer *o) {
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
                  .observer = o};
    o->has_failsafe(o, s->repo, s->failsafe_us);
    return &k->calls;
}

static status check_failsafe(const settings *s, error *err) {
    const option_slot *slot = settings_slot(s, &s->failsafe_us);
    if (s->repo || !settings_given(s, slot->field))
        return OK;
    return fail(err, INVALID,
                "%s needs a repository; give --repo, or the lake a `repo` in the project file",
                settings_origin(s, slot));
}

/* A repository is stored only once it exists. If it cannot be made, the failsafe says why. */
static status store_rules(lake *l, const settings *s, observer *o, error *err) {
    if (lake_require_anchor(l, NULL, err) != OK)
        return OK; /* the run then does nothing, and says so */
    const rulebook book = policy_rulebook(s, l);
    const rule_changes decided = rules_decide(l->arena, &book, s->lake_name != NULL);
    rule_changes changes = {0};
    for (size_t i = 0; i < decided.count && !s->doubt; i++) {
        const rule_change *change = &decided.items[i];
        if (change->fate == RULE_STORED && change->rule.option == repo_options &&
            repository_establish(l, s, change->rule.typed, err) != OK)
            observer_tell(o, NOTICE_INFO, NULL, "the repository is not stored in the lake: %s",
                          err->message);
        else
            LIST_ADD(l->arena, &changes, *change);
    }
    return policy_store(l, s, &changes, o, err);
}

status maintain_lake(maintain_result *out, settings *s, maintain_observer *o, error *err) {
    *out = (maintain_result){0};
    SCRATCH(a);
    lake *l;
    TRY(policy_open_lake(&l, a, s, s->dry_run ? LAKE_REHEARSE : LAKE_MAINTAIN, err));
    const table_policy policy = policy_of(s);
    TRY(check_failsafe(s, err));
    TRY(policy_check(&policy, l, err));
    TRY(narrowing_check(&policy, l, err));
    o->began(o, l->label, s->in_force);
    TRY(store_rules(l, s, &o->base, err));
    if (!(s->steps & ~s->idle_steps))
        observer_tell(&o->base, NOTICE_INFO, NULL,
                      "nothing to do: age needs a table with the rule row_ttl, and cluster one "
                      "with the rule cluster");
    const maintain_settings chosen = {
        .steps = s->steps & ~s->idle_steps,
        .policy = policy,
        .doubt = s->doubt,
        .expire_us = s->expire_us,
        .cleanup_us = s->cleanup_us,
        .orphan_us = s->orphan_us,
        .lock_retention_us = s->lock_retention_us,
        .keep = s->keep,
        .max_duration_us = s->max_duration_us,
        .force_orphans = s->force_orphans,
        .no_writers = s->no_writers,
        .threads = (int)s->threads,
        .memory_bytes = s->memory_bytes,
        .failsafe = failsafe_of(l, s, o),
    };
    return maintain_run(out, l, &chosen, o, err);
}
