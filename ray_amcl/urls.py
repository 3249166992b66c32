"""URLs without their secrets."""

import re

HIDDEN = "HIDDEN"

_URL = re.compile(r"\b(?!hf:)[a-z][a-z0-9+]+://[^\s'\"]+", re.IGNORECASE)
_LOGIN = re.compile(
    r"(?<=^http://)[^/?]*(?=@)|(?<=^https://)[^/?]*(?=@)|(?<=://)[^/?]*:[^/?]*(?=@)"
)
_SWITCHES = re.compile(r"(\w+=(0|1|true|false)(&|$))+")  # as in `?download=true`


def without_secrets(text: str) -> str:
    """A URL's login may be a password or a token, and its query a signature."""
    return _URL.sub(_hidden, text)


def _hidden(url: re.Match[str]) -> str:
    place, mark, query = _LOGIN.sub(HIDDEN, url[0]).partition("?")
    is_secret = query and place.lower().startswith("http") and not _SWITCHES.fullmatch(query)
    return place + mark + (HIDDEN if is_secret else query)
