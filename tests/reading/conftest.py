import socket
from types import SimpleNamespace

import pytest

from ray_amcl.reading import cards, downloads, hub, remote
from tests.reading.servers import serving


@pytest.fixture
def forget():
    """What a process remembers of servers, as if the command were given again."""

    def forget():
        for each in (hub._commit, cards.listing, remote._listing, remote._linked):
            each.cache_clear()

    yield forget
    forget()


@pytest.fixture
def site(monkeypatch, tmp_path, forget):
    """A server that also stands for the Hub, with empty caches. No other host may be looked up."""
    hosts, resolve = set(), socket.getaddrinfo

    def loopback_alone(host, *more, **keys):
        hosts.add(host)
        assert host == "127.0.0.1"
        return resolve(host, *more, **keys)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_alone)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("RAY_AMCL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(downloads, "PAUSES", (0, 0, 0))
    for module in ("file_download", "utils._http"):
        monkeypatch.setattr(f"huggingface_hub.{module}.time", SimpleNamespace(sleep=lambda _: None))
    with serving() as site:
        constants = {
            "ENDPOINT": site.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": site.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_OFFLINE": False,
            "DOWNLOAD_CHUNK_SIZE": 100,
        }
        for name, value in constants.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        yield site
    assert hosts <= {"127.0.0.1"}  # again, since a library may have swallowed the failure
