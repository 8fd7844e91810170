"""History by table: a table with a shorter window lets its files go, and no read gives a part."""

import duckdb
import faults
import pytest
from lake import KEEP_HISTORY, Lake, dredge, rows, step
from oracle import snapshot_ids

EARLY, LATE = 3, 5  # `events` has two files and a delete file; it has been replaced since
READ = "SELECT count(*), sum(hash(r, rowid)) FROM {} r AT (VERSION => {})"
WAIT = ("--steps", "expire,cleanup")
NOW = (*WAIT, *KEEP_HISTORY)


def audit_and_events(lake):
    """A month-old lake, in which `audit` keeps a year and `events` the default week."""
    lake.sql(
        "BEGIN",
        "CREATE TABLE audit AS FROM range(100) r(k)",
        "CREATE TABLE events AS FROM range(100) r(k)",
        "COMMIT",
        "INSERT INTO events FROM range(100, 200)",
        "DELETE FROM events WHERE k < 50",
        "DELETE FROM audit",
        "CREATE OR REPLACE TABLE events AS FROM range(500, 600) r(k)",
    )
    lake.tamper("UPDATE meta.ducklake_snapshot SET snapshot_time = now() - INTERVAL 30 DAY")
    lake.run("policy", "--table", "audit", "--set", "expire_older_than=365d")
    return lake


def readings(lake):
    """The rows of each table at each snapshot, or None where the read fails."""
    found = {}
    with lake.open() as db:
        for snapshot in set(snapshot_ids(db)) - {0}:
            for table in ("audit", "events"):
                try:
                    found[table, snapshot] = rows(db, READ.format(table, snapshot))
                except duckdb.IOException:
                    found[table, snapshot] = None
    return found


def released(whole):
    return {key: None if key[0] == "events" and key[1] < LATE else whole[key] for key in whole}


@pytest.fixture
def shop(tmp_path):
    return audit_and_events(Lake(f"sqlite:{tmp_path}/catalog.sqlite", f"{tmp_path}/data/"))


@pytest.mark.parametrize("engine", ("native", "duckdb"))
@pytest.mark.sampled(6)
def test_released_files_wait_go_and_expire(any_lake, engine):
    lake = audit_and_events(any_lake)
    whole, before, engine = readings(lake), lake.state(), ("--engine", engine)
    assert step(lake.report("maintain", *NOW, *engine, "--dry-run"), "expire")["files"] == 3
    assert lake.state() == before
    assert step(lake.report("maintain", *WAIT, *engine), "cleanup")["waiting"] == 3
    assert lake.queued() == 0, "a stock cleanup must not find them"
    assert lake.value("SELECT version FROM meta.dredge_format") == 2
    assert [(f["released"], f["in_use"]) for f in lake.report("queue")["files"]] == [
        (True, False)
    ] * 3
    locked = lake.report("maintain", *NOW, *engine, "--lock-retention", "1d")
    assert step(locked, "cleanup")["waiting"] == 3
    assert readings(lake) == whole

    lake.run("policy", "--unset", "lock_retention")
    assert step(lake.report("maintain", *NOW, *engine), "cleanup")["files"] == 3
    assert readings(lake) == released(whole)
    lake.run("policy", "--table", "audit", "--unset", "expire_older_than")
    lake.run("maintain", *NOW, *engine)
    assert (lake.snapshots(), len(lake.files()), lake.queued()) == ([LATE], 1, 0)
    assert lake.value("SELECT count(*) FROM meta.dredge_released") == 0


def test_in_a_bucket_and_beside_the_stock_calls(bucket):
    lake, _, keys = bucket
    audit_and_events(lake)
    lake.sql("DELETE FROM events WHERE k < 530", "DELETE FROM events WHERE k = 599")
    lake.sql("CREATE OR REPLACE TABLE events AS FROM range(50) r(k)")
    cleanup = step(lake.report("maintain", *NOW, "--expire-older-than", "0s"), "cleanup")
    assert cleanup["files"] == 4 and cleanup["bytes"] > 0
    assert len(keys()) == 3, "the delete file that has inlined deletes to come stays"
    lake.sql("CHECKPOINT")
    assert lake.value("SELECT count(*) FROM events") == 50
    assert lake.report("check")["findings"] == []


