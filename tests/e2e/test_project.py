"""dredge.yaml, and credentials from it and from DuckDB."""

import json
from pathlib import Path

import duckdb
import shapes
from lake import Lake, dredge, load, step
from oracle import unchanged

PROJECT = """
lakes:
  shop:
    catalog: ducklake:catalog.ducklake
    data_path: ${FOLDER}
    maintain: {steps: merge, target_file_size: 8MB}
    tables:
      "main.small*": {target_file_size: 1000}
"""


def test_a_named_lake_takes_its_settings_from_the_project(lake, tmp_path):
    with lake.open() as db:
        for table in ("small", "large"):
            db.execute(f"CREATE TABLE {table} AS SELECT hash(i) AS k FROM range(500) r(i)")
            db.execute(f"INSERT INTO {table} SELECT hash(i) FROM range(500) r(i)")
    file = tmp_path / "dredge.yaml"
    file.write_text(PROJECT)
    (tmp_path / "other").mkdir()

    before = lake.state()
    for engine in ("--engine=native", "--engine=duckdb"):
        done = dredge("maintain", "shop", engine, env={"FOLDER": "other"}, cwd=tmp_path, expect=2)
        assert "dredge.yaml:5" in done.stderr and f"the catalog records {lake.data}" in done.stderr
    assert lake.state() == before

    env = {"FOLDER": "data", "DUCKLAKE_DATABASE": "shop"}
    with unchanged(lake):
        report = json.loads(dredge("maintain", "--project", file, "--json", env=env).stdout)
    assert report["settings"]["target_file_size"] == {"value": 8_000_000, "source": "project"}
    assert step(report, "merge")["files_in"] == 2
    assert lake.sql("FROM lake.options() WHERE option_name = 'target_file_size'") == []

    done = dredge("maintain", "--target-file-size=1MB", "--json", env=env, cwd=tmp_path)
    assert step(json.loads(done.stdout), "merge")["files_in"] == 2


def test_a_bucket_is_reached_by_a_duckdb_secret_or_by_the_project(bucket, tmp_path):
    lake, _, keys = bucket
    lake.build(shapes.two_files)
    known = lake.env
    home = tmp_path / "home"
    (home / ".duckdb").mkdir(parents=True)
    (home / ".duckdb/extensions").symlink_to(Path.home() / ".duckdb/extensions")
    lake.env = {"HOME": str(home)}
    with duckdb.connect(config={"secret_directory": f"{home}/.duckdb/stored_secrets"}) as db:
        load(db, "httpfs")
        for name, scope, secret in [
            ("broad", "s3://", "wrong"),
            ("narrow", lake.data, known["AWS_SECRET_ACCESS_KEY"]),
        ]:
            db.execute(
                f"CREATE PERSISTENT SECRET {name} (TYPE s3, SCOPE '{scope}', SECRET '{secret}',"
                f" KEY_ID '{known['AWS_ACCESS_KEY_ID']}', URL_STYLE 'path', USE_SSL false,"
                f" ENDPOINT '{known['AWS_ENDPOINT_URL'].removeprefix('http://')}')"
            )
    lake.run("maintain", "--steps=merge")
    assert len(keys()) == 3

    rule = {
        "key_id": known["AWS_ACCESS_KEY_ID"],
        "secret": "${SECRET}",
        "endpoint": known["AWS_ENDPOINT_URL"],
    }
    (tmp_path / "dredge.yaml").write_text(json.dumps({"storage": {lake.data: rule}}))
    purge = ("maintain", "--no-writers", "--expire-older-than=0s", "--cleanup-older-than=0s")
    done = lake.run(*purge, env={"SECRET": "hunter2"}, cwd=tmp_path, expect=(1, 3))
    assert "hunter2" not in done.stdout + done.stderr and len(keys()) == 3
    lake.run(*purge, env={"SECRET": known["AWS_SECRET_ACCESS_KEY"]}, cwd=tmp_path)
    assert len(keys()) == 1


RULES = """
lakes:
  shop:
    catalog: catalog.ducklake
    maintain: {table: [loose, tight, worn, spared*], keep_last: 1000}
    tables:
      tight: {target_file_size: 1000}
      worn: {rewrite_delete_threshold: 0.1}
"""


