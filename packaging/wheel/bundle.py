"""Copies the conda-forge libraries that the program needs beside it, and writes their notices."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

# Every manylinux system has these, and DuckDB's extensions must share them with the program.
OF_THE_SYSTEM = re.compile(r"ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so\.\d+")
WITHOUT_LICENCE_TEXT = {"libsqlite"}  # in the public domain
PREFACE = """\
dredge/lib/dredge holds these shared libraries, as conda-forge built them. The only change is that
the folder of their installation, where they name it, is replaced by /nonexistent.

They are linked dynamically. You may replace any with your own build of the same name, and debug
the result. Where a library offers a choice of GPL or LGPL, it is used under the LGPL. Its source
is at its home page, and the recipe names the exact archive and the patches.
"""


def needed_by(file: Path) -> list[str]:
    dynamic = subprocess.check_output(["readelf", "--dynamic", file], text=True)
    names = re.findall(r"\(NEEDED\).*\[(.*)]", dynamic)
    return [name for name in names if not OF_THE_SYSTEM.fullmatch(name)]


def without_prefix(library: bytes, prefix: Path) -> bytes:
    """On a user's machine, anyone might own that folder and put settings or plugins in it."""
    baked = bytes(prefix)
    return library.replace(baked, b"/nonexistent".ljust(len(baked), b"/"))


def notice(package: dict[str, Any], libraries: list[str]) -> str:
    info = Path(package["extracted_package_dir"]) / "info"
    texts = sorted(path for path in info.glob("licenses/**/*") if path.is_file())
    if not info.is_dir() or not (texts or package["name"] in WITHOUT_LICENCE_TEXT):
        raise SystemExit(f"wheel: {info} holds no licence; delete .deps/manylinux and try again")
    about = json.loads((info / "about.json").read_text())
    feedstock = f"https://github.com/conda-forge/{package['name']}-feedstock"
    lines = [
        "=" * 100,
        f"{package['name']} {package['version']}, build {package['build']}",
        f"Files: {' '.join(sorted(libraries))}",
        f"Licence: {package['license']}",
        f"Recipe: {about.get('extra', {}).get('remote_url') or feedstock}",
        *([f"Home: {about['home']}"] if about.get("home") else []),
    ]
    return "\n\n".join(["\n".join(lines), *(path.read_text("utf-8", "replace") for path in texts)])


def bundle(program: Path, prefix: Path, folder: Path) -> str:
    """Fill `folder` from the conda environment at `prefix`, and return the notices."""
    names = needed_by(program)
    for name in names:  # which grows
        library = prefix / "lib" / name
        (folder / name).write_bytes(without_prefix(library.read_bytes(), prefix))
        names += [other for other in needed_by(library) if other not in names]

    notices, unclaimed = [PREFACE], set(names)
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if libraries := [name for name in names if f"lib/{name}" in package["files"]]:
            notices.append(notice(package, libraries))
            unclaimed -= set(libraries)
    if unclaimed:
        raise SystemExit(f"wheel: no package owns {', '.join(unclaimed)}, so it has no notice")
    return "\n".join(notices)
