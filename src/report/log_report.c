/* The words for a commit and its changes. */
#include "report/log_report.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#include <inttypes.h>

static const char *const object_names[] = {[OBJECT_TABLE] = "table",
                                           [OBJECT_VIEW] = "view",
                                           [OBJECT_SCHEMA] = "schema",
                                           [OBJECT_MACRO] = "macro"};

static const char *const kind_names[CHANGE_KINDS] = {
    [CHANGE_CREATE] = "create",   [CHANGE_DROP] = "drop",     [CHANGE_RENAME] = "rename",
    [CHANGE_ALTER] = "alter",     [CHANGE_INSERT] = "insert", [CHANGE_DELETE] = "delete",
    [CHANGE_UPDATE] = "update",   [CHANGE_WRITE] = "write",   [CHANGE_AGE] = "age",
    [CHANGE_ERASE] = "erase",     [CHANGE_REPAIR] = "repair", [CHANGE_MERGE] = "merge",
    [CHANGE_REWRITE] = "rewrite", [CHANGE_FLUSH] = "flush"};

static bool only_moves_rows(const lake_change *change) {
    return change->kind >= CHANGE_MERGE;
}

static bool is_maintenance(const lake_commit *commit) {
    for (size_t i = 0; i < commit->change_count; i++)
        if (!only_moves_rows(&commit->changes[i]))
            return false;
    return !commit->unreadable && (commit->change_count || commit->by_dredge);
}

static const char *time_of(arena *a, const lake_commit *commit) {
    return commit->time_us == UNKNOWN_TIME ? NULL : time_format_iso(a, commit->time_us);
}

static json_t *change_json(const lake_change *change) {
    return json_pack("{sosssssososososososo}", "table",
                     json_text(change->object == OBJECT_TABLE ? change->name : NULL), "kind",
                     kind_names[change->kind], "object", object_names[change->object], "name",
                     json_text(change->name), "id", json_count(change->id), "renamed_from",
                     json_text(change->renamed_from), "rows_inserted", json_count(change->inserted),
                     "rows_deleted", json_count(change->deleted), "rows_updated",
                     json_count(change->updated), "note", json_text(change->note));
}

json_t *log_commit_json(const lake_commit *commit) {
    SCRATCH(a);
    json_t *changes = json_array();
    for (size_t i = 0; i < commit->change_count; i++)
        json_array_append_new(changes, change_json(&commit->changes[i]));
    return json_pack("{sIsososososbsbsbso}", "id", (json_int_t)commit->id, "time",
                     json_text(time_of(a, commit)), "author", json_text(commit->author), "message",
                     json_text(commit->message), "extra_info", json_text(commit->extra_info),
                     "by_dredge", commit->by_dredge, "maintenance", is_maintenance(commit),
                     "unreadable", commit->unreadable, "changes", changes);
}

static const char *counts_text(arena *a, const lake_change *change) {
    const struct {
        int64_t rows;
        const char *verb;
    } counts[] = {
        {change->inserted, "inserted"}, {change->deleted, "deleted"}, {change->updated, "updated"}};
    buffer text = {.arena = a};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        if (!counts[i].rows)
            continue;
        buffer_printf(&text, "%s%s %s", text.bytes ? ", " : ": ",
                      counts[i].rows == NONE ? "? rows" : format_noun(a, counts[i].rows, "row"),
                      counts[i].verb);
    }
    if (only_moves_rows(change))
        return ": no row changed";
    return !text.bytes && (change->adds || change->removes) ? ": no rows" : buffer_text(&text);
}

static void show_change(console *c, arena *a, const lake_change *change) {
    buffer text = {.arena = a};
    if (change->object != OBJECT_TABLE || !change->name)
        buffer_printf(&text, "%s ", object_names[change->object]);
    if (change->renamed_from)
        buffer_printf(&text, "%s to ", change->renamed_from);
    buffer_add(&text, change->name
                          ? change->name
                          : arena_printf(a, "%" PRId64 ", whose name has expired", change->id));
    buffer_add(&text, counts_text(a, change));
    const text_style style = only_moves_rows(change) ? STYLE_FAINT
                             : change->deleted || change->updated || change->kind == CHANGE_DROP
                                 ? STYLE_WARNING
                                 : STYLE_PLAIN;
    console_result(c, style, arena_printf(a, "    %-8s", kind_names[change->kind]), text.data,
                   change->note ? arena_printf(a, " (%s)", change->note) : "");
}

const char *log_commit_summary(arena *a, const lake_commit *commit) {
    const size_t most_changes = 3;
    buffer text = {.arena = a};
    for (size_t i = 0; i < MIN(commit->change_count, most_changes); i++) {
        const lake_change *change = &commit->changes[i];
        buffer_separate(&text, ", ");
        buffer_printf(&text, "%s %s", kind_names[change->kind],
                      change->name ? change->name : object_names[change->object]);
    }
    if (commit->change_count > most_changes)
        buffer_printf(&text, " and %zu more", commit->change_count - most_changes);
    if (!text.bytes)
        buffer_add(&text, commit->unreadable ? "unreadable" : "no change");
    if (commit->author)
        buffer_printf(&text, ", by %s", commit->author);
    if (commit->message)
        buffer_printf(&text, ": %.*s", (int)utf8_fitting_bytes(commit->message, 200),
                      commit->message);
    return buffer_text(&text);
}

void log_commit_show(console *c, const lake_commit *commit) {
    SCRATCH(a);
    const char *time = time_of(a, commit);
    buffer text = {.arena = a};
    buffer_printf(&text, "  %s", time ? time : "time unknown");
    if (commit->author)
        buffer_printf(&text, "  by %s", commit->author);
    if (commit->message)
        buffer_printf(&text, "  \"%s\"", commit->message);
    const bool verbose = console_config_of(c)->verbose;
    console_result(c, is_maintenance(commit) ? STYLE_FAINT : STYLE_STRONG,
                   arena_printf(a, "%" PRId64, commit->id), text.data,
                   verbose && commit->extra_info ? arena_printf(a, "  %s", commit->extra_info)
                                                 : "");
    for (size_t i = 0; i < commit->change_count; i++)
        show_change(c, a, &commit->changes[i]);
    if (commit->unreadable)
        console_result(c, STYLE_WARNING, "    ?       ",
                       "its record of changes is missing or malformed; run `dredge check`", "");
}
