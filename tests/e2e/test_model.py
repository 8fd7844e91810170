"""Random writes, schema changes and maintenance, against a twin that is never maintained.

Maintenance makes snapshots of its own, so the twins' ids drift apart; `Twins.ids` pairs them.
MODEL_SEEDS=100 runs more seeds than the few that every test run takes.
"""

import os
import random

import duckdb
import pytest
import stock
from lake import KEEP_HISTORY, Lake, one, rows

SEEDS = int(os.environ.get("MODEL_SEEDS", 3))
ROWS = "SELECT count(*), sum(hash(r::VARCHAR, rowid)) FROM t r AT (VERSION => {}) WHERE {}"
# Under a WHERE, DuckLake's feed can show an update's new row as an insert.
FEED = """SELECT change_type, count(*) FILTER ({1}) AS n, sum(hash(c::VARCHAR)) FILTER ({1})
    FROM (SELECT * EXCLUDE snapshot_id FROM ducklake_table_changes('lake', 'main', 't', {0}, {0})) c
    GROUP BY 1 HAVING n > 0 ORDER BY 1"""
HEAD = "SELECT max(snapshot_id) FROM meta.ducklake_snapshot"


class Writer:
    """Makes the statements. `k` is never changed or reused, and `p` is for partitioning."""

    def __init__(self, rng):
        self.rng, self.keys, self.names = rng, 0, 0
        self.columns, self.narrow = [], []
        self.further = ""  # values for columns that are never altered

    def insert(self):
        first, self.keys = self.keys, self.keys + self.rng.choice((1, 4, 30, 120))
        extra = self.further + "".join(f", k * 7 % 11 AS {name}" for name in self.columns)
        return (
            f"INSERT INTO t BY NAME SELECT k, k % 3 AS p, 0 AS v, 's' || k AS s{extra}"
            f" FROM range({first}, {self.keys}) r(k)"
        )

    def some_rows(self):
        low = self.rng.randrange(self.keys + 1)
        high = low + self.rng.choice((0, 3, 25, 150))
        # With `=`, the twin would miss the rows that buckets hide there, and only there.
        span = f"k BETWEEN {low} AND {high}" if low < high else f"abs(k) = {low}"
        return self.rng.choice((span, span, f"k % 13 = {low % 13}", "k < 2"))

    def delete(self):
        return f"DELETE FROM t WHERE {self.some_rows()}"

    def update(self):
        change = self.rng.choice(("v = v + 1", "p = (p + 1) % 3"))
        return f"UPDATE t SET {change} WHERE {self.some_rows()}"

    def fresh_name(self):
        self.names += 1
        return f"c{self.names}"

    def alter(self):
        kind = self.rng.choice(("add", "add", "drop", "rename", "widen", "partition", "sort"))
        if kind == "partition":
            key = self.rng.choice(("p", "bucket(2, k)"))
            return f"ALTER TABLE t SET PARTITIONED BY ({key})"
        if kind == "sort":
            return f"ALTER TABLE t SET SORTED BY ({self.rng.choice(('s', 'v DESC, k'))})"
        if kind == "add" or not self.columns:
            self.columns.append(name := self.fresh_name())
            self.narrow.append(name)
            return f"ALTER TABLE t ADD COLUMN {name} INT DEFAULT {self.rng.choice(('NULL', 5))}"
        if kind == "widen" and self.narrow:
            return f"ALTER TABLE t ALTER {self.narrow.pop()} TYPE BIGINT"
        name = self.columns.pop(self.rng.randrange(len(self.columns)))
        self.narrow = [other for other in self.narrow if other != name]
        if kind == "drop":
            return f"ALTER TABLE t DROP {name}"
        self.columns.append(self.fresh_name())
        return f"ALTER TABLE t RENAME {name} TO {self.columns[-1]}"

    def statement(self):
        kinds = (self.insert, self.delete, self.update, self.alter)
        return self.rng.choices(kinds, (5, 2, 3, 2))[0]()


class Twins:
    def __init__(self, maintained, twin):
        self.maintained, self.twin = maintained, twin
        self.ids = {}  # a snapshot of the maintained lake: the twin's with the same rows
        self.written = {}  # those that a write made: the twin's that the same write made
        self.expected = {}
        self.kept = "true"  # of the twin's rows, those that were not erased from the other

    def write(self, statements):
        with self.maintained.open() as ours, self.twin.open() as theirs:
            for db in (ours, theirs):
                db.execute("SET threads = 1")  # row ids and the feed vary on several
            for statement in statements:
                before = one(theirs, HEAD)
                for db in (ours, theirs):
                    db.execute(statement)
                head = one(theirs, HEAD)
                self.ids[one(ours, HEAD)] = head
                if head != before:
                    self.written[one(ours, HEAD)] = head
                    self.expect(theirs, head)

    def expect(self, theirs, snapshot):
        self.expected[snapshot] = [
            rows(theirs, query.format(snapshot, self.kept)) for query in (ROWS, FEED)
        ]

    def delete_from_twin(self, where):
        with self.twin.open() as theirs:
            theirs.execute("SET threads = 1")
            theirs.execute(f"DELETE FROM t WHERE {where}")
            for snapshot in {*self.expected, head := one(theirs, HEAD)}:
                self.expect(theirs, snapshot)
        self.ids[self.maintained.head()] = head

    def age(self):
        before = self.maintained.head()
        self.maintained.run("maintain", "--steps", "age")
        self.ids.update(dict.fromkeys(range(before + 1, self.maintained.head())))  # partly aged
        self.delete_from_twin("d < '2100-01-01'")

    def erase(self, where):
        self.maintained.run("erase", "--table", "t", "--where", where, "--no-writers")
        self.kept += f" AND NOT ({where})"
        self.delete_from_twin(where)

    def compare(self, promised=None):
        """Snapshots that are not among the `promised` may fail to read, but never read wrong."""
        with self.maintained.open() as db:
            db.execute("SET threads = 1")
            kept = [i for (i,) in rows(db, "SELECT snapshot_id FROM meta.ducklake_snapshot")]
            for snapshot in sorted(set(kept) - {0}):
                twin = self.ids[max(i for i in self.ids if i <= snapshot)]
                if twin is None:
                    continue
                content, feed = self.expected[twin]
                try:
                    assert rows(db, ROWS.format(snapshot, True)) == content, f"snapshot {snapshot}"
                    if snapshot in self.written and snapshot - 1 in kept:
                        assert rows(db, FEED.format(snapshot, True)) == feed, f"feed of {snapshot}"
                except duckdb.IOException:
                    assert promised is not None and not {snapshot - 1, snapshot} <= promised
                    if snapshot in promised:
                        assert rows(db, ROWS.format(snapshot, True)) == content, (
                            f"snapshot {snapshot}"
                        )
            assert one(db, "SELECT count(*) FROM t") == content[0][0]


