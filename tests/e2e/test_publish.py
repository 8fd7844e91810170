"""`dredge publish`: the target equals the share's query, and holds nothing else."""

import hmac
import json
import random
import re
from pathlib import Path

import pytest
from faults import chosen, possible_faults, run_pausing, run_with
from lake import KEEP_NOTHING, Lake, dredge, literal, rows

KEY = "a long random key for the test"
WORD = re.compile(rb"[ -~]{3,}")
ENV = {"MASK_KEY": KEY}
PEOPLE = (
    "CREATE TABLE people AS SELECT range AS id, ['DE', 'FR'][1 + range % 2] AS country,"
    " 'p' || range || '@hidden.org' AS email, 'v' || range || 'x' AS visible,"
    " 'hidden' AS hidden_note FROM range(200)"
)
GERMANS = {"columns": ["id", "visible", "pseudonym(email) AS email"], "where": "country = 'DE'"}


def masked(text, key=KEY):
    return text and hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


class Share:
    def __init__(self, home, source, target=None):
        self.file, self.source = home / "dredge.yaml", source
        self.target = target or Lake(f"sqlite:{home}/theirs/catalog.sqlite", f"{home}/theirs/data/")
        self.env = {**ENV, **source.env, **self.target.env}
        self.args = ("publish", "partner", "--project", self.file)
        self.define({"people": GERMANS})

    def define(self, tables, jobs=None, **more):
        lakes = {
            "ours": {"catalog": self.source.address},
            "theirs": {"catalog": self.target.address, "data_path": self.target.data},
        }
        share = {"from": "ours", "to": "theirs", "key": "${MASK_KEY}", "tables": tables, **more}
        share = {name: value for name, value in share.items() if value is not None}
        self.file.write_text(
            json.dumps({"lakes": lakes, "shares": {"partner": share}, "jobs": jobs})
        )

    def run(self, *flags, expect=0, **env):
        done = dredge(*self.args, "--json", *flags, env={**self.env, **env}, expect=expect)
        assert KEY not in done.stdout + done.stderr
        return json.loads(done.stdout)

    def publish(self, **env):
        """Return what happened to the first table."""
        return self.run("--no-writers", **env)["tables"][0]

    def refusal(self, **env):
        return str(self.run(expect=2, **env)["error"])

    def assert_germans(self):
        wanted = self.source.sql("SELECT id, visible, email FROM people WHERE country = 'DE'")
        assert sorted(self.target.sql("FROM people")) == sorted(
            (*r[:2], masked(r[2])) for r in wanted
        )

    def exposed(self):
        """All that a reader of the target can get at, as text: names, bytes and decoded values."""
        paths = list(Path(self.target.data).rglob("*"))
        if not self.target.catalog.startswith("postgres:"):
            paths += self.target.file.parent.glob(f"{self.target.file.name}*")
        found = [str(path.relative_to(self.file.parent)) for path in paths]
        found += [
            w.decode() for p in paths if p.is_file() for w in set(WORD.findall(p.read_bytes()))
        ]
        with self.target.open() as db:
            names = "FROM duckdb_tables() SELECT table_name WHERE database_name = 'meta'"
            names += " AND schema_name IN ('main', 'public')"
            places = [f"meta.{name}" for (name,) in rows(db, names)]
            places += [f"read_parquet({literal(p)})" for p in paths if p.suffix == ".parquet"]
            found += rows(db, " UNION ALL ".join(f"SELECT r::VARCHAR FROM {p} r" for p in places))
        return str(found)


@pytest.fixture
def share(new_lake, tmp_path):
    source = new_lake("sqlite", "ours")
    source.sql(PEOPLE)
    return Share(tmp_path, source)


