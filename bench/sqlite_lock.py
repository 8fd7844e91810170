"""Measure what SQLite's one lock costs a busy DuckDB writer while dredge maintains the lake.

The writer appends without a pause and never retries. dredge runs again and again, which is far
more often than any schedule. Run it after `make bench`, as
`PYTHONPATH=tests/support .deps/venv/bin/python bench/sqlite_lock.py`.
"""

import argparse
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
from lake import Lake, one

ROWS = 40  # of a commit; too many to be inlined


def write(db: duckdb.DuckDBPyConnection, seconds: float) -> tuple[int, int]:
    """Return the numbers of commits that landed and that were refused."""
    landed = refused = 0
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        try:
            db.execute(f"INSERT INTO t FROM range({ROWS})")
            landed += 1
        except duckdb.Error as error:
            if "locked" not in str(error):
                raise
            refused += 1
    return landed, refused


def maintain(lake: Lake, stop: threading.Event) -> int:
    """Return the number of runs."""
    runs = 0
    while not stop.is_set():
        lake.run("maintain", expect=(0, 3))
        runs += 1
    return runs


def measure(journal: str, maintained: bool, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor() as pool:
        lake = Lake(
            f"sqlite:{home}/lake.sqlite", f"{home}/data/", f", META_JOURNAL_MODE '{journal}'"
        )
        stop = threading.Event()
        if not maintained:
            stop.set()
        with lake.attach() as db:
            db.execute("CREATE TABLE t (k INT)")
            maintainer = pool.submit(maintain, lake, stop)
            try:
                landed, refused = write(db, seconds)
            finally:
                stop.set()
            runs = maintainer.result()
            if one(db, "SELECT count(k) FROM t") != landed * ROWS:
                raise SystemExit("the table's rows are not those of the commits that landed")
        merges, tried = lake.commits("merge_adjacent"), landed + refused
        print(
            f"{journal:8}{runs:6}{merges:8}{tried:9}{refused:9}{refused / tried:8.1%}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="of writing, for each line")
    seconds = parser.parse_args().seconds
    print("journal   runs  merges  commits  refused   share")
    for journal in ("DELETE", "WAL"):
        for maintained in (False, True):
            measure(journal, maintained, seconds)


if __name__ == "__main__":
    main()
