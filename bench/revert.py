"""Measure the revert of an update in a table of 10,000,000 rows.

Exits 1 if it misses its target. Run it as `make bench-revert`.
"""

import json
import sys
import tempfile

from lake import DREDGE, Lake
from scale import describe, verdict
from speed import measure

FILES, ROWS_A_FILE = 10, 1_000_000
MOST_MEGABYTES = 300
MISTAKES = {"one row in a hundred": 100, "one row in four": 4}


def revert(lake: Lake, name: str, step: int) -> bool:
    lake.sql(f"UPDATE orders SET note = 'bad' WHERE id % {step} = 0")
    bad = lake.head()
    lake.sql("INSERT INTO orders SELECT -1 - 4 * i, 'later' FROM range(1000) r(i)")
    command = [DREDGE, "revert", lake.address, "--snapshot", str(bad), "--json"]
    cost, output = measure(command, lake.env)
    returned = json.loads(output)["rows_returned"]
    held = returned == FILES * ROWS_A_FILE // step and cost.peak_megabytes <= MOST_MEGABYTES
    return verdict(name, held, f"{returned} rows, {describe(cost)}")


def main() -> int:
    with tempfile.TemporaryDirectory() as home:
        lake = Lake(f"{home}/catalog.ducklake", f"{home}/data/")
        lake.sql("CREATE TABLE orders (id BIGINT, note VARCHAR)")
        for first in range(0, FILES * ROWS_A_FILE, ROWS_A_FILE):
            ids = f"range({first}, {first + ROWS_A_FILE})"
            lake.sql(f"INSERT INTO orders SELECT i, 'note ' || i FROM {ids} r(i)")
        held = [revert(lake, name, step) for name, step in MISTAKES.items()]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
