"""Lakes and repositories in Azure Blob Storage: Azurite, and mocks of what it cannot do."""

import dataclasses
import itertools
import json
import os
import subprocess
import threading
import uuid
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

import duckdb
import faults
import pytest
import services
import shapes
from azure.storage.blob import BlobServiceClient, generate_container_sas
from lake import DREDGE, KEEP_HISTORY, KEEP_NOTHING, Lake, dredge, load
from oracle import current, unchanged

CLEANUP = ("--steps", "cleanup", *KEEP_NOTHING)
SWEEP = ("--steps", "orphans", *KEEP_NOTHING)
SPELLINGS = (
    "azure://{}/",
    "abfss://{}/",
    "az://dredge.blob.core.windows.net/{}/",
    "abfss://dredge.dfs.core.windows.net/{}/",
    "abfss://{}@dredge.dfs.core.windows.net/",
)


@pytest.fixture(scope="module")
def azurite():
    with services.azurite() as port:
        yield port, services.Gateway(port)


@pytest.fixture
def gateway(azurite):
    yield azurite[1]
    azurite[1].fault = None


@pytest.fixture
def container(azurite):
    account = BlobServiceClient.from_connection_string(services.azure_connection(azurite[0]))
    return account.create_container(uuid.uuid4().hex)


@pytest.fixture
def remote(container, gateway, tmp_path):
    data = f"az://{container.container_name}/lake/"
    return Lake(f"{tmp_path}/catalog.ducklake", data, **services.azure_credentials(gateway.port))


def blobs(container):
    return set(container.list_blob_names(name_starts_with="lake/main/"))


def add_orphan(container, table="events"):
    name = f"lake/main/{table}/ducklake-{uuid.uuid4()}.parquet"
    container.upload_blob(name, b"left by a crash")
    return name


def queue_files(lake, count):
    """Leave one live file, and return the names of `count` queued ones."""
    lake.build(shapes.stream, count)
    lake.run("maintain", "--steps", "merge")
    queue = lake.sql("SELECT path FROM meta.ducklake_files_scheduled_for_deletion ORDER BY 1")
    assert len(queue) == count
    return ["lake/" + path.removeprefix(lake.data) for (path,) in queue]


def test_the_driver_keeps_the_contract(remote):
    build = Path(DREDGE).parent
    subprocess.run(["cmake", "--build", build, "--target", "test_store"], check=True)
    env = {**os.environ, **remote.env, "DREDGE_TEST_BUCKET": remote.data}
    subprocess.run([build / "test_store"], env=env, check=True, timeout=300)


@pytest.mark.occasional(3)
def test_awkward_names_and_an_orphan(remote, container):
    remote.sql("CREATE TABLE t (p VARCHAR, k INT)", "ALTER TABLE t SET PARTITIONED BY (p)")
    values = "['a b', 'a+b', '50%', 'x=y&z', 'ünï', NULL]"
    remote.sql(*[f"INSERT INTO t SELECT p, range FROM range(20), unnest({values}) v(p)"] * 2)
    add_orphan(container, "t")
    with unchanged(remote):
        remote.run("maintain", *KEEP_HISTORY)
    assert len(blobs(container)) == remote.live_files() == 6
    remote.run("doctor")
    remote.run("check", "--deep")


@pytest.mark.sampled(2)
@pytest.mark.parametrize("root", ["az://{}/", SPELLINGS[-1]])
def test_every_spelling_names_the_same_blob(remote, container, root):
    remote.build(shapes.stream, len(SPELLINGS) + 1)
    live, name = blobs(container), container.container_name
    add_orphan(container)
    with duckdb.connect(remote.catalog) as db:
        db.execute(
            "UPDATE ducklake_metadata SET value = ? WHERE key = 'data_path'",
            [root.format(name) + "lake/"],
        )
        queue = "INSERT INTO ducklake_files_scheduled_for_deletion VALUES (?, ?, false, '2020-1-1')"
        for index, spelling in enumerate(("az://{}/", *SPELLINGS)):
            db.execute(
                "UPDATE ducklake_data_file SET path = ? || path, path_is_relative = false"
                " WHERE data_file_id = ?",
                [spelling.format(name) + "lake/main/events/", index],
            )
            db.execute(queue, [100 + index, spelling.format(name) + add_orphan(container)])
            db.execute(queue, [200 + index, spelling.format(name) + sorted(live)[index - 1]])
    remote.run("maintain", "--steps", "cleanup,orphans", *KEEP_NOTHING, expect=(0, 3))
    assert blobs(container) == live


