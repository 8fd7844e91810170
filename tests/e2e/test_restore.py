"""Catalog and objects come back together, and no other lake is touched."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
import shapes
from faults import thinned
from lake import KEEP_NOTHING, Lake, dredge, literal
from oracle import current
from repository import HARMS, amend, cut_short, flip_a_bit
from restoring import history, lake_in, restore, restore_arguments

pytestmark = pytest.mark.sqlite


@pytest.fixture
def new(tmp_path):
    return lake_in(tmp_path / "new")


def back_up(lake, repo):
    return lake.report("backup", "--repo", repo)["id"]


def report(*args, **kwargs):
    return json.loads(restore(*args, "--json", **kwargs).stdout)


def stored(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())


@pytest.mark.duckdb
@pytest.mark.system
def test_total_loss(lake, repo, new):
    lake.build(shapes.stream, 3)
    lake.sql("INSERT INTO events (id, kind) VALUES (-1, 'inlined')")
    wanted = history(lake)
    backup = back_up(lake, repo)
    shutil.rmtree(lake.data)
    Path(lake.catalog).unlink()

    planned = report(repo, new, "--dry-run")
    assert not Path(new.catalog).parent.exists()
    done = report(repo, new)
    assert (done["backup"], done["snapshot"], done["objects_copied"]) == (backup, 5, 3)
    assert planned["files"] == done["files"]
    assert [file["path"] for file in done["files"]] == [str(path) for path in stored(new.data)]
    assert history(new) == wanted


def test_postgres_keeps_its_keys_and_is_not_overwritten(lake, new_database, repo, tmp_path):
    lake.build(shapes.two_files)
    back_up(lake, repo)
    new = lake_in(tmp_path / "new", new_database())
    restore(repo, new)
    keys = "SELECT count(*) FROM pg_constraint WHERE contype = ''p'' AND conname LIKE ''ducklake%''"
    assert new.value(f"FROM postgres_query('meta', '{keys}')") == 5
    again = lake_in(tmp_path / "again", new.catalog)
    assert "never overwrites" in restore(repo, again, expect=2).stderr


def test_a_backup_a_snapshot_or_a_time_is_chosen(lake, repo, tmp_path):
    lake.build(shapes.replaced, 4)
    lake.tamper(
        "UPDATE meta.ducklake_snapshot"
        " SET snapshot_time = TIMESTAMPTZ '2020-01-01' + to_days(snapshot_id::INT)"
    )
    wanted = history(lake)
    first = back_up(lake, repo)
    lake.run("maintain", *KEEP_NOTHING)
    lake.sql("CREATE TABLE later (k INT)")
    second = back_up(lake, repo)
    new = lake_in(tmp_path / "new")
    for flags, chosen in {
        ("--backup", first): (first, 4),
        ("--at", "2020-01-04T00:30+01"): (first, 2),
        ("--at", "2999-01-01"): (second, lake.head()),
    }.items():
        done = report(repo, new, *flags, "--dry-run")
        assert (done["backup"], done["snapshot"]) == chosen, flags
    for flags, message in {
        ("--backup", "../x"): "has no backup",
        ("--backup", second, "--snapshot", 2): "not in backup",
        ("--at", "2019-12-31"): "in no backup",
    }.items():
        assert message in restore(repo, new, *flags, expect=1).stderr
    for flags, message in {
        ("--at", "yesterday"): "not a time",
        ("--at", "2020-01-04", "--snapshot", 2): "only one",
        ("--missing-objects", "--snapshot", 2): "leave out",
        ("--table", "nothing*"): "matches no table",
    }.items():
        assert message in restore(repo, new, *flags, expect=2).stderr
    assert not (tmp_path / "new").exists()
    restore(repo, new, "--snapshot", 2)
    assert history(new) == {snapshot: wanted[snapshot] for snapshot in range(3)}


def test_a_time_after_one_backup_and_before_the_next(lake, repo, new):
    expire = "CALL ducklake_expire_snapshots('lake', older_than => now())"
    times = []
    for commits in (1, 1, 2):
        lake.sql(*["CREATE OR REPLACE TABLE t (k INT)"] * commits, expire)
        times.append((back_up(lake, repo), datetime.now(UTC).isoformat()))
    (first, quiet), (second, unknown), _ = times
    done = report(repo, new, "--at", quiet, "--dry-run")
    assert (done["backup"], done["snapshot"]) == (first, 1)
    assert f"--backup {second} --snapshot 2" in restore(repo, new, "--at", unknown, expect=1).stderr


def test_a_clone_in_the_same_repository_displaces_nothing(lake, repo, new):
    lake.build(shapes.two_files)
    own = back_up(lake, repo)
    restore(repo, new)
    new.sql("DROP TABLE t")
    back_up(new, repo)
    pruned = dredge("backups", "--repo", repo, "--keep-last", 1).stdout
    assert "Removed 0 backups" in pruned and f"of {new.catalog}" in pruned
    assert lake.report("maintain", "--repo", repo, "--dry-run")["hold"] is None
    lake.file.unlink()
    assert report(repo, lake)["backup"] == own


def test_only_the_tables_that_match(lake, repo, new):
    lake.sql(
        "CREATE SCHEMA raw",
        "CREATE TABLE raw.kept AS FROM range(20)",
        "CREATE TABLE secret AS FROM range(20)",
        "INSERT INTO secret FROM range(20)",
    )
    lake.run("maintain")
    lake.sql("INSERT INTO secret VALUES (-1)", "INSERT INTO raw.kept VALUES (-1)")
    back_up(lake, repo)
    restore(repo, new, "--table", "raw.*")
    assert current(new)[0] == {("raw", "kept"): current(lake)[0]["raw", "kept"]}
    assert (len(new.files()), new.inlined_rows(), new.queued()) == (1, 1, 0)
    new.sql("CREATE TABLE secret AS FROM range(20)")
    assert new.report("check", "--deep")["findings"] == []


def test_a_copy_is_on_hold_and_never_deletes_its_sources_files(lake, repo, new, tmp_path):
    imported = tmp_path / "imports" / "part=7" / "rows.parquet"
    imported.parent.mkdir(parents=True)
    lake.build(shapes.two_files)
    lake.sql("CREATE TABLE fixed AS FROM range(20)", "CREATE TABLE added (k INT, part INT)")
    lake.run("maintain")
    lake.sql(
        f"COPY (SELECT range::INT AS k FROM range(20)) TO {literal(imported)}",
        f"CALL ducklake_add_data_files('lake', 'added', {literal(imported)},"
        " hive_partitioning => true)",
    )
    absolute = f"SET path_is_relative = false, path = {literal(lake.data)} || '{{}}' || path".format
    lake.tamper(f"UPDATE meta.ducklake_table {absolute('main/')} WHERE table_name = 'fixed'")
    lake.tamper(f"UPDATE meta.ducklake_files_scheduled_for_deletion {absolute('')}")
    back_up(lake, repo)
    before = lake.state()

    restore(repo, new)
    assert history(new) == history(lake)
    assert new.value("SELECT count(*) FROM meta.dredge_hold WHERE released_at_us IS NULL") == 1
    assert new.queued() == 2
    new.sql(
        "INSERT INTO fixed FROM range(20)",
        *(f"DROP TABLE {table}" for table in ("t", "fixed", "added")),
        "CALL ducklake_expire_snapshots('lake', older_than => now())",
        "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
    )
    assert stored(new.data) == []
    assert lake.state() == before and imported.exists()


@pytest.mark.duckdb
def test_no_lake_is_overwritten_or_made_to_share_its_files(lake, repo, new, tmp_path):
    lake.build(shapes.two_files)
    dredge("backup", "catalog.ducklake", "--repo", repo, cwd=tmp_path)
    restore(repo, new)
    (tmp_path / "lost.ducklake.wal").touch()
    other = lake_in(tmp_path / "other")
    (tmp_path / "other").mkdir()
    other.build(shapes.two_files)
    (tmp_path / "link").symlink_to(lake.data)
    fresh, everything = f"{tmp_path}/fresh.ducklake", stored(tmp_path)
    for catalog, data, message, *flags in (
        (lake.catalog, f"{tmp_path}/empty/", "never overwrites"),
        (f"{tmp_path}/lost.ducklake", f"{tmp_path}/empty/", "log of an earlier catalog"),
        (f"{tmp_path}/empty", f"{tmp_path}/empty/", "cannot be both"),
        (f"{tmp_path}/folder/", f"{tmp_path}/empty/", "name of a local file"),
        (f"sqlite:{fresh}", f"{tmp_path}/empty/", "no schemas", "--metadata-schema", "s"),
        (fresh, f"{tmp_path}/link", "still exists"),
        (fresh, f"{lake.data}below/", "overlaps the source"),
        (fresh, f"{repo}/below/", "overlaps the repository"),
        (fresh, new.data, "may be another lake's"),
        (fresh, other.data, "may be another lake's", "--reuse-files"),
    ):
        assert message in restore(repo, Lake(catalog, data), *flags, expect=2).stderr
    assert stored(tmp_path) == everything

    Path(new.catalog).unlink()
    assert report(repo, Lake(fresh, new.data), "--reuse-files")["objects_copied"] == 0


def test_a_lost_catalog_returns_to_its_own_data_path(served_lake, repo, tmp_path):
    served_lake.build(shapes.two_files)
    wanted = history(served_lake)
    backup = back_up(served_lake, repo)
    lost, damaged = served_lake.files()
    served_lake.sql("INSERT INTO t FROM range(100, 150)")
    new = Lake(f"{tmp_path}/new.ducklake", served_lake.data)
    assert "still exists" in restore(repo, new, expect=2).stderr

    served_lake.tamper("CALL postgres_execute('meta', 'DROP SCHEMA public CASCADE')")
    lost.unlink()
    flip_a_bit(damaged)
    assert "overwrites nothing" in restore(repo, new, expect=2).stderr
    flip_a_bit(damaged)
    amend(repo, backup, lake=f"{served_lake.catalog} user=stranger")
    assert "may still exist" in restore(repo, new, expect=2).stderr
    assert report(repo, new, "--reuse-files")["objects_copied"] == 1
    assert history(new) == wanted
    assert len(new.files()) == 3, "the later commit's file stays"


def test_each_damaged_piece_is_named(lake, new, tmp_path):
    repo = tmp_path / "it's [a] repo*"
    lake.sql("CREATE TABLE t AS FROM range(50)")
    older = back_up(lake, repo)
    (gone,) = repo.glob("objects/*/*")
    lake.sql(
        "CREATE OR REPLACE TABLE t AS FROM range(60)",
        "CALL ducklake_expire_snapshots('lake', older_than => now())",
        "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
    )
    back_up(lake, repo)
    for twin in stored(shutil.copytree(repo, tmp_path / "it's a repo too")):
        cut_short(twin)  # the repository's name, as a pattern, matches this folder
    spare = [gone, *stored(repo / "backups" / older)]
    needed = [piece for piece in reversed(stored(repo)) if piece not in spare]
    cases = [(piece, harm) for piece in needed + spare for harm in HARMS]
    for piece, harm in thinned(cases, 4):
        whole = piece.read_bytes()
        harm(piece)
        assert str(piece) in dredge("drill", "--repo", repo, expect=3).stderr
        if piece in needed:
            assert str(piece) in restore(repo, new, expect=3).stderr
            assert not Path(new.catalog).exists()
        piece.write_bytes(whole)
    manifest = repo / "backups" / older / "manifest.json"
    whole = manifest.read_bytes()
    manifest.write_bytes(whole.replace(b'"format": 1', b'"format": 3'))
    assert str(manifest) in dredge("backups", "--repo", repo, expect=3).stderr
    manifest.write_bytes(whole)
    unknown = dredge(
        "restore", "--repo", repo, "--to", new.address, "--data-path", "hdfs://a/b", expect=1
    )
    assert "cannot reach hdfs://" in unknown.stderr and "--engine" not in unknown.stderr
    restore(repo, new)
    assert stored(new.data) == new.files()


def test_an_incomplete_backup_is_restored_only_on_request(lake, repo, new):
    lake.build(shapes.two_files)
    lost = lake.files()[0]
    lost.unlink()
    lake.run("backup", "--repo", repo, expect=3)
    assert lost.name in restore(repo, new, expect=3).stderr
    assert not Path(new.catalog).exists()
    restore(repo, new, "--allow-incomplete", expect=3)
    assert len(new.files()) == 1 and new.live_files() == 2


def test_missing_objects_mends_a_live_lake(lake, repo, new):
    def mend(*flags, **kwargs):
        where = ("--repo", repo, "--to", lake.address, "--missing-objects", "--json")
        return json.loads(dredge("restore", *where, *flags, **kwargs).stdout)

    lake.build(shapes.stream, 4)
    back_up(lake, repo)
    lake.build(shapes.append, 1, 200, 4)
    whole = lake.state()
    lost, flipped, cut, _, newer = lake.files()
    lost.unlink()
    flip_a_bit(flipped)
    cut_short(cut)
    harmed = lake.state()
    assert mend("--dry-run")["objects_copied"] == 3
    assert lake.state() == harmed
    assert mend()["objects_copied"] == 3
    assert lake.state() == whole
    newer.unlink()
    assert newer.name in json.dumps(mend(expect=3))

    Path(new.catalog).parent.mkdir()
    new.build(shapes.two_files)
    assert "holds no backup of" in restore(repo, new, "--missing-objects", expect=2).stderr


def test_a_drill_reports_times_and_reads_the_data(lake, repo, tmp_path):
    lake.build(shapes.two_files)
    sound = back_up(lake, repo)
    lake.tamper("UPDATE meta.ducklake_file_column_stats SET max_value = '1'")
    back_up(lake, repo)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    drill = ("drill", "--repo", repo)
    done = json.loads(
        dredge(*drill, "--backup", sound, "--json", env={"TMPDIR": str(scratch)}).stdout
    )
    assert (done["backup"], done["errors"], done["objects"]) == (sound, 0, 2)
    assert done["recovery_seconds"] >= 0 and done["backup_age_seconds"] >= 0
    assert list(scratch.iterdir()) == []
    assert "has errors" in dredge(*drill, expect=3).stdout


def test_a_lake_moves_into_a_bucket_and_out_again(lake, bucket, repo, new, tmp_path):
    remote, _, keys = bucket
    remote.catalog = f"{tmp_path}/remote.ducklake"
    lake.build(shapes.two_files)
    lake.run("maintain")
    back_up(lake, repo)
    restore(repo, remote, "--snapshot", 2)
    assert remote.sql("SELECT count(*), max(k) FROM t") == [(50, 49)]
    assert all(key.endswith(".parquet") for key in keys())

    remote_repo = remote.data.replace("/lake/", "/repo/")
    back_up(remote, remote_repo)
    dredge(*restore_arguments(remote_repo, new), env=remote.env)
    assert history(new) == history(remote)
