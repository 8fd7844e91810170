"""dredge serve: its schedules, signals, routes and dashboard. Every server is on loopback."""

import http.client
import json
import os
import re
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest
from browser import PATIENCE, chromium, wait_for
from lake import DREDGE, dredge

# No schedule comes while a test runs. One is made due by ageing the state file, as downtime does.
PROJECT = """
jobs:
  nightly:
    schedule: "0 7 29 2 *"
    timezone: Europe/Berlin
    params: {label: plain, rows: 1}
    steps:
      - run: echo "label $DREDGE_PARAM_LABEL, token [$DREDGE_TOKEN]"
  slow:
    schedule: "0 7 29 2 *"
    steps:
      - run: |
          echo waiting
          until [ -e go ]; do [ -e more ] && rm more && echo "one more line"; sleep 0.05; done
"""
LAKE = """
  load:
    lake: shop
    steps:
      - sql: load.sql
lakes:
  shop: {catalog: "CATALOG", data_path: data/}
"""
TOKEN = "correct-horse+battery&staple"
MARKUP = "<img src=x onerror=alert(1)>"
SMALL_SCREEN = {"width": 360, "height": 300, "deviceScaleFactor": 1, "mobile": False}
SAMPLE = re.compile(r'(dredge_\w+(?:\{\w+=".*"\})?) ([\d.]+)')


