"""Run dredge and DuckLake's own calls in turn on identical lakes, and compare.

Ratios are medians over the pairs, stock over dredge. It ends with a Markdown table of the medians
and their ranges, for docs/performance.md. Exits 1 if a case misses a target.
Run it as `make bench BENCH_ARGS='--pairs 1 stream'`.
"""

import argparse
import dataclasses
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

import services
import shapes
import stock
from azure.storage.blob import BlobServiceClient
from duckdb import DuckDBPyConnection, connect
from lake import DREDGE, Lake, rows

READ = "SELECT kind, count(*), sum(amount), max(ts) FROM {} GROUP BY 1"
REQUEST_SECONDS = 0.02  # the latency of the bucket case
MOST_SNAPSHOTS = 2000  # more than this afterwards means that expiry did not do its job
MOST_REAL_COMMITS = 10_000  # a longer stream is made of copies
TIMES = "\N{MULTIPLICATION SIGN}"
TABLE_HEAD = (
    "| Case | Lake | Stock | dredge | Wall | CPU | Peak memory, stock and dredge"
    " | Files left | Later scan |",
    "|---|---|--:|--:|--:|--:|--:|--:|--:|",
)

Figures = dict[str, float]


@dataclasses.dataclass(frozen=True)
class Case:
    shape: Callable[..., None]
    size: int  # the shape's `n`
    lake: str  # describes it, given the size
    wall: float = 0  # least stock/dredge ratio of wall time
    cpu: float = 0  # the same for CPU time
    read: float = 0.9  # the same for a scan of the lake afterwards
    megabytes: int = 300  # most peak memory for dredge
    window: str = "0s"
    steps: str = ",".join(stock.CALLS)
    table: str = "events"
    most_pairs: int = 100
    where: Literal["disk", "postgres", "bucket", "azure"] = "disk"


def local_stream(db: DuckDBPyConnection, n: int) -> None:
    if n <= MOST_REAL_COMMITS or n % 10:
        shapes.stream(db, n)
    else:
        shapes.tenfold_stream(db, n // 10)


CASES = {
    "stream": Case(local_stream, 5000, "{:,} files of 200 rows", wall=3, cpu=3, megabytes=150),
    "batch": Case(shapes.batch, 48, "{:,} files of 22 MB", wall=3.5, cpu=9, megabytes=150),
    "partitioned": Case(
        shapes.partitioned, 500, "10 files in each of {:,} buckets", wall=3, cpu=3, megabytes=150
    ),
    "cdc": Case(
        shapes.cdc, 300, "{:,} appends, an update after each tenth", wall=1, read=2.5, megabytes=200
    ),
    "history": Case(
        shapes.history,
        200_000,
        "{:,} old snapshots on PostgreSQL",
        wall=10,
        read=0,
        window="7d",
        steps="expire",
        table="t0",
        most_pairs=1,  # the stock call takes over a minute
        where="postgres",
    ),
    "bucket": Case(
        shapes.stream, 1500, "{:,} files of 200 rows in MinIO", wall=3.5, read=0, where="bucket"
    ),
    "azure": Case(
        shapes.stream, 1500, "{:,} files of 200 rows in Azurite", wall=3, read=0, where="azure"
    ),
}


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


class Subject(NamedTuple):
    lake: Lake
    gateway: services.Gateway | None = None


Results = dict[str, list[Figures]]  # of each side
Runner = Callable[[Lake, Case], Cost]


def measure(command: list[str], env: dict[str, str]) -> tuple[Cost, bytes]:
    """Return what a command cost, and its output. Its log is shown only if it fails."""
    with tempfile.NamedTemporaryFile("r") as usage:
        started = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-o", usage.name, "-f", "%U %S %M", *command],
            env={**os.environ, **env},
            capture_output=True,
        )
        wall = time.perf_counter() - started
        if done.returncode:
            sys.exit(f"{done.stderr.decode()}{command[0]} exited with {done.returncode}")
        user, system, kilobytes = map(float, usage.read().split())
    return Cost(wall, user + system, kilobytes / 1024), done.stdout


