"""Catalogs that dredge shares: behind a pool, with other roles, and in SQLite's WAL mode."""

import json
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest
import services
import shapes
from formats import catalog_sql
from lake import DREDGE, KEEP_HISTORY, KEEP_NOTHING, Lake, dredge, one
from oracle import current

SETTINGS = (
    "SELECT string_agg(current_setting(name), ' ') FROM unnest(ARRAY['search_path', 'jit',"
    " 'lock_timeout', 'default_transaction_read_only', 'extra_float_digits']) name"
)
LOCKS = (
    "SELECT objid FROM pg_locks JOIN pg_database d ON d.oid = database"
    " WHERE locktype = 'advisory' AND datname = current_database()"
)


@contextmanager
def pool_of_two(lake):
    """Yield the lake behind a pool that takes turns between two server connections."""
    with services.pgbouncer(lake.catalog) as catalog:
        pooled = Lake(catalog, lake.data)
        with pooled.open() as first, pooled.open() as second:
            for db in (first, second):
                db.execute("BEGIN")
                assert one(db, "SELECT count(*) FROM t")
        yield pooled


def test_behind_a_pool_only_the_named_lake_changes(served_lake, tmp_path, repo):
    named = Lake(served_lake.catalog, f"{tmp_path}/other/", ", METADATA_SCHEMA 'other'")
    copy = Lake(served_lake.catalog, f"{tmp_path}/copy/", ", METADATA_SCHEMA 'copy'")
    for lake in (served_lake, named):
        lake.build(shapes.two_files)
    before, rows = served_lake.state(), current(named)
    with pool_of_two(served_lake) as pooled:
        pristine = catalog_sql(pooled, SETTINGS)
        for command, *flags in (("maintain", "--repo", repo, *KEEP_NOTHING), ("check",)):
            pooled.run(command, "--metadata-schema", "other", *flags)
        pooled.run("backup", "--metadata-schema", "other", "--repo", repo)
        target = ("--to", pooled.address, "--metadata-schema", "copy", "--data-path", copy.data)
        dredge("restore", "--repo", repo, *target)
        assert [catalog_sql(pooled, SETTINGS) for _ in range(3)] == [pristine] * 3
        assert catalog_sql(served_lake, LOCKS) == []
    assert served_lake.state() == before
    assert len(named.files()) == 1
    assert current(named) == current(copy) == rows


def as_role(lake, name, *grants):
    role = f"{name}_{lake.catalog.rpartition('=')[2]}"
    catalog_sql(lake, f"CREATE ROLE {role} LOGIN", *(f"GRANT {g} TO {role}" for g in grants))
    return Lake(lake.catalog.replace("user=postgres", f"user={role}"), lake.data)


@pytest.mark.parametrize("on_schema", ["USAGE", "ALL"])
def test_a_role_that_does_not_own_the_tables(served_lake, repo, on_schema):
    owner = as_role(served_lake, "owner", "ALL ON SCHEMA public")
    owner.build(shapes.two_files)
    owner.sql(
        "INSERT INTO t (k) VALUES (-1)",
        "CREATE TABLE gone AS FROM range(50)",
        "INSERT INTO gone VALUES (1)",
        "DELETE FROM gone WHERE range = 7",
        "DROP TABLE gone",
    )
    rights = "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public"
    keeper = as_role(served_lake, "keeper", f"{on_schema} ON SCHEMA public", rights)
    rows = current(owner)
    keeper.run("maintain", "--repo", repo, *KEEP_NOTHING)
    assert (current(owner), len(owner.files())) == (rows, 1)
    assert owner.value("SELECT count(*) FROM meta.ducklake_table") == 1
    assert keeper.report("check")["findings"] == []
    owner.run("maintain", *KEEP_NOTHING)  # which must read the tables that the keeper made


def test_in_wal_mode_an_open_writer_is_waited_for(tmp_path):
    path = tmp_path / "catalog.sqlite"
    lake = Lake(f"sqlite:{path}", f"{tmp_path}/data/", ", META_JOURNAL_MODE 'WAL'")
    lake.build(shapes.two_files)
    command = [DREDGE, "maintain", lake.address, "--json", *KEEP_HISTORY]
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("BEGIN")
        assert writer.execute("SELECT count(*) FROM ducklake_snapshot").fetchall() == [(4,)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(3)
            writer.execute("UPDATE ducklake_snapshot_changes SET author = 'me'")
            writer.execute("COMMIT")
            assert json.load(run.stdout)["steps"]
    assert (run.returncode, len(lake.files())) == (0, 1)