@pytest.mark.occasional(3)
def test_an_overlap_is_seen_through_another_spelling(remote, container, tmp_path):
    remote.build(shapes.stream, 1)
    inside = SPELLINGS[-1].format(container.container_name) + "lake/inside/"
    assert "inside the other" in remote.run("backup", "--repo", inside, expect=2).stderr
    target = ("--to", f"{tmp_path}/other.ducklake", "--data-path", inside)
    assert "overlaps" in remote.run("copy", *target, expect=2).stderr
    remote.run("backup", "--repo", tmp_path / "repo")
    restore = dredge("restore", "--repo", tmp_path / "repo", *target, env=remote.env, expect=2)
    assert "overlaps" in restore.stderr


def page(entries="", end="<NextMarker/>"):
    return 200, f"<EnumerationResults><Blobs>{entries}</Blobs>{end}</EnumerationResults>"


def entry(name, more=""):
    properties = "<Last-Modified>Wed, 01 Jan 2020 00:00:00 GMT</Last-Modified>"
    properties += "<Content-Length>0</Content-Length>"
    return f"<Blob><Name>{name}</Name><Properties>{properties}</Properties>{more}</Blob>"


def test_only_a_whole_listing_counts(remote, container, gateway):
    remote.build(shapes.stream, 1)
    orphan = add_orphan(container)
    first = page("".join(map(entry, blobs(container))), "<NextMarker>next</NextMarker>")
    for second in (page(end=""), first, (404, "BlobNotFound"), page(entry("elsewhere"))):
        gateway.fault = lambda _, target, second=second: (
            "comp=list" in target and (second if "marker=" in target else first)
        )
        remote.run("maintain", *SWEEP, expect=(1, 3))
        assert orphan in blobs(container)

    folder = f"lake/main/events/ducklake-{uuid.uuid4()}.parquet"
    container.upload_blob(folder, b"", metadata={"hdi_isfolder": "true"})
    empty = page(end="<NextMarker>lake/</NextMarker>")
    gateway.fault = lambda _, target: "comp=list" in target and "marker=" not in target and empty
    remote.run("maintain", *SWEEP)
    assert orphan not in blobs(container) and folder in blobs(container)


@pytest.mark.occasional(3)
def test_throttling_is_waited_out(remote, container, gateway):
    remote.build(shapes.stream, 4)
    calls = itertools.count()
    with unchanged(remote):
        gateway.fault = lambda *_: next(calls) % 3 == 0 and (503, "ServerBusy")
        remote.run("maintain", *KEEP_HISTORY)
        gateway.fault = None
    assert len(blobs(container)) == 1


@pytest.mark.occasional(2)
def test_each_blob_of_a_batch_has_its_own_outcome(remote, container, gateway):
    held, busy, unmentioned = queue_files(remote, 3)
    part = "--b\r\nContent-ID: {}\r\n\r\nHTTP/1.1 {} No\r\nx-ms-error-code: {}\r\n\r\n"
    reply = "<preamble\r\n" + part.format(1, 503, "ServerBusy")
    reply += part.format(0, 409, "BlobImmutableDueToPolicy") + "--b--\r\n"
    gateway.fault = lambda _, target: "comp=batch" in target and (202, reply)
    done = remote.run("maintain", *CLEANUP, expect=3)
    assert "BlobImmutableDueToPolicy" in done.stdout + done.stderr
    assert blobs(container) & {held, busy, unmentioned} == {held} and remote.queued() == 1

    seen = []
    gateway.fault = lambda method, _: seen.append(method)
    remote.run("maintain", *CLEANUP)
    assert held not in blobs(container) and "DELETE" not in seen


@pytest.mark.occasional(4)
def test_a_sas_does_everything(remote, container, gateway):
    sas = generate_container_sas(
        services.ACCOUNT,
        container.container_name,
        services.ACCOUNT_KEY,
        permission="racwdl",
        expiry=datetime.now(UTC) + timedelta(hours=1),
    )
    connection = services.azure_connection(gateway.port, f"SharedAccessSignature={sas}")
    remote.env = {"AZURE_STORAGE_CONNECTION_STRING": connection}
    remote.build(shapes.stream, 3)
    remote.run("backup", "--repo", f"az://{container.container_name}/backups/")
    with unchanged(remote):
        done = remote.run("maintain", *KEEP_HISTORY)
    assert len(blobs(container)) == 1 and "sig=" not in done.stdout + done.stderr