def run_stock(lake: Lake, case: Case) -> Cost:
    # DuckDB 1.5 waits for each request in turn, so on a bucket it gets more threads than cores.
    threads = 10 if case.where in ("bucket", "azure") else os.cpu_count()
    arguments = [json.dumps(dataclasses.asdict(lake)), case.window, case.steps, str(threads)]
    cost, output = measure([sys.executable, stock.__file__, *arguments], {})
    return cost._replace(wall_seconds=float(output))


def run_dredge(lake: Lake, case: Case) -> Cost:
    flags = f"--steps {case.steps} --expire-older-than {case.window} --no-writers"
    flags += " --cleanup-older-than 0s --orphan-older-than 0s"
    return measure([DREDGE, "maintain", lake.address, *flags.split()], lake.env)[0]


def digest(lake: Lake, case: Case) -> object:
    return lake.sql(f"SELECT count(*), sum(hash(r)) FROM {case.table} r")


def read_seconds(lake: Lake, case: Case) -> float:
    times = []
    with lake.open() as db:
        for _ in range(9):
            started = time.perf_counter()
            rows(db, READ.format(case.table))
            times.append(time.perf_counter() - started)
    return min(times)


def disk_lakes(case: Case, home: Path) -> Iterator[Subject]:
    """Build the lake once, as `master`, and yield copies at the path that its catalog records."""
    work, master = home / "work", home / "master"
    lake = Lake(f"{work}/catalog.ducklake", f"{work}/data/")
    if not master.exists():
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        lake.build(case.shape, case.size)
        work.rename(master)
    while True:
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(master, work)
        yield Subject(lake)


def postgres_lakes(case: Case, home: Path, stack: ExitStack) -> Iterator[Subject]:
    create = stack.enter_context(services.postgres(durable=True))
    for turn in itertools.count():
        lake = Lake(create(), f"{home}/{turn}/")
        lake.build(case.shape, case.size)
        yield Subject(lake)


def bucket_lakes(case: Case, home: Path, stack: ExitStack) -> Iterator[Subject]:
    port, client = stack.enter_context(services.minio())
    client.create_bucket(Bucket="speed")
    gateway = services.Gateway(port)
    for turn, (local, _) in enumerate(disk_lakes(case, home)):
        for file in local.files():
            key = f"{turn}/{file.relative_to(local.data)}"
            client.put_object(Bucket="speed", Key=key, Body=file.read_bytes())
        lake = Lake(local.catalog, f"s3://speed/{turn}/", **gateway.credentials())
        yield Subject(record_data_path(lake), gateway)


def azure_lakes(case: Case, home: Path, stack: ExitStack) -> Iterator[Subject]:
    port = stack.enter_context(services.azurite())
    account = BlobServiceClient.from_connection_string(services.azure_connection(port))
    container = account.create_container("speed")
    gateway = services.Gateway(port)
    for turn, (local, _) in enumerate(disk_lakes(case, home)):
        for file in local.files():
            container.upload_blob(f"{turn}/{file.relative_to(local.data)}", file.read_bytes())
        credentials = services.azure_credentials(gateway.port)
        lake = Lake(local.catalog, f"az://speed/{turn}/", **credentials)
        yield Subject(record_data_path(lake), gateway)


def record_data_path(lake: Lake) -> Lake:
    with connect(lake.catalog) as db:
        db.execute("UPDATE ducklake_metadata SET value = ? WHERE key = 'data_path'", [lake.data])
    return lake


def lakes(name: str, case: Case, cache: Path | None, stack: ExitStack) -> Iterator[Subject]:
    """Return an endless supply of the same unmaintained lake."""
    if cache and case.where != "postgres":
        home = cache.resolve() / f"{name}-{case.size}"
        home.mkdir(parents=True, exist_ok=True)
    else:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    if case.where == "disk":
        return disk_lakes(case, home)
    served = {"postgres": postgres_lakes, "bucket": bucket_lakes, "azure": azure_lakes}
    return served[case.where](case, home, stack)


