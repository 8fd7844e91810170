"""Measure a rollback from the backups of a table of 1,000 files.

Exits 1 if it misses its target. Run it as `make bench-rollback`.
"""

import json
import sys
import tempfile

from erase import FILES, MOST_MEGABYTES, ROWS_A_FILE, people
from lake import DREDGE, KEEP_NOTHING, Lake
from scale import describe, verdict
from speed import measure

MISTAKES = {
    "1% of the rows were deleted": (f"DELETE FROM people WHERE part < {FILES // 100}", 100),
    "the table was dropped": ("DROP TABLE people", 1),
}


def main() -> int:
    held = []
    with tempfile.TemporaryDirectory() as home:
        lake = Lake(f"{home}/catalog.ducklake", f"{home}/data/")
        lake.build(people)
        command = [DREDGE, "rollback", lake.address, "--table", "people", "--json"]
        command += ["--snapshot", str(lake.head())]
        for name, (statement, share) in MISTAKES.items():
            lake.sql(statement)
            lake.run("maintain", *KEEP_NOTHING, "--repo", f"{home}/repo")
            cost, output = measure(command, lake.env)
            returned = json.loads(output)["rows_returned"]
            fine = (
                returned == FILES * ROWS_A_FILE // share and cost.peak_megabytes <= MOST_MEGABYTES
            )
            held.append(verdict(name, fine, f"{returned} rows returned, {describe(cost)}"))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
