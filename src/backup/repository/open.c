/* Opens a backup repository from a command's settings. */
#include "backup/repository/open.h"

#include "backup/backup.h"
#include "backup/repository/layout.h"

status repository_open_at(repository **out, arena *a, const settings *s, const char *path,
                          bool create, error *err) {
    const bool is_stored = policy_stores_repository(s, path);
    repository_config config = {.path = path, .create = create && !is_stored};
    TRY(settings_passphrase(&config.passphrase, s, err));
    TRY(scratch_open(&config.scratch, a, err));
    config.store =
        store_open(a, &(store_config){.scratch = config.scratch, .storage = settings_storage(s)});
    const status opened = repository_open(out, a, &config, err);
    if (opened != NOT_FOUND || !is_stored)
        return opened;
    return fail(err, NOT_FOUND,
                "the lake's repository %s is not there; bring it back, or give it up with `dredge "
                "policy LAKE --unset repo`, after which it can be made anew",
                path);
}

status repository_open_named(repository **out, arena *a, const settings *s, bool create,
                             error *err) {
    if (!s->repo && s->lake_name)
        return fail(err, INVALID,
                    "the lake %s has no `repo` in the project file; give it one, or --repo PATH",
                    s->lake_name);
    if (!s->repo)
        return fail(err, INVALID,
                    "--repo PATH is missing; give the folder or bucket of the backups");
    const setting_source source = settings_slot_like(s, repo_options)->source;
    const rule *resolved = rules_find(&s->rules, &(rule){.option = repo_options}, source);
    return repository_open_at(out, a, s, resolved && resolved->typed ? resolved->typed : s->repo,
                              create, err);
}

status repository_establish(lake *l, const settings *s, const char *path, error *err) {
    SCRATCH(a);
    repository *r;
    manifest_list backups;
    TRY(repository_open_at(&r, a, s, path, true, err));
    TRY(backup_foresee(l, r, err));
    TRY(repository_backups(&backups, a, r, err));
    return l->mode == LAKE_MAINTAIN ? repository_claim(r, l, &backups, err)
                                    : repository_check_owner(r, l, &backups, err);
}
