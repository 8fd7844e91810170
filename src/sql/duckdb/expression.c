/* Judges an expression by the tree that DuckDB's own parser makes of it, against allow-lists. */
#include "sql/duckdb/expression.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    SANDBOX_BYTES = 128 << 20,
    MOST_OPERANDS = 1000 /* of a predicate; a longer IN says too little for its cost */
};

status sql_open_sandbox(sql **out, arena *a, const char *temp_folder, error *err) {
    const sql_config config = {
        .dialect = SQL_DUCKDB, .memory_bytes = SANDBOX_BYTES, .temp_folder = temp_folder};
    TRY(sql_open(out, a, &config, err));
    TRY(sql_exec(*out, "SET enable_external_access = false", SQL_NO_ARGS, err));
    return sql_exec(*out, "SET lock_configuration = true", SQL_NO_ARGS, err);
}

/* `words` has a space before and after each. */
static bool is_among(const char *word, const char *words) {
    const size_t bytes = word ? strlen(word) : 0;
    for (const char *at = words; bytes && (at = strchr(at, ' ')) && *++at;)
        if (strncasecmp(at, word, bytes) == 0 && at[bytes] == ' ')
            return !strchr(word, ' ');
    return false;
}

static const char clock_words[] =
    " current_date current_time current_timestamp localtime localtimestamp ";

static const char *member(const json_t *node, const char *key) {
    return json_string_value(json_object_get(node, key));
}

static bool is_class(const json_t *node, const char *class) {
    return text_equal(member(node, "class"), class);
}

/* DuckDB's message may quote the expression, so only a failure of the machine keeps it. */
static status refuse(status result, const char *reason, error *err) {
    return result == OK || result == INTERRUPTED || result == NO_SPACE
               ? result
               : fail(err, INVALID, "%s", reason);
}

/* Sets `item` to the one thing that a query selects, or to NULL. The places in the text are left
 * out, so that equal expressions have equal trees. */
static status parse(const json_t **item, bool *exact, arena *a, sql *sandbox, const char *query,
                    error *err) {
    SCRATCH(work);
    sql_rows *rows;
    TRY(sql_query(&rows, work, sandbox,
                  "SELECT regexp_replace(json_serialize_sql(?::VARCHAR)::VARCHAR,"
                  " ',\"query_location(_length)?\":[0-9]+', '', 'g')",
                  SQL_ARGS(sql_text(query)), err));
    const char *text = rows_next(rows) && rows_text(rows, 0) ? rows_text(rows, 0) : "";
    json_t *tree = json_loads(text, JSON_ALLOW_NUL, NULL);
    *exact = tree != NULL;
    if (!tree) /* a number is beyond 63 bits */
        tree = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    json_release_with(a, tree);
    const json_t *statements = json_object_get(tree, "statements");
    const json_t *items =
        json_object_get(json_object_get(json_array_get(statements, 0), "node"), "select_list");
    *item = json_array_size(statements) == 1 && json_array_size(items) == 1
                ? json_array_get(items, 0)
                : NULL;
    return OK;
}

typedef LIST(const json_t *) node_list;

