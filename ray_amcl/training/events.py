"""The rounds of a run as TensorBoard events."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from ray_amcl.config.layers import flatten
from ray_amcl.errors import RunError


class Events:
    """Written at once, where `SummaryWriter` has a thread that would hang on a full disk."""

    def __init__(self, folder: Path, rounds: Iterable[dict[str, Any]]) -> None:
        """Start again from `rounds`: those after the checkpoint are about to be repeated."""
        self._folder = folder
        self._writer: Any = None
        for old in folder.glob("events.out.tfevents.*"):
            old.unlink()
        for line in rounds:
            self.add(line)

    def add(self, line: dict[str, Any]) -> None:
        scalars = flatten(
            {k: v for k, v in line.items() if k not in ("format", "step", "decisions")}
        )
        values = [
            Summary.Value(tag=k.replace(".", "/", 1), simple_value=v) for k, v in scalars.items()
        ]
        try:
            self._writer = self._writer or EventsWriter(str(self._folder / "events"))
            self._writer.write_event(
                Event(wall_time=time.time(), step=line["step"], summary=Summary(value=values))
            )
            self._writer.flush()
        except OSError as error:
            raise RunError(f"Cannot write events in {self._folder}: {error.strerror}.") from error

    def close(self) -> None:
        if self._writer:
            with suppress(OSError):  # every event was flushed, or its failure reported
                self._writer.close()
