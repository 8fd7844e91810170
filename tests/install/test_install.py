"""dredge as users get it: by `make install` from a clone, from the .deb and from the tarball.

The clone is built once, and is gone, with its DuckDB libraries, before any test runs.
"""

import os
import re
import shutil
from pathlib import Path

import lake as lake_module
import oracle
import pytest
import shapes
from cloning import ROOT, clone, files_under, run
from duckdb2 import as_duckdb_2_writes_it
from lake import KEEP_HISTORY, Lake, dredge

PREFIXES = {"make": "my prefix", "deb": "deb/usr", "tarball": "tarball"}


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped").resolve()
    checkout = clone(folder)
    prefix = f"PREFIX={folder / PREFIXES['make']}"
    run("make", "install", "package", prefix, "PACKAGE_LEVEL=1", cwd=checkout)
    run("make", "install", f"DESTDIR={folder}/staged", cwd=checkout)
    (deb,) = checkout.glob("build/dredge_*_*.deb")
    (tarball,) = checkout.glob("build/dredge-*.tar.gz")
    run("dpkg-deb", "--raw-extract", deb, folder / "deb")
    (folder / "tarball").mkdir()
    run("tar", "-xf", tarball, "--strip-components=1", "-C", folder / "tarball")
    shutil.rmtree(checkout)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(params=PREFIXES)
def prefix(request, shipped):
    return shipped / PREFIXES[request.param]


def test_it_maintains_a_lake_through_a_link_with_its_own_duckdb(prefix, lake, monkeypatch):
    program = prefix / "bin/dredge"
    assert re.findall(r"R(?:UN)?PATH.*\[(.*)]", run("readelf", "-d", program)) == [
        "$ORIGIN/../lib/dredge"
    ]
    assert b"/checkout/" not in program.read_bytes()
    assert files_under(prefix / "lib/dredge") == {"libduckdb-1.5.so", "libduckdb-2.0.so"}

    link = lake.file.with_name("link")
    link.symlink_to(program)
    monkeypatch.setattr(lake_module, "DREDGE", str(link))
    lake.build(shapes.stream, 3)
    with oracle.unchanged(lake):
        lake.run("maintain", *KEEP_HISTORY, env={"HOME": str(link.parent)})  # so, no extensions
    assert len(lake.files()) == 1


def test_it_compacts_a_lake_of_duckdb_2_with_no_flags(prefix, lake, monkeypatch):
    monkeypatch.setattr(lake_module, "DREDGE", str(prefix / "bin/dredge"))
    lake.build(shapes.stream, 3)
    with oracle.unchanged(lake), as_duckdb_2_writes_it(lake):
        done = lake.run("maintain", env={"HOME": str(lake.file.parent), "LD_DEBUG": "libs"})
    (loaded,) = re.findall(r"calling init: (.*libduckdb.*)", done.stderr)
    assert Path(loaded).resolve() == prefix / "lib/dredge/libduckdb-2.0.so"
    assert lake.live_files() == 1


def test_it_brings_its_manuals_completions_and_licences(prefix):
    found = run("man", "--manpath", prefix / "share/man", "--where", "dredge")
    assert found.startswith(str(prefix))
    for pattern in ("bash-completion/completions/dredge", "zsh/*/_dredge", "fish/*/dredge.fish"):
        (script,) = prefix.glob(f"share/{pattern}")
        assert "dry-run" in script.read_text()
    docs = prefix / "share/doc/dredge"
    assert files_under(docs / "docs") == files_under(ROOT / "docs")
    assert "The dredge authors" in (docs / "LICENSE").read_text()
    assert "DuckDB Foundation" in (docs / "LICENSE.duckdb").read_text()
    assert "The RE2 Authors" in (docs / "NOTICE.duckdb").read_text()


def test_the_packages_say_what_they_need(shipped):
    depends = re.search(r"Depends: (.*)", (shipped / "deb/DEBIAN/control").read_text())[1]
    names = [entry.split()[0] for entry in depends.split(", ")]
    assert {"libc6", "libstdc++6", "libpq5", "tzdata", "ca-certificates"} <= {*names}
    assert any(name.startswith("libroaring") for name in names)
    assert not any("duckdb" in name or "dredge" in name for name in names)
    assert {*names} <= {*(shipped / "tarball/INSTALL").read_text().split()}


def test_the_copyright_of_the_deb_has_every_notice(shipped):
    text = (shipped / "deb/usr/share/doc/dredge/copyright").read_text()
    for name in ("LICENSE", "packaging/LICENSE.duckdb", "packaging/NOTICE.duckdb"):
        assert (ROOT / name).read_text() in text


def test_extensions_come_from_the_named_folder(shipped, tmp_path, monkeypatch):
    monkeypatch.setattr(lake_module, "DREDGE", str(shipped / "tarball/bin/dredge"))
    broken = {"HOME": str(tmp_path), "DREDGE_EXTENSION_DIR": str(tmp_path)}
    sound = broken | {"DREDGE_EXTENSION_DIR": os.path.expanduser("~/.duckdb/extensions")}
    for name in ("httpfs", "ducklake"):  # with no file at all, DuckDB would try to download one
        (tmp_path / f"{name}.duckdb_extension").touch()

    options = {"options": ", ENCRYPTED", "secret": "SELECT 'httpfs brings the cipher'"}
    lake = Lake(f"{tmp_path}/secret.ducklake", f"{tmp_path}/secret/", **options)
    lake.build(shapes.stream, 3)
    refusal = lake.run("maintain", env=broken, expect=(1, 3)).stderr
    assert re.search(r"put httpfs\.duckdb_extension for DuckDB .* DREDGE_EXTENSION_DIR", refusal)
    lake.run("maintain", env=sound)
    assert lake.live_files() == 1

    (tmp_path / "step.sql").write_text("CREATE TABLE t AS SELECT 42 AS answer;")
    (tmp_path / "dredge.yaml").write_text(
        "lakes: {shop: {catalog: shop.ducklake, data_path: shop/}}\n"
        "jobs: {load: {lake: shop, steps: [{sql: step.sql}]}}\n"
    )
    refusal = dredge("run", "load", cwd=tmp_path, env=broken, expect=1).stderr
    assert re.search(r"put ducklake\.duckdb_extension for DuckDB .* DREDGE_EXTENSION_DIR", refusal)
    dredge("run", "load", cwd=tmp_path, env=sound)


def test_destdir_stages_the_default_prefix_and_uninstall_takes_only_its_own(shipped):
    staged = shipped / "staged"
    assert files_under(staged / "usr/local") == files_under(shipped / PREFIXES["make"])
    (staged / "usr/local/bin/other").touch()
    run("make", "uninstall", f"DESTDIR={staged}", cwd=ROOT)
    assert files_under(staged) == {"usr/local/bin/other"}
