"""A mock of S3 that only lists and deletes, for more keys than a real server could be given."""

import random
import re
import threading
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from services import HOST
from speed import REQUEST_SECONDS

PAGE_KEYS = 1000
DETAILS = "<Size>100</Size><LastModified>2020-01-01T00:00:00.000Z</LastModified>"


class Bucket(ThreadingHTTPServer):
    request_queue_size = 128
    keys: list[str]
    deleted: set[str]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Bucket

    def answer(self, root: str, content: str) -> None:
        time.sleep(REQUEST_SECONDS)
        body = f"<{root}>{content}</{root}>".encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        if "list-type" not in query:
            self.answer("VersioningConfiguration", "")
            return
        keys = self.server.keys
        start = bisect_right(keys, query.get("continuation-token") or query.get("start-after", ""))
        page, more = keys[start : start + PAGE_KEYS], start + PAGE_KEYS < len(keys)
        content = f"<IsTruncated>{str(more).lower()}</IsTruncated>"
        if more:
            content += f"<NextContinuationToken>{page[-1]}</NextContinuationToken>"
        entries = (f"<Contents><Key>{key}</Key>{DETAILS}</Contents>" for key in page)
        self.answer("ListBucketResult", content + "".join(entries))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        keys = re.findall("<Key>(.*?)</Key>", body)
        self.server.deleted.update(keys)
        self.answer("DeleteResult", "".join(f"<Deleted><Key>{k}</Key></Deleted>" for k in keys))


@contextmanager
def serve(folder: str, count: int) -> Iterator[tuple[dict[str, str], set[str]]]:
    """Yield the variables that lead dredge to it, and the keys that it was asked to delete."""
    bits = random.Random(1).getrandbits
    with Bucket((HOST, 0), Handler) as server:
        server.keys = sorted(f"{folder}ducklake-{bits(144):036x}.parquet" for _ in range(count))
        server.deleted = set()
        threading.Thread(target=server.serve_forever).start()
        env = {"AWS_ACCESS_KEY_ID": "mock", "AWS_SECRET_ACCESS_KEY": "mock"}
        try:
            yield env | {"AWS_ENDPOINT_URL": f"http://{HOST}:{server.server_port}"}, server.deleted
        finally:
            server.shutdown()
