"""What `data.sources` may name, on this machine and on a server."""

import io
import json
import re
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from xopen import xopen

from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.mixing import load_with_sources
from ray_amcl.errors import UserError
from ray_amcl.reading import remote
from ray_amcl.selection.heap import Heap


def talks(name, count=3):
    return [{"prompt": f"What is {name} {n}?", "response": f"It is {name}."} for n in range(count)]


@pytest.fixture
def own(write):
    return write("own.jsonl", [[f"Mine {n}?", f"Yours {n}."] for n in range(20)])


def sizes(own, sources, **keys):
    corpus = load_with_sources(DataConfig(path=own, sources=str(sources), **keys))
    return {name: len(pairs) for name, pairs in list(corpus.sources.items())[1:]}


def test_each_entry_is_read_or_named(own, write, tmp_path, command):
    for name in ("license-faq.jsonl", "readme-chats.jsonl", "bot.log", "old.zip", "README.md"):
        write(f"other/{name}", talks(name))
    (tmp_path / "other/gone.jsonl").symlink_to(tmp_path / "nowhere")
    printed = command("data", own, "data.sources=other")
    table, rest = printed.split("Not read", 1)
    assert re.search(r"license-faq +json \(prompt, response\) +3 +3 +nothing +It is lic", table)
    assert "readme-chats" in table and "gone.jsonl (a broken link)" in rest
    assert all(f"{name} (" in rest for name in ("bot.log", "old.zip", "README.md"))


def test_shards_and_patterns(own, write, tmp_path):
    for number in range(3):
        write(f"heap/train-{number:05}-of-00003.jsonl", talks(f"a{number}"))
        write(f"heap/forum_part{number}.jsonl", talks(f"b{number}"))
    write("heap/gpt4.jsonl", talks("c"))
    with xopen(tmp_path / "heap/gpt5.jsonl.zst", "w") as file:
        file.writelines(json.dumps(each) + "\n" for each in talks("d"))
    assert sizes(own, tmp_path / "heap") == {"forum": 9, "gpt4": 3, "gpt5": 3, "heap": 9}
    assert sizes(own, tmp_path / "**/gpt*") == {"gpt4": 3, "gpt5": 3}
    assert sizes(own, tmp_path / "heap", only=["forum_part1"]) == {"forum_part1": 3}
    with pytest.raises(UserError, match="matches 0 files"):
        sizes(own, tmp_path / "heap/*.csv")


def test_deduplicate_covers_the_sources(own, write):
    heap = write("heap.jsonl", talks("a") * 4)
    counts = [sizes(own, heap, deduplicate=each)["heap"] for each in (False, "own", True)]
    assert counts == [12, 12, 3]


def test_a_heap_may_have_a_broken_record_and_the_own_file_may_not(own, write):
    lines = "".join(json.dumps(each) + "\n" for each in talks("a", 40))
    heap = write("heap.jsonl", '{"prompt": "cut\n' + lines + '{"prompt": 1, "response": true}\n')
    account = load_with_sources(DataConfig(path=own, sources=heap)).audit["sources"]["heap"]
    assert (account["pairs"], account["dropped"]) == (40, {"broken records": 2})
    assert account["notes"][0].startswith("Skipped heap.jsonl, line 1: this is not valid JSON")
    with pytest.raises(UserError, match="line 1: this is not valid JSON"):
        load_with_sources(DataConfig(path=heap))
    with pytest.raises(UserError, match=r"line 41: found 'a', but need .* 4 more records are"):
        sizes(own, write("odd.jsonl", lines + '{"a": 1}\n' * 5))


def test_standard_input(command, monkeypatch):
    text = "".join(json.dumps(each) + "\n" for each in talks("a"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert len(command("data", "-", "--pairs").splitlines()) == 3


class Hub(BaseHTTPRequestHandler):
    """The three routes of huggingface.co that `HfApi.dataset_info` and `HfFileSystem` call."""

    commits: dict[str, dict[str, bytes]]

    def do_GET(self):
        path, latest = unquote(urlsplit(self.path).path), list(self.commits)[-1]
        if found := re.fullmatch(r"/api/datasets/ann/chats(?:/revision/(\w+))?", path):
            self.send({"id": "ann/chats", "sha": found[1] if found[1] in self.commits else latest})
        elif found := re.fullmatch(r"/api/datasets/ann/chats/tree/(\w+)/?(.*)", path):
            files = [
                {"type": "file", "path": name, "size": len(content), "oid": "0"}
                for name, content in self.commits[found[1]].items()
                if name.startswith(found[2])
            ]
            self.send([{"type": "directory", "path": "data", "oid": "0"}] * (not found[2]) + files)
        elif found := re.fullmatch(r"/datasets/ann/chats/resolve/(\w+)/(.*)", path):
            self.send(self.commits[found[1]][found[2]])
        else:
            self.send({}, 404)

    do_HEAD = do_GET

    def send(self, content, status=200):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content * (self.command == "GET"))

    def log_message(self, *_):
        pass


def shard(name, count):
    return "".join(json.dumps(each) + "\n" for each in talks(name, count)).encode()


@pytest.fixture
def hub(monkeypatch):
    Hub.commits = {
        "a" * 40: {
            "README.md": b"# Chats",
            "data/a.jsonl": shard("a", 3),
            "data/b.jsonl": shard("b", 4),
        }
    }
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
    files = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", files)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    resolve = socket.getaddrinfo

    def loopback_alone(host, *more, **keys):
        assert host == "127.0.0.1"
        return resolve(host, *more, **keys)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_alone)
    yield address
    server.shutdown()
    server.server_close()
    for cached in (remote.pinned, remote.listing):
        cached.cache_clear()


def test_a_data_set_on_the_hub_is_pinned_at_its_commit(hub, own):
    assert sizes(own, "hf://datasets/ann/chats") == {"chats": 7}
    pinned = remote.pinned("hf://datasets/ann/chats")
    Hub.commits["b" * 40] = {"data/a.jsonl": shard("c", 9)}
    assert pinned == f"hf://datasets/ann/chats@{'a' * 40}" and sizes(own, pinned) == {"chats": 7}
    heap = Heap(DataConfig(sources=pinned))
    best = heap.scan(lambda batch: [len(each.messages[0].text) for each in batch], 9).best
    assert sorted(each.place.file for each in best) == ["data/a.jsonl"] * 3 + ["data/b.jsonl"] * 4


def test_a_file_over_http(hub, own):
    url = f"{hub}/datasets/ann/chats/resolve/{'a' * 40}/data/b.jsonl"
    assert sizes(own, f"{url}?signature=secret") == {"b": 4}
    with pytest.raises(UserError, match=r"nothing at http://127.0.0.1:\d+/c.jsonl, or") as refusal:
        sizes(own, f"{hub}/c.jsonl?signature=secret")
    assert "secret" not in str(refusal.value)
