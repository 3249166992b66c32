"""The report of a selection: what was kept, what was nearly kept, and what the heap lacks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ray_amcl.config.selection import SelectionConfig
from ray_amcl.reading.conversation import Conversation
from ray_amcl.reading.files import not_read
from ray_amcl.reading.places import Placed
from ray_amcl.report.cells import Cell, Number, OutOf
from ray_amcl.report.formatting import counted, one_line
from ray_amcl.report.page import Block, Figure, Page
from ray_amcl.report.plots import BLUE, GREY, VERMILION, canvas, svg
from ray_amcl.report.tables import Table
from ray_amcl.selection.choice import Selection
from ray_amcl.selection.texts import text_of, turns_of

SHOWN, MOST_UNMATCHED = 8, 100  # conversations in a table
CHARACTERS = 320  # of each
NEXT_TO_NOTHING = 0.1  # conversations kept for each of the user's


def selection_page(
    title: str,
    selection: Selection,
    taken: Sequence[int],
    config: SelectionConfig,
    left_out: Mapping[str, int],
) -> Page:
    """`taken` are the ranks of the conversations that were written."""
    unmatched = selection.neighbours.unmatched(
        [text_of(selection.ranked[rank].conversation) for rank in taken]
    )
    sources = _sources_table(selection, taken)
    even = [
        taken[at] for at in np.unique(np.linspace(0, len(taken) - 1, SHOWN, dtype=int)) if taken
    ]
    later = np.arange(max([selection.amount - 1, *taken]) + 1, len(selection.ranked))
    misses = later[np.argsort(-selection.review.shortlist[later], kind="stable")[:SHOWN]]
    shown: list[Block] = [
        sources,
        _scores_figure(selection),
        _beside_own("Chosen", "Evenly from the first to the last.", selection, even),
        _beside_own(
            "Near misses" if taken else "The nearest",
            "The best that were not kept. --records takes more.",
            selection,
            misses.tolist(),
        ),
        _left_out_table(selection, left_out),
        _clusters_table(selection, taken, unmatched),
        _unmatched_table(selection, unmatched if taken else unmatched[:0]),
    ]
    share = OutOf(len(unmatched), len(selection.own))
    gap = f"{share} of your conversations found no match. Those are the ones to collect more of."
    facts = {"Gaps": [gap] if taken and len(unmatched) else []}
    if not taken and len(misses):
        nearest = selection.ranked[misses[0]]
        facts["Nearest"] = [f"{nearest.place.source}: {_excerpt(nearest.conversation)}"]
    headline, caveats = _headline(selection, len(taken), config), [*_caveats(selection, config)]
    return Page(title, headline, caveats, shown, {}, facts=facts)


def _headline(selection: Selection, kept: int, config: SelectionConfig) -> str:
    heap = counted(sum(selection.scan.read.values()), "conversation")
    if config.records or config.tokens:
        return f"Kept the best {kept:,} of {heap}, by {config.method}."
    if selection.review.cut is None:
        return f"Kept {kept:,} of {heap}: {config.method} cannot tell how many are worth adding."
    if not kept and selection.amount:
        return f"{selection.amount:,} of {heap} are like yours, but none of them could be written."
    if not kept:
        return f"Nothing among {heap} is both new and as like yours as your own are."
    found = f"{kept:,} of {heap} {'is' if kept == 1 else 'are'} as like yours as your own are"
    if kept < NEXT_TO_NOTHING * len(selection.own):
        return f"The heap has next to nothing for you: only {found}, which may be chance."
    return f"{found}."


def _caveats(selection: Selection, config: SelectionConfig) -> Iterator[str]:
    review, scan, amount = selection.review, selection.scan, selection.amount
    if config.records and config.records > amount:
        yield f"{config.records:,} were asked for, and {amount:,} are all that are fit to keep."
    if review.cut is not None and (config.records or config.tokens):
        above = int((review.shortlist >= review.cut).sum())
        if above < amount:
            yield f"Only the first {above:,} are as like yours as your own are."
    if selection.is_capped:
        yield "The shortlist ran out before the heap did. A larger --records makes it longer."
    yield from not_read(scan.unread)
    for source, count in scan.skipped.items():
        yield f"Skipped {counted(count, 'broken record')} of {source}. {scan.broken[source][0]}"


def _sources_table(selection: Selection, taken: Sequence[int]) -> Table:
    kept, read = Counter(selection.ranked[rank].place.source for rank in taken), selection.scan.read
    rows: list[list[Cell]] = [
        [name, read[name], kept[name], Number(kept[name] / max(len(taken), 1), ".1%")]
        for name in sorted(read, key=lambda name: (-kept[name], name))
    ]
    return Table("Sources", ["Source", "Read", "Kept", "Share of the choice"], rows, name="sources")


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
    with canvas(7, 2.7) as figure:
        axes = figure.add_subplot()
        for scores, colour in drawn.values():
            shares = np.histogram(scores, edges)[0] / len(scores)
            axes.stairs(shares, edges, fill=True, facecolor=(colour, 0.15), ec=colour, lw=1.5)
        if review.cut is not None:
            axes.axvline(review.cut, color="black", lw=1, dashes=(4, 2))
            axes.text(review.cut, 0.95, "  the cut", transform=axes.get_xaxis_transform())
        axes.set(xlabel="score", ylabel="share of each group")
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.grid(axis="y")
        panels = {"how many conversations have each score": svg(figure)}
    note = "Yours are scored as if they were new, so a real match scores as they do."
    legend = {name: (colour, ()) for name, (_, colour) in drawn.items()}
    return Figure("Scores", panels, "" if review.own is None else note, dict(legend))


def _beside_own(title: str, note: str, selection: Selection, ranks: Sequence[int]) -> Table:
    rows: list[list[Cell]] = []
    for rank in ranks:
        nearest = selection.own[selection.nearest[rank]]
        score = Number(float(selection.review.shortlist[rank]), ".2f")
        rows.append([_placed_excerpt(selection.ranked[rank]), _excerpt(nearest), score])
    columns = ["From the heap", "The nearest of yours", "Score"]
    return Table(title, columns, rows, note, title.lower().replace(" ", "_"), prose=True)


def _left_out_table(selection: Selection, left_out: Mapping[str, int]) -> Table:
    firsts = {why: _placed_excerpt(each[0]) for why, each in selection.refused.items()}
    rows: list[list[Cell]] = [
        [why, firsts.get(why, ""), count] for why, count in Counter(left_out).most_common()
    ]
    note = "These were like yours, but unfit to train on."
    return Table("Left out", ["Reason", "An example", "Count"], rows, note, "left_out", prose=True)


def _clusters_table(selection: Selection, taken: Sequence[int], unmatched: np.ndarray) -> Table:
    clusters = selection.neighbours.clusters
    counts = [
        np.bincount(clusters[each], minlength=clusters.max() + 1).tolist()
        for each in (slice(None), selection.nearest[[*taken]], unmatched)
    ]
    rows: list[list[Cell]] = [
        [_excerpt(selection.own[np.argmax(clusters == cluster)]), *figures]
        for cluster, figures in enumerate(zip(*counts, strict=True))
    ]
    columns = ["An example", "Yours", "Kept", "Yours with no match"]
    return Table("Your clusters", columns, rows if rows[1:] else [], name="clusters", prose=True)


def _unmatched_table(selection: Selection, unmatched: np.ndarray) -> Table:
    own = [selection.own[each] for each in unmatched[:MOST_UNMATCHED]]
    rows: list[list[Cell]] = [[_excerpt(each), each.record] for each in own]
    note = "Each is nearer to many others of yours than to any that was kept."
    if len(unmatched) > len(own):
        note += f" These are {OutOf(len(own), len(unmatched))}."
    title, columns = "Yours that found no match", ["Conversation", "Record"]
    return Table(title, columns, rows, note, "unmatched", prose=True)


def _placed_excerpt(placed: Placed) -> str:
    place, conversation, _ = placed
    return f"[{place.source}, record {conversation.record}] {_excerpt(conversation)}"


def _excerpt(conversation: Conversation) -> str:
    """Its first turns, each cut short so that a reply shows too."""
    turns = [one_line(each) for each in turns_of(conversation) if each]
    text = " ▸ ".join(_cut(each, CHARACTERS // 2) for each in turns[:SHOWN])
    return _cut(text, CHARACTERS).encode(errors="replace").decode()


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"
