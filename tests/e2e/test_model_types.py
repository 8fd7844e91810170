"""The model test on columns of every type, with promotions, defaults and added files.

Readers in three time zones judge each run of maintenance. MODEL_SEEDS=100 runs more seeds.
"""

import random
from contextlib import contextmanager

import duckdb
import pyarrow.parquet as pq
import pytest
from lake import KEEP_NOTHING, Lake, literal, rows
from oracle import ZONES, snapshot_ids
from test_model import SEEDS, Writer, maintenance
from test_types import VALUES as PLAIN_VALUES

# Beside the extremes, the values that a careless cast or Parquet would change.
TRICKY = {
    "INTEGER": (16777217,),
    "BIGINT": (2**53 + 1,),
    "UBIGINT": (2**53 + 1,),
    "HUGEINT": (2**100 + 1,),
    "TIMETZ": ("12:00:00+02",),
    "INTERVAL": ("1 microsecond",),
    "TIMESTAMP": ("2026-03-08 02:30:00", "2026-11-01 01:30:00"),
}
VALUES = {kind: (*some, *TRICKY.get(kind, ())) for kind, some in PLAIN_VALUES.items()} | {
    "DATE": ("2026-03-08", "1969-12-31"),  # which every TIMESTAMP can hold
    "TIMESTAMP": ("1969-12-31 23:59:59.123456", *TRICKY["TIMESTAMP"]),
    "VARIANT": ("text", "7"),
    "GEOMETRY": ("POINT (1 2)", "LINESTRING (0 0, 3 4)"),
    "INTEGER[]": ("[16777217, NULL]", "[]"),
    "BIGINT[]": (f"[{2**53 + 1}]",),
    "HUGEINT[]": ("[5]",),
    "STRUCT(t TIMESTAMP)": ("{'t': '2026-03-08 02:30:00'}", "{'t': NULL}"),
    "STRUCT(t TIMESTAMPTZ)": ("{'t': '2026-03-08 02:30:00+01'}",),
}
NOT_IN_ARROW = ("HUGEINT", "TIMETZ", "INTERVAL", "VARIANT", "GEOMETRY", "UUID", "JSON")


def promotions():
    """DuckLake allows those to the type that DuckDB would give a list of both."""
    found = {kind: [] for kind in VALUES}
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        for narrow in VALUES:
            for wide in VALUES:
                if narrow == wide or is_nested(narrow) != is_nested(wide):
                    continue
                try:
                    same = f"typeof([NULL::{narrow}, NULL::{wide}]) = typeof([NULL::{wide}])"
                    casts = (
                        f"{literal(value)}::{narrow}::{wide}::TEXT" for value in VALUES[narrow]
                    )
                    if rows(db, f"SELECT {same}, {', '.join(casts)}")[0][0]:
                        found[narrow].append(wide)
                except duckdb.Error:
                    continue  # a reader could not cast these values either
    return found


def is_nested(kind):
    return kind.endswith("]") or kind.startswith(("STRUCT", "MAP"))


@pytest.fixture(scope="module")
def wider():
    return promotions()


def cycle(kind):
    """An expression that runs through the values of a type, and NULL, as `k` grows."""
    some = [*map(literal, VALUES[kind]), "NULL"]
    return f"[{', '.join(some)}][1 + k % {len(some)}]::{kind}"


def takes_a_default(kind):
    return not is_nested(kind) and kind not in ("VARIANT", "GEOMETRY")


