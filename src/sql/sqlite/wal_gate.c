/* Every reader of a write-ahead log holds one of five locks in its index, as SQLite's "WAL-mode
 * File Format" describes. The gate takes all five. The connection's own requests for them are then
 * granted without asking the system, by methods that stand in for those of its file. */
#include "sql/sqlite/wal_gate.h"

#include "base/clock.h"
#include "base/stop.h"

enum {
    FIRST_READ_LOCK = 3,
    READ_LOCKS = 5,
    POLL_US = 100, /* the gap between two transactions of a busy writer is not much longer */
};

static const int64_t patience_us = 30 * SECOND_US;

struct wal_gate {
    sqlite3_io_methods stand_in; /* first, so that the file's methods lead back to the gate */
    const sqlite3_io_methods *real;
    sqlite3_file *file;
    bool gave_up;
};

static int lock_behind_gate(sqlite3_file *file, int first, int count, int flags) {
    const wal_gate *gate = (const wal_gate *)file->pMethods;
    return first >= FIRST_READ_LOCK ? SQLITE_OK : gate->real->xShmLock(file, first, count, flags);
}

wal_gate *wal_gate_of(arena *a, sqlite3 *connection) {
    wal_gate *gate = NEW(a, wal_gate);
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&gate->file);
    gate->real = gate->file->pMethods;
    gate->stand_in = *gate->real;
    gate->stand_in.xShmLock = lock_behind_gate;
    return gate;
}

static int set_read_locks(const wal_gate *gate, int action) {
    return gate->real->xShmLock(gate->file, FIRST_READ_LOCK, READ_LOCKS,
                                action | SQLITE_SHM_EXCLUSIVE);
}

void wal_gate_close(wal_gate *gate) {
    const int64_t until_us = clock_steady_us() + (gate->gave_up ? 0 : patience_us);
    int result;
    while ((result = set_read_locks(gate, SQLITE_SHM_LOCK)) == SQLITE_BUSY &&
           clock_steady_us() < until_us && !stop_requested())
        clock_sleep_us(POLL_US);
    gate->gave_up = result != SQLITE_OK;
    if (result == SQLITE_OK)
        gate->file->pMethods = &gate->stand_in;
}

void wal_gate_open(wal_gate *gate) {
    if (gate->file->pMethods == gate->real)
        return;
    gate->file->pMethods = gate->real;
    set_read_locks(gate, SQLITE_SHM_UNLOCK);
}
