"""The commands that work in parallel. `make test-threads` runs them under the thread sanitizer."""

import shapes
from lake import KEEP_HISTORY, Lake, dredge
from oracle import current

THREADS = ("--threads", 4)
# The libraries are not instrumented, so the sanitizer cannot see how they order their own memory.
QUIET_LIBRARIES = "ignore_noninstrumented_modules=1:exitcode=99"


def test_no_command_has_a_race(served_lake, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("TSAN_OPTIONS", QUIET_LIBRARIES)
    lake, copy = served_lake, Lake(f"sqlite:{tmp_path}/copy.sqlite", f"{tmp_path}/copy/")
    lake.build(shapes.stream, 12)
    lake.sql(
        "CREATE TABLE parts (k INT, p INT); ALTER TABLE parts SET PARTITIONED BY (p)",
        *["INSERT INTO parts SELECT range, range % 8 FROM range(400)"] * 3,
        "DELETE FROM parts WHERE k % 3 = 0",
        "INSERT INTO parts VALUES (1, 1), (2, 2)",
    )
    rows = current(lake)
    lake.run("maintain", "--repo", repo, *KEEP_HISTORY, *THREADS)
    lake.run("check", "--deep", *THREADS)
    dredge("restore", "--repo", repo, "--to", copy.address, "--data-path", copy.data, *THREADS)
    assert current(lake) == current(copy) == rows
