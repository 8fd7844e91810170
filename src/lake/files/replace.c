/* The commit protocol. The transaction first claims the next snapshot id, which every writer needs
 * too. From then on nobody else can commit, so what it validates stays true, and a busy lake costs
 * it a retry only in the moment between reading the head and claiming. */
#include "lake/files/replace.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"
#include "lake/catalog/id_filter.h"
#include "lake/catalog/transaction.h"
#include "lake/files/queue.h"
#include "lake/history/snapshots.h"
#include "lake/history/tokens.h"
#include "lake/state/task_log.h"

#include <inttypes.h>
#include <string.h>

/* What leaves one table of inlined rows, from all of its partitions. */
typedef struct flushed_rows {
    const char *inlined_name;
    version_list versions;
    bool whole_rows;
    bool only_end; /* they stay, as history */
} flushed_rows;

typedef struct transaction {
    replacement_commit *commit;
    const char *extra_info; /* its start, which is unique, so that the commit can be looked up */
    retired_file *prepared; /* for all items, in order */
    size_t *first_prepared; /* for each item, and one beyond */
    /* Of the current attempt. */
    lake *lake;
    arena *arena;
    int64_t snapshot, next_file_id;
    LIST(replacement *) valid;
    LIST(flushed_rows) flushed;
    bool nothing_valid, reached_commit;
} transaction;

static status add_snapshot(const transaction *t, const lake_head *counters, error *err) {
    return sql_exec(t->lake->db,
                    "INSERT INTO ducklake_snapshot (snapshot_id, snapshot_time, schema_version,"
                    " next_catalog_id, next_file_id) VALUES (?, ?, ?, ?, ?)",
                    SQL_ARGS(sql_int(t->snapshot),
                             sql_text(time_format_sql(t->arena, clock_now_us())),
                             sql_int(counters->schema_version), sql_int(counters->next_catalog_id),
                             sql_int(counters->next_file_id)),
                    err);
}

static const char *whole_extra_info(const transaction *t) {
    const char *kind = t->commit->kind;
    buffer ids = {.arena = t->arena};
    for (size_t i = 0; i < t->valid.count; i++)
        if (t->valid.items[i]->task_id)
            buffer_printf(&ids, "%s\"%s\"", ids.bytes ? ", " : ", \"" COMMITTED_TASKS_KEY "\": [",
                          t->valid.items[i]->task_id);
    return arena_printf(t->arena, "%s%s%s%s}", t->extra_info,
                        kind ? arena_printf(t->arena, ", \"kind\": \"%s\"", kind) : "",
                        buffer_text(&ids), ids.bytes ? "]" : "");
}

static status add_changes(const transaction *t, const char *tokens, const char *message,
                          error *err) {
    return sql_exec(t->lake->db,
                    "INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made, author,"
                    " commit_message, commit_extra_info) VALUES (?, ?, 'dredge', ?, ?)",
                    SQL_ARGS(sql_int(t->snapshot), sql_text(tokens), sql_text(message),
                             sql_text(whole_extra_info(t))),
                    err);
}

/* Other writers parse the changes of every snapshot, so an empty one has a harmless token. */
static status reach_required_snapshot(transaction *t, const lake_head *counters, error *err) {
    replacement_commit *commit = t->commit;
    commit->snapshot_taken = commit->required_snapshot && t->snapshot > commit->required_snapshot;
    if (commit->snapshot_taken)
        return fail(err, FAILED, "another writer made snapshot %" PRId64,
                    commit->required_snapshot);
    while (t->snapshot < commit->required_snapshot) {
        TRY(add_changes(
            t, arena_printf(t->arena, "inline_flush:%" PRId64, commit->items[0]->table->id),
            COMMIT_MESSAGE_FILLER, err));
        t->snapshot++;
        TRY(add_snapshot(t, counters, err));
    }
    commit->snapshot = t->snapshot;
    return OK;
}

