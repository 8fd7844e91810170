"""dredge log, judged by DuckLake's time travel; and the command that check prints."""

import json
import os
import random
import subprocess
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import faults
import pytest
from formats import as_1_1
from lake import DREDGE, KEEP_HISTORY, Lake, dredge, rows

pytestmark = pytest.mark.sqlite

TABLE = "CREATE TABLE t AS SELECT range AS k, 0 AS v FROM range(100)"
WRITES = (
    TABLE,
    "INSERT INTO t VALUES (100, 0), (101, 0)",
    "UPDATE t SET v = 1 WHERE k < 50",
    "DELETE FROM t WHERE k = 99",
    "UPDATE t SET v = 2 WHERE k IN (3, 100)",
    "DELETE FROM t WHERE k BETWEEN 40 AND 69",
    "BEGIN",
    "INSERT INTO t SELECT range, 0 FROM range(200, 230)",
    "DELETE FROM t WHERE k IN (101, 200, 201)",
    "UPDATE t SET v = 3 WHERE k BETWEEN 70 AND 89",
    "COMMIT",
)
WRITTEN = {
    7: ("write", 28, 1, 20),
    6: ("delete", 0, 30, 0),
    5: ("update", 0, 0, 2),
    4: ("delete", 0, 1, 0),
    3: ("update", 0, 0, 50),
    2: ("insert", 2, 0, 0),
    1: ("create", 100, 0, 0),
}


def log(lake, *flags):
    return lake.report("log", *flags)["snapshots"]


def counts(change):
    return change["kind"], change["rows_inserted"], change["rows_deleted"], change["rows_updated"]


def changes(lake, *flags):
    """Those of table t, by snapshot, without maintenance."""
    listed = log(lake, "--table", "t", *flags)
    return {s["id"]: counts(s["changes"][0]) for s in listed if not s["maintenance"]}


def test_counts_stay_the_same_through_maintenance(any_lake):
    any_lake.sql(*WRITES)
    assert changes(any_lake) == WRITTEN
    any_lake.run("maintain", *KEEP_HISTORY)
    assert changes(any_lake) == WRITTEN
    newest = log(any_lake)[0]
    assert newest["id"] > 7 and newest["by_dredge"] and newest["maintenance"]


@pytest.mark.sampled(4)
@pytest.mark.parametrize("kind", ["encrypted", "1.1", "vectors", "stock"])
def test_counts_in_other_lakes(lake, kind):
    lake.options = ", ENCRYPTED" * (kind == "encrypted")
    if kind == "vectors":
        lake.sql("CALL lake.set_option('write_deletion_vectors', true)")
    last = 5 if kind == "vectors" else 7  # DuckLake 1.5 redates a vector that it adds to
    lake.sql(*WRITES[: 5 if kind == "vectors" else None])
    if kind == "stock":
        calls = ("flush_inlined_data", "merge_adjacent_files", "rewrite_data_files")
        lake.sql(*(f"CALL ducklake_{call}('lake')" for call in calls))
    with as_1_1(lake) if kind == "1.1" else nullcontext():
        assert changes(lake) == {id: row for id, row in WRITTEN.items() if id <= last}
        if kind == "encrypted":
            lake.run("maintain", *KEEP_HISTORY)
            assert changes(lake) == WRITTEN


@pytest.mark.occasional(4)
def test_counts_in_a_bucket(bucket):
    lake = bucket[0]
    lake.sql(*WRITES)
    lake.run("maintain", *KEEP_HISTORY)
    assert changes(lake) == WRITTEN


@pytest.mark.sampled(3)
@pytest.mark.parametrize("seed", range(int(os.environ.get("LOG_SEEDS", 3))))
def test_counts_agree_with_time_travel(lake, seed):
    chance = random.Random(seed)
    lake.sql(TABLE)
    for turn in range(1, 13):
        size, first = chance.choice((1, 4, 40)), chance.randrange(100)
        where = f"WHERE k % 100 BETWEEN {first} AND {first + size - 1}"
        insert = f"INSERT INTO t SELECT {100 * turn} + range, 0 FROM range({size})"
        update, delete = f"UPDATE t SET v = {turn} {where}", f"DELETE FROM t {where}"
        mixed = ("BEGIN", delete, insert, "COMMIT")
        lake.sql(*chance.choice(((insert,), (update,), (update,), (delete,), mixed)))
        if chance.random() < 0.3:
            lake.run("maintain", *KEEP_HISTORY)
    with lake.open() as db:
        states = [{}] + [
            dict(rows(db, f"SELECT k, v FROM t AT (VERSION => {snapshot})"))
            for (snapshot,) in rows(db, "SELECT snapshot_id FROM lake.snapshots() ORDER BY 1")[1:]
        ]
    found = changes(lake)
    for snapshot, (old, new) in enumerate(zip(states, states[1:], strict=False), 1):
        updated = sum(new[k] != old[k] for k in new.keys() & old.keys())
        wanted = len(new.keys() - old.keys()), len(old.keys() - new.keys()), updated
        assert found.get(snapshot, ("", 0, 0, 0))[1:] == wanted, snapshot


