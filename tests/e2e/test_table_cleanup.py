"""A table's own cleanup window holds for its orphans, and after the table has left the catalog."""

import os
import shutil
import time

import pytest
from lake import KEEP_NOTHING, Lake

OWN_WINDOW = "CALL lake.set_option('delete_older_than', '90 days', table_name => 'audit')"


@pytest.fixture
def shop(tmp_path):
    lake = Lake(f"sqlite:{tmp_path}/catalog.sqlite", f"{tmp_path}/data/")
    lake.sql(*(f"CREATE TABLE {name} AS FROM range(100) r(k)" for name in ("audit", "events")))
    return lake


def folders(lake):
    return sorted(path.parent.name for path in lake.files())


@pytest.mark.parametrize(("source", "engine"), (("option", "native"), ("policy", "duckdb")))
@pytest.mark.occasional(2)
def test_the_files_of_an_expired_table_wait_for_its_window(shop, source, engine):
    if source == "option":
        shop.sql(OWN_WINDOW)
    else:
        shop.run("policy", "--table", "audit", "--set", "cleanup_older_than=90d")
    shop.sql("DROP TABLE audit")
    command = ("maintain", *KEEP_NOTHING, "--engine", engine)
    shop.run(*command)
    shop.run(*command)
    assert folders(shop) == ["audit", "events"]
    shop.tamper(
        "UPDATE meta.ducklake_files_scheduled_for_deletion"
        " SET schedule_start = now() - INTERVAL 91 DAY"
    )
    shop.run(*command)
    shop.run(*command)
    assert folders(shop) == ["events"]
    assert shop.value("SELECT count(*) FROM meta.ducklake_table") == 1


def test_orphans_wait_for_their_tables_option(shop):
    shop.sql(OWN_WINDOW)
    month_ago = time.time() - 30 * 86400
    for path in shop.files():
        orphan = path.with_name("ducklake-019a0000-0000-7000-8000-000000000000.parquet")
        shutil.copy(path, orphan)
        os.utime(orphan, (month_ago, month_ago))
    shop.run("maintain", *KEEP_NOTHING)
    assert folders(shop) == ["audit", "audit", "events"]