static status claim_snapshot(transaction *t, error *err) {
    lake_head head;
    TRY(lake_read_head(&head, t->lake, err));
    t->snapshot = head.snapshot + 1;
    t->next_file_id = head.next_file_id;
    /* Writers cache statistics under next_file_id, so it advances even without a new file. */
    int64_t ids = 0;
    for (size_t i = 0; i < t->commit->count; i++)
        for (size_t k = 0; k < t->commit->items[i]->outputs.count; k++)
            ids += 1 + (t->commit->items[i]->outputs.items[k].deletes.path != NULL);
    if (t->commit->in_place)
        return sql_exec(
            t->lake->db, "UPDATE ducklake_snapshot SET next_file_id = ? WHERE snapshot_id = ?",
            SQL_ARGS(sql_int(head.next_file_id + MAX(ids, 1)), sql_int(head.snapshot)), err);
    head.next_file_id += MAX(ids, 1);
    TRY(add_snapshot(t, &head, err));
    TRY(reach_required_snapshot(t, &head, err));
    int64_t highest;
    TRY(sql_query_int(&highest, t->lake->db,
                      "SELECT max(id) FROM (SELECT max(data_file_id) AS id FROM ducklake_data_file"
                      " UNION ALL SELECT max(delete_file_id) FROM ducklake_delete_file) ids",
                      SQL_NO_ARGS, err));
    if (highest >= t->next_file_id)
        return fail(err, CORRUPT,
                    "the catalog's next file id is %" PRId64 ", but %" PRId64 " is in use",
                    t->next_file_id, highest);
    return OK;
}

static bool takes_inlined(const replacement *r) {
    return (r->kind == REPLACE_INLINED_ROWS ||
            (r->kind == REPLACE_BY_NOTHING && r->inlined_name)) &&
           r->outcome == REPLACEMENT_COMMITTED;
}

/* Whether its inputs stay in the snapshots before. */
static bool ends_inputs(const replacement *r) {
    return r->kind == REPLACE_FROM_NOW || r->kind == REPLACE_BY_NOTHING;
}

static version_list flushed_versions(arena *a, replacement *const *items, size_t count) {
    version_list all = {0};
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; takes_inlined(items[i]) && k < items[i]->versions.count; k++)
            LIST_ADD(a, &all, items[i]->versions.items[k]);
    LIST_SORT(&all, compare_row_versions);
    return all;
}

/* The items share a table of inlined rows. */
static status judge_inlined(transaction *t, replacement *const *items, size_t count, error *err) {
    SCRATCH(work);
    const char *name = items[0]->inlined_name;
    const version_list wanted = flushed_versions(work, items, count);
    version_list stored, now;
    TRY(lake_read_versions(&stored, work, t->lake, name, &wanted, err));
    for (size_t i = 0; i < count; i++)
        if (takes_inlined(items[i]) && !versions_are_stored(&items[i]->versions, &stored))
            items[i]->outcome = versions_find(&now, work, &items[i]->versions, &stored)
                                    ? REPLACEMENT_OUTDATED
                                    : REPLACEMENT_VOID;
    const version_list valid = flushed_versions(t->arena, items, count);
    const bool whole_rows = valid.count == wanted.count && valid.count == stored.count;
    if (valid.count)
        LIST_ADD(t->arena, &t->flushed,
                 (flushed_rows){name, valid, whole_rows, ends_inputs(items[0])});
    return OK;
}

static status judge_flushes(transaction *t, error *err) {
    replacement *const *items = t->commit->items;
    for (size_t first = 0, end; first < t->commit->count; first = end) {
        end = first + 1;
        if (!takes_inlined(items[first]))
            continue;
        while (end < t->commit->count &&
               text_equal(items[end]->inlined_name, items[first]->inlined_name))
            end++;
        TRY(judge_inlined(t, items + first, end - first, err));
    }
    return OK;
}

static replacement_outcome judge_files(const replacement *r, const file_list *now) {
    replacement_outcome outcome = REPLACEMENT_COMMITTED;
    for (size_t i = 0; i < r->inputs.count; i++) {
        const data_file *was = &r->inputs.items[i], *is = file_list_find(now, was->file.id);
        if (!is || is->table_id != r->table->id || is->file.rows != was->file.rows)
            return REPLACEMENT_VOID;
        if (!data_file_same_deletes(was, is))
            outcome = REPLACEMENT_OUTDATED;
    }
    return outcome;
}

