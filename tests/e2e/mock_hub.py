"""A Hugging Face hub on loopback that holds one model, and misbehaves on request."""

import hashlib
import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

MODEL = "org/tiny"
PAGE_SIZE = 3
SLOW_PIECES = 20


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None  # close the connection after this many bytes of the body
    hold: threading.Event | None = None  # wait for this at `cut_at` instead, then send the rest
    announce_length: bool = True
    spread_over_s: float = 0  # send the body in pieces, over so long a time


class Hub(ThreadingHTTPServer):
    def __init__(self, files, address):
        super().__init__(address, Handler)
        self.url = f"http://{address[0]}:{self.server_port}"
        self.files = files
        self.revisions = {"main": "a" * 40}
        self.overrides = {}  # by file name: fields that replace those in the listing
        self.faults = {}  # by part of a path: changes to the next replies, one each
        self.requests = []

    def fail(self, path_part, *changes):
        self.faults[path_part] = list(changes)

    def ranges_asked(self, name):
        return [headers["Range"] for path, headers in self.requests if path.endswith("/" + name)]

    def entry(self, name):
        if name not in self.files:
            return {"type": "directory", "path": name}
        data = self.files[name]
        git_hash = hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
        entry = {"type": "file", "path": name, "size": len(data), "oid": git_hash}
        if name.endswith(".safetensors"):
            entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest()}
        return entry | self.overrides.get(name, {})

    def listing(self, prefix, start):
        below = [name.removeprefix(prefix) for name in self.files if name.startswith(prefix)]
        names = sorted({prefix + name.partition("/")[0] for name in below})
        entries = [self.entry(name) for name in names[start : start + PAGE_SIZE]]
        # Like a mirror's, the link names an address that is not to be followed.
        link = f'<{self.url}/elsewhere?cursor={start + PAGE_SIZE}>; rel="next"'
        more = start + PAGE_SIZE < len(names)
        return Reply(200, json.dumps(entries).encode(), {"Link": link} if more else {})

    def file(self, name, asked_range):
        data = self.files[name]
        if not asked_range:
            return Reply(200, data)
        start = int(asked_range.removeprefix("bytes=").removesuffix("-"))
        sent_range = f"bytes {start}-{len(data) - 1}/{len(data)}"
        return Reply(206, data[start:], {"Content-Range": sent_range})

    def answer(self, target, headers):
        url = urlsplit(target)
        route, _, last = url.path.rpartition("/")
        if route == f"/api/models/{MODEL}/revision":
            if unquote(last) not in self.revisions:
                return Reply(404, headers={"X-Error-Code": "RevisionNotFound"})
            return Reply(200, json.dumps({"sha": self.revisions[unquote(last)]}).encode())
        if route.startswith(f"/api/models/{MODEL}/tree"):
            prefix = "" if route.endswith("/tree") else last + "/"
            return self.listing(prefix, int(parse_qs(url.query).get("cursor", [0])[0]))
        if route.startswith(f"/{MODEL}/resolve/"):
            name = url.path.removeprefix(f"/{MODEL}/resolve/").partition("/")[2]
            return self.file(unquote(name), headers["Range"])
        return Reply(401, b"Invalid username or password.")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers))
        reply = hub.answer(self.path, self.headers)
        for path_part, changes in hub.faults.items():
            if path_part in self.path and changes:
                vars(reply).update(changes.pop(0))
        with suppress(ConnectionError):
            self.send(reply)

    def send(self, reply):
        self.send_response(reply.status)
        length = {"Content-Length": len(reply.body)} if reply.announce_length else {}
        for name, value in (reply.headers | length).items():
            self.send_header(name, value)
        self.end_headers()
        body = reply.body[: reply.cut_at]
        for piece in range(SLOW_PIECES):
            start, end = (len(body) * edge // SLOW_PIECES for edge in (piece, piece + 1))
            self.wfile.write(body[start:end])
            time.sleep(reply.spread_over_s / SLOW_PIECES)
        if reply.hold and reply.hold.wait(60):
            self.wfile.write(reply.body[reply.cut_at :])

    def log_message(self, *_):
        pass


@contextmanager
def running_hub(files, address=("127.0.0.1", 0)):
    with Hub(files, address) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