class Model:
    """Changes a source and its share at random. Each value is a token that no other row has."""

    def __init__(self, share, seed):
        self.share, self.random = share, random.Random(seed)
        self.columns, self.shown, self.where = ["c0q", "c1q"], {"c0q": "c0q"}, "kind <> 0"
        self.everything, self.second, self.key = False, True, KEY
        self.tokens, self.next = {"c0q", "c1q", "otherq", "sideq"}, 0
        share.source.sql(
            "CREATE TABLE t (id BIGINT, kind INT, c0q VARCHAR DEFAULT 'hidden', c1q VARCHAR)",
            "COMMENT ON TABLE t IS 'hidden'; COMMENT ON COLUMN t.c0q IS 'hidden'",
            "CREATE TABLE hidden AS SELECT 'hidden' AS note FROM range(20)",
            "CREATE SCHEMA sideq; CREATE TABLE sideq.otherq AS SELECT 1 AS n",
            self.insert(60),
        )

    def fresh(self):
        self.next += 1
        return self.next

    def value(self, row):
        return f"'t{self.fresh()}r' || {row} || 'q'"

    def insert(self, count=None):
        first, count = self.fresh() * 1000, count or self.random.choice([2, 40])
        values = ", ".join(self.value("range") for _ in self.columns)
        return f"INSERT INTO t SELECT {first} + range, range % 3, {values} FROM range({count})"

    def some(self):
        return f"id % {self.random.choice([3, 7, 41])} = {self.random.randrange(3)}"

    def update(self):
        column = self.random.choice(self.columns)
        change = self.random.choice([f"{column} = {self.value('id')}", "kind = (kind + 1) % 3"])
        return f"UPDATE t SET {change} WHERE {self.some()}"

    def change_rows(self):
        message = "CALL lake.set_commit_message('hidden', 'hidden')"
        delete = f"DELETE FROM t WHERE {self.some()}"
        choices = [[self.insert()], [self.update()], [delete], [self.insert(40), self.update()]]
        self.share.source.sql("BEGIN", *self.random.choice(choices), message, "COMMIT")

    def change_schema(self):
        name, old = f"c{self.fresh()}q", self.random.choice(self.columns)
        self.tokens.add(name)
        change = f"ADD COLUMN {name} VARCHAR DEFAULT 't{self.fresh()}r0q'"
        if self.random.random() < 0.5:
            change = f"RENAME COLUMN {old} TO {name}"
            self.columns.remove(old)
            self.shown.pop(old, None)
        elif self.random.random() < 0.4 and len(self.columns) > 1:
            change, name = f"DROP COLUMN {old}", None
            self.columns.remove(old)
            self.shown.pop(old, None)
        self.columns += [name] if name else []
        self.share.source.sql(f"ALTER TABLE t {change}")

    def change_definition(self):
        pick = self.random.choice
        names = self.random.sample(self.columns, self.random.randint(0, len(self.columns)))
        self.shown = {name: pick([name, f"pseudonym({name}) AS {name}"]) for name in names}
        self.where = pick(["kind <> 0", "kind = 1", "id % 2 = 0 OR kind = 2", "false"])
        self.everything, self.second = self.random.random() < 0.25, pick([True, False])
        self.key = pick([KEY, KEY * 3])

    def maintain(self):
        self.share.source.run("maintain", *self.random.choice([(), (), ("--full",), KEEP_NOTHING]))

    def check(self):
        share = self.share
        columns = "*" if self.everything else ["id", *self.shown.values()]
        tables = {"t": {"columns": columns, "where": self.where}}
        share.define(tables | ({"sideq.otherq": {"columns": "*"}} if self.second else {}))
        outcome = share.publish(MASK_KEY=self.key)
        names = ["id", "kind", *self.columns] if self.everything else ["id", *self.shown]
        hashed = [not self.everything and "pseudonym" in self.shown.get(n, "") for n in names]
        with share.source.open() as db:
            plain = rows(db, f"SELECT {', '.join(names)} FROM t WHERE {self.where}")
            stored = rows(db, f"SELECT {', '.join(self.columns)} FROM t")
        wanted = [
            tuple(masked(v, self.key) if h else v for v, h in zip(row, hashed, strict=True))
            for row in plain
        ]
        with share.target.open() as db:
            assert sorted(rows(db, "FROM t")) == sorted(wanted)
            assert [column[0] for column in rows(db, "DESCRIBE t")] == names
        self.tokens |= {value for row in stored for value in row}
        allowed = {*names, *(value for row in wanted for value in row)}
        self.tokens |= {value for value in allowed if len(str(value)) == 64}
        allowed |= {"sideq", "otherq"} if self.second else set()
        exposed = share.exposed()
        assert [t for t in {*self.tokens, "hidden", KEY} - allowed if t in exposed] == []
        return outcome


