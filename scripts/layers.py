"""Checks that includes point down the layers, and that each library stays behind its layer.

Usage: layers.py [SOURCE_FOLDER]. docs/architecture.md explains the rules.
"""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Top first. The folders of one level do not include each other.
LEVELS = (
    ("cli",),
    ("serve",),
    ("jobs",),
    ("report",),
    ("maintain", "inspect", "edit", "share"),
    ("backup",),
    ("policy",),
    ("project",),
    ("compact",),
    ("lake",),
    ("parquet",),
    ("sql",),
    ("store",),
    ("base",),
    ("os",),
)
DEPTH = {layer: depth for depth, level in enumerate(LEVELS) for layer in level}

# How a library's headers begin, and the one layer that includes them.
SOLE_USER = {
    "microhttpd": "serve",
    "yaml": "project",
    "roaring/": "parquet",
    "zlib": "parquet",
    "snappy": "parquet",
    "zstd": "parquet",
    "lz4": "parquet",
    "duckdb": "sql",
    "sqlite3": "sql",
    "libpq": "sql",
    "postgresql/": "sql",
    "curl/": "store",
    "expat": "store",
    "jansson": "base",
    "openssl/": "base",
}
# Files outside that layer which may include a library too.
EXCEPTIONS = {
    ("parquet/metadata.c", "openssl/"),  # AES-GCM as Parquet frames it, which nothing else needs
}
# Headers that pass their library on to other layers.
GATEWAYS = {"base/json.h"}  # jansson's values are the program's JSON type
# The words in which every layer speaks, os/ too. None of their files includes os/.
VOCABULARY = {f"base/{name}.h" for name in ("arena", "buffer", "clock", "error", "stop", "text")}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def includes(source: Path, name: str) -> Iterator[tuple[int, str]]:
    """Yield each line number and header; a project header by its path from `source`."""
    for number, line in enumerate((source / name).read_text("utf-8").splitlines(), 1):
        if found := INCLUDE.match(line):
            beside = posixpath.join(posixpath.dirname(name), found[1])
            yield number, posixpath.normpath(beside if (source / beside).is_file() else found[1])


def layer_of(name: str) -> str:
    return name.partition("/")[0]


def library_of(header: str) -> str | None:
    return next((library for library in SOLE_USER if header.startswith(library)), None)


def libraries_behind(source: Path, header: str, seen: set[str]) -> Iterator[str]:
    """Yield the libraries' headers that come with a project header."""
    if header in GATEWAYS or header in seen:
        return
    seen.add(header)
    if library_of(header):
        yield header
    elif (source / header).is_file():
        for _, inner in includes(source, header):
            if library_of(inner) or layer_of(inner) == layer_of(header):
                yield from libraries_behind(source, inner, seen)


def objection(source: Path, name: str, header: str) -> str | None:
    layer, target = layer_of(name), layer_of(header)
    if library := library_of(header):
        if SOLE_USER[library] == layer or (name, library) in EXCEPTIONS:
            return None
        return f"only {SOLE_USER[library]}/ may include {header}"
    if target == layer or target not in DEPTH or header in VOCABULARY:
        return None
    if DEPTH[target] <= DEPTH[layer]:
        place = "beside" if DEPTH[target] == DEPTH[layer] else "above"
        return f"{header} is {place} {layer}/; move what both need to a lower layer"
    if leaked := next(libraries_behind(source, header, set()), None):
        return f"{header} brings in {leaked}, so it is private to {target}/"
    return None


def findings(source: Path) -> Iterator[str]:
    names = sorted(path.relative_to(source).as_posix() for path in source.rglob("*.[ch]"))
    if not names:
        yield f"{source}: there are no C files here"
    for name in names:
        if layer_of(name) not in DEPTH:
            yield f"{source / name}: is in no layer; add its folder to LEVELS in scripts/layers.py"
            continue
        for number, header in includes(source, name):
            if problem := objection(source, name, header):
                yield f"{source / name}:{number}: {problem}"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "src"
    sys.exit("\n".join(findings(folder)) or 0)
