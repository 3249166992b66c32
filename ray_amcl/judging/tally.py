"""Raters' answers, unblinded and counted into the papers' tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ray_amcl.errors import UserError
from ray_amcl.judging.answers import Answers, latest, read_all
from ray_amcl.judging.study import ANSWERS, TIE, Key, read_key
from ray_amcl.report.cells import Cell, Number, OutOf, number
from ray_amcl.report.exports import export_tables
from ray_amcl.report.formatting import counted, listing, probability
from ray_amcl.report.page import Page
from ray_amcl.report.tables import Summary, Table
from ray_amcl.verdict.statistics import fleiss_kappa, holm, sign_test
from ray_amcl.verdict.sweeps import gather

# A criterion to its votes [items, systems + 1]. The last column is for a tie.
Votes = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Tally:
    summary: Summary
    refusals: list[str]  # a message for each file that could not be counted


def tally(folder: Path, files: Sequence[Path] = (), majority: bool = False) -> Tally:
    """Count `files`, or else everything in the study's answers folder."""
    key = read_key(folder)
    read, refusals = read_all(files or sorted((folder / ANSWERS).glob("[!.]*")), key)
    raters, remarks = latest(read)
    if not raters:
        raise UserError("\n".join(refusals) or f"There are no answers in {folder / ANSWERS}.")
    votes = count_votes(key, raters.values())
    tables = [_best_table(key, votes), _raters_table(key, raters)]
    if len(key.systems) == 2:
        tables.insert(0, _pairwise_table(key, votes, majority))
    synthetic = [each.rater for each in raters.values() if each.synthetic]
    if synthetic:  # on every table, since each can be exported alone
        tables = [replace(each, title=f"{each.title} (synthetic answers)") for each in tables]
    caveats = [f"No person gave the answers of {listing(synthetic)}."] if synthetic else []
    namesakes = [same for same in gather(raters.values(), lambda each: each.name) if same[1:]]
    remarks += [
        f"{len(same)} raters are called {same[0].rater}, and each is counted. If they are one "
        "person who used several browsers, take all but one of those files away."
        for same in namesakes
    ]
    caveats += [*remarks, *(f"Left out: {refusal}" for refusal in refusals)]
    headline = _headline(key, votes, len(raters), bool(synthetic))
    page = Page(f"Study {folder.resolve().name}", headline, caveats, tables, brief=tables)
    export_tables(tables, folder / "tables")
    return Tally(replace(page.write(folder / "tally.html"), remarks=remarks), refusals)


def count_votes(key: Key, raters: Iterable[Answers]) -> Votes:
    """A criterion that nobody answered is left out."""
    votes = {name: np.zeros((len(key.items), len(key.systems) + 1), int) for name in key.criteria}
    for rater in raters:
        for place, given in rater.answers.items():
            item = int(place) - 1
            shown = map(key.systems.index, key.items[item].systems)
            columns = dict(zip(key.letters, shown, strict=True)) | {TIE: len(key.systems)}
            for criterion, choice in given.items():
                votes[criterion][item, columns[choice]] += 1
    return {name: each for name, each in votes.items() if each.any()}


def outcomes(votes: np.ndarray, majority: bool) -> tuple[int, int, int]:
    """The items that the first of two systems won, lost and tied."""
    votes = votes[votes.any(axis=1)]
    raters = votes.sum(axis=1, keepdims=True)
    wins, losses, _ = (2 * votes > raters if majority else votes == raters).sum(axis=0).tolist()
    return wins, losses, len(votes) - wins - losses


def _kappa(votes: np.ndarray) -> Number | None:
    return number(fleiss_kappa(votes), ".3f")


def _pairwise_table(key: Key, votes: Votes, majority: bool) -> Table:
    """Cai et al.'s Table 4."""
    counts = {name: outcomes(each, majority) for name, each in votes.items()}
    p_values = holm([sign_test(wins, losses) for wins, losses, _ in counts.values()])
    rows: list[list[Cell]] = []
    for (name, each), p in zip(counts.items(), p_values, strict=True):
        shares = (Number(count / sum(each), ".1%") for count in each)
        rows.append([name, sum(each), *shares, _kappa(votes[name]), probability(p)])
    rule = "over half of its raters agree" if majority else "all of its raters agree"
    note = f"An item is a tie unless {rule}. p is a sign test of wins against losses, "
    note += "Holm-corrected over the criteria. It speaks of these two runs, not of other seeds."
    columns = ["Criterion", "Items", "Win", "Loss", "Tie", "Fleiss' κ", "p"]
    return Table(" against ".join(key.systems), columns, rows, note, "pairwise")


def _best_table(key: Key, votes: Votes) -> Table:
    """Lei et al.'s Tables 3 to 6."""
    rows: list[list[Cell]] = [
        [name, *(Number(each[:, column].sum() / each.sum(), ".1%") for each in votes.values())]
        for column, name in enumerate([*key.systems, "(tie)"])
    ]
    rows.append(["Fleiss' κ", *map(_kappa, votes.values())])
    note = "κ is agreement beyond chance, and takes two raters of the same items."
    return Table("Share of the votes for best", ["", *votes], rows, note, "best")


def _raters_table(key: Key, raters: Mapping[Path, Answers]) -> Table:
    asked = len(key.items) * len(key.criteria)
    rows: list[list[Cell]] = [
        [each.rater, path.name, OutOf(each.count, asked)] for path, each in raters.items()
    ]
    return Table("Raters", ["Rater", "File", "Answers"], rows, name="raters")


def _headline(key: Key, votes: Votes, raters: int, synthetic: bool) -> str:
    totals = sum(each.sum(axis=0) for each in votes.values())
    *shares, ties = (f"{share:.0%}" for share in np.divide(totals, np.sum(totals)))
    won = [f"{share} went to {name}" for name, share in zip(key.systems, shares, strict=True)]
    cast = f"{counted(int(np.sum(totals)), 'vote')} from {counted(raters, 'rater')}"
    label = " (synthetic answers)" if synthetic else ""
    return f"Of {cast}{label}, {listing([*won, f'{ties} were ties'])}."
