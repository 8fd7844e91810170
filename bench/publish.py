"""Measure a refresh of a share, after 1% of its table has changed, against a rebuild.

Exits 1 if it misses its targets. Run it as `make bench-publish`, or give it a number of rows.
"""

import json
import sys
import tempfile
from pathlib import Path

from lake import DREDGE, Lake
from scale import describe, verdict
from speed import Cost, measure

ROWS, FILES = 10_000_000, 100
MOST_MEGABYTES, MOST_SHARE = 300, 0.1
SHARES: dict[str, dict[str, object]] = {
    "masked": {"columns": ["id", "amount", "pseudonym(email) AS email"], "where": "kind <> 0"},
    "whole": {"columns": "*"},
}


def insert(first: int, end: int) -> str:
    return (
        "INSERT INTO people SELECT i, hash(i) % 4, hash(i) % 10000 / 100,"
        f" md5(i::VARCHAR)[:12] || '@example.org' FROM range({first}, {end}) r(i)"
    )


def write_project(home: str, source: Lake) -> Path:
    lakes = {name: {"catalog": f"{name}.ducklake", "data_path": f"{name}/"} for name in SHARES}
    shares = {
        name: {"from": "source", "to": name, "key": "${MASK_KEY}", "tables": {"people": table}}
        for name, table in SHARES.items()
    }
    project = Path(home, "dredge.yaml")
    project.write_text(
        json.dumps({"lakes": lakes | {"source": {"catalog": source.address}}, "shares": shares})
    )
    return project


def publish(project: Path, name: str, rebuilds: bool) -> Cost:
    command = [DREDGE, "publish", name, "--project", str(project), "--no-writers", "--json"]
    cost, output = measure(command, {"MASK_KEY": "the key of the benchmark"})
    if json.loads(output)["tables"][0]["rebuilt"] != rebuilds:
        sys.exit(f"{name}: {output.decode()}")
    return cost


def main() -> int:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else ROWS
    step, held = rows // FILES, []
    with tempfile.TemporaryDirectory() as home:
        source = Lake(f"{home}/source.ducklake", f"{home}/source/")
        source.sql(
            "CREATE TABLE people (id BIGINT, kind INT, amount DOUBLE, email VARCHAR)",
            *(insert(first, first + step) for first in range(0, rows, step)),
        )
        project = write_project(home, source)
        rebuilds = {name: publish(project, name, True) for name in SHARES}
        recent = f"id >= {rows - 2 * step}"
        source.sql(
            f"UPDATE people SET amount = amount + 1 WHERE {recent} AND id % 8 = 0",
            f"DELETE FROM people WHERE {recent} AND id % 8 = 1",
            insert(rows, rows + step // 2),
        )
        for name, rebuild in rebuilds.items():
            refresh = publish(project, name, False)
            share = refresh.wall_seconds / rebuild.wall_seconds
            peak = max(rebuild.peak_megabytes, refresh.peak_megabytes)
            digest = "SELECT count(*), sum(hash(id, amount)) FROM people"
            wanted = source.sql(f"{digest} WHERE {SHARES[name].get('where', 'true')}")
            right = Lake(f"{home}/{name}.ducklake", f"{home}/{name}/").sql(digest) == wanted
            figures = f"rebuild {describe(rebuild)}; refresh {describe(refresh)}; {share:.1%}"
            held += [
                verdict(name, right and share < MOST_SHARE and peak <= MOST_MEGABYTES, figures)
            ]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
