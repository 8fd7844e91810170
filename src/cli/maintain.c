/* dredge maintain */
#include "cli/failsafe.h"

static status check_failsafe(const settings *s, error *err) {
    const option_slot *slot = settings_slot(s, &s->failsafe_us);
    if (s->repo || !settings_given(s, slot->field))
        return OK;
    return fail(err, INVALID,
                "%s needs a repository; give --repo, or the lake a `repo` in the project file",
                settings_origin(s, slot));
}

static status open_and_maintain(maintain_result *out, arena *a, settings *s, console *c,
                                maintain_report *report, error *err) {
    TRY(check_failsafe(s, err));
    lake *l;
    TRY(command_open_lake(&l, a, s, s->dry_run ? LAKE_REHEARSE : LAKE_MAINTAIN, err));
    maintain_report_begin(report, l->label, settings_describe(s));
    maintain_settings chosen = settings_for_maintain(s);
    chosen.failsafe = command_failsafe(l, s, c, report);
    return maintain_run(out, l, &chosen, maintain_report_observer(report), err);
}

static status run(settings *s, console *c, bool refused, error *err) {
    maintain_report *report = maintain_report_open(s->arena, c, s->dry_run);
    maintain_result result = {0};
    arena lake_memory = {0}; /* freed first, so that a slow reader of the report holds no lock */
    const status outcome =
        refused ? error_code(err) : open_and_maintain(&result, &lake_memory, s, c, report, err);
    arena_free(&lake_memory);
    maintain_report_end(report, &result, outcome == OK ? NULL : err);
    return outcome;
}

const command maintain_command = {
    .name = "maintain",
    .options = {.groups = {lake_options, maintain_options, repo_options, machine_options,
                           attach_options, engine_options}},
    .summary = "Compact a lake, expire old snapshots and delete unused files",
    .description = "Runs six steps. Every snapshot that remains reads the same afterwards.\n"
                   "\n"
                   "  flush    Move rows and deletes that are inlined in the catalog into files\n"
                   "  expire   Forget old snapshots, and queue the files that only they used\n"
                   "  merge    Combine small files\n"
                   "  rewrite  Write files with many deleted rows anew\n"
                   "  cleanup  Delete queued files\n"
                   "  orphans  Delete files that the catalog does not know\n"
                   "\n"
                   "With --repo it backs up first, and removes only what that backup holds.\n",
    .closing = "An AGE or DURATION needs a unit: 12h, 7d, \"2 weeks\". A SIZE is like 256MB or\n"
               "1GiB. A flag beats its variable, then dredge.yaml, the catalog's option and the\n"
               "default.\n"
               "\n"
               "Examples:\n"
               "  # See what would happen, file by file\n"
               "  dredge maintain lake.ducklake --dry-run -v\n"
               "\n"
               "  # Keep a month of history\n"
               "  dredge maintain sqlite:catalog.sqlite --expire-older-than 30d\n"
               "\n"
               "  # Keep whatever it removes restorable for a week\n"
               "  dredge maintain lake.ducklake --repo /backups/lake\n"
               "\n"
               "  # Only compact, and only the tables of one schema\n"
               "  dredge maintain postgres:dbname=lake --steps flush,merge --table 'raw.*'\n"
               "\n"
               "  # Give up all history and free its space now, while nothing uses the lake\n"
               "  dredge maintain lake.ducklake --no-writers --expire-older-than 0s \\\n"
               "      --cleanup-older-than 0s\n",
    .run = run,
};
