"""Why a server gave nothing, in words that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray_amcl.errors import RunError, UserError
from ray_amcl.urls import without_secrets

SILENCE = 30  # seconds for which a server may send nothing. A download may take any time in all

_LOG_IN = "Log in with `hf auth login`, or set HF_TOKEN."
# By the Hub's X-Error-Code, and then by the status.
_OF_THE_HUB = {
    "RevisionNotFound": "the data set has no such revision: no branch, tag or commit of that name.",
    "GatedRepo": f"the data set is gated. Ask for access on its page on the Hub. {_LOG_IN}",
    # The Hub does not tell a stranger which of these it is.
    401: f"the data set is private, or its name or your token is wrong (401). {_LOG_IN}",
    403: "your token may not read it (403). Check the token's permissions on the Hub.",
}
_OF_ANY_SERVER = {
    401: "the server wants a login, or did not accept yours (401).",
    403: "access is forbidden (403). If the URL is signed, it may have expired.",
    404: "there is nothing there (404).",
    407: "the proxy wants a login, or did not accept yours (407).",
    429: "the server has had too many requests from you (429). Wait, and repeat the command.",
}


@contextmanager
def reaching(url: str) -> Iterator[None]:
    try:
        yield
    except (UserError, RunError):
        raise
    except Exception as error:  # each kind of store has errors of its own
        message = f"Cannot read {without_secrets(url)}: {_why(error, url.startswith('hf:'))}"
        raise UserError(message) from None  # a traceback would show the whole URL


def status_of(error: BaseException) -> int | None:
    """Of aiohttp's errors, and of httpx's."""
    response = getattr(error, "response", None)
    return getattr(error, "status", None) or getattr(response, "status_code", None)


def _why(error: BaseException, is_hub: bool) -> str:
    """Libraries wrap the error that tells: to fsspec, a 401 and a timeout are missing files."""
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    known: dict[Any, str] = {**_OF_ANY_SERVER, **(_OF_THE_HUB if is_hub else {})}
    for each in causes:
        headers = getattr(getattr(each, "response", each), "headers", None) or {}
        if why := known.get(headers.get("X-Error-Code")) or known.get(status_of(each)):
            return why
        if any("Timeout" in kind.__name__ for kind in type(each).__mro__):
            return "it timed out, as the server sent nothing. Check the network and any proxy."
    told = next((each for each in causes if not isinstance(each, FileNotFoundError)), None)
    if told is None:
        return "there is nothing there."
    return without_secrets(str(told).strip().partition("\n")[0]) or type(told).__name__
