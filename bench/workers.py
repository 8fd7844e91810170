"""Measure plan, work and commit on PostgreSQL, and from them how many workers one catalog feeds.

Run it as `make bench-workers`. The lakes are made in TMPDIR. Each figure is of one run, with the
start of the process included, and `work` has one thread.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import services
import shapes
from lake import DREDGE, Lake

PARTITIONS = 200
LARGE_FILES = 4


def timed(*args: str, source: Path | None = None, target: Path) -> float:
    with open(source or "/dev/null") as given, target.open("w") as output:
        started = time.perf_counter()
        subprocess.run([DREDGE, *args, "--quiet"], stdin=given, stdout=output, check=True)
        return time.perf_counter() - started


class Run:
    """One lake, taken through the three commands."""

    def __init__(self, lake: Lake, folder: Path) -> None:
        tasks, results, report = (folder / name for name in ("tasks", "results", "report"))
        self.plan = timed("plan", lake.address, target=tasks)
        self.work = timed("work", "--threads", "1", source=tasks, target=results)
        self.commit = timed("commit", lake.address, str(results), "--json", target=report)
        totals = json.loads(report.read_text())
        self.tasks, self.files = totals["committed"], totals["files_in"]
        self.megabytes = totals["bytes_in"] / 1e6
        if not self.tasks or self.tasks != len(tasks.read_text().splitlines()):
            raise SystemExit(f"not every task was committed: {totals}")

    def show(self, name: str) -> None:
        print(f"{name}: {self.tasks} tasks, {self.files} files, {self.megabytes:.0f} MB")
        for step, seconds in (("plan", self.plan), ("work", self.work), ("commit", self.commit)):
            print(
                f"  {step:7}{seconds:7.2f} s{self.tasks / seconds:9,.1f} tasks/s"
                f"{self.files / seconds:9,.0f} files/s{self.megabytes / seconds:9,.0f} MB/s"
            )
        print(f"  workers kept busy: {self.work / (self.plan + self.commit):.1f}")


def small_files(db: Any) -> None:
    shapes.partitioned(db, PARTITIONS)


def large_files(db: Any) -> None:
    shapes.batch(db, LARGE_FILES)


def large_sorted_files(db: Any) -> None:
    large_files(db)
    db.execute("ALTER TABLE events SET SORTED BY (user_id)")


def main() -> None:
    runs = {}
    cases = {"small files": small_files, "splice": large_files, "re-encode": large_sorted_files}
    with services.postgres(durable=True) as new_database:
        for name, shape in cases.items():
            with tempfile.TemporaryDirectory() as folder:
                lake = Lake(new_database(), f"{folder}/data/")
                lake.build(shape)
                runs[name] = Run(lake, Path(folder))
                runs[name].show(name)

    small = runs.pop("small files")
    catalog_seconds_a_file = (small.plan + small.commit) / small.files
    print("Workers that one catalog feeds with such files, if commit reads no file (--sizes-only):")
    for name, run in runs.items():
        work_seconds_a_file = run.work / run.files
        print(f"  {name:10}{work_seconds_a_file / catalog_seconds_a_file:8,.0f}")


if __name__ == "__main__":
    main()