static status find_live_tables(int64_list *live, transaction *t, error *err) {
    int64_list ids = {0};
    for (size_t i = 0; i < t->commit->count; i++)
        LIST_ADD(t->arena, &ids, t->commit->items[i]->table->id);
    sql_rows *rows;
    TRY(sql_query(&rows, t->arena, t->lake->db,
                  arena_printf(t->arena,
                               "SELECT table_id FROM ducklake_table"
                               " WHERE end_snapshot IS NULL AND %s ORDER BY 1",
                               id_filter(t->arena, "table_id", &ids)),
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(t->arena, live, rows_int(rows, 0));
    return OK;
}

static void add_input_ids(int64_list *ids, arena *a, const replacement *r) {
    for (size_t i = 0; i < r->inputs.count; i++)
        LIST_ADD(a, ids, r->inputs.items[i].file.id);
}

static status validate(transaction *t, error *err) {
    int64_list live_tables = {0}, ids = {0};
    TRY(find_live_tables(&live_tables, t, err));
    for (size_t i = 0; i < t->commit->count; i++)
        add_input_ids(&ids, t->arena, t->commit->items[i]);
    file_list now;
    TRY(lake_read_files(&now, t->arena, t->lake, &ids, err));
    for (size_t i = 0; i < t->commit->count; i++) {
        replacement *r = t->commit->items[i];
        r->outcome = t->commit->dropped_tables_too || int64_list_has(&live_tables, r->table->id)
                         ? judge_files(r, &now)
                         : REPLACEMENT_MOOT;
    }
    return OK;
}

static status choose_valid(transaction *t, error *err) {
    const replacement_commit *commit = t->commit;
    for (size_t i = 0; i < commit->count; i++)
        commit->items[i]->outcome = REPLACEMENT_COMMITTED;
    if (!commit->in_place && !commit->amend)
        TRY(validate(t, err));
    TRY(judge_flushes(t, err));
    for (size_t i = 0; i < commit->count; i++)
        if (commit->items[i]->outcome == REPLACEMENT_COMMITTED)
            LIST_ADD(t->arena, &t->valid, commit->items[i]);
    return OK;
}

static void add_token(buffer *tokens, const char *kind, int64_t table_id) {
    const char *token = arena_printf(tokens->arena, ",%s:%" PRId64 ",", kind, table_id);
    if (!strstr(tokens->data, token))
        buffer_add(tokens, token + 1);
}

/* An overlapping delete conflicts with a compaction token if it writes a file, and with the flush
 * token if it is inlined, so replacing a file takes both. Neither stops an append. */
static const char *compaction_tokens(const transaction *t) {
    buffer tokens = {.arena = t->arena};
    buffer_add(&tokens, ",");
    for (size_t i = 0; i < t->valid.count; i++) {
        const replacement *r = t->valid.items[i];
        if (r->kind != REPLACE_INLINED_ROWS)
            add_token(&tokens, r->kind == REPLACE_FILES ? "merge_adjacent" : "rewrite_delete",
                      r->table->id);
        add_token(&tokens, "inline_flush", r->table->id);
    }
    return arena_strndup(t->arena, tokens.data + 1, tokens.bytes - 2);
}

static status write_changes(transaction *t, error *err) {
    const replacement_commit *commit = t->commit;
    const char *tokens;
    if (commit->amend)
        TRY(commit->amend(&tokens, t->lake, t->arena, commit->context, t->snapshot, err));
    else
        tokens = compaction_tokens(t);
    return add_changes(t, tokens, commit->message, err);
}

static status change_where(transaction *t, const char *change, const char *id_column,
                           int64_list *ids, error *err) {
    if (!ids->count)
        return OK;
    const char *condition = id_filter_for(t->arena, t->lake->db, id_column, ids);
    return sql_exec(t->lake->db, arena_printf(t->arena, "%s %s", change, condition), SQL_NO_ARGS,
                    err);
}

static status remove_inlined_deletes(transaction *t, const replacement *r, error *err) {
    int64_list ids = {0};
    for (size_t i = 0; i < r->inputs.count && !ends_inputs(r); i++)
        if (r->inputs.items[i].inlined_deletes.count)
            LIST_ADD(t->arena, &ids, r->inputs.items[i].file.id);
    const char *name = lake_inlined_deletes_name(t->arena, r->table->id);
    return change_where(t, arena_printf(t->arena, "DELETE FROM %s WHERE", name), "file_id", &ids,
                        err);
}

static status retire_inputs(transaction *t, error *err) {
    for (size_t i = 0; i < t->flushed.count; i++) {
        const flushed_rows *f = &t->flushed.items[i];
        TRY(f->only_end ? lake_end_versions(t->lake, t->arena, f->inlined_name, &f->versions,
                                            t->snapshot, err)
                        : lake_delete_versions(t->lake, t->arena, f->inlined_name, &f->versions,
                                               f->whole_rows, err));
    }
    int64_list removed = {0}, removed_deletes = {0}, ended = {0}, ended_deletes = {0};
    for (size_t i = 0; i < t->valid.count; i++) {
        const replacement *r = t->valid.items[i];
        TRY(remove_inlined_deletes(t, r, err));
        if (r->kind != REPLACE_DELETES)
            add_input_ids(ends_inputs(r) ? &ended : &removed, t->arena, r);
        for (size_t k = 0; k < r->inputs.count; k++) {
            const data_file *f = &r->inputs.items[k];
            for (size_t d = 0; d < f->delete_files.count; d++) {
                const stored_file *deletes = &f->delete_files.items[d];
                if (!ends_inputs(r))
                    LIST_ADD(t->arena, &removed_deletes, deletes->id);
                else if (deletes->end == NONE)
                    LIST_ADD(t->arena, &ended_deletes, deletes->id);
            }
        }
    }
    const char *end_now =
        arena_printf(t->arena, "SET end_snapshot = %" PRId64 " WHERE", t->snapshot);
    TRY(change_where(t, "DELETE FROM ducklake_data_file WHERE", "data_file_id", &removed, err));
    TRY(change_where(t, "DELETE FROM ducklake_delete_file WHERE", "delete_file_id",
                     &removed_deletes, err));
    TRY(change_where(t, arena_printf(t->arena, "UPDATE ducklake_data_file %s", end_now),
                     "data_file_id", &ended, err));
    return change_where(t, arena_printf(t->arena, "UPDATE ducklake_delete_file %s", end_now),
                        "delete_file_id", &ended_deletes, err);
}

static status queue_inputs(transaction *t, error *err) {
    replacement_commit *commit = t->commit;
    commit->retired_count = 0;
    for (size_t i = 0; i < commit->count; i++)
        for (size_t k = t->first_prepared[i]; k < t->first_prepared[i + 1]; k++)
            if (commit->items[i]->outcome == REPLACEMENT_COMMITTED)
                commit->retired[commit->retired_count++] = t->prepared[k];
    if (!commit->retired_count)
        return OK;
    return lake_queue_retired(t->lake, t->arena, commit->retired, commit->retired_count, err);
}

static status register_outputs(transaction *t, error *err) {
    registration *files = lake_start_registration(t->lake, t->arena, t->next_file_id);
    for (size_t i = 0; i < t->valid.count; i++) {
        replacement *r = t->valid.items[i];
        for (size_t k = 0; k < r->outputs.count; k++) {
            new_file *f = &r->outputs.items[k];
            if (r->kind == REPLACE_FROM_NOW)
                f->data.begin = t->snapshot;
            if (r->kind == REPLACE_DELETES)
                f->data.id = r->inputs.items[0].file.id;
            else
                TRY(register_data_file(files, r->table,
                                       r->output_partitions.count ? &r->output_partitions.items[k]
                                                                  : &r->partition,
                                       f, err));
            if (f->deletes.path)
                TRY(register_delete_file(files, r->table, f, err));
        }
    }
    return registration_finish(files, err);
}

typedef struct table_growth {
    int64_t table_id; /* first, for compare_int64 */
    int64_t bytes;
} table_growth;

static table_growth growth_of(const replacement *r) {
    table_growth growth = {.table_id = r->table->id};
    for (size_t k = 0; k < r->inputs.count; k++)
        growth.bytes -= r->inputs.items[k].file.bytes;
    for (size_t k = 0; k < r->outputs.count; k++)
        growth.bytes += r->outputs.items[k].data.bytes;
    return growth;
}

/* `record_count` stays: if it fell to the live count, DuckDB would answer min and max from the
 * table's bounds, which may be wider than the rows. */
static status update_table_bytes(transaction *t, error *err) {
    LIST(table_growth) all = {0};
    for (size_t i = 0; i < t->valid.count; i++)
        if (t->valid.items[i]->kind != REPLACE_DELETES &&
            t->valid.items[i]->kind != REPLACE_BY_NOTHING)
            LIST_ADD(t->arena, &all, growth_of(t->valid.items[i]));
    LIST_SORT(&all, compare_int64);
    buffer cases = {.arena = t->arena};
    int64_list ids = {0};
    for (size_t i = 0; i < all.count; i++) {
        const table_growth *g = &all.items[i];
        if (i + 1 < all.count && g[1].table_id == g->table_id) {
            all.items[i + 1].bytes += g->bytes;
        } else if (g->bytes) {
            buffer_printf(&cases, " WHEN %" PRId64 " THEN %" PRId64, g->table_id, g->bytes);
            LIST_ADD(t->arena, &ids, g->table_id);
        }
    }
    const char *bytes =
        arena_printf(t->arena, "file_size_bytes + CASE table_id%s END", buffer_text(&cases));
    return change_where(
        t,
        arena_printf(t->arena,
                     "UPDATE ducklake_table_stats SET file_size_bytes = %s WHERE %s >= 0 AND",
                     bytes, bytes),
        "table_id", &ids, err);
}

static status write_all(lake *l, arena *a, void *context, error *err) {
    transaction *t = context;
    t->lake = l;
    t->arena = a;
    t->reached_commit = false;
    memset(&t->valid, 0, sizeof t->valid);
    memset(&t->flushed, 0, sizeof t->flushed);
    TRY(claim_snapshot(t, err));
    TRY(choose_valid(t, err));
    t->nothing_valid = !t->valid.count;
    if (t->nothing_valid)
        return fail(err, FAILED, "nothing is left to commit"); /* rolls the claim back */
    if (!t->commit->in_place)
        TRY(write_changes(t, err));
    TRY(retire_inputs(t, err));
    TRY(queue_inputs(t, err));
    TRY(register_outputs(t, err));
    TRY(update_table_bytes(t, err));
    t->reached_commit = true;
    return OK;
}

static retired_file as_retired(const stored_file *f) {
    return (retired_file){.id = f->id, .path = f->path, .bytes = f->bytes};
}

static status prepare_retired(transaction *t, arena *a, lake *l, error *err) {
    replacement_commit *commit = t->commit;
    LIST(retired_file) files = {0};
    t->first_prepared = NEW_ARRAY(a, size_t, commit->count + 1);
    for (size_t i = 0; i < commit->count; i++) {
        const replacement *r = commit->items[i];
        for (size_t k = 0; k < r->inputs.count && !ends_inputs(r); k++) {
            const data_file *f = &r->inputs.items[k];
            if (r->kind == REPLACE_FILES)
                LIST_ADD(a, &files, as_retired(&f->file));
            for (size_t d = 0; d < f->delete_files.count; d++)
                LIST_ADD(a, &files, as_retired(&f->delete_files.items[d]));
        }
        t->first_prepared[i + 1] = files.count;
    }
    t->prepared = files.items;
    commit->retired = NEW_ARRAY(a, retired_file, files.count);
    return lake_prepare_retired(l, a, files.items, files.count, err);
}

/* Change rows outlive their snapshots, but a stock expiry takes them at once. So a commit counts as
 * failed only if another one has its id, or none has been made since. */
static status look_up(bool *landed, const transaction *t, arena *a, error *err) {
    sql_rows *rows;
    TRY(sql_query(&rows, a, t->lake->db,
                  "SELECT snapshot_id, commit_extra_info FROM ducklake_snapshot_changes"
                  " WHERE snapshot_id >= ? ORDER BY snapshot_id LIMIT 1",
                  SQL_ARGS(sql_int(t->snapshot)), err));
    const bool any = rows_next(rows);
    if (any && rows_int(rows, 0) != t->snapshot)
        return fail(err, IN_DOUBT, "cannot tell whether snapshot %" PRId64 " was committed",
                    t->snapshot);
    *landed = any && rows_text(rows, 1) && text_starts_with(rows_text(rows, 1), t->extra_info);
    return OK;
}

status lake_commit_replacements(lake *l, arena *a, replacement_commit *commit, error *err) {
    transaction t = {
        .commit = commit,
        .extra_info = arena_printf(a, "{\"dredge_commit\": \"%s\"", crypto_uuid(a)),
    };
    TRY(prepare_retired(&t, a, l, err));
    const status result = lake_write(l, write_all, &t, err);
    if (t.nothing_valid) {
        commit->retired_count = 0;
        return OK;
    }
    commit->in_doubt = result != OK && t.reached_commit;
    bool landed = result == OK;
    if (result == IN_DOUBT && t.reached_commit && !commit->in_place) {
        error ignored;
        commit->in_doubt = look_up(&landed, &t, a, &ignored) != OK;
    }
    if (!landed)
        return result;
    lake_confirm_retired(l, commit->retired, commit->retired_count);
    return OK;
}
