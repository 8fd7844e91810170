"""Taking, listing and pruning backups, judged by the documented format."""

import json
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import pytest
import shapes
from faults import logged_run, run_pausing, thinned
from lake import Lake, dredge, literal, load, rows
from repository import (
    HARMS,
    amend,
    assert_whole,
    flip_a_bit,
    listed,
    manifests,
    objects,
    seal,
    sha256,
    stored,
)

DOC = Path(__file__).parents[2] / "docs/reference/backup-format.md"
LONG_AGO = "2020-01-01 00:00:00+00"

pytestmark = pytest.mark.sqlite


def back_up(lake, repo, *flags, **kwargs):
    return lake.report("backup", "--repo", repo, *flags, **kwargs)


def backups(repo, *flags, **kwargs):
    return json.loads(dredge("backups", "--repo", repo, "--json", *flags, **kwargs).stdout)


def messages(report):
    return " ".join(notice["message"] for notice in report["notices"])


def replace_table(lake, first):
    lake.sql(
        f"CREATE OR REPLACE TABLE t AS FROM range({first}, {first + 50})",
        "CALL ducklake_expire_snapshots('lake', older_than => now())",
        "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
    )


@pytest.mark.duckdb
def test_the_documented_queries_read_a_backup(lake, repo, monkeypatch):
    lake.build(shapes.two_files)
    lake.sql("DELETE FROM t WHERE k < 20", "INSERT INTO t VALUES (-1)")
    report = back_up(lake, repo)
    assert (report["snapshot"], report["objects_copied"]) == (lake.head(), 3)
    assert all(path.stat().st_nlink == 1 for path in objects(repo).values())
    wanted = lake.sql("FROM t ORDER BY k")
    shutil.rmtree(lake.data)
    monkeypatch.chdir(repo)
    text = DOC.read_text().replace("/ID/", f"/{report['id']}/")
    listing, damage, commands, attach = re.findall(r"```sql\n(.*?)```", text, re.DOTALL)
    with duckdb.connect() as db:
        load(db, "ducklake")
        assert rows(db, listing) == [(report["id"], [[0, report["snapshot"]]], True)]
        assert rows(db, damage) == []
        subprocess.run(["sh", "-ec", "\n".join(c for (c,) in rows(db, commands))], check=True)
        db.execute(attach)
        assert rows(db, "FROM saved.t ORDER BY k") == wanted
        next(iter(objects(repo).values())).write_bytes(b"altered")
        assert len(rows(db, damage)) == 1


def test_only_what_changed_is_read_or_copied(lake, repo):
    lake.build(shapes.stream, 3)
    back_up(lake, repo)
    before = stored(repo)
    file = lake.files()[0]
    times, sound = file.stat(), file.read_bytes()
    file.write_bytes(sound[::-1])
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert back_up(lake, repo)["objects_copied"] == 0, "it looks unchanged, so it is not read"
    assert before.items() <= stored(repo).items(), "no key is written twice"

    os.utime(file)
    assert f"{file} has been altered" in messages(back_up(lake, repo, expect=3))
    dredge("restore", "--repo", repo, "--to", lake.address, "--missing-objects")
    assert file.read_bytes() == sound, "the damage did not take the sound copy's place"

    lost, cut = (objects(repo)[sha256(path.read_bytes())] for path in lake.files()[1:])
    lost.unlink()
    cut.write_bytes(b"PAR1")
    assert back_up(lake, repo)["objects_copied"] == 2
    assert_whole(repo)


def test_history_the_queue_outside_files_and_orphans(lake, repo, tmp_path):
    lake.build(shapes.stream, 3)
    originals = lake.files()
    lake.run("maintain")
    originals[0].unlink()
    outside = tmp_path / "it's elsewhere.parquet"
    lake.sql(
        f"COPY ({shapes.events(900, 20)}) TO {literal(outside)}",
        f"CALL ducklake_add_data_files('lake', 'events', {literal(outside)})",
        "DROP TABLE events",
    )
    for name in ("ducklake-orphan.parquet", "ducklake-twin.parquet", "notes.txt"):
        originals[0].with_name(name).write_bytes(b"left behind")
    plain = listed(repo, back_up(lake, repo)["id"])
    assert sorted(kind for kind, _ in plain.values()) == ["data", "data", "queued", "queued"]
    assert plain[str(outside)] == ["data", sha256(outside.read_bytes())]
    report = back_up(lake, repo, "--with-orphans")
    added = listed(repo, report["id"]).keys() - plain.keys()
    assert {Path(path).name for path in added} == {
        "ducklake-orphan.parquet",
        "ducklake-twin.parquet",
    }
    assert report["objects_copied"] == 1
    assert_whole(repo)


