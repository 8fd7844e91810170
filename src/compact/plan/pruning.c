/* Erasure never opens a file that is ruled out here, so every doubt keeps a file in.
 *
 * DuckDB compares the bounds with the user's own operands, and so casts them as it would cast the
 * values. That is sound where those casts keep order, which the allow-lists below see to. A
 * comparison that DuckDB cannot make rules nothing out. */
#include "compact/plan/pruning.h"

#include "base/buffer.h"
#include "base/text.h"
#include "lake/files/file_bounds.h"
#include "lake/tables/promotion.h"
#include "sql/duckdb/extras.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct pruner {
    arena *arena;
    lake *lake;
    table_layout *layout;
    const column *columns;
    sql *db;
    text_list loaded; /* tables of bounds */
} pruner;

static bool is_float(const column *c) {
    return text_starts_with(c->type, "float");
}

static bool is_timestamp(const column *c) {
    return text_starts_with(c->type, "timestamp");
}

static bool has_zone(const column *c) {
    return text_starts_with(c->type, "timestamptz");
}

/* Parquet holds 128-bit integers as doubles. */
static bool has_ordered_bounds(const column *c) {
    return (type_is_integer(c->type) && column_is(c, type_in_parquet(c->type))) || is_float(c) ||
           is_timestamp(c) || text_starts_with(c->type, "decimal") || column_is(c, "date") ||
           column_is(c, "varchar") || column_is(c, "uuid") || column_is(c, "boolean");
}

typedef enum type_history {
    TYPE_UNCHANGED,
    TYPE_WIDENED, /* the text of an older bound means the same in today's type */
    TYPE_CHANGED,
} type_history;

static type_history history_of(const pruner *p, const column *c) {
    type_history history = TYPE_UNCHANGED;
    for (size_t era = 0; era < p->layout->eras.count; era++) {
        const column *then;
        error ignored;
        if (layout_columns(&then, p->layout, era, &ignored) != OK)
            return TYPE_CHANGED;
        const column *old = column_find_nested(then, c->id);
        if (!old || column_is(old, c->type))
            continue;
        if (!has_ordered_bounds(old) || is_float(old) ||
            !promotion_keeps_values(old->type, c->type))
            return TYPE_CHANGED;
        history = TYPE_WIDENED;
    }
    return history;
}

typedef struct loader {
    sql_bulk *bulk;
    const column *column;
} loader;

static status add_bounds(const loader *to, const file_bounds *f, const char *low, const char *high,
                         error *err) {
    const bool counted = f->rows > 0 && f->stats.nulls != NONE;
    return sql_bulk_add(to->bulk,
                        SQL_ARGS(sql_int(f->file_id), sql_text(low), sql_text(high),
                                 sql_bool(counted && !f->added && f->stats.nulls == 0),
                                 sql_bool(counted && f->stats.nulls == f->rows)),
                        err);
}

/* Bounds leave out NaN. An added file may have narrower floats or finer times than its column.
 * Other writers have also ordered strings and decimals wrongly, and a path's value may be escaped.
 */
static status add_statistics(void *context, const file_bounds *f, error *err) {
    const loader *to = context;
    const column *c = to->column;
    const char *low = f->stats.min, *high = f->stats.max;
    bool sound = low && high;
    if (is_float(c))
        sound &= f->stats.contains_nan == 0;
    if (sound && f->added && !type_is_integer(c->type) && !column_is(c, "date"))
        sound = !is_float(c) && !is_timestamp(c) && text_equal(low, high) && !strchr(low, '%');
    return add_bounds(to, f, sound ? low : NULL, sound ? high : NULL, err);
}

/* Those of an added file come from its path, and nobody has held them against its rows. */
static status add_partition_value(void *context, const file_bounds *f, error *err) {
    return f->added ? OK : add_bounds(context, f, f->stats.min, f->stats.max, err);
}

/* Gives the table of a column's statistics, or with a `spec`, of the values of one of its keys. */
static status load(const char **table, pruner *p, const column *c, const partition_spec *spec,
                   size_t key, error *err) {
    SCRATCH(a);
    *table = spec ? arena_printf(p->arena, "key_%" PRId64 "_%zu", spec->id, key)
                  : arena_printf(p->arena, "stats_%" PRId64, c->id);
    for (size_t i = 0; i < p->loaded.count; i++)
        if (text_equal(p->loaded.items[i], *table))
            return OK;
    LIST_ADD(p->arena, &p->loaded, *table);
    TRY(sql_exec(p->db,
                 arena_printf(a,
                              "CREATE TABLE %s (file BIGINT, least VARCHAR, most VARCHAR,"
                              " no_nulls BOOLEAN, only_nulls BOOLEAN)",
                              *table),
                 SQL_NO_ARGS, err));
    loader to = {sql_bulk_open(a, p->db, *table, "file, least, most, no_nulls, only_nulls"), c};
    const int64_t id = p->layout->table->id;
    TRY(spec ? lake_visit_partition_values(p->lake, id, spec, key, add_partition_value, &to, err)
             : lake_visit_file_bounds(p->lake, id, c->id, add_statistics, &to, err));
    return sql_bulk_finish(to.bulk, err);
}

