"""When each stage of a run comes: an opening, the stage that the policy steers, and a closing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.data import OWN

SHUFFLED = "shuffled"  # the pool of every pair
# Where a policy may stop, so many batches of the own pairs come first. They teach the chat
# template, on which all gradients would agree, and give Adam the moments that scale a probe.
OPENING = 5
PROBES = (0, 16, 64, 256)  # batches after the opening: ever sparser, to stay a small part of a run

StageName = Literal["opening", "steered", "closing"]


@dataclass(frozen=True)
class Timeline:
    """A run either has a given length, or goes through its pools once and lasts as they do."""

    steps: int
    begin: int = 0
    closing: int = 0  # the last batches, which are of the own pairs
    own_pass: int = 1  # the batches that go through those once
    supply: tuple[int, ...] = ()  # in a single pass, the batches that each pool has to give
    may_stop: bool = False  # the last pool is the own pairs, and stands for "no more"

    @classmethod
    def of(cls, config: CurriculumConfig, steps: int, own_batches: int = 0) -> "Timeline":
        """Of a given length. `own_batches` are 0 where there are no other pairs."""
        passes = int(config.given_sources(own_batches > 0).closing)
        closing = min(passes * own_batches, max(steps // 4, 1))
        return cls(steps, config.first_step(steps - closing), closing, max(own_batches, 1))

    @classmethod
    def single_pass(
        cls, supply: Sequence[int], own_batches: int, own_passes: int, may_stop: bool
    ) -> "Timeline":
        """At its longest. `supply` is of the pools other than the own pairs."""
        # Half of the own pairs stay unseen, to be the yardstick of the probes.
        begin = min(OPENING, max(own_batches // 2, 1), own_passes * own_batches - 1) * may_stop
        # The opening is the start of the first own pass. So a run that takes nothing trains on the
        # very batches of one that was offered nothing, and gains no advantage over it.
        closing = own_passes * own_batches - begin
        steps = begin + sum(supply) + closing
        return cls(steps, begin, closing, own_batches, (*supply, *[0] * may_stop), may_stop)

    @property
    def end(self) -> int:
        """Of the steered stage."""
        return self.steps - self.closing

    def stage(self, step: int) -> StageName:
        """Of the batch that follows `step` others."""
        if self.closing and step >= self.end:
            return "closing"
        return "opening" if step < self.begin else "steered"

    def wanted(self, mixture: np.ndarray, progress: ArrayLike) -> np.ndarray:
        """[pools] The batches still to come from each, if the policy keeps to this mixture.

        A pool that weighs less than the own pairs gives none, so a pool that runs out leaves its
        share to those that are worth having, or else ends the stage.
        """
        left = np.subtract(self.supply, progress).astype(int)
        return left * ((mixture > 0) & (mixture >= mixture[-1])) if self.may_stop else left

    def under(self, mixture: np.ndarray, step: int, progress: Sequence[float]) -> "Timeline":
        """As it stands after `step` batches, of which `progress` [pools] were the policy's."""
        if not self.may_stop:
            return self
        end = self.begin + int(sum(progress))
        if step <= end:  # once the closing stage has begun, there is no way back
            end += int(self.wanted(mixture, progress).sum())
        return replace(self, steps=end + self.closing)

    def round_end(self, step: int, every: int) -> int:
        """The first step after this one at which to validate."""
        if step < self.end:
            return min(self.end, (step // every + 1) * every)
        every, done = min(every, self.own_pass), step - self.end + self.begin * self.may_stop
        return min(self.steps, step + every - done % every)

    def decision_end(self, step: int, every: int) -> int:
        """Of a decision that begins at this step. The next probe may cut it short."""
        probes = (self.begin + each for each in PROBES if self.may_stop)
        return min([step + every, *(each for each in probes if each > step)])

    def is_probed(self, step: int) -> bool:
        """Whether the pools are probed when a decision ends at this step."""
        if self.may_stop:
            return step - self.begin in PROBES and step < max(self.end, self.begin + 1)
        return self.stage(step - 1) == "steered"

    def unsteered(self, first: int, last: int) -> dict[str, int]:
        """How many of the batches between two steps came from the pool of each other stage."""
        opening, closing = (
            max(0, min(last, end) - max(first, start))
            for start, end in ((0, self.begin), (self.end, self.steps))
        )
        if self.may_stop:
            return {OWN: opening + closing}
        counts = {SHUFFLED: opening} if self.begin else {}
        return counts | ({OWN: closing} if self.closing else {})
