"""Measure what jobs cost: the runner, a notebook step, disk use, an idle server, and the pipeline.

Exits 1 if a case misses its target. Run it as `make bench-jobs BENCH_ARGS='--pairs 3 overhead'`.
The projects are made in TMPDIR.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

from lake import DREDGE, Lake
from scale import describe, verdict
from speed import Cost, measure

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/orders"
MOST_OVERHEAD_SECONDS = 0.5
MOST_NOTEBOOK_RATIO = 1.1
MOST_STORED_RATIO = 1.3
MOST_IDLE_MEGABYTES = 30
IDLE_SECONDS = 3

SQL_STEP = """
CREATE OR REPLACE TABLE t{0} AS SELECT i AS k, hash(i) AS v FROM range(100_000) r(i);
SELECT count(*), max(v) FROM t{0};
"""

NOTEBOOK = """
import marimo

app = marimo.App()


@app.cell
def _():
    import duckdb

    print(duckdb.sql("SELECT i % 10, max(hash(i)) FROM range(50_000_000) r(i) GROUP BY 1"))


if __name__ == "__main__":
    app.run()
"""

COUNTS = """
SELECT (SELECT orders FROM ops.comparison WHERE moment = 'before'),
       (SELECT orders FROM ops.comparison WHERE moment = 'after'),
       (SELECT revenue::VARCHAR FROM ops.comparison WHERE moment = 'before'),
       (SELECT revenue::VARCHAR FROM ops.comparison WHERE moment = 'after'),
       (SELECT count(*) FROM quarantine.events),
       (SELECT count(*) FROM analytics.sessions)
"""
PUBLISHED = {
    "quick": (99_998, 102_499, "37829575.51", "38506549.86", 20, 28_572),
    "large": (49_999_000, 51_249_050, "18914757625.39", "19266352338.98", 10_000, 14_285_715),
}


class Options(NamedTuple):
    pairs: int
    runs: int
    profile: str


def run_job(job: str, *flags: str) -> Cost:
    return measure([DREDGE, "run", job, *flags], {"DREDGE_PYTHON": sys.executable})[0]


def report(*arguments: str) -> Any:
    return json.loads(measure([DREDGE, *arguments, "--json"], {})[1])


def in_turn(pairs: int, *contenders: Callable[[], float]) -> list[float]:
    """Return the median seconds of each, after a round that warms the caches."""
    rounds = [[contender() for contender in contenders] for _ in range(pairs + 1)]
    return [statistics.median(seconds) for seconds in zip(*rounds[1:], strict=True)]


def copy_example() -> None:
    left = shutil.ignore_patterns("lake", "runs", ".venv", "*.parquet", "*.csv", "*.jsonl")
    shutil.copytree(EXAMPLE, ".", ignore=left, dirs_exist_ok=True)


def overhead(options: Options) -> bool:
    """The direct side is one DuckDB in this process, so it does not pay for starting a program."""
    files = [Path(f"{number}.sql") for number in range(9)]
    for file in files:
        file.write_text(SQL_STEP.format(file.stem))
    project = {
        "lakes": {"lake": {"catalog": "sqlite:job.sqlite", "data_path": "job/"}},
        "jobs": {"nine": {"lake": "lake", "steps": [{"sql": file.name} for file in files]}},
    }
    Path("dredge.yaml").write_text(json.dumps(project))

    def directly() -> float:
        started = time.perf_counter()
        with Lake("sqlite:direct.sqlite", "direct/").attach() as db:
            for file in files:
                db.execute(file.read_text()).fetchall()
        return time.perf_counter() - started

    direct, job = in_turn(options.pairs, directly, lambda: run_job("nine").wall_seconds)
    figures = f"nine SQL steps take {job:.2f} s, and {direct:.2f} s directly: {job - direct:+.2f} s"
    return verdict("overhead", job - direct < MOST_OVERHEAD_SECONDS, figures)


def notebook(options: Options) -> bool:
    Path("report.py").write_text(NOTEBOOK)
    Path("dredge.yaml").write_text("jobs: {report: {steps: [notebook: report.py]}}")
    direct, job = in_turn(
        options.pairs,
        lambda: measure([sys.executable, "report.py"], {})[0].wall_seconds,
        lambda: run_job("report").wall_seconds,
    )
    figures = f"{job:.2f} s as a step, {job / direct:.2f} times the {direct:.2f} s of Python alone"
    return verdict("notebook", job / direct <= MOST_NOTEBOOK_RATIO, figures)


def disk(options: Options) -> bool:
    copy_example()
    for _ in range(options.runs):
        run_job("orders", "--param", "profile=quick")
    status = report("status", "lake")
    live, catalog = status["bytes"]["live"], status["catalog_bytes"]
    stored = sum(path.stat().st_size for path in Path("lake").rglob("*") if path.is_file())
    figures = (
        f"after {options.runs} runs the lake takes {stored / 1e6:.1f} MB with its catalog of"
        f" {catalog / 1e6:.1f} MB, {stored / live:.2f} times its {live / 1e6:.1f} MB of live data"
    )
    return verdict("disk", stored / live <= MOST_STORED_RATIO, figures)


def serve(_: Options) -> bool:
    copy_example()
    run_job("orders")
    command = [DREDGE, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        time.sleep(IDLE_SECONDS)
        if server.poll() is not None:
            sys.exit(f"{server.communicate()[0].decode()}serve exited with {server.returncode}")
        usage = Path(f"/proc/{server.pid}/status").read_text()
        server.terminate()
        server.communicate()
    megabytes = int(re.findall(r"VmRSS:\s*(\d+)", usage)[0]) * 1024 / 1e6
    return verdict("serve", megabytes < MOST_IDLE_MEGABYTES, f"{megabytes:.1f} MB resident, idle")


def pipeline(options: Options) -> bool:
    copy_example()
    cost = run_job("orders", "--param", f"profile={options.profile}")
    (run,) = report("runs", "orders")["runs"]
    for step in run["steps"]:
        print(f"  {step['name']:<16}{step['seconds']:8.2f} s")
    (counts,) = Lake("sqlite:lake/catalog.sqlite", f"{os.getcwd()}/lake/data/").sql(COUNTS)
    figures = (
        f"{options.profile}: {describe(cost)}; lake {run['lake_bytes']['after'] / 1e6:.0f} MB; "
        "orders {} then {}, revenue {} then {}, {} events quarantined, {} sessions"
    ).format(*counts)
    published = PUBLISHED.get(options.profile)
    remark = {None: "none are published", counts: "as published"}.get(
        published, f"published: {published}"
    )
    return verdict("pipeline", published in (None, counts), f"{figures} ({remark})")


CASES = {case.__name__: case for case in (overhead, notebook, disk, serve, pipeline)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--pairs", type=int, default=7, help="for overhead and notebook")
    parser.add_argument("--runs", type=int, default=24, help="for disk")
    parser.add_argument(
        "--profile",
        choices=("quick", "small", "medium", "large"),
        default="quick",
        help="for pipeline",
    )
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if min(given.pairs, given.runs) < 1:
        parser.error("--pairs and --runs must be at least 1")
    held = []
    for name in given.cases or CASES:
        with tempfile.TemporaryDirectory() as home, chdir(home):
            held.append(CASES[name](Options(given.pairs, given.runs, given.profile)))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
