"""Catalog files as DuckDB 2.0 writes them. It runs in an environment of its own."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from formats import as_1_1
from lake import literal

PYTHON = Path(__file__).parents[2] / ".deps/venv-duckdb2/bin/python"
PROGRAM = """
import duckdb, json, sys
db = duckdb.connect(config={"autoinstall_known_extensions": False})
print(json.dumps([db.execute(statement).fetchall() for statement in sys.argv[1:]][-1]))
"""


def sql(*statements):
    """Return the rows of the last statement."""
    return json.loads(subprocess.check_output([PYTHON, "-c", PROGRAM, *statements]))


def storage_version(path):
    tags = "SELECT tags['storage_version'] FROM duckdb_databases() WHERE database_name = 'file'"
    return sql(f"ATTACH {literal(path)} AS file (READ_ONLY)", tags)[0][0].rstrip("+")


def rewrite(path, storage):
    sql(
        f"ATTACH {literal(path)} AS old",
        f"ATTACH {literal(f'{path}.new')} AS new (STORAGE_VERSION {literal(storage)})",
        "COPY FROM DATABASE old TO new",
    )
    os.replace(f"{path}.new", path)


@contextmanager
def as_duckdb_2_writes_it(lake):
    """Inside the block, the catalog is format 1.1 in a file that only DuckDB 2.0 opens."""
    with as_1_1(lake):
        rewrite(lake.file, "v2.0.0")
        yield
        assert storage_version(lake.file) == "v2.0.0"
        rewrite(lake.file, "v1.5.0")


def without_extensions(folder):
    """Variables under which no extension loads. With no file at all, dredge would download it."""
    for name in ("httpfs", "ducklake"):
        (folder / f"{name}.duckdb_extension").touch()
    return {"DREDGE_EXTENSION_DIR": str(folder)}
