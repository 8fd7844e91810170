"""A copy is a whole lake at every moment, follows its source, and overwrites nobody's work."""

import json
import shutil
from pathlib import Path

import faults
import pytest
import quack
import shapes
from lake import KEEP_HISTORY, Lake, dredge, literal, rows
from oracle import current
from restoring import history, lake_in

FORGET = (*KEEP_HISTORY, "--expire-older-than", "0s")


def to(copy):
    return ("--to", copy.address, "--data-path", copy.data)


def names(lake):
    return [path.relative_to(lake.data) for path in lake.files()]


def hidden(lake):
    return sorted(path.name[:13] for path in Path(lake.data).rglob(".*"))


def add_rows(lake):
    lake.sql("INSERT INTO t FROM t LIMIT 20")


def holds(lake):
    return json.loads(lake.run("queue", "--json").stdout)["hold"]


@pytest.fixture
def copy(tmp_path):
    return lake_in(tmp_path / "copy")


@pytest.fixture
def small(lake):
    lake.sql("CREATE TABLE t AS SELECT range AS id, 'row ' || range AS note FROM range(100)")
    add_rows(lake)
    return lake


@pytest.mark.sampled(3)
@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres"])
def test_a_copy_follows_writes_and_maintenance(small, new_lake, kind):
    copy = new_lake(kind, "copy")
    first = small.report("copy", *to(copy))
    assert first["created"] and first["objects_copied"] == first["objects"]
    add_rows(small)
    small.sql("ALTER TABLE t ADD COLUMN price DECIMAL(5, 2)", "INSERT INTO t (id) VALUES (-1)")
    before = copy.state()
    assert small.report("copy", *to(copy), "--dry-run")["objects_copied"] == 1
    assert copy.state() == before
    assert small.report("copy", "--to", copy.address)["objects_copied"] == 1
    assert history(copy) == history(small)
    small.run("maintain", *FORGET)
    assert small.report("copy", *to(copy))["objects_removed"] > 0
    assert names(copy) == names(small) and current(copy) == current(small)
    assert hidden(copy) == [".dredge-lake-"]
    copy.run("check", "--deep")


@pytest.mark.sqlite
@pytest.mark.occasional(2)
def test_what_would_lose_work_is_refused(small, copy, tmp_path):
    other = lake_in(tmp_path / "other")
    (tmp_path / "other").mkdir()
    other.sql("CREATE TABLE t AS FROM range(100)")
    small.run("copy", *to(copy))
    copy.sql("INSERT INTO t (id) VALUES (-2)")
    before = [lake.state() for lake in (small, copy, other)]
    new = tmp_path / "new.ducklake"
    for source, catalog, data, why in (
        (small, copy.address, copy.data, "commits of its own"),
        (small, other.address, other.data, "is no copy"),
        (other, copy.address, copy.data, "is no copy"),
        (small, small.address, tmp_path / "free", "the lake itself"),
        (small, new, small.data, "overlaps"),
        (small, new, small.data + "inner", "overlaps"),
        (small, new, other.data, "another lake's"),
    ):
        assert why in source.run("copy", "--to", catalog, "--data-path", data, expect=2).stderr
    assert [lake.state() for lake in (small, copy, other)] == before and not new.exists()


@pytest.mark.sqlite
@pytest.mark.sampled(2)
@pytest.mark.parametrize("kind", ["duckdb", "sqlite"])
@pytest.mark.occasional(4)
def test_erased_rows_leave_the_copy(small, new_lake, kind):
    copy = new_lake(kind, "copy")
    small.sql(
        "INSERT INTO t VALUES (7, 'inlined secret')",
        "ALTER TABLE t SET PARTITIONED BY (id)",
        "INSERT INTO t SELECT 7, 'filed' FROM range(20)",
    )
    small.run("copy", *to(copy))
    assert b"inlined secret" in copy.file.read_bytes()
    assert Path(copy.data, "main/t/id=7").exists()
    stranger = Path(copy.data, "main/t/ducklake-of-an-open-transaction.parquet")
    stranger.touch()
    small.run("erase", "--table", "t", "--where", "id = 7", "--no-writers")
    small.run("copy", *to(copy))
    stranger.unlink()
    assert not Path(copy.data, "main/t/id=7").exists()
    assert b"inlined secret" not in copy.file.read_bytes()
    assert names(copy) == names(small) and history(copy) == history(small)


