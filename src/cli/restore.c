/* dredge restore */
#include "cli/restore.h"

#include "backup/repository/open.h"
#include "base/text.h"
#include "base/units.h"
#include "compact/plan/choice.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>

#define CATALOG_BYTES (INT64_C(128) << 20)

typedef struct restore_flags {
    const char *source, *backup, *at;
    int64_t snapshot;
    bool missing_objects, allow_incomplete, reuse_files;
} restore_flags;

static const option_spec restore_options[] = {
    {.name = "source",
     .value_name = "LAKE",
     .kind = OPT_TEXT,
     .positional = true,
     OWN_FIELD(restore_flags, source),
     .help = "The lake that was backed up. Its repository stands for --repo."},
    {.name = "to",
     .value_name = "LAKE",
     .kind = OPT_TEXT,
     .field = offsetof(settings, lake),
     .help = "The catalog to create, as in ATTACH, or a lake of the project file. Default: LAKE, "
             "if that is lost."},
    {.name = "backup",
     .value_name = "ID",
     .kind = OPT_TEXT,
     OWN_FIELD(restore_flags, backup),
     .help = "The backup to use. Default: the newest that holds the snapshot."},
    {.name = "snapshot",
     .value_name = "N",
     .kind = OPT_COUNT,
     OWN_FIELD(restore_flags, snapshot),
     .help = "Restore the lake as of this snapshot. Default: the backup's newest."},
    {.name = "at",
     .value_name = "TIME",
     .kind = OPT_TEXT,
     OWN_FIELD(restore_flags, at),
     .help = "Or as of this time, such as 2026-01-31T12:00+01. UTC unless it has an offset."},
    {.name = "table",
     .value_name = "GLOB",
     .kind = OPT_LIST,
     .field = offsetof(settings, tables),
     .help = "Restore only tables that match, as name or schema.name. Repeatable."},
    {.name = "allow-incomplete",
     .kind = OPT_SWITCH,
     OWN_FIELD(restore_flags, allow_incomplete),
     .help = "Create the lake even if the backup was taken without some of its files."},
    {.name = "reuse-files",
     .kind = OPT_SWITCH,
     OWN_FIELD(restore_flags, reuse_files),
     .help = "Take over the backup's files that are in the data path. No catalog may use them."},
    {.name = "missing-objects",
     .kind = OPT_SWITCH,
     OWN_FIELD(restore_flags, missing_objects),
     .help = "Put missing and damaged files back into the existing lake that --to names."},
    DRY_RUN_OPTION("Say what would be restored, and change nothing."),
    {0},
};

restore_settings restore_settings_of(const settings *s, const char *address,
                                     const char *data_path) {
    return (restore_settings){.target = {.address = address,
                                         .metadata_schema = s->metadata_schema,
                                         .data_path = data_path,
                                         .storage = settings_storage(s),
                                         .memory_bytes = MIN(s->memory_bytes / 4, CATALOG_BYTES)},
                              .snapshot = NONE,
                              .at_us = NONE,
                              .tables = s->tables,
                              .matches = glob_matches_table,
                              .dry_run = s->dry_run,
                              .threads = (int)s->threads,
                              .memory_bytes = s->memory_bytes};
}

status restore_conclude(json_t *document, console *c, const restore_result *r, status outcome,
                        const error *err) {
    console_activity(c, NULL);
    json_object_update_new(
        document,
        json_pack("{sososIsIsIsI}", "backup", json_text(r->backup ? r->backup->id : NULL),
                  "snapshot", json_count(r->snapshot), "objects", (json_int_t)r->objects, "bytes",
                  (json_int_t)r->bytes, "objects_copied", (json_int_t)r->objects_copied,
                  "bytes_copied", (json_int_t)r->bytes_copied));
    if (outcome != CORRUPT)
        return outcome;
    console_notice(c, NOTICE_DAMAGE, NULL, err->message);
    return OK;
}

