"""Converts a catalog from format 1.0 to 1.1 and back, so that a 1.0 reader can judge a run."""

import sqlite3
from contextlib import closing, contextmanager

import duckdb
from lake import literal, load, rows

NEW_COLUMNS = (
    ("ducklake_data_file", "row_group_count", "BIGINT"),
    ("ducklake_delete_file", "row_group_count", "BIGINT"),
    ("ducklake_file_column_stats", "min_is_exact", "BOOLEAN"),
    ("ducklake_file_column_stats", "max_is_exact", "BOOLEAN"),
    ("ducklake_table_column_stats", "min_is_exact", "BOOLEAN"),
    ("ducklake_table_column_stats", "max_is_exact", "BOOLEAN"),
    ("ducklake_schema", "parent_schema_id", "BIGINT"),
)
VIEW_COLUMN_TAGS = """CREATE TABLE ducklake_view_column_tag (view_id BIGINT, column_name VARCHAR,
    begin_snapshot BIGINT, end_snapshot BIGINT, key VARCHAR, value VARCHAR)"""


def catalog_sql(lake, *statements):
    """Run statements in the catalog's own database. A last SELECT's rows are returned."""
    kind, _, address = lake.catalog.partition(":")
    if kind == "sqlite":
        with closing(sqlite3.connect(address, isolation_level=None)) as db:
            return [rows(db, statement) for statement in statements][-1]
    with duckdb.connect(":memory:" if kind == "postgres" else lake.catalog) as db:
        if kind == "postgres":
            load(db, "postgres_scanner")
            db.execute(f"ATTACH {literal(address)} AS pg (TYPE postgres)")
            statements = [
                f"FROM postgres_{'query' if s.startswith('SELECT') else 'execute'}"
                f"('pg', {literal(s)})"
                for s in statements
            ]
        return [rows(db, statement) for statement in statements][-1]


def set_version(version):
    return f"UPDATE ducklake_metadata SET value = '{version}' WHERE key = 'version'"


def rename_inlined_columns(lake, old, new):
    return [
        f"ALTER TABLE {table} RENAME COLUMN {old}{column} TO {new}{column}"
        for (table,) in catalog_sql(lake, "SELECT table_name FROM ducklake_inlined_data_tables")
        for column in ("row_id", "begin_snapshot", "end_snapshot")
    ]


@contextmanager
def as_1_1(lake):
    """The catalog is in format 1.1 inside the block, where only `catalog_sql` can read it."""
    catalog_sql(
        lake,
        *(f"ALTER TABLE {table} ADD COLUMN {name} {kind}" for table, name, kind in NEW_COLUMNS),
        *rename_inlined_columns(lake, "", "_ducklake_"),
        VIEW_COLUMN_TAGS,
        set_version("1.1"),
    )
    yield
    to_1_0(lake)


def to_1_0(lake):
    catalog_sql(
        lake,
        *(f"ALTER TABLE {table} DROP COLUMN {name}" for table, name, _ in NEW_COLUMNS),
        *rename_inlined_columns(lake, "_ducklake_", ""),
        "DROP TABLE ducklake_view_column_tag",
        set_version("1.0"),
    )
