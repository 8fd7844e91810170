/* The catalog of a copy. It is replaced only while it is as the last copy left it, which the
 * replacing transaction checks again. */
#include "share/copy/parts.h"

#include "base/clock.h"
#include "base/text.h"
#include "lake/catalog/contents.h"
#include "lake/catalog/transfer.h"
#include "lake/files/marker.h"
#include "lake/history/rewind.h"
#include "lake/state/erasures.h"
#include "lake/state/hold.h"
#include "lake/state/stored_rules.h"

#include <inttypes.h>

static status refuse_other_lake(const copier *c, error *err) {
    return fail(err, INVALID,
                "%s exists and is no copy of %s, and dredge never overwrites a lake; give a new "
                "catalog",
                c->result->label, c->source_label);
}

status target_open(copier *c, error *err) {
    bool exists;
    TRY(lake_exists(&exists, &c->address, err));
    if (!exists)
        return lake_check_new(&c->result->label, c->kept, &c->address, err);
    const lake_mode mode = c->to->dry_run ? LAKE_READ : LAKE_MAINTAIN;
    const status opened = policy_open_lake(&c->target, c->target_session, c->to, mode, err);
    if (opened == NOT_FOUND)
        return fail(err, INVALID, "%s; or give a new catalog",
                    arena_strdup(c->arena, err->message));
    TRY(opened);
    c->result->label = arena_strdup(c->kept, c->target->label);
    TRY(lake_read_origin(&c->earlier, c->arena, c->target, err));
    return c->earlier.source_data_path ? OK : refuse_other_lake(c, err);
}

static status require_unchanged(lake *target, arena *a, void *context, error *err) {
    copier *c = context;
    lake_head head;
    TRY(lake_read_head(&head, target, err));
    c->first_new_id = head.next_file_id;
    if (head.snapshot != c->earlier.snapshot)
        return fail(err, INVALID,
                    "%s has commits of its own since snapshot %" PRId64
                    " was copied, and they would be lost; copy to a new catalog and data path",
                    target->label, c->earlier.snapshot);
    pin_list pins;
    TRY(lake_read_pins(&pins, a, target, err));
    for (size_t i = 0; i < pins.count; i++)
        if (pins.items[i].pinned_us > c->earlier.copied_us)
            return fail(err, INVALID,
                        "%s has a pin of its own, \"%s\", which would be lost; unpin it, and pin "
                        "the snapshot in the source",
                        target->label, pins.items[i].name);
    return OK;
}

/* Clones share their mark, so the snapshot that was copied must be in the source's history. Once it
 * has expired there, the data path has to tell. */
static status require_same_lake(const copier *c, error *err) {
    text_list marks;
    TRY(lake_read_marks(&marks, c->arena, c->target, err));
    bool related = false;
    for (size_t i = 0; i < marks.count; i++)
        related |= text_equal(marks.items[i], c->draft->mark);
    if (!related)
        return refuse_other_lake(c, err);
    int64_t time_us = 0;
    const status found = lake_read_snapshot_time(&time_us, c->draft, c->earlier.snapshot, err);
    if (found != NOT_FOUND)
        TRY(found);
    if (found == OK ? time_us == c->earlier.snapshot_us
                    : c->result->snapshot > c->earlier.snapshot &&
                          text_equal(c->source_path, c->earlier.source_data_path))
        return OK;
    return fail(err, INVALID,
                "%s holds snapshot %" PRId64 ", which is not in the history of %s and would be "
                "lost; copy to a new catalog and data path",
                c->result->label, c->earlier.snapshot, c->source_label);
}

static status require_same_place(const copier *c, error *err) {
    const lake_origin *earlier = &c->earlier;
    if (c->catalog_only != text_equal(earlier->data_path, earlier->source_data_path))
        return fail(err, INVALID, "%s was copied %s --catalog-only; do the same again",
                    c->result->label, c->catalog_only ? "without" : "with");
    if (!text_equal(earlier->data_path, c->draft->data_path))
        return fail(err, INVALID, "%s has its files in %s, and not in %s; correct --data-path",
                    c->result->label, earlier->data_path, c->draft->data_path);
    if (c->catalog_only)
        return OK;
    lake_marker marker;
    TRY(lake_read_marker(&marker, c->arena, c->target, err));
    return marker.rival ? fail(err, INVALID, "%s: %s", c->result->label, marker.rival) : OK;
}

