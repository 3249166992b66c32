"""The page of a selection: what was kept, what was nearly kept, and what the heap lacks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ray_amcl.reading.texts import text_of
from ray_amcl.report.cells import Cell
from ray_amcl.report.matches import Matches
from ray_amcl.report.page import Block, Figure, Page
from ray_amcl.report.plots import BLUE, GREY, VERMILION, canvas, svg
from ray_amcl.report.selection_opening import (
    Outcome,
    best_unwritten,
    caveats,
    commands,
    facts,
    headline,
)
from ray_amcl.report.tables import Table
from ray_amcl.report.transcripts import Transcript, Transcripts, transcript
from ray_amcl.selection.choice import Selection

SHOWN, FOLDED = 8, 500  # the most conversations in a list, and in one that is folded away


def selection_page(title: str, outcome: Outcome) -> Page:
    selection, taken, related = outcome.selection, outcome.taken, outcome.related
    quotes = Quotes(outcome)
    gaps, said = quotes.gaps()
    even = np.unique(np.linspace(0, len(taken) - 1, SHOWN, dtype=int))[: len(taken)]
    # Where related ones come straight after the last that was written, they are the near misses.
    following = range(outcome.reach, related.start if related else len(selection.ranked))
    how = "Open one to read it whole, beside the nearest of yours."
    shown: list[Block] = [
        quotes.of("Chosen", [taken[at] for at in even], f"Evenly from first to last. {how}"),
        quotes.of(
            "The nearest" if not taken else "Next in line" if outcome.is_asked else "Near misses",
            following[:SHOWN],
            f"The best that were not written. {how}",
        ),
        quotes.of("Related", related[:SHOWN], f"The best of {len(related):,}. {how}"),
        _sources_table(outcome),
        _scores_figure(selection),
    ]
    folded: dict[str, list[Block]] = {
        f"All that were written ({len(taken):,})": [quotes.all_of("Written", taken)],
        f"All that are related ({len(related):,})": [quotes.all_of("Not written", related)],
        f"Yours that found no match ({len(gaps.conversations):,})": [gaps],
        f"Left out ({outcome.left_out.total():,})": [*_left_out(outcome)],
    }
    return Page(
        title,
        headline(outcome),
        [*caveats(outcome)],
        shown,
        folded,
        brief=[best_unwritten(outcome)],
        facts=facts(outcome, said),
        commands=commands(outcome),
    )


class Quotes:
    """Conversations of the ranking and of the user's, each beside its nearest on the other side."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome, self._selection = outcome, outcome.selection
        placed = {id(each.conversation): each for each in outcome.own}
        self._own = [placed[id(each)] for each in self._selection.own]
        self._matches = Matches([*map(text_of, self._selection.own)])
        self._ranks = {index: rank for rank, index in enumerate(outcome.taken, 1)}

    def of(self, title: str, indices: Sequence[int], note: str) -> Transcripts:
        nearest = self._matches.nearest(self._texts(indices)).own
        conversations = [
            self._ranked(index, beside=transcript(self._own[own], "The nearest of yours"))
            for index, own in zip(indices, nearest, strict=True)
        ]
        return Transcripts(title, _anchor(title), conversations, note)

    def all_of(self, title: str, indices: Sequence[int]) -> Transcripts:
        """Nothing where the page has shown them all already."""
        listed = indices[:FOLDED] if len(indices) > SHOWN else []
        note = f"These are the first {FOLDED}." * (len(indices) > FOLDED)
        return Transcripts(title, _anchor(title), [*map(self._ranked, listed)], note)

    def gaps(self) -> tuple[Transcripts, list[str]]:
        """Judged by all that the method would keep, so that a small --records makes none."""
        outcome, selection = self._outcome, self._selection
        usual = len(selection.like) if outcome.has_cut else len(outcome.own)
        among = range(min(max(usual, outcome.reach), len(selection.ranked)) if usual else 0)
        nearest = self._matches.nearest(self._texts(among))
        unmatched: list[int] = self._matches.unmatched(nearest).tolist() if among else []
        conversations = [
            transcript(
                self._own[each], beside=self._ranked(nearest.text[each], "The nearest found")
            )
            for each in unmatched
        ]
        note = "Each is much nearer to others of yours than to anything found. The worst are first."
        said = (
            f"{len(unmatched):,} of {'those ' if len(self._own) < len(outcome.own) else 'your '}"
            f"{len(self._own):,} found no match among the heap's best {len(among):,}. "
            "The page lists them, as data to collect."
        )
        return Transcripts("No match", "unmatched", conversations, note), [said] * len(
            unmatched[:1]
        )

    def _ranked(self, index: int, *labels: str, beside: Transcript | None = None) -> Transcript:
        rank = [f"rank {self._ranks[index]:,}"] if index in self._ranks else []
        score = f"score {self._selection.review.shortlist[index]:.2f}"
        return transcript(self._selection.ranked[index], *labels, *rank, score, beside=beside)

    def _texts(self, indices: Sequence[int]) -> list[str]:
        return [text_of(self._selection.ranked[each].conversation) for each in indices]


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "_")