class TypedWriter(Writer):
    def __init__(self, rng, wider, folder):
        super().__init__(rng)
        self.wider, self.folder, self.typed = wider, folder, {}
        self.defaulted = set()

    def select(self, count, columns):
        first, self.keys = self.keys, self.keys + count
        values = "".join(f", {cycle(self.typed[name])} AS {name}" for name in columns)
        return (
            f"SELECT k, (k % 3)::INT AS p, 0 AS v, 's' || k AS s{values}"
            f" FROM range({first}, {self.keys}) r(k)"
        )

    def insert(self):
        return f"INSERT INTO t BY NAME {self.select(self.rng.choice((3, 15, 40)), self.typed)}"

    def add_file(self):
        """From pyarrow, or merged by another lake. It lacks some of the columns."""
        home = self.folder / self.fresh_name()
        home.mkdir()
        other = Lake(f"{home}/catalog.ducklake", f"{home}/data/")
        names = [
            name
            for name, kind in self.typed.items()
            if self.rng.random() < 0.8 and not any(part in kind for part in NOT_IN_ARROW)
        ]
        first, second = self.select(12, names), self.select(12, names)
        with other.open() as db:
            if self.rng.random() < 0.5:
                pq.write_table(db.sql(first).to_arrow_table(), path := home / "part.parquet")
            else:
                db.execute(f"CREATE TABLE t AS {first}; INSERT INTO t {second}")
                db.execute("CALL ducklake_merge_adjacent_files('lake')")
                db.execute("CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")
                (path,) = other.files()
        options = "allow_missing => true, ignore_extra_columns => true"
        return f"CALL ducklake_add_data_files('lake', 't', {literal(path)}, {options})"

    def add_column(self):
        name, kind = self.fresh_name(), self.rng.choice(list(VALUES))
        default = takes_a_default(kind) and self.rng.random() < 0.5
        self.typed[name] = kind
        if default:
            self.defaulted.add(name)
        clause = f" DEFAULT {literal(self.rng.choice(VALUES[kind]))}" if default else ""
        return f"ALTER TABLE t ADD COLUMN {name} {kind}{clause}"

    def promotions_of(self, name):
        """Less those after which DuckLake cannot parse the column's statistics or its default."""
        kind = self.typed[name]
        if name in self.defaulted and kind == "BOOLEAN":
            return []
        barred = (
            ("VARIANT", "JSON") if name in self.defaulted or kind == "VARIANT" else ("VARIANT",)
        )
        return [wide for wide in self.wider[kind] if wide not in barred]

    def alter(self):
        free = [name for name in self.typed if self.promotions_of(name)]
        action = self.rng.choice(("add", "add", "promote", "promote", "promote", "drop", "sort"))
        if action == "promote" and free:
            name = self.rng.choice(free)
            self.typed[name] = self.rng.choice(self.promotions_of(name))
            return f"ALTER TABLE t ALTER {name} TYPE {self.typed[name]}"
        if action == "drop" and self.typed:
            del self.typed[name := self.rng.choice(list(self.typed))]
            return f"ALTER TABLE t DROP {name}"
        return "ALTER TABLE t SET SORTED BY (s)" if action == "sort" else self.add_column()

    def statement(self):
        kinds = (self.insert, self.add_file, self.delete, self.update, self.alter)
        return self.rng.choices(kinds, (5, 1, 1, 1, 5))[0]()


def readings(db, snapshot):
    seen = {}
    for zone in ZONES:
        db.execute(f"SET TimeZone = '{zone}'")
        query = f"SELECT rowid, COLUMNS(*)::TEXT FROM t AT (VERSION => {snapshot}) ORDER BY k"
        for name, values in db.sql(query).to_arrow_table().to_pydict().items():
            seen[zone, name] = values
    return seen


@contextmanager
def same_in_every_zone(lake):
    with lake.open() as db:
        snapshots = snapshot_ids(db)[1:] or snapshot_ids(db)
        before = {i: readings(db, i) for i in snapshots[::-4][:3]}
    yield
    with lake.open() as db:
        kept = snapshot_ids(db)
        assert readings(db, kept[-1]) == before[snapshots[-1]]
        for snapshot in set(before).intersection(kept[:-1]):
            assert readings(db, snapshot) == before[snapshot], f"snapshot {snapshot}"


def test_every_promotion_and_default_survives_a_rewrite(lake, wider):
    """A rewrite gives a file the newest columns, however exact or inexact the way there was."""
    pairs = [(narrow, wide) for narrow in VALUES for wide in wider[narrow]]
    defaults = [(kind, v) for kind in VALUES if takes_a_default(kind) for v in VALUES[kind]]
    values = ", ".join(f"{cycle(narrow)} AS c{i}" for i, (narrow, _) in enumerate(pairs))
    lake.sql(
        f"CREATE TABLE t AS SELECT k, {values} FROM range(30) r(k)",
        "BEGIN",
        *(f"ALTER TABLE t ALTER c{i} TYPE {wide}" for i, (_, wide) in enumerate(pairs)),
        *(
            f"ALTER TABLE t ADD d{i} {kind} DEFAULT {literal(value)}"
            for i, (kind, value) in enumerate(defaults)
        ),
        "COMMIT",
        "DELETE FROM t WHERE k > 11",
    )
    with same_in_every_zone(lake):
        lake.run("maintain", "--rewrite-delete-threshold", 0.5)
    assert lake.commits("rewrite_delete") == 1
    lake.run("check", "--deep")


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.sampled(3)
def test_random_histories_read_the_same_in_every_zone(seed, lake, wider, tmp_path):
    rng = random.Random(seed)
    writer = TypedWriter(rng, wider, tmp_path)
    create = "CREATE TABLE t (k BIGINT, p INT, v INT, s VARCHAR)"
    lake.sql("BEGIN", create, *(writer.add_column() for _ in range(6)), "COMMIT")
    for turn in range(3):
        lake.sql("SET threads = 1", *(writer.statement() for _ in range(9)))
        policy = maintenance(rng) if turn < 2 else KEEP_NOTHING
        with same_in_every_zone(lake):
            lake.run("maintain", *policy)
    assert lake.commits("inline_flush") > 0
