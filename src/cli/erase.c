/* dredge erase */
#include "cli/command.h"

#include "base/text.h"
#include "base/units.h"
#include "edit/erase/erase.h"

static const option_spec own_options[] = {
    {.name = "table",
     .value_name = "NAME",
     .kind = OPT_TEXT,
     .required = true,
     OWN_FIELD(erase_options, table),
     .help = "The table, as name or schema.name. Earlier tables of that name are covered too."},
    {.name = "where",
     .value_name = "EXPR",
     .kind = OPT_TEXT,
     .required = true,
     OWN_FIELD(erase_options, where),
     .help = "One SQL expression over its columns. It is never stored or logged."},
    {.name = "backups",
     .kind = OPT_SWITCH,
     OWN_FIELD(erase_options, backups),
     .help = "Replace each backup that holds such a row by one without."},
    {.name = "no-writers",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, no_writers),
     .help = "Promise that nothing else uses the lake, so that young orphans may go too."},
    {.name = "force-orphans",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, force_orphans),
     .help = "Delete orphans even if there are so many that they may be another lake's."},
    DRY_RUN_OPTION("Report what would be erased and what would remain, and change nothing."),
    {0},
};

static void describe(json_t *document, const erase_result *r) {
    json_t *backups = json_array(), *remaining = json_array(), *beyond = json_array();
    for (size_t i = 0; i < r->backups.count; i++)
        json_array_append_new(backups, json_pack("{soso}", "id", json_text(r->backups.items[i].id),
                                                 "new_id", json_text(r->backups.items[i].new_id)));
    for (size_t i = 0; i < r->remaining.count; i++) {
        const remaining_place *place = &r->remaining.items[i];
        json_array_append_new(remaining, json_pack("{sssoso}", "kind", place->kind, "place",
                                                   json_text(place->name), "reason",
                                                   json_text(place->reason)));
    }
    for (size_t i = 0; i < r->beyond_reach.count; i++)
        json_array_append_new(beyond, json_text(r->beyond_reach.items[i]));
    const erase_outcome *erased = &r->erased;
    json_object_set_new(document, "table", json_text(erased->table));
    json_set_integer(document, "rows", (int64_t)erased->rows.ids.count);
    json_set_integer(document, "versions", erased->versions);
    json_set_integer(document, "files_rewritten", erased->files_rewritten);
    json_set_integer(document, "bytes_rewritten", erased->bytes_rewritten);
    json_set_integer(document, "files_deleted", r->files_deleted);
    json_object_set_new(document, "snapshot", json_count(erased->snapshot));
    json_object_set_new(document, "backups", backups);
    json_object_set_new(document, "remaining", remaining);
    json_object_set_new(document, "beyond_reach", beyond);
}

static void show_line(console *c, const char *text) {
    console_result(c, STYLE_PLAIN, "  ", text, "");
}

static void show(console *c, arena *a, const erase_result *r, bool dry_run) {
    const erase_outcome *erased = &r->erased;
    console_result(c, r->remaining.count ? STYLE_WARNING : STYLE_GOOD,
                   dry_run ? "Would erase" : "Erased",
                   arena_printf(a, " from %s. Rows: %s. Their versions: %s.", erased->table,
                                format_count(a, (int64_t)erased->rows.ids.count),
                                format_count(a, erased->versions)),
                   "");
    show_line(c, arena_printf(a, "Files rewritten: %s (%s). Files deleted: %s.",
                              format_count(a, erased->files_rewritten),
                              format_size(a, erased->bytes_rewritten),
                              format_count(a, r->files_deleted)));
    for (size_t i = 0; i < r->backups.count; i++) {
        const replaced_backup *b = &r->backups.items[i];
        show_line(c, b->new_id ? arena_printf(a, "Backup %s is replaced by %s.", b->id, b->new_id)
                               : arena_printf(a, "Backup %s would be replaced.", b->id));
    }
    if (r->remaining.count > 0)
        show_line(c, arena_printf(a, "Places that %s: %s.", dry_run ? "would remain" : "remain",
                                  format_count(a, (int64_t)r->remaining.count)));
    else if (!dry_run)
        show_line(c, "A second search found no such row.");
    for (size_t i = 0; i < r->beyond_reach.count; i++)
        show_line(c, arena_printf(a, "Beyond reach: %s.", r->beyond_reach.items[i]));
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    erase_options options = *(const erase_options *)s->own;
    options.table = text_trim(a, options.table);
    erase_result result;
    console_activity(c, "erase");
    const status outcome = erase_lake(&result, a, s, &options, relay_open(a, c), err);
    console_activity(c, NULL);
    if (result.erased.table)
        describe(document, &result);
    if (outcome == OK && !result.barred)
        show(c, a, &result, s->dry_run);
    return outcome;
}

const command erase_command = {
    .name = "erase",
    .options = {{lake_options, own_options, repo_options, machine_options, attach_options},
                sizeof(erase_options)},
    .summary = "Remove rows from all of a table's history, for good",
    .description = "Removes every version of each row of which any version matches: from all\n"
                   "snapshots, statistics, and queued and orphaned files. All other rows keep\n"
                   "their history. It takes no backup and cannot be undone. It ends by searching\n"
                   "again, and exits with 3 while a place that it knows still holds such a row.\n",
    .closing = "Examples:\n"
               "  dredge erase lake.ducklake --table people --where 'id = 7' --dry-run\n"
               "  dredge erase shop --table people --where 'id = 7' --backups\n",
    .answer = answer,
};