class Server:
    def __init__(self, home, *flags, env=None):
        self.home, self.log = home, home / "serve.log"
        self.headers = {}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [DREDGE, "serve", "--port", "0", "--project", home / "dredge.yaml", *flags],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env={**os.environ, **(env or {})},
            )
        with self.process.stdout as output:
            address = re.search(r"http://127\.0\.0\.1:(\d+)", output.readline())
        assert address, self.log.read_text()
        self.url, self.port = address[0], int(address[1])

    def ask(self, method, path, body=None, expect=200, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(method, path, body, {**self.headers, **headers})
        self.reply = connection.getresponse()
        text = self.reply.read().decode()
        connection.close()
        assert self.reply.status == expect, text
        is_json = self.reply.getheader("Content-Type") == "application/json"
        return json.loads(text) if is_json else text

    def job(self, name):
        return self.ask("GET", f"/api/jobs/{name}")

    def start(self, name, expect=202, **body):
        return self.ask("POST", f"/api/jobs/{name}/run", json.dumps(body), expect)

    def finished(self, name, count):
        """The job's runs, newest first, once there are so many and none is under way."""

        def look():
            job = self.job(name)
            assert not job["start_error"]
            return not job["running"] and len(job["runs"]) >= count and job["runs"]

        return wait_for(look)

    def metrics(self):
        lines = [line for line in self.ask("GET", "/metrics").splitlines() if line[0] != "#"]
        return {sample[1]: float(sample[2]) for sample in map(SAMPLE.fullmatch, lines)}

    def signal(self, number, then):
        seen = self.log.read_text().count(then)
        self.process.send_signal(number)
        wait_for(lambda: self.log.read_text().count(then) > seen)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log.read_text()


@pytest.fixture
def home(tmp_path):
    (tmp_path / "dredge.yaml").write_text(PROJECT)
    return tmp_path


@pytest.fixture
def serve(home):
    servers = []

    def start(*flags, env=None):
        servers.append(Server(home, *flags, env=env))
        return servers[-1]

    yield start
    (home / "go").touch()
    for server in servers:
        server.stop()


def age_schedules(home):
    path = home / "runs/.schedule.json"
    state = json.loads(path.read_text())
    for entry in state["jobs"].values():
        entry["handled_until"] = "2001-01-01T00:00:00Z"
    path.write_text(json.dumps(state))


def wait_for_log(home, number):
    log = home / f"runs/slow/{number}/log.txt"
    wait_for(lambda: log.exists() and "\nwaiting" in log.read_text())


def add_lake(home, catalog):
    (home / "dredge.yaml").write_text(PROJECT + LAKE.replace("CATALOG", catalog))
    (home / "load.sql").write_text(
        "CREATE TABLE IF NOT EXISTS t (k BIGINT); INSERT INTO t FROM range(5000);"
    )


def test_downtime_pauses_and_overlaps(home, serve):
    server = serve()
    job = server.job("nightly")
    assert (job["runs"], job["running"]) == ([], False)
    assert job["next_run_at"].endswith("-02-29T06:00:00Z")
    assert "another `dredge serve`" in dredge("serve", "--port", 0, cwd=home, expect=4).stderr
    dredge("serve", "--pause", "nightly", cwd=home)
    wait_for(lambda: server.job("nightly")["paused"])
    server.stop()

    age_schedules(home)
    with subprocess.Popen([DREDGE, "run", "slow", "--quiet"], cwd=home) as manual:
        try:
            wait_for_log(home, 1)
            server = serve()
            assert "running already" in server.start("slow", expect=409)["error"]
            assert len(server.job("slow")["runs"]) == 1
        finally:
            (home / "go").touch()
    assert manual.returncode == 0
    assert [run["trigger"] for run in server.finished("slow", 2)] == ["schedule", "manual"]
    assert server.job("nightly")["paused"]
    server.stop()

    dredge("serve", "--resume", "nightly", cwd=home)
    jobs = serve().ask("GET", "/api/status")["jobs"]
    assert [(job["paused"], job["running"]) for job in jobs] == [(False, False)] * 2
    assert [[run["number"] for run in job["runs"]] for job in jobs] == [[], [2]]


def test_jobs_run_while_the_state_cannot_be_saved(home, serve):
    serve().stop()
    dredge("serve", "--pause", "slow", cwd=home)
    age_schedules(home)
    obstacle = home / "runs/.schedule.json.new"
    obstacle.mkdir()
    server = serve()
    server.finished("nightly", 1)
    assert "cannot create" in server.ask("GET", "/api/status")["schedule_error"]
    obstacle.rmdir()
    wait_for(lambda: server.metrics()["dredge_serve_schedule_ok"])
    server.stop()
    assert len(serve().finished("nightly", 1)) == 1


@pytest.mark.system
def test_reloading_and_stopping(home, serve):
    server = serve()
    (home / "dredge.yaml").write_text(PROJECT.replace("timezone", "timezoen"))
    server.signal(signal.SIGHUP, then="Keeping the jobs")
    assert "dredge.yaml:5" in server.ask("GET", "/api/status")["project_error"]
    assert "timezoen" in server.ask("GET", "/")
    assert server.metrics()["dredge_serve_project_ok"] == 0
    server.start("nightly")
    assert server.finished("nightly", 1)[0]["status"] == "succeeded"
    assert not list(home.glob(".dredge*"))

    server.start("slow")
    wait_for_log(home, 1)
    (home / "dredge.yaml").write_text(PROJECT.replace("nightly", "renamed"))
    server.signal(signal.SIGHUP, then="again")
    assert server.ask("GET", "/api/status")["project_error"] is None
    server.ask("GET", "/api/jobs/nightly", expect=404)
    assert 'href="/jobs/nightly"' in server.ask("GET", "/")
    former = server.ask("GET", "/jobs/nightly")
    assert 'href="/runs/nightly/1/"' in former and "Run now" not in former
    assert "label plain" in server.ask("GET", "/runs/nightly/1/")
    server.ask("POST", "/jobs/nightly/run", expect=404)
    server.ask("GET", "/jobs/never", expect=404)

    server.signal(signal.SIGTERM, then="Stopping when")
    server.start("renamed", expect=503)
    server.ask("GET", "/healthz", expect=503)
    (home / "go").touch()
    assert server.process.wait(PATIENCE) == 0
    (home / "go").unlink()

    for number, flags in ((2, ()), (3, ("--grace", "0.1s"))):
        server = serve(*flags)
        server.start("slow")
        wait_for_log(home, number)
        server.signal(signal.SIGINT, then="Stopping when")
        if not flags:
            server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
    runs = json.loads(dredge("runs", "slow", "--json", cwd=home).stdout)["runs"]
    states = {run["number"]: run["status"] for run in runs}
    assert states == {1: "succeeded", 2: "cancelled", 3: "cancelled"}


def test_a_reload_checks_the_values_of_every_lake(home, serve):
    server = serve()
    lake = PROJECT.replace("nightly", "renamed") + 'lakes:\n  other:\n    catalog: "${UNSET}"\n'
    for rule in ("maintain: {expire_older_than: soon}", "tables: {t: {target_file_size: soon}}"):
        (home / "dredge.yaml").write_text(f"{lake}    {rule}\n")
        server.signal(signal.SIGHUP, then="Keeping the jobs")
        status = server.ask("GET", "/api/status")
        assert "dredge.yaml:18" in status["project_error"] and "soon" in status["project_error"]
        assert (status["jobs"][0]["name"], status["lakes"]) == ("nightly", [])
    (home / "dredge.yaml").write_text(lake + '    maintain: {expire_older_than: "${UNSET}"}\n')
    server.signal(signal.SIGHUP, then="again")
    assert server.ask("GET", "/api/status")["jobs"][0]["name"] == "renamed"


def test_a_refused_start_is_shown_until_the_next_run(home, serve):
    server = serve()
    (home / "runs/nightly").write_text("in the way of the job's folder")
    server.start("nightly")
    wait_for(lambda: "Could not start" in server.ask("GET", "/"))
    (home / "runs/nightly").unlink()
    dredge("run", "nightly", cwd=home)
    assert "Could not start" not in server.ask("GET", "/")
    assert server.metrics()['dredge_job_start_failed{name="nightly"}'] == 0

    form = "ticket=" + re.search(r'"ticket" value="(.+?)"', server.ask("GET", "/jobs/nightly"))[1]
    for _ in range(2):
        server.ask("POST", "/jobs/nightly/run", form, expect=303)
    server.finished("nightly", 2)
    server.ask("POST", "/jobs/nightly/run", form, expect=303)
    assert len(server.finished("nightly", 2)) == 2


def test_a_page_has_one_zone(home, serve):
    server = serve()
    server.start("nightly")
    server.finished("nightly", 1)
    for path, zone in (("/", "UTC"), ("/jobs/nightly", "Europe/Berlin")):
        assert set(re.findall(r"-\d\d \d\d:\d\d ?([\w/]*)", server.ask("GET", path))) == {zone}


def test_logging_in_and_out(home, serve):
    server = serve(env={"DREDGE_TOKEN": TOKEN})

    def log_in(target):
        server.ask("POST", "/login", urlencode({"next": target, "token": TOKEN}), expect=303)
        return server.reply.getheader("Location"), server.reply.getheader("Set-Cookie").split(";")[
            0
        ]

    target = "/lakes/a%20b?c=d"
    assert f'value="{target}"' in server.ask("GET", target, expect=401)
    assert f'value="{target}"' in server.ask("POST", "/login", urlencode({"next": target}), 401)
    (place, first), (_, second) = log_in(target), log_in("/")
    assert place == target
    for elsewhere in ("//a.test", "/\\a.test", "/\t/a.test", "http://a.test", "/\r\nA: b", ""):
        assert log_in(elsewhere)[0] == "/"
    server.ask("POST", "/logout", expect=303, Cookie=first)
    server.ask("GET", "/", expect=401, Cookie=first)
    assert "Log out" in server.ask("GET", "/", Cookie=second)


def test_requests_are_checked(home, serve):
    server = serve()
    run = "/api/jobs/nightly/run"
    server.ask("GET", "/", expect=403, Host="example.test")
    server.ask("GET", "/healthz", Host="localhost:1234")
    for origin in ("null", "http://example.test", "http://127.0.0.1:1"):
        server.ask("POST", run, expect=403, Origin=origin)
    server.ask("POST", run, expect=403, **{"Sec-Fetch-Site": "cross-site"})
    server.ask("GET", run, expect=405)
    server.ask("POST", run, expect=413, **{"Content-Length": "70000"})
    server.ask("POST", run, "dry_run=1", expect=400)
    server.ask("POST", run + "?dry_run=1", expect=400)
    assert "dryrun" in server.start("nightly", expect=400, dryrun=True)["error"]
    assert "rows" in server.start("nightly", expect=400, params={"rows": "many"})["error"]
    assert server.job("nightly")["runs"] == [] and not server.job("nightly")["running"]

    server.start("nightly", params={"label": MARKUP, "rows": 7})
    assert server.finished("nightly", 1)[0]["params"] == {"label": MARKUP, "rows": 7}
    page = server.ask("GET", "/runs/nightly/1/")
    assert "onerror" in page and MARKUP not in page
    assert "default-src 'none'" in server.reply.getheader("Content-Security-Policy")
    log = server.ask("GET", "/runs/nightly/1/log.txt")
    assert MARKUP in log and server.reply.getheader("Content-Type").startswith("text/plain")
    for offset in (5, 10**9):
        assert server.ask("GET", f"/api/runs/nightly/1/log?offset={offset}") == log[offset:]
    server.ask("POST", "/api/runs/nightly/1/cancel", expect=409)

    (home / "runs/nightly/1/link").symlink_to(home)
    os.mkfifo(home / "runs/nightly/1/pipe")
    for path in (
        *("nightly/1/../../../dredge.yaml", "nightly/1/%2e%2e%2f%2e%2e%2f%2e%2e%2fdredge.yaml"),
        *("nightly/1/link/dredge.yaml", f"nightly/1/{home}/dredge.yaml", "nightly/1/pipe"),
        *("../1/", "nightly/2/", "nightly/x/", "nightly/1/sources"),
    ):
        server.ask("GET", f"/runs/{path}", expect=404)

    server.start("nightly", dry_run=True)
    assert server.finished("nightly", 2)[0]["dry_run"]
    metrics = server.metrics()
    assert metrics['dredge_job_last_run_succeeded{name="nightly"}'] == 1
    assert 'dredge_job_last_run_succeeded{name="slow"}' not in metrics


def test_a_token_guards_all_but_health(home, serve):
    server = serve(env={"DREDGE_TOKEN": TOKEN})
    assert server.ask("GET", "/healthz") == "ok\n"
    for path in ("/", "/metrics", "/api/status", "/runs/nightly/1/log.txt", "/nothing"):
        assert "nightly" not in str(server.ask("GET", path, expect=401)).replace(path, "")
    server.ask("GET", "/", expect=401, Authorization=f"Bearer {TOKEN[:-1]}")
    server.ask("GET", "/", expect=401, Cookie=f"dredge-{server.port}=")
    server.ask("POST", "/login", expect=401)
    server.ask("POST", "/login", "token=wrong", expect=401)
    server.start("nightly", expect=401)
    server.headers = {"Authorization": f"Bearer {TOKEN}"}
    server.ask("POST", "/api/jobs/nightly/run", expect=403, Origin="http://example.test")
    server.start("nightly")
    server.finished("nightly", 1)
    assert "token []" in server.ask("GET", "/api/runs/nightly/1/log")
    assert TOKEN not in server.log.read_text()


def test_mistakes_stop_it_from_starting(home):
    def refusal(*flags, expect=2):
        return dredge("serve", *flags, cwd=home, expect=expect).stderr

    # With a broken schedule as well, a fault in the first check still could not open the port.
    (home / "dredge.yaml").write_text(PROJECT.replace("29 2", "30 2"))
    assert "needs a token" in refusal("--listen", "0.0.0.0:0")
    assert "never comes" in refusal("--port", 0)
    (home / "dredge.yaml").write_text(PROJECT)
    (home / "empty").write_text("\n")
    assert "is empty" in refusal("--port", 0, "--token-file", "empty")
    assert "nightly" in refusal("--pause", "slow", "--pause", "nighlty")
    assert not (home / "runs").exists()
    (home / "runs").mkdir()
    for state, words in (('{"version": 2}', "version 2"), ('{"vers', "damaged")):
        (home / "runs/.schedule.json").write_text(state)
        assert words in refusal("--port", 0, expect=1)


def test_lakes_are_measured_on_demand(home, serve, any_lake):
    add_lake(home, any_lake.catalog)
    dredge("run", "load", cwd=home)
    stored = sum(path.stat().st_size for path in any_lake.files())
    (home / "data/notes.txt").write_bytes(bytes(70000))
    server = serve()

    def measured():
        (lake,) = server.ask("GET", "/api/status")["lakes"]
        return not lake["measuring"] and lake

    # An open DuckDB file admits no reader, so this is measured only if no lock is taken.
    with any_lake.open():
        lake = wait_for(measured)
    assert (lake["total_bytes"], lake["foreign_bytes"]) == (stored + 70000, 70000)
    assert "Where the bytes are" in server.ask("GET", lake["page"])
    server.ask("GET", "/lakes/other", expect=404)
    assert (lake["error"], lake["live_bytes"], lake["tables"]) == (None, stored, 1)
    assert server.metrics()['dredge_lake_live_bytes{lake="shop"}'] == stored
    process = Path(f"/proc/{server.process.pid}")
    if "libasan" not in (process / "maps").read_text():  # which takes more than that by itself
        assert int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1]) < 30e6 / 1024


