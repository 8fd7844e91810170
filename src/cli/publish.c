/* dredge publish */
#include "cli/command.h"

#include "base/units.h"
#include "cli/jobs.h"
#include "share/publish/publish.h"

#include <inttypes.h>

typedef struct publish_flags {
    const char *share;
} publish_flags;

static const option_spec own_options[] = {
    {.name = "share",
     .value_name = "SHARE",
     .kind = OPT_TEXT,
     .positional = true,
     .required = true,
     OWN_FIELD(publish_flags, share),
     .help = "The name of a share in the project file."},
    {.name = "no-writers",
     .kind = OPT_SWITCH,
     .field = offsetof(settings, no_writers),
     .help = "Promise that nobody is using the target, so that what has left the share may go at "
             "once, and not after an hour."},
    {0},
};

static void describe(json_t *document, const publish_result *r) {
    json_t *tables = json_array(), *withdrawn = json_array();
    for (size_t i = 0; i < r->tables.count; i++) {
        const table_outcome *t = &r->tables.items[i];
        json_array_append_new(tables, json_pack("{sosbsosIsI}", "table", json_text(t->table),
                                                "rebuilt", t->rebuilt_because != NULL, "reason",
                                                json_text(t->rebuilt_because), "rows_written",
                                                (json_int_t)t->rows_written, "rows_removed",
                                                (json_int_t)t->rows_removed));
    }
    for (size_t i = 0; i < r->withdrawn.count; i++)
        json_array_append_new(withdrawn, json_text(r->withdrawn.items[i]));
    json_object_set_new(document, "lake", json_text(r->source));
    json_object_set_new(document, "target", json_text(r->target));
    json_set_integer(document, "snapshot", r->snapshot);
    json_object_set_new(document, "commit", json_count(r->commit));
    json_object_set_new(document, "tables", tables);
    json_object_set_new(document, "withdrawn", withdrawn);
}

static void show(console *c, arena *a, const publish_result *r) {
    console_result(
        c, STYLE_GOOD, r->commit == NONE ? "Up to date:" : "Published:",
        arena_printf(a, " %s shows snapshot %" PRId64 " of %s.", r->target, r->snapshot, r->source),
        "");
    for (size_t i = 0; i < r->tables.count && r->commit != NONE; i++) {
        const table_outcome *t = &r->tables.items[i];
        const char *more = t->rebuilt_because
                               ? arena_printf(a, "Rebuilt, as %s", t->rebuilt_because)
                               : arena_printf(a, "Removed: %s", format_count(a, t->rows_removed));
        console_result(c, STYLE_PLAIN, "  ",
                       arena_printf(a, "%s. Rows written: %s. %s.", t->table,
                                    format_count(a, t->rows_written), more),
                       "");
    }
    for (size_t i = 0; i < r->withdrawn.count; i++)
        console_result(c, STYLE_PLAIN, "  ",
                       arena_printf(a, "%s. Withdrawn.", r->withdrawn.items[i]), "");
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    TRY(command_need_project(&s->project, err));
    const char *share = ((const publish_flags *)s->own)->share;
    json_object_set_new(document, "share", json_text(share));
    publish_result result;
    console_activity(c, "publish");
    const status outcome = publish_share(&result, a, s, share, relay_open(a, c), err);
    console_activity(c, NULL);
    if (result.snapshot != NONE) {
        describe(document, &result);
        show(c, a, &result);
    }
    return outcome;
}

const command publish_command = {
    .name = "publish",
    .options = {{own_options, project_options, wait_options, machine_options},
                sizeof(publish_flags)},
    .summary = "Keep a second lake that shows only what a share names",
    .description = "Brings the target of a share in dredge.yaml up to date, in one commit, and\n"
                   "creates it at need. It writes only the rows that have changed. Whatever has\n"
                   "left the share is removed by the first publish an hour or more later.\n",
    .closing = "Examples:\n"
               "  dredge publish partner\n"
               "  dredge publish partner --no-writers\n",
    .answer = answer,
};
