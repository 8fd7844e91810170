"""`status` as the one account of a lake: its sums, names, damage, advice and backups."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import shapes
from browser import chromium
from lake import dredge, quoted

STATES = ["live", "history", "queued", "orphaned", "foreign"]


def samples(lake, **options):
    lines = lake.run("status", "--prometheus", **options).stdout.splitlines()
    pairs = [line.rsplit(" ", 1) for line in lines if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs)
    return {name.split("{")[0].removeprefix("dredge_"): float(value) for name, value in pairs}


def build_as_dbt(lake, replaces):
    lake.sql(
        "CREATE TABLE m__dbt_tmp AS FROM range(500)",
        *["ALTER TABLE m RENAME TO m__dbt_backup"] * replaces,
        "ALTER TABLE m__dbt_tmp RENAME TO m",
        "DROP TABLE IF EXISTS m__dbt_backup",
    )


def test_the_rows_add_up_to_what_is_on_disk(lake):
    lake.sql("CREATE TABLE gone AS FROM range(60)", "DROP TABLE gone")
    lake.sql("CALL ducklake_expire_snapshots('lake', versions => [1])")
    for night in range(4):
        build_as_dbt(lake, night > 0)
    lake.sql(
        'CREATE SCHEMA "a.b"',
        "CREATE SCHEMA a",
        'CREATE TABLE "a.b".c AS FROM range(70)',
        'CREATE TABLE a."b.c" AS FROM range(80)',
        "CREATE TABLE old AS FROM range(90)",
        "DROP TABLE old",
    )
    lake.run("maintain", "--steps", "orphans")
    report = lake.report("status")
    tables = {t["label"]: t for t in report["tables"]}
    assert sorted(tables) == ['"a.b".c', 'a."b.c"', "main.m", "main.old"]
    assert (tables["main.m"]["files"]["history"], tables["main.m"]["pattern"]) == (3, "rebuilt")
    assert tables["main.old"]["dropped"] and report["no_table"]["files"]["queued"] == 1
    for unit in ("bytes", "files"):
        rows = [row[unit] for row in [*report["tables"], report["no_table"]]]
        assert {state: sum(row[state] for row in rows) for state in STATES} == report[unit]
    files = [p for p in Path(lake.data).rglob("*") if p.is_file()]
    du = subprocess.run(["du", "-bc", *files], capture_output=True, text=True, check=True)
    assert report["data_path_bytes"] == int(du.stdout.splitlines()[-1].split()[0])
    assert report["total_bytes"] == sum(p.stat().st_size for p in files if p.suffix == ".parquet")
    assert samples(lake)["lake_missing_files"] == 0
    text = lake.run("status").stdout
    assert all(label in text for label in [*tables, "(in no table)"])
    measured, forecast = text.split("\nForecasts\n")
    assert "would free" in forecast and not re.search("would free|will last", measured)


def test_missing_files_are_damage(lake, tmp_path):
    lake.sql(
        "CREATE TABLE big AS FROM range(9000)", *["CREATE OR REPLACE TABLE t AS FROM range(50)"] * 2
    )
    for path in lake.files():
        if path.parent.name == "t":
            path.unlink()
    page = tmp_path / "report.html"
    done = lake.run("status", "--json", "--html", page, expect=3)
    report = json.loads(done.stdout)
    assert (report["reasons"], report["missing_files"]) == (["damage"], 2)
    assert [(t["name"], t["missing_files"]) for t in report["tables"]] == [
        ("main.t", 2),
        ("main.big", 0),
    ]
    assert (
        "lacks 2 files" in page.read_text()
        and "lacks 2 files" in lake.run("status", expect=3).stderr
    )
    assert samples(lake, expect=3)["lake_missing_files"] == 2
    assert lake.report("status", "--no-listing")["missing_files"] is None


@pytest.mark.occasional(4)
def test_a_missing_object_is_damage(bucket, object_store):
    lake, _, keys = bucket
    lake.build(shapes.replaced, 2)
    object_store[1].delete_object(Bucket=lake.data.split("/")[2], Key=min(keys()))
    assert json.loads(lake.run("status", "--json", expect=3).stdout)["missing_files"] == 1


def test_applied_advice_falls_silent(lake, tmp_path):
    odd = quoted('it\'s "$odd", [1]*\n')
    lake.sql(*["CREATE OR REPLACE TABLE r AS FROM range(50)"] * 3)
    lake.tamper(
        "UPDATE meta.ducklake_snapshot SET snapshot_time = now() - to_days((4 - snapshot_id)::INT)"
    )
    lake.sql(
        f"CREATE TABLE {odd} AS SELECT i AS k, 0 AS v FROM range(500) r(i)",
        *[f"UPDATE {odd} SET v = 1 WHERE k % 20 = {i}" for i in range(2)],
    )

    def advice(*flags):
        return {a["setting"]: a for a in lake.report("status", *flags)["advice"]}

    overridden = advice("--cleanup-older-than", "9d")["cleanup_older_than"]
    assert overridden["command"] is None and "--cleanup-older-than" in overridden["decided_by"]
    lake.run("policy", "--table", "r", "--set", "expire_older_than=30d")
    lines = [line.strip() for line in lake.run("status").stdout.splitlines()]
    commands = [line for line in lines if line.startswith("dredge policy")]
    assert commands == [a["command"] for a in advice().values() if a["command"]]
    assert len(commands) == 3
    for command in commands:
        dredge(*shlex.split(command)[1:])
    report = lake.report("status")
    assert [a["setting"] for a in report["advice"]] == ["schedule"]
    rules = {(r["key"], r["table"]): (r["value"], r["source"]) for r in report["policy"]}
    assert rules["expire_older_than", None] == ("7 days", "default")
    assert rules["expire_older_than", "main.r"] == ("30 days", "policy")
    assert rules["cleanup_older_than", None] == ("1 day", "policy")
    assert [c["id"] for c in report["recent_commits"]] == list(range(lake.head(), -1, -1))


def test_the_last_backup_and_drill(lake, tmp_path):
    repo = tmp_path / "repo"
    lake.sql("CREATE TABLE t AS FROM range(50)")
    lake.run("policy", "--set", f"repo={repo}")
    assert not {"lake_backup_age_seconds", "lake_drill_age_seconds"} & set(samples(lake))
    backup = lake.report("backup")["id"]
    dredge("drill", "--repo", repo)
    report, metrics = lake.report("status"), samples(lake)
    assert report["last_backup"]["id"] == report["last_drill"]["backup"] == backup
    assert metrics["lake_backup_age_seconds"] >= metrics["lake_drill_age_seconds"] >= 0
    assert (metrics["lake_drill_passed"], metrics["lake_held"]) == (1, 0)

    next(p for p in (repo / "objects").rglob("*") if p.is_file()).unlink()
    dredge("drill", "--repo", repo, expect=3)
    assert "last drill found damage" in lake.run("status").stdout
    repo.rename(tmp_path / "unmounted")
    report = lake.report("status")
    assert report["last_backup"] is None and "not there" in report["backups_unknown_because"]
    assert not repo.exists()


@pytest.mark.occasional(3)
def test_a_table_is_found_among_150(lake, tmp_path):
    creations = [f"CREATE TABLE t{i} AS FROM range({20 + i * 9})" for i in range(150)]
    lake.sql("BEGIN", *creations, "COMMIT", *["INSERT INTO t7 FROM range(20)"] * 3)
    page = tmp_path / "report.html"
    text = lake.run("status", "--html", page).stdout
    assert re.findall(r"^  main\.(\w+) ", text, re.M)[0] == "t7" and "(140 more)" in text
    rows = "[...document.querySelectorAll('tbody tr')].filter(row => row.offsetHeight)"
    with chromium(tmp_path / "profile") as browser:

        def keys(column):
            return browser.value(f"{rows}.map(row => row.cells[{column}].dataset.key)")

        browser.open(page.as_uri())
        browser.wait_for_text("Whole lake")
        assert keys(0)[0] == "main.t7"
        for width, scheme in ((390, "dark"), (1100, "light")):
            assert browser.look("status", width, scheme)
        for column in range(8, 0, -1):
            browser.click(f"thead th:nth-child({column + 1}) button")
            numbers = [int(key) for key in keys(column)]
            assert len(numbers) == 150 and numbers == sorted(numbers, reverse=True)
        browser.click("thead button")
        assert keys(0) == [f"main.t{i}" for i in range(150)]
        browser.click("thead button")
        browser.type(".find", "T14")
        assert keys(0) == [f"main.t{i}" for i in [*range(149, 139, -1), 14]]