static status read_flags(restore_settings *out, arena *a, const settings *s, error *err) {
    const restore_flags *flags = s->own;
    const bool by_snapshot = settings_given(s, &flags->snapshot);
    *out = restore_settings_of(s, s->lake, s->data_path);
    out->backup_id = flags->backup ? text_trim(a, flags->backup) : NULL;
    out->snapshot = by_snapshot ? flags->snapshot : NONE;
    out->reuse_files = flags->reuse_files;
    out->allow_incomplete = flags->allow_incomplete;
    if (flags->missing_objects && (flags->backup || by_snapshot || flags->at || s->tables.count ||
                                   flags->allow_incomplete || flags->reuse_files))
        return fail(err, INVALID,
                    "--missing-objects mends the whole lake from every backup; leave out --backup, "
                    "--snapshot, --at, --table, --allow-incomplete and --reuse-files");
    if (by_snapshot && flags->at)
        return fail(err, INVALID, "--snapshot and --at both choose the snapshot; give only one");
    if (flags->at && parse_time(&out->at_us, flags->at, err) != OK)
        return fail_within(err, "--at");
    if (!flags->missing_objects && (!s->data_path || !*s->data_path))
        return fail(err, INVALID, "--data-path PATH is missing; say where the files are to go");
    return OK;
}

static void show_result(arena *a, console *c, const restore_result *r, bool dry_run) {
    const char *copied = arena_printf(a, "%s of %s files (%s)", format_count(a, r->objects_copied),
                                      format_count(a, r->objects), format_size(a, r->bytes_copied));
    if (!r->backup) {
        console_result(c, STYLE_GOOD, dry_run ? "Would put back " : "Put back ", copied, ".");
        return;
    }
    console_result(c, STYLE_GOOD, dry_run ? "Would restore" : "Restored",
                   arena_printf(a, " snapshot %" PRId64 " from backup %s to %s.", r->snapshot,
                                r->backup->id, r->label),
                   "");
    console_result(c, STYLE_PLAIN, dry_run ? "Would copy " : "Copied ",
                   arena_printf(a, "%s to %s", copied, r->data_path), "");
    if (!dry_run)
        console_result(c, STYLE_PLAIN, "Deletions are on hold.",
                       " Review them with `dredge queue`, then give it --release.", "");
}

/* LAKE says where the backups are, and without --to also where they go. */
static status find_places(settings *s, error *err) {
    const restore_flags *flags = s->own;
    if (!s->lake && !flags->source)
        return fail(err, INVALID, "--to LAKE is missing; see --help");
    if (!s->lake) {
        TRY(settings_set(s, settings_slot(s, (const void *)&s->lake), FROM_FLAG, flags->source,
                         err));
        TRY(settings_read_entry(s, err));
        sql_duckdb_choose(s->duckdb);
    }
    const bool mends_itself = flags->missing_objects && !flags->source;
    return mends_itself ? OK : policy_find_repository(s, flags->source, err);
}

static status run(restore_result *out, arena *a, settings *s, observer *o, error *err) {
    restore_settings chosen;
    TRY(find_places(s, err));
    TRY(read_flags(&chosen, a, s, err));
    repository *r;
    if (!((const restore_flags *)s->own)->missing_objects) {
        TRY(repository_open_named(&r, a, s, false, err));
        return restore_lake(out, a, r, &chosen, o, err);
    }
    lake *l;
    TRY(policy_open_lake(&l, a, s, s->dry_run ? LAKE_READ : LAKE_MAINTAIN, err));
    TRY(repository_open_named(&r, a, s, false, err));
    return restore_missing_objects(out, l, r, chosen.threads, o, err);
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    json_t *files = s->json ? json_array() : NULL;
    if (files)
        json_object_set_new(document, "files", files);
    restore_result result = {.snapshot = NONE};
    console_activity(c, "restore");
    const status outcome = run(&result, a, s, relay_open_with_files(a, c, files), err);
    TRY(restore_conclude(document, c, &result, outcome, err));
    if (outcome == OK)
        show_result(a, c, &result, s->dry_run);
    return OK;
}

const command restore_command = {
    .name = "restore",
    .options = {{repo_options, restore_options, attach_options, project_options, wait_options,
                 machine_options},
                sizeof(restore_flags)},
    .summary = "Create a lake from a backup, or put lost files back",
    .description =
        "Creates the catalog --to, with its files in --data-path, and puts it on hold.\n"
        "Verifies each checksum and never overwrites a lake. After an interruption, the\n"
        "same command goes on. Exits with 3 if the repository is damaged.\n",
    .closing = "Examples:\n"
               "  dredge restore shop --to copy.ducklake --data-path copy/\n"
               "  dredge restore --repo backups --to old.ducklake --data-path old/ --snapshot 9\n"
               "  dredge restore --repo backups --to lake.ducklake --missing-objects\n",
    .answer = answer,
};
