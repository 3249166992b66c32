"""One export: conversations are offered, some are taken, and all that is left out is counted."""

import hashlib
import json
import weakref
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from ray_amcl.copies.shingles import letters, plain
from ray_amcl.errors import UserError
from ray_amcl.export import files
from ray_amcl.export.forms import (
    Casting,
    Form,
    LeftOut,
    Line,
    has_tools,
    in_words,
    lines_of,
    originals_of,
)
from ray_amcl.reading.chat import ChatMessage
from ray_amcl.reading.places import Placed

# Messages and tools, to those messages as a model's template takes them. It may raise `LeftOut`.
TemplateFitter = Callable[[list[ChatMessage], list[Any] | None], list[ChatMessage]]

REPEATS = "conversations that repeat another, or one of your own"


class Offer(NamedTuple):
    source: str
    position: int  # of its lines, among those that wait on disk


class Rank(NamedTuple):
    """Two more keys of each line that a selection writes."""

    rank: int
    score: float


def _scratch_file(owner: object) -> IO[bytes]:
    """It closes with its owner, also where a refusal ends the export before it is written."""
    file = TemporaryFile()  # noqa: SIM115
    weakref.finalize(owner, file.close)
    return file


class Output:
    """One file: what it was given, and what it was not."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.written: Counter[str] = Counter()  # conversations, by source
        self.left_out: Counter[str] = Counter()  # by reason
        self.casting = Casting()
        self.lines = self.fitted = self.in_words = 0
        self.waiting = _scratch_file(self)


class Export:
    """Lines wait on disk, so a heap need not fit in memory. Offer the own conversations first."""

    def __init__(
        self,
        out: Path,
        form: Form,
        own: Path | None,
        fit: TemplateFitter | None = None,
        ranked: bool = False,
    ) -> None:
        files.check_free(out, "--out")
        if own:
            files.check_free(own, "--own")
            if own.resolve() == out.resolve():
                raise UserError("--own and --out name the same file.")
        self.chosen, self.own = Output(out), Output(own) if own else None
        self._schema, self._fit = files.Schema(form, ranked), None if form == "original" else fit
        self._offers = _scratch_file(self)
        self._known: set[bytes] = set()

    def add_own(self, placed: Placed, rank: Rank | None = None) -> None:
        """One of the user's own, which no chosen conversation may then repeat."""
        if not self.own:
            self._is_repeat(placed, None)
        elif offer := self._offer(placed, None, self.own):
            self._take(offer, self.own, rank)

    def offer(self, placed: Placed, reply: int | None = None) -> Offer | None:
        """The conversation, or what leads to its message `reply`. None if it is left out."""
        return self._offer(placed, reply, self.chosen)

    def take(self, offer: Offer, rank: Rank | None = None) -> bool:
        """Make it the next of the file, unless the model's template cannot show it."""
        return self._take(offer, self.chosen, rank)

    def write(self) -> None:
        self._offers.close()
        for output in filter(None, (self.chosen, self.own)):
            with output.waiting as waiting:
                waiting.seek(0)
                files.write(output.path, (line.decode()[:-1] for line in waiting), self._schema)

    def _offer(self, placed: Placed, reply: int | None, output: Output) -> Offer | None:
        try:
            if self._is_repeat(placed, reply):
                raise LeftOut(REPEATS)
            form = self._schema.form
            lines: list[Any]
            if form == "original":
                lines = originals_of(placed)
            else:
                lines = lines_of(output.casting.of(placed), form, reply)
        except LeftOut as reason:
            output.left_out[str(reason)] += 1
            return None
        position = self._offers.seek(0, 2)
        self._offers.write(json.dumps(lines, default=str).encode() + b"\n")
        return Offer(placed.place.source, position)

    def _is_repeat(self, placed: Placed, reply: int | None) -> bool:
        known = len(self._known)
        self._known.add(_digest(letters(plain(_said(placed, reply, with_tools=True)))))
        return len(self._known) == known

    def _take(self, offer: Offer, output: Output, rank: Rank | None) -> bool:
        self._offers.seek(offer.position)
        lines = json.loads(self._offers.readline())
        if self._schema.form == "original":
            # Several conversations may come from one record, such as the branches of a tree.
            texts = [text for text in lines if _digest(text.encode()) not in self._known]
            self._known.update(_digest(text.encode()) for text in texts)
        else:
            try:
                fitted, are_in_words = self._all_fitted(lines)
            except LeftOut as reason:
                output.left_out[str(reason)] += 1
                return False
            for line in fitted:
                self._schema.admit(line)
            output.fitted += fitted != lines
            output.in_words += are_in_words
            texts = [json.dumps(line | (rank._asdict() if rank else {})) for line in fitted]
        output.waiting.writelines(text.encode() + b"\n" for text in texts)
        output.written[offer.source] += 1
        output.lines += len(texts)
        return True

    def _all_fitted(self, lines: list[Line]) -> tuple[list[Line], bool]:
        """One conversation's, and whether the template took its tools only as words."""
        try:
            return [*map(self._fitted, lines)], False
        except LeftOut:
            if not any(map(has_tools, lines)):
                raise
        return [self._fitted(in_words(line)) for line in lines], True

    def _fitted(self, line: Line) -> Line:
        if not self._fit:
            return line
        tools = json.loads(line.get("tools", "null"))
        if "messages" in line:
            return line | {"messages": self._fit(line["messages"], tools)}
        prompt = self._fit(line["prompt"], tools)
        whole = self._fit(line["prompt"] + line["completion"], tools)
        # Joined to the turn before it, the reply would put loss on that one too.
        if whole[:-1] != prompt:
            raise LeftOut("conversations with a reply that the template cannot set apart")
        return line | {"prompt": prompt, "completion": whole[-1:]}


def _said(placed: Placed, reply: int | None = None, with_tools: bool = False) -> str:
    conversation = placed.conversation
    messages = conversation.messages[: None if reply is None else reply + 1]
    messages = [conversation.system, *messages] if conversation.system else messages
    asides = [str(each.aside) for each in messages if each.aside and with_tools]
    return " ".join([*(each.text for each in messages), *asides])


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=12).digest()
