/* A column that was dropped, or renamed in an earlier table, is beyond --where, though time travel
 * shows it under the same name. It may have meant something else, so the rows that match by it are
 * named and not erased. */
#include "edit/erase/table_erasure.h"

#include "base/text.h"

#include <inttypes.h>

/* The first column that `then` reads, which loses its name after `era` and is out of reach. */
static status find_lost_column(const column **out, const table_erasure *e, table_layout *layout,
                               size_t era, const condition *then, bool is_named, error *err) {
    const column *own, *next, *newest;
    TRY(layout_inlined_columns(&own, layout, era, err));
    TRY(layout_inlined_columns(&next, layout, era + 1, err));
    TRY(layout_inlined_columns(&newest, layout, layout->eras.count - 1, err));
    *out = NULL;
    for (size_t i = 0; i < own->child_count && !*out; i++) {
        const column *c = &own->children[i];
        const int at = column_find(next, c->id);
        const bool keeps_name = at >= 0 && text_equal(next->children[at].name, c->name);
        const bool in_reach =
            condition_reads(e->condition, c->id) || (is_named && column_find(newest, c->id) >= 0);
        if (!keeps_name && !in_reach && (!then || condition_reads(then, c->id)))
            *out = c;
    }
    return OK;
}

static status search_era(table_erasure *e, table_layout *layout, size_t era, bool is_named,
                         error *err) {
    const column *lost;
    TRY(find_lost_column(&lost, e, layout, era, NULL, is_named, err));
    if (!lost)
        return OK;
    SCRATCH(a);
    table_layout until = *layout;
    until.eras.count = era + 1;
    condition *then;
    if (condition_open(&then, a, &until, "--where", e->request->where, err) != OK)
        return err->code == INVALID ? OK : error_code(err);
    TRY(find_lost_column(&lost, e, layout, era, then, is_named, err));
    if (!lost)
        return OK;
    table_erasure *past = NEW(a, table_erasure);
    *past = (table_erasure){.arena = a,
                            .request = e->request,
                            .lake = e->lake,
                            .work_context = e->work_context,
                            .table = e->table,
                            .condition = then,
                            .before = layout->eras.items[era + 1].begin};
    arena_adopt(a, &past->round);
    const status result = erasure_search(past, err);
    TRY(result == INVALID ? OK : result);
    int64_t others = 0;
    for (size_t i = 0; i < past->found.count; i++)
        others += !int64_list_has(&e->found, past->found.items[i]);
    const char *place = arena_printf(a, "%s (its column %s before snapshot %" PRId64 ")",
                                     e->table->name, lost->name, past->before);
    if (result == INVALID)
        erasure_leave(e, place, arena_printf(a, "it cannot be searched: %s", err->message));
    else if (others)
        erasure_leave(e, place,
                      arena_printf(a,
                                   "this former column matches in %" PRId64 " of the other rows; "
                                   "find them by time travel, and erase them by another column",
                                   others));
    return OK;
}

status erasure_leave_former_matches(table_erasure *e, bool is_named, error *err) {
    for (size_t era = 0; era + 1 < e->layout->eras.count; era++)
        TRY(search_era(e, e->layout, era, is_named, err));
    return OK;
}
