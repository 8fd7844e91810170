"""dredge.yaml, and credentials from it and from DuckDB."""

import json
from pathlib import Path

import duckdb
import shapes
from lake import dredge, load, step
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
