"""Measure dredge alone on lakes too large or too long-lived for a comparison.

Exits 1 if a case misses its target. Run it as `make bench-scale BENCH_ARGS='idle appends-48'`.
"""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import listing
import services
import shapes
from duckdb import DuckDBPyConnection
from lake import DREDGE, KEEP_HISTORY, KEEP_NOTHING, Lake, literal, one, step
from speed import MOST_SNAPSHOTS, Cost, measure

MOST_MEGABYTES = 300
MOST_IDLE_SECONDS = 1
MOST_INSPECT_SECONDS = 5
MOST_LOG_SECONDS = 1
SETTLED_ROWS = 100_000
ROUND_ROWS = 200
KEYS = 1_000_000
LIVE_FILES = "SELECT count(*) FROM meta.ducklake_data_file WHERE end_snapshot IS NULL"


def maintain(lake: Lake, *flags: str) -> tuple[Cost, dict[str, Any]]:
    cost, output = measure([DREDGE, "maintain", lake.address, "--json", *flags], lake.env)
    return cost, json.loads(output)


def describe(cost: Cost) -> str:
    return f"{cost.wall_seconds:.2f} s, {cost.cpu_seconds:.2f} s CPU, {cost.peak_megabytes:.0f} MB"


def verdict(name: str, held: bool, figures: str) -> bool:
    print(f"{name} {'holds' if held else 'falls short'}: {figures}", flush=True)
    return held


def long_history(db: DuckDBPyConnection, n: int = 2_000_000, tables: int = 100) -> None:
    """`shapes.history`, made inside PostgreSQL, and with statistics for one column of each file."""
    shapes.history(db, 1, tables)
    for statement in (
        f"""ducklake_snapshot SELECT 2 + i, now() - INTERVAL '29 days' + i * INTERVAL '1 ms',
            1, {tables + 1}, {tables + 1} + i""",
        f"""ducklake_snapshot_changes SELECT 2 + i, 'inserted_into_table:' || (1 + i % {tables})""",
        f"""ducklake_data_file SELECT {tables} + i, 1 + i % {tables}, 1 + i, 2 + i, NULL,
            'ducklake-' || md5(i::text)::uuid || '.parquet', true, 'parquet', 100, 1000, 100,
            100 * i""",
        f"ducklake_file_column_stats SELECT {tables} + i, 1 + i % {tables}, 1, 100, 100, 0",
    ):
        insert = f"INSERT INTO {statement} FROM generate_series(1, {n - 1}) i"
        db.execute(f"CALL postgres_execute('meta', {literal(insert)})")


def history_10x(home: Path) -> bool:
    with services.postgres(durable=True) as create:
        lake = Lake(create(), f"{home}/data/")
        lake.build(long_history)
        cost, _ = maintain(lake, "--steps", "expire")
        left, queued = len(lake.snapshots()), lake.queued()
    held = cost.peak_megabytes <= MOST_MEGABYTES and left <= MOST_SNAPSHOTS
    return verdict("history-10x", held, f"{describe(cost)}; {left} left, {queued} files queued")


def many_tables(db: DuckDBPyConnection, n: int = 1000) -> None:
    db.execute("BEGIN")
    for table in range(n):
        db.execute(f"CREATE TABLE t{table} AS {shapes.events(0, 100)}")
    db.execute("COMMIT")


def idle_on(kind: str, lake: Lake) -> bool:
    lake.build(many_tables)
    head = lake.head()
    cost = sorted(maintain(lake)[0] for _ in range(3))[1]
    if (lake.head(), lake.live_files()) != (head, 1000):
        sys.exit("the idle lake was not idle")
    return verdict(f"idle on {kind}", cost.wall_seconds < MOST_IDLE_SECONDS, describe(cost))


def idle(home: Path) -> bool:
    with services.postgres(durable=True) as create:
        catalogs = {
            "DuckDB": f"{home}/catalog.ducklake",
            "SQLite": f"sqlite:{home}/catalog.sqlite",
            "PostgreSQL": create(),
        }
        held = [idle_on(kind, Lake(name, f"{home}/{kind}/")) for kind, name in catalogs.items()]
    return all(held)


def sizes(lake: Lake) -> dict[Path, int]:
    return {path: path.stat().st_size for path in lake.files()}


