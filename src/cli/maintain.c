/* dredge maintain */
#include "cli/command.h"

#include "report/maintain_report.h"

static status open_and_maintain(maintain_result *out, arena *a, settings *s,
                                maintain_report *report, error *err) {
    lake *l;
    TRY(command_open_lake(&l, a, s, s->dry_run ? LAKE_REHEARSE : LAKE_MAINTAIN, err));
    maintain_report_begin(report, l->label, settings_describe(s));
    const maintain_settings chosen = settings_for_maintain(s);
    return maintain_run(out, l, &chosen, maintain_report_observer(report), err);
}

static status run(settings *s, console *c, bool refused, error *err) {
    maintain_report *report = maintain_report_open(s->arena, c, s->dry_run);
    maintain_result result = {0};
    arena lake_memory = {0}; /* freed first, so that a slow reader of the report holds no lock */
    const status outcome =
        refused ? error_code(err) : open_and_maintain(&result, &lake_memory, s, report, err);
    arena_free(&lake_memory);
    maintain_report_end(report, &result, outcome == OK ? NULL : err);
    return outcome;
}

const command maintain_command = {
    .name = "maintain",
    .options = {.groups = {lake_options, maintain_options, machine_options, attach_options}},
    .summary = "Compact a lake, expire old snapshots and delete unused files",
    .description = "Runs six steps. Every snapshot that remains reads the same afterwards.\n"
                   "\n"
                   "  flush    Move rows and deletes that are inlined in the catalog into files\n"
                   "  expire   Forget old snapshots, and queue the files that only they used\n"
                   "  merge    Combine small files\n"
                   "  rewrite  Write files with many deleted rows anew\n"
                   "  cleanup  Delete queued files\n"
                   "  orphans  Delete files that the catalog does not know\n",
    .closing = "An AGE needs a unit: 12h, 7d, \"2 weeks\". A SIZE is like 256MB or 1GiB. A flag\n"
               "beats its variable, then dredge.yaml, the catalog's option and the default.\n"
               "\n"
               "Examples:\n"
               "  # See what would happen, file by file\n"
               "  dredge maintain lake.ducklake --dry-run -v\n"
               "\n"
               "  # Keep a month of history\n"
               "  dredge maintain sqlite:catalog.sqlite --expire-older-than 30d\n"
               "\n"
               "  # Only compact, and only the tables of one schema\n"
               "  dredge maintain postgres:dbname=lake --steps flush,merge --table 'raw.*'\n"
               "\n"
               "  # Give up all history and free its space now, while nothing uses the lake\n"
               "  dredge maintain lake.ducklake --no-writers --expire-older-than 0s \\\n"
               "      --cleanup-older-than 0s\n",
    .run = run,
};
