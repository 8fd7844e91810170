"""With a repository, maintenance removes only what a backup holds."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import shapes
from faults import Pristine, one_of_each, possible_faults, run_pausing, run_with
from lake import DREDGE, KEEP_NOTHING, Lake, dredge, step
from oracle import content, current
from repository import manifests

ENGINES = ("native", "duckdb")

pytestmark = pytest.mark.sqlite


def plant(lake, name="ducklake-orphan.parquet"):
    orphan = lake.files()[0].parent / name
    orphan.write_text(f"the content of {name}")
    os.utime(orphan, (0, 0))
    return orphan


def backups(repo):
    return [manifest["id"] for manifest in manifests(repo)]


def restore(repo, home, *flags):
    home.mkdir()
    target = Lake(f"{home}/catalog.ducklake", f"{home}/data/")
    dredge("restore", "--repo", repo, "--to", target.address, "--data-path", target.data, *flags)
    return target


def digests(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.duckdb
def test_all_that_a_run_removes_comes_back(lake, repo, tmp_path, engine):
    """Two flushes make a snapshot and files that are born and removed in the same run."""
    lake.build(shapes.stream, 3)
    lake.sql("INSERT INTO events (id) VALUES (-1)", "CREATE TABLE t AS SELECT 1 AS k")
    lake.sql("DELETE FROM events WHERE id < 150")
    orphan = plant(lake)
    with lake.open() as db:
        wanted = content(db, 2)
    flags = (*KEEP_NOTHING, "--repo", repo, "--engine", engine)
    before = lake.state()
    planned = lake.report("maintain", *flags, "--dry-run")
    assert lake.state() == before and not repo.exists()

    report = lake.report("maintain", *flags)
    assert step(planned, "orphans")["files"] == step(report, "orphans")["files"] == 1
    assert step(report, "cleanup")["waiting"] == lake.queued() == 0
    assert (
        engine != "native" or step(planned, "cleanup")["files"] == step(report, "cleanup")["files"]
    )
    taken = [backup["id"] for backup in report["failsafe"]["backups"]]
    copies = [restore(repo, tmp_path / name, "--backup", name) for name in taken]
    events = [event for entry in report["steps"] for event in entry["file_details"]]
    deleted = {Path(event["path"]).name for event in events if event["action"] == "deleted"}
    assert deleted <= {path.name for copy in copies for path in copy.files()}
    expired = {s["id"] for s in step(report, "expire")["snapshot_details"] if not s["kept_because"]}
    assert expired <= {snapshot for copy in copies for snapshot in copy.snapshots()}
    with copies[0].open() as db:
        assert content(db, 2) == wanted
    assert not orphan.exists()
    assert orphan.name in Path(copies[0].data, orphan.relative_to(lake.data)).read_text()


def test_what_appears_after_the_backup_is_saved_or_left(served_lake, repo, tmp_path):
    lake = served_lake
    lake.build(shapes.two_files)
    lake.sql("CREATE TABLE small AS SELECT 1 AS k")  # to flush, so that a backup comes first
    late = {}

    def write():
        """Runs as the first backup gives up its lease."""
        lake.sql("CREATE TABLE brief AS FROM range(100)")
        late["snapshot"], late["content"] = lake.head(), current(lake)
        lake.sql("DROP TABLE brief")

    args = ("maintain", lake.address, *KEEP_NOTHING, "--repo", repo)
    assert run_pausing((*args, "--steps", "flush,expire,cleanup"), write, "store_remove") == 1
    assert len(backups(repo)) > 1
    assert len(lake.snapshots()) == 1 and len(lake.files()) == 3
    assert (
        current(restore(repo, tmp_path / "new", "--snapshot", late["snapshot"])) == late["content"]
    )

    assert run_pausing(args, lambda: late.update(orphan=plant(lake)), "store_remove") == 1
    assert late["orphan"].exists()
    lake.run("maintain", *KEEP_NOTHING, "--repo", repo)
    assert not late["orphan"].exists()


@pytest.mark.duckdb
def test_without_a_complete_backup_nothing_is_deleted(lake, repo):
    lake.build(shapes.replaced, 3)
    plant(lake)
    flags = (*KEEP_NOTHING, "--repo", repo)
    repo.write_text("a file in the folder's place")
    lake.run("maintain", "--steps", "flush")  # which leaves the marker
    before = lake.state()
    report = lake.report("maintain", *flags, expect=3)
    assert [entry["skipped"] for entry in report["steps"]] == [
        *(None, "no_backup", None, None, "no_backup", "no_backup")
    ]
    assert lake.state() == before
    repo.unlink()
    lake.run("policy", "--set", f"repo={repo}")
    lake.files()[0].unlink()
    before = lake.state()
    assert (
        "skipped: no backup" in lake.run("maintain", *flags, "--engine", "duckdb", expect=3).stdout
    )
    assert lake.state() == before


def test_a_dry_run_foretells_a_backup_that_would_be_refused(lake, repo, tmp_path):
    secret = Lake(f"{tmp_path}/secret.ducklake", f"{tmp_path}/secret/", ", ENCRYPTED")
    secret.sql("CREATE TABLE t (k INT)")
    flags = ("--repo", repo, "--steps", "expire", *KEEP_NOTHING)
    assert "passphrase" in secret.run("maintain", *flags, "--dry-run", expect=3).stderr
    secret.run("maintain", *flags, env={"DREDGE_PASSPHRASE": "open sesame"})
    assert len(secret.snapshots()) == 1
    lake.sql("CREATE TABLE t (k INT)")
    assert "another lake" in lake.run("maintain", *flags, "--dry-run", expect=3).stderr


def test_a_fault_never_costs_a_file_that_no_backup_has(lake, repo, tmp_path):
    lake.build(shapes.replaced, 2)
    plant(lake)
    originals = digests(lake.data)
    pristine = Pristine(lake, tmp_path / "pristine")
    args = ("maintain", lake.address, *KEEP_NOTHING, "--repo", repo)
    faults = [fault for fault in possible_faults(args) if fault.call.startswith("store_")]
    for fault in one_of_each(faults, ("store_copy",)):
        shutil.rmtree(repo, ignore_errors=True)
        pristine.restore()
        run_with(fault, args)
        assert originals <= digests(lake.data) or backups(repo), fault
        assert originals <= digests(lake.data) | digests(repo), fault


def test_runs_prune_only_their_own_backups_once_their_time_is_past(lake, repo):
    lake.build(shapes.replaced, 2)

    def maintain(*flags):
        lake.build(shapes.replaced, 1)
        return lake.report("maintain", *KEEP_NOTHING, "--repo", repo, *flags)["failsafe"]

    (brief,) = maintain("--failsafe", "1ms")["backups"]
    assert backups(repo) == [brief["id"]], "the last good backup stays"
    users = lake.report("backup", "--repo", repo)["id"]
    weekly = maintain()
    assert weekly["backups_pruned"] == 1 and weekly["bytes_freed"] > 0
    maintain("--failsafe", "1ms")
    (newest,) = maintain("--failsafe", "1ms")["backups"]
    assert backups(repo) == [users, weekly["backups"][0]["id"], newest["id"]]
    dredge("drill", "--repo", repo, "--backup", users)


def test_the_summary_says_whether_deletions_are_final(lake, repo, tmp_path):
    lake.build(shapes.replaced, 2)
    assert "final" not in lake.run("maintain").stdout
    assert "needs a repository" in lake.run("maintain", "--failsafe", "1d", expect=2).stderr
    assert lake.run("maintain", *KEEP_NOTHING, "--dry-run").stdout.count("final") == 1
    project = (
        f"lakes:\n  shop: {{catalog: {lake.catalog}, repo: repo, maintain: {{failsafe: 3d}}}}\n"
    )
    (tmp_path / "dredge.yaml").write_text(project)
    dredge("queue", "shop", cwd=tmp_path)
    assert not repo.exists()
    text = dredge("maintain", "shop", *KEEP_NOTHING, cwd=tmp_path).stdout
    assert "restored for 3 days" in text and "final" not in text
    assert len(backups(repo)) == 1


def test_the_queue_shows_which_files_are_backed_up(lake, repo):
    lake.build(shapes.stream, 2)
    saved = {str(path) for path in lake.files()}
    backup = lake.report("backup", "--repo", repo)["id"]
    lake.build(shapes.append, 1, 200, 2)
    lake.run("maintain")
    files = lake.report("queue", "--repo", repo)["files"]
    assert len(files) == 3
    for file in files:
        held = file["path"] in saved
        assert (file["backed_up"], file["backup"]) == (held, backup if held else None)
    assert "2 backed up" in lake.run("queue", "--repo", repo).stdout


def test_a_catalog_that_went_back_is_put_on_hold(lake, repo, tmp_path):
    lake.build(shapes.stream, 2)
    shutil.copy(lake.file, tmp_path / "earlier")
    lake.build(shapes.append, 2, 200, 2)
    lake.run("backup", "--repo", repo)
    shutil.copy(tmp_path / "earlier", lake.file)
    assert (
        "gone back"
        in lake.run("backup", "--repo", shutil.copytree(repo, f"{repo}2"), expect=3).stderr
    )
    assert lake.report("queue")["hold"]

    shutil.copy(tmp_path / "earlier", lake.file)
    lake.build(shapes.append, 3, 200, 10)  # now it has other snapshots under the same ids
    files, before = set(lake.files()), lake.state()
    flags = (*KEEP_NOTHING, "--repo", repo)
    assert "gone back" in lake.run("maintain", *flags, "--dry-run", expect=3).stderr
    assert lake.state() == before
    assert "gone back" in lake.run("maintain", *flags, expect=3).stderr
    assert files <= set(lake.files())
    assert "Released" in lake.run("queue", "--release").stdout
    assert step(lake.report("maintain", *flags), "orphans")["files"] == 2


@pytest.mark.duckdb
def test_a_catalog_that_carries_on_is_never_put_on_hold(any_lake, repo):
    any_lake.build(shapes.stream, 2)
    flags = (*KEEP_NOTHING, "--steps", "expire", "--repo", repo)
    any_lake.run("maintain", *flags)
    any_lake.build(shapes.append, 1, 200, 2)
    assert any_lake.report("maintain", *flags)["hold"] is None


def alter(path):
    """Flip a bit as a disk would, leaving the size and the time."""
    data, was = bytearray(path.read_bytes()), path.stat()
    data[len(data) // 2] ^= 16
    path.chmod(0o644)
    path.write_bytes(data)
    os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("engine", ENGINES)
def test_an_altered_file_is_not_merged_and_can_be_mended(lake, repo, engine):
    lake.build(shapes.two_files)
    wanted, victim = current(lake), lake.files()[0]
    flags = ("--repo", repo, "--engine", engine)
    lake.run("backup", "--repo", repo)
    alter(victim)
    for more in (("--dry-run",), ("--steps", "merge"), ()):
        assert "--missing-objects" in lake.run("maintain", *flags, *more, expect=3).stderr
    os.utime(victim)  # so that a backup reads it again
    lake.run("maintain", *flags, expect=3)
    assert lake.live_files() == 2
    dredge("restore", "--repo", repo, "--to", lake.address, "--missing-objects")
    lake.run("maintain", *flags)
    assert (lake.live_files(), current(lake)) == (1, wanted)


def test_an_added_file_counts_as_altered_unless_it_is_added_again(lake, repo, tmp_path):
    added = tmp_path / "added.parquet"
    write = f"COPY (SELECT {{}}::INT AS k) TO '{added}'".format
    add = f"CALL ducklake_add_data_files('lake', 't', '{added}')"
    lake.sql("CREATE TABLE t (k INT)", write(1), add)
    lake.run("backup", "--repo", repo)
    lake.sql(write(2))
    assert "altered" in lake.run("backup", "--repo", repo, expect=3).stderr
    lake.sql("DELETE FROM t", add)
    lake.run("backup", "--repo", repo)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("engine", ENGINES)
def test_a_bad_copy_is_replaced_before_its_original_goes(lake, repo, engine):
    lake.build(shapes.two_files)
    lake.run("maintain", "--steps", "merge")
    plant(lake)
    originals = digests(lake.data)
    lake.run("backup", "--repo", repo, "--with-orphans")
    for copy in repo.glob("objects/*/*"):
        alter(copy)
    kept = lake.files()
    lake.run("maintain", *KEEP_NOTHING, "--repo", repo, "--engine", engine)
    assert (len(kept), len(lake.files())) == (4, 1)
    assert originals <= digests(lake.data) | digests(repo)


def test_an_original_stays_while_a_locked_bucket_keeps_its_bad_copy(lake, bucket, object_store):
    (remote, gateway, _), client = bucket, object_store[1]
    lake.build(shapes.two_files)
    orphan, repo = plant(lake), remote.data
    lake.run("backup", "--repo", repo, "--with-orphans", env=remote.env)
    digest = hashlib.sha256(orphan.read_bytes()).hexdigest()
    where = {"Bucket": repo.split("/")[2], "Key": f"lake/objects/{digest[:2]}/{digest}"}
    client.put_object(**where, Body=bytes(orphan.stat().st_size))
    gateway.fault = lambda method, target: (
        method == "PUT" and digest in target and (409, "ObjectLockedByBucketPolicy")
    )
    flags = ("--steps", "orphans", "--repo", repo)
    assert "cannot be replaced" in lake.run("maintain", *flags, env=remote.env, expect=3).stderr
    content = orphan.read_bytes()
    gateway.fault = None
    lake.run("maintain", *flags, env=remote.env)
    assert not orphan.exists() and client.get_object(**where)["Body"].read() == content


def test_a_workers_result_from_an_altered_file_is_refused(lake, repo, tmp_path):
    lake.build(shapes.two_files)
    lake.run("backup", "--repo", repo)
    victim = lake.files()[0]
    victim.write_bytes(victim.read_bytes().replace(b"DuckDB version", b"DuckDB Version"))
    tasks, results = lake.run("plan").stdout, tmp_path / "results"
    results.write_bytes(subprocess.check_output([DREDGE, "work"], input=tasks.encode()))
    assert "--missing-objects" in lake.run("commit", results, "--repo", repo, expect=3).stderr
    dredge("restore", "--repo", repo, "--to", lake.address, "--missing-objects")
    assert lake.live_files() == 2
