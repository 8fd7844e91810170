"""dredge rollback to a snapshot that only the backups have."""

import hashlib
from pathlib import Path

import faults
import pytest
from lake import KEEP_NOTHING, dredge, one
from test_rollback import (
    BAD_WRITES,
    TABLE,
    assert_bounds_hold,
    assert_life_goes_on,
    changes_in,
    command,
    rollback,
    table_at,
)

pytestmark = pytest.mark.sqlite


def rows_now(lake):
    head = lake.head()
    with lake.open() as db:
        return table_at(db, head)


def lose(lake, repo, *statements, table=TABLE, **how):
    """Make the table, spoil it, and expire it. Return the good snapshot and its rows."""
    lake.sql(*table)
    good, wanted = lake.head(), rows_now(lake)
    lake.sql(*statements)
    lake.run("backup", "--repo", repo, **how)
    lake.run("maintain", *KEEP_NOTHING)
    assert good not in lake.snapshots()
    return good, wanted


def refusal(lake, snapshot, *args, expect=1):
    before = lake.state()
    message = rollback(lake, snapshot, *args, expect=expect)["error"]["message"]
    assert lake.state() == before
    return message


def stored(repo, file):
    digest = hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return next(path for path in Path(repo).rglob(f"*{digest[4:]}*"))


def test_only_the_rows_that_differ_change(any_lake, repo):
    lake = any_lake
    good, wanted = lose(lake, repo, *BAD_WRITES)
    bad, state = rows_now(lake)[1], lake.state()
    assert "--repo" in refusal(lake, good)
    planned = rollback(lake, good, "--repo", repo, "--dry-run")
    assert lake.state() == state
    done = rollback(lake, good, "--repo", repo)
    assert done["method"] == "in_place" and done["backup"]
    assert done["rows_returned"] == planned["rows_returned"] == 34
    with lake.open() as db:
        assert table_at(db, done["new_snapshot"]) == wanted
        assert changes_in(db, done["new_snapshot"]) == (wanted[1] - bad, bad - wanted[1])
        assert_bounds_hold(db)
    assert rollback(lake, good, "--repo", repo)["method"] == "none"
    assert_life_goes_on(lake)


def test_a_table_and_schema_that_the_lake_has_forgotten(any_lake, repo):
    lake = any_lake
    lake.sql(
        "CREATE SCHEMA s; CREATE TABLE s.t (k INT NOT NULL, p INT DEFAULT 7, l VARCHAR[])",
        "ALTER TABLE s.t SET PARTITIONED BY (bucket(2, p)); ALTER TABLE s.t SET SORTED BY (k)",
        "COMMENT ON TABLE s.t IS 'it''s kept'",
        "INSERT INTO s.t SELECT k, k % 3, ['x'] FROM range(60) r(k)",
        "INSERT INTO s.t (k) VALUES (99); DELETE FROM s.t WHERE k = 5",
    )
    query = "SELECT rowid, * FROM s.t WHERE p IN (1, 7) ORDER BY k"
    good, wanted = lake.head(), lake.sql(query)
    lake.sql("DROP SCHEMA s CASCADE")
    lake.run("maintain", *KEEP_NOTHING, "--repo", repo)  # which stores the repository
    assert lake.value("SELECT count(*) FROM meta.ducklake_table") == 0
    assert rollback(lake, good, table="s.t")["method"] == "recreate"
    assert lake.sql(query) == wanted
    assert lake.value("SELECT max(comment) FROM duckdb_tables()") == "it's kept"
    assert rollback(lake, good, table="s.t")["method"] == "none"
    with pytest.raises(Exception, match="NOT NULL"):
        lake.sql("INSERT INTO s.t (k) VALUES (NULL)")
    assert lake.report("check", "--deep")["findings"] == []


