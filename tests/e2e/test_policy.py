"""The rules that a lake stores, and the commands that take them from it."""

import fcntl
import json
import shutil
import subprocess

import pytest
import shapes
from lake import DREDGE, KEEP_NOTHING, Lake, dredge

pytestmark = pytest.mark.sqlite
DAY = 86400


def project(home, catalog, **entry):
    home.mkdir(exist_ok=True)
    document = {"lakes": {"shop": {"catalog": catalog, **entry}}}
    (home / "dredge.yaml").write_text(json.dumps(document))
    return home


def stored(lake):
    return {(rule["table"], rule["key"]): rule["value"] for rule in lake.report("policy")["stored"]}


def test_a_project_s_rules_reach_those_without_it(any_lake, tmp_path):
    lake = any_lake
    lake.sql("CREATE TABLE audit (k INT)", "CREATE TABLE report_1 (k INT)")
    tables = {"audit": {"expire_older_than": "365d"}, "report_*": {"expire_older_than": "1d"}}
    respelled = lake.catalog.replace(f"{tmp_path}/catalog", "../catalog") + (
        "" if "catalog." in lake.catalog else " application_name=other"
    )
    home = project(tmp_path / "home", respelled, maintain={"keep_last": 3}, tables=tables)
    before = lake.state()
    assert "would store keep_last=3" in lake.run("maintain", "--dry-run", cwd=home).stderr
    assert lake.state() == before

    lake.run("maintain", "--keep-monthly", 2, cwd=home)
    assert lake.value("SELECT version FROM meta.dredge_format") == 2
    lake.sql("ALTER TABLE audit RENAME TO ledger")
    report = lake.report("maintain", "--keep-last", 1, "--expire-older-than", "2d")
    assert report["settings"]["keep_monthly"] == {"value": 2, "source": "policy"}
    assert report["table_settings"] == [
        {
            "table": "main.ledger",
            "settings": {"expire_older_than": {"value": 365 * DAY, "source": "policy"}},
        }
    ]
    assert "overrides keep_last=3" in str(report["notices"])

    said = dredge("maintain", "shop", cwd=project(home, respelled)).stderr
    assert "removed expire_older_than=1d for report_*" in said and "stays until" in said
    assert stored(lake) == {
        ("audit", "expire_older_than"): "365d",
        (None, "keep_last"): "3",
        (None, "keep_monthly"): "2",
    }


def test_a_bad_rule_changes_nothing_and_an_unknown_one_stops_deletions(lake, repo):
    lake.build(shapes.two_files)
    lake.run("maintain", "--steps", "flush")
    before = lake.state()
    for flags, complaint in (
        (("--set", "keep_lats=1"), "did you mean keep_last?"),
        (("--set", "threads=1"), '"threads" is not a rule'),
        (("--set", "keep_daily"), "keep_daily needs a value"),
        (("--set", "expire_older_than=soon"), "expire_older_than"),
        (("--unset", "repo"), "repo is given twice"),
        (("--unset", "nothing"), '"nothing" is not a rule'),
        (("--table", "t"), "repo is a rule for the whole lake"),
    ):
        assert complaint in lake.run("policy", "--set", f"repo={repo}", *flags, expect=2).stderr
    lake.run("policy", "--table", "tt", "--set", "expire_older_than=1d", expect=2)
    lake.run("policy", "--set", f"repo={lake.data}inside", expect=2)
    assert "hush" not in lake.run("policy", "--set", "repo=s3://k:hush@b/", expect=2).stderr
    assert lake.state() == before and not repo.exists()
    assert lake.sql("FROM duckdb_tables() WHERE table_name = 'dredge_policy'") == []

    lake.run("policy", "--table", "t", "--set", "cleanup_older_than=1m")
    assert "cleanup_older_than for t" in lake.run("maintain", expect=2).stderr
    lake.tamper("UPDATE meta.dredge_policy SET rule_key = 'keep_yearly'")
    snapshots = lake.snapshots()
    assert "keep_yearly" in lake.run("maintain", *KEEP_NOTHING, expect=3).stderr
    assert set(snapshots) <= set(lake.snapshots())
    lake.run("policy", "--table", "t", "--unset", "keep_yearly")
    lake.run("maintain", *KEEP_NOTHING)
    assert len(lake.snapshots()) == 1


@pytest.mark.parametrize("engine", ["native", "duckdb"])
def test_a_size_under_table_is_stored_for_that_table(lake, engine):
    lake.sql("CREATE TABLE a (k INT)", "CREATE TABLE b (k INT)")
    lake.run("maintain", "--engine", engine, "--table", "a", "--target-file-size", "1MB")
    options = "SELECT value, scope, scope_id FROM meta.ducklake_metadata WHERE key LIKE 'target%'"
    assert lake.sql(options) == [("1000000", "table", 1)]


def test_an_adopted_lake_knows_its_repository(lake, repo, tmp_path):
    lake.build(shapes.two_files)
    home = tmp_path / "home"
    done = dredge("init", home, "--lake", lake.address, "--repo", repo, "--name", "shop")
    assert "Dry run on" in done.stderr and lake.live_files() == 2
    assert len(lake.report("backups")["backups"]) == 1
    dredge("run", "nightly", cwd=home)
    assert lake.live_files() == 1
    lake.run("policy", "--set", "keep_last=5")
    assert lake.report("backup")["settings"]["repo"]["source"] == "policy"

    copy = Lake(f"sqlite:{tmp_path}/copy.sqlite", f"{tmp_path}/copy/")
    lake.run("restore", "--to", copy.address, "--data-path", copy.data)
    assert stored(copy) == {(None, "keep_last"): "5"}
    for file in tmp_path.glob("catalog.sqlite*"):
        file.unlink()
    dredge("restore", "shop", "--data-path", lake.data, cwd=home)
    assert stored(lake) == {(None, "keep_last"): "5", (None, "repo"): f"{repo}/"}

    shutil.rmtree(repo)
    lake.run("backup", "--repo", repo, expect=1)
    lake.run("policy", "--set", f"repo={repo}", expect=1)
    assert not repo.exists()
    lake.run("policy", "--unset", "repo")
    lake.run("policy", "--set", f"repo={repo}")
    assert lake.report("backups")["backups"] == []


def test_a_role_that_cannot_store_rules_still_obeys_them(served_lake):
    served_lake.build(shapes.two_files)
    role = served_lake.catalog.rpartition("=")[2]
    served_lake.tamper(
        f"CALL postgres_execute('meta', 'CREATE ROLE {role} LOGIN;"
        " REVOKE CREATE ON SCHEMA public FROM PUBLIC;"
        f" GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}')"
    )
    limited = Lake(served_lake.catalog.replace("user=postgres", f"user={role}"), served_lake.data)
    done = limited.run("maintain", "--steps", "expire", *KEEP_NOTHING, "--keep-last", 2)
    assert "were not stored" in done.stderr and served_lake.snapshots() == [2, 3]


def test_a_run_waits_for_the_lock(lake):
    lake.build(shapes.two_files)
    with open(f"{lake.file}.dredge-lock", "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        lake.run("maintain", "--wait", "1ms", expect=4)
        command = [DREDGE, "maintain", lake.address, "--wait", "10m"]
        waiting = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        said = waiting.stderr.readline()
    waiting.communicate(timeout=600)
    assert "Waiting" in said and waiting.returncode == 0 and lake.live_files() == 1