def trial(runner: Runner, case: Case, subject: Subject) -> Figures:
    lake, gateway = subject
    before = digest(lake, case)
    os.sync()
    if gateway:
        gateway.delay = REQUEST_SECONDS
    cost = runner(lake, case)
    if gateway:
        gateway.delay = 0
    if digest(lake, case) != before:
        sys.exit(f"{runner.__name__} changed the rows")
    return {
        "wall": cost.wall_seconds,
        "cpu": cost.cpu_seconds,
        "MB": cost.peak_megabytes,
        "read": read_seconds(lake, case),
        "files": lake.live_files(),
        "snapshots": lake.value("SELECT count(*) FROM meta.ducklake_snapshot"),
    }


def median(trials: list[Figures], key: str) -> float:
    return statistics.median(figures[key] for figures in trials)


def ratios(results: Results, key: str) -> list[float]:
    return [a[key] / b[key] for a, b in zip(results["stock"], results["dredge"], strict=True)]


def judge(name: str, case: Case, results: Results) -> bool:
    """Print and return whether the case meets its targets."""
    theirs, ours, held, notes = results["stock"], results["dredge"], True, []
    for key, target in (("wall", case.wall), ("cpu", case.cpu), ("read", case.read)):
        ratio = statistics.median(ratios(results, key))
        held &= ratio >= target
        notes.append(f"{key} {ratio:.2f}x (target {target or 'none'})")
    for key, most in (
        ("MB", case.megabytes),
        ("files", median(theirs, "files") + 1),
        ("snapshots", MOST_SNAPSHOTS),
    ):
        held &= median(ours, key) <= most
        notes.append(f"{median(ours, key):.0f} {key} (most {most:.0f})")
    print(f"{name} {'holds' if held else 'falls short'}: {', '.join(notes)}", flush=True)
    return held


def compare(
    name: str, case: Case, runners: dict[str, Runner], pairs: int, cache: Path | None
) -> Results:
    results: Results = {side: [] for side in runners}
    with ExitStack() as stack:
        fresh = lakes(name, case, cache, stack)
        for _ in range(min(pairs, case.most_pairs)):
            for side, runner in runners.items():
                results[side].append(trial(runner, case, next(fresh)))
    for side, trials in results.items():
        print(name, side, *(f"{key}={median(trials, key):.4g}" for key in trials[0]), flush=True)
    return results


def figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def spread(values: list[float], unit: str) -> str:
    """The median, and the range if there is one."""
    low, high = figure(min(values)), figure(max(values))
    return figure(statistics.median(values)) + unit + (f" ({low} to {high})" if low != high else "")


def table_row(name: str, case: Case, results: Results) -> str:
    sides = results["stock"], results["dredge"]
    cells = (
        f"`{name}`",
        case.lake.format(case.size),
        *(spread([figures["wall"] for figures in trials], " s") for trials in sides),
        spread(ratios(results, "wall"), TIMES),
        spread(ratios(results, "cpu"), TIMES),
        ", ".join(f"{median(trials, 'MB'):,.0f} MB" for trials in sides),
        ", ".join(f"{median(trials, 'files'):,.0f}" for trials in sides),
        spread(ratios(results, "read"), TIMES) if case.read else "",
    )
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument(
        "--scale", type=float, default=1, help="times the size, such as 10; the targets stay"
    )
    parser.add_argument("--pairs", type=int, default=3, help="runs of each side (default: 3)")
    parser.add_argument("--only", choices=("stock", "dredge"), help="run one side; judge nothing")
    parser.add_argument(
        "--cache", type=Path, metavar="FOLDER", help="keep the lakes of files here for next time"
    )
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case is named {min(unknown)}; choose from {', '.join(CASES)}")
    if args.pairs < 1:
        parser.error("--pairs must be 1 or more")
    if args.scale <= 0:
        parser.error("--scale must be above 0")
    runners: dict[str, Runner] = {"stock": run_stock, "dredge": run_dredge}
    if args.only:
        runners = {args.only: runners[args.only]}
    held, table = True, []
    for name in args.cases or CASES:
        case = dataclasses.replace(CASES[name], size=max(round(CASES[name].size * args.scale), 1))
        results = compare(name, case, runners, args.pairs, args.cache)
        if not args.only:
            held &= judge(name, case, results)
            table.append(table_row(name, case, results))
    if table:
        print("", *TABLE_HEAD, *table, sep="\n")
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