@pytest.mark.occasional(2)
@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("statement", "method"),
    [
        ("ALTER TABLE t RENAME TO u", "in_place"),
        ("ALTER TABLE t DROP s", "recreate"),
        ("DELETE FROM t WHERE k > 90; ALTER TABLE t SET PARTITIONED BY (bucket(2, k))", "recreate"),
        ("CREATE OR REPLACE TABLE t AS SELECT 1 AS x", "recreate"),
    ],
)
def test_later_definitions(lake, repo, statement, method):
    good, wanted = lose(lake, repo, statement)
    assert rollback(lake, good, "--repo", repo)["method"] == method
    assert rows_now(lake) == wanted


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "later",
    ["UPDATE t SET p = 9", "DELETE FROM t WHERE k >= 99", "CREATE OR REPLACE TABLE t AS FROM t"],
)
def test_erased_rows_stay_out(lake, repo, later):
    good, _ = lose(lake, repo, later)
    erase = ("erase", "--table", "t", "--where", "k IN (99, 101)", "--no-writers")
    if later.startswith("CREATE"):  # its rows have ids of their own
        lake.run(*erase)
        assert "dredge erase" in refusal(lake, good, "--repo", repo)
    if later.startswith("UPDATE"):
        lake.run(*erase)
    else:
        lake.run(*erase, "--repo", repo, expect=3)
    rollback(lake, good, "--repo", repo)
    assert lake.sql("SELECT k, p FROM t ORDER BY k") == [(k, k % 3) for k in (*range(99), 100)]
    bounds = "SELECT min_value, max_value FROM meta.ducklake_table_column_stats"
    assert not {"101", "s99", "inlined"} & {value for row in lake.sql(bounds) for value in row}


@pytest.mark.occasional(4)
def test_erased_rows_of_a_forgotten_table_stay_out(lake, repo):
    good, _ = lose(lake, repo, "DROP TABLE t")
    lake.run("erase", "--table", "t", "--where", "k = 7", "--repo", repo, expect=3)
    rollback(lake, good, "--repo", repo)
    assert lake.sql("SELECT count(*), count(*) FILTER (k = 7) FROM t") == [(101, 0)]


@pytest.mark.occasional(6)
def test_an_erased_row_whose_id_is_shared(lake, repo):
    table = (*TABLE, "BEGIN", "INSERT INTO t SELECT k, 0, '' FROM range(300, 340) r(k)")
    table += ("UPDATE t SET s = 'twice' WHERE k >= 300", "COMMIT")
    good, _ = lose(lake, repo, "DELETE FROM t WHERE k = 1", table=table)
    lake.run("erase", "--table", "t", "--where", "k = 310", "--no-writers")
    assert "several rows" in refusal(lake, good, "--repo", repo)


@pytest.mark.occasional(4)
def test_released_files_come_from_a_backup_that_has_them(lake, repo):
    lake.sql("CREATE TABLE other (k INT)", *TABLE)
    good, wanted = lake.head(), rows_now(lake)
    lake.sql("DELETE FROM t", "INSERT INTO other VALUES (1)")
    whole = lake.report("backup", "--repo", repo)["id"]
    lake.run("maintain", *KEEP_NOTHING, "--table", "t")
    assert good in lake.snapshots() and "released" in refusal(lake, good)
    lake.run("backup", "--repo", f"{repo}-late")
    assert "no earlier one" in refusal(lake, good, "--repo", f"{repo}-late")
    lake.run("backup", "--repo", repo)
    assert rollback(lake, good, "--repo", repo)["backup"] == whole
    assert rows_now(lake) == wanted


@pytest.mark.occasional(4)
def test_a_time(lake, repo):
    lake.sql(*TABLE)
    good, wanted = lake.head(), rows_now(lake)
    lake.run("backup", "--repo", repo)
    between = lake.value("SELECT now()::VARCHAR")
    lake.sql(*BAD_WRITES)
    times = dict(lake.sql("SELECT snapshot_id, snapshot_time::VARCHAR FROM lake.snapshots()"))
    lake.run("maintain", *KEEP_NOTHING)
    at = ("rollback", "--table", "t", "--repo", repo, "--at")
    for time, message in ((between, "may have expired"), ("2001-01-01", "as old as")):
        assert message in lake.run(*at, time, expect=1).stderr
    assert "in no backup" in refusal(lake, good + 1, "--repo", repo)
    assert lake.report(*at, times[good - 1], "--dry-run")["snapshot"] == good - 1
    assert lake.report(*at, times[good])["snapshot"] == good
    assert rows_now(lake) == wanted