@pytest.mark.sqlite
@pytest.mark.occasional(6)
def test_files_that_go_during_a_copy_are_not_missed(small, copy):
    command = ("copy", small.address, *to(copy))
    faults.run_pausing(command, lambda: small.run("maintain", *FORGET), "store_copy", at=2)
    assert names(copy) == names(small) and history(copy) == history(small)
    add_rows(small)
    small.files()[-1].unlink()
    before = history(copy)
    assert "is missing" in dredge(*command, expect=1).stderr
    assert history(copy) == before


@pytest.mark.sqlite
@pytest.mark.sampled(2)
@pytest.mark.parametrize("refreshes", [False, True])
@pytest.mark.occasional(2)
def test_each_fault_leaves_a_whole_lake_or_none(small, copy, tmp_path, refreshes):
    command = ("copy", small.address, *to(copy), "--threads", 1)
    home, saved = tmp_path / "copy", tmp_path / "saved"
    home.mkdir(exist_ok=True)
    if refreshes:
        dredge(*command)
    shutil.copytree(home, saved)
    old = history(small)
    add_rows(small)
    small.run("maintain", *FORGET)
    new = history(small)
    calls = ("sql_commit", "store_copy", "store_remove")
    for fault in faults.one_of_each(faults.possible_faults(command), calls):
        shutil.rmtree(home)
        shutil.copytree(saved, home)
        faults.run_with(fault, command)
        if refreshes or copy.file.exists():
            assert history(copy) in (old, new), fault
        dredge(*command)
        assert history(copy) == new and names(copy) == names(small), fault
        assert hidden(copy) == [".dredge-lake-"], fault


@pytest.mark.sqlite
@pytest.mark.occasional(6)
def test_postgres_readers_and_writers_during_a_refresh(small, new_lake):
    copy = new_lake("postgres", "copy")
    small.run("copy", *to(copy))
    small.sql("CREATE TABLE u AS FROM range(50)")
    with copy.open() as db:
        db.execute("BEGIN")
        assert rows(db, "SELECT count(*) FROM meta.ducklake_snapshot") == [(3,)]
        small.run("copy", *to(copy))
        assert rows(db, "SELECT count(*) FROM meta.ducklake_data_file") == [(2,)]
        db.execute("COMMIT")
    add_rows(small)
    command = ("copy", small.address, *to(copy))
    faults.run_pausing(command, lambda: copy.sql("DELETE FROM u"), "store_copy", expect=(2,))
    assert copy.value("SELECT count(*) FROM u") == 0


@pytest.mark.sqlite
@pytest.mark.occasional(12)
def test_added_files_rules_and_holds(small, copy, tmp_path):
    added = tmp_path / "added.parquet"
    small.sql(
        f"COPY (SELECT -5::BIGINT AS id, 'added' AS note) TO {literal(str(added))}",
        f"CALL ducklake_add_data_files('lake', 't', {literal(str(added))})",
    )
    small.run("policy", "--set", "expire_older_than=90d", "--set", f"repo={tmp_path}/backups")
    small.run("copy", *to(copy))
    assert small.report("copy", *to(copy))["objects_copied"] == 0
    assert copy.sql("SELECT rule_key FROM meta.dredge_policy") == [("expire_older_than",)]
    copy.run("pin", "mine")
    assert "pin of its own" in small.run("copy", *to(copy), expect=2).stderr
    copy.run("unpin", "mine")
    copy.run("queue", "--hold")
    small.run("policy", "--unset", "expire_older_than")
    small.run("maintain", *FORGET)
    kept = set(names(copy))
    for _ in range(2):
        small.run("copy", *to(copy), expect=3)
    assert kept < set(names(copy))
    copy.run("queue", "--release")
    small.run("copy", *to(copy))
    wanted = current(small)
    added.unlink(missing_ok=True)
    assert current(copy) == wanted and not kept <= set(names(copy))


