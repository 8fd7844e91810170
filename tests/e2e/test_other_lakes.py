"""Files that only look like orphans: other lakes, copied catalogs and relative paths."""

import json
import os
import shutil
from pathlib import Path

import pytest
import shapes
from faults import Fault, Pristine, chosen, possible_faults, run_with
from lake import KEEP_NOTHING, Lake, dredge, step

ENGINES = ("native", "duckdb")
SUM = "SELECT sum(k) FROM t"
SWEEP = ("--steps", "orphans", "--orphan-older-than", "0s", "--no-writers")
CLEAN = ("--steps", "cleanup", *KEEP_NOTHING)
QUEUE = "meta.ducklake_files_scheduled_for_deletion"


def fill(lake, files=1):
    insert = "INSERT INTO t SELECT hash(random()) >> 8 FROM range(50)"
    lake.sql("CREATE TABLE IF NOT EXISTS t (k BIGINT)", *[insert] * files)
    return lake.value(SUM)


def stored(lake):
    return sorted(path for path in Path(lake.data).rglob("ducklake-*"))


def marker(lake):
    (path,) = Path(lake.data).glob(".dredge-lake-*")
    return path


@pytest.fixture
def sqlite_lake(tmp_path):
    return Lake(f"sqlite:{tmp_path}/catalog.sqlite", f"{tmp_path}/data/")


@pytest.mark.parametrize("engine", ENGINES)
def test_an_unknown_lakes_files_are_swept_aside_and_put_back(any_lake, tmp_path, engine):
    lake, other = any_lake, Lake(f"{tmp_path}/other.ducklake", any_lake.data)
    right = fill(other, 2)
    theirs = other.files()
    fill(lake)
    files, flags = lake.files(), (*SWEEP, "--engine", engine)
    planned = step(lake.report("maintain", *flags, "--dry-run"), "orphans")
    assert sorted(Path(lake.data).rglob("*.*")) == files and lake.queued() == 0
    size = sum(path.stat().st_size for path in theirs)
    done = step(lake.report("maintain", *flags), "orphans")
    for report in (planned, done):
        assert (report["files"], report["swept"], report["bytes"]) == (2, 2, size)
    assert lake.sql(f"SELECT data_file_id, path FROM {QUEUE} ORDER BY 1") == [
        (2**62 + i, f"main/t/{Path(event['path']).name}.swept")
        for i, event in enumerate(done["file_details"])
    ]
    assert lake.report("queue", "--put-back", "--engine", engine)["put_back"] == 2
    assert (stored(lake), lake.queued(), other.value(SUM)) == (files, 0, right)


def test_swept_files_are_queued_files_to_every_command(sqlite_lake, repo, tmp_path):
    lake = sqlite_lake
    fill(lake)
    for name in "ab":
        lake.files()[0].with_name(f"ducklake-{name}.parquet").write_text("0123456789")
    lake.run("maintain", *SWEEP)
    lake.tamper(f"DELETE FROM {QUEUE} WHERE path LIKE '%-a.parquet.swept'")
    lake.run("maintain", *SWEEP)  # a swept file without an entry gets one again
    counted = lake.report("status")["bytes"]
    assert (counted["queued"], counted["orphaned"], counted["foreign"]) == (20, 0, 0)
    assert lake.report("check")["findings"] == []
    lake.run("backup", "--repo", repo)
    copy = Lake(f"sqlite:{tmp_path}/copy.sqlite", f"{tmp_path}/copy/")
    dredge("restore", "--repo", repo, "--to", copy.address, "--data-path", copy.data)
    assert copy.report("queue", "--put-back")["put_back"] == 2 and len(copy.files()) == 3
    lake.sql("CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")
    assert (len(stored(lake)), lake.queued()) == (1, 0)


