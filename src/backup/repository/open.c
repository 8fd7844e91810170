/* Opens a backup repository from a command's settings. */
#include "backup/repository/open.h"

status repository_open_named(repository **out, arena *a, const settings *s, bool create,
                             error *err) {
    if (!s->repo && s->lake_name)
        return fail(err, INVALID,
                    "the lake %s has no `repo` in the project file; give it one, or --repo PATH",
                    s->lake_name);
    if (!s->repo)
        return fail(err, INVALID,
                    "--repo PATH is missing; give the folder or bucket of the backups");
    repository_config config = {.path = s->repo, .create = create};
    TRY(settings_passphrase(&config.passphrase, s, err));
    TRY(scratch_open(&config.scratch, a, err));
    config.store =
        store_open(a, &(store_config){.scratch = config.scratch, .storage = settings_storage(s)});
    return repository_open(out, a, &config, err);
}
