"""Measure copies of a lake: the first against `cp -r` and `sync`, an unchanged one, and memory.

Exits 1 if a case misses its target. Run it as `make bench-copy BENCH_ARGS='large small'`.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from backup import MOST_RATIO, ROUNDS, distinct_files
from lake import DREDGE, Lake
from scale import MOST_MEGABYTES, describe, verdict
from speed import Cost, measure

CASES = {"large": (48, 22_000_000), "small": (5000, 16_000), "memory": (50_000, 100)}


def copy(lake: Lake, to: Path) -> tuple[Cost, dict[str, Any]]:
    target = ["--to", f"{to}/copy.ducklake", "--data-path", f"{to}/data"]
    cost, output = measure([DREDGE, "copy", lake.address, *target, "--json"], {})
    return cost, json.loads(output)


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.sync()
    return folder


def against_cp(name: str, lake: Lake, to: Path) -> bool:
    plain, ours = [], []
    cp = ["sh", "-c", 'cp -r "$0" "$1" "$2" && sync', lake.catalog, lake.data]
    for _ in range(ROUNDS):
        plain.append(measure([*cp, str(empty(to))], {})[0])
        ours.append(copy(lake, empty(to))[0])
    base, first = sorted(plain)[ROUNDS // 2], sorted(ours)[ROUNDS // 2]
    again, report = copy(lake, to)
    ratio = first.wall_seconds / base.wall_seconds
    figures = (
        f"{report['objects']} files, {report['bytes'] / 1e6:.0f} MB: {describe(first)},"
        f" {ratio:.2f} times the {base.wall_seconds:.2f} s of cp; unchanged: {describe(again)}"
    )
    return verdict(name, ratio <= MOST_RATIO and report["objects_copied"] == 0, figures)


def memory(name: str, lake: Lake, to: Path) -> bool:
    (first, report), (again, _) = copy(lake, to), copy(lake, to)
    held = max(first.peak_megabytes, again.peak_megabytes) <= MOST_MEGABYTES
    figures = f"{report['objects']} files: {describe(first)}; unchanged: {describe(again)}"
    return verdict(name, held, figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; default: all")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    held = []
    for name in names:
        with tempfile.TemporaryDirectory() as home:
            lake = Lake(f"{home}/catalog.ducklake", f"{home}/data/")
            lake.build(distinct_files, Path(home, "data/main/t"), *CASES[name])
            case = memory if name == "memory" else against_cp
            held.append(case(name, lake, Path(home, "copy")))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
