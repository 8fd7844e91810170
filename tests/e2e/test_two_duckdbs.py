"""Which of its two DuckDB libraries dredge takes, and what it leaves in a catalog file."""

import json
import re
import subprocess

import duckdb2
import pytest
import shapes
from duckdb2 import as_duckdb_2_writes_it, storage_version, without_extensions
from formats import as_1_1, to_1_0
from lake import DREDGE, KEEP_HISTORY, Lake, dredge, literal
from oracle import current, unchanged
from restoring import restore

TRACE = {"LD_DEBUG": "files"}


def libraries(done):
    return set(re.findall(r"file=libduckdb-(\S+)\.so", done.stderr))


def fill(lake):
    lake.build(shapes.stream, 3)
    lake.sql("INSERT INTO events (id) VALUES (-1)", "DELETE FROM events WHERE id = 3")


@pytest.mark.occasional(2)
def test_every_command_works_on_a_file_of_duckdb_2(lake, new_lake, repo, tmp_path):
    fill(lake)
    copy, head = new_lake("duckdb", "copy"), lake.head()
    lake.sql("DELETE FROM events WHERE id < 300")
    with lake.open() as db:
        wanted = db.execute(f"FROM events AT (VERSION => {head}) ORDER BY id").fetchall()
    with as_duckdb_2_writes_it(lake):
        before = lake.file.read_bytes()
        for command in (["maintain", "--dry-run"], ["status"], ["doctor"], ["queue"]):
            lake.run(*command)
        refusal = lake.run("status", "--duckdb", "1.5", expect=2).stderr
        assert "storage format of DuckDB 2.0" in refusal
        assert lake.file.read_bytes() == before

        lake.run("pin", "kept")
        lake.run("rollback", "--table", "events", "--snapshot", head)
        tasks = lake.run("plan").stdout
        assert tasks
        results = subprocess.check_output([DREDGE, "work", "--duckdb=2.0"], input=tasks.encode())
        (tmp_path / "results").write_bytes(results)
        lake.run("commit", tmp_path / "results")
        assert libraries(lake.run("maintain", *KEEP_HISTORY, "--repo", repo, env=TRACE)) == {"2.0"}
        lake.run("check", "--deep")
        lake.run("backup", "--repo", repo)
        dredge("drill", "--repo", repo)
        restore(repo, copy)
    assert lake.sql("FROM events ORDER BY id") == wanted
    assert storage_version(copy.file) == "v2.0.0"
    duckdb2.rewrite(copy.file, "v1.5.0")
    to_1_0(copy)
    assert current(copy) == current(lake)


@pytest.mark.parametrize("storage", ["v1.0.0", "v1.5.0"])
@pytest.mark.sampled(2)
def test_duckdb_2_raises_no_storage_version(lake, new_lake, repo, storage):
    fill(lake)
    duckdb2.rewrite(lake.file, storage)
    copy = new_lake("duckdb", "copy")
    assert libraries(lake.run("status", env=TRACE)) == {"1.5"}
    with unchanged(lake, most=2):
        done = lake.run("maintain", "--duckdb", "2.0", *KEEP_HISTORY, env=TRACE)
    assert libraries(done) == {"2.0"}
    assert lake.live_files() == 1
    lake.run("backup", "--repo", repo, "--duckdb", "2.0")
    dredge("drill", "--repo", repo, "--duckdb", "1.5")
    restore(repo, copy, "--duckdb", "2.0")
    assert storage_version(lake.file) == storage_version(copy.file) == storage
    assert current(copy) == current(lake)


def test_a_file_that_duckdb_2_raised_in_place(lake):
    lake.build(shapes.two_files)
    attach = f"ATTACH {literal(lake.file)} AS file (STORAGE_VERSION 'v2.0.0')"
    duckdb2.sql(attach, "CREATE TABLE file.note AS SELECT 1 AS n", "CHECKPOINT file")
    assert libraries(lake.run("maintain", env=TRACE)) == {"2.0"}
    duckdb2.rewrite(lake.file, "v1.5.0")
    assert lake.live_files() == 1


def test_what_needs_an_extension_says_for_which_duckdb(tmp_path):
    options = {"options": ", ENCRYPTED", "secret": "SELECT 'httpfs brings the cipher'"}
    lake = Lake(f"{tmp_path}/secret.ducklake", f"{tmp_path}/secret/", **options)
    lake.build(shapes.two_files)
    env, files = without_extensions(tmp_path), lake.files()
    with unchanged(lake), as_duckdb_2_writes_it(lake):
        refusal = lake.run("maintain", env=env, expect=(1, 3)).stderr
        assert "put httpfs.duckdb_extension for DuckDB v2.0" in refusal
    assert lake.files() == files
    with as_1_1(lake):  # in a file that 1.5 opens, but its extension does not
        refusal = lake.run("maintain", "--engine", "duckdb", env=env, expect=1).stderr
        assert "put ducklake.duckdb_extension for DuckDB v2.0" in refusal
        lake.run("maintain")
    assert lake.live_files() == 1


def test_each_job_takes_the_duckdb_of_its_lake(tmp_path):
    old, new = (Lake(f"{tmp_path}/{name}.ducklake", f"{tmp_path}/{name}/") for name in "ab")
    for lake in (old, new):
        lake.build(shapes.two_files)
    (tmp_path / "step.sql").write_text("FROM t")
    project = """
lakes:
  old: {catalog: a.ducklake}
  new: {catalog: b.ducklake}
  chosen: {catalog: a.ducklake, duckdb: 2.0}
  unknown: {catalog: a.ducklake, duckdb: 1.4}
jobs:
  both: {lake: old, steps: [{job: newer}, {maintain: {}}]}
  newer: {lake: new, steps: [{maintain: {}}]}
  query: {lake: new, steps: [{sql: step.sql}]}
  query_chosen: {lake: chosen, steps: [{sql: step.sql}]}
"""
    (tmp_path / "dredge.yaml").write_text(project)
    refusal = dredge("status", "unknown", cwd=tmp_path, expect=2).stderr
    assert re.search(r"dredge.yaml:6.*does not carry DuckDB \"1.4\"", refusal)
    assert libraries(dredge("status", "chosen", cwd=tmp_path, env=TRACE)) == {"2.0"}
    env = without_extensions(tmp_path)
    with as_duckdb_2_writes_it(new):
        dredge("run", "both", cwd=tmp_path)
        for job in ("query", "query_chosen"):
            failed = dredge("run", job, "--json", cwd=tmp_path, env=env, expect=1)
            assert "put ducklake.duckdb_extension for DuckDB v2.0" in failed.stderr
            assert '"duckdb_version": "v2.0' in json.dumps(json.loads(failed.stdout))
    assert old.live_files() == new.live_files() == 1