@pytest.mark.sampled(12)
@pytest.mark.parametrize("seed", range(12))
def test_random_changes_reach_the_target_and_nothing_else_does(new_lake, tmp_path, seed):
    kinds = ["sqlite", "duckdb", "postgres"]
    source, target = new_lake(kinds[seed % 3], "ours"), new_lake(kinds[seed // 3 % 3], "theirs")
    model = Model(Share(tmp_path, source, target), seed)
    others = [model.change_schema, model.change_definition, model.maintain, None, None, None]
    model.random.shuffle(others)
    assert model.check()["rebuilt"]
    refreshes = 0
    for other in others:
        for change in [model.change_rows, model.change_rows, *filter(None, [other])]:
            change()
        refreshes += not model.check()["rebuilt"]
    assert refreshes
    target.run("check", "--deep")


def test_what_has_left_stays_an_hour_for_readers(share):
    share.run()
    share.source.sql("DELETE FROM people WHERE id IN (0, 98)")
    assert share.run()["tables"][0]["rows_removed"] == 2
    assert share.target.sql("SELECT min(id) FROM people") == [(2,)]
    assert share.target.value("SELECT count(*) FROM people AT (VERSION => 1)") == 100
    share.target.tamper(
        "UPDATE meta.ducklake_snapshot SET snapshot_time = '2020-01-01 00:00:00+00'"
    )
    share.source.sql("UPDATE people SET hidden_note = 'more' WHERE id < 50")
    assert share.run()["commit"] is None, "a private change must not show"
    assert "v98x" not in share.exposed() and share.target.snapshots() == [2]
    assert share.target.sql("SELECT max(rowid) - min(rowid) FROM people") == [(97,)]
    share.assert_germans()


@pytest.mark.sampled(6)
@pytest.mark.parametrize("cause", ["key", "erased", "history", "time", "writer", "missing"])
def test_a_table_is_rebuilt_where_a_refresh_would_be_wrong(share, cause):
    if cause == "time":
        share.define({"people": {**GERMANS, "where": "country = 'DE' AND year(now()) > 2000"}})
    share.publish(MASK_KEY="another" if cause == "key" else KEY)
    share.source.sql("DELETE FROM people WHERE id = 2")
    if cause == "erased":
        share.source.run("erase", "--table", "people", "--where", "id = 4")
    elif cause == "history":
        share.source.run("maintain", *KEEP_NOTHING)
    elif cause == "writer":
        share.target.sql("UPDATE people SET id = -1 WHERE id = 2")
    elif cause == "missing":
        share.source.tamper("DELETE FROM meta.dredge_share_maps")
    outcome = share.publish()
    assert outcome["rebuilt"] and {"missing": "ids"}.get(cause, cause) in outcome["reason"]
    share.assert_germans()
    assert "v2x" not in share.exposed()
    share.target.run("check", "--deep")


@pytest.mark.occasional(3)
def test_rows_that_share_an_id_are_told_apart(share):
    for first in (1000, 2000):
        insert = f"INSERT INTO people SELECT {first} + range, 'DE', 'e', 'v', '' FROM range(30)"
        share.source.sql(
            "BEGIN", insert, f"UPDATE people SET visible = 'w' WHERE id >= {first}", "COMMIT"
        )
    share.publish()
    share.source.sql("DELETE FROM people WHERE id = 1003")
    share.publish()
    share.assert_germans()


@pytest.mark.occasional(3)
def test_types_and_names_survive(share):
    share.source.sql(
        'CREATE TABLE "odd ""one" AS SELECT range AS "a b",'
        " {'x y': [range], 'm': MAP {1: 'a'}} AS s,"
        " 1.5::DECIMAL(9, 2) AS d, to_timestamp(range) AS ts, 'nan'::DOUBLE AS f,"
        " uuid() AS u FROM range(30)"
    )
    made = [
        '{\'k, ("\': [s, s], \'ts\': ts} AS "n ""x"',
        "CAST(d AS DECIMAL(12, 3)) as e",
        "u AS v",
    ]
    share.define({'odd "one': {"columns": ["a b", "s", "ts", "f", *made]}})
    query = f'SELECT "a b", s, ts, f, {", ".join(made)} FROM "odd ""one"'
    for change in ("SELECT 1", 'DELETE FROM "odd ""one" WHERE "a b" = 3'):
        share.source.sql(change)
        share.publish()
        for form in (
            "SELECT r::VARCHAR FROM ({}) r ORDER BY 1",
            "SELECT column_name, column_type FROM (DESCRIBE {})",
        ):
            assert share.target.sql(form.format('FROM "odd ""one"')) == share.source.sql(
                form.format(query)
            )
    share.target.run("check", "--deep")


@pytest.mark.occasional(3)
def test_files_stay_small_and_few(share):
    share.source.sql("INSERT INTO people SELECT 1000 + range, 'DE', '', '', '' FROM range(300000)")
    share.define({"people": {"columns": ["id"]}})
    share.publish()
    first = set(share.target.files())
    for n in range(8):
        share.source.sql(f"INSERT INTO people (id) VALUES (-1 - {n})")
        assert share.publish()["rows_written"] == 1
    share.source.sql("DELETE FROM people WHERE id = 150000")
    share.publish()
    assert len(first) == 3 and len(first & set(share.target.files())) == 2
    assert share.target.live_files() <= 6
    digest = "SELECT count(*), sum(hash(id)) FROM people"
    assert share.target.sql(digest) == share.source.sql(digest)


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"columns": ["(SELECT max(email) FROM people) AS x"]}, "subquery"),
        ({"columns": ["(FROM read_text('dredge.yaml') SELECT content) AS x"]}, "subquery"),
        ({"columns": ["id"], "where": "current_setting('temp_directory') > ''"}, "than the row"),
        ({"columns": ["COLUMNS(*) AS x"]}, "star"),
        ({"columns": ["id, email AS x"]}, "not one expression"),
        ({"columns": ["lower(email)"]}, "needs a name"),
        ({"columns": ["id", "visible AS ID"]}, "two columns"),
        ({"columns": ["emial"]}, "did you mean email"),
        ({"columns": ["id::BIT AS b"]}, "cast it"),
        ({"columns": []}, "give this table columns"),
        ({"where": "true"}, "give this table columns"),
        ({"columns": "*", "where": None}, "one condition"),
        ({"columns": "*", "where": ""}, "is empty"),
        ({"columns": "*", "where": "id"}, "true or false"),
        ({"columns": "*", "were": "false"}, "where"),
    ],
)
def test_a_bad_definition_creates_nothing(share, table, words):
    share.define({"people": table})
    assert words in share.refusal()
    assert not share.target.file.parent.exists()


