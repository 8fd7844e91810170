"""Measure ageing out half of 5,000 files, on each catalog. Exits 1 if the target is missed."""

import argparse
import sys

from duckdb import DuckDBPyConnection
from flush import CATALOGS, new_lake
from lake import step
from scale import describe, maintain, verdict

FILES, ROWS_A_FILE = 5000, 100
MOST_SECONDS = 1


def a_file_an_hour(db: DuckDBPyConnection) -> None:
    db.execute("CALL lake.set_option('data_inlining_row_limit', 0)")
    db.execute("CREATE TABLE t (k BIGINT, part INT, ts TIMESTAMPTZ)")
    db.execute("ALTER TABLE t SET PARTITIONED BY (part)")
    db.execute(
        f"INSERT INTO t SELECT i, i // {ROWS_A_FILE}, now() - to_seconds(i * 3600 // {ROWS_A_FILE})"
        f" FROM range({FILES * ROWS_A_FILE}) r(i)"
    )


def age(catalog: str) -> bool:
    with new_lake(catalog) as lake:
        lake.build(a_file_an_hour)
        lake.run("policy", "--table", "t", "--set", f"row_ttl={FILES // 2 * 60 - 20} minutes on ts")
        files = lake.live_files()
        cost, report = maintain(lake, "--steps", "age")
        done = step(report, "age")
        if lake.value("SELECT count(*) FROM t") + done["rows"] != FILES * ROWS_A_FILE:
            sys.exit("the report does not match the table")
    held = cost.wall_seconds < MOST_SECONDS and done["files_read"] == 1
    figures = f"{describe(cost)}; {done['files_ended']} files ended, {done['files_read']} read"
    return verdict(f"{files} files on {catalog}", held, figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", nargs="+", choices=CATALOGS, default=CATALOGS, help="catalogs")
    held = [age(catalog) for catalog in parser.parse_args().on]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
