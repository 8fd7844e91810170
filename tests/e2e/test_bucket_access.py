"""Buckets with several spellings, behind a path, or that insist on headers."""

import dataclasses
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import duckdb
import pytest
import shapes
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from lake import KEEP_HISTORY, KEEP_NOTHING, dredge, load
from oracle import unchanged
from services import HOST, KEY, SECRET

BASE, KMS_KEY = "/storage/v1/s3", "alias/lake"
SSE = "x-amz-server-side-encryption"
ENCRYPTION = {SSE: "aws:kms", f"{SSE}-aws-kms-key-id": KMS_KEY}


def signature(method, url, headers):
    request = AWSRequest(method, url, headers=headers)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials(KEY, SECRET), "s3", "us-east-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return (
        f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, "
        f"SignedHeaders={';'.join(sorted(headers))}, Signature={signer.signature(text, request)}"
    )


class Insisting(BaseHTTPRequestHandler):
    """Serves MinIO below BASE, to requests that have just the headers that S3 would want."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        proof = self.headers["authorization"]
        names = proof.split("SignedHeaders=")[1].split(",")[0].split(";")
        signed = {name: self.headers[name] for name in names}
        starts = "?uploads" in self.path or (self.command == "PUT" and "uploadId" not in self.path)
        encryption = {k: v for k, v in signed.items() if SSE in k}
        if "duckdb" in self.headers["user-agent"] and "?delete" in self.path:
            encryption = {}  # which DuckDB sends there too
        if not (
            self.path.startswith(BASE + "/")
            and proof == signature(self.command, f"http://{HOST}{self.path}", signed)
            and signed.get("x-amz-request-payer") == "requester"
            and encryption == (ENCRYPTION if starts else {})
        ):
            return self.send_error(403, f"signed: {names}")
        copies = "x-amz-copy-source" in signed
        self.server.seen.add("copy" if copies else "part" if "partNumber" in self.path else "other")
        path = self.path.removeprefix(BASE)
        headers = {k: v for k, v in signed.items() if SSE not in k}
        headers["authorization"] = signature(self.command, f"http://{HOST}{path}", headers)
        headers |= {k: self.headers[k] for k in ("range", "content-md5") if k in self.headers}
        upstream = http.client.HTTPConnection(HOST, self.server.upstream_port)
        upstream.request(self.command, path, body, headers)
        reply = upstream.getresponse()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.read())
        upstream.close()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


@pytest.fixture
def strict(bucket):
    with ThreadingHTTPServer((HOST, 0), Insisting) as server:
        server.upstream_port, server.seen = bucket[1].upstream_port, set()
        server.endpoint = f"{HOST}:{server.server_port}{BASE}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_every_request_has_the_path_and_the_headers(bucket, strict):
    lake, _, keys = bucket
    insert = "INSERT INTO t SELECT hash(range + {}) FROM range(1100000)"
    lake.sql("CREATE TABLE t (v UBIGINT)", insert.format(0), insert.format(1100000))
    total = lake.sql("SELECT count(*), sum(v) FROM t")
    lake.env["AWS_ENDPOINT_URL"] = f"http://{strict.endpoint}/"
    lake.run("maintain", *KEEP_HISTORY, expect=3)
    assert not strict.seen

    lake.env |= {"DUCKDB_S3_KMS_KEY_ID": KMS_KEY, "DUCKDB_S3_REQUESTER_PAYS": "true"}
    lake.run("backup", "--repo", lake.data.replace("/lake/", "/repo/"))
    lake.run("maintain", *KEEP_HISTORY)
    assert strict.seen == {"copy", "part", "other"}
    assert (lake.sql("SELECT count(*), sum(v) FROM t"), len(keys())) == (total, 1)


def test_a_stored_secret_gives_the_headers_whoever_gives_the_keys(bucket, strict, tmp_path):
    lake, _, keys = bucket
    lake.build(shapes.stream, 3)
    (tmp_path / ".duckdb").mkdir()
    (tmp_path / ".duckdb/extensions").symlink_to(Path.home() / ".duckdb/extensions")
    with duckdb.connect(config={"secret_directory": f"{tmp_path}/.duckdb/stored_secrets"}) as db:
        load(db, "httpfs")
        db.execute(
            f"CREATE PERSISTENT SECRET s (TYPE s3, KEY_ID '{KEY}', SECRET '{SECRET}',"
            f" ENDPOINT '{strict.endpoint}', USE_SSL false, URL_STYLE 'path', REQUESTER_PAYS true,"
            f" KMS_KEY_ID '{KMS_KEY}', SCOPE '{lake.data.replace('s3', 's3a', 1)}')"
        )
    home = {"HOME": str(tmp_path)}
    dataclasses.replace(lake, env=home).run("doctor")
    lake.env |= home
    lake.run("doctor")  # at another endpoint, which knows no such key
    lake.env["AWS_ENDPOINT_URL"] = f"http://{strict.endpoint}"
    lake.run("maintain", *KEEP_HISTORY)
    assert len(keys()) == 1


def test_the_project_gives_them_to_sql_steps_and_the_delegated_engine(bucket, strict, tmp_path):
    lake, _, keys = bucket
    (tmp_path / "load.sql").write_text(
        "CREATE TABLE t AS FROM range(50); INSERT INTO t FROM range(50); SELECT sum(range) FROM t"
    )
    (tmp_path / "dredge.yaml").write_text(f"""
