/* dredge backup and dredge backups */
#include "cli/command.h"

#include "backup/backup.h"
#include "backup/repository/open.h"
#include "backup/stale_catalog.h"
#include "base/units.h"
#include "report/console.h"

#include <inttypes.h>

typedef struct backup_flags {
    bool with_orphans;
    int64_t keep_last, keep_within_us;
} backup_flags;

static const option_spec backup_options[] = {
    {.name = "with-orphans",
     .kind = OPT_SWITCH,
     OWN_FIELD(backup_flags, with_orphans),
     .help = "Also copy the files that no row of the catalog names, which a sweep would delete."},
    {0},
};

static const option_spec backups_options[] = {
    {.name = "keep-last",
     .value_name = "N",
     .kind = OPT_COUNT,
     OWN_FIELD(backup_flags, keep_last),
     .least = 1,
     .most = INT64_MAX,
     .help = "Prune, and keep this many of the newest complete backups."},
    {.name = "keep-within",
     .value_name = "DURATION",
     .kind = OPT_DURATION,
     OWN_FIELD(backup_flags, keep_within_us),
     .help = "Prune, and keep the backups that are younger than this."},
    DRY_RUN_OPTION("Report what pruning would remove, and change nothing."),
    {0},
};

static void show_backup(json_t *document, arena *a, console *c, const backup_result *b,
                        int64_t duration_us) {
    json_object_set_new(document, "id", json_text(b->id));
    json_set_integer(document, "snapshot", b->snapshot);
    json_object_set_new(document, "complete", json_boolean(b->complete));
    json_set_integer(document, "objects", b->objects);
    json_set_integer(document, "bytes", b->bytes);
    json_set_integer(document, "catalog_bytes", b->catalog_bytes);
    json_set_integer(document, "objects_copied", b->objects_copied);
    json_set_integer(document, "bytes_copied", b->bytes_copied);
    json_set_integer(document, "objects_missing", b->objects_missing);
    json_object_set_new(document, "seconds", json_seconds(duration_us));
    console_result(c, b->complete ? STYLE_GOOD : STYLE_STRONG,
                   b->complete ? "Backup " : "Incomplete backup ",
                   arena_printf(a, "%s holds snapshot %" PRId64 ": the catalog (%s) and %s (%s).",
                                b->id, b->snapshot, format_size(a, b->catalog_bytes),
                                format_noun(a, b->objects, "file"), format_size(a, b->bytes)),
                   "");
    console_result(c, STYLE_PLAIN, "",
                   arena_printf(a, "Copied %s (%s) in %s.",
                                format_noun(a, b->objects_copied, "new file"),
                                format_size(a, b->bytes_copied), format_duration(a, duration_us)),
                   "");
}

/* Damage to the repository is a finding, with exit 3. */
static status damage_as_finding(status result, console *c, const error *err) {
    if (result != CORRUPT)
        return result;
    console_notice(c, NOTICE_DAMAGE, NULL, err->message);
    return OK;
}

static status answer_backup(json_t *document, arena *a, settings *s, console *c, error *err) {
    const backup_flags *flags = s->own;
    const int64_t start_us = clock_steady_us();
    lake *l;
    TRY(policy_open_lake(&l, a, s, LAKE_MAINTAIN, err));
    repository *r;
    const status opened = repository_open_named(&r, a, s, true, err);
    if (opened != OK)
        return damage_as_finding(opened, c, err);
    json_object_set_new(document, "repo", json_text(repository_path(r)));
    const backup_settings chosen = {.threads = (int)s->threads,
                                    .memory_bytes = s->memory_bytes,
                                    .with_orphans = flags->with_orphans};
    observer *o = relay_open_with_files(a, c, NULL);
    TRY(stale_catalog_hold(l, r, o, err));
    backup_result result;
    console_activity(c, "backup");
    const status outcome = backup_take(&result, l, r, &chosen, o, err);
    console_activity(c, NULL);
    TRY(outcome);
    show_backup(document, a, c, &result, clock_steady_us() - start_us);
    return OK;
}

static json_t *describe(arena *a, const backup_manifest *m) {
    json_t *json =
        json_pack("{sssbso}", "id", m->id, "complete", m->complete, "damage", json_text(m->damage));
    if (m->damage)
        return json;
    json_t *runs = json_array();
    for (size_t i = 0; i < m->snapshots.count; i++)
        json_array_append_new(runs, json_pack("[II]", (json_int_t)m->snapshots.items[i].first,
                                              (json_int_t)m->snapshots.items[i].last));
    json_object_update_new(
        json, json_pack("{ss so so ss ss sb sb}", "taken_at", time_format_iso(a, m->taken_us),
                        "lake", json_text(m->lake_label), "snapshots", runs, "oldest_snapshot_at",
                        time_format_iso(a, m->oldest_snapshot_us), "newest_snapshot_at",
                        time_format_iso(a, m->newest_snapshot_us), "encrypted", m->encrypted,
                        "failsafe", m->failsafe));
    json_object_set_new(json, "data_path", json_text(m->data_path));
    json_set_integer(json, "snapshot", m->snapshots.items[m->snapshots.count - 1].last);
    json_set_integer(json, "objects", m->objects);
    json_set_integer(json, "objects_missing", m->objects_missing);
    json_set_integer(json, "bytes", m->bytes);
    json_set_integer(json, "bytes_copied", m->bytes_copied);
    json_set_integer(json, "catalog_bytes", m->catalog_bytes);
    return json;
}