def test_nothing_is_swept_beside_another_lake(sqlite_lake, tmp_path):
    lake, other = sqlite_lake, Lake(f"sqlite:{tmp_path}/other.sqlite", sqlite_lake.data)
    fill(lake)
    orphan = lake.files()[0].with_name("ducklake-orphan.parquet")
    orphan.touch()
    lake.run("maintain", *SWEEP)
    ours, right = marker(lake), fill(other, 2)
    other.run("maintain", "--steps", "merge")
    (theirs,) = set(Path(lake.data).glob(".dredge-lake-*")) - {ours}
    files = stored(lake)
    for engine in ENGINES:
        for flags in ((*SWEEP, "--force-orphans"), CLEAN):
            assert str(theirs) in lake.run("maintain", *flags, "--engine", engine, expect=3).stderr
    assert str(theirs) in lake.run("check").stdout
    theirs.unlink()
    assert "for another lake" in lake.run("maintain", *SWEEP, expect=3).stderr
    assert stored(lake) == files and other.value(SUM) == right
    assert step(lake.report("maintain", *SWEEP, "--force-orphans"), "orphans")["files"] == 2


def test_a_swept_file_that_a_slow_writer_commits_is_kept(sqlite_lake):
    lake = sqlite_lake
    right = fill(lake, 2)
    lake.tamper("CREATE TABLE meta.late AS FROM meta.ducklake_data_file LIMIT 1")
    lake.tamper("DELETE FROM meta.ducklake_data_file WHERE path IN (SELECT path FROM meta.late)")
    lake.run("maintain", *SWEEP)
    lake.tamper("INSERT INTO meta.ducklake_data_file FROM meta.late")
    assert "--put-back" in lake.run("maintain", *CLEAN, expect=3).stderr
    repair = ("check", "--repair", "--drop-lost-files")
    assert "--put-back" in lake.run(*repair, cwd=lake.file.parent, expect=1).stderr
    lake.run("queue", "--put-back")
    assert lake.value(SUM) == right


def test_a_copied_catalog_is_held_until_it_takes_the_path_over(any_lake, tmp_path):
    lake = any_lake
    fill(lake)
    lake.run("maintain")
    if lake.catalog.startswith("postgres:"):
        copy = Lake(lake.catalog, lake.data)
        Pristine(copy, tmp_path / "unused")  # which gives it a clone of the database
    else:
        copy = Lake(f"{lake.catalog}2", lake.data)
        shutil.copy(lake.file, copy.file)
    fill(lake)
    files, text = stored(lake), marker(lake).read_text()
    for flags in (("--dry-run",), ("--engine", "duckdb"), ()):
        assert (
            "a copy" in copy.report("maintain", *KEEP_NOTHING, *flags, expect=3)["hold"]["reason"]
        )
    assert (stored(lake), marker(lake).read_text()) == (files, text)
    assert "Took the data path over" in copy.run("queue", "--release").stdout
    assert step(copy.report("maintain", *SWEEP), "orphans")["swept"] == 1
    assert lake.report("maintain", *SWEEP, expect=3)["hold"]


def test_a_catalog_is_known_again_after_a_move(sqlite_lake, tmp_path):
    lake = sqlite_lake
    lake.sql("CREATE SCHEMA s", "CREATE TABLE s.t AS FROM range(50)")
    lake.run("maintain")
    for move in (os.rename, lambda old, new: (shutil.copy(old, new), os.unlink(old))):
        move(lake.file, f"{lake.file}2")
        lake.catalog += "2"
        lake.run("maintain")
    lake.sql("USE lake.s", "DROP SCHEMA lake.main")
    lake.run("maintain", *KEEP_NOTHING)  # which gives the lake another mark
    lake.files()[0].with_name("ducklake-orphan.parquet").touch()
    assert step(lake.report("maintain", *SWEEP), "orphans")["swept"] == 1


def test_a_marker_from_another_machine_or_version_stops_deletions(sqlite_lake):
    lake = sqlite_lake
    fill(lake)
    lake.run("maintain")
    path = marker(lake)
    sound = json.loads(path.read_text())
    path.write_text(json.dumps(sound | {"catalog": sound["catalog"] | {"host": "renamed"}}))
    lake.run("maintain")
    elsewhere = {"host": "other", "database": "1@1", "address": "/nowhere/catalog"}
    for text in (json.dumps(sound | {"catalog": sound["catalog"] | elsewhere}), "{"):
        path.write_text(text)
        assert lake.report("maintain", expect=3)["hold"]
        lake.run("queue", "--release")
        assert json.loads(path.read_text()) == sound
    path.write_text(json.dumps(sound | {"format": 2}))
    assert "upgrade dredge" in lake.run("maintain", expect=3).stderr