def added_bytes(before: dict[Path, int], after: dict[Path, int]) -> int:
    return sum(size for path, size in after.items() if path not in before)


def append_round(db: DuckDBPyConnection, turn: int) -> None:
    shapes.append(db, 1, ROUND_ROWS, SETTLED_ROWS // ROUND_ROWS + turn)


def update_round(db: DuckDBPyConnection, turn: int) -> None:
    """Reaches each row once in 500 rounds."""
    blocks = SETTLED_ROWS // ROUND_ROWS
    db.execute(f"UPDATE events SET score = {turn} WHERE id % {blocks} = {turn % blocks}")


def rounds(name: str, home: Path) -> bool:
    """A settled table, then a small commit and a run in turn. Bytes are counted on disk."""
    write, count, most_ratio, most_files = ROUNDS[name]
    lake = Lake(f"{home}/catalog.ducklake", f"{home}/data/")
    lake.build(shapes.append, 1, SETTLED_ROWS)
    ingested = rewritten = files = 0
    maintained = sizes(lake)
    for turn in range(count):
        with lake.open() as db:
            files = max(files, one(db, LIVE_FILES))
            write(db, turn)
        written = sizes(lake)
        ingested += added_bytes(maintained, written)
        maintain(lake, *KEEP_HISTORY)
        maintained = sizes(lake)
        rewritten += added_bytes(written, maintained)
    files = max(files, lake.live_files())
    rows = SETTLED_ROWS + (count * ROUND_ROWS if write is append_round else 0)
    if lake.sql("SELECT count(*), count(DISTINCT id) FROM events") != [(rows, rows)]:
        sys.exit("maintenance changed the rows")
    return verdict(
        name,
        rewritten <= most_ratio * ingested and files <= most_files,
        f"{ingested / 1e6:.1f} MB ingested, {rewritten / 1e6:.1f} MB rewritten,"
        f" {rewritten / ingested:.2f}x; at most {files} data files after a run",
    )


# The commit, the rounds, the most bytes rewritten a byte, and the most files.
ROUNDS: dict[str, tuple[Callable[[DuckDBPyConnection, int], None], int, float, float]] = {
    "appends-48": (append_round, 48, 5, 8),
    "updates-48": (update_round, 48, 5, 8),
    "appends-1000": (append_round, 1000, 8, math.inf),
    "updates-1000": (update_round, 1000, 8, math.inf),
}


def many_files(db: DuckDBPyConnection, file_bytes: int, n: int = 200_000) -> None:
    """n more live files in one table, with statistics for eight columns. They do not exist."""
    shapes.append(db, 1, 100)
    for statement in (
        f"""INSERT INTO meta.ducklake_data_file SELECT f.* REPLACE (data_file_id + i AS
            data_file_id, 'ducklake-' || uuid() || '.parquet' AS path, 100 * i AS row_id_start,
            {file_bytes} AS file_size_bytes) FROM meta.ducklake_data_file f, range(1, {n}) r(i)""",
        f"""INSERT INTO meta.ducklake_file_column_stats SELECT s.* REPLACE (data_file_id + i AS
            data_file_id, min_value || i AS min_value, max_value || i AS max_value)
            FROM meta.ducklake_file_column_stats s, range(1, {n}) r(i) ORDER BY 1""",
        f"UPDATE meta.ducklake_snapshot SET next_file_id = next_file_id + {n}",
    ):
        db.execute(statement)


def wide(home: Path) -> bool:
    """A DuckDB catalog, whose memory dredge limits, must not run out of it."""
    held = True
    for name, file_bytes, flags in (
        ("planning to merge them all", 100_000, ("--dry-run",)),
        ("a real run on full files", 512 << 20, ("--steps", "flush,expire,merge,rewrite")),
    ):
        lake = Lake(f"{home}/{file_bytes}.ducklake", f"{home}/{file_bytes}/")
        lake.build(many_files, file_bytes)
        if "--dry-run" in flags:  # it looks for each input, so they exist as holes
            folder = lake.files()[0].parent
            for (path,) in lake.sql(
                "SELECT path FROM meta.ducklake_data_file ORDER BY row_id_start OFFSET 1"
            ):
                with (folder / path).open("wb") as hole:
                    hole.truncate(file_bytes)
        cost, report = maintain(lake, *KEEP_NOTHING, *flags)
        figures = f"{describe(cost)}; {step(report, 'merge')['files_in']} files to merge"
        held &= verdict(f"wide, {name},", cost.peak_megabytes <= MOST_MEGABYTES, figures)
    return held


def million_keys(home: Path) -> bool:
    """Sweep a million orphans from a listing that a mock on loopback makes up."""
    lake = Lake(f"{home}/catalog.ducklake", "s3://bench/lake/")
    with lake.attach() as db:
        db.execute("CREATE TABLE t (k INT)")
    with listing.serve("lake/main/t/", KEYS) as (lake.env, deleted):
        cost, report = maintain(lake, "--steps", "orphans", "--force-orphans")
    if not step(report, "orphans")["files"] == len(deleted) == KEYS:
        sys.exit("the sweep did not delete each key once")
    figures = f"{describe(cost)}; {report['traffic']['requests']} requests"
    return verdict("million-keys", cost.peak_megabytes <= MOST_MEGABYTES, figures)


def inspect(command: str, home: Path) -> bool:
    """The catalog part of a command that only looks, on 200,000 files and snapshots."""
    lake = Lake(f"{home}/catalog.ducklake", f"{home}/data/")
    lake.build(shapes.history)
    lake.tamper("UPDATE meta.ducklake_table_stats SET next_row_id = 20000000")  # above its files
    cost, _ = measure([DREDGE, command, lake.address, "--json", "--no-listing"], lake.env)
    held = cost.wall_seconds < MOST_INSPECT_SECONDS and cost.peak_megabytes <= MOST_MEGABYTES
    return verdict(command, held, describe(cost))


LOGS = ((), ("--table", "t7"), ("--since", "1h"), ("--before", "1000"))


def add_appends(lake: Lake, n: int = 200_000, tables: int = 100) -> None:
    """Commits of one file each, which are only rows in the catalog."""
    lake.build(many_tables, tables)
    for insert in (
        f"""ducklake_snapshot SELECT 2 + i, now() - to_seconds({n} - i), 1, {tables + 1},
            {n + tables}""",
        f"""ducklake_snapshot_changes (snapshot_id, changes_made)
            SELECT 2 + i, 'inserted_into_table:' || (1 + i % {tables})""",
        f"""ducklake_data_file SELECT {tables} + i, 1 + i % {tables}, 2 + i, NULL, NULL,
            'ducklake-' || uuid() || '.parquet', true, 'parquet', 100, 1000, 100, 100 * (i + 1),
            NULL, NULL, NULL, NULL""",
    ):
        lake.tamper(f"INSERT INTO meta.{insert} FROM range({n}) r(i)")


def log_on(kind: str, lake: Lake) -> bool:
    """The slowest of the usual questions, and the memory of listing everything."""
    add_appends(lake)
    command = [DREDGE, "log", lake.address, "--json"]
    cost = max(measure([*command, *flags], lake.env)[0] for flags in LOGS)
    whole, output = measure([*command, "--limit", "250000"], lake.env)
    held = cost.wall_seconds < MOST_LOG_SECONDS and whole.peak_megabytes <= MOST_MEGABYTES
    listed = output.count(b'"changes"')
    return verdict(f"log on {kind}", held, f"{describe(cost)}; all {listed}: {describe(whole)}")


def log(home: Path) -> bool:
    with services.postgres(durable=True) as create:
        catalogs = {
            "DuckDB": f"{home}/catalog.ducklake",
            "SQLite": f"sqlite:{home}/catalog.sqlite",
            "PostgreSQL": create(),
        }
        held = [log_on(kind, Lake(name, f"{home}/{kind}/")) for kind, name in catalogs.items()]
    return all(held)


CASES: dict[str, Callable[[Path], bool]] = {
    "history-10x": history_10x,
    "idle": idle,
    **{name: partial(rounds, name) for name in ROUNDS},
    "wide": wide,
    "million-keys": million_keys,
    "status": lambda home: inspect("status", home),
    "check": lambda home: inspect("check", home),
    "log": log,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    names = parser.parse_args().cases or CASES
    if unknown := set(names) - set(CASES):
        parser.error(f"no case is named {min(unknown)}; choose from {', '.join(CASES)}")
    held = True
    for name in names:
        with tempfile.TemporaryDirectory() as home:
            held &= CASES[name](Path(home))
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
