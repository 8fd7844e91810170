"""Measure the erasure of one id from a table of 1,000 files.

Exits 1 if it misses its target. Run it as `make bench-erase`.
"""

import json
import sys
import tempfile

from duckdb import DuckDBPyConnection
from lake import DREDGE, Lake
from scale import describe, verdict
from speed import measure

FILES, ROWS_A_FILE = 1000, 5000
MOST_MEGABYTES = 300
CONDITIONS = {
    "an id that statistics find": "id = 1234567",
    "an id that they do not": "token = md5('7654')",
}


def people(db: DuckDBPyConnection) -> None:
    db.execute("CREATE TABLE people (id BIGINT, part INT, token VARCHAR)")
    db.execute("ALTER TABLE people SET PARTITIONED BY (part)")
    db.execute(
        f"INSERT INTO people SELECT i, i // {ROWS_A_FILE}, md5(i::VARCHAR)"
        f" FROM range({FILES * ROWS_A_FILE}) r(i)"
    )


def erase(lake: Lake, name: str, where: str) -> bool:
    before = set(lake.files())
    command = [DREDGE, "erase", lake.address, "--table", "people", "--where", where, "--json"]
    cost, output = measure(command, lake.env)
    gone = len(before - set(lake.files()))
    held = json.loads(output)["rows"] == gone == 1 and cost.peak_megabytes <= MOST_MEGABYTES
    return verdict(name, held, f"{gone} of {len(before)} files rewritten, {describe(cost)}")


def main() -> int:
    with tempfile.TemporaryDirectory() as home:
        lake = Lake(f"{home}/catalog.ducklake", f"{home}/data/")
        lake.build(people)
        held = [erase(lake, name, where) for name, where in CONDITIONS.items()]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
