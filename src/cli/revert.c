/* dredge revert */
#include "cli/command.h"

#include "edit/revert.h"
#include "report/console.h"

#include <inttypes.h>

typedef struct revert_flags {
    int64_t snapshot;
} revert_flags;

static const option_spec revert_options[] = {
    {.name = "snapshot",
     .value_name = "N",
     .kind = OPT_COUNT,
     .required = true,
     OWN_FIELD(revert_flags, snapshot),
     .help = "The commit to undo, as `dredge log` lists it."},
    DRY_RUN_OPTION("Report what would change, and change nothing."),
    {0},
};

static void describe(json_t *document, int64_t snapshot, const revert_result *r) {
    json_t *tables = json_array();
    int64_t returned = 0, removed = 0;
    for (size_t i = 0; i < r->tables.count; i++) {
        const reverted_table *t = &r->tables.items[i];
        returned += t->rows_returned;
        removed += t->rows_removed;
        json_array_append_new(tables, json_pack("{sosssIsI}", "table", json_text(t->name), "method",
                                                t->recreated ? "recreate" : "in_place",
                                                "rows_returned", (json_int_t)t->rows_returned,
                                                "rows_removed", (json_int_t)t->rows_removed));
    }
    json_object_update_new(document,
                           json_pack("{sIsosIsIso}", "snapshot", (json_int_t)snapshot, "tables",
                                     tables, "rows_returned", (json_int_t)returned, "rows_removed",
                                     (json_int_t)removed, "new_snapshot", json_count(r->commit)));
}

static void show(console *c, arena *a, int64_t snapshot, const revert_result *r) {
    if (!r->tables.count) {
        console_result(
            c, STYLE_GOOD, "Nothing to do:",
            arena_printf(a, " snapshot %" PRId64 " %s.", snapshot,
                         r->undone_before ? "is already undone" : "left all rows as they were"),
            "");
        return;
    }
    const bool done = r->commit != NONE;
    console_result(c, STYLE_GOOD, done ? "Reverted" : "Would revert",
                   arena_printf(a, " snapshot %" PRId64 "%s.", snapshot,
                                done ? arena_printf(a, ", as snapshot %" PRId64, r->commit) : ""),
                   "");
    for (size_t i = 0; i < r->tables.count; i++) {
        const reverted_table *t = &r->tables.items[i];
        const char *rest = t->recreated
                               ? "It had been dropped, so a copy takes the name."
                               : arena_printf(a, "Rows removed: %" PRId64 ".", t->rows_removed);
        console_result(c, STYLE_PLAIN, "  ",
                       arena_printf(a, "%s: Rows brought back: %" PRId64 ". %s", t->name,
                                    t->rows_returned, rest),
                       "");
    }
}

static status answer(json_t *document, arena *a, settings *s, console *c, error *err) {
    const revert_flags *own = s->own;
    const revert_settings chosen = {own->snapshot, (int)s->threads, s->memory_bytes};
    lake *l;
    TRY(policy_open_lake(&l, a, s, s->dry_run ? LAKE_READ : LAKE_MAINTAIN, err));
    revert_result result;
    console_activity(c, "revert");
    const status outcome = revert_commit(&result, a, l, &chosen, relay_open(a, c), err);
    console_activity(c, NULL);
    json_object_set_new(document, "conflicting_rows", json_integer(result.conflicting_rows));
    TRY(outcome);
    describe(document, own->snapshot, &result);
    show(c, a, own->snapshot, &result);
    return OK;
}

const command revert_command = {
    .name = "revert",
    .options = {{lake_options, revert_options, machine_options, attach_options},
                sizeof(revert_flags)},
    .summary = "Undo one commit, and keep all later work",
    .description = "The rows that the commit inserted, deleted or updated become what they were\n"
                   "before it, and the tables that it dropped come back, in one new commit. If\n"
                   "later commits changed the same rows, it refuses and says how many. Neither\n"
                   "the snapshot nor the one before it may have expired.\n",
    .closing = "Examples:\n"
               "  dredge log lake.ducklake --table orders\n"
               "  dredge revert lake.ducklake --snapshot 1201 --dry-run\n",
    .answer = answer,
};