@pytest.mark.occasional(4)
def test_a_stored_secret_and_the_delegated_engine(remote, container, tmp_path):
    remote.build(shapes.stream, 3)
    home = tmp_path / "home"
    (home / ".duckdb").mkdir(parents=True)
    (home / ".duckdb/extensions").symlink_to(Path.home() / ".duckdb/extensions")
    with duckdb.connect(config={"secret_directory": str(home / ".duckdb/stored_secrets")}) as db:
        load(db, "azure")
        db.execute(remote.secret.replace("CREATE", "CREATE PERSISTENT"))
    dataclasses.replace(remote, env={"HOME": str(home)}).run("check", "--deep")
    with unchanged(remote):
        remote.run("maintain", "--engine", "duckdb", *KEEP_HISTORY)
    assert len(blobs(container)) == 1


class Tokens(BaseHTTPRequestHandler):
    """Gives out tokens, and lists an empty container for the second and later ones."""

    def answer(self, status, body, code=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if code:
            self.send_header("x-ms-error-code", code)
        self.end_headers()
        self.wfile.write(body.encode())

    def grant(self, question):
        self.server.asked.append((self.path, parse_qs(question)))
        token = f"token-{len(self.server.asked)}"
        self.answer(200, json.dumps({"access_token": token, "expires_in": 3600}))

    def do_POST(self):
        self.grant(self.rfile.read(int(self.headers["Content-Length"])).decode())

    def do_GET(self):
        if self.headers["Metadata"] == "true":
            self.grant(self.path.partition("?")[2])
        elif self.headers["Authorization"] != "Bearer token-2":
            self.answer(401, "", "InvalidAuthenticationInfo")
        elif "comp=list" in self.path:
            self.server.listed = True
            self.answer(*page())
        else:
            self.answer(404, "", "BlobNotFound")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.mark.occasional(2)
def test_tokens_are_fetched_and_renewed(tmp_path):
    lake = Lake(f"{tmp_path}/catalog.ducklake", f"{tmp_path}/data/")
    lake.sql("CREATE TABLE t (k INT)")
    (tmp_path / "assertion").write_text("proof\n")
    ways = (
        ({"AZURE_CLIENT_SECRET": "a&b"}, "/tenant/oauth2/v2.0/token", "client_secret", "a&b"),
        (
            {"AZURE_FEDERATED_TOKEN_FILE": f"{tmp_path}/assertion"},
            "/tenant/oauth2/v2.0/token",
            "client_assertion",
            "proof",
        ),
        ({"DREDGE_AZURE_ROLE": "managed"}, "/metadata/identity/", "client_id", "client"),
    )
    with ThreadingHTTPServer((services.HOST, 0), Tokens) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://{services.HOST}:{server.server_port}"
        env = {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client"}
        env |= {"AZURE_AUTHORITY_HOST": address, "AZURE_POD_IDENTITY_AUTHORITY_HOST": address}
        env |= {"AZURE_STORAGE_SERVICE_ENDPOINT": f"{address}/dredge"}
        command = ("check", lake.address, "--data-path", "az://box/lake/")
        for way, path, field, value in ways:
            server.asked, server.listed = [], False
            dredge(*command, env=env | way)
            assert server.listed and len(server.asked) == 2
            assert server.asked[1][0].startswith(path) and server.asked[1][1][field] == [value]
        server.asked = []
        refused = dredge(*command, env=env, expect=(1, 3))
        assert "no credentials" in refused.stdout + refused.stderr and not server.asked
        server.shutdown()


@pytest.mark.occasional(6)
def test_backup_restore_copy_erase_publish_and_sql_steps(remote, container, tmp_path):
    def beside(name):
        data = f"az://{container.container_name}/{name}/"
        return dataclasses.replace(remote, catalog=f"{tmp_path}/{name}.ducklake", data=data)

    share = beside("share")
    project = {
        "lakes": {
            "ours": {"catalog": remote.address, "data_path": remote.data},
            "theirs": {"catalog": share.address, "data_path": share.data},
        },
        "shares": {
            "partner": {"from": "ours", "to": "theirs", "tables": {"t": {"columns": ["k"]}}}
        },
        "jobs": {"load": {"lake": "ours", "steps": [{"sql": "load.sql"}]}},
    }
    (tmp_path / "dredge.yaml").write_text(json.dumps(project))
    (tmp_path / "load.sql").write_text("CREATE TABLE ours.t AS SELECT range k FROM range(100)")
    dredge("run", "load", env=remote.env, cwd=tmp_path)
    dredge("publish", "partner", "--no-writers", env=remote.env, cwd=tmp_path)
    assert share.value("SELECT count(*) FROM t") == 100

    before = blobs(container)
    remote.run("erase", "--table", "t", "--where", "k = 7", "--no-writers")
    assert remote.value("SELECT count(*) FROM t") == 99 and not before & blobs(container)

    repo = SPELLINGS[-1].format(container.container_name) + "backups/"
    restored, copied = beside("restored"), beside("copied")
    remote.run("backup", "--repo", repo)
    target = ("--to", restored.address, "--data-path", restored.data)
    dredge("restore", "--repo", repo, *target, env=remote.env)
    dredge("drill", "--repo", repo, env=remote.env)
    remote.run("copy", "--to", copied.address, "--data-path", copied.data)
    assert current(restored) == current(copied) == current(remote)


@pytest.mark.occasional(12)
def test_a_run_that_meets_a_fault_is_finished_by_the_next(remote, container):
    remote.build(shapes.stream, 3)
    add_orphan(container)
    rows, catalog = current(remote), remote.file.read_bytes()
    content = {name: container.download_blob(name).readall() for name in blobs(container)}
    command = ("maintain", remote.address, *KEEP_NOTHING)
    possible = faults.possible_faults(command, remote.env)
    for fault in faults.one_of_each(possible):
        for name in list(container.list_blob_names()):
            container.delete_blob(name)
        for name, data in content.items():
            container.upload_blob(name, data)
        Path(f"{remote.file}.wal").unlink(missing_ok=True)
        remote.file.write_bytes(catalog)
        faults.run_with(fault, command, remote.env)
        assert current(remote) == rows
        remote.run("maintain", *KEEP_NOTHING)
        assert current(remote) == rows and len(blobs(container)) == 1


def test_a_folder_listed_without_its_last_dot_is_live(remote, container):
    """The service may drop the dots that end a part of a name. Azurite keeps them."""
    remote.sql("CREATE TABLE t (p VARCHAR, k INT)", "ALTER TABLE t SET PARTITIONED BY (p)")
    remote.sql("INSERT INTO t SELECT 'Inc.', range FROM range(20)")
    (written,) = blobs(container)
    stored = written.replace("Inc./", "Inc/")
    assert stored != written
    container.upload_blob(stored, container.download_blob(written).readall())
    add_orphan(container, "t")
    remote.run("maintain", *SWEEP)
    assert blobs(container) == {written, stored}


def test_names_that_need_encoding_are_neither_lost_nor_confused(remote, container):
    remote.build(shapes.stream, 1)
    (first,) = blobs(container)
    folder, _, file = first.rpartition("/")
    twins = {"a%20b": "a b", "c+d": "c d", "e&amp;<f>": "e&<f>", "\u00e9": "e\u0301", "g?#": "g"}
    with duckdb.connect(remote.catalog) as db:
        for index, (live, twin) in enumerate(twins.items()):
            for name in (live, twin):
                container.upload_blob(f"{folder}/p={name}/{file}", b"rows")
            db.execute(
                "INSERT INTO ducklake_data_file SELECT * REPLACE (? AS data_file_id, ? AS path)"
                " FROM ducklake_data_file WHERE path = ?",
                [100 + index, f"p={live}/{file}", file],
            )
    remote.run("maintain", *SWEEP)
    assert blobs(container) == {first} | {f"{folder}/p={live}/{file}" for live in twins}


@pytest.mark.occasional(2)
def test_a_container_of_one_name_in_another_account_is_apart(remote, container):
    remote.build(shapes.stream, 1)
    ours = add_orphan(container)
    theirs = f"az://other.blob.core.windows.net/{container.container_name}/{ours}"
    with duckdb.connect(remote.catalog) as db:
        queue = "INSERT INTO ducklake_files_scheduled_for_deletion VALUES (9, ?, false, '2020-1-1')"
        db.execute(queue, [theirs])
    remote.run("maintain", *CLEANUP, expect=(0, 3))
    assert ours in blobs(container)


@pytest.mark.occasional(3)
def test_a_copy_that_is_not_confirmed_fails(remote, container, gateway):
    remote.build(shapes.stream, 1)
    target = ("--to", f"{remote.catalog}2", "--data-path", f"az://{container.container_name}/copy/")
    gateway.fault = lambda method, path: method == "PUT" and ".parquet" in path and (202, "<a/>")
    assert "its state is unknown" in remote.run("copy", *target, expect=1).stderr
