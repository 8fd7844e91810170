"""Catalogs on a Quack server, beside its other clients."""

import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import faults
import pytest
import quack
import services
import shapes
from lake import DREDGE, KEEP_HISTORY, KEEP_NOTHING, dredge, rows
from quack import on_server
from restoring import restore

DIGEST = "SELECT count(*), sum(hash(r, rowid)) FROM {} r"
LIVE_FILES = "SELECT count(*) FROM ducklake_data_file WHERE end_snapshot IS NULL"


@pytest.fixture
def lake(tmp_path):
    with quack.served(tmp_path) as lake:
        yield lake


def keys(lake):
    return sorted(k for (k,) in lake.sql("SELECT k FROM t"))


def test_every_command(lake, new_lake, repo, tmp_path):
    lake.build(shapes.stream, 3)
    lake.sql(
        "INSERT INTO events (id, url) VALUES (-1, 'it''s a ? ' || chr(0))",
        "DELETE FROM events WHERE id = 3",
        "CREATE TABLE odd (k INT, b BLOB, at_ TIMESTAMPTZ, l INT[])",
        r"INSERT INTO odd VALUES (1, '\x00\xFF', '2026-01-01 12:00:00+05', [1, NULL])",
    )
    queries = [DIGEST.format("events"), DIGEST.format("odd"), DIGEST.format("events")]
    queries[2] += " AT (VERSION => 3)"
    ((head,),) = on_server(lake, "SELECT max(snapshot_id) FROM ducklake_snapshot")
    tables = on_server(lake, "SHOW TABLES")
    with lake.open() as client:
        before = [rows(client, query) for query in queries]
        for command in (["maintain", "--dry-run"], ["status"], ["doctor"], ["check", "--deep"]):
            lake.run(*command)
        assert on_server(lake, "SHOW TABLES") == tables
        lake.run("backup", "--repo", repo)
        lake.run("pin", "it's ?", "--snapshot", 3)
        client.execute("DELETE FROM events WHERE id < 300; INSERT INTO events (id) VALUES (-2)")
        lake.run("rollback", "--table", "events", "--snapshot", head)
        tasks = lake.run("plan").stdout.encode()
        (tmp_path / "results").write_bytes(subprocess.check_output([DREDGE, "work"], input=tasks))
        lake.run("commit", tmp_path / "results")
        lake.run("maintain", *KEEP_NOTHING)
        assert [rows(client, query) for query in queries] == before
    assert on_server(
        lake, f"SELECT snapshot_id FROM ducklake_snapshot WHERE {head} >= snapshot_id"
    ) == [(3,)]
    lake.run("check", "--deep")

    copy = new_lake("duckdb", "copy")
    restore(repo, copy)
    assert [copy.sql(query) for query in queries] == before
    assert "dredge_lock" not in copy.state()[0]


def test_a_restore_onto_a_server(lake, new_lake, repo):
    source = new_lake("duckdb", "source")
    source.build(shapes.trickle, 4)
    source.tamper(  # more rows than go into one statement
        "INSERT INTO meta.ducklake_tag SELECT 99, 1, 2, 'key' || i, repeat('''', 100)"
        " FROM range(3000) r(i)"
    )
    source.run("backup", "--repo", repo)
    restore(repo, lake)
    assert lake.sql(DIGEST.format("events")) == source.sql(DIGEST.format("events"))
    tags = "SELECT count(DISTINCT key), min(value) FROM ducklake_tag"
    assert on_server(lake, tags) == [(3000, "'" * 100)]
    assert "exists already" in restore(repo, lake, expect=2).stderr


def test_a_job_writes_and_maintains_and_shows_no_token(lake, tmp_path):
    (tmp_path / "step.sql").write_text(
        "CREATE TABLE t AS FROM range(50) r(k); INSERT INTO t FROM range(50, 100);"
    )
    (tmp_path / "dredge.yaml").write_text(
        f"lakes: {{shop: {{catalog: '{lake.catalog}', data_path: '{lake.data}'}}}}\n"
        "jobs: {load: {lake: shop, steps: [{sql: step.sql}, {maintain: {}}]}}\n"
    )
    dredge("run", "load", cwd=tmp_path, env=lake.env)
    assert (keys(lake), on_server(lake, LIVE_FILES)) == (list(range(100)), [(1,)])

    refusal = lake.run("status", env={"QUACK_TOKEN": "not-the-token"}, expect=1).stderr
    assert "QUACK_TOKEN" in refusal and "not-the-token" not in refusal
    assert "native engine" in lake.run("maintain", "--engine", "duckdb", expect=1).stderr
    refusal = dredge("status", f"{lake.catalog}?token={services.SECRET}", expect=2).stderr
    assert services.SECRET not in refusal


