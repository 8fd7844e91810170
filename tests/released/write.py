"""Has a released dredge write one of everything that it stores, for test_released.py.

Usage: DREDGE=its/dredge PYTHONPATH=tests/support python tests/released/write.py VERSION.tar.xz
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

from lake import KEEP_NOTHING, Lake, dredge

PROJECT = """
lakes:
  shop: {catalog: "sqlite:catalog.sqlite"}
jobs:
  count:
    lake: shop
    schedule: "0 7 29 2 *"
    params: {least: 1}
    steps:
      - sql: count.sql
      - run: echo counted
"""


def write():
    lake = Lake("sqlite:catalog.sqlite", "data/")
    lake.sql("CREATE TABLE t AS SELECT range AS k, 'row ' || range AS v FROM range(50)")
    lake.sql("INSERT INTO t SELECT range, 'row ' || range FROM range(50, 100)")
    lake.run("maintain", *KEEP_NOTHING)
    lake.run("pin", "hundred")
    lake.sql("DELETE FROM t WHERE k < 20", "INSERT INTO t VALUES (100, 'inlined')")
    lake.run("backup", "--repo", "repo")
    Path("dredge.yaml").write_text(PROJECT)
    Path("count.sql").write_text("SELECT count(*) AS n FROM t;\n")
    dredge("run", "count")
    dredge("serve", "--pause", "count")
    lake.run("queue", "--hold", "--reason", "an audit")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "w:xz") as archive, tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        write()
        archive.add(".", filter=anonymous)