def maintenance(rng):
    steps = ["cleanup", "orphans", *(s for s in list(stock.CALLS)[:4] if rng.random() < 0.8)]
    return (
        *("--steps", ",".join(steps), "--expire-older-than", "0s", *KEEP_HISTORY),
        *("--keep-last", rng.choice((1, 5, 12, 1000))),
        *("--rewrite-delete-threshold", rng.choice((0.1, 0.5, 0.95))),
        *("--target-file-size", rng.choice(("4KB", "512MB", "512MB"))),
    )


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.sampled(3)
def test_a_maintained_lake_reads_like_its_twin(seed, tmp_path, new_database):
    rng = random.Random(seed)
    catalogs = (f"{tmp_path}/ours.ducklake", f"sqlite:{tmp_path}/ours.sqlite", None)
    lake = Lake(catalogs[seed % 3] or new_database(), f"{tmp_path}/ours/")
    twins = Twins(lake, Lake(f"{tmp_path}/twin.ducklake", f"{tmp_path}/twin/"))
    writer = Writer(rng)
    twins.write(["CREATE TABLE t (k BIGINT, p INT, v INT, s VARCHAR)"])
    for turn in range(4):
        twins.write([writer.statement() for _ in range(9)])
        if rng.random() < 0.3:
            lake.run("pin", f"pin{turn}", "--snapshot", rng.choice(lake.snapshots()))
        lake.run("maintain", *maintenance(rng))
        twins.compare()
    assert lake.commits("inline_flush") > 0


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.sampled(3)
def test_a_table_with_a_short_history_reads_right_or_not_at_all(seed, tmp_path):
    rng = random.Random(seed)
    lake = Lake(f"sqlite:{tmp_path}/ours.sqlite", f"{tmp_path}/ours/")
    twins = Twins(lake, Lake(f"{tmp_path}/twin.ducklake", f"{tmp_path}/twin/"))
    writer, pinned = Writer(rng), set()
    twins.write(["CREATE TABLE t (k BIGINT, p INT, v INT, s VARCHAR)"])
    twins.write(["INSERT INTO t (k) FROM range(-50, 0)", "DELETE FROM t"])  # so some file ends
    lake.sql("CREATE TABLE audit (k INT)")
    lake.run("policy", "--table", "audit", "--set", "expire_older_than=365d")
    flags = ("--expire-older-than", "0s", "--keep-last", 2, *KEEP_HISTORY)
    for turn in range(3):
        twins.write([writer.statement() for _ in range(7)])
        if turn == 1:
            pinned.add(lake.head())
            lake.run("pin", "kept")
        lake.run("maintain", *flags, "--target-file-size", rng.choice(("4KB", "512MB")))
    twins.compare(promised=pinned | set(lake.snapshots()[-2:]))
    assert lake.snapshots()[0] == 0
    assert lake.value("SELECT count(deleted_at_us) FROM meta.dredge_released") > 0
    assert lake.report("check", "--deep")["errors"] == 0


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.sampled(3)
@pytest.mark.occasional(2)
def test_rows_age_come_into_order_and_are_erased_as_in_the_twin(seed, tmp_path, new_database):
    rng = random.Random(seed)
    catalogs = (f"{tmp_path}/ours.ducklake", f"sqlite:{tmp_path}/ours.sqlite", None)
    lake = Lake(catalogs[seed % 3] or new_database(), f"{tmp_path}/ours/")
    twins = Twins(lake, Lake(f"{tmp_path}/twin.ducklake", f"{tmp_path}/twin/"))
    writer = Writer(rng)
    old = "k % 17 = 0 OR k // 60 % 3 = 1"
    writer.further = f", if({old}, DATE '2020-01-01', DATE '2200-01-01') AS d"
    twins.write(
        [
            "CREATE TABLE t (k BIGINT, p INT, v INT, s VARCHAR, d DATE)",
            "ALTER TABLE t SET SORTED BY (s)",
        ]
    )
    lake.run("policy", "--table", "t", "--set", "row_ttl=10d on d", "--set", "cluster=true")

    def put_in_order():
        narrowed = ("--full", "--where", writer.some_rows())
        flags = rng.choice((("--full",), narrowed, ("--steps", "cluster")))
        lake.run("maintain", "--steps", "merge,rewrite", *flags, *maintenance(rng))

    def erase():
        twins.erase(f"{writer.some_rows()} AND k < {writer.keys}")

    for _ in range(2):
        jobs = [twins.age, put_in_order, erase]
        for job in rng.sample(jobs, len(jobs)):
            twins.write([writer.statement() for _ in range(4)])
            job()
        twins.compare()
    assert lake.report("check", "--deep")["errors"] == 0
