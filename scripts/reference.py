"""Write the reference's pages of flags and keys from a dredge's tables.

python scripts/reference.py build/dredge docs/reference
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Option = dict[str, Any]
NOTICE = "<!-- Written by scripts/reference.py. Do not edit. -->\n"
SHARED_FROM = 5  # a flag that means the same in this many commands is explained once
PAGES = {
    "cli.md#completions-and-the-man-page": "completion manual",
    "maintain.md": "maintain",
    "maintain.md#holds-and-the-queue": "queue",
    "status.md": "status",
    "policy.md": "policy",
    "policy.md#pins": "pin unpin",
    "check.md": "check",
    "storage.md#dredge-doctor": "doctor",
    "backup-format.md": "backup backups",
    "restore.md": "restore drill",
    "share.md": "copy publish",
    "undo.md": "log revert rollback",
    "rows.md#erasing": "erase",
    "jobs.md": "init run",
    "runs.md": "runs",
    "serve.md": "serve",
    "scale.md": "plan work commit",
}
RULE_FOR = {"lake": "The lake", "lake_or_tables": "The lake or tables", "tables": "Tables"}

UNKNOWN = {"qqqqqqqqqqqq": "x"}
STEP_COMMANDS = ("maintain", "backup", "backups", "check", "copy", "drill", "erase", "publish")


def in_lake(keys: object) -> object:
    return {"lakes": {"a": keys}}


def in_job(keys: object) -> object:
    return {"lakes": {"a": {"catalog": "a.ducklake"}}, "jobs": {"j": keys}}


def in_share(keys: object) -> object:
    lakes = {name: {"catalog": f"{name}.ducklake"} for name in "ab"}
    return {"lakes": lakes, "shares": {"s": keys}}


# Each map of dredge.yaml, the page that explains its keys, and a project with an unknown key there.
MAPS = [
    ("The file", "project.md", UNKNOWN),
    ("`storage.PREFIX`", "storage.md#keys", {"storage": {"s3://b/": UNKNOWN}}),
    ("`lakes.NAME`", "project.md#lakes", in_lake(UNKNOWN)),
    (
        "`lakes.NAME.maintain`",
        "commands.md#maintain",
        in_lake({"catalog": "a", "maintain": UNKNOWN}),
    ),
    (
        "`lakes.NAME.tables.GLOB`",
        "project.md#lakes",
        in_lake({"catalog": "a", "tables": {"t": UNKNOWN}}),
    ),
    ("`shares.NAME`", "share.md#publishing-a-part-of-a-lake", in_share(UNKNOWN)),
    (
        "`shares.NAME.tables.TABLE`",
        "share.md#publishing-a-part-of-a-lake",
        in_share({"from": "a", "to": "b", "tables": {"t": UNKNOWN}}),
    ),
    ("`jobs.NAME`", "jobs.md#keys-of-a-job", in_job(UNKNOWN)),
    (
        "`jobs.NAME.retain`",
        "jobs.md#keys-of-a-job",
        in_job({"steps": [{"run": "true"}], "retain": UNKNOWN}),
    ),
    ("A step", "jobs.md#steps", in_job({"steps": [UNKNOWN]})),
]


def keys_of(program: str, project: object) -> list[str]:
    """The keys that dredge offers in place of the project's unknown one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "dredge.yaml").write_text(json.dumps(project))
        done = subprocess.run([program, "run", "j"], cwd=folder, capture_output=True, text=True)
    offer = re.search(r"choose from ([\w, ]+)$", done.stderr, re.M)
    if not offer:
        sys.exit(f"dredge offers no keys for {project}: {done.stderr}")
    return offer[1].split(", ")


def code(*words: str | None) -> str:
    return ", ".join(f"`{word}`" for word in words if word)


def table(head: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    yield "| " + " | ".join(head) + " |"
    yield "|---" * len(head) + "|"
    for row in rows:
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
    yield ""


def flag_row(option: Option) -> tuple[str, str]:
    meaning = re.sub(r"(?<![\w`-])--[a-z-]+", r"`\g<0>`", option["help"])
    meaning = re.sub(r"([<*])", r"\\\1", meaning)
    if option["default"]:
        meaning += f" Default: {option['default']}."
    if option["variable"]:
        meaning += f" Variable: `{option['variable']}`."
    return code(option["usage"]), meaning


def commands_page(commands: list[Any]) -> Iterator[str]:
    uses = Counter(flag_row(option) for command in commands for option in command["options"])
    universal = [row for row, count in uses.items() if count == len(commands)]
    shared = [row for row, count in uses.items() if SHARED_FROM <= count < len(commands)]
    pages = {name: page for page, names in PAGES.items() for name in names.split()}
    yield NOTICE
    yield "# Commands and flags\n"
    yield "[The command line](cli.md) has addresses, units, output and exit codes.\n"
    yield "## Flags of every command\n"
    yield from table(["Flag", "Meaning"], map(list, universal))
    yield "## Shared flags\n"
    yield from table(["Flag", "Meaning"], map(list, shared))
    for command in commands:
        rows = [flag_row(option) for option in command["options"]]
        yield f"## {command['name']}\n"
        yield f"`{command['usage']}`\n"
        yield f"{command['summary']}. [Details]({pages[command['name']]}).\n"
        if own := [list(row) for row in rows if uses[row] < SHARED_FROM]:
            yield from table(["Argument or flag", "Meaning"], own)
        if names := [row[0].strip("`").split()[0] for row in rows if row in shared]:
            yield f"[Shared](#shared-flags): {code(*names)}.\n"


def keys_page(program: str, manual: dict[str, Any]) -> Iterator[str]:
    yield NOTICE
    yield "# Rules, variables and keys\n"
    yield "## Rules\n"
    yield "A lake can store these. [Policy](policy.md#which-rule-holds) says which source wins.\n"
    yield from table(
        ["Rule", "For", "Variable", "DuckLake's option", "Default"],
        (
            [
                code(rule["key"]),
                RULE_FOR[rule["rule_for"]],
                code(rule["variable"]),
                code(rule["catalog_option"]),
                rule["default"] or "",
            ]
            for rule in manual["rules"]
        ),
    )
    yield "## Variables that stand for a flag\n"
    yield "[The command line](cli.md#variables) lists the others.\n"
    flags = {
        option["variable"]: option["usage"]
        for command in manual["commands"]
        for option in command["options"]
        if option["variable"]
    }
    yield from table(["Variable", "Flag"], ([code(v), code(flags[v])] for v in sorted(flags)))
    yield "## Keys of dredge.yaml\n"
    yield from table(
        ["In", "Keys"],
        ([f"[{name}]({page})", code(*keys_of(program, project))] for name, page, project in MAPS),
    )
    yield "The keys of a [step that is a command](jobs.md#steps-that-are-commands):\n"
    steps = {name: in_job({"lake": "a", "steps": [{name: UNKNOWN}]}) for name in STEP_COMMANDS}
    yield from table(
        ["Step", "Keys"],
        ([code(name), code(*keys_of(program, project))] for name, project in steps.items()),
    )


def main(program: str, folder: Path) -> None:
    manual = json.loads(subprocess.check_output([program, "manual", "--json"]))
    (folder / "commands.md").write_text("\n".join(commands_page(manual["commands"])))
    (folder / "keys.md").write_text("\n".join(keys_page(program, manual)))


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]))