/* Sets `rows` to NULL if DuckDB cannot answer. Its message may quote an operand. */
static status ask(sql_rows **rows, arena *a, const pruner *p, const char *query, error *err) {
    error hidden;
    const status result = sql_query(rows, a, p->db, query, SQL_NO_ARGS, &hidden);
    if (result == INTERRUPTED)
        return fail(err, INTERRUPTED, "%s", hidden.message);
    *rows = result == OK ? *rows : NULL;
    return OK;
}

/* `bounds` gives `low` and `high` from the table's columns. */
static status add_proven(int64_list *out, arena *a, const pruner *p, const char *table,
                         const char *bounds, const char *proof, error *err) {
    SCRATCH(work);
    sql_rows *rows;
    TRY(ask(&rows, work, p,
            arena_printf(work, "SELECT file FROM (SELECT *, %s FROM %s) WHERE %s", bounds, table,
                         proof),
            err));
    while (rows && rows_next(rows))
        LIST_ADD(a, out, rows_int(rows, 0));
    return OK;
}

/* IN and BETWEEN cast all operands to one type, so each can be taken alone only if they are of one
 * kind. Sets `kind` to their type, to "EXACT" for integers and decimals, or to NULL. */
static status find_operand_kind(const char **kind, arena *a, const pruner *p, const predicate *test,
                                error *err) {
    buffer types = {.arena = a};
    for (size_t i = 0; i < test->operands.count; i++)
        buffer_printf(&types, "%stypeof(%s)", i ? ", " : "", test->operands.items[i]);
    sql_rows *rows;
    TRY(ask(
        &rows, a, p,
        arena_printf(
            a,
            "SELECT min(kind) FROM (SELECT regexp_replace(unnest([%s]),"
            " '^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL[(][0-9,]+[)])$', 'EXACT') AS kind)"
            " HAVING count(DISTINCT kind) = 1 AND regexp_full_match(min(kind),"
            " 'EXACT|FLOAT|DOUBLE|DATE|TIMESTAMP[A-Z_ ]*|VARCHAR|UUID|BOOLEAN')",
            buffer_text(&types)),
        err));
    *kind = rows && rows_next(rows) ? arena_strdup(a, rows_text(rows, 0)) : NULL;
    return OK;
}

/* True only if no value from `low` to `high` passes the test. It always asks for an order, which
 * DuckDB refuses where it would turn a column's text into numbers to test for equality. */
static const char *range_proof(arena *a, const predicate *test) {
    const char *const *x = test->operands.items;
    buffer proof = {.arena = a};
    switch (test->kind) {
    case PREDICATE_IN:
        for (size_t i = 0; i < test->operands.count; i++)
            buffer_printf(&proof, "%s(low > %s OR high < %s)", i ? " AND " : "", x[i], x[i]);
        return proof.data;
    case PREDICATE_BETWEEN:
        return arena_printf(a, "high < %s OR low > %s", x[0], x[1]);
    case PREDICATE_NOT_EQUAL:
        return arena_printf(a, "low >= %s AND high <= %s", x[0], x[0]);
    case PREDICATE_LESS:
        return arena_printf(a, "low >= %s", x[0]);
    case PREDICATE_AT_MOST:
        return arena_printf(a, "low > %s", x[0]);
    case PREDICATE_GREATER:
        return arena_printf(a, "high <= %s", x[0]);
    case PREDICATE_AT_LEAST:
        return arena_printf(a, "high < %s", x[0]);
    default:
        return "false";
    }
}

/* The greatest string may have been cut short. */
static const char *bound_sql(arena *a, const column *c, const char *function, bool high) {
    const char *type = column_sql_type(a, c);
    const char *value = arena_printf(a, "TRY_CAST(%s AS %s)", high ? "most" : "least", type);
    if (high && column_is(c, "varchar"))
        value = "most || repeat(chr(1114111), 4)";
    if (text_equal(function, "date"))
        return arena_printf(a, "CAST(%s AS DATE)", value);
    if (function) /* with a zone, the years before the first count backwards */
        return arena_printf(a, "CASE WHEN %s >= '0002-01-01' THEN year(%s) END", value, value);
    return value;
}

static status prune_by_statistics(int64_list *out, arena *a, pruner *p, const column *c,
                                  const predicate *test, error *err) {
    const char *f = test->function, *table;
    if (f && strcasecmp(f, "year") != 0 && !text_equal(f, "date"))
        return OK; /* it does not keep order */
    TRY(load(&table, p, c, NULL, 0, err));
    return add_proven(out, a, p, table,
                      arena_printf(a, "%s AS low, %s AS high", bound_sql(a, c, f, false),
                                   bound_sql(a, c, f, true)),
                      arena_printf(a, "only_nulls OR (low <= high AND (%s))", range_proof(a, test)),
                      err);
}

