"""URLs without their secrets."""

import re
from typing import Any

HIDDEN = "HIDDEN"

_URL = re.compile(r"\b(?!hf:)[a-z][a-z0-9+]+://[^\s'\"]+", re.IGNORECASE)
_LOGIN = re.compile(
    r"(?<=^http://)[^/?]*(?=@)|(?<=^https://)[^/?]*(?=@)|(?<=://)[^/?]*:[^/?]*(?=@)"
)
_SWITCHES = re.compile(r"(\w+=(0|1|true|false)(&|$))+")  # as in `?download=true`


def without_secrets(text: str) -> str:
    """A URL's login may be a password or a token, and its query a signature."""
    return _URL.sub(lambda url: _hidden(url[0]), text)


def all_without_secrets(value: Any) -> Any:
    """Of settings, which may be mappings."""
    if isinstance(value, dict):
        return {key: all_without_secrets(each) for key, each in value.items()}
    if isinstance(value, str) and _URL.match(value):  # whole, with any space in it
        return _hidden(value)
    return value


def _hidden(url: str) -> str:
    place, mark, query = _LOGIN.sub(HIDDEN, url).partition("?")
    is_secret = query and place.lower().startswith("http") and not _SWITCHES.fullmatch(query)
    return place + mark + (HIDDEN if is_secret else query)
