"""Write python/dredge/__init__.py from a dredge's tables of commands and options.

python scripts/python_api.py build/dredge > python/dredge/__init__.py
"""

import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator

HEAD = '''\
"""Maintain, check, back up and restore a DuckLake: a function for each command of dredge.

Each runs the program, returns its JSON result, and raises `Error` unless it exits with 0.
A setting that is None is not given. `dredge COMMAND --help` explains the settings.
"""

# Written by scripts/python_api.py. Do not edit.

from collections.abc import Iterable, Mapping

from ._call import Duration, Error, Location, Names, Pairs, Result, Size, Time
from ._call import call as _call
'''
TYPES = {
    "": "bool",
    "N": "int",
    "SHARE": "float",
    "SIZE": "Size",
    "TIME": "Time",
    **dict.fromkeys(("AGE", "DURATION"), "Duration"),
    **dict.fromkeys(("FILE", "FOLDER", "LAKE", "PATH"), "Location"),
}
SPECIAL_TYPES = {
    ("commit", "file"): "Location | Iterable[Result]",
    ("publish", "share"): "str",
    ("runs", "number"): "int | str",
    ("runs", "compare"): "int | str",
}
ARGUMENT_NAMES = {"N": "number", "bash|zsh|fish": "shell"}
REQUIRED_FLAGS = {  # neither the man page nor the completion marks these
    "copy": ("to",),
    "erase": ("table", "where"),
    "revert": ("snapshot",),
    "rollback": ("table",),
}
LEFT_OUT = ("prometheus",)  # it excludes --json
SHARED = ["verbose: bool", "quiet: bool", "env: Mapping[str, str]", "cwd: Location"]


def printed(program: str, *arguments: str) -> str:
    return subprocess.check_output([program, *arguments], text=True)


def parameter(name: str, kind: str, required: bool) -> str:
    return f"{name}: {kind}" if required else f"{name}: {kind} | None = None"


def quoted(names: list[str]) -> str:
    return "[" + ", ".join(f'"{name}"' for name in names) + "]"


def function(name: str, summary: str, section: str, completion: str) -> Iterator[str]:
    """`section` and `completion` are the command's parts of the man page and the zsh script."""
    usage = section.splitlines()[0].split()[2:-1]
    arguments = ["tasks: Iterable[Result]"] if name == "work" else []
    positional, repeatable, keywords = [], [], []
    for word in usage:
        value = word.strip("[]")
        key = ARGUMENT_NAMES.get(value, value.lower())
        has_variable = word == usage[-1] or usage[-1].startswith("[")
        has_variable &= value == "LAKE" and "DUCKLAKE_DATABASE]" in section
        kind = SPECIAL_TYPES.get((name, key), TYPES.get(value, "str"))
        arguments.append(parameter(key, kind, word == value and not has_variable))
        positional.append(key)
    for flag, value in re.findall(r"^\.B\n(?:-\w, )?--(\S+) ?(.*)", section, re.M):
        if flag in LEFT_OUT:
            continue
        key, kind = flag.replace("-", "_"), TYPES.get(value, "str")
        if f'"*--{flag}=' in completion:
            kind = "Pairs" if "=" in value else "Names"
            repeatable.append(key)
        keywords.append(parameter(key, kind, key in REQUIRED_FLAGS.get(name, ())))
    keywords += [f"{shared} | None = None" for shared in SHARED]
    returned = "list[Result]" if name in ("plan", "work") else "Result"
    yield f"\n\ndef {name}("
    yield from (f"    {line}," for line in [*arguments, "*", *keywords])
    yield f") -> {returned}:"
    yield f'    """{summary}."""'
    lists = f"{quoted(positional)}, {quoted(repeatable)}"
    yield f'    result: {returned} = _call("{name}", locals(), {lists})'
    yield "    return result"


def module(program: str) -> Iterator[str]:
    summaries = re.findall(r"^  (\w+) +([A-Z].*)", printed(program, "--help"), re.M)
    page = printed(program, "manual").replace("\\-", "-")
    sections = {section.split()[1]: section for section in page.split(".SS\n")[1:]}
    script = printed(program, "completion", "zsh")
    completions = dict(re.findall(r"^    (\w+)\)\n(.*?) ;;$", script, re.M | re.S))
    exported = quoted(["Error", "Result", *sorted(sections)])
    yield HEAD
    yield textwrap.fill(f"__all__ = {exported}", 88, subsequent_indent="    ") + "  # fmt: skip"
    for name, summary in summaries:
        yield from function(name, summary, sections[name], completions[name])


if __name__ == "__main__":
    print("\n".join(module(sys.argv[1])))
