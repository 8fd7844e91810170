"""Runs the contract of the SQL drivers, tests/unit/test_sql.c, on a PostgreSQL server."""

import os
import subprocess
from pathlib import Path

BUILD = Path(__file__).parents[2] / "build" / "sanitized"


def test_postgres_keeps_the_contract(new_database):
    subprocess.run(["cmake", "--build", BUILD, "--target", "test_sql"], check=True)
    target = new_database().removeprefix("postgres:")
    # The driver must override these.
    options = "-c TimeZone=Asia/Kolkata -c DateStyle=German -c standard_conforming_strings=off"
    environment = {**os.environ, "DREDGE_TEST_POSTGRES": target, "PGOPTIONS": options}
    subprocess.run([BUILD / "test_sql", "postgres"], env=environment, check=True, timeout=300)
