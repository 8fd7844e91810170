"""Erasure reaches stray files and backups, obeys the guards, and never shows its condition."""

import json
import os
import time
from pathlib import Path

import formats
import pytest
from erasing import ERASE, GONE, MOVED, holding, others, people
from lake import KEEP_NOTHING, dredge
from repository import assert_whole, manifests
from restoring import lake_in, restore

pytestmark = [pytest.mark.sqlite, pytest.mark.occasional(5)]

EXPIRE = ("--expire-older-than", "0s", "--no-writers")


def places(report):
    return {place["place"] for place in report["remaining"]}


def orphan(lake, name, email, days_old=0):
    path = Path(lake.data, "main/people", f"ducklake-{name}.parquet")
    lake.sql(
        f"COPY (SELECT 1::BIGINT AS id, '{email}' AS email) TO '{path}'"
        " (FIELD_IDS {id: 1, email: 2})"
    )
    os.utime(path, (time.time() - days_old * 86400,) * 2)
    return path


@pytest.mark.duckdb
def test_nothing_is_left_in_the_bytes_of_a_duckdb_catalog(lake, tmp_path):
    people(lake)
    done = lake.run(*ERASE, "-v", "--json")
    assert json.loads(done.stdout)["rows"] == 1
    assert GONE not in done.stdout + done.stderr
    assert holding(lake, tmp_path) == []


def test_a_queued_file_with_another_version_of_the_row_goes(lake, tmp_path):
    lake.sql(
        f"CREATE TABLE people AS SELECT range AS id, if(range = 7, '{MOVED}', 'p') AS email"
        " FROM range(50)",
        f"UPDATE people SET email = if(id = 7, '{GONE}', 'q')",
        "CREATE TABLE other AS FROM range(50)",
        "DROP TABLE other",
    )
    lake.run("maintain", "--steps", "expire", *EXPIRE)
    queued = lake.queued()
    assert lake.report("erase", "--table", "people", "--where", "id < 0")["files_deleted"] == 0
    assert lake.queued() == queued and holding(lake, tmp_path, MOVED)
    lake.run(*ERASE)
    assert holding(lake, tmp_path, MOVED) == holding(lake, tmp_path) == []
    assert lake.queued() == 1, "the other table's file keeps its window"


def test_a_young_orphan_stays_and_is_named_until_no_writer_is_promised(lake, tmp_path):
    people(lake)
    swept = orphan(lake, "swept", GONE, days_old=30)
    lake.run("maintain", "--steps", "orphans")
    assert not swept.exists() and swept.with_suffix(".parquet.swept").exists()
    orphan(lake, "old", GONE, days_old=30)
    young, innocent = orphan(lake, "young", GONE), orphan(lake, "innocent", "p")
    assert places(lake.report(*ERASE, "--dry-run", expect=3)) == {str(young)}
    assert places(lake.report(*ERASE, expect=3)) == {str(young)}
    assert holding(lake, tmp_path) == [young] and innocent.exists()
    lake.run(*ERASE, "--no-writers")
    assert holding(lake, tmp_path) == []


def test_the_folder_of_an_emptied_partition_goes(lake):
    lake.sql(
        "CREATE TABLE people (id INT, name VARCHAR)",
        "ALTER TABLE people SET PARTITIONED BY (name)",
        "INSERT INTO people SELECT range, if(range < 20, 'gone', 'kept') FROM range(40)",
    )
    lake.run("erase", "--table", "people", "--where", "name = 'gone'")
    assert [path.name for path in Path(lake.data, "main/people").iterdir()] == ["name=kept"]


def test_an_added_file_outside_the_data_path_is_named_while_it_exists(lake, tmp_path):
    people(lake)
    added = tmp_path / "added.parquet"
    lake.sql(
        f"COPY (FROM people WHERE id < 20) TO '{added}'",
        f"CALL ducklake_add_data_files('lake', 'people', '{added}')",
    )
    for _ in range(2):
        assert places(lake.report(*ERASE, expect=3)) == {str(added)}
    assert lake.queued() == 0
    added.unlink()
    lake.run(*ERASE)
    assert holding(lake, tmp_path) == []


def test_a_hold_and_a_lost_repository_stop_it_before_any_change(lake, repo):
    people(lake)
    lake.run("policy", "--set", f"repo={repo}")
    repo.rename(repo.with_name("away"))
    before = lake.state()
    assert lake.report(*ERASE, expect=3)["reasons"] == ["no_backup"]
    assert lake.state() == before
    lake.run("queue", "--hold")
    before = lake.state()
    report = lake.report(*ERASE, expect=3)
    assert (report["reasons"], report["rows"]) == (["hold"], 0) and report["remaining"]
    assert lake.state() == before