/* Writers agree on the hash of these types. */
static status bucket_proof(const char **proof, arena *a, const pruner *p, const column *c,
                           const predicate *test, int64_t buckets, error *err) {
    *proof = "false";
    if (buckets < 1 || buckets > INT32_MAX ||
        (!text_starts_with(c->type, "int") && !column_is(c, "varchar") && !column_is(c, "date")))
        return OK;
    buffer hashes = {.arena = a};
    for (size_t i = 0; i < test->operands.count; i++) {
        const char *hash, *value = arena_printf(a, "CAST(%s AS %s)", test->operands.items[i],
                                                column_sql_type(a, c));
        TRY(sql_duckdb_bucket(&hash, a, p->db, value, buckets, err));
        buffer_separate(&hashes, ", ");
        buffer_add(&hashes, hash);
    }
    *proof = arena_printf(a, "low BETWEEN 0 AND %" PRId64 " AND low NOT IN (%s)", buckets - 1,
                          hashes.data);
    return OK;
}

static status prune_by_key(int64_list *out, arena *a, pruner *p, const predicate *test,
                           const partition_spec *spec, size_t key, bool exact, error *err) {
    const column *c = &p->columns->children[test->input];
    const char *transform = spec->keys.items[key].transform, *type = "BIGINT", *proof, *table;
    if (strcasecmp(transform, test->function ? test->function : "identity") == 0) {
        type = test->function ? type : column_sql_type(a, c);
        proof = range_proof(a, test);
    } else if (text_starts_with(transform, "bucket(") && test->kind == PREDICATE_IN && exact &&
               !test->function) {
        TRY(bucket_proof(&proof, a, p, c, test, strtoll(transform + strlen("bucket("), NULL, 10),
                         err));
    } else {
        return OK;
    }
    TRY(load(&table, p, c, spec, key, err));
    return add_proven(out, a, p, table,
                      arena_printf(a, "TRY_CAST(least AS %s) AS low, low AS high", type), proof,
                      err);
}

static status prune_by_column(int64_list *out, arena *a, pruner *p, const predicate *test,
                              error *err) {
    const column *c = &p->columns->children[test->input];
    const type_history history = history_of(p, c);
    if (!has_ordered_bounds(c) || history == TYPE_CHANGED ||
        (test->function && (!test->operands.count || (!is_timestamp(c) && !column_is(c, "date")))))
        return OK;
    const char *table, *kind;
    if (!test->operands.count) {
        TRY(load(&table, p, c, NULL, 0, err));
        return add_proven(out, a, p, table, "NULL",
                          test->kind == PREDICATE_IS_NULL ? "no_nulls" : "only_nulls", err);
    }
    TRY(find_operand_kind(&kind, a, p, test, err));
    if (!kind || (column_is(c, "varchar") && !text_equal(kind, "VARCHAR")))
        return OK;
    TRY(prune_by_statistics(out, a, p, c, test, err));
    /* Partition values follow the type and the time zone that their writer had. */
    if (history != TYPE_UNCHANGED || has_zone(c) || is_float(c))
        return OK;
    const bool exact = !text_equal(kind, "FLOAT") && !text_equal(kind, "DOUBLE");
    for (size_t i = 0; i < p->layout->specs.count; i++) {
        const partition_spec *spec = &p->layout->specs.items[i];
        for (size_t k = 0; k < spec->keys.count; k++)
            if (spec->keys.items[k].column_id == c->id)
                TRY(prune_by_key(out, a, p, test, spec, k, exact, err));
    }
    return OK;
}

/* Sorts the ids, and keeps one of each that comes at least `times` times. */
static void keep_repeated(int64_list *ids, size_t times) {
    LIST_SORT(ids, compare_int64);
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < ids->count; first = end) {
        while (end < ids->count && ids->items[end] == ids->items[first])
            end++;
        if (end - first >= times)
            ids->items[kept++] = ids->items[first];
    }
    ids->count = kept;
}

static status prune(int64_list *out, arena *a, pruner *p, const predicate *test, error *err) {
    *out = (int64_list){0};
    if (test->kind != PREDICATE_UNKNOWN && test->kind != PREDICATE_AND &&
        test->kind != PREDICATE_OR) {
        TRY(prune_by_column(out, a, p, test, err));
        keep_repeated(out, 1);
    }
    for (size_t i = 0; i < test->parts.count; i++) {
        const bool needs_both = test->kind == PREDICATE_OR && i > 0;
        if (needs_both && !out->count)
            break;
        SCRATCH(work);
        int64_list part;
        TRY(prune(&part, work, p, &test->parts.items[i], err));
        for (size_t k = 0; k < part.count; k++)
            LIST_ADD(a, out, part.items[k]);
        keep_repeated(out, needs_both ? 2 : 1);
    }
    return OK;
}

status prune_files(int64_list *file_ids, arena *a, lake *l, table_layout *layout,
                   const column *columns, const predicate *p, error *err) {
    SCRATCH(work);
    pruner state = {.arena = work, .lake = l, .layout = layout, .columns = columns};
    TRY(sql_open_sandbox(&state.db, work, scratch_folder(l->scratch), err));
    return prune(file_ids, a, &state, p, err);
}