@pytest.mark.occasional(6)
def test_a_catalog_moves_and_the_old_one_is_on_hold(small, new_database, tmp_path):
    small.run("policy", "--set", f"repo={tmp_path}/backups")
    moved = Lake(new_database(), small.data)
    command = ("copy", "--to", moved.address, "--catalog-only")
    small.run(*command, "--dry-run")
    assert not holds(small)
    assert small.report(*command)["objects_copied"] == 0
    add_rows(small)
    small.run(*command)
    assert history(moved) == history(small)
    assert holds(small) and not holds(moved)
    assert moved.sql("SELECT rule_key FROM meta.dredge_policy") == [("repo",)]
    small.run("copy", "--to", tmp_path / "third.ducklake", "--catalog-only", expect=2)
    moved.run("maintain", *FORGET)
    small.run(*command, expect=2)


@pytest.mark.occasional(12)
def test_a_bucket_copies_on_the_server(bucket, copy, tmp_path):
    lake, gateway, _ = bucket
    lake.build(shapes.two_files)
    beside = Lake(
        f"{tmp_path}/beside.ducklake", lake.data[:-1] + "2/", secret=lake.secret, env=lake.env
    )
    seen = []
    gateway.fault = lambda *request: seen.append(str(request))
    lake.run("copy", *to(beside))
    gateway.fault = None
    assert seen and not [r for r in seen if "'GET'" in r and ".parquet" in r]
    lake.run("maintain", *FORGET)
    assert lake.report("copy", *to(beside))["objects_removed"] == 2
    beside.run("copy", *to(copy))
    back = Lake(f"{tmp_path}/back.ducklake", lake.data[:-1] + "3/", secret=lake.secret)
    copy.run("copy", *to(back), env=lake.env)
    assert history(back) == history(copy) == history(beside) == history(lake)


@pytest.mark.sqlite
@pytest.mark.occasional(12)
def test_a_duckdb_copy_is_readable_while_many_files_arrive(small, copy):
    small.run("copy", *to(copy))
    small.sql(
        "CREATE TABLE p (id INT)",
        "ALTER TABLE p SET PARTITIONED BY (id)",
        "INSERT INTO p FROM range(210)",
    )
    before = current(copy)
    read = []
    command = ("copy", small.address, *to(copy))
    faults.run_pausing(command, lambda: read.append(current(copy)), "store_copy", at=2)
    assert read == [before] and current(copy) == current(small)


@pytest.mark.sqlite
@pytest.mark.occasional(12)
def test_a_job_copies_its_lake(small, copy, tmp_path):
    lakes = {
        "shop": {"catalog": small.address},
        "mirror": {"catalog": copy.address, "data_path": copy.data},
    }
    job = {"lake": "shop", "steps": [{"copy": {"to": "mirror"}}]}
    (tmp_path / "dredge.yaml").write_text(json.dumps({"lakes": lakes, "jobs": {"sync": job}}))
    for _ in range(2):
        add_rows(small)
        dredge("run", "sync", cwd=tmp_path)
        assert history(copy) == history(small)


@pytest.mark.sqlite
@pytest.mark.occasional(12)
def test_a_copy_on_quack_is_refreshed(small, tmp_path):
    (tmp_path / "quack").mkdir()
    with quack.served(tmp_path / "quack") as copy:
        for _ in range(2):
            small.run("copy", *to(copy), env=copy.env)
            assert sorted(copy.sql("FROM t")) == sorted(small.sql("FROM t"))
            assert names(copy) == names(small)
            add_rows(small)
            small.run("maintain", *FORGET)


@pytest.mark.sqlite
@pytest.mark.sampled(1)
@pytest.mark.parametrize("moves", [False, True])
def test_a_copy_inlines_rows_under_the_current_columns(lake, new_lake, moves):
    """SQLite inlines no VARIANT, so the newest inlined table there has the old columns."""
    lake.sql(
        "CREATE TABLE t (a INT, b INT)",
        "INSERT INTO t VALUES (1, 2)",
        "BEGIN; ALTER TABLE t DROP COLUMN a; ALTER TABLE t ADD COLUMN v VARIANT; COMMIT",
    )
    copy = new_lake("duckdb", "copy")
    copy.data = lake.data if moves else copy.data
    for _ in range(2):
        lake.run("copy", *to(copy), *["--catalog-only"] * moves)
    copy.sql("INSERT INTO t VALUES (3, 4::VARIANT)")
    assert copy.sql("SELECT b, v::INT FROM t ORDER BY b") == [(2, None), (3, 4)]