def test_a_lost_file_is_named_and_its_only_copy_survives_pruning(lake, repo):
    lake.build(shapes.two_files)
    lake.sql("INSERT INTO t FROM range(100, 150)")
    first, second, _ = lake.files()
    content = first.read_bytes()
    second.write_bytes(b"cut")
    report = back_up(lake, repo, expect=3)
    assert (report["complete"], report["objects_missing"]) == (False, 1)
    assert f"{second} has 3 bytes" in messages(report)
    first.unlink()
    assert f"{first} is missing; an earlier backup" in messages(back_up(lake, repo, expect=3))
    assert backups(repo, "--keep-last", 1)["backups_removed"] == 1
    assert sha256(content) in objects(repo)
    assert "incomplete" in dredge("backups", "--repo", repo).stdout


def test_a_stock_cleanup_meanwhile_costs_nothing(served_lake, repo):
    lake = served_lake
    lake.build(shapes.replaced, 2)

    def clean_up():
        lake.sql(
            "CALL ducklake_expire_snapshots('lake', older_than => now())",
            "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)",
        )

    args = ("backup", lake.address, "--repo", repo)
    _, calls = logged_run(args, {})
    shutil.rmtree(repo)
    after_the_catalog = calls[: calls.index("sql_begin")].count("store_list") + 1
    assert run_pausing(args, clean_up, call="store_list", at=after_the_catalog) == 1
    (manifest,) = manifests(repo)
    assert (manifest["complete"], manifest["objects"], manifest["snapshots"]) == (True, 1, [[2, 2]])


def test_refusals_write_nothing(lake, repo, tmp_path):
    lake.build(shapes.two_files)
    assert "--repo" in lake.run("backup", expect=2).stderr
    assert "no backup repository" in dredge("backups", "--repo", repo, expect=1).stderr
    (tmp_path / "link").symlink_to(lake.data)
    assert "inside" in lake.run("backup", "--repo", tmp_path / "link/repo", expect=2).stderr
    assert "other files" in lake.run("backup", "--repo", tmp_path, expect=2).stderr
    assert not list(tmp_path.rglob("dredge-repository.json"))
    back_up(lake, repo)
    before = stored(repo)
    other = Lake(f"{tmp_path}/other.ducklake", f"{tmp_path}/other/")
    other.build(shapes.two_files)
    assert lake.catalog in other.run("backup", "--repo", repo, expect=2).stderr
    assert stored(repo) == before


def test_a_lake_keeps_its_repository_when_its_oldest_schema_goes(lake, repo):
    lake.sql("CREATE SCHEMA later", "CREATE TABLE later.t AS FROM range(50)")
    back_up(lake, repo)
    lake.tamper("DELETE FROM meta.ducklake_schema WHERE schema_name = 'main'")
    back_up(lake, repo)
    assert backups(repo, "--keep-last", 1)["backups_removed"] == 1
    back_up(lake, repo)


@pytest.mark.duckdb
def test_file_keys_are_stored_only_under_a_passphrase(lake, repo):
    lake.options = ", ENCRYPTED"
    with lake.open() as db:
        load(db, "httpfs")
        shapes.two_files(db)
    keys = lake.sql("SELECT encryption_key FROM meta.ducklake_data_file")
    assert "passphrase" in lake.run("backup", "--repo", repo, expect=2).stderr
    assert not repo.exists()
    passphrase = "it's a long one"
    report = back_up(lake, repo, env={"DREDGE_PASSPHRASE": passphrase})
    everything = b"".join(path.read_bytes() for path in stored(repo))
    assert not any(secret.encode() in everything for (secret,) in [*keys, (passphrase,)])
    with duckdb.connect() as db:
        load(db, "ducklake")
        load(db, "httpfs")
        attach = f"ATTACH 'ducklake:{repo}/backups/{report['id']}/catalog.duckdb' AS saved"
        with pytest.raises(duckdb.Error, match="encrypted"):
            db.execute(f"{attach} (READ_ONLY)")
        db.execute(f"{attach} (READ_ONLY, META_ENCRYPTION_KEY {literal(passphrase)})")
        assert rows(db, "SELECT sum(k) FROM saved.t") == [(4950,)]


