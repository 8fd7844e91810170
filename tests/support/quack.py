"""A Quack server on loopback, and lakes whose catalog it holds."""

import os
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
from lake import Lake, literal, load, rows
from services import HOST, SECRET, free_port, listening

SERVER = """
import duckdb, lake, signal, sys
db = duckdb.connect(sys.argv[1], config={"storage_compatibility_version": "latest"})
for name in ("httpfs", "quack", "ducklake"):
    lake.load(db, name)
db.execute(f"CALL quack_serve('{sys.argv[2]}', token => '{sys.argv[3]}')")
signal.pause()
"""


@contextmanager
def served(folder):
    """Yield a lake, which its first attach creates."""
    with duckdb.connect() as db:
        load(db, "quack")  # installs it where dredge finds it too
    port = free_port()
    catalog = f"quack:{HOST}:{port}"
    command = [sys.executable, "-c", SERVER, folder / "served.duckdb", catalog, SECRET]
    with listening(command, port, cwd=os.path.dirname(__file__)):
        secret = f"LOAD quack; CREATE SECRET (TYPE quack, TOKEN '{SECRET}')"
        yield Lake(catalog, f"{folder}/data/", "", secret, {"QUACK_TOKEN": SECRET})


@contextmanager
def losing(lake, words):
    """Yield the lake behind a proxy that loses the first request with `words`, and a list of it."""
    lost = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if words in body and not lost:
                lost.append(body)
                return self.send_error(502)
            with closing(HTTPConnection(lake.catalog.removeprefix("quack:"))) as server:
                server.request("POST", self.path, body, dict(self.headers))
                reply = server.getresponse()
                answer = reply.read()
            self.send_response_only(reply.status)
            self.send_header("Content-Length", str(len(answer)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer)

    with ThreadingHTTPServer((HOST, 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield replace(lake, catalog=f"quack:{HOST}:{proxy.server_port}"), lost
        finally:
            proxy.shutdown()


def on_server(lake, statement):
    with duckdb.connect() as db:
        load(db, "httpfs")
        db.execute(lake.secret)
        return rows(db, f"CALL quack_query({literal(lake.catalog)}, {literal(statement)})")
