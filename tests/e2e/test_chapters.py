"""Types every block of the README and of the manual's chapters, in order, as a reader would.

sh       Each command exits with 0, or with the code that its comment names.
console  The same, and it prints the lines that are shown, but for times, sizes and "...".
sql      Runs in DuckDB. A comment after a query is its one row.
yaml     Its entries go into dredge.yaml, in the place of those of their names.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
import shapes
from lake import DREDGE, Lake, load

ROOT = Path(__file__).parents[2]
NAMES = ("install", "maintain", "keep", "recover", "rows", "share", "schedule", "deploy")
CHAPTERS = [ROOT / f"docs/{name}.md" for name in NAMES]
README = ROOT / "README.md"

# The commands that install, or need a system that the tests lack. Each has the file that runs it,
# or for systemd and containers runs the command line that it would start, and the words that do so.
PIP, MAKE = "tests/install/test_pip.py", "tests/install/test_install.py"
DEPLOYED = "tests/e2e/test_deployment.py"
UNIT = (DEPLOYED, 'setting("dredge.service", "ExecStart=')
CRON_JOB = (DEPLOYED, 'setting("cronjob.yaml", "args:')
ELSEWHERE = {
    "pip install .": (PIP, 'install(folder / "git", f"git+{checkout.as_uri()}")'),
    "make wheel": (PIP, 'run("make", "wheel"'),
    "make install PREFIX=~/.local": (MAKE, 'run("make", "install", "package", prefix'),
    "make package": (MAKE, 'run("make", "install", "package"'),
    "useradd --system --user-group --create-home --home-dir /var/lib/dredge dredge": UNIT,
    "install -o dredge -m 640 dredge.yaml *.sql /var/lib/dredge/": UNIT,
    "install -D -m 600 secrets.env /etc/dredge/environment": UNIT,
    "install -m 644 packaging/dredge.service /etc/systemd/system/": UNIT,
    "systemctl enable --now dredge": UNIT,
    "podman build -f packaging/Containerfile -t dredge .": (DEPLOYED, 'setting("Containerfile"'),
    "kubectl create secret generic dredge --from-env-file secrets.env": CRON_JOB,
    "kubectl apply -f packaging/cronjob.yaml": CRON_JOB,
}
VARYING = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:]+Z|\d{8}-\d{6}-\d{6}-\w{4}|[\d.]+ (?:[KM]i)?B\b"
    r"|(?:\d+ min )?[\d.]+ (?:ms|s|min)\b|/\S*/shop/|(?<=DuckDB libraries ).*|(?<=127\.0\.0\.1:)\d+"
)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(kind, text):
    """Return each command of a block, with the output that is shown for it."""
    if kind == "console":
        return [part.partition("\n")[::2] for part in re.split(r"(?m)^\$ ", text)[1:]]
    return [(line, "") for line in re.findall(r".*<<'END'\n(?s:.*?)\nEND|.+", text)]


def bare(command):
    return command.partition("  #")[0].strip()


def steady(text):
    return [" ".join(VARYING.sub("*", line).split()) for line in text.splitlines()]


def entries(text):
    """Return the text of each entry of a project file, by its section and its name."""
    return {
        section: {
            name: entry for entry, name in re.findall(r"(?m)^(  (\w+):.*\n(?:   .*\n)*)", body)
        }
        for section, body in re.findall(r"(?m)^(\w+):\n((?: .*\n)*)", text)
    }


class Reader:
    """A shell whose folder and variables last from one command to the next, and a DuckDB."""

    def __init__(self, home, monkeypatch, env=(), database="shop"):
        (home / "bin").mkdir()
        (home / "bin/dredge").symlink_to(Path(DREDGE).resolve())
        self.env = {**os.environ, **dict(env), "PATH": f"{home}/bin:{os.environ['PATH']}"}
        self.state, self.database, self.chdir = home / "state", database, monkeypatch.chdir
        self.chdir(home)

    def read(self, page):
        for kind, text in blocks(page):
            text = text.replace("dbname=shop", f"dbname={self.database}")
            if kind == "sql":
                self.query(text)
            elif kind == "yaml":
                self.edit_project(text)
            else:
                assert kind in ("sh", "console"), f"{page.name} has a block that nothing runs"
                for command, shown in commands(kind, text):
                    if bare(command) not in ELSEWHERE:
                        self.compare(command, shown)

    def compare(self, command, shown):
        output = self.serve() if command == "dredge serve" else self.type(command)
        printed = iter(steady(output))
        for line in steady(shown):
            assert line == "..." or line in printed, f"{command} did not print {line}:\n{output}"

    def type(self, command):
        script = f"{command}\ncode=$?; env -0 >{shlex.quote(str(self.state))}; exit $code"
        done = subprocess.run(
            ["bash", "-uc", script], env=self.env, capture_output=True, text=True, timeout=600
        )
        expected = 3 if "# exits with 3" in command else 0
        assert done.returncode == expected, f"{command}\n{done.stdout}\n{done.stderr}"
        self.env = dict(pair.split("=", 1) for pair in self.state.read_text().split("\0")[:-1])
        self.chdir(self.env["PWD"])
        print(f"$ {command}\n{done.stdout}")  # the story so far, for a failure
        return done.stdout

    def serve(self):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(["dredge", "serve", "--port=0"], env=self.env, **output) as server:
            first = server.stdout.readline()
            server.terminate()
            rest = server.stdout.read()
        assert server.returncode == 0, first + rest
        return first + rest

    def query(self, text):
        with duckdb.connect(config={"threads": 1}) as db:
            load(db, "ducklake")
            load(db, "sqlite_scanner")
            if "AS shop" not in text:
                db.execute("ATTACH 'ducklake:sqlite:catalog.sqlite' AS shop; USE shop")
            for statement, row in re.findall(r"([^;]+);(?: +-- (.*))?", text):
                result = db.execute(statement).fetchall()
                if row:
                    assert [", ".join(map(str, each)) for each in result] == [row], statement

    def edit_project(self, text):
        file = Path("dredge.yaml")
        project = entries(file.read_text())
        for section, added in entries(text).items():
            project.setdefault(section, {}).update(added)
        file.write_text("".join(f"{k}:\n{''.join(v.values())}" for k, v in project.items()))


def test_the_chapters_from_front_to_back(tmp_path, monkeypatch, new_database, object_store):
    gateway, client = object_store
    gateway.fault = None
    for bucket in ("shop-lake", "shop-backups"):
        client.create_bucket(Bucket=bucket)
    catalog = new_database()
    server = dict(re.findall(r"(\w+)=(\S+)", catalog))
    env = {f"PG{key.upper()}": server[key] for key in ("host", "port", "user")}
    access = gateway.credentials()
    reader = Reader(tmp_path, monkeypatch, env | access["env"], server["dbname"])
    for chapter in CHAPTERS:
        reader.read(chapter)

    moved = Lake(catalog, "s3://shop-lake/data/", **access)
    assert moved.sql("SELECT count(*), sum(amount) FROM orders") == [(3600, 85000)]
    stored = reader.type("dredge policy shop").partition("Stored in the lake")[2]
    assert "expire_older_than=365d for audit" in stored and "repo=s3://shop-backups/" in stored
    assert not Path("alerts.txt").exists()


def test_the_readme(tmp_path, monkeypatch):
    lake = Lake(f"{tmp_path}/lake.ducklake", f"{tmp_path}/data/")
    lake.build(shapes.two_files)
    Reader(tmp_path, monkeypatch).read(README)
    assert lake.live_files() == 1


def test_each_command_that_is_not_typed_has_its_test():
    shown = {
        bare(command)
        for page in (README, *CHAPTERS)
        for kind, text in blocks(page)
        for command, _ in commands(kind, text)
    }
    for command, (file, words) in ELSEWHERE.items():
        assert command in shown
        assert words in (ROOT / file).read_text(), f"{file} no longer stands for {command}"
        assert all((ROOT / path).exists() for path in re.findall(r"packaging/\S+", command))


@pytest.mark.occasional(12)
def test_the_demo(tmp_path):
    """As `make demo`, which the README names, runs it."""
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests/support")}
    command = [sys.executable, ROOT / "scripts/demo.py", tmp_path / "demo"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert done.stdout.endswith("The rows are the same.\n"), done.stdout + done.stderr