def test_backups_are_replaced_in_their_order_even_after_the_lake_has_forgotten(
    lake, repo, tmp_path
):
    lake.sql("CREATE TABLE early AS FROM range(20)")
    clean = lake.report("backup", "--repo", repo)["id"]
    lake.sql(
        f"CREATE TABLE people AS SELECT range AS id, if(range = 7, '{MOVED}', 'p') AS email"
        " FROM range(50)"
    )
    unmatched = lake.report("backup", "--repo", repo)["id"]
    lake.sql(f"UPDATE people SET email = '{GONE}' WHERE id = 7")
    orphan(lake, "old", GONE, days_old=30)
    snapshots = lake.snapshots()
    wanted = others(lake, snapshots[2:])
    newest = lake.report("backup", "--repo", repo, "--with-orphans")["id"]
    lake.run("policy", "--set", f"repo={repo}")

    assert places(lake.report(*ERASE, expect=3)) == {unmatched, newest}
    assert len(lake.report(*ERASE, "--backups", "--dry-run")["backups"]) == 2
    assert sorted(path.name for path in (repo / "backups").iterdir()) == [clean, unmatched, newest]
    replaced = {b["id"]: b["new_id"] for b in lake.report(*ERASE, "--backups")["backups"]}
    now = sorted(path.name for path in (repo / "backups").iterdir())
    assert now == [clean, replaced[unmatched], replaced[newest]]
    assert holding(lake, tmp_path) == holding(lake, tmp_path, MOVED) == []
    assert_whole(repo)
    copy = restored(repo, tmp_path)
    assert copy.snapshots() == snapshots
    assert others(copy, snapshots[2:]) == wanted
    copy.run("queue", "--release")
    copy.run("check", "--deep")
    lake.run("maintain", *KEEP_NOTHING)  # the lake has not gone back behind its backups


def test_a_backup_is_searched_by_the_names_of_today(any_lake, repo, tmp_path):
    people(any_lake)
    any_lake.run("maintain", "--repo", repo, *EXPIRE)
    any_lake.sql("ALTER TABLE people RENAME email TO mail", "ALTER TABLE people RENAME TO users")
    report = any_lake.report(
        "erase", "--table", "users", "--where", f"mail = '{GONE}'", "--backups"
    )
    assert report["backups"] and all(backup["failsafe"] for backup in manifests(repo))
    assert holding(any_lake, tmp_path) == []
    copy = restored(repo, tmp_path)
    copy.sql("INSERT INTO people SELECT range, 'new', 0 FROM range(1000, 1020)")
    assert copy.sql("SELECT count(*), count(DISTINCT rowid) FROM people") == [(219, 219)]


def restored(repo, tmp_path, **more):
    home = tmp_path / "restored"
    home.mkdir()
    copy = lake_in(home, **more)
    restore(repo, copy)
    return copy


@pytest.mark.duckdb
def test_the_backup_of_an_encrypted_lake_stays_encrypted(lake, repo, tmp_path):
    lake.options, env = ", ENCRYPTED", {"DREDGE_PASSPHRASE": "correct horse battery"}
    lake.secret = "SELECT 1"  # loads the cipher
    people(lake)
    old = lake.report("backup", "--repo", repo, env=env)["id"]
    assert old in places(lake.report(*ERASE, "--repo", repo, "--backups", expect=3))
    lake.run(*ERASE, "--repo", repo, "--backups", env=env)
    (catalog,) = repo.glob("backups/*/catalog.duckdb")
    assert b"ducklake_snapshot" not in catalog.read_bytes()
    copy = restored(repo, tmp_path, env=env)
    copy.secret = lake.secret
    assert copy.sql("SELECT count(*), count_if(id = 7) FROM people") == [(199, 0)]


def test_a_locked_repository_is_named_and_gets_one_replacement(bucket):
    lake, gateway, _ = bucket
    people(lake)
    repo = lake.data.replace("/lake/", "/repo/")
    old = lake.report("backup", "--repo", repo)["id"]

    def lock(method, path):
        if (method == "DELETE" and "/repo/" in path) or (method == "POST" and "delete" in path):
            return 409, "ObjectLockedByBucketPolicy"
        return None

    gateway.fault = lock
    erase = (*ERASE, "--repo", repo, "--backups")
    for _ in range(2):
        assert old in places(lake.report(*erase, expect=3))
    listing = ("backups", "--repo", repo, "--json")
    assert len(json.loads(dredge(*listing, env=lake.env).stdout)["backups"]) == 2
    gateway.fault = None
    lake.run(*erase)
    (left,) = json.loads(dredge(*listing, env=lake.env).stdout)["backups"]
    assert left["id"] != old and left["complete"]


def test_a_job_keeps_no_record_of_the_condition(lake, tmp_path):
    people(lake)
    home = tmp_path / "project"
    home.mkdir()
    steps = [
        {"erase": {"table": "people", "where": "email = '${WHO}'"}},
        {"erase": {"table": "people", "where": f"email = '{MOVED}'"}},
        {"erase": {"table": "people", "where": f"id = '{MOVED}' AND"}},
    ]
    project = {
        "lakes": {"shop": {"catalog": lake.address}},
        "jobs": {"forget": {"lake": "shop", "steps": steps}},
    }
    (home / "dredge.yaml").write_text(json.dumps(project))
    for flags, rows in ((["--dry-run"], 200), ([], 199)):
        done = dredge("run", "forget", "-v", *flags, cwd=home, env={"WHO": GONE}, expect=1)
        assert "--where" in done.stderr and "zz-" not in done.stdout + done.stderr
        assert lake.value("SELECT count(*) FROM people") == rows
    assert list(home.glob("runs/**/job.yaml"))
    assert holding(lake, tmp_path, "zz-") == [home / "dredge.yaml"]


