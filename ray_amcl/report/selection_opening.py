"""What a selection says first, in the terminal and on its page: what it found, and what to do."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ray_amcl.config.selection import SelectionConfig
from ray_amcl.reading.files import not_read
from ray_amcl.reading.places import Placed
from ray_amcl.report.formatting import counted
from ray_amcl.report.tables import Table
from ray_amcl.report.transcripts import transcript
from ray_amcl.selection.choice import MOST_OWN, Selection

QUOTED = 3  # related conversations
NOTHING_TO_RUN = "Try other sources in data.sources, or train on your own conversations alone."


@dataclass(frozen=True)
class Outcome:
    selection: Selection
    config: SelectionConfig
    own: list[Placed]  # all of the user's that are not held out
    taken: list[int]  # the indices into `selection.ranked` of those that were written
    left_out: Counter[str]
    to_test: str
    to_write: Callable[[int | None], str]  # so many conversations, or those above the cut
    has_model: bool  # or else `to_test` names a tiny one

    @property
    def has_cut(self) -> bool:
        return self.selection.review.cut is not None

    @property
    def is_asked(self) -> bool:
        """Whether the user set the amount."""
        return bool(self.config.records or self.config.tokens)

    @property
    def reach(self) -> int:
        """The index of the first that was neither written nor left out."""
        return max([self.selection.amount, *(each + 1 for each in self.taken)])

    @property
    def related(self) -> range:
        """Those that were not written."""
        return range(max(self.reach, self.selection.related.start), self.selection.related.stop)


def headline(outcome: Outcome) -> str:
    selection, kept = outcome.selection, len(outcome.taken)
    heap, like = counted(sum(selection.scan.read.values()), "conversation"), len(selection.like)
    if outcome.is_asked or not outcome.has_cut:
        return f"Kept the best {kept:,} of {heap}, by {outcome.config.method}."
    least = "at least " * selection.has_more_related
    related = f"{least}{_are(len(selection.related))} related" if selection.related else ""
    if not like:
        nothing = f"Nothing among {heap} is both new and like yours"
        return f"{nothing}, but {related}." if related else f"{nothing}."
    found = f"{like:,} of {heap} {'is' if like == 1 else 'are'} like yours"
    if not kept:
        return f"{found}, but none could be written."
    return f"{found}, and another {related}." if related else f"{found}."


def facts(outcome: Outcome, gaps: list[str]) -> dict[str, list[str]]:
    return {
        "The cut": [" ".join(_cut(outcome))],
        "Related": [_related(outcome)] if outcome.related else [],
        "Yours": [" ".join(lines)] if (lines := [*_learnt_from(outcome), *gaps]) else [],
        "Next": [] if commands(outcome) else [NOTHING_TO_RUN],
    }


def best_unwritten(outcome: Outcome) -> Table:
    """For a terminal, where the page's lists are not at hand."""
    ranked = outcome.selection.ranked
    best = [ranked[each] for each in outcome.related[:QUOTED]] or ranked[: not outcome.taken]
    rows = [[each.place.source, transcript(each).opening] for each in best]
    return Table(
        "The best related" if outcome.related else "The nearest", ["Source", "Opening"], rows
    )


def commands(outcome: Outcome) -> dict[str, str]:
    selection, kept, related = outcome.selection, len(outcome.taken), outcome.related
    found = {}
    if kept or related:
        model = "" if outcome.has_model else " (put yours in model.path)"
        which = "the related ones" if not kept else "any of these" if related else "these"
        found[f"Test whether adding {which} helps your model{model}"] = outcome.to_test
    if outcome.reach < len(selection.like):
        found["Write all that are like yours"] = outcome.to_write(None)
    if related:
        write = outcome.to_write(kept + related.stop - outcome.reach)
        found[f"Write the related ones{' too' * bool(selection.like or kept)}"] = write
    return found


def caveats(outcome: Outcome) -> Iterator[str]:
    selection, config, kept = outcome.selection, outcome.config, len(outcome.taken)
    review, scan, like = selection.review, selection.scan, len(selection.like)
    if config.records and config.records > kept:
        yield f"{config.records:,} were asked for, and {kept:,} are all that are fit to keep."
    # True matches score as the user's do, so half would pass this. Chance ones just clear the cut.
    if like and review.own is not None and review.shortlist[:like].max() < np.median(review.own):
        yield "Half of yours score higher than anything in the heap, so these may be chance."
    if selection.is_capped:
        yield "The shortlist ran out before the heap did. A larger --records makes it longer."
    yield from not_read(scan.unread)
    for source, count in scan.skipped.items():
        yield f"Skipped {counted(count, 'broken record')} of {source}. {scan.broken[source][0]}"


def _cut(outcome: Outcome) -> Iterator[str]:
    selection, method = outcome.selection, outcome.config.method
    review, like = selection.review, len(selection.like)
    if review.cut is None:
        yield f"There is none, since {method} cannot tell how many are worth adding."
        if not outcome.is_asked:
            yield "So it keeps as many as you have."
        return
    if review.own is None:
        yield f"{method} sets it at a score of {review.cut:g}."
    else:
        yield (
            "Your own conversations place it: scored as if they were new, "
            f"{np.mean(review.own >= review.cut):.0%} of them reach its score of {review.cut:g}."
        )
        if selection.ranked and not like:
            yield f"The heap's best new conversation scores {review.shortlist.max():.2f}."
    if outcome.is_asked and outcome.taken:
        below = sum(each >= like for each in outcome.taken)
        if not like:
            yield "All that were written are below it."
        elif below:
            yield f"{_are(like)} above it, and the last {below:,} written are below it."
        else:
            # A small amount has a short shortlist, beyond which there may be more.
            least = "At least " * (2 * like > len(selection.ranked))
            yield f"{least}{_are(like)} above it, and nothing below it was written."


def _related(outcome: Outcome) -> str:
    ranked, related = outcome.selection.ranked, outcome.related
    source, count = Counter(ranked[each].place.source for each in related).most_common(1)[0]
    more = " more" * (len(related) < len(outcome.selection.related))
    return (
        f"{len(related):,}{more} may be on your subject in another style, "
        f"{'all' if count == len(related) else f'{count:,} of them'} from {source}. "
        "They were not written, since such data can harm as well as help."
    )


def _learnt_from(outcome: Outcome) -> Iterator[str]:
    used, given = len(outcome.selection.own), len(outcome.own)
    if used == MOST_OWN < given:
        yield f"It learnt from a random {used:,} of your {given:,}, which is its limit."
    elif used < given:
        rest = "is empty or nearly copies" if given - used == 1 else "are empty or nearly copy"
        yield f"It learnt from {used:,} of your {given:,}, since {given - used:,} {rest} another."


def _are(count: int) -> str:
    return f"{count:,} {'is' if count == 1 else 'are'}"