#define ROW "%-27s  %-20s  %-19s  %9s  %10s  %10s"

static const char *row_of(arena *a, const backup_manifest *m) {
    if (m->damage)
        return arena_printf(a, "%s  damaged", m->id);
    const snapshot_set *set = &m->snapshots;
    const char *range =
        arena_printf(a, "%" PRId64 "-%" PRId64 "%s", set->items->first,
                     set->items[set->count - 1].last, set->count > 1 ? " (gaps)" : "");
    return arena_printf(a, ROW "%s%s%s", m->id, time_format_iso(a, m->taken_us), range,
                        format_count(a, m->objects), format_size(a, m->bytes + m->catalog_bytes),
                        format_size(a, m->bytes_copied + m->catalog_bytes),
                        m->complete ? "" : "  incomplete", m->failsafe ? "  failsafe" : "",
                        m->encrypted ? "  encrypted" : "");
}

/* `kept_because` is NULL unless they were pruned. */
static void show_list(json_t *document, arena *a, console *c, const manifest_list *backups,
                      const char **kept_because, bool dry_run) {
    json_t *list = json_array();
    json_object_set_new(document, "backups", list);
    const char *heading =
        arena_printf(a, ROW, "Backup", "Taken", "Snapshots", "Files", "Size", "Added");
    console_result(c, STYLE_STRONG, backups->count ? heading : "No backups.", "", "");
    const bool several = backups_are_of_several_lakes(backups);
    const char *removed = dry_run ? "  would be removed" : "  removed";
    for (size_t i = 0; i < backups->count; i++) {
        const backup_manifest *m = &backups->items[i];
        json_t *json = describe(a, m);
        json_array_append_new(list, json);
        const char *fate = "";
        if (kept_because) {
            json_object_set_new(json, "kept_because", json_text(kept_because[i]));
            fate = kept_because[i] ? arena_printf(a, "  kept: %s", kept_because[i]) : removed;
        }
        if (!m->damage && several)
            fate = arena_printf(a, "  of %s%s", m->lake_label, fate);
        console_result(c, STYLE_PLAIN, "", row_of(a, m), fate);
        if (m->damage && !kept_because)
            console_notice(c, NOTICE_DAMAGE, NULL, m->damage);
    }
}

static status prune(json_t *document, arena *a, console *c, repository *r,
                    const prune_settings *rules, error *err) {
    observer *o = relay_open_with_files(a, c, NULL);
    prune_result result;
    const status outcome = backup_prune(&result, a, r, rules, o, err);
    json_set_integer(document, "backups_removed", result.backups_removed);
    json_set_integer(document, "objects_removed", result.objects_removed);
    json_set_integer(document, "bytes_freed", result.bytes_freed);
    TRY(outcome);
    show_list(document, a, c, &result.backups, result.kept_because, rules->dry_run);
    console_result(c, STYLE_GOOD, rules->dry_run ? "Would remove " : "Removed ",
                   arena_printf(a, "%s and %s: %s.",
                                format_noun(a, result.backups_removed, "backup"),
                                format_noun(a, result.objects_removed, "object"),
                                format_size(a, result.bytes_freed)),
                   "");
    return OK;
}

static status list_or_prune(json_t *document, arena *a, settings *s, console *c, error *err) {
    const backup_flags *flags = s->own;
    repository *r;
    TRY(policy_find_repository(s, s->lake_name ? s->lake_name : s->lake, err));
    TRY(repository_open_named(&r, a, s, false, err));
    json_object_set_new(document, "repo", json_text(repository_path(r)));
    if (flags->keep_last || flags->keep_within_us)
        return prune(document, a, c, r,
                     &(prune_settings){.keep_last = flags->keep_last,
                                       .keep_within_us = flags->keep_within_us,
                                       .dry_run = s->dry_run},
                     err);
    manifest_list backups;
    TRY(repository_backups(&backups, a, r, err));
    TRY(repository_check_pieces(&backups, a, r, err));
    show_list(document, a, c, &backups, NULL, false);
    return OK;
}

static status answer_backups(json_t *document, arena *a, settings *s, console *c, error *err) {
    return damage_as_finding(list_or_prune(document, a, s, c, err), c, err);
}

const command backup_command = {
    .name = "backup",
    .options = {{lake_options, repo_options, backup_options, machine_options, attach_options,
                 engine_options},
                sizeof(backup_flags)},
    .summary = "Back up the catalog and its files together",
    .description =
        "Copies one state of the catalog, and each file that it names and the repository\n"
        "lacks. Writers carry on. Exits with 3 if the backup is incomplete.\n",
    .closing = "Examples:\n"
               "  dredge backup lake.ducklake --repo /backups/lake\n"
               "  dredge backup postgres:dbname=lake --repo s3://backups/lake/\n",
    .answer = answer_backup,
};

const command backups_command = {
    .name = "backups",
    .options = {{repo_lake_options, repo_options, backups_options}, sizeof(backup_flags)},
    .summary = "List the backups in a repository, or prune them",
    .description =
        "With a --keep option, removes the backups that none of them keeps, and the files\n"
        "that only those held. The last complete backup always stays, and so do those\n"
        "that maintenance took as a failsafe, for seven days by default.\n",
    .closing = "Examples:\n"
               "  dredge backups --repo /backups/lake\n"
               "  dredge backups --repo /backups/lake --keep-last 7 --keep-within 30d --dry-run\n",
    .answer = answer_backups,
};
