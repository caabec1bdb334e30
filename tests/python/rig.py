"""Real gateways and webhook endpoints on loopback. BINARY names the program."""

import gzip
import json
import os
import subprocess
import threading
import time
import urllib.error
import urllib.request
from contextlib import closing
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socket import create_server

BINARY = Path(os.environ.get("BINARY", "target/debug/infod")).resolve()
KEY = "only-for-tests-0123456789abcdef-0123"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def unused_port():
    with closing(create_server(("127.0.0.1", 0))) as server:
        return server.getsockname()[1]


def wait_for(what, look, seconds=120):
    """The deadline is only there to end a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return found


class Gateway:
    """It keeps its port and its data folder when it is started again."""

    def __init__(self, folder, log, *flags):
        port, self.log, self.process = unused_port(), log, None
        self.url = f"http://127.0.0.1:{port}"
        self.command = [BINARY, "serve", "--listen", f"127.0.0.1:{port}", "--data-dir", folder, "--jwt-secret", KEY]
        self.command += ["--allow-private", "127.0.0.1", "--log-level", "error", *flags]
        made = [BINARY, "token", "--sub", "tester", "--role", "admin", "--jwt-secret", KEY]
        self.token = subprocess.check_output(made, text=True).strip()

    def start(self):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        wait_for("a gateway", lambda: self.process.poll() is not None or self.call("GET", "/readyz")[0] == 200)
        assert self.process.poll() is None, Path(self.log).read_text()[-1000:]

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def call(self, method, path, body=None, **headers):
        """The status, or None if no answer came, and the body."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers = {"authorization": f"Bearer {self.token}", "content-type": "application/json", **headers}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            with DIRECT.open(request, timeout=60) as reply:
                return reply.status, reply.read()
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code, refusal.read()
        except (OSError, HTTPException):
            return None, b""

    def ok(self, method, path, body=None, **headers):
        status, answer = self.call(method, path, body, **headers)
        assert status in (200, 201, 202), (status, answer)
        return json.loads(answer)


class Endpoint(ThreadingHTTPServer):
    """`answer` gets each request's headers and decompressed body. It gives a status, perhaps with a body, or None."""

    daemon_threads = True

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.url = answer, f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, address):
        """A gateway that is killed leaves its connections broken."""

    def stop(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        length = int(self.headers["content-length"])
        body, status = self.rfile.read(length), None
        if len(body) == length:
            is_compressed = self.headers["content-encoding"] == "gzip"
            status = self.server.answer(dict(self.headers), gzip.decompress(body) if is_compressed else body)
        self.close_connection = status is None
        if status:
            status, body = status if isinstance(status, tuple) else (status, b"")
            self.wfile.write(f"HTTP/1.1 {status} Status\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body)

    def log_message(self, *arguments):
        pass
