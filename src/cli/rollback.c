/* dredge rollback */
#include "cli/command.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "edit/rollback.h"
#include "report/console.h"

#include <inttypes.h>

typedef struct rollback_flags {
    const char *table, *at;
    int64_t snapshot;
} rollback_flags;

static const option_spec rollback_options[] = {
    {.name = "table",
     .value_name = "NAME",
     .kind = OPT_TEXT,
     .required = true,
     OWN_FIELD(rollback_flags, table),
     .help = "The table, as name or schema.name, by its name then or now."},
    {.name = "snapshot",
     .value_name = "N",
     .kind = OPT_COUNT,
     OWN_FIELD(rollback_flags, snapshot),
     .help = "The snapshot to return to."},
    {.name = "at",
     .value_name = "TIME",
     .kind = OPT_TEXT,
     OWN_FIELD(rollback_flags, at),
     .help = "Or the one of this time, such as 2026-01-31T12:00+01. UTC unless it has an offset."},
    DRY_RUN_OPTION("Report what would change, and change nothing."),
    {0},
};

static status read_flags(rollback_settings *out, arena *a, const settings *s, error *err) {
    const rollback_flags *own = s->own;
    const bool by_id = settings_given(s, &own->snapshot);
    if (by_id == (own->at != NULL))
        return fail(err, INVALID, "give either --snapshot N or --at TIME");
    *out = (rollback_settings){.table = text_trim(a, own->table),
                               .snapshot = by_id ? own->snapshot : NONE,
                               .threads = (int)s->threads,
                               .memory_bytes = s->memory_bytes,
                               .backups = s};
    if (own->at && parse_time(&out->time_us, own->at, err) != OK)
        return fail_within(err, "--at");
    if (own->at && out->time_us > clock_now_us())
        return fail(err, INVALID, "--at \"%s\" is in the future; without an offset it is UTC",
                    own->at);
    return OK;
}

static void describe(json_t *document, const char *name, const rollback_result *r) {
    static const char *const methods[] = {
        [ROLLBACK_NOTHING] = "none",
        [ROLLBACK_IN_PLACE] = "in_place",
        [ROLLBACK_RECREATE] = "recreate",
    };
    const bool recreated = r->method == ROLLBACK_RECREATE;
    json_object_update_new(
        document, json_pack("{sosIsssIsososo}", "table", json_text(name), "snapshot",
                            (json_int_t)r->table.snapshot, "method", methods[r->method],
                            "rows_returned", (json_int_t)r->rows_returned, "rows_removed",
                            json_count(recreated ? NONE : r->rows_removed), "renamed_from",
                            json_text(r->table.renamed_to), "new_snapshot", json_count(r->commit)));
    json_object_set_new(document, "backup", json_text(r->backup_id));
}

static const char *why_recreated(const lineage *t) {
    if (t->current_id == NONE)
        return "It had been dropped";
    if (t->current_id != t->source_id)
        return "It had been replaced";
    return t->same_columns ? "Its partitioning had changed" : "Its columns had changed";
}

static void show_line(console *c, const char *text) {
    console_result(c, STYLE_PLAIN, "  ", text, "");
}

static void show(console *c, arena *a, const char *name, const rollback_result *r) {
    const lineage *t = &r->table;
    if (r->method == ROLLBACK_NOTHING) {
        console_result(c, STYLE_GOOD, "Nothing to do:",
                       arena_printf(a, " %s has the rows and columns of snapshot %" PRId64 ".",
                                    name, t->snapshot),
                       "");
        return;
    }
    const bool done = r->commit != NONE;
    console_result(c, STYLE_GOOD, done ? "Rolled back" : "Would roll back",
                   arena_printf(a, " %s to snapshot %" PRId64 "%s.", name, t->snapshot,
                                done ? arena_printf(a, ", as snapshot %" PRId64, r->commit) : ""),
                   "");
    if (r->backup_id)
        show_line(c, arena_printf(a, "The snapshot is taken from backup %s.", r->backup_id));
    if (t->renamed_to)
        show_line(c, arena_printf(a, "It had been renamed to %s.", t->renamed_to));
    if (r->method == ROLLBACK_RECREATE)
        show_line(c, arena_printf(a, "%s, so a copy takes the name. Rows copied: %" PRId64 ".",
                                  why_recreated(t), r->rows_returned));
    else
        show_line(c, arena_printf(a, "Rows brought back: %" PRId64 ". Rows removed: %" PRId64 ".",
                                  r->rows_returned, r->rows_removed));
    if (done && t->current_id != NONE)
        show_line(c,
                  arena_printf(a, "What it held until now stays readable at snapshot %" PRId64 ".",
                               r->commit - 1));
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    rollback_settings chosen;
    TRY(read_flags(&chosen, a, s, err));
    lake *l;
    TRY(policy_open_lake(&l, a, s, s->dry_run ? LAKE_READ : LAKE_MAINTAIN, err));
    rollback_result result;
    console_activity(c, "rollback");
    const status outcome = rollback_table(&result, a, l, &chosen, relay_open(a, c), err);
    console_activity(c, NULL);
    TRY(outcome);
    const char *name = result.table.full_name;
    describe(document, name, &result);
    show(c, a, name, &result);
    return OK;
}

const command rollback_command = {
    .name = "rollback",
    .options = {{lake_options, rollback_options, repo_options, machine_options, attach_options},
                sizeof(rollback_flags)},
    .summary = "Return a table to an earlier snapshot, as a new commit",
    .description = "The table gets back its rows, row ids and columns, also if it was dropped,\n"
                   "renamed or replaced since. Every snapshot stays readable, so a rollback can\n"
                   "itself be rolled back. A snapshot that has expired, or whose files were\n"
                   "released, is taken from the backups. Erased rows do not come back.\n",
    .closing = "Examples:\n"
               "  dredge rollback lake.ducklake --table orders --snapshot 1200 --dry-run\n"
               "  dredge rollback lake.ducklake --table raw.events --at '2026-01-31 12:00'\n"
               "  dredge rollback lake.ducklake --table orders --snapshot 90 --repo /backups\n",
    .answer = answer,
};
