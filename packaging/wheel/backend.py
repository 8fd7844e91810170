"""Packs a build as a wheel.

As pip's build backend, it builds for this machine and its shared libraries. As a script, for
`make wheel`, it packs the manylinux build with its libraries: backend.py BUILD_FOLDER OUT_FOLDER
"""

import base64
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

from bundle import bundle

if sys.version_info >= (3, 11):  # noqa: UP036 - pip may run this with an older Python
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
VERSION = re.findall(r"project\(dredge VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
NAME = f"{PROJECT['name'].replace('-', '_')}-{VERSION}"
MANYLINUX = "manylinux_2_28_x86_64"
LICENCES = ("LICENSE", "packaging/LICENSE.duckdb", "packaging/NOTICE.duckdb")


def metadata() -> bytes:
    return (
        f"Metadata-Version: 2.1\nName: {PROJECT['name']}\nVersion: {VERSION}\n"
        f"Summary: {PROJECT['description']}\nRequires-Python: {PROJECT['requires-python']}\n"
        "Description-Content-Type: text/markdown\n\n"
    ).encode() + (ROOT / str(PROJECT["readme"])).read_bytes()


def lay_out(tree: Path, build: Path, platform: str) -> None:
    """The Python package is the program's prefix, but for what shells and `man` look for."""
    package, info = tree / "dredge", tree / f"{NAME}.dist-info"
    shutil.copytree(ROOT / "python/dredge", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "packaging/wheel/_dredge_launcher.py", tree)
    subprocess.run(
        ["cmake", "--install", build, "--prefix", package, "--strip"],
        check=True,
        stdout=subprocess.DEVNULL,
        env={**os.environ, "DESTDIR": ""},
    )
    shutil.rmtree(package / "share/doc")
    shutil.rmtree(package / "share/dredge")  # a second copy of the API
    shutil.move(package / "share", tree / f"{NAME}.data/data/share")

    (info / "licenses").mkdir(parents=True)
    for licence in LICENCES:
        shutil.copy(ROOT / licence, info / "licenses")
    if platform == MANYLINUX:
        prefix = (ROOT / ".deps/manylinux").resolve()
        notices = bundle(package / "bin/dredge", prefix, package / "lib/dredge")
        (info / "licenses/NOTICE.libraries").write_text(notices, "utf-8")
    (info / "METADATA").write_bytes(metadata())
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: dredge\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n"
    )
    scripts = "".join(f"{name} = {target}\n" for name, target in PROJECT["scripts"].items())
    (info / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")


def archive(tree: Path, wheel: Path) -> None:
    level, record, rows = int(os.environ.get("PACKAGE_LEVEL", 6)), f"{NAME}.dist-info/RECORD", []
    with zipfile.ZipFile(wheel, "w") as zipped:

        def add(name: str, content: bytes, mode: int) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            zipped.writestr(entry, content, zipfile.ZIP_DEFLATED, level)

        for file in sorted(filter(Path.is_file, tree.rglob("*"))):
            name, content = str(file.relative_to(tree)), file.read_bytes()
            add(name, content, 0o100755 if file.stat().st_mode & 0o100 else 0o100644)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            rows.append(f"{name},sha256={digest.decode()},{len(content)}\n")
        add(record, "".join([*rows, f"{record},,\n"]).encode(), 0o100644)


def pack(build: Path, platform: str, folder: Path) -> Path:
    name = f"{NAME}-py3-none-{platform}.whl"
    with tempfile.TemporaryDirectory(dir=build.resolve()) as work:
        lay_out(Path(work, "tree"), build, platform)
        archive(Path(work, "tree"), Path(work, name))
        shutil.move(Path(work, name), folder / name)
    return folder / name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    if not shutil.which("make"):
        raise SystemExit("dredge is built with make; install that, then try again")
    subprocess.run(["make", "installable"], cwd=ROOT, check=True)
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    return pack(ROOT / "build", platform, Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    sdist = Path(sdist_directory, f"{NAME}.tar.gz")
    with tarfile.open(sdist, "w:gz") as tar, tempfile.TemporaryDirectory() as work:
        for name in tracked.split("\0")[:-1]:
            tar.add(ROOT / name, f"{NAME}/{name}")
        Path(work, "PKG-INFO").write_bytes(metadata())
        tar.add(Path(work, "PKG-INFO"), f"{NAME}/PKG-INFO")
    return sdist.name


if __name__ == "__main__":
    print(pack(Path(sys.argv[1]), MANYLINUX, Path(sys.argv[2])))
