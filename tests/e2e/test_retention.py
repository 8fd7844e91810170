"""Pins, keep rules, the time limit and the log of runs."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import shapes
from lake import KEEP_NOTHING, one, step
from oracle import unchanged

EXPIRE = ("--steps", "expire", *KEEP_NOTHING)
PINS_LOCK = 0x64726467706E7301
NO_TIME = ("--max-duration", "1us")


def reasons(report):
    return {s["id"]: s["kept_because"] for s in step(report, "expire")["snapshot_details"]}


def test_a_pinned_snapshot_outlives_expiry(any_lake):
    any_lake.build(shapes.replaced, 6)
    any_lake.run("pin", "it's; audit", "--snapshot", 2)
    assert any_lake.report("pin", "now")["pin"]["snapshot"] == 6
    plan = reasons(any_lake.report("maintain", *EXPIRE, "--dry-run"))
    assert plan[2] == "pinned as it's; audit"
    with unchanged(any_lake):
        any_lake.run("maintain", *KEEP_NOTHING, "--keep-last", 2)
    assert any_lake.snapshots() == [2, 5, 6]
    any_lake.run("unpin", " IT'S; AUDIT ")
    assert [pin["name"] for pin in any_lake.report("pin")["pins"]] == ["now"]
    any_lake.run("policy", "--unset", "keep_last")
    assert step(any_lake.report("maintain", *EXPIRE), "expire")["snapshots"] == 2


def test_listing_and_refusals_change_nothing(lake):
    lake.build(shapes.two_files)
    before = lake.state()
    assert lake.report("pin")["pins"] == []
    assert lake.report("pin", "a", "--snapshot", 9, expect=1)["error"]["code"] == "not_found"
    assert "has no pin" in lake.run("unpin", "a", expect=1).stderr
    assert "needs a name" in lake.run("pin", "--snapshot", 1, expect=2).stderr
    assert "printable" in lake.run("pin", "a\nb", expect=2).stderr
    assert lake.state() == before

    lake.run("pin", "a", "--snapshot", 1)
    before = lake.state()
    lake.run("pin", "a", "--snapshot", 1)
    assert "already pins snapshot 1" in lake.run("pin", "A", expect=1).stderr
    assert lake.state() == before

    lake.sql("CALL ducklake_expire_snapshots('lake', versions => [1])")
    assert lake.report("pin", expect=3)["pins"][0]["lost"]


def test_a_pin_made_after_the_plan_is_honoured(served_lake):
    served_lake.build(shapes.two_files)
    served_lake.run("pin", "first", "--snapshot", 0)
    waiting = (
        "SELECT count(*) FROM postgres_query('meta', 'SELECT 1 FROM pg_locks WHERE NOT granted"
        f" AND objid = {PINS_LOCK % 2**32} AND database ="
        " (SELECT oid FROM pg_database WHERE datname = current_database())')"
    )
    with ThreadPoolExecutor() as pool, served_lake.open() as db:
        db.execute("USE memory; BEGIN")
        db.execute(
            f"CALL postgres_execute('meta', 'SELECT pg_advisory_xact_lock({PINS_LOCK});"
            " INSERT INTO dredge_pins VALUES (''late'', 2, 0)')"
        )
        run = pool.submit(served_lake.report, "maintain", *EXPIRE)
        while not one(db, waiting):
            assert not run.done()
        db.execute("COMMIT")
        report = run.result()
    assert served_lake.snapshots() == [0, 2, 3]
    assert reasons(report)[2] == "pinned during the run"
    assert step(report, "expire")["snapshots"] == 1


def test_keep_rules_agree_with_the_calendar(lake):
    lake.sql(*(f"CREATE TABLE t{i} (k INT)" for i in range(39)))
    chance = random.Random(1)
    hours = sorted(chance.sample(range(0, 24 * 60, 12), 40))
    hours[30], hours[33] = hours[33], hours[30]  # writers' clocks differ
    times = [datetime(2020, 11, 20) + timedelta(hours=h) for h in hours]
    lake.tamper(
        "UPDATE meta.ducklake_snapshot SET snapshot_time ="
        f" {[f'{t}+00' for t in times]}[snapshot_id + 1]::TIMESTAMPTZ"
    )
    rules = {
        "daily": (9, datetime.date),
        "weekly": (8, lambda t: t.isocalendar()[:2]),
        "monthly": (12, lambda t: (t.year, t.month)),
    }
    flags, kept = [], {39}
    for name, (count, period) in rules.items():
        newest = {period(t): times.index(t) for t in sorted(times)}
        expected = {39, *list(newest.values())[-count:]}
        plan = reasons(lake.report("maintain", *EXPIRE, f"--keep-{name}", count, "--dry-run"))
        assert {i for i, why in plan.items() if why} == expected
        assert {plan[i] for i in expected} == {"newest", f"keep-{name}"}
        flags += [f"--keep-{name}", count]
        kept |= expected
    text = lake.run("maintain", *EXPIRE, "--keep-last", 4, "--dry-run").stdout
    assert "would keep, keep-last: 36-38" in " ".join(text.split())
    lake.run("maintain", *EXPIRE, *flags)
    assert lake.snapshots() == sorted(kept)


def test_every_step_stops_at_the_time_limit(lake):
    lake.build(shapes.replaced, 2)
    lake.run("maintain", *EXPIRE)
    lake.build(shapes.two_files)
    lake.sql("INSERT INTO t VALUES (1)")
    (lake.files()[0].parent / "ducklake-stray.parquet").write_bytes(b"x")
    before = lake.state()
    report = lake.report("maintain", *KEEP_NOTHING, *NO_TIME, expect=3)
    left = {n["step"] for n in report["notices"] if "--max-duration" in n["message"]}
    assert left == {"flush", "expire", "merge", "cleanup", "orphans"}
    assert set(reasons(report).values()) == {"newest", "left for the next run"}
    assert lake.state()[1] == before[1]
    for _ in range(2):
        lake.run("maintain", *KEEP_NOTHING, "--max-duration", "1h")
    lake.run("maintain", *KEEP_NOTHING, *NO_TIME)


def test_the_log_holds_the_newest_runs_that_changed_something(any_lake):
    any_lake.build(shapes.two_files)
    report = any_lake.report("maintain")
    any_lake.run("maintain")
    assert any_lake.sql(
        "SELECT run_number, outcome, live_bytes_before, live_bytes_after, written_bytes"
        " FROM meta.dredge_runs"
    ) == [
        (
            1,
            "succeeded",
            report["before"]["live_bytes"],
            report["after"]["live_bytes"],
            step(report, "merge")["bytes_out"],
        )
    ]
    any_lake.tamper("INSERT INTO meta.dredge_runs (run_number) FROM range(2, 201)")
    any_lake.run("maintain", *EXPIRE)
    assert any_lake.sql("SELECT min(run_number), count(*) FROM meta.dredge_runs") == [(2, 200)]
