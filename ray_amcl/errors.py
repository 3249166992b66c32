"""The ways in which work ends without a result and without a bug."""

import signal
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake that the user can mend. The command line prints it alone and exits 2."""


class Damaged(UserError):
    """A stored file that was lost, cut off or changed after it was written."""


class RunError(RuntimeError):
    """Training could not go on: it diverged, or memory or the disk ran out. Exits 1."""


class Terminated(KeyboardInterrupt):
    """SIGTERM, which stops work as Ctrl-C does."""


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    received = threading.Event()

    def stop(*_: object) -> None:
        received.set()
        raise Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except KeyboardInterrupt:
        if received.is_set():  # Ray's waits turn every interrupt into a plain one
            raise Terminated from None
        raise
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def some_of(names: Collection[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(str, list(names)[:most])) + more


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: its nearest spelling, or else every choice."""
    options = list(choices)
    nearest = get_close_matches(word.lower(), options, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(options)}."
