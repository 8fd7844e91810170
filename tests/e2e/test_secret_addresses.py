"""Lakes that are named by one of DuckDB's stored secrets."""

import duckdb
import pytest
import shapes
from duckdb2 import as_duckdb_2_writes_it
from lake import Lake, dredge, literal, load
from oracle import unchanged


@pytest.fixture
def store(tmp_path):
    """Stores secrets in a home of their own, which has no extensions."""

    def run(*secrets):
        with duckdb.connect(
            config={"secret_directory": f"{tmp_path}/.duckdb/stored_secrets"}
        ) as db:
            load(db, "ducklake")
            load(db, "postgres_scanner")
            for secret in secrets:
                db.execute(f"CREATE OR REPLACE PERSISTENT SECRET {secret}")
        return {"env": {"HOME": str(tmp_path)}, "cwd": tmp_path}

    return run


def test_a_named_secret_and_the_default_one(lake, store, tmp_path):
    lake.build(shapes.two_files)
    home = store(f"Shop (TYPE ducklake, METADATA_PATH {literal(lake.catalog)})")
    assert "no default DuckLake secret" in dredge("status", "ducklake:", expect=2, **home).stderr
    assert "or as a secret" in dredge("status", "ducklake:other", expect=1, **home).stderr
    store(f"(TYPE ducklake, METADATA_PATH {literal(lake.catalog)})")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/dredge.yaml").write_text("lakes: {named: {catalog: 'ducklake:shop'}}")
    with unchanged(lake), as_duckdb_2_writes_it(lake):
        dredge("status", "ducklake:", **home)
        dredge("check", "named", "--project", "project/dredge.yaml", **home)
        dredge("maintain", "ducklake:SHOP", **home)
    assert lake.live_files() == 1


def test_a_secret_that_names_a_postgres_login_and_a_schema(new_database, store, tmp_path):
    database = new_database()
    bystander = Lake(database, f"{tmp_path}/public/")
    named = Lake(database, f"{tmp_path}/other/", ", METADATA_SCHEMA 'other'")
    for lake in (bystander, named):
        lake.build(shapes.two_files)
    login = dict(pair.split("=") for pair in database.removeprefix("postgres:").split())
    secret = "shop (TYPE ducklake, METADATA_PATH '', METADATA_SCHEMA 'other', METADATA_PARAMETERS"
    home = store(
        f"login (TYPE postgres, HOST '{login['host']}', PORT {login['port']}, USER 'postgres',"
        f" DATABASE '{login['dbname']}', PASSWORD 'it''s; very \\ secret')",
        secret + " MAP {'TYPE': 'postgres', 'SECRET': 'login'})",
    )
    done = dredge("maintain", "ducklake:shop", "--json", **home)
    assert "very" not in done.stdout + done.stderr
    assert (bystander.commits("merge_adjacent"), named.value("SELECT count(*) FROM t")) == (0, 100)
    assert len(named.sql("FROM ducklake_list_files('lake', 't')")) == 1

    store(secret + " MAP {'TYPE': 'postgres', 'SECRET': 'gone'})")
    assert "no secret gone" in dredge("status", "ducklake:shop", expect=2, **home).stderr
    store(secret + " MAP {'TYPE': 'postgres', 'SECRET': 'login', 'SCHEMA': 'x'})")
    assert "METADATA_PARAMETERS" in dredge("status", "ducklake:shop", expect=1, **home).stderr
