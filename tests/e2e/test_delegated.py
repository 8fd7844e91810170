"""The delegated engine on local lakes, and what happens to an md: lake before any connection."""

import fcntl
import os
import shutil
from pathlib import Path

import shapes
from lake import KEEP_NOTHING, Lake, dredge, step
from oracle import unchanged

ENGINE = ("--engine", "duckdb")
NO_TOKEN = {"MOTHERDUCK_TOKEN": "", "motherduck_token": ""}
ODD = '"it\'s"."a.b"'


def untidy(db):
    db.execute(f'CREATE SCHEMA "it\'s"; CREATE TABLE {ODD} AS FROM range(100) r(i)')
    db.execute(f"INSERT INTO {ODD} FROM range(100, 200)")
    db.execute("CREATE TABLE t AS FROM range(100) r(i)")
    db.execute("DELETE FROM t WHERE i < 60")
    db.execute("CREATE TABLE small (i INT); INSERT INTO small VALUES (1), (2)")


def plant(source, name):
    copy = Path(shutil.copy(source, source.parent / name))
    os.utime(copy, (0, 0))
    return copy


def test_a_dry_run_projects_what_a_run_then_does(any_lake):
    any_lake.build(untidy)
    orphan = plant(any_lake.files()[0], "ducklake-orphan.parquet")
    any_lake.run("pin", "audit", "--snapshot", 2)
    flags = (*ENGINE, *KEEP_NOTHING, "--keep-last", 2, "--rewrite-delete-threshold", 0.5)
    flags += ("--target-file-size", "1MB")
    before = any_lake.state()
    planned = any_lake.report("maintain", *flags, "--dry-run")
    assert any_lake.state() == before
    with unchanged(any_lake):
        done = any_lake.report("maintain", *flags)
    for report in (planned, done):
        assert step(report, "flush")["rows_flushed"] == 2
        assert step(report, "merge")["files_in"] == 2
        assert step(report, "rewrite")["files_in"] == 1
        assert step(report, "orphans")["files"] == 1
        assert "cannot promise" in str(report)
        assert "not in the lake's log" not in str(report)
    assert any_lake.snapshots()[:2] == [2, 7]
    assert not orphan.exists()
    assert any_lake.inlined_rows() == 0
    option = "SELECT value FROM meta.ducklake_metadata WHERE key = 'target_file_size'"
    assert any_lake.value(option) == "1000000"


def test_a_failing_table_and_unreadable_pins_stop_nothing_else(lake):
    lake.build(untidy)
    lake.sql("CREATE TABLE z AS FROM range(100)", "INSERT INTO z FROM range(100)")
    next(path for path in lake.files() if "main" not in path.parts).write_bytes(b"broken")
    lake.tamper("CREATE TABLE meta.dredge_pins (other INT)")
    report = lake.report("maintain", *ENGINE, *KEEP_NOTHING, expect=3)
    assert step(report, "merge")["files_in"] == 2
    assert "it's.a.b" in str(report)
    assert "pins cannot be read" in str(report)
    assert lake.snapshots()[0] == 0


def test_a_file_that_must_stay_stops_the_call_that_would_delete_it(lake):
    lake.build(shapes.two_files)
    live = lake.files()[0]

    def refusal(name):
        return lake.run("maintain", *ENGINE, *KEEP_NOTHING, "--steps", name, expect=3).stderr

    foreign = plant(live, "export.parquet")
    assert "not written by DuckLake" in refusal("orphans")
    foreign.unlink()
    others = [plant(live, f"ducklake-{i}.parquet") for i in range(11)]
    assert "--force-orphans" in refusal("orphans")
    lake.tamper(
        "INSERT INTO meta.ducklake_files_scheduled_for_deletion"
        f" VALUES (99, '{live}', false, '2020-01-01')"
    )
    assert "still uses" in refusal("cleanup")
    assert all(path.exists() for path in (live, *others))