def test_metrics_are_those_of_status(home, serve):
    add_lake(home, "sqlite:catalog.sqlite")
    dredge("run", "load", cwd=home)
    with (home / "dredge.yaml").open("a") as project:
        project.write('  "a/b c": {catalog: "sqlite:catalog.sqlite"}\n')
    server = serve()
    wait_for(lambda: 'dredge_lake_snapshots{lake="a/b c"}' in server.metrics())
    assert "main.t" in server.ask("GET", "/lakes/a%2Fb%20c")
    text = server.ask("GET", "/metrics")
    groups = [group.splitlines() for group in text.split("# HELP ")[1:]]
    names = [group[0].split()[0] for group in groups]
    assert len(set(names)) == len(names)
    for name, group in zip(names, groups, strict=True):
        assert all(re.match(name + "[{ ]", line) for line in group[2:])
    own = dredge("status", "shop", "--prometheus", cwd=home).stdout
    sizes = re.findall(r'(?m)^(dredge_(?:lake|table)_(?:bytes|files))\{lake=".*?"(.*)$', own)
    assert sizes
    for name, rest in sizes:
        assert f'{name}{{lake="shop"{rest}\n' in text and f'{name}{{lake="a/b c"{rest}\n' in text


@pytest.mark.occasional(3)
def test_a_damaged_lake_does_not_look_healthy(home, serve):
    add_lake(home, "sqlite:catalog.sqlite")
    dredge("run", "load", cwd=home)
    dredge("policy", "shop", "--set", f"repo={home}/backups", cwd=home)
    dredge("backup", "shop", cwd=home)
    dredge("queue", "shop", "--hold", "--reason", "an audit", cwd=home)
    server = serve()
    wait_for(lambda: "on hold" in server.ask("GET", "/"))
    assert "Damaged" not in server.ask("GET", "/")
    metrics = server.metrics()
    assert metrics['dredge_lake_held{lake="shop"}'] == 1
    assert 'dredge_lake_backup_age_seconds{lake="shop"}' in metrics
    next((home / "data").rglob("*.parquet")).unlink()
    server.ask("POST", "/lakes/shop", expect=303)
    wait_for(lambda: "lacks 1 file" in server.ask("GET", "/"))
    assert server.ask("GET", "/api/status")["lakes"][0]["missing_files"] == 1
    page = server.ask("GET", "/lakes/shop")
    assert "lacks 1 file" in page and "an audit" in page
    assert server.metrics()['dredge_lake_missing_files{lake="shop"}'] == 1


