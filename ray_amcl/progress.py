"""How long work says where it is, without knowing who listens."""

from collections.abc import Callable
from datetime import datetime, timedelta

# A task's name, how much of it is done, how much there is, and a short note. A task with
# a total of 0 has ended.
Progress = Callable[[str, int, int, str], None]


def quiet(task: str, done: int, total: int, note: str) -> None:
    """Nobody listens."""


def forecast(seconds: float) -> str:
    """Of training that has so many `seconds` left."""
    end = datetime.now() + timedelta(seconds=min(seconds, 1e9))
    return f"At this pace, training ends at {end:%H:%M on %d %b}."
