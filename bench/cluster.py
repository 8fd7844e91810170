"""Measure `maintain --full` on a sorted table against DuckDB's own sort, and a query afterwards.

Exits 1 if a case misses its target. Run it as `make bench-cluster BENCH_ARGS='--megabytes 200'`.
"""

import argparse
import statistics
import sys
import tempfile
import time

from lake import Lake, one
from scale import describe, maintain, verdict
from speed import Cost, measure

FILES, ROW_BYTES, USERS = 40, 53, 1_000_000
LEAST_SPEEDUP = 5
DIGEST = "SELECT count(*), sum(hash(r, rowid)) FROM events r"
STOCK_SORT = """
import sys, time
from lake import Lake
db = Lake(*sys.argv[1:3]).attach(memory_limit=sys.argv[3], temp_directory=sys.argv[4])
db.execute("SET enable_progress_bar = false")
started = time.perf_counter()
db.execute("CREATE TABLE stock AS FROM events ORDER BY user_id")
print(time.perf_counter() - started)
"""


def build(lake: Lake, megabytes: int) -> None:
    rows = megabytes * 10**6 // ROW_BYTES // FILES
    lake.sql(
        "CREATE TABLE events (id BIGINT, ts TIMESTAMP, user_id INT, kind TEXT, score DOUBLE,"
        " payload TEXT)",
        *(
            "INSERT INTO events SELECT i, TIMESTAMP '2026-01-01' + to_seconds(i),"
            f" hash(i) % {USERS}, 'kind ' || hash(i + 1) % 20, hash(i + 2) % 100000 / 7,"
            " hex(hash(i)) || hex(hash(-i))"
            f" FROM range({file * rows}, {(file + 1) * rows}) r(i)"
            for file in range(FILES)
        ),
    )


def point_query_seconds(lake: Lake) -> float:
    times = []
    with lake.open() as db:
        for user in range(7, USERS, USERS // 7):
            started = time.perf_counter()
            one(db, f"SELECT max(payload) FROM events WHERE user_id = {user}")
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def stock_sort(lake: Lake, memory: str, home: str) -> Cost:
    arguments = [lake.catalog, lake.data, memory, f"{home}/spill"]
    cost, output = measure([sys.executable, "-c", STOCK_SORT, *arguments], {})
    lake.sql("DROP TABLE stock")
    return cost._replace(wall_seconds=float(output))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2000, help="of the table's files")
    parser.add_argument("--memory", default="1GB", help="the limit for both sorts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        lake = Lake(f"{home}/catalog.ducklake", f"{home}/data/")
        build(lake, arguments.megabytes)
        size = f"{lake.disk_bytes() / 1e6:.0f} MB"
        rows, before = lake.sql(DIGEST), point_query_seconds(lake)
        stock = stock_sort(lake, arguments.memory, home)
        lake.sql("ALTER TABLE events SET SORTED BY (user_id)")
        cost, _ = maintain(lake, "--full", "--memory-limit", arguments.memory)
        if lake.sql(DIGEST) != rows:
            sys.exit("the sort changed the rows")
        after = point_query_seconds(lake)
    figures = f"{size} in {describe(cost)}; DuckDB {describe(stock)}"
    quick = verdict("sort", cost.wall_seconds <= stock.wall_seconds, figures)
    figures = f"{before * 1000:.0f} ms before, {after * 1000:.0f} ms after, {before / after:.1f}x"
    return 0 if verdict("point query", before >= LEAST_SPEEDUP * after, figures) and quick else 1


if __name__ == "__main__":
    sys.exit(main())
