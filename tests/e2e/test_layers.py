"""The check of includes that `make lint` runs."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "layers.py"
SOUND = {
    "base/json.h": "#include <jansson.h>",
    "sql/session.h": "#include <duckdb.h>",
    "sql/inner.h": '#include "session.h"',
    "cli/help.h": '#include "base/json.h"\n#include <stdio.h>',
    "parquet/metadata.c": "#include <openssl/evp.h>",
}


def check(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return subprocess.run([sys.executable, SCRIPT, folder], capture_output=True, text=True)


def test_sound_includes_pass_and_an_empty_folder_does_not(tmp_path):
    assert check(tmp_path, {}).returncode == 1
    done = check(tmp_path, SOUND)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "line", "complaint"),
    [
        ("lake/a.c", '#include "cli/help.h"', "a.c:1: cli/help.h is above lake/"),
        ("lake/a.c", ' # include "../cli/help.h"', "cli/help.h is above lake/"),
        ("edit/a.h", "#include <inspect/check.h>", "is beside edit/"),
        ("lake/a.c", "#include <sqlite3.h>", "only sql/ may include sqlite3.h"),
        ("store/a.c", "#include <openssl/evp.h>", "only base/ may include"),
        ("lake/a.c", '#include "sql/inner.h"', "brings in duckdb.h"),
        ("os/a.c", '#include "base/json.h"', "is above os/"),
        ("new/a.c", "", "is in no layer"),
    ],
)
def test_a_wrong_include_is_named(tmp_path, name, line, complaint):
    done = check(tmp_path, SOUND | {name: line})
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert complaint in done.stderr
