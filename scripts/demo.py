"""Have real DuckLake write a messy lake, maintain it with dredge, and show what changed.

Run it as `make demo`. The lake stays in the given folder, to try other commands on.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import shapes
from duckdb import DuckDBPyConnection
from lake import DREDGE, KEEP_NOTHING, Lake, rows
from oracle import content

COMMITS = 600
QUERY = "SELECT kind, count(*), sum(amount) FROM events GROUP BY kind"


class Survey(NamedTuple):
    files: int
    stored_bytes: int
    snapshots: int
    inlined_rows: int
    query_seconds: float
    digests: dict[str, tuple[int, int]]  # by table: its row count, and a hash of rows and row ids


def make_mess(db: DuckDBPyConnection) -> None:
    print(f"  events:  {COMMITS} commits of a tiny file each")
    shapes.append(db, COMMITS, 200)

    print("  signups: 40 commits so small that they sit in the catalog")
    db.execute("CREATE TABLE signups (id INT, name VARCHAR)")
    for user in range(40):
        db.execute("INSERT INTO signups VALUES (?, ?)", [user, f"user {user}"])
    db.execute("DELETE FROM signups WHERE id % 10 = 0")

    print("  visits:  200,000 rows, of which 97% are then deleted")
    db.execute(f"CREATE TABLE visits AS {shapes.events(0, 200_000)}")
    db.execute("DELETE FROM visits WHERE id % 100 < 97")

    print("  report:  replaced 12 times")
    for run in range(12):
        db.execute(f"CREATE OR REPLACE TABLE report AS {shapes.events(run, 20_000)}")


def leave_orphan(lake: Lake) -> None:
    print("  and one orphan, as a writer that crashed would leave it")
    model = lake.files()[0]
    shutil.copy(model, model.with_name("ducklake-00000000-0000-7000-8000-000000000000.parquet"))


def query_seconds(db: DuckDBPyConnection) -> float:
    started = time.perf_counter()
    rows(db, QUERY)
    return time.perf_counter() - started


def survey(lake: Lake) -> Survey:
    snapshots = lake.snapshots()
    with lake.open() as db:
        seconds = min(query_seconds(db) for _ in range(5))
        digests = {table: seen for (_, table), (seen, _) in content(db, snapshots[-1]).items()}
    return Survey(
        len(lake.files()), lake.disk_bytes(), len(snapshots), lake.inlined_rows(), seconds, digests
    )


def column(lake: Survey) -> dict[str, str]:
    return {
        "Files": f"{lake.files:,}",
        "Bytes": f"{lake.stored_bytes:,}",
        "Snapshots": f"{lake.snapshots:,}",
        "Inlined rows": f"{lake.inlined_rows:,}",
        "Query time": f"{lake.query_seconds * 1000:.1f} ms",
    }


def show(before: Survey, after: Survey) -> None:
    print(f"\n{'':14}{'Before':>12}{'After':>12}")
    for (label, old), new in zip(column(before).items(), column(after).values(), strict=True):
        print(f"{label:14}{old:>12}{new:>12}")
    print(f"\nThe query, best of five: {QUERY}")
    print("\nEvery row and row id, hashed by DuckDB's own reader:")
    for table, (count, digest) in before.digests.items():
        verdict = "same" if after.digests.get(table) == (count, digest) else "DIFFERENT"
        print(f"  {table:8}{count:>9,} rows  {digest % 2**64:016x}  {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="new, empty, or left by an earlier demo")
    folder = parser.parse_args().folder.resolve()
    marker = folder / ".dredge-demo"
    if marker.exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        parser.error(f"{folder} holds something other than a demo; name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()

    print(f"\nDuckLake is writing a messy lake in {folder}")
    lake = Lake(f"{folder}/lake.ducklake", f"{folder}/data/")
    lake.build(make_mess)
    leave_orphan(lake)
    before = survey(lake)

    arguments = ["maintain", lake.catalog, *KEEP_NOTHING]
    print(f"\n$ dredge {shlex.join(arguments)}\n", flush=True)
    if code := subprocess.run([DREDGE, *arguments]).returncode:
        sys.exit(f"dredge exited with {code}")

    after = survey(lake)
    show(before, after)
    if after.digests != before.digests:
        sys.exit("The rows changed. That is a fault in dredge; please report it.")
    print("\nThe rows are the same.")


if __name__ == "__main__":
    main()