def test_a_server_is_known_under_another_name_and_no_password_is_stored(served_lake):
    lake = served_lake
    if not lake.catalog.startswith("postgres:"):
        lake.catalog = lake.catalog.replace("/catalog", "/./catalog")
    fill(lake)
    lake.run("maintain")
    if lake.catalog.startswith("postgres:"):
        lake.catalog = lake.catalog.replace("127.0.0.1", "localhost") + " password=hunter2"
    for engine in ENGINES:
        lake.run("maintain", "--engine", engine)
    assert "hunter2" not in marker(lake).read_text()


@pytest.mark.sampled(3)
@pytest.mark.parametrize("part", range(3))
def test_a_fault_in_the_sweep_or_in_putting_back_loses_no_file(sqlite_lake, tmp_path, part):
    lake = sqlite_lake
    fill(lake)
    for name in "ab":
        lake.files()[0].with_name(f"ducklake-{name}.parquet").write_text(name)
    files = {path: path.read_bytes() for path in stored(lake)}
    sweep, put_back = ("maintain", lake.address, *SWEEP), ("queue", lake.address, "--put-back")
    for command in (sweep, put_back):
        pristine = Pristine(lake, tmp_path / command[0])
        faults = possible_faults(command)
        assert Fault("store_rename", 1, "die") in faults
        for fault in chosen(faults, others=3)[part::3]:
            pristine.restore()
            run_with(fault, command)
            if command is sweep and fault.mode == "die":
                dredge(*sweep)
                assert lake.queued() == 2, fault
            dredge(*put_back)
            assert {path: path.read_bytes() for path in stored(lake)} == files, fault
            assert lake.queued() == 0, fault
        dredge(*sweep)


def test_a_sweep_in_a_bucket_is_undone_even_from_halfway(bucket):
    lake, gateway, keys = bucket
    other = Lake(f"{lake.catalog}2", lake.data, secret=lake.secret, env=lake.env)
    fill(lake)
    right, before = fill(other), keys()
    gateway.fault = lambda method, target: (
        (method == "DELETE" or (method == "POST" and "delete" in target)) and (403, "AccessDenied")
    )
    lake.run("maintain", *SWEEP, expect=3)
    gateway.fault = None
    assert len(keys()) == 3
    lake.run("queue", "--put-back")
    assert keys() == before
    lake.run("maintain", *SWEEP)
    assert len(keys() - before) == len(before - keys()) == 1
    lake.run("queue", "--put-back")
    assert (keys(), other.value(SUM)) == (before, right)
    other.run("maintain")
    assert ".dredge-lake-" in lake.run("maintain", *SWEEP, expect=3).stderr


