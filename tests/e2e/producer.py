#!/usr/bin/env python3
"""A producer that a test drives: it passes each POST on port 8080 to $CHSINK_URL, and the reply back.

The parameter `key` becomes the request's Idempotency-Key.
"""

import http.client
import os
import signal
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SINK = urllib.parse.urlsplit(os.environ.get("CHSINK_URL", "http://127.0.0.1:8124"))
# With KEEP_CONNECTION, this is used until the sink says to close it. Nothing is ever sent again.
connection = http.client.HTTPConnection(SINK.netloc, timeout=20)
turn = threading.Lock()


def forward(path: str, rows: bytes) -> tuple[int, bytes]:
    token = os.environ.get("TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    for key in urllib.parse.parse_qs(urllib.parse.urlsplit(path).query).get("key", []):
        headers["Idempotency-Key"] = key
    with turn:
        try:
            connection.request("POST", path, rows, headers)
            reply = connection.getresponse()
            return reply.status, reply.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            return 502, str(error).encode()
        finally:
            if "KEEP_CONNECTION" not in os.environ:
                connection.close()


class Relay(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        status, body = forward(self.path, self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    # Process 1 ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    ThreadingHTTPServer(("", 8080), Relay).serve_forever()
