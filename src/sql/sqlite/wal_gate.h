/* Keeps other connections out of a SQLite file in WAL mode while dredge writes. Private to sql/.
 *
 * A DuckLake writer reads first and writes later. In WAL mode SQLite refuses that write if anyone
 * has committed in between, and the writer does not retry. So dredge writes only while nobody is
 * reading, as a rollback journal would make it. Those who arrive meanwhile wait inside SQLite. */
#ifndef DREDGE_SQL_SQLITE_WAL_GATE_H
#define DREDGE_SQL_SQLITE_WAL_GATE_H

#include "base/arena.h"

#include <sqlite3.h>

typedef struct wal_gate wal_gate;

wal_gate *wal_gate_of(arena *a, sqlite3 *connection); /* which has read its file once */
/* Between transactions: waits for a moment without readers, and keeps new ones out. A reader that
 * never leaves, such as a replicator, is waited for once; then dredge writes beside it. */
void wal_gate_close(wal_gate *gate);
void wal_gate_open(wal_gate *gate); /* whether or not it was closed */

#endif
