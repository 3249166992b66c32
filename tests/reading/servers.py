"""A web server, a proxy and a stand-in for the Hub, on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

FIRST = "a" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.site, url = self.server.site, urlsplit(self.path)
        self.site.requests.append((self.command, self.path, self.headers["Range"]))
        path = unquote(url.path)
        if fault := next((v for k, v in self.site.faults.items() if re.search(k, path)), None):
            return self.site.ended.wait() if fault == "silence" else self.send(b"", *fault)
        if path.startswith(("/api/", "/datasets/")):
            return self.hub(path, "recursive=true" in url.query.lower())
        if path[1:] in self.site.files:
            return self.file(self.site.files[path[1:]])
        if names := entries(self.site.files, path.strip("/")):
            links = (
                name.rpartition("/")[2] + "/" * (name not in self.site.files) for name in names
            )
            page = "".join(f'<a href="{link}">' for link in [*links, "?C=N;O=D", "gone.html"])
            return self.send(page.encode(), 200, {"Content-Type": "text/html"})
        return self.send(b"", 404)

    do_HEAD = do_GET

    def hub(self, path, is_recursive):
        """The routes of huggingface.co that `huggingface_hub` calls, with its codes for errors."""
        route = r"(?:/api)?/datasets/ann/chats(?:/(revision|tree|resolve)/(refs/pr/1|\w+)/?(.*))?"
        if not (found := re.fullmatch(route, path)):
            return self.send(b"", 401)
        kind, revision, name = found.groups()
        commits = self.site.commits
        commit = {None: list(commits)[-1], "v1": FIRST, "refs/pr/1": FIRST}.get(revision, revision)
        if commit not in commits:
            return self.send(b"", 404, {"X-Error-Code": "RevisionNotFound"})
        files, headers = commits[commit], {"X-Repo-Commit": commit}
        if kind in (None, "revision"):
            return self.send(json.dumps({"id": "ann/chats", "sha": commit}).encode())
        if kind == "tree" and (names := entries(files, name, is_recursive)):
            kinds = {each: "file" if each in files else "directory" for each in names}
            tree = [
                {"type": kind, "path": each, "size": len(files.get(each, "")), "oid": "0"}
                for each, kind in kinds.items()
            ]
            return self.send(json.dumps(tree).encode())
        if kind == "resolve" and name in files:  # as a large file is, at a signed URL elsewhere
            self.site.files[tag := tag_of(files[name])] = files[name]
            headers |= {"X-Linked-Etag": tag, "X-Linked-Size": len(files[name])}
            return self.send(b"", 302, headers | {"Location": f"{self.site.cdn}/{tag}?sig=secret"})
        return self.send(b"", 404, headers | {"X-Error-Code": "EntryNotFound"})

    def file(self, content):
        site, tag = self.site, f'"{tag_of(content)}"'
        status, headers = 200, {"ETag": tag} if site.has_tags else {}
        if site.has_ranges and self.headers["Range"] and self.headers["If-Range"] in (None, tag):
            start = int(re.search(r"\d+", self.headers["Range"])[0])
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
            status, content = 206, content[start:]
        headers["Content-Length"] = len(content) if site.has_lengths else None
        if self.command == "GET" and site.breaks:
            content = content[: site.breaks.pop(0)]
        site.sent += len(content) * (self.command == "GET")
        self.send(content, status, headers)

    def send(self, content, status=200, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command == "GET"))

    def log_message(self, *_):
        pass


def tag_of(content):
    return hashlib.sha256(content).hexdigest()


def entries(files, folder, is_recursive=False):
    depth = len(folder.split("/")) if folder else 0
    below = [name.split("/") for name in files if not folder or name.startswith(f"{folder}/")]
    ends = ((p, n) for p in below for n in range(depth, len(p) if is_recursive else depth + 1))
    return sorted({"/".join(parts[: end + 1]) for parts, end in ends})


@contextmanager
def serving():
    """Gives what it serves and how, to be changed at will. It answers as a proxy too."""
    server, other = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
    site = server.site = other.site = SimpleNamespace(
        url=f"http://127.0.0.1:{server.server_port}",
        cdn=f"http://127.0.0.1:{other.server_port}",
        files={},
        commits={FIRST: {}},
        faults={},  # a pattern of paths, to "silence" or a status and its headers
        breaks=[],  # after how many bytes each of the next downloads breaks off
        has_lengths=True,
        has_ranges=True,
        has_tags=True,
        requests=[],
        sent=0,
        ended=threading.Event(),
    )
    for each in (server, other):
        threading.Thread(target=each.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield site
    finally:
        site.ended.set()
        for each in (server, other):
            each.shutdown()
            each.server_close()
