"""A Ray of our own that keeps to loopback, or a connection to the user's cluster."""

import logging
import os
import re
import secrets
import site
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

from ray_amcl.cluster.watchdog import watching
from ray_amcl.errors import UserError

# Despite its name, 0 keeps every service on 127.0.0.1 on Linux too.
_MULTI_NODE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_HOMES = ("HOME", "USERPROFILE")  # on Windows, Python reads the second alone
# Ray keeps its sockets in the temporary folder. Their paths must be ASCII and at most 107 bytes,
# of which Ray's own names take 68.
_FIT_FOR_SOCKETS = re.compile(r"[\w./-]{1,39}", re.ASCII)
# We read none of Ray's own metrics, and in Ray 2.61 the thread that exports them can end the driver
# with a segmentation fault. The first switch stops that thread, and the second its forerunner.
NO_METRICS = {"RAY_enable_open_telemetry": "0", "RAY_enable_metrics_collection": "0"}
# A worker adds this to the niceness it inherits. At 15, the default, a busy laptop starves it.
USERS_PRIORITY = {"RAY_worker_niceness": "0"}


@contextmanager
def connected(
    address: str | None,
    modules: Sequence[Path] = (),
    hook: str = "ray_amcl.collector.collect_rarely",
) -> Iterator[None]:
    """Join `address`, sending it the user's `modules`; or start Ray here, and stop it after.

    A Ray that the calling program has already started is used as it is. The workers of one that
    starts here first call `hook`.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
    else:
        with _joined(address, modules) if address else _started(worker_process_setup_hook=hook):
            yield


def cluster_address(address: str | None) -> str | None:
    """`ray job submit` says which cluster it means through RAY_ADDRESS."""
    address = address or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address


@contextmanager
def _joined(address: str, modules: Sequence[Path]) -> Iterator[None]:
    if address.startswith(("ray://", "http://", "https://")):
        raise UserError(
            f"A sweep runs on the cluster's head, so cannot use {address}. "
            "Send it there with `ray submit` or `ray job submit`, and give --address auto."
        )
    import ray

    # A job has its own working folder shipped, and may not be given a second environment.
    ship = modules and "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ
    try:
        ray.init(
            address,
            runtime_env={"py_modules": [str(path) for path in modules]} if ship else None,
            logging_level=logging.ERROR,
        )
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        _shut_down()


@contextmanager
def local_ray() -> Iterator[None]:
    """Ray on this machine, reaching nothing beyond it."""
    with _started():
        yield


@contextmanager
def _started(**runtime_env: str) -> Iterator[None]:
    settings = {_MULTI_NODE: "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": _token()}
    defaults = NO_METRICS | USERS_PRIORITY
    settings |= {name: os.environ.get(name, value) for name, value in defaults.items()}
    if os.name == "posix" and not _FIT_FOR_SOCKETS.fullmatch(os.environ.get("TMPDIR", "/tmp")):
        settings["RAY_TMPDIR"] = os.environ.get("RAY_TMPDIR", "/tmp")
    with _on_loopback(), environment(settings), ExitStack() as stack:
        import ray

        home = stack.enter_context(TemporaryDirectory(prefix="ray-amcl-"))
        # Without this file in its home, Ray's head asks three clouds' metadata addresses which one
        # it is on. Workers get the real home back, with the user's caches and credentials.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        workers = {"env_vars": dict.fromkeys(_HOMES, str(Path.home())), **runtime_env}
        try:
            with environment(dict.fromkeys(_HOMES, home) | {"PYTHONUSERBASE": site.getuserbase()}):
                ray.init(
                    "local",
                    include_dashboard=False,
                    runtime_env=workers,
                    logging_level=logging.ERROR,
                )
            stack.enter_context(watching(home))
            yield
        finally:
            _shut_down()


def _shut_down() -> None:
    """Or a thread that calls Ray or Tune later would start another Ray, with Ray's own defaults."""
    import ray

    # What RAY_ENABLE_AUTO_CONNECT=0 sets, though only if Ray has not been imported yet.
    ray._private.auto_init_hook.enable_auto_connect = False
    os.environ["TUNE_DISABLE_AUTO_INIT"] = "1"
    ray.shutdown()


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Ray reads `_MULTI_NODE` as it is imported, which may be past. This sets what it read."""
    import ray
    from ray._private import ray_constants

    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        if not ip_address(ray.util.get_node_ip_address()).is_loopback:  # Ray has the last word
            raise UserError(
                "This Ray would listen on every interface. "
                f"Set {_MULTI_NODE}=0 before Python starts, or call ray.init() yourself."
            )
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


@cache
def _token() -> str:
    """One for the life of the process, since Ray remembers the first that it sees."""
    return secrets.token_hex(32)


@contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