def test_status_flags_the_tables_that_maintain_works_on(lake, tmp_path):
    with lake.open() as db:
        for table in ("loose", "tight", "spared", "unlisted"):
            db.execute(f"CREATE TABLE {table} AS SELECT hash(i) AS k FROM range(500) r(i)")
            db.execute(f"INSERT INTO {table} FROM {table}")
        db.execute("CALL lake.set_option('auto_compact', false, table_name => 'spared')")
        db.execute("CREATE TABLE worn AS FROM range(500) r(k); DELETE FROM worn WHERE k < 75")
    (tmp_path / "dredge.yaml").write_text(RULES)
    lake.tamper("UPDATE meta.ducklake_snapshot SET snapshot_time = now() - INTERVAL 40 DAYS")

    def status(*flags):
        report = json.loads(dredge("status", *flags, "--json", cwd=tmp_path).stdout)
        tables = {table["name"].removeprefix("main."): table for table in report["tables"]}
        return report, tables, {name for name in tables if tables[name]["needs_maintenance"]}

    report, tables, flagged = status("shop")
    assert flagged == {"loose", "worn"}
    assert report["advice_yaml"].count('"shop"') == 2
    assert "auto_compact" in tables["spared"]["passed_over_because"]
    assert "`table`" in tables["unlisted"]["passed_over_because"]
    assert {window["snapshots_expired"] for window in report["windows"]} == {0}

    report, _, flagged = status("shop", "--table=spared", "--keep-last=2")
    assert flagged == {"spared"}
    assert report["windows"][0]["snapshots_expired"] == 0, "the other tables keep their history"
    report, _, _ = status("shop", "--table=*", "--keep-last=2")
    assert report["windows"][0]["snapshots_expired"] == report["snapshots"] - 2

    report = json.loads(dredge("maintain", "shop", "--json", cwd=tmp_path).stdout)
    worked_on = {table["table"] for entry in report["steps"] for table in entry["tables"]}
    assert worked_on == {"main.loose", "main.worn"}


ELSEWHERE = """
lakes:
  shop: {catalog: "sqlite:lake/catalog.sqlite", data_path: lake/data, repo: backups}
  copy: {catalog: copy/catalog.ducklake, data_path: copy/data, repo: backups}
"""


def test_every_command_takes_a_named_lake_from_another_folder(tmp_path, monkeypatch):
    home, away = tmp_path / "project", tmp_path / "away"
    (home / "lake").mkdir(parents=True)
    away.mkdir()
    (home / "dredge.yaml").write_text(ELSEWHERE)
    monkeypatch.chdir(home)
    shop = Lake("sqlite:lake/catalog.sqlite", "lake/data/")  # recorded as a relative path
    shop.sql("CREATE TABLE t AS FROM range(100) r(k)", "DELETE FROM t WHERE k < 50")

    def run(*arguments):
        done = dredge(*arguments, "--project", "../project/dredge.yaml", "--json", cwd=away)
        return json.loads(done.stdout)

    assert run("status", "shop")["bytes"]["live"] == shop.disk_bytes()
    assert run("check", "shop", "--deep")["findings"] == []
    run("doctor", "shop")
    run("pin", "shop", "whole", "--snapshot=1")
    backup = run("backup", "shop")["id"]
    assert [entry["id"] for entry in run("backups", "shop")["backups"]] == [backup]
    assert run("drill", "shop")["errors"] == 0
    assert run("restore", "--to", "copy")["backup"] == backup
    assert (
        Lake(f"{home}/copy/catalog.ducklake", f"{home}/copy/data/").value("SELECT count(*) FROM t")
        == 50
    )

    shop.files()[0].unlink()
    assert run("restore", "--to", "shop", "--missing-objects")["objects_copied"] == 1
    run("rollback", "shop", "--table=t", "--snapshot=1")
    run("unpin", "shop", "whole")
    run("maintain", "shop", "--no-writers", "--expire-older-than=0s")
    assert run("queue", "shop")["files"]
    assert shop.value("SELECT count(*) FROM t") == 100
    assert list(away.iterdir()) == []
