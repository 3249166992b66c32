"""What is left of Ray once our session has ended."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import ray
from ray import tune

from ray_amcl.cluster.session import connected


@pytest.mark.parametrize("address", [None, "127.0.0.1:1"], ids=["local", "joined"])
def test_a_thread_that_calls_ray_afterwards_starts_no_other(address, monkeypatch):
    started = []
    monkeypatch.setattr(ray, "init", lambda *given, **_: started.append(given))
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    monkeypatch.setattr(ray._private.auto_init_hook, "enable_auto_connect", True)
    monkeypatch.delenv("TUNE_DISABLE_AUTO_INIT", raising=False)
    with ThreadPoolExecutor(1) as thread:
        with connected(address):
            pass
        with pytest.raises(ray.exceptions.RaySystemError, match="has not been started"):
            thread.submit(ray.put, 1).result()
        thread.submit(tune.tune._ray_auto_init, "Tuner.fit()").result()
    assert started == [(address or "local",)]