def test_no_command_acts_by_a_relative_path_from_another_folder(tmp_path, monkeypatch, repo):
    for name in ("dev", "prod"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        fill(Lake("sqlite:catalog", "data/"), 2)
    dev = Lake(f"sqlite:{tmp_path}/dev/catalog", "data/")
    dev.run("backup", "--repo", repo, cwd="../dev")
    Path("results").touch()
    Path("dredge.yaml").write_text(
        f"lakes: {{dev: {{catalog: '{dev.catalog}'}}}}\n"
        "jobs: {load: {lake: dev, steps: [{sql: load.sql}]}}\n"
    )
    Path("load.sql").write_text("INSERT INTO t FROM range(100)")
    before = sorted(Path("data").rglob("*"))
    for command in (
        *(("maintain", dev.address, *KEEP_NOTHING, "--engine", engine) for engine in ENGINES),
        ("maintain", dev.address, "--dry-run"),
        ("plan", dev.address),
        ("commit", dev.address, "results"),
        ("rollback", dev.address, "--table", "t", "--snapshot", 2),
        ("check", dev.address, "--repair", "--drop-lost-files"),
        ("queue", dev.address, "--put-back"),
        ("restore", "--repo", repo, "--to", dev.address, "--missing-objects"),
        ("run", "load"),
    ):
        assert "--data-path" in dredge(*command, expect=(1, 3)).stderr, command
    assert sorted(Path("data").rglob("*")) == before
    dev.run("maintain", cwd="../dev")

    twin = Lake(f"sqlite:{shutil.copytree('../dev', '../twin')}/catalog", "data/")
    assert "both in" in twin.run("maintain", cwd="../dev", expect=3).stderr
    twin.run("maintain", cwd="../twin")  # a marker that was copied with the files binds nobody


def test_the_catalogs_folder_is_no_anchor_if_the_writers_run_elsewhere(tmp_path, monkeypatch):
    (tmp_path / "lake").mkdir()
    monkeypatch.chdir(tmp_path)
    lake = Lake(f"sqlite:{tmp_path}/lake/catalog", "lake/files/")
    lake.sql("CREATE TABLE t (k BIGINT)", "INSERT INTO t VALUES (7)")
    for engine in ENGINES:
        refusal = lake.run("maintain", "--engine", engine, cwd="lake", expect=3).stderr
        assert "--data-path" in refusal and not Path("lake/lake").exists()
    lake.run("maintain", "--data-path", lake.data)

    monkeypatch.chdir("lake")
    home = Lake(f"{lake.catalog}2", "data/")
    home.sql("CREATE TABLE t (k BIGINT)", "INSERT INTO t VALUES (7)")
    home.run("maintain")
    assert (len(home.files()), home.value(SUM)) == (1, 7)


def test_a_copy_keeps_a_file_that_it_added_from_its_source(sqlite_lake, repo, tmp_path):
    lake, copy = sqlite_lake, Lake(f"sqlite:{tmp_path}/copy.sqlite", f"{tmp_path}/copy/")
    right = fill(lake, 2)
    lake.run("maintain", "--repo", repo, *KEEP_NOTHING)
    dredge("restore", "--repo", repo, "--to", copy.address, "--data-path", copy.data)
    copy.run("queue", "--release")
    (merged,) = lake.files()
    copy.sql(
        "CREATE TABLE added (k BIGINT)",
        f"CALL ducklake_add_data_files('lake', 'added', '{merged}', ignore_extra_columns => true)",
        "DROP TABLE added",
        "CALL ducklake_expire_snapshots('lake', older_than => now())",
    )
    assert (str(merged),) in copy.sql(f"SELECT path FROM {QUEUE}")
    copy.run("maintain", *CLEAN, "--engine", "duckdb", expect=3)
    copy.run("maintain", *CLEAN)
    assert (lake.value(SUM), copy.queued()) == (right, 0)


def test_a_file_that_a_relative_path_could_name_is_kept(sqlite_lake, tmp_path):
    lake = sqlite_lake
    lake.build(shapes.two_files)
    unknown = lake.files()[0].with_name("notes.txt")
    unknown.touch()
    lake.tamper(
        "UPDATE meta.ducklake_data_file SET path = 'data/main/t/' || path, path_is_relative = false"
    )
    lake.run("maintain", *SWEEP, cwd=tmp_path.parent)
    lake.tamper(f"INSERT INTO {QUEUE} VALUES (9, 'data/main/t/notes.txt', false, '2020-01-01')")
    lake.run("maintain", *CLEAN, cwd=tmp_path)
    assert len(lake.files()) == 2 and unknown.exists()


@pytest.mark.sampled(2)
@pytest.mark.parametrize("engine", ENGINES)
def test_what_dredge_wrote_outside_the_data_path_is_freed(sqlite_lake, tmp_path, engine):
    lake, away = sqlite_lake, tmp_path / "away"
    lake.sql("CREATE TABLE near AS FROM range(50)", "CREATE TABLE t (k BIGINT)")
    lake.tamper(
        f"UPDATE meta.ducklake_table SET path = '{away}/', path_is_relative = false"
        " WHERE table_name = 't'"
    )
    fill(lake, 2)
    lake.run("maintain")
    twin = Lake(f"{lake.catalog}2", str(shutil.copytree(lake.data, tmp_path / "twin")))
    shutil.copy(lake.file, twin.file)
    assert twin.report("maintain", "--data-path", twin.data, expect=3)["hold"]
    (merged,) = away.glob("*-d????????.parquet")
    lake.sql("DROP TABLE t")
    lake.run("maintain", "--steps", "expire", *KEEP_NOTHING)
    lake.run("maintain", *CLEAN, "--engine", engine)
    assert not merged.exists() and len(list(away.iterdir())) == 2