storage:
  "{lake.data}": {{key_id: {KEY}, secret: {SECRET}, endpoint: "http://{strict.endpoint}",
    kms_key_id: {KMS_KEY}, requester_pays: true}}
lakes:
  shop: {{catalog: "{lake.catalog}", data_path: "{lake.data.replace("s3", "s3n", 1)}"}}
jobs:
  j: {{lake: shop, steps: [sql: load.sql]}}
""")
    dredge("run", "j", cwd=tmp_path)
    assert len(keys()) == 2
    dredge("maintain", "shop", "--engine", "duckdb", *KEEP_NOTHING, cwd=tmp_path)
    assert len(keys()) == 1


def test_one_object_in_three_spellings_is_one_file(bucket, tmp_path):
    lake, _, keys = bucket
    place = lake.data.removeprefix("s3")
    lake = dataclasses.replace(lake, data="s3a" + place)
    lake.sql("CREATE TABLE t AS FROM range(50)", *["INSERT INTO t FROM range(50)"] * 2)
    lake.sql(
        "UPDATE meta.ducklake_data_file SET path_is_relative = false,"
        f" path = ['s3', 's3a', 's3n'][data_file_id + 1] || '{place}main/t/' || path"
    )
    lake.sql(
        "INSERT INTO meta.ducklake_files_scheduled_for_deletion"
        " SELECT 90 + data_file_id, 's3n' || path[strpos(path, ':'):], false, '2020-01-01'"
        " FROM meta.ducklake_data_file WHERE data_file_id < 2"
    )
    before = keys()
    lake.run("maintain", "--steps", "cleanup,orphans", *KEEP_NOTHING)
    assert keys() == before

    repo = tmp_path / "repo"
    lake.run("backup", "--repo", repo)
    restore = ("restore", "--repo", repo, "--to", tmp_path / "copy.ducklake", "--data-path")
    assert "overlaps" in dredge(*restore, f"s3n{place}in/", env=lake.env, expect=2).stderr
    target = "s3n" + place.replace("/lake/", "/copy/")
    dredge(*restore, target, env=lake.env)
    copy = dataclasses.replace(lake, catalog=f"{tmp_path}/copy.ducklake", data=target)
    assert copy.sql("SELECT count(*), sum(range) FROM t") == [(150, 3675)]

    with unchanged(lake):
        lake.run("maintain", *KEEP_HISTORY)
    assert len(keys()) == 1