@pytest.mark.sampled(2)
@pytest.mark.parametrize("options", ["", ", ENCRYPTED"])
def test_an_update_to_equal_values_is_no_change(lake, options):
    lake.options = options
    lake.sql(
        TABLE,
        "UPDATE t SET v = 0 WHERE k < 50",
        "UPDATE t SET v = k % 2 WHERE k < 60",
        "UPDATE t SET v = 1 WHERE k < 5",
        "UPDATE t SET v = 1 WHERE k < 3",
        "ALTER TABLE t ADD COLUMN w INT DEFAULT 7",
        "UPDATE t SET w = 7 + (k < 10)::INT",
        "ALTER TABLE t DROP COLUMN v",
    )
    for _ in range(2):
        found = changes(lake)
        assert [found[s][1:] for s in (2, 3, 4, 5, 7)] == [(0, 0, n) for n in (0, 30, 3, 0, 10)]
        lake.run("maintain", *KEEP_HISTORY)
    assert "main.t: no rows" in lake.run("log", "--before", 3, "--limit", 1).stdout


def test_names_authors_and_filters(lake):
    lake.sql(
        TABLE,
        "INSERT INTO t VALUES (100, 0)",
        "ALTER TABLE t RENAME TO u",
        "ALTER TABLE u ADD COLUMN w INT",
        'CREATE VIEW "a,""b" AS FROM u',
        'DROP VIEW "a,""b"',
        "BEGIN",
        "DROP TABLE u",
        "CALL lake.set_commit_message('ops', 'tidy' || chr(27) || '[2J')",
        "COMMIT",
        "CREATE TABLE t (k INT)",
    )
    listed = log(lake)
    assert [(c["name"], *counts(c)) for s in listed for c in s["changes"]] == [
        ("main.t", "create", 0, 0, 0),
        ("main.u", "drop", 0, 101, 0),
        ('main.a,"b', "drop", 0, 0, 0),
        ('main.a,"b', "create", 0, 0, 0),
        ("main.u", "alter", 0, 0, 0),
        ("main.u", "rename", 0, 0, 0),
        ("main.t", "insert", 1, 0, 0),
        ("main.t", "create", 100, 0, 0),
        ("main", "create", 0, 0, 0),
    ]
    text = lake.run("log").stdout
    assert f'7  {listed[1]["time"]}  by ops  "tidy\\x1b[2J"' in text
    assert "drop    main.u: 101 rows deleted" in text and "rename  main.t to main.u" in text

    def ids(*flags):
        report = lake.report("log", *flags)
        return [s["id"] for s in report["snapshots"]], report["more"]

    assert ids("--table", "T") == ([8, 7, 4, 3, 2, 1], False)
    assert ids("--table", "main.u", "--limit", 2, "--before", 7) == ([4, 3], True)
    old = "UPDATE meta.ducklake_snapshot SET snapshot_time = '2020-01-01 13:00:00+01'"
    lake.tamper(f"{old} WHERE snapshot_id NOT IN (2, 8)")
    assert ids("--since", "1h") == ids("--since", "2020-01-01T12:01") == ([8, 2], False)
    assert log(lake, "--since", "2020-01-01T12:00")[1]["time"] == "2020-01-01T12:00:00Z"
    assert "neither a time" in lake.run("log", "--since", "soon", expect=2).stderr
    assert lake.report("log", "--table", "nothing", expect=1)["error"]["code"] == "not_found"


def test_a_count_that_cannot_be_known_says_why(lake):
    lake.sql(*WRITES)
    assert changes(lake, "--catalog-only")[3] == ("write", None, None, None)
    lake.sql("CALL ducklake_expire_snapshots('lake', versions => [5])")
    (change,) = log(lake, "--before", 7)[0]["changes"]
    assert counts(change) == ("delete", 0, None, 0) and change["note"] == "snapshot 5 has expired"
    for path in lake.files():
        path.unlink()
    assert changes(lake)[2] == WRITTEN[2]
    assert "? rows updated (a file is released or lost" in lake.run("log").stdout
    lake.tamper("UPDATE meta.ducklake_snapshot_changes SET changes_made = 'what:1'")
    assert log(lake)[0]["unreadable"]