def test_whatever_comes_to_keep_a_released_file_saves_it(shop):
    files = shop.files()
    shop.run("maintain", *WAIT)
    cleanup = ("--steps", "cleanup", *KEEP_HISTORY)
    shop.run("queue", "--hold")
    shop.run("maintain", *NOW, expect=3)
    shop.run("queue", "--release")
    for rule in ("expire_older_than=90d", "keep_last=3"):
        shop.run("policy", "--set", rule)
        shop.run("maintain", *cleanup)
        shop.run("policy", "--unset", rule.partition("=")[0])
    pauses = faults.run_pausing(
        ("maintain", shop.address, *cleanup),
        lambda: shop.run("pin", "late", "--snapshot", EARLY),
        call="sql_begin",
    )
    assert (pauses, shop.files()) == (1, files)
    shop.run("maintain", *NOW)
    assert (shop.files(), shop.report("queue")["files"]) == (files, [])


def test_a_file_that_is_shared_or_lies_outside_stays(shop, tmp_path):
    inside, outside = f"{shop.data}shared.parquet", tmp_path / "outside.parquet"
    add = "CALL ducklake_add_data_files('lake', '{}', '{}')"
    shop.sql(
        *(f"COPY (FROM range(20) r(k)) TO '{path}'" for path in (inside, outside)),
        *(add.format(*pair) for pair in (("audit", inside), ("events", inside))),
        add.format("events", outside),
        "DROP TABLE events",
    )
    shop.run("maintain", *NOW, "--expire-older-than", "0s")
    assert [path.parent.name for path in shop.files()] == ["audit"]
    assert outside.exists() and shop.value("SELECT sum(k) FROM audit") == 190


def test_every_command_knows_a_released_file_from_a_lost_one(shop, tmp_path):
    whole, repo = readings(shop), ("--repo", tmp_path / "repo")
    report = shop.report("maintain", *NOW, *repo)
    kept = next(path for path in shop.files() if path.parent.name == "audit")
    assert report["after"]["history_bytes"] == kept.stat().st_size
    assert shop.report("status", "--no-listing")["bytes"]["history"] == kept.stat().st_size
    assert shop.report("check", "--deep")["findings"] == []
    assert shop.report("backup", *repo)["complete"]
    dredge("drill", *repo)
    dredge("restore", *repo, "--to", shop.address, "--missing-objects")
    back = ("rollback", "--table", "events", "--snapshot", EARLY)
    assert shop.report(*back, "--dry-run")["backup"]
    assert "main.events" in shop.run("pin", "old", "--snapshot", EARLY, expect=3).stderr

    def restore(name, *flags, expect=0):
        copy = Lake(f"{tmp_path}/{name}.ducklake", f"{tmp_path}/{name}/")
        flags += ("--to", copy.address, "--data-path", copy.data, "--snapshot", EARLY)
        done = dredge("restore", *repo, *flags, expect=expect)
        return done.stderr if expect else readings(copy)

    assert restore("early") == {key: whole[key] for key in whole if key[1] <= EARLY}
    newest = shop.report("backup", *repo)["id"]
    assert "had released" in restore("partial", "--backup", newest, expect=1)

    kept.unlink()
    assert [f["path"] for f in shop.report("check", expect=3)["findings"]] == [str(kept)]
    shop.run("check", "--repair", "--drop-lost-files", "--save-to", tmp_path / "rows.json")
    assert readings(shop)["events", EARLY] is None


def test_dead_rows_go_by_a_new_file_and_never_from_the_past(shop):
    shop.sql("DELETE FROM events WHERE k < 540")
    whole, flags = readings(shop), ("--expire-older-than", "0s", *KEEP_HISTORY)
    assert step(shop.report("maintain", *flags), "rewrite")["rows_dropped"] == 40
    assert readings(shop)["events", LATE] == whole["events", LATE]
    shop.run("maintain", *flags)
    now = readings(shop)
    assert (now["events", LATE], now["events", shop.head()]) == (None, whole["events", LATE + 1])
    assert len([path for path in shop.files() if path.parent.name == "events"]) == 1


@pytest.mark.parametrize("part", range(6))
@pytest.mark.sampled(6)
def test_a_fault_at_any_call_leaves_no_file_lost(shop, tmp_path, part):
    whole, pristine = readings(shop), faults.Pristine(shop, tmp_path / "pristine")
    command, gone = ("maintain", shop.address, *NOW, "--threads", 1), released(whole)
    for fault in faults.chosen(faults.possible_faults(command), others=6)[part::6]:
        print(fault)  # shown if an assertion fails
        pristine.restore()
        faults.run_with(fault, command)
        assert all(found in (whole[key], gone[key]) for key, found in readings(shop).items())
        assert shop.report("check")["findings"] == []
        dredge(*command)
        assert (len(shop.files()), shop.report("queue")["files"]) == (2, [])
