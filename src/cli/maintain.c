/* dredge maintain */
#include "cli/command.h"

#include "report/maintain_report.h"

static status run(settings *s, console *c, bool refused, error *err) {
    maintain_report *report = maintain_report_open(s->arena, c, s->dry_run);
    maintain_result result = {0};
    const status outcome = refused
                               ? error_code(err)
                               : maintain_lake(&result, s, maintain_report_observer(report), err);
    maintain_report_end(report, &result, outcome == OK ? NULL : err);
    return outcome;
}

const command maintain_command = {
    .name = "maintain",
    .options = {.groups = {MAINTAIN_GROUPS}},
    .summary = "Compact a lake, expire old snapshots and delete unused files",
    .description = "Runs these steps. Every snapshot that remains reads the same afterwards.\n"
                   "\n"
                   "  flush    Move rows and deletes that are inlined in the catalog into files\n"
                   "  age      Delete old rows, in tables with the rule row_ttl\n"
                   "  expire   Forget old snapshots, and queue the files that only they used\n"
                   "  merge    Combine small files\n"
                   "  rewrite  Write files with many deleted rows anew\n"
                   "  cluster  Sort and repartition, in tables with the rule cluster\n"
                   "  cleanup  Delete queued files\n"
                   "  orphans  Delete files that the catalog does not know\n"
                   "\n"
                   "With --repo it backs up first, and removes only what that backup holds.\n",
    .closing = "An AGE or DURATION needs a unit: 12h, 7d, \"2 weeks\". A SIZE is like 256MB or\n"
               "1GiB. A flag beats its variable, then dredge.yaml, the lake's stored policy, the\n"
               "catalog's option and the default. A run stores the rules of its project, and\n"
               "what its flags keep beyond them; see `dredge policy`.\n"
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