def test_without_a_key_nothing_is_created(share):
    assert "MASK_KEY" in share.refusal(MASK_KEY="") and "MASK_KEY" in share.refusal(MASK_KEY=" ")
    share.define({"people": GERMANS}, key=None)
    assert "needs a key" in share.refusal()
    assert not share.target.file.parent.exists()


@pytest.mark.occasional(3)
def test_a_failing_expression_shows_no_value(share):
    share.define({"people": {"columns": ["email::INT AS n"]}})
    message = share.refusal()
    assert "TRY_CAST" in message and "hidden" not in message and share.target.files() == []


@pytest.mark.sampled(3)
@pytest.mark.parametrize("clash", ["catalog", "inside", "above", "tables", "files", "share"])
def test_a_target_must_be_the_shares_alone(share, new_lake, tmp_path, clash):
    other = new_lake("sqlite", "other")
    other.sql(PEOPLE)
    if clash == "share":
        Share(tmp_path, other).publish()
    share.target.catalog = {"catalog": share.source.catalog, "tables": other.catalog}.get(
        clash, share.target.catalog
    )
    paths = {"inside": share.source.data + "x/", "above": f"{tmp_path}/ours/"}
    share.target.data = (paths | dict.fromkeys(["tables", "files"], other.data)).get(
        clash, share.target.data
    )
    share.define({"people": GERMANS})
    before = share.source.state(), other.state()
    words = {"catalog": "source's catalog", "tables": "did not make", "files": "other data"}
    assert (words | {"share": "belongs to"}).get(clash, "overlaps") in share.refusal()
    assert (share.source.state(), other.state()) == before


@pytest.mark.occasional(3)
def test_a_new_target_has_the_tables_that_ducklake_makes(share, new_lake):
    share.target, stock = new_lake("duckdb", "theirs"), new_lake("duckdb", "stock")
    share.define({"people": GERMANS})
    share.publish()
    described = "SELECT table_name, column_name, data_type, column_index FROM duckdb_columns()"
    layout = (
        f"{described} WHERE database_name = 'meta' AND table_name LIKE 'ducklake%' ORDER BY ALL"
    )
    assert share.target.sql(layout) == stock.sql(layout) != []


@pytest.mark.occasional(2)
def test_a_job_publishes_and_masks_the_key(share):
    steps = [{"publish": "partner"}, {"publish": {"share": "partner", "no_writers": True}}]
    jobs = {
        "bare": {"steps": [*steps, {"run": "echo $MASK_KEY"}]},
        "own": {"lake": "ours", "steps": steps},
    }
    share.define({"people": GERMANS}, jobs)
    for job in jobs:
        done = dredge("run", job, "--project", share.file, env=ENV)
        assert KEY not in done.stdout + done.stderr
    share.assert_germans()
    assert share.target.snapshots() == [1]


