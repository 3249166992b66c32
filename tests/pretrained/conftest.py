from functools import cache

import pytest


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """A test fails at the look-up of a host, also where a library would swallow the error."""
    monkeypatch.setattr("socket.getaddrinfo", lambda host, *_, **__: pytest.fail(f"Sought {host}"))


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """The folder of a tiny model of a kind, such as `llama`. Copy it before changing it."""
    from ray_amcl.models.pretrained.files import library
    from tests.pretrained.networks import write_network

    library("peft")  # before any test's own use of it, which would seek a kernel for bitsandbytes
    # Weights large enough that an untrained model's replies depend on its context.
    lively = {"llama": {"initializer_range": 0.2}, "gpt2": {"initializer_range": 0.2}}
    return cache(
        lambda kind: write_network(tmp_path_factory.mktemp(kind), kind, **lively.get(kind, {}))
    )