static void list_nodes(node_list *out, arena *a, const json_t *value) {
    if (member(value, "class"))
        LIST_ADD(a, out, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        list_nodes(out, a, json_array_get(value, i));
    for (void *at = json_object_iter((json_t *)value); at;
         at = json_object_iter_next((json_t *)value, at))
        list_nodes(out, a, json_object_iter_value(at));
}

static int find_input(const row_type *row, const char *name) {
    for (size_t i = 0; name && i < row->count; i++)
        if (strcasecmp(row->items[i].name, name) == 0)
            return (int)i;
    return -1;
}

/* Of a name with dots, or NULL for any other node. */
static const char *first_name(const json_t *node) {
    return json_string_value(json_array_get(json_object_get(node, "column_names"), 0));
}

static void add_input(expression *e, arena *a, const char *name) {
    const int at = find_input(e->row, name);
    if (at >= 0 && !int64_list_has(&e->inputs, at)) {
        LIST_ADD(a, &e->inputs, at);
        LIST_SORT(&e->inputs, compare_int64);
    }
}

static bool is_lambda_parameter(const node_list *nodes, const char *name) {
    SCRATCH(a);
    node_list parameters = {0};
    for (size_t i = 0; i < nodes->count; i++)
        if (is_class(nodes->items[i], "LAMBDA"))
            list_nodes(&parameters, a, json_object_get(nodes->items[i], "lhs"));
    for (size_t i = 0; i < parameters.count; i++)
        if (first_name(parameters.items[i]) && !strcasecmp(first_name(parameters.items[i]), name))
            return true;
    return false;
}

/* Left to DuckDB, a name like `user` would mean something of its own if no column has it. */
static status check_name(expression *e, const node_list *nodes, const char *name, error *err) {
    if (find_input(e->row, name) >= 0 || is_lambda_parameter(nodes, name))
        return OK;
    if (is_among(name, clock_words)) {
        e->reads_clock = true;
        return OK;
    }
    suggestion close = {.typed = name};
    for (size_t i = 0; i < e->row->count; i++)
        suggestion_offer(&close, e->row->items[i].name);
    return fail_because(err, INVALID, CAUSE_UNKNOWN_COLUMN,
                        "it names a column that the table lacks; %s%s%s",
                        close.best ? "did you mean " : "text goes in single quotes",
                        close.best ? close.best : "", close.best ? "?" : "");
}

static status check_nodes(expression *e, text_list *functions, arena *a, error *err) {
    node_list nodes = {0};
    list_nodes(&nodes, a, e->tree);
    for (size_t i = 0; i < nodes.count; i++) {
        const json_t *node = nodes.items[i];
        if (is_class(node, "SUBQUERY"))
            return fail(err, INVALID,
                        "it has a subquery, but may read only the columns of one row");
        if (!is_among(member(node, "class"),
                      " BETWEEN CASE CAST COLLATE COLUMN_REF COMPARISON"
                      " CONJUNCTION CONSTANT FUNCTION LAMBDA OPERATOR TYPE "))
            return fail(err, INVALID, "it has a window, a star or a parameter; name each column");
    }
    for (size_t i = 0; i < nodes.count; i++) {
        const json_t *node = nodes.items[i];
        if (first_name(node))
            TRY(check_name(e, &nodes, first_name(node), err));
        if (member(node, "function_name"))
            LIST_ADD(a, functions, member(node, "function_name"));
        add_input(e, a, first_name(node));
        add_input(e, a, member(node, "schema")); /* as in name.lower() */
        add_input(e, a, member(node, "catalog"));
    }
    return OK;
}

static status check_functions(expression *e, sql *sandbox, const text_list *called, error *err) {
    static const char clock_functions[] =
        " age ago current_date current_localtime current_localtimestamp get_current_time"
        " get_current_timestamp now today transaction_timestamp ";
    /* DuckDB does not list these as volatile, but they look beyond their arguments. */
    static const char prying[] =
        " current_catalog current_database current_role current_schema current_schemas"
        " current_setting current_user get_block_size getvariable in_search_path"
        " json_serialize_plan session_user txid_current user vector_type version ";
    SCRATCH(a);
    sql_rows *rows;
    if (!called->count)
        return OK;
    TRY(sql_query(&rows, a, sandbox,
                  "SELECT function_name FROM duckdb_functions()"
                  " WHERE function_type IN ('scalar', 'macro') GROUP BY ALL HAVING bool_or("
                  "  schema_name <> 'main' OR stability = 'VOLATILE'"
                  "  OR starts_with(function_name, '__'))",
                  SQL_NO_ARGS, err));
    buffer refused = {.arena = a};
    buffer_add(&refused, prying);
    while (rows_next(rows))
        buffer_printf(&refused, "%s ", rows_text(rows, 0));
    for (size_t i = 0; i < called->count; i++) {
        if (is_among(called->items[i], clock_functions))
            e->reads_clock = true;
        else if (is_among(called->items[i], refused.data))
            return fail(err, INVALID,
                        "it calls a function that is random, or that depends on more than the row");
    }
    return OK;
}

/* Tries it on a row of NULLs, which `unnest` hides from the optimiser. A WHERE takes no aggregate.
 */
static status check_types(expression *e, arena *a, sql *sandbox, error *err) {
    buffer row = {.arena = a};
    for (size_t i = 0; i < e->inputs.count; i++) {
        const typed_name *input = &e->row->items[e->inputs.items[i]];
        buffer_separate(&row, ", ");
        buffer_printf(&row, "unnest([CAST(NULL AS %s)]) AS %s", input->type,
                      sql_quote_name(a, input->name));
    }
    const char *from = arena_printf(a, "FROM (SELECT %s)", row.bytes ? row.data : "1");
    sql_rows *rows;
    TRY(refuse(
        sql_query(
            &rows, a, sandbox,
            arena_printf(a, "SELECT typeof(%s) %s WHERE true OR %s IS NULL", e->sql, from, e->sql),
            SQL_NO_ARGS, err),
        "it does not fit the table; check its functions, fields and types, and that it has no "
        "aggregate",
        err));
    e->type = rows_next(rows) ? arena_strdup(a, rows_text(rows, 0)) : NULL;
    return refuse(sql_query(&rows, a, sandbox, arena_printf(a, "SELECT hash(%s) %s", e->sql, from),
                            SQL_NO_ARGS, err),
                  "it cannot be evaluated; check that each value in it has the type of its column",
                  err);
}

/* Text that parses both bare and in parentheses closes none that it has not opened. */
status expression_check(expression *out, arena *a, sql *sandbox, const char *text,
                        const row_type *row, error *err) {
    static const char malformed[] = "it is not one expression of DuckDB's SQL; check its syntax";
    *out = (expression){.sql = arena_printf(a, "(%s\n)", text), .row = row};
    const json_t *bare;
    bool exact;
    TRY(refuse(parse(&bare, &exact, a, sandbox, arena_printf(a, "SELECT %s", text), err), malformed,
               err));
    TRY(refuse(parse(&out->tree, &exact, a, sandbox, arena_printf(a, "SELECT %s", out->sql), err),
               malformed, err));
    if (!bare || !out->tree)
        return fail(err, INVALID, "%s", malformed);
    text_list functions = {0};
    TRY(check_nodes(out, &functions, a, err));
    TRY(check_functions(out, sandbox, &functions, err));
    out->tree = exact ? out->tree : NULL;
    return check_types(out, a, sandbox, err);
}

/* The rest finds the predicate. */

typedef struct reader {
    arena *arena;
    sql *sandbox;
    const row_type *row;
    error *err;
} reader;

/* DuckDB 1.5 and 2.0 list the arguments of a function differently. */
static const json_t *only_argument(const json_t *call) {
    const json_t *older = json_object_get(call, "children");
    const json_t *newer = json_object_get(call, "arguments");
    if (json_array_size(older) + json_array_size(newer) != 1)
        return NULL;
    return older ? json_array_get(older, 0)
                 : json_object_get(json_array_get(newer, 0), "expression");
}

static bool is_cast_to_date(const json_t *node) {
    const char *older = member(json_object_get(node, "cast_type"), "id");
    return is_class(node, "CAST") &&
           is_among(older ? older : member(json_object_get(node, "type_expr"), "type_name"),
                    " DATE ");
}

static bool read_subject(predicate *out, const reader *r, const json_t *node) {
    const char *qualifier = member(node, "schema");
    out->function = NULL;
    if (is_cast_to_date(node)) {
        out->function = "date";
        node = json_object_get(node, "child");
    } else if (is_among(member(node, "function_name"), " year month day hour ") &&
               (!qualifier || !*qualifier)) {
        out->function = member(node, "function_name");
        node = only_argument(node);
    }
    const int at = find_input(r->row, first_name(node));
    out->input = (size_t)at;
    return at >= 0 && json_array_size(json_object_get(node, "column_names")) == 1;
}

static bool is_constant(const reader *r, const json_t *operand) {
    SCRATCH(a);
    node_list nodes = {0};
    list_nodes(&nodes, a, operand);
    for (size_t i = 0; i < nodes.count; i++) {
        const json_t *node = nodes.items[i];
        const char *name = first_name(node);
        if (is_class(node, "COLLATE") || find_input(r->row, member(node, "schema")) >= 0 ||
            find_input(r->row, member(node, "catalog")) >= 0 ||
            (name && (!is_among(name, clock_words) || find_input(r->row, name) >= 0)))
            return false;
    }
    return true;
}

/* DuckDB does not print every tree faithfully, so the text counts only if it parses to the same. */
static status add_operand(predicate *out, const reader *r, const json_t *operand) {
    SCRATCH(a);
    json_t *query =
        json_pack("{sb s[{s{ss s[O] s{ss} ss s{s[]}}}]}", "error", false, "statements", "node",
                  "type", "SELECT_NODE", "select_list", operand, "from_table", "type", "EMPTY",
                  "aggregate_handling", "STANDARD_HANDLING", "cte_map", "map");
    json_release_with(a, query);
    char *json = json_dumps(query, JSON_COMPACT);
    arena_defer(a, free, json);
    sql_rows *rows;
    const status printed = sql_query(&rows, a, r->sandbox, "SELECT json_deserialize_sql(?::JSON)",
                                     SQL_ARGS(sql_text(json)), r->err);
    if (printed == INTERRUPTED)
        return printed;
    const char *text = printed == OK && rows_next(rows) ? rows_text(rows, 0) : NULL;
    const json_t *again = NULL;
    bool exact;
    if (text && text_starts_with(text, "SELECT "))
        TRY(parse(&again, &exact, a, r->sandbox, text, r->err));
    if (again && json_equal(again, operand) && is_constant(r, operand))
        LIST_ADD(r->arena, &out->operands,
                 arena_printf(r->arena, "(%s)", text + strlen("SELECT ")));
    else
        out->kind = PREDICATE_UNKNOWN;
    return OK;
}

typedef struct comparison {
    const char *type;
    predicate_kind kind, negated;
} comparison;

static const comparison comparisons[] = {
    {"COMPARE_EQUAL", PREDICATE_IN, PREDICATE_NOT_EQUAL},
    {"COMPARE_NOTEQUAL", PREDICATE_NOT_EQUAL, PREDICATE_IN},
    {"COMPARE_LESSTHAN", PREDICATE_LESS, PREDICATE_AT_LEAST},
    {"COMPARE_LESSTHANOREQUALTO", PREDICATE_AT_MOST, PREDICATE_GREATER},
    {"COMPARE_GREATERTHAN", PREDICATE_GREATER, PREDICATE_AT_MOST},
    {"COMPARE_GREATERTHANOREQUALTO", PREDICATE_AT_LEAST, PREDICATE_LESS},
    {"COMPARE_IN", PREDICATE_IN, PREDICATE_UNKNOWN},
    {"COMPARE_NOT_IN", PREDICATE_UNKNOWN, PREDICATE_IN},
    {"COMPARE_BETWEEN", PREDICATE_BETWEEN, PREDICATE_UNKNOWN},
    {"OPERATOR_IS_NULL", PREDICATE_IS_NULL, PREDICATE_IS_NOT_NULL},
    {"OPERATOR_IS_NOT_NULL", PREDICATE_IS_NOT_NULL, PREDICATE_IS_NULL},
    {"CONJUNCTION_AND", PREDICATE_AND, PREDICATE_OR},
    {"CONJUNCTION_OR", PREDICATE_OR, PREDICATE_AND},
};

static predicate_kind with_sides_swapped(predicate_kind kind) {
    return kind == PREDICATE_LESS       ? PREDICATE_GREATER
           : kind == PREDICATE_AT_MOST  ? PREDICATE_AT_LEAST
           : kind == PREDICATE_GREATER  ? PREDICATE_LESS
           : kind == PREDICATE_AT_LEAST ? PREDICATE_AT_MOST
                                        : kind;
}

static node_list sides_of(arena *a, const json_t *node) {
    static const char *const keys[] = {"left", "right", "input", "lower", "upper"};
    const json_t *children = json_object_get(node, "children");
    node_list sides = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (json_object_get(node, keys[i]))
            LIST_ADD(a, &sides, json_object_get(node, keys[i]));
    for (size_t i = 0; i < json_array_size(children); i++)
        LIST_ADD(a, &sides, json_array_get(children, i));
    return sides;
}

static status read_predicate(predicate *out, const reader *r, const json_t *node, bool negated) {
    const node_list sides = sides_of(r->arena, node);
    *out = (predicate){0};
    if (!sides.count)
        return OK;
    if (text_equal(member(node, "type"), "OPERATOR_NOT"))
        return read_predicate(out, r, sides.items[0], !negated);
    for (size_t i = 0; i < COUNT_OF(comparisons); i++)
        if (text_equal(member(node, "type"), comparisons[i].type))
            out->kind = negated ? comparisons[i].negated : comparisons[i].kind;
    if (out->kind == PREDICATE_AND || out->kind == PREDICATE_OR) {
        for (size_t i = 0; i < sides.count; i++) {
            predicate part;
            TRY(read_predicate(&part, r, sides.items[i], negated));
            LIST_ADD(r->arena, &out->parts, part);
        }
        return OK;
    }
    const size_t subject = is_class(node, "COMPARISON") && !read_subject(out, r, sides.items[0]);
    if (subject)
        out->kind = with_sides_swapped(out->kind);
    if (sides.count > MOST_OPERANDS + 1 || !read_subject(out, r, sides.items[subject]))
        out->kind = PREDICATE_UNKNOWN;
    for (size_t i = 0; i < sides.count && out->kind != PREDICATE_UNKNOWN; i++)
        if (i != subject)
            TRY(add_operand(out, r, sides.items[i]));
    return OK;
}

status expression_predicate(predicate *out, arena *a, sql *sandbox, const expression *e,
                            error *err) {
    return read_predicate(out, &(reader){a, sandbox, e->row, err}, e->tree, false);
}