@pytest.mark.occasional(3)
def test_storage_that_cannot_be_listed_leaves_the_catalog(home, serve):
    add_lake(home, "sqlite:catalog.sqlite")
    dredge("run", "load", cwd=home)
    (home / "data").rename(home / "elsewhere")
    (home / "data").write_text("no folder")
    server = serve()
    wait_for(lambda: "stored, at least" in server.ask("GET", "/"))
    (lake,) = server.ask("GET", "/api/status")["lakes"]
    assert "not listed" in lake["error"] and lake["orphaned_bytes"] is None and lake["live_bytes"]


def test_the_dashboard_in_a_browser(home, serve):
    add_lake(home, "sqlite:catalog.sqlite")
    (home / "token").write_text(f"\ufeff {TOKEN}\r\n")
    server = serve("--token-file", home / "token")
    server.headers = {"Authorization": f"Bearer {TOKEN}"}
    for count in (1, 2):
        server.start("load")
        server.finished("load", count)

    with chromium(home / "profile") as browser:

        def fits(name):
            return browser.look(name, 360, "dark") and browser.look(name, 1100, "light")

        browser.open(f"{server.url}/lakes/shop")
        browser.type("[name=token]", TOKEN)
        browser.click("button")
        browser.wait_for_text("Where the bytes are")
        assert fits("lake")
        browser.type(".find", "no such table")
        version = "document.querySelector('#status').dataset.version"
        before = browser.value(version)
        server.ask("POST", "/lakes/shop", expect=303)
        wait_for(lambda: browser.value(f"refresh().then(() => {version})") != before)
        assert browser.value("document.activeElement.value") == "no such table"
        assert browser.value("document.querySelector('.sheet tbody tr').hidden")
        browser.click("nav a")
        browser.click("[formaction='/jobs/nightly/pause']")
        browser.wait_for_text("Resume")
        assert server.job("nightly")["paused"]
        browser.type("[name='param.label']", MARKUP)
        browser.click("button.main")
        assert server.finished("nightly", 1)[0]["params"]["label"] == MARKUP
        browser.wait_for_text("succeeded")
        browser.click("[name=dry_run]")
        assert server.finished("nightly", 2)[0]["dry_run"]
        browser.wait_for_text("dry run")
        browser.wait_for_text("Default: plain")
        assert fits("job")

        # Newer runs push the link down, and then into a section that was not there.
        browser.look("job", 360, "light")
        browser.type("[name='param.label']", "half typed")
        browser.value("document.querySelector('a[href=\"/runs/nightly/1/\"]').focus()")
        for count in (3, 4):
            server.start("nightly")
            server.finished("nightly", count)
            browser.value("refresh()")
            assert browser.value("document.activeElement.textContent") == "#1"
        assert browser.value("document.querySelector('.fields input').value") == "half typed"

        browser.click("nav a")
        browser.wait_for_text("snapshots")
        browser.click("[action='/jobs/slow/run'] .main")
        browser.click("[href='/runs/slow/1/']")
        browser.wait_for_text("\nwaiting")
        (home / "more").touch()
        browser.wait_for_text("\none more line")
        assert fits("run")
        place = "[scrollY, document.activeElement.className]"
        browser.send("Emulation.setDeviceMetricsOverride", **SMALL_SCREEN)
        browser.value("document.querySelector('.stop').focus(); scrollTo(0, 40)")
        browser.value("document.querySelectorAll('details').forEach(d => d.open = true)")
        browser.value("refresh()")
        assert browser.value(place) == [40, "stop"]
        assert not browser.value("document.querySelectorAll('details:not([open])').length")
        browser.click(".stop", count=2)  # as if the first had been on "Run now"
        assert not (home / "runs/slow/1/cancel").exists()
        browser.click(".stop")
        browser.wait_for_text("cancelled")
        assert server.finished("slow", 1)[0]["status"] == "cancelled"
        browser.click("nav a")
        browser.wait_for_text("Size after each run")
        assert fits("overview")

        (home / "runs/nightly/1/1.notebook.html").write_text(
            "<body><script>fetch('/api/jobs/nightly/resume', {method: 'POST', mode: 'no-cors',"
            " credentials: 'include'}).finally(() => document.body.append('origin ' + origin))"
            "</script>"
        )
        browser.open(f"{server.url}/runs/nightly/1/1.notebook.html")
        browser.wait_for_text("origin null")
        assert server.job("nightly")["paused"]

        browser.open(server.url)
        browser.click("nav button")
        browser.wait_for_text("Log in")


def test_parameters_stay_out_of_the_process_list(home, serve):
    (home / "dredge.yaml").write_text(
        "jobs: {j: {params: {pin: x},"
        " steps: [run: 'echo $DREDGE_PARAM_PIN; cat /proc/$PPID/cmdline']}}"
    )
    server = serve()
    server.start("j", params={"pin": "a=é"})
    server.finished("j", 1)
    value, arguments = (home / "runs/j/1/step-1.log").read_text().split("\n", 1)
    assert value == "a=é" and "internal-worker" in arguments and value not in arguments
