"""Causes each accident of docs/reference/recovery.md, and runs the commands of its section."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import shapes
from lake import DREDGE, KEEP_NOTHING, Lake
from oracle import current

PAGE = Path(__file__).parents[2] / "docs/reference/recovery.md"
SECTIONS = {
    section.split("\n")[0]: re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    for section in PAGE.read_text().split("\n## ")[1:]
}

pytestmark = pytest.mark.sqlite


class Operator:
    """Types the page's commands, with its variables set."""

    def __init__(self, lake, folder):
        self.repo = folder / "repo"
        self.new = Lake(f"{folder}/new.ducklake", f"{folder}/new-data/")
        self.env = {**os.environ, **lake.env, "DREDGE": DREDGE, "REPO": self.repo}
        self.env |= {"LAKE": lake.address, "DATA": lake.data}
        self.env |= {"NEW_LAKE": self.new.address, "NEW_DATA": self.new.data}

    def follow(self, section, blocks=slice(None), **variables):
        """Return what the commands printed."""
        env = {name: str(value) for name, value in (self.env | variables).items()}
        output = ""
        for line in "".join(SECTIONS[section][blocks]).splitlines():
            script = f'dredge() {{ "$DREDGE" "$@"; }}; {line}'
            done = subprocess.run(
                ["sh", "-uc", script], env=env, capture_output=True, text=True, timeout=600
            )
            assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
            output += done.stdout
        return output


@pytest.fixture
def operator(lake, tmp_path):
    return Operator(lake, tmp_path)


def test_every_section_has_its_test():
    for section, blocks in SECTIONS.items():
        assert blocks and f"test_{section.lower().replace(' ', '_')}" in globals()


def test_expired_too_much(lake, operator):
    lake.build(shapes.stream, 2)
    snapshot, wanted = lake.head(), current(lake)
    lake.sql("DROP TABLE events")
    lake.run("maintain", *KEEP_NOTHING, "--repo", operator.repo)
    assert not lake.files()
    operator.follow("Expired too much", SNAPSHOT=snapshot)
    assert current(operator.new) == wanted


def test_swept_orphan(lake, operator):
    lake.build(shapes.two_files)
    orphan = lake.files()[0].with_name("ducklake-wanted.parquet")
    orphan.write_text("precious")
    report = lake.report("maintain", *KEEP_NOTHING, "--repo", operator.repo)
    assert not orphan.exists()
    backup = report["failsafe"]["backups"][0]["id"]
    assert orphan.name in operator.follow("Swept orphan", BACKUP=backup)
    assert Path(operator.new.data, orphan.relative_to(lake.data)).read_text() == "precious"


@pytest.mark.duckdb
def test_lost_catalog(lake, operator):
    lake.build(shapes.stream, 2)
    wanted = current(lake)
    lake.run("backup", "--repo", operator.repo)
    lake.build(shapes.append, 1, 200, 2)
    later = lake.files()[-1]
    os.remove(lake.catalog)
    assert f"{later.name}  (not backed up)" in operator.follow("Lost catalog")
    assert current(lake) == wanted


def test_lost_bucket(bucket, object_store, tmp_path):
    (lake, _, keys), (_, client) = bucket, object_store
    operator = Operator(lake, tmp_path)
    lake.build(shapes.stream, 2)
    wanted = current(lake)
    lake.run("backup", "--repo", operator.repo)
    name = lake.data.split("/")[2]
    for key in keys():
        client.delete_object(Bucket=name, Key=key)
    client.delete_bucket(Bucket=name)
    operator.follow("Lost bucket")
    assert current(operator.new) == wanted


def test_catalog_restored_by_its_provider(bucket, tmp_path):
    lake, gateway, keys = bucket
    operator = Operator(lake, tmp_path)
    lake.build(shapes.stream, 2)
    wanted, named = current(lake), keys()
    shutil.copy(lake.catalog, tmp_path / "providers-copy")
    lake.build(shapes.append, 1, 200, 2)
    lake.run("maintain", *KEEP_NOTHING, "--repo", operator.repo)
    lake.run("backup", "--repo", operator.repo)  # so that only an older backup has the files
    (later,) = keys()
    deletions = []

    def lock(method, target):
        if method == "DELETE" or (method == "POST" and "delete" in target):
            deletions.append(target)
            return 403, "ObjectLockedByBucketPolicy"
        return None

    gateway.fault = lock
    shutil.copy(tmp_path / "providers-copy", lake.catalog)
    section = "Catalog restored by its provider"
    assert Path(later).name in operator.follow(section, slice(-1))
    assert not deletions and keys() == named | {later}
    gateway.fault = None
    assert current(lake) == wanted
    operator.follow(section, slice(-1, None))
    assert current(lake)[0] == wanted[0]