def test_files_inside_the_lock_period_wait(lake):
    lake.build(shapes.replaced, 3)
    old, young, live = lake.files()
    orphan = Path(shutil.copy(live, live.with_name("ducklake-orphan.parquet")))
    flags = (*ENGINE, *KEEP_NOTHING, "--lock-retention", "30d")
    assert step(lake.report("maintain", *flags), "cleanup")["waiting"] == 2
    assert lake.files() == [old, young, live, orphan]
    os.utime(old, (0, 0))
    for dry in (("--dry-run",), ()):
        cleanup = step(lake.report("maintain", *flags, *dry), "cleanup")
        assert (cleanup["files"], cleanup["waiting"], old.exists()) == (1, 1, bool(dry))
    assert (lake.files(), lake.queued()) == ([young, live, orphan], 1)
    for path in (young, orphan):
        os.utime(path, (0, 0))
    lake.run("maintain", *flags)
    assert (lake.files(), lake.queued()) == ([live], 0)


def test_a_doubled_slash_in_the_data_path_skips_the_sweep(tmp_path):
    lake = Lake(f"{tmp_path}/catalog.ducklake", f"{tmp_path}//data/")
    lake.build(shapes.two_files)
    with unchanged(lake):
        assert "holds //" in lake.run("maintain", *ENGINE, *KEEP_NOTHING, expect=3).stderr


def test_it_never_creates_or_migrates_a_lake(lake, tmp_path):
    dredge("maintain", f"sqlite:{tmp_path}/none.sqlite", *ENGINE, expect=1)
    assert not list(tmp_path.iterdir())
    empty = tmp_path / "empty.sqlite"
    empty.touch()
    dredge("maintain", f"sqlite:{empty}", *ENGINE, expect=1)
    assert empty.stat().st_size == 0
    lake.tamper("UPDATE meta.ducklake_metadata SET value = '0.4' WHERE key = 'version'")
    lake.run("maintain", *ENGINE, expect=1)
    assert "format 0.4" in lake.run("maintain", expect=1).stderr


def test_native_refusals_suggest_it(lake):
    lake.build(shapes.two_files)
    hint = "--engine duckdb"
    assert hint in dredge("maintain", "mysql:db=lake", expect=1).stderr
    assert hint in lake.run("maintain", "--data-path", "hdfs://box/lake/", expect=1).stderr
    assert "native or duckdb" in lake.run("maintain", "--engine", "spark", expect=2).stderr
    lake.tamper("UPDATE meta.ducklake_metadata SET value = '9.0' WHERE key = 'version'")
    assert hint in lake.run("maintain", expect=1).stderr


def test_motherduck_is_refused_before_any_connection(tmp_path):
    recipe = {**NO_TOKEN, "DUCKLAKE_DATABASE": "my_lake", "DRY_RUN": "true"}
    said = dredge("maintain", env=recipe, cwd=tmp_path, expect=2).stderr
    assert "md:my_lake" in said
    assert "MOTHERDUCK_TOKEN" in said
    own = dredge("pin", "ducklake:md:__ducklake_metadata_x", env=NO_TOKEN, expect=2)
    assert "MOTHERDUCK_TOKEN" in own.stderr
    odd = dredge("maintain", "md:x?a=b&motherduck_token=hush", "--json", env=NO_TOKEN, expect=2)
    assert "hush" not in odd.stdout + odd.stderr


def test_it_takes_the_maintainers_lock(lake):
    lake.build(shapes.two_files)
    with open(f"{lake.catalog}.dredge-lock", "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another dredge" in lake.run("maintain", *ENGINE, expect=4).stderr


def test_the_extension_quotes_no_password(new_database):
    done = dredge("maintain", f"{new_database()} password=hush", *ENGINE, expect=1)
    assert "does not exist" in done.stderr
    assert "hush" not in done.stdout + done.stderr


def test_the_extension_gets_the_buckets_credentials(bucket):
    lake, _, keys = bucket
    lake.options = ", ENCRYPTED"
    lake.sql("CREATE TABLE t AS FROM range(100)", "INSERT INTO t FROM range(100)")
    lake.run("maintain", *ENGINE, *KEEP_NOTHING)
    assert len(keys()) == 1
    assert lake.value("SELECT sum(range) FROM t") == 9900
