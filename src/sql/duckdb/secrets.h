/* The secrets that DuckDB's CREATE PERSISTENT SECRET keeps in ~/.duckdb/stored_secrets. */
#ifndef DREDGE_SQL_DUCKDB_SECRETS_H
#define DREDGE_SQL_DUCKDB_SECRETS_H

#include "base/arena.h"

#define SQL_SECRETS_FOLDER "~/.duckdb/stored_secrets"

/* An expression for DuckDB that spells a path as bucket_path_normalize does. */
#define SQL_NORMALIZED_PATH(path)                                                                  \
    "regexp_replace(regexp_replace(regexp_replace(regexp_replace(" path ", '^s3[an]:', 's3:'),"    \
    " '^(azure|abfss?|wasbs?):', 'az:'), '^az://([^/@]+)@([^/]+)', 'az://\\2/\\1'),"               \
    " '^(az://[^/]+)[.]dfs[.]', '\\1.blob.')"

typedef struct sql_secret {
    const char *name, *scope;
    const char *fields; /* never to be shown */
} sql_secret;

/* The S3, R2, GCS or Azure secret with the longest scope that begins `path`, or NOT_FOUND. Starts
 * DuckDB only if some secret is stored. Thread-safe. */
status sql_find_secret(sql_secret *out, arena *a, const char *path, error *err);
bool sql_has_secret(const char *name); /* without starting DuckDB */
/* INVALID if no secret of that name and type is stored. It has no scope. */
status sql_find_named_secret(sql_secret *out, arena *a, const char *name, const char *type,
                             error *err);
/* By its name in CREATE SECRET, in lower case; NULL if it is missing or empty. */
const char *sql_secret_value(arena *a, const sql_secret *secret, const char *key);

#endif