def test_a_backup_loses_its_copy_of_an_added_file_and_of_a_partition(lake, repo, tmp_path):
    added = tmp_path / "added.parquet"
    lake.sql(
        "CREATE TABLE people (id BIGINT, email VARCHAR)",
        f"COPY (SELECT range AS id, if(range = 7, '{GONE}', 'p') AS email FROM range(20))"
        f" TO '{added}'",
        f"CALL ducklake_add_data_files('lake', 'people', '{added}')",
        "ALTER TABLE people SET PARTITIONED BY (email)",
        f"INSERT INTO people SELECT range, if(range < 40, '{GONE}', 'q') FROM range(20, 60)",
    )
    lake.run("backup", "--repo", repo)
    erase = (*ERASE, "--repo", repo, "--backups")
    assert places(lake.report(*erase, expect=3)) == {str(added)}
    assert holding(lake, tmp_path, "zz-gone") == [added]
    added.unlink()
    assert restored(repo, tmp_path).value("SELECT count(*) FROM people") == 39


def test_a_backup_of_format_1_1_is_replaced(lake, repo, tmp_path):
    people(lake)
    with formats.as_1_1(lake):
        lake.run("backup", "--repo", repo)
        assert len(lake.report(*ERASE, "--repo", repo, "--backups")["backups"]) == 1
    assert holding(lake, tmp_path) == []
    copy = restored(repo, tmp_path)
    formats.to_1_0(copy)
    assert copy.value("SELECT count(*) FROM people") == 199


@pytest.mark.occasional(1)
def test_a_backup_with_the_value_only_as_a_bound_is_replaced(lake, repo, tmp_path):
    lake.sql("CREATE TABLE people AS SELECT range AS id, 'p' AS email FROM range(20)")
    clean = lake.report("backup", "--repo", repo)["id"]
    lake.sql(
        f"INSERT INTO people SELECT range, '{GONE}' FROM range(20, 40)",
        "DELETE FROM people WHERE id >= 20",
    )
    lake.run("maintain", *KEEP_NOTHING)
    stale = lake.report("backup", "--repo", repo)["id"]
    assert {path.parent.name for path in holding(lake, repo)} == {stale}
    assert places(lake.report(*ERASE, "--repo", repo, expect=3)) == {stale}
    lake.run(*ERASE, "--repo", repo, "--backups")
    assert holding(lake, tmp_path) == [] and (repo / "backups" / clean).exists()


@pytest.mark.occasional(1)
@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "afterwards",
    [
        [],
        ["CREATE TABLE people (id BIGINT, email VARCHAR)"],
        ["CREATE TABLE fresh (email VARCHAR)", "ALTER TABLE fresh RENAME TO people"],
    ],
    ids=["dropped", "created", "renamed"],
)
def test_the_files_and_backups_of_an_expired_table_are_reached(lake, repo, tmp_path, afterwards):
    people(lake)
    backup = lake.report("backup", "--repo", repo)["id"]
    orphan(lake, "old", GONE, days_old=30)
    innocent = orphan(lake, "innocent", "p", days_old=30)
    lake.sql("DROP TABLE people", *afterwards, "CREATE TABLE later (i INT)")
    lake.run("maintain", "--steps", "expire", *EXPIRE)
    before = holding(lake, lake.data)
    lake.run("erase", "--table", "peple", "--where", f"email = '{GONE}'", "--repo", repo, expect=2)
    lake.run("erase", "--table", "people", "--where", f"mail = '{GONE}'", expect=2)
    assert len(before) > 1 and holding(lake, lake.data) == before
    assert places(lake.report(*ERASE, "--repo", repo, expect=3)) == {backup}
    lake.run(*ERASE, "--repo", repo, "--backups")
    assert holding(lake, tmp_path) == [] and innocent.exists()


def test_an_expired_table_is_followed_to_its_former_name(lake, repo, tmp_path):
    people(lake)
    lake.run("backup", "--repo", repo)
    lake.sql("ALTER TABLE people RENAME TO users")
    lake.run("backup", "--repo", repo)
    stray = orphan(lake, "old", GONE, days_old=30)
    lake.sql("DROP TABLE users", "CREATE TABLE later (i INT)")
    lake.run("maintain", "--steps", "expire", *EXPIRE)
    erase = ("erase", "--table", "users", *ERASE[3:], "--repo", repo, "--backups")
    assert places(lake.report(*erase, expect=3)) == {str(stray)}
    assert holding(lake, tmp_path) == [stray]
    lake.run(*erase, "--force-orphans")
    assert holding(lake, tmp_path) == []
