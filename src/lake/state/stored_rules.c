/* Reads and writes the rows of a lake's policy. */
#include "lake/state/stored_rules.h"

#include "base/clock.h"
#include "lake/catalog/transaction.h"
#include "lake/state/own_tables.h"

static const own_table POLICY = {"dredge_policy",
                                 "version BIGINT, table_pattern VARCHAR, rule_key VARCHAR,"
                                 " rule_value VARCHAR, by_project BIGINT, stored_at_us BIGINT"};

status lake_read_rules(stored_rules *out, arena *a, lake *l, error *err) {
    *out = (stored_rules){0};
    bool exists;
    TRY(lake_find_own_table(&exists, l, &POLICY, err));
    if (!exists)
        return OK;
    SCRATCH(work);
    sql_rows *rows;
    TRY(sql_query(&rows, work, l->db,
                  "SELECT table_pattern, coalesce(rule_key, ''), coalesce(rule_value, ''),"
                  " by_project, version FROM dredge_policy ORDER BY stored_at_us, 2",
                  SQL_NO_ARGS, err));
    while (rows_next(rows))
        LIST_ADD(a, out,
                 (stored_rule){.tables = arena_strdup(a, rows_text(rows, 0)),
                               .key = arena_strdup(a, rows_text(rows, 1)),
                               .value = arena_strdup(a, rows_text(rows, 2)),
                               .by_project = rows_int(rows, 3) == 1,
                               .version = rows_int(rows, 4)});
    return OK;
}

static status write_rule(lake *l, const stored_rule *rule, int64_t time_us, error *err) {
    TRY(sql_exec(l->db,
                 "DELETE FROM dredge_policy WHERE coalesce(rule_key, '') = ?"
                 " AND lower(coalesce(table_pattern, '')) = lower(?)",
                 SQL_ARGS(sql_text(rule->key), sql_text(rule->tables ? rule->tables : "")), err));
    if (!rule->value)
        return OK;
    return sql_exec(l->db,
                    "INSERT INTO dredge_policy (version, table_pattern, rule_key, rule_value,"
                    " by_project, stored_at_us) VALUES (?, ?, ?, ?, ?, ?)",
                    SQL_ARGS(sql_int(STORED_RULE_VERSION), sql_text(rule->tables),
                             sql_text(rule->key), sql_text(rule->value), sql_int(rule->by_project),
                             sql_int(time_us)),
                    err);
}

static bool stores_any(const stored_rules *changes) {
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].value)
            return true;
    return false;
}

static status write_rules(lake *l, arena *a, void *context, error *err) {
    (void)a;
    const stored_rules *changes = context;
    const int64_t now_us = clock_now_us();
    for (size_t i = 0; i < changes->count; i++) /* a microsecond apart, which keeps their order */
        TRY(write_rule(l, &changes->items[i], now_us + (int64_t)i, err));
    return stores_any(changes) ? lake_raise_own_format(l, err) : OK;
}

status lake_write_rules(lake *l, const stored_rules *changes, error *err) {
    bool exists = stores_any(changes);
    TRY(exists ? lake_create_own_table(l, &POLICY, err)
               : lake_find_own_table(&exists, l, &POLICY, err));
    stored_rules context = *changes;
    return exists && changes->count ? lake_write(l, write_rules, &context, err) : OK;
}

status lake_forget_repository(lake *l, error *err) {
    return lake_write_rules(l, &(stored_rules){&(stored_rule){.key = "repo"}, 1, 1}, err);
}
