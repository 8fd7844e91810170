"""A Quack server on loopback, and lakes whose catalog it holds."""

import os
import sys
from contextlib import contextmanager

import duckdb
from lake import Lake, literal, load, rows
from services import HOST, SECRET, free_port, listening

SERVER = """
import duckdb, lake, signal, sys
db = duckdb.connect(sys.argv[1], config={"storage_compatibility_version": "latest"})
for name in ("httpfs", "quack", "ducklake"):
    lake.load(db, name)
db.execute(f"CALL quack_serve('{sys.argv[2]}', token => '{sys.argv[3]}')")
signal.pause()
"""


@contextmanager
def served(folder):
    """Yield a lake, which its first attach creates."""
    with duckdb.connect() as db:
        load(db, "quack")  # installs it where dredge finds it too
    port = free_port()
    catalog = f"quack:{HOST}:{port}"
    command = [sys.executable, "-c", SERVER, folder / "served.duckdb", catalog, SECRET]
    with listening(command, port, cwd=os.path.dirname(__file__)):
        secret = f"LOAD quack; CREATE SECRET (TYPE quack, TOKEN '{SECRET}')"
        yield Lake(catalog, f"{folder}/data/", "", secret, {"QUACK_TOKEN": SECRET})


def on_server(lake, statement):
    with duckdb.connect() as db:
        load(db, "httpfs")
        db.execute(lake.secret)
        return rows(db, f"CALL quack_query({literal(lake.catalog)}, {literal(statement)})")
