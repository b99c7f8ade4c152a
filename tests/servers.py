"""A loopback file server that can misbehave."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.rpartition("/")[2]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((name, start))
        if name not in server.files:
            self.send_error(404)
            return
        body = server.files[name][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", server.claimed_sizes.get(name, len(body)))
        self.send_header("Content-Type", "text/html" if body.startswith(b"<html") else "a/b")
        self.end_headers()
        cut = server.cut_at.get(name) if start == 0 else None
        with suppress(ConnectionError):  # the client wanted only the headers
            self.wfile.write(body[:cut])
        if cut:
            server.may_hang_up.wait()

    def log_message(self, *_):
        pass


@contextmanager
def serving(files):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut_at, server.claimed_sizes = files, [], {}, {}
        server.may_hang_up = threading.Event()
        server.may_hang_up.set()
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.may_hang_up.set()
            server.shutdown()
