"""The version, the man page as man shows it, and the completions in their real shells."""

import contextlib
import json
import os
import pty
import re
import subprocess

import duckdb
import pytest
from lake import dredge

# What is typed before a tab, and the arguments that result.
COMPLETED = {
    "maint": "maintain",
    "help roll": "help rollback",
    "maintain --dry": "maintain --dry-run",
    "restore --missing": "restore --missing-objects",
    "pin --dry": "pin --dry",
    "maintain --steps orph": "maintain --steps orphans",
    "maintain sho": "maintain shop.ducklake",
    "maintain sqlite:sho": "maintain sqlite:shop.ducklake",
    "status x --html pag": "status x --html page.html",
    "status x --html=pag": "status x --html=page.html",
    "maintain x --threads pag": "maintain x --threads pag",
    "run pag": "run pag",
    "completion z": "completion zsh",
}


def test_the_version_names_duckdb_and_the_formats():
    version = json.loads(dredge("--version", "--json").stdout)
    assert re.fullmatch(r"\d+\.\d+\.\d+", version["version"])
    assert version["ducklake_formats"] == ["1.0", "1.1"]
    assert version["duckdb_version"] == duckdb.__version__ or os.environ.get("DUCKDB_DIR")
    assert [v[:4] for v in version["duckdb_versions"]] == ["1.5.", "2.0."]
    assert dredge("maintain", "--version").stdout.splitlines() == [
        f"dredge {version['version']}",
        f"DuckDB libraries {', '.join(version['duckdb_versions'])}",
        "DuckLake formats 1.0, 1.1",
    ]


def test_the_man_page_sets_without_a_warning_and_has_what_the_help_has():
    shown = subprocess.run(
        ["man", "--warnings=w", "--local-file", "-"],
        input=dredge("manual").stdout,
        capture_output=True,
        text=True,
        env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": "80"},
    )
    assert (shown.returncode, shown.stderr) == (0, "")
    listing = dredge("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    commands = [line.split()[0] for line in listing.splitlines()]
    assert set(re.findall(r"^   dredge ([a-z-]+) ", shown.stdout, re.M)) == set(commands)
    page = " ".join(shown.stdout.split())
    help_text = dredge("maintain", "--help").stdout.partition("Exit codes:")[0]
    for line in help_text.replace("Usage:", "").replace("Arguments and options:", "").splitlines():
        assert " ".join(line.split()) in page


def test_an_unknown_shell_is_refused():
    assert "give bash, zsh or fish" in dredge("completion", "csh", expect=2).stderr


@pytest.fixture
def home(tmp_path):
    for name in ("shop.ducklake", "page.html"):
        (tmp_path / name).touch()
    return tmp_path


def type_into(shell, home, first_line):
    """Type each case and a tab into an interactive shell, where dredge prints its arguments."""
    lines = [first_line, 'dredge() { echo "<$*>"; }', *(f"dredge {t}\t" for t in COMPLETED), "exit"]
    ours, theirs = pty.openpty()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TERM": "dumb", "PS1": "$ "}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    shown = b""
    with subprocess.Popen(
        ["timeout", "-sKILL", "60", *shell], cwd=home, env=env, **streams, start_new_session=True
    ):
        os.close(theirs)
        os.write(ours, "".join(f"{line}\n" for line in lines).encode())
        with contextlib.suppress(OSError):  # a terminal ends with EIO
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return re.findall(r"<([a-z].*)>\r", shown.decode())


def test_bash_completes(home):
    (home / "script").write_text(dredge("completion", "bash").stdout)
    assert type_into(["bash", "--norc", "-i"], home, ". ./script") == [*COMPLETED.values()]


@pytest.mark.parametrize("loading", ["fpath+=(~); compinit -uD", "compinit -uD; . ./_dredge"])
def test_zsh_completes(home, loading):
    (home / "_dredge").write_text(dredge("completion", "zsh").stdout)
    completed = type_into(["zsh", "-fi"], home, f"autoload compinit; {loading}")
    assert completed == [*COMPLETED.values()]


def test_fish_completes(home):
    (home / "script").write_text(dredge("completion", "/usr/bin/fish").stdout)
    asking = 'source script; for typed in $argv; echo (complete -C "dredge $typed")[1]; end'
    done = subprocess.run(
        ["fish", "--no-config", "-c", asking, *COMPLETED],
        capture_output=True,
        text=True,
        cwd=home,
        env={"PATH": os.environ["PATH"], "HOME": str(home)},
    )
    assert done.stderr == ""
    offers = [line.partition("\t")[0] for line in done.stdout.splitlines()]
    assert offers == [
        "" if typed == result else result.split()[-1] for typed, result in COMPLETED.items()
    ]