def test_a_delete_just_before_the_commit_is_kept(lake):
    lake.build(shapes.two_files)
    command = ["maintain", lake.address, "--steps", "merge"]
    lake.run("maintain")  # creates dredge's own tables, so that the next commit is the merge
    lake.sql("INSERT INTO t FROM range(100, 200)")

    def overtake():
        lake.sql("DELETE FROM t WHERE k = 7")
        assert "another dredge" in lake.run("maintain", expect=4).stderr

    assert faults.run_pausing(command, overtake, "sql_commit", env=lake.env) == 1
    assert keys(lake) == sorted(set(range(200)) - {7})
    assert on_server(lake, LIVE_FILES) == [(1,)]


def test_a_lease_runs_out_and_its_holder_commits_no_more(lake):
    lake.build(shapes.two_files)
    lease = "UPDATE dredge_lock SET {} WHERE name = 'maintainer'"
    command = ["maintain", lake.address, "--steps", "merge"]

    def take_over():
        on_server(lake, lease.format("holder = 'other', machine = 'elsewhere'"))

    faults.run_pausing(command, take_over, "sql_commit", env=lake.env, expect=(3, 4))
    assert on_server(lake, LIVE_FILES) == [(2,)]
    lake.run("maintain", expect=4)
    on_server(lake, lease.format("expires_at_us = epoch_us(now())"))
    lake.run("maintain")
    assert on_server(lake, LIVE_FILES) == [(1,)]


@pytest.mark.parametrize("mode", ["die", "lose"])
@pytest.mark.sampled(2)
def test_a_death_or_a_lost_reply_blocks_nobody(lake, mode):
    lake.build(shapes.two_files)
    command = ["maintain", lake.address, "--steps", "merge"]
    faults.run_with(faults.Fault("sql_commit", 1, mode), command, lake.env)
    lake.sql("INSERT INTO t FROM range(100, 200)")
    on_server(lake, "CHECKPOINT")  # which an open transaction would prevent
    lake.run("maintain", *KEEP_HISTORY)
    assert (keys(lake), len(lake.files())) == (list(range(200)), 1)


@pytest.mark.occasional(2)
def test_a_lost_request_leaves_no_copy_of_the_catalog_in_use(lake, repo):
    lake.build(shapes.two_files)
    with quack.losing(lake, b"DROP TABLE IF EXISTS temp.") as (behind, lost):
        behind.run("maintain", "--repo", repo, *KEEP_NOTHING, expect=(0, 3))
    assert lost and keys(lake) == list(range(100))


@pytest.mark.occasional(2)
def test_a_busy_writer_loses_nothing(lake, repo):
    lake.build(shapes.two_files)
    stop = threading.Event()
    merges = "FROM ducklake_snapshot_changes WHERE contains(changes_made, 'merge_adjacent')"

    def write():
        rng, model, fresh = random.Random(1), set(range(100)), 100
        with lake.open() as db:
            while not stop.is_set():
                size, low = rng.choice((2, 40)), rng.randrange(fresh)
                if rng.random() < 0.7:
                    db.execute(f"INSERT INTO t FROM range({fresh}, {fresh + size})")
                    model |= set(range(fresh, fresh + size))
                    fresh += size
                    continue
                try:
                    db.execute(f"DELETE FROM t WHERE k >= {low} AND k < {low + size}")
                    model -= set(range(low, low + size))
                except duckdb.Error as error:
                    assert "conflict" in str(error).lower(), error
        return model

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            lake.run("backup", "--repo", repo)
            for _ in range(10):
                lake.run("maintain", expect=(0, 3))
                if on_server(lake, merges) or writer.done():
                    break
        finally:
            stop.set()
    assert keys(lake) == sorted(writer.result())
    assert on_server(lake, merges), "maintenance must make progress too"
    lake.run("check", "--deep")
    dredge("drill", "--repo", repo)


def test_emptied_inlined_tables_are_unlisted_and_dropped(lake):
    lake.sql("CREATE TABLE t (k INT)", "INSERT INTO t VALUES (1)", "ALTER TABLE t ADD COLUMN c INT")
    assert "readers now skip: 1" in lake.run("maintain").stderr
    on_server(lake, "UPDATE dredge_unlisted SET unlisted_at_us = 0")
    assert "are dropped: 1" in lake.run("maintain").stderr
    lake.sql("INSERT INTO t (k) VALUES (2)")
    assert keys(lake) == [1, 2]
