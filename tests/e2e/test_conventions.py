"""What docs/reference/cli.md promises of every command."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from lake import DREDGE, dredge

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for folder in ("", "docs/", "docs/reference/", "examples/*/", "integrations/*/")
    for page in ROOT.glob(f"{folder}*.md")
]
FLAG = re.compile(r"^  (?:-\w, |    )?(--[a-z-]+)(?: ([A-Z][A-Z:=]*))?(?:  |$)", re.MULTILINE)
REFERENCE = ROOT / "docs/reference"
ENVELOPE = ["status", "reasons", "error", "notices", "notices_omitted"]


def test_every_command_follows_the_conventions():
    listed = dredge("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = re.findall(r"^  (\w+)", listed, re.MULTILINE)
    assert {"maintain", "serve"} <= set(commands)
    manual = "".join(page.read_text() for page in PAGES)
    value_names = defaultdict(set)
    for command in commands:
        text = dredge(command, "--help").stdout
        assert max(map(len, text.splitlines())) <= 80, command
        assert f"dredge {command}" in text.split("Example")[1], command
        assert f"dredge {command}" in manual
        flags = dict(FLAG.findall(text))
        assert {"--json", "--verbose", "--quiet", "--help"} <= set(flags), command
        assert ("--dry-run" in flags) == ("DRY_RUN" in text), command
        for flag, value_name in flags.items():
            assert flag in manual, f"no page has {command} {flag}"
            value_names[flag].add(value_name)

        refused = dredge(command, "--json", "--jsno", expect=2)
        assert "did you mean --json?" in refused.stderr
        if command in ("plan", "work"):  # their output is tasks and results, and nothing else
            assert refused.stdout == ""
            continue
        document = json.loads(refused.stdout)
        assert list(document)[:5] == ENVELOPE, command
        assert (document["status"], document["error"]["code"]) == ("failed", "invalid")
        assert ("dry_run" in document) == ("--dry-run" in flags), command
    differing = {flag: names for flag, names in value_names.items() if len(names) > 1}
    assert differing == {"--table": {"GLOB", "NAME"}}  # rollback takes exactly one table


@pytest.mark.sqlite
def test_no_command_changes_a_lake_under_dry_run(lake, tmp_path):
    lake.sql("CREATE TABLE t AS SELECT 1 AS k")
    assert lake.report("pin", "kept")["lake"] == lake.catalog
    before, env = lake.state(), {"DRY_RUN": "yes"}
    for command in (("unpin", "kept"), ("queue", "--hold"), ("backup", "--repo", tmp_path / "r")):
        assert "has no dry run" in lake.run(*command, env=env, expect=2).stderr
    assert "kept" in lake.run("pin", env=env).stdout
    assert lake.state() == before and not (tmp_path / "r").exists()


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to #{anchor}"


def test_the_generated_reference_matches_the_tables(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/reference.py", DREDGE, tmp_path], check=True)
    for name in ("commands.md", "keys.md"):
        stale = f"{name} is stale: run scripts/reference.py"
        assert (REFERENCE / name).read_text() == (tmp_path / name).read_text(), stale


def test_each_key_is_explained_on_the_page_that_its_row_names():
    section = (REFERENCE / "keys.md").read_text().partition("## Keys of dredge.yaml")[2]
    rows = re.findall(r"^\| \[.*\]\((.*\.md).*\) \| (.*) \|$", section, re.MULTILINE)
    assert len(rows) >= 10
    for page, keys in rows:
        text = (REFERENCE / page).read_text()
        for key in re.findall(r"`(\w+)`", keys):
            spelled = key.replace("_", "[_-]")
            assert re.search(rf"`(--|\w+\.)?{spelled}[`: .]", text), f"{page} lacks {key}"


def test_the_index_lists_every_page_of_the_reference():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", (REFERENCE / "README.md").read_text()))
    assert listed == {page.name for page in REFERENCE.glob("*.md")} - {"README.md"}