@pytest.mark.occasional(4)
def test_it_reads_only_what_it_needs_and_verifies_that(lake, repo):
    lake.sql("CREATE TABLE other AS FROM range(50)", "CREATE TABLE t AS FROM range(50)")
    unneeded = list(Path(lake.data).rglob("*.parquet"))
    lake.sql("INSERT INTO t FROM range(50, 90)")
    (needed,) = set(Path(lake.data).rglob("*.parquet")) - set(unneeded)
    good = lake.head()
    lake.sql("DELETE FROM t WHERE range >= 50")
    lake.run("backup", "--repo", repo)
    copy = stored(repo, needed)
    for spare in {stored(repo, file) for file in unneeded}:
        spare.unlink()
    lake.run("maintain", *KEEP_NOTHING)
    sound = copy.read_bytes()
    copy.chmod(0o600)
    copy.write_bytes(sound[:40] + bytes([sound[40] ^ 1]) + sound[41:])
    assert "altered" in refusal(lake, good, "--repo", repo)
    copy.write_bytes(sound)
    assert rollback(lake, good, "--repo", repo)["rows_returned"] == 40


@pytest.mark.occasional(6)
def test_other_lakes_and_other_histories(lake, new_lake, repo):
    good, wanted = lose(lake, repo, *BAD_WRITES)
    stranger = new_lake("sqlite", "stranger")
    lose(stranger, f"{repo}-other", *BAD_WRITES)
    assert "another lake" in refusal(stranger, good, "--repo", repo, expect=2)
    fork, moved = new_lake("sqlite", "fork"), new_lake("sqlite", "moved")
    restore = ("restore", "--repo", repo, "--to")
    dredge(*restore, fork.address, "--data-path", fork.data, "--snapshot", good - 1)
    fork.sql("DELETE FROM t WHERE k = 1", *BAD_WRITES * 2)
    fork.run("queue", "--release")
    fork.run("maintain", *KEEP_NOTHING)
    assert "another history" in refusal(fork, good, "--repo", repo)
    dredge(*restore, moved.address, "--data-path", moved.data)
    moved.sql(f"CALL ducklake_expire_snapshots('lake', versions => [{good}])", "DROP TABLE t")
    files = lake.files()
    rollback(moved, good, "--repo", repo)
    assert (rows_now(moved), lake.files()) == (wanted, files)


@pytest.mark.occasional(4)
def test_a_later_backup_vouches_for_one_from_before_a_hold(lake, repo):
    lake.sql(*TABLE)
    good, wanted = lake.head(), rows_now(lake)
    lake.sql(*BAD_WRITES)
    lake.run("backup", "--repo", repo)
    for flag in ("--hold", "--release"):
        lake.run("queue", flag)
    lake.sql(f"CALL ducklake_expire_snapshots('lake', versions => [{good}])")
    lake.sql("DELETE FROM t")
    lake.run("maintain", *KEEP_NOTHING, "--repo", repo)
    rollback(lake, good)
    assert rows_now(lake) == wanted


@pytest.mark.occasional(12)
@pytest.mark.parametrize("kind", ("encrypted", "bucket"))
def test_other_kinds_of_lake(kind, lake, repo, request):
    env = {"DREDGE_PASSPHRASE": "correct horse battery"}
    if kind == "encrypted":
        lake.options, lake.secret = ", ENCRYPTED", "SELECT 'httpfs brings the cipher'"
    else:
        lake = request.getfixturevalue("bucket")[0]
        repo = lake.data.replace("/lake/", "/repo/")
    good, wanted = lose(lake, repo, *BAD_WRITES, env=env)
    if kind == "encrypted":
        assert "passphrase" in refusal(lake, good, "--repo", repo, expect=2).lower()
    for statement in ("SELECT 1", "DROP TABLE t"):
        lake.sql(statement)
        rollback(lake, good, "--repo", repo, env=env)
        assert rows_now(lake) == wanted


@pytest.mark.occasional(4)
def test_every_fault_leaves_the_table_before_or_after(lake, repo, tmp_path):
    good, wanted = lose(lake, repo, *BAD_WRITES)
    bad = lake.head()
    pristine = faults.Pristine(lake, tmp_path / "pristine")
    args = [*command(lake, good), "--repo", repo]
    for fault in faults.one_of_each(faults.possible_faults(args), ("sql_commit", "store_publish")):
        pristine.restore()
        done = faults.run_with(fault, args)
        assert rollback(lake, good, "--repo", repo)["method"] == "none" or done.returncode, fault
        with lake.open() as db:
            assert one(db, "SELECT max(snapshot_id) FROM lake.snapshots()") == bad + 1, fault
            assert table_at(db, bad + 1) == wanted, fault