def _sources_table(outcome: Outcome) -> Table:
    """A row or a column that would count nothing is left out."""
    selection, read = outcome.selection, outcome.selection.scan.read
    groups = {"Written": outcome.taken, "Like yours": selection.like, "Related": selection.related}
    if outcome.taken == [*selection.like]:
        del groups["Like yours"]
    counts = {
        name: Counter(selection.ranked[each].place.source for each in indices)
        for name, indices in groups.items()
        if indices
    }
    figures = {source: [each[source] for each in counts.values()] for source in sorted(read)}
    rows: list[list[Cell]] = [
        [source, read[source], *figures[source]]
        for source in sorted(figures, key=figures.__getitem__, reverse=True)
        if any(figures[source]) or not counts
    ]
    rest = [f"{source} ({read[source]:,})" for source in figures if not any(figures[source])]
    note = f"Nothing came from {', '.join(rest)}." if rest and counts else ""
    return Table("Sources", ["Source", "Read", *counts], rows, note, "sources")


def _left_out(outcome: Outcome) -> tuple[Table, Transcripts]:
    rows: list[list[Cell]] = [[*each] for each in outcome.left_out.most_common()]
    note = "These ranked high enough, but are unfit to train on."
    firsts = [transcript(each[0], why) for why, each in outcome.selection.refused.items()]
    return (
        Table("Reasons", ["Reason", "Count"], rows, note, "left_out", prose=True),
        Transcripts("An example of each", "left_out_examples", firsts),
    )


def _scores_figure(selection: Selection) -> Figure:
    review = selection.review
    best = np.sort(review.shortlist)[-2 * max(selection.amount, len(selection.own)) :]
    groups = {
        "A sample of the heap": (review.sample, GREY),
        f"The heap's best {len(best):,}": (best if review.sample is not None else None, BLUE),
        "Yours, each held out": (review.own, VERMILION),
    }
    drawn = {
        name: (scores[np.isfinite(scores)], colour)
        for name, (scores, colour) in groups.items()
        if scores is not None and np.isfinite(scores).any()
    }
    if not drawn:
        return Figure("Scores", {})
    edges = np.histogram_bin_edges(np.concatenate([each for each, _ in drawn.values()]), 40)
    with canvas() as figure:
        axes = figure.add_subplot()
        for scores, colour in drawn.values():
            shares = np.histogram(scores, edges)[0] / len(scores)
            axes.stairs(shares, edges, fill=True, facecolor=(colour, 0.15), ec=colour, lw=1.5)
        if review.cut is not None:
            axes.axvline(review.cut, color="black", lw=1, dashes=(4, 2))
            axes.annotate(
                "the cut", (review.cut, 0.9), (4, 0), ("data", "axes fraction"), "offset points"
            )
        axes.set(xlabel="score", ylabel="share of each group")
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.grid(axis="y")
        panels = {"how many conversations have each score": svg(figure)}
    note = "Yours are scored as if they were new, so a real match scores as they do."
    legend = {name: (colour, ()) for name, (_, colour) in drawn.items()}
    return Figure("Scores", panels, "" if review.own is None else note, dict(legend))
