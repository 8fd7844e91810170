/* dredge copy */
#include "cli/command.h"

#include "base/units.h"
#include "share/copy/copy.h"

#include <inttypes.h>

typedef struct copy_flags {
    const char *source, *source_schema, *source_data_path;
    bool catalog_only;
} copy_flags;

/* As in restore, the command's own settings are those of the target. */
static const option_spec copy_options[] = {
    {.name = "lake",
     .value_name = "LAKE",
     .kind = OPT_TEXT,
     .positional = true,
     .required = true,
     OWN_FIELD(copy_flags, source),
     .help = "The lake to copy, as in ATTACH, or a lake of the project file."},
    {.name = "to",
     .value_name = "LAKE",
     .kind = OPT_TEXT,
     .required = true,
     .field = offsetof(settings, lake),
     .help = "The catalog to create, or an earlier copy. --data-path and --metadata-schema are "
             "its own."},
    {.name = "catalog-only",
     .kind = OPT_SWITCH,
     OWN_FIELD(copy_flags, catalog_only),
     .help = "Move just the catalog. The files stay where they are, and LAKE is put on hold."},
    {.name = "from-schema",
     .value_name = "NAME",
     .kind = OPT_TEXT,
     OWN_FIELD(copy_flags, source_schema),
     .help = "The schema of LAKE's catalog tables, as in ATTACH."},
    {.name = "from-data-path",
     .value_name = "PATH",
     .kind = OPT_TEXT,
     OWN_FIELD(copy_flags, source_data_path),
     .help = "Where LAKE's files are, if not where its catalog says."},
    DRY_RUN_OPTION("Say what would be copied and removed, and change nothing."),
    {0},
};

static status settings_of_source(settings *out, const settings *s, error *err) {
    static const option_spec dry_run[] = {DRY_RUN_OPTION(""), {0}};
    static const option_set options = {.groups = {lake_options, attach_options, dry_run}};
    const copy_flags *flags = s->own;
    const option_value given[] = {{"metadata-schema", flags->source_schema, NULL},
                                  {"data-path", flags->source_data_path, NULL},
                                  {"duckdb", s->duckdb, NULL}};
    option_values values = {0};
    for (size_t i = 0; i < COUNT_OF(given); i++)
        if (given[i].text)
            LIST_ADD(s->arena, &values, given[i]);
    TRY(settings_make(out, s->arena, &options, &s->project, flags->source, &values, err));
    out->wait_us = s->wait_us;
    out->observer = s->observer;
    return OK;
}

static bool has_moved_on(const copy_result *r) {
    return r->source_snapshot > r->snapshot;
}

static void describe(json_t *document, const settings *source, const copy_result *r) {
    json_object_update_new(
        document,
        json_pack("{sososososbsosIsIsIsIsI}", "lake", json_text(source->lake_label), "to",
                  json_text(r->label), "data_path", json_text(r->data_path), "snapshot",
                  json_count(r->snapshot), "created", r->created, "source_snapshot",
                  json_count(r->source_snapshot), "objects", (json_int_t)r->objects, "bytes",
                  (json_int_t)r->bytes, "objects_copied", (json_int_t)r->objects_copied,
                  "bytes_copied", (json_int_t)r->bytes_copied, "objects_removed",
                  (json_int_t)r->objects_removed));
}

static void show_line(console *c, const char *text) {
    console_result(c, STYLE_PLAIN, "  ", text, "");
}

static void show(console *c, arena *a, const copy_result *r, bool catalog_only, bool dry_run) {
    console_result(c, STYLE_GOOD, dry_run ? "Would copy" : "Copied",
                   arena_printf(a, " the %s up to snapshot %" PRId64 " to %s.",
                                catalog_only ? "catalog" : "lake", r->snapshot, r->label),
                   "");
    if (catalog_only)
        show_line(c, arena_printf(a, "The files stay in %s. The old catalog %s on hold.",
                                  r->data_path, dry_run ? "would be put" : "is"));
    else
        show_line(c, arena_printf(
                         a, "Files in %s: %s new (%s), %s removed, %s needed in all.", r->data_path,
                         format_count(a, r->objects_copied), format_size(a, r->bytes_copied),
                         format_count(a, r->objects_removed), format_count(a, r->objects)));
    if (has_moved_on(r))
        show_line(c, arena_printf(a,
                                  "The source has moved on to snapshot %" PRId64
                                  ". Copy again to catch up.",
                                  r->source_snapshot));
    else if (r->source_snapshot == NONE)
        show_line(c, "The source could not be opened again, and may have moved on.");
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    const bool catalog_only = ((const copy_flags *)s->own)->catalog_only;
    settings *source = NEW(s->arena, settings);
    TRY(settings_of_source(source, s, err));
    /* Only on request, as a list of all files would count against memory. */
    json_t *files = s->json && s->verbose ? json_array() : NULL;
    if (files)
        json_object_set_new(document, "files", files);
    copy_result result;
    console_activity(c, "copy");
    const status outcome =
        copy_lake(&result, a, source, s, catalog_only, relay_open_with_files(a, c, files), err);
    console_activity(c, NULL);
    describe(document, source, &result);
    TRY(outcome);
    show(c, a, &result, catalog_only, s->dry_run);
    return OK;
}

const command copy_command = {
    .name = "copy",
    .options = {{copy_options, attach_options, project_options, wait_options, machine_options},
                sizeof(copy_flags)},
    .summary = "Copy or move a lake with its history, or bring a copy up to date",
    .description = "Works between any catalogs and stores, and beside writers. The same command\n"
                   "brings the copy up to date, or goes on after an interruption. The target is a\n"
                   "whole lake at every moment. One that has commits of its own is refused.\n",
    .closing = "Examples:\n"
               "  dredge copy lake.ducklake --to copy.ducklake --data-path copy/\n"
               "  dredge copy lake.ducklake --to postgres:dbname=lake --catalog-only\n",
    .answer = answer,
};