@pytest.mark.occasional(2)
def test_dredges_own_changes_are_told_from_its_maintenance(lake):
    lake.sql(
        "CREATE TABLE t AS SELECT range AS k, current_date - range::INT * 100 AS d FROM range(50)",
        "INSERT INTO t VALUES (50, '2000-01-01')",
        "DELETE FROM t WHERE k < 2",
    )
    lake.run("rollback", "--table", "t", "--snapshot", 2)
    lake.run("policy", "--table", "t", "--set", "row_ttl=3950d on d")
    lake.run("maintain", *KEEP_HISTORY)
    found = changes(lake)
    assert found[4] == ("insert", 2, 0, 0)
    aged = [found[snapshot] for snapshot in found if snapshot > 4]
    assert {kind for kind, *_ in aged} == {"age"} and sum(c[2] for c in aged) == 11
    lake.run("erase", "--table", "t", "--where", "k = 7", "--no-writers")
    listed = log(lake, "--table", "t")
    assert counts(listed[0]["changes"][0]) == ("erase", 0, None, 0)
    (created,) = listed[-1]["changes"]
    assert created["rows_inserted"] == 49 and "erased" in created["note"]


@pytest.mark.occasional(3)
def test_a_fault_gives_an_error_or_an_unknown_count_and_never_a_wrong_one(lake):
    lake.sql(*WRITES)
    before, command = lake.state(), ("log", lake.address, "--table", "t", "--json")
    possible = [fault for fault in faults.possible_faults(command) if fault.mode == "fail"]
    outcomes = Counter()
    for fault in faults.thinned(possible, 2):
        report = json.loads(faults.run_with(fault, command).stdout)
        outcomes[report["status"]] += 1
        for snapshot in report.get("snapshots", []):
            (change,) = snapshot["changes"]
            assert counts(change) == WRITTEN[snapshot["id"]] or None in counts(change), fault
    assert len(outcomes) == 2 and lake.state() == before


def run_as_printed(checked, tmp_path, **env):
    (line,) = (line for line in checked.stdout.splitlines() if "--missing-objects" in line)
    env = {**os.environ, **env, "PATH": f"{Path(DREDGE).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", line], check=True, env=env, cwd=tmp_path)


def test_check_prints_a_command_that_mends_the_lake(tmp_path):
    home, repo = tmp_path / "it's a $lake", tmp_path / "back\tups; *"
    home.mkdir()
    lake = Lake(f"sqlite:{home}/catalog.sqlite", f"{home}/data/")
    lake.sql(TABLE, "DELETE FROM t WHERE k < 20")
    lake.run("backup", "--repo", repo)
    assert lake.report("check", "--repo", repo)["restore_command"] is None
    held = lake.files()
    lake.sql("INSERT INTO t SELECT range, 1 FROM range(50)")
    (newer,) = set(lake.files()) - set(held)
    newer.rename(tmp_path / "aside")
    report = lake.report("check", "--repo", repo, expect=3)
    assert (report["restore_command"], report["files_in_backups"]) == (None, 0)
    (tmp_path / "aside").rename(newer)
    held[0].unlink()
    held[1].write_bytes(b"cut")
    assert "cannot tell" in lake.run("check", "--repo", tmp_path / "none", expect=3).stderr
    lake.run("policy", "--set", f"repo={repo}")
    checked = lake.run("check", expect=3)
    assert "hold 2 of 2" in checked.stdout
    run_as_printed(checked, tmp_path)
    (deletes,) = (path for path in held if "delete" in path.name)
    deletes.write_bytes(bytes(deletes.stat().st_size))
    run_as_printed(lake.run("check", "--deep", expect=3), tmp_path)
    lake.run("check", "--deep")


@pytest.mark.occasional(2)
def test_the_command_holds_no_password(served_lake, repo, tmp_path):
    served_lake.sql(TABLE)
    served_lake.run("backup", "--repo", repo)
    address = f"{served_lake.address} password=hunter2 application_name='a b'"
    project = tmp_path / "other.yaml"
    project.write_text(json.dumps({"lakes": {"shop": {"catalog": address, "repo": str(repo)}}}))
    for arguments, env in (
        ((address, "--repo", repo), {}),
        (("--repo", repo), {"DUCKLAKE_DATABASE": address}),
        (("shop", "--project", project), {}),
    ):
        served_lake.files()[0].unlink()
        checked = dredge("check", *arguments, env=env, expect=3)
        assert "hunter2" not in checked.stdout + checked.stderr
        assert ("PGPASSWORD" in checked.stdout) == (address in arguments)
        run_as_printed(checked, tmp_path, **env)
        served_lake.run("check")
