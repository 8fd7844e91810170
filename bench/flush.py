"""Measure the flush of many tiny tables, and of one table with many partitions, on each catalog.

Exits 1 if a case misses its target. Run it as `make bench-flush BENCH_ARGS='tables --on sqlite'`.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import services
from duckdb import DuckDBPyConnection
from lake import Lake, step
from scale import describe, maintain, verdict
from speed import Cost

CATALOGS = ("duckdb", "sqlite", "postgres")
TABLES = 2000
MOST_CPU_SECONDS = 5
ROWS, ROWS_A_PARTITION = 10_000, 100
MOST_GROWTH = 12  # of the cost, for ten times the rows


@contextmanager
def new_lake(catalog: str) -> Iterator[Lake]:
    options = ", DATA_INLINING_ROW_LIMIT 1000000"
    with tempfile.TemporaryDirectory() as home:
        if catalog == "postgres":
            with services.postgres(durable=True) as create:
                yield Lake(create(), f"{home}/data/", options)
        else:
            scheme = "sqlite:" if catalog == "sqlite" else ""
            yield Lake(f"{scheme}{home}/catalog.db", f"{home}/data/", options)


def tiny_tables(db: DuckDBPyConnection, rows: int) -> None:
    db.execute("BEGIN")
    for n in range(rows):
        db.execute(
            f"CREATE TABLE t{n} AS SELECT {n} AS k, 'row {n}' AS name, {n} / 7 AS amount,"
            f" TIMESTAMP '2026-01-01' + INTERVAL {n} SECOND AS ts"
        )
    db.execute("COMMIT")


def partitioned_table(db: DuckDBPyConnection, rows: int) -> None:
    db.execute("CREATE TABLE t (k BIGINT, part INT, name VARCHAR)")
    db.execute("ALTER TABLE t SET PARTITIONED BY (part)")
    parts = rows // ROWS_A_PARTITION
    db.execute(f"INSERT INTO t SELECT i, i % {parts}, 'row ' || i FROM range({rows}) r(i)")


def flush(catalog: str, shape: Callable[..., None], rows: int, files: int) -> Cost:
    with new_lake(catalog) as lake:
        lake.build(shape, rows)
        cost, report = maintain(lake, "--steps", "flush")
        if (step(report, "flush")["rows_flushed"], len(lake.files())) != (rows, files):
            sys.exit(f"the flush did not put {rows} rows into {files} files")
    return cost


def tables(catalog: str) -> bool:
    cost = flush(catalog, tiny_tables, TABLES, TABLES)
    return verdict(f"tables on {catalog}", cost.cpu_seconds <= MOST_CPU_SECONDS, describe(cost))


def partitions(catalog: str) -> bool:
    """The wall time counts too, since the CPU time lacks that of a server."""
    small, large = (
        flush(catalog, partitioned_table, rows, rows // ROWS_A_PARTITION)
        for rows in (ROWS, 10 * ROWS)
    )
    wall, cpu = large.wall_seconds / small.wall_seconds, large.cpu_seconds / small.cpu_seconds
    figures = f"{describe(small)}; ten times: {describe(large)}; {wall:.1f}x wall, {cpu:.1f}x CPU"
    return verdict(f"partitions on {catalog}", max(wall, cpu) <= MOST_GROWTH, figures)


CASES = {"tables": tables, "partitions": partitions}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--on", nargs="+", choices=CATALOGS, default=CATALOGS, help="catalogs")
    arguments = parser.parse_args()
    names = arguments.cases or CASES
    if unknown := set(names) - set(CASES):
        parser.error(f"no case is named {min(unknown)}; choose from {', '.join(CASES)}")
    held = [CASES[name](catalog) for name in names for catalog in arguments.on]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