def test_a_project_names_the_repository_and_no_password_is_stored(served_lake, repo):
    served_lake.sql("CREATE TABLE t AS SELECT 1 AS k")
    project, catalog = repo.with_name("dredge.yaml"), f"{served_lake.catalog} password=hunter2"
    project.write_text(f"lakes:\n  shop:\n    catalog: {catalog}\n    repo: repo\n")
    dredge("backup", "shop", cwd=project.parent)
    assert manifests(repo)[0]["id"] in dredge("backups", "shop", cwd=project.parent).stdout
    assert not any(b"hunter2" in path.read_bytes() for path in stored(repo))


def test_storage_out_of_reach_gives_an_incomplete_backup(bucket, repo):
    lake, gateway, _ = bucket
    lake.build(shapes.two_files)
    gateway.fault = lambda *_: (403, "AccessDenied")
    lake.run("backup", "--repo", repo, expect=1)
    assert manifests(repo) == []
    report = back_up(lake, repo, "--engine", "duckdb", expect=3)
    assert not report["complete"]
    assert "the catalog and no files" in messages(report)


def test_pruning_keeps_what_the_rules_and_the_failsafe_need(lake, repo):
    ids = []
    for run in range(4):
        replace_table(lake, run)
        ids.append(back_up(lake, repo)["id"])
    amend(repo, ids[0], failsafe=True, keep_us=7 * 86400 * 10**6, taken_at=LONG_AGO)
    amend(repo, ids[1], failsafe=True, keep_us=7 * 86400 * 10**6)
    amend(repo, ids[2], taken_at=LONG_AGO)
    amend(repo, ids[3], complete=False)
    before = stored(repo)
    dry = backups(repo, "--keep-within", "1d", "--dry-run")
    assert stored(repo) == before
    reasons = [backup["kept_because"] for backup in dry["backups"]]
    assert reasons == [None, "keep-within", "the last good backup", "keep-within"]
    real = backups(repo, "--keep-last", 1)
    reasons = [backup["kept_because"] for backup in real["backups"]]
    assert reasons == [None, "failsafe", "keep-last", "keep-last"]
    freed = ("backups_removed", "objects_removed", "bytes_freed")
    assert [real[key] for key in freed] == [dry[key] for key in freed]
    assert (len(objects(repo)), sorted(os.listdir(repo / "backups"))) == (3, ids[1:])
    assert_whole(repo)
    dredge("backups", "--repo", repo, "--keep-last", 0, expect=2)


def test_a_failsafes_time_starts_when_its_deletions_are_over(lake, repo):
    lake.sql("CREATE TABLE t (k INT)")
    first, *_ = (back_up(lake, repo)["id"] for _ in range(2))
    hour = 3600
    for hours_ago, reason in ((12, "failsafe"), (26, None)):  # the next backup has just been taken
        taken = datetime.now(UTC) - timedelta(hours=hours_ago)
        amend(repo, first, failsafe=True, keep_us=hour * 10**6, taken_at=f"{taken:%F %T}+00")
        assert backups(repo, "--keep-last", 1)["backups"][0]["kept_because"] == reason


def test_damage_is_named_and_stops_pruning(lake, repo):
    for run in range(2):
        replace_table(lake, run)
        newest = back_up(lake, repo)["id"]
    ((_, digest),) = listed(repo, newest).values()
    pieces = [repo / "dredge-repository.json", *sorted((repo / "backups" / newest).iterdir())]
    cases = [(piece, harm) for piece in pieces for harm in HARMS]
    cases += [(objects(repo)[digest], harm) for harm in HARMS[:2]]
    for piece, harm in thinned(cases, 4):
        sound = piece.read_bytes()
        harm(piece)
        before = stored(repo)
        assert str(piece) in messages(backups(repo, "--keep-last", 1, expect=3))
        assert stored(repo) == before
        if piece in pieces and harm != flip_a_bit:
            assert str(piece) in messages(backups(repo, expect=3))
        piece.write_bytes(sound)
    (repo / "backups" / newest / "objects.parquet").write_bytes(b"")
    assert back_up(lake, repo)["complete"]
    assert backups(repo, "--keep-last", 1)["backups_removed"] == 2


def test_pruning_and_a_backup_keep_apart(lake, repo):
    lake.build(shapes.two_files)
    args = ("backup", lake.address, "--repo", repo, "--threads", 1)
    prune = ("backups", "--repo", repo, "--keep-last", 1)
    before_the_pieces = 4  # after the marker, the lease and the objects
    assert run_pausing(args, lambda: dredge(*prune, expect=4), "store_copy", before_the_pieces)
    assert_whole(repo)

    def outlast_the_lease():
        (lease,) = (repo / "leases").iterdir()
        os.utime(lease, (0, 0))
        dredge(*prune)

    shutil.rmtree(repo)
    assert run_pausing(args, outlast_the_lease, "store_copy", before_the_pieces, expect=(1,))
    assert (manifests(repo), objects(repo)) == ([], {})


