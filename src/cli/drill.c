/* dredge drill */
#include "cli/restore.h"

#include "backup/repository/audit.h"
#include "backup/repository/drills.h"
#include "backup/repository/open.h"
#include "base/clock.h"
#include "base/units.h"
#include "inspect/check.h"
#include "report/console.h"

#include <inttypes.h>

typedef struct drill_flags {
    const char *backup;
} drill_flags;

static const option_spec drill_options[] = {
    {.name = "backup",
     .value_name = "ID",
     .kind = OPT_TEXT,
     OWN_FIELD(drill_flags, backup),
     .help = "Try only this backup. Default: restore the newest, and verify the others."},
    {0},
};

static status check_copy(check_result *out, arena *a, const settings *s,
                         const restore_settings *chosen, console *c, error *err) {
    static const option_set options = {.groups = {lake_options}};
    settings *of_copy = NEW(a, settings);
    TRY(settings_make(of_copy, a, &options, &s->project, chosen->target.address, NULL, err));
    of_copy->duckdb = s->duckdb;
    of_copy->memory_bytes = s->memory_bytes;
    lake *l;
    TRY(policy_open_lake(&l, a, of_copy, LAKE_READ, err));
    const check_settings deep = {.listing = true,
                                 .deep = true,
                                 .sample = 1,
                                 .threads = chosen->threads,
                                 .memory_bytes = chosen->memory_bytes};
    console_activity(c, "check");
    const status result = inspect_check(out, a, l, &deep, relay_open(a, c), err);
    console_activity(c, NULL);
    return result;
}

static void show_errors(arena *a, console *c, const check_result *checked) {
    for (size_t i = 0; i < checked->findings.count; i++) {
        const finding *f = &checked->findings.items[i];
        if (f->is_error)
            console_notice(c, NOTICE_DAMAGE, f->table,
                           arena_printf(a, "%s: %s%s%s", f->code, f->message, f->path ? ": " : "",
                                        f->path ? f->path : ""));
    }
}

/* For `status` to show. Whoever may only read the repository can still run a drill. */
static void log_drill(repository *r, const backup_manifest *backup, const settings *s, console *c) {
    SCRATCH(a);
    error why;
    if (!backup || policy_refuse_dry_run(s, &why) != OK)
        return;
    if (repository_log_drill(r, backup, console_problems(c) == 0, &why) != OK)
        console_notice(
            c, NOTICE_INFO, NULL,
            arena_printf(a, "`dredge status` will not know of this drill: %s", why.message));
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    TRY(policy_find_repository(s, s->lake_name ? s->lake_name : s->lake, err));
    scratch *space;
    TRY(scratch_open(&space, a, err));
    const char *folder = scratch_folder(space);
    restore_settings chosen = restore_settings_of(s, arena_printf(a, "%sdrill.ducklake", folder),
                                                  arena_printf(a, "%sdata/", folder));
    chosen.backup_id = ((const drill_flags *)s->own)->backup;
    observer *o = relay_open_with_files(a, c, NULL);
    restore_result restored = {.snapshot = NONE};
    const int64_t start_us = clock_steady_us();
    console_activity(c, "restore");
    repository *r = NULL;
    status outcome = repository_open_named(&r, a, s, false, err);
    if (outcome == OK)
        outcome = restore_lake(&restored, a, r, &chosen, o, err);
    const int64_t recovery_us = clock_steady_us() - start_us;
    TRY(restore_conclude(document, c, &restored, outcome, err));
    if (outcome != OK) {
        log_drill(r, restored.backup, s, c);
        return OK;
    }

    check_result checked;
    TRY(check_copy(&checked, a, s, &chosen, c, err));
    show_errors(a, c, &checked);
    if (!chosen.backup_id) {
        console_activity(c, "verify");
        outcome = repository_audit(r, restored.backup, chosen.threads, o, err);
        console_activity(c, NULL);
        TRY(outcome);
    }
    log_drill(r, restored.backup, s, c);
    const int64_t age_us = MAX(clock_now_us() - restored.backup->taken_us, 0);
    json_object_update_new(document,
                           json_pack("{sososI}", "recovery_seconds", json_seconds(recovery_us),
                                     "backup_age_seconds", json_seconds(age_us), "errors",
                                     (json_int_t)checked.errors));
    console_result(c, checked.errors ? STYLE_BAD : STYLE_GOOD,
                   checked.errors ? "The restored lake has errors." : "The restored lake is sound.",
                   arena_printf(a, " Backup %s, snapshot %" PRId64 ", is %s old.",
                                restored.backup->id, restored.snapshot, format_duration(a, age_us)),
                   "");
    console_result(c, STYLE_PLAIN, "",
                   arena_printf(a, "Recovery took %s for %s.", format_duration(a, recovery_us),
                                format_size(a, restored.bytes)),
                   "");
    return OK;
}

const command drill_command = {
    .name = "drill",
    .options = {{repo_lake_options, repo_options, drill_options, machine_options, duckdb_options},
                sizeof(drill_flags)},
    .summary = "Prove that a backup can be restored",
    .description =
        "Restores into TMPDIR, which needs room for the lake, reads all of the data, and\n"
        "removes the copy. Then verifies the checksums of the other backups. Exits with 3\n"
        "on any damage. Notes the outcome in the repository, for `dredge status`.\n",
    .closing = "Example:\n"
               "  dredge drill --repo s3://backups/shop/\n",
    .answer = answer,
};
