"""A flush of many tables, which share their reads of the catalog and their commits."""

import pytest
from oracle import unchanged


@pytest.mark.duckdb
def test_more_tables_than_a_duckdb_catalog_can_delete_from_within_its_memory(lake):
    tables = range(150)
    lake.sql("BEGIN", *(f"CREATE TABLE t{n} AS SELECT {n} AS k" for n in tables), "COMMIT")
    lake.run("maintain", "--steps", "flush", "--memory-limit", "64MB")
    assert len(lake.files()) == len(tables)
    everything = " UNION ALL ".join(f"SELECT {n}, k FROM t{n}" for n in tables)
    assert sorted(lake.sql(everything)) == [(n, n) for n in tables]


def test_each_table_keeps_its_own_columns_partitions_and_order(any_lake):
    any_lake.sql(
        "CREATE TABLE altered AS SELECT 1 AS k, 0.1::FLOAT AS f",
        "CREATE TABLE parted (k INT, part VARCHAR)",
        "ALTER TABLE parted SET PARTITIONED BY (part)",
        "INSERT INTO parted VALUES (1, 'b'), (2, 'a'), (3, 'b'), (4, NULL)",
        "DELETE FROM parted WHERE k = 3",
        "CREATE TABLE sorted (k INT)",
        "ALTER TABLE sorted SET SORTED BY (k DESC)",
        "INSERT INTO sorted VALUES (1)",
        "INSERT INTO sorted VALUES (3), (2)",
        "DELETE FROM sorted WHERE k = 2",
        "ALTER TABLE altered ALTER f TYPE DOUBLE",
        "ALTER TABLE altered ADD COLUMN added VARCHAR DEFAULT 'x'",
        "INSERT INTO altered VALUES (2, 0.1, '')",
    )
    with unchanged(any_lake):
        any_lake.run("maintain", "--steps", "flush")
    assert any_lake.inlined_rows() == 0
    assert any_lake.sql("SELECT count(DISTINCT filename) FROM parted") == [(3,)]
    assert any_lake.sql("SELECT k FROM sorted ORDER BY file_row_number") == [(3,), (1,)]