@pytest.mark.occasional(4)
@pytest.mark.parametrize("side", ["source", "target"])
def test_either_lake_may_be_in_a_bucket(bucket, new_lake, tmp_path, side):
    remote, _, keys = bucket
    local = new_lake("sqlite", "local")
    share = Share(tmp_path, *((remote, local) if side == "source" else (local, remote)))
    share.source.sql(PEOPLE)
    share.publish()
    share.source.sql("DELETE FROM people WHERE id < 50")
    assert not share.publish()["rebuilt"]
    share.assert_germans()
    assert len(keys() if side == "target" else local.files()) == 1


@pytest.mark.occasional(4)
def test_an_encrypted_source_gets_an_encrypted_target(new_lake, tmp_path):
    share = Share(tmp_path, new_lake("sqlite", "ours", options=", ENCRYPTED"))
    share.source.sql("LOAD httpfs", PEOPLE)
    share.publish()
    share.source.sql("LOAD httpfs", "DELETE FROM people WHERE id = 2")
    assert not share.publish()["rebuilt"]
    share.assert_germans()
    assert [path.read_bytes()[:4] for path in share.target.files()] == [b"PARE"]


@pytest.mark.occasional(3)
def test_a_writer_that_comes_between_is_seen_whole(share):
    share.publish()
    share.source.sql("DELETE FROM people WHERE id < 40")
    changes = (
        "INSERT INTO people VALUES (-2, 'DE', 'a', 'b', 'c')",
        "DELETE FROM people WHERE id = 50",
    )
    run_pausing(share.args, lambda: share.source.sql(*changes), "store_fetch", env=share.env)
    share.assert_germans()


@pytest.mark.occasional(2)
@pytest.mark.sampled(12)
@pytest.mark.parametrize("part", range(12))
def test_after_any_fault_the_next_refresh_is_right(share, part):
    """The source moves on after each fault, so that a map which is out of step would show."""
    args, evens = (*share.args, "--no-writers"), iter(range(1000, 10**6, 2))

    def change():
        n = next(evens)
        insert = f"INSERT INTO people VALUES ({n}, 'DE', 'e', 'v{n}x', '')"
        share.source.sql(insert, f"DELETE FROM people WHERE id = {n - 2}")
        return f"v{n - 2}x"

    change()
    share.publish()
    change()
    faults = possible_faults(args, share.env)
    for fault in chosen(faults, 6)[part::12]:
        before = share.target.sql("FROM people ORDER BY id")
        change()
        run_with(fault, args, share.env)
        if share.target.sql("FROM people ORDER BY id") != before:
            share.assert_germans()
        gone = change()
        assert not share.publish()["rebuilt"], fault
        share.assert_germans()
        assert gone not in share.exposed() and len(share.target.files()) == 1, fault


def test_values_that_parquet_would_round_are_refused(share):
    exact = ["to_seconds(id) AS took", "[id::HUGEINT] AS big", "{t: TIMETZ '10:00:00+00'} AS s"]
    share.define({"people": {"columns": exact}})
    share.publish()
    for rounded in ("to_microseconds(id)", "[9223372036854775807::HUGEINT + id]"):
        share.define({"people": {"columns": ["id", f"{rounded} AS x"]}})
        assert "every value of x exactly" in share.refusal()
    query = "SELECT sum(epoch(took)), sum(big[1]) FROM people"
    assert share.target.sql(query) == [(19900, 19900)]


@pytest.mark.parametrize(
    ("value", "field"),
    [("{'city': 'Ulm'}", "hidden"), ("[{'geo': {'city': 'Ulm'}}]", "element.geo.hidden")],
)
def test_a_field_that_a_listed_struct_gains_stays_private(share, value, field):
    share.source.sql(f"CREATE TABLE t AS SELECT 1 AS id, {value} AS home")
    share.define({"t": {"columns": ["id", "home AS place"]}})
    share.publish()
    shared = share.target.sql("FROM t")
    share.source.sql(f"ALTER TABLE t ADD COLUMN home.{field} VARCHAR")
    refusal = share.run(expect=2)["error"]["message"]
    assert "place has gained the field hidden" in refusal
    assert "hidden" not in share.exposed()

    share.define({"t": {"columns": ["id", refusal.partition("until now were: ")[2]]}})
    share.publish()
    assert share.target.sql("FROM t") == shared and "hidden" not in share.exposed()

    share.define({"t": {"columns": "*"}})
    share.publish()
    share.source.sql(f"ALTER TABLE t ADD COLUMN home.{field}_too VARCHAR")
    share.publish()
    assert share.target.sql("FROM t") == share.source.sql("FROM t")