@pytest.mark.duckdb
def test_a_repository_in_format_1_stays_readable(lake, repo, tmp_path):
    """Written from the documented layout, not by dredge. Later formats must leave this as it is."""
    lake.build(shapes.two_files)
    uuid = lake.value("SELECT schema_uuid::VARCHAR FROM meta.ducklake_schema")
    times = "SELECT snapshot_time::VARCHAR FROM meta.ducklake_snapshot ORDER BY snapshot_id"
    (oldest,), *_, (newest,) = lake.sql(times)
    owner = {"format": 1, "lake": "old.ducklake", "lake_mark": sha256(uuid.encode())[:8]}
    folder = repo / "backups/20260131-070000-123456-9f3a"
    folder.mkdir(parents=True)
    shutil.copy(lake.catalog, folder / "catalog.duckdb")
    values = []
    for file_id, file in enumerate(lake.files()):
        digest = sha256(file.read_bytes())
        (repo / "objects" / digest[:2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, repo / "objects" / digest[:2] / digest)
        path, size = file.relative_to(lake.data), file.stat().st_size
        values.append(f"('{path}', false, 'data', {file_id}, {size}, '{digest}', 0, 0)")
    duckdb.execute(
        f"COPY (FROM (VALUES {', '.join(values)}) v(path, outside, kind, file_id, bytes, sha256,"
        f" modified_us, identity)) TO '{folder}/objects.parquet'"
    )
    manifest = owner | {"id": folder.name, "data_path": lake.data, "snapshots": [[0, 3]]}
    manifest |= {"taken_at": newest, "oldest_snapshot_at": oldest, "newest_snapshot_at": newest}
    manifest |= {"complete": True, "encrypted": False, "failsafe": False, "later_marks": []}
    manifest |= {"objects": 2, "bytes": lake.disk_bytes(), "bytes_copied": 0}
    manifest |= {"objects_missing": 0, "keep_us": 0}
    for member, name in (("catalog", "catalog.duckdb"), ("object_list", "objects.parquet")):
        content = (folder / name).read_bytes()
        manifest[member] = {"bytes": len(content), "sha256": sha256(content)}
    seal(folder / "manifest.json", manifest)
    seal(repo / "dredge-repository.json", owner)

    assert backups(repo, "--keep-last", 1)["backups"][0]["snapshots"] == [[0, 3]]
    copy = Lake(f"{tmp_path}/copy.ducklake", f"{tmp_path}/copy/")
    dredge("restore", "--repo", repo, "--to", copy.address, "--data-path", copy.data)
    assert copy.value("SELECT sum(k) FROM t") == 4950
    assert back_up(lake, repo)["objects_copied"] == 0
    amend(repo, folder.name, format=2)
    assert "format 2" in dredge("backups", "--repo", repo, expect=1).stderr


def test_buckets_as_source_and_as_repository(bucket, object_store, repo, tmp_path):
    lake, gateway, keys = bucket
    lake.build(shapes.stream, 3)
    assert back_up(lake, repo)["objects_copied"] == 3
    assert_whole(repo)
    assert "inside" in lake.run("backup", "--repo", lake.data + "repo", expect=2).stderr
    remote = lake.data.replace("/lake/", "/repo")
    assert back_up(lake, remote)["objects_copied"] == 3

    # A locked bucket: nothing can be deleted or overwritten. The data files cannot be read either.
    written = set()

    def lock(method, path):
        deletes = method == "DELETE" or (method == "POST" and "delete" in path)
        if deletes or (method == "PUT" and path in written) or "ducklake-" in path.split("?")[0]:
            return 409, "ObjectLockedByBucketPolicy"
        written.add(path)
        return None

    gateway.fault = lock
    for _ in range(2):
        assert back_up(lake, remote)["objects_copied"] == 0
    backups(remote, "--keep-last", 1, env=lake.env, expect=1)
    assert len(backups(remote, env=lake.env)["backups"]) == 3
    gateway.fault = None
    assert backups(remote, "--keep-last", 1, env=lake.env)["backups_removed"] == 2
    name = lake.data.split("/")[2]
    left = object_store[1].list_objects_v2(Bucket=name, Prefix="repo/")["Contents"]
    assert (len(left), len(keys())) == (1 + 3 + 3, 3)

    local = Lake(f"{tmp_path}/local.ducklake", f"{tmp_path}/local/", env=lake.env)
    local.build(shapes.two_files)
    assert back_up(local, remote + "-of-a-disk")["objects_copied"] == 2
