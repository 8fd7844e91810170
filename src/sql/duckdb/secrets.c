/* Has DuckDB read its own secrets, since their format is its own. */
#include "sql/duckdb/secrets.h"

#include "base/file.h"
#include "base/text.h"
#include "sql/sql.h"

#include <ctype.h>
#include <dirent.h>
#include <string.h>
#include <unistd.h>

static bool has_secrets(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(listing));)
        found = text_ends_with(entry->d_name, ".duckdb_secret");
    closedir(listing);
    return found;
}

static status query_secrets(sql_rows **rows, arena *work, const char *path, error *err) {
    static const char query[] =
        "SELECT name, prefix, secret_string FROM"
        " (SELECT name, type, secret_string,"
        " " SQL_NORMALIZED_PATH("unnest(scope)") " AS prefix"
                                                 "  FROM duckdb_secrets(redact = false))"
                                                 " WHERE type IN ('s3', 'r2', 'gcs', 'azure') AND "
                                                 "starts_with(?, prefix)"
                                                 " ORDER BY length(prefix) DESC, name LIMIT 1";
    sql *db;
    TRY(sql_open(&db, work, &(sql_config){.dialect = SQL_DUCKDB, .reveals_secrets = true}, err));
    return sql_query(rows, work, db, query, SQL_ARGS(sql_text(path)), err);
}

status sql_find_secret(sql_secret *out, arena *a, const char *path, error *err) {
    SCRATCH(work);
    const char *folder = file_expand_home(work, SQL_SECRETS_FOLDER);
    if (!has_secrets(folder))
        return fail(err, NOT_FOUND, "%s holds no secret", folder);
    sql_rows *rows;
    if (query_secrets(&rows, work, path, err) != OK) {
        err->code = err->code == NOT_FOUND ? FAILED : err->code;
        return fail_within(err, "cannot read DuckDB's secrets in %s", folder);
    }
    if (!rows_next(rows))
        return fail(err, NOT_FOUND, "no secret in %s is for %s", folder, path);
    *out = (sql_secret){arena_strdup(a, rows_text(rows, 0)), arena_strdup(a, rows_text(rows, 1)),
                        arena_strdup(a, rows_text(rows, 2))};
    return OK;
}

bool sql_has_secret(const char *name) {
    SCRATCH(a);
    char *file = arena_printf(a, "%s.duckdb_secret", name);
    for (char *c = file; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    const char *folder = file_expand_home(a, SQL_SECRETS_FOLDER);
    return access(arena_printf(a, "%s/%s", folder, file), F_OK) == 0;
}

status sql_find_named_secret(sql_secret *out, arena *a, const char *name, const char *type,
                             error *err) {
    SCRATCH(work);
    sql *db;
    sql_rows *rows;
    if (sql_open(&db, work, &(sql_config){.dialect = SQL_DUCKDB, .reveals_secrets = true}, err) !=
            OK ||
        sql_query(&rows, work, db,
                  "SELECT secret_string FROM duckdb_secrets(redact = false)"
                  " WHERE lower(name) = lower(?) AND type = ?",
                  SQL_ARGS(sql_text(name), sql_text(type)), err) != OK)
        return fail_within(err, "cannot read DuckDB's secrets in " SQL_SECRETS_FOLDER);
    if (!rows_next(rows))
        return fail(err, INVALID,
                    SQL_SECRETS_FOLDER " holds no secret %s of the type %s; store one with CREATE "
                                       "PERSISTENT SECRET",
                    name, type);
    *out =
        (sql_secret){.name = arena_strdup(a, name), .fields = arena_strdup(a, rows_text(rows, 0))};
    return OK;
}

static bool starts_later_field(const char *text, const char *key) {
    if (*text++ != ';')
        return false;
    const size_t key_bytes = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return text[key_bytes] == '=' && strncmp(text, key, key_bytes) > 0;
}

/* DuckDB joins the fields as "a=1;b=2" and escapes nothing. Their keys are sorted, which tells most
 * semicolons inside a value from those between fields. */
const char *sql_secret_value(arena *a, const sql_secret *secret, const char *key) {
    const char *label = arena_printf(a, ";%s=", key), *start = strstr(secret->fields, label);
    if (!start)
        return NULL;
    start += strlen(label);
    size_t bytes = 0;
    while (start[bytes] && !starts_later_field(start + bytes, key))
        bytes++;
    return bytes ? arena_strndup(a, start, bytes) : NULL;
}
