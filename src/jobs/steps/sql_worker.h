/* The process that runs a job's SQL. It is one of its own because DuckDB's SQLite scanner must not
 * share a process with libsqlite3, and so that a timeout can kill it.
 *
 * Requests and replies are lines of JSON on the channel of os/process.h. The first request
 * is
 *   {"duckdb", "threads", "memory_bytes", "parse_only", "params": [{"name", "type", "value"}],
 *    "storage": [statement], "needs_httpfs", "azure_storage", "needs_azure",
 *    "lake", "catalog", "metadata_schema", "new_data_path"}
 * and each later one is {"file", "text"}. A file is answered with {"result"} for each query, in
 * the form of jobs/record/history.h and with its "line". Every request ends with
 *   {"error", "statements", "peak_memory_bytes", "last_commit"}. */
#ifndef DREDGE_JOBS_STEPS_SQL_WORKER_H
#define DREDGE_JOBS_STEPS_SQL_WORKER_H

#include "base/arena.h"

#define SQL_WORKER_COMMAND "internal-sql-worker"

/* Serves until the channel is closed, or a request fails. */
status sql_worker_serve(arena *a, error *err);

#endif