status target_judge(copier *c, error *err) {
    if (!c->target)
        return OK;
    TRY(require_same_lake(c, err));
    TRY(require_unchanged(c->target, c->arena, c, err));
    TRY(require_same_place(c, err));
    lake_hold hold;
    TRY(lake_read_hold(&hold, c->arena, c->target, err));
    c->own_hold = hold.placed_us >= c->earlier.copied_us ? hold.reason : NULL;
    return OK;
}

/* Two lakes in one repository would prune each other's backups, so a copy has only its own. */
static status choose_repository(const copier *c, error *err) {
    if (c->catalog_only)
        return OK;
    TRY(lake_forget_repository(c->draft, err));
    stored_rules rules = {0};
    if (c->target)
        TRY(lake_read_rules(&rules, c->arena, c->target, err));
    for (size_t i = 0; i < rules.count; i++)
        if (text_equal(rules.items[i].key, "repo"))
            TRY(lake_write_rules(c->draft, &(stored_rules){&rules.items[i], 1, 1}, err));
    return OK;
}

static status finish_draft(const copier *c, error *err) {
    lake *draft = c->draft;
    /* It cuts nothing off, but the target may inline columns that the source could not. */
    TRY(lake_rewind(draft, c->result->snapshot, err));
    TRY(choose_repository(c, err));
    lake_totals totals;
    TRY(lake_count(&totals, draft, err));
    lake_origin origin = {.source_data_path = c->source_path,
                          .data_path = draft->data_path,
                          .snapshot = c->result->snapshot,
                          .files = totals.live_files + totals.history_files,
                          .copied_us = clock_now_us()};
    TRY(lake_read_snapshot_time(&origin.snapshot_us, draft, origin.snapshot, err));
    TRY(lake_write_origin(draft, &origin, err));
    if (!c->own_hold)
        return OK;
    TRY(lake_withdraw_hold(draft, err)); /* the source's, if any, would hide it */
    return lake_place_hold(draft, c->own_hold, err);
}

/* Whether the target may hold rows that the source has erased. A table that the source has
 * forgotten has no record of that. */
static status may_hold_erased_rows(bool *may, const copier *c, error *err) {
    *may = false;
    for (size_t i = 0; !*may && i < c->target->tables.count; i++) {
        const int64_t id = c->target->tables.items[i].id;
        int64_t erasure;
        TRY(lake_last_erasure(&erasure, c->draft, id, err));
        *may = erasure != NONE || !lake_find_table(c->draft, id);
    }
    return OK;
}

/* The rows that are replaced stay in the free pages of a file, until it is written anew. */
static status replace(copier *c, error *err) {
    bool scrubs = false;
    if (c->target->catalog_file)
        TRY(may_hold_erased_rows(&scrubs, c, err));
    TRY(lake_replace_catalog(c->target, c->draft->db, require_unchanged, c, err));
    c->committed = true;
    int64_t freed_bytes;
    return scrubs ? sql_vacuum(&freed_bytes, c->target->db, VACUUM_NOW, err) : OK;
}

status target_commit(copier *c, error *err) {
    TRY(finish_draft(c, err));
    if (c->target)
        return replace(c, err);
    TRY(lake_import_catalog(&c->address, c->draft->db, c->storage_version, err));
    c->committed = true;
    c->to->wait_us = MAX(c->to->wait_us, REOPEN_WAIT_US);
    return policy_open_lake(&c->target, c->target_session, c->to, LAKE_MAINTAIN, err);
}

status target_write_marker(copier *c, error *err) {
    lake_marker marker;
    TRY(lake_read_marker(&marker, c->arena, c->target, err));
    return lake_write_marker(&marker, c->target, err);
}
