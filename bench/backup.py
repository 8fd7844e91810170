"""Measure backups: the first against `cp -r` and `sync`, an unchanged one, and memory.

Exits 1 if a case misses its target. Run it as `make bench-backup BENCH_ARGS='large small'`.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import shapes
from duckdb import DuckDBPyConnection
from lake import DREDGE, Lake
from scale import MOST_MEGABYTES, describe, verdict
from speed import Cost, measure

MOST_RATIO = 1.5
ROUNDS = 3


def back_up(lake: Lake, repo: Path) -> tuple[Cost, dict[str, Any]]:
    cost, output = measure([DREDGE, "backup", lake.address, "--repo", str(repo), "--json"], {})
    return cost, json.loads(output)


def against_cp(name: str, lake: Lake, home: Path) -> bool:
    copies, backups = [], []
    script = 'cp -r "$0" "$1" "$2" && sync'
    for _ in range(ROUNDS):
        for folder in ("copy", "repo"):
            shutil.rmtree(home / folder, ignore_errors=True)
        (home / "copy").mkdir()
        os.sync()
        copies.append(measure(["sh", "-c", script, lake.catalog, lake.data, f"{home}/copy"], {})[0])
        backups.append(back_up(lake, home / "repo")[0])
    copy, first = sorted(copies)[ROUNDS // 2], sorted(backups)[ROUNDS // 2]
    again, report = back_up(lake, home / "repo")
    ratio = first.wall_seconds / copy.wall_seconds
    figures = (
        f"{report['objects']} files, {report['bytes'] / 1e6:.0f} MB: {describe(first)},"
        f" {ratio:.2f} times the {copy.wall_seconds:.2f} s of cp; unchanged: {describe(again)}"
    )
    return verdict(name, ratio <= MOST_RATIO and report["objects_copied"] == 0, figures)


def distinct_files(db: DuckDBPyConnection, folder: Path, count: int, size: int) -> None:
    """A backup does not look into files, so these hold random bytes."""
    shapes.two_files(db)
    db.execute(
        "INSERT INTO meta.ducklake_data_file BY NAME SELECT f.* REPLACE (10 + i AS data_file_id,"
        f" 'ducklake-' || md5(i::VARCHAR)::UUID || '.parquet' AS path, {size} AS file_size_bytes)"
        f" FROM meta.ducklake_data_file f, range({count}) r(i) WHERE data_file_id = 0"
    )
    added = db.execute("SELECT path FROM meta.ducklake_data_file WHERE data_file_id >= 10")
    for (name,) in added.fetchall():
        (folder / name).write_bytes(os.urandom(size))


def large(lake: Lake, home: Path) -> bool:
    lake.build(distinct_files, home / "data/main/t", 48, 22_000_000)
    return against_cp("large", lake, home)


def small(lake: Lake, home: Path) -> bool:
    lake.build(distinct_files, home / "data/main/t", 5000, 16_000)
    return against_cp("small", lake, home)


def memory(lake: Lake, home: Path) -> bool:
    lake.build(distinct_files, home / "data/main/t", 200_000, 100)
    first, report = back_up(lake, home / "repo")
    again, _ = back_up(lake, home / "repo")
    prune, _ = measure([DREDGE, "backups", "--repo", f"{home}/repo", "--keep-last", "1"], {})
    held = max(cost.peak_megabytes for cost in (first, again, prune)) <= MOST_MEGABYTES
    figures = f"{describe(first)}; unchanged: {describe(again)}; pruning: {describe(prune)}"
    return verdict("memory", held, f"{report['objects']} files: {figures}")


CASES: dict[str, Callable[[Lake, Path], bool]] = {"large": large, "small": small, "memory": memory}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    held = []
    for name in names:
        with tempfile.TemporaryDirectory() as home:
            held.append(CASES[name](Lake(f"{home}/catalog.ducklake", f"{home}/data/"), Path(home)))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
