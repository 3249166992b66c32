"""The report of a scoring: Cai et al.'s Figure 1 and Table 2, and the pairs at either end."""

import json
from collections.abc import Mapping
from itertools import combinations
from typing import Any
from urllib.parse import quote

import numpy as np

from ray_amcl.errors import UserError
from ray_amcl.report.cells import Number, number
from ray_amcl.report.corpus_tables import audit_table, pair_cells, quoted
from ray_amcl.report.formatting import counted
from ray_amcl.report.page import Block, Figure, Page
from ray_amcl.report.plots import violin
from ray_amcl.report.tables import Table
from ray_amcl.report.terms import attribute_terms
from ray_amcl.store.scoring_folder import ScoringFolder

Analysis = Mapping[str, Any]
Tau = Mapping[str, Mapping[str, Any]]  # None where it is undefined
WEAK = 0.3  # under this τ, two orders agree on fewer than 65% of their comparisons


def scoring_page(folder: ScoringFolder) -> Page:
    if (analysis := folder.analysis()) is None:
        raise UserError(f"The scoring in {folder.path} is unfinished. Run ray-amcl score again.")
    attributes = analysis["attributes"]
    scores = _defined_scores(folder, list(attributes))
    violins = {n: violin(n, v, attributes[n]["easy_end"]) for n, v in scores.items() if len(v)}
    note = "The box spans the middle half of the pairs, and the whiskers 5% to 95%."
    tau, title = _easy_to_hard(analysis), f"Scoring {folder.path.resolve().name}"
    brief = [_attributes_table(analysis), _tau_table(tau)]
    ends = [_ends_table(name, each, scores[name]) for name, each in attributes.items()]
    folded = {
        "The easiest and the hardest pairs": ends,
        "Data": [audit_table({"": analysis["audit"]})],
    }
    shown: list[Block] = [*brief, Figure("Distributions", violins, note)]
    headline = _headline(analysis["pairs"], tau)
    return Page(title, headline, [], shown, folded, brief, terms=attribute_terms(attributes))


def _defined_scores(folder: ScoringFolder, names: list[str]) -> dict[str, np.ndarray]:
    try:
        with folder.scores_file.open("rb") as file:
            rows = [[line[name] for name in names] for line in map(json.loads, file)]
        columns = np.array(rows, float).T
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f"Cannot read {folder.scores_file}: {error}. Score again.") from error
    return {name: each[np.isfinite(each)] for name, each in zip(names, columns, strict=False)}


def _easy_to_hard(analysis: Analysis) -> Tau:
    """The stored τ is between raw scores, of which some rise with difficulty and some fall."""
    sign = {n: 1 if a["easy_end"] == "low" else -1 for n, a in analysis["attributes"].items()}
    rows = analysis["kendall_tau"].items()
    return {a: {b: tau and tau * sign[a] * sign[b] for b, tau in row.items()} for a, row in rows}


def _headline(pairs: int, tau: Tau) -> str:
    scored = f"{pairs:,} training pairs, scored on {counted(len(tau), 'attribute')}"
    defined = [(a, b) for a, b in combinations(tau, 2) if tau[a][b] is not None]
    if not defined:
        return f"{scored}."
    a, b = max(defined, key=lambda pair: abs(tau[pair[0]][pair[1]]))
    value = round(tau[a][b], 2)
    if not value:
        return f"{scored}: no two of them are correlated, by Kendall's τ."
    size = "slightly " if abs(value) < WEAK else ""
    return (
        f"{scored}. The strongest correlation is {'positive' if value > 0 else 'negative'} "
        f"(Kendall's τ={value:.2f}): pairs that are easy by {a} tend to be "
        f"{size}{'easier' if value > 0 else 'harder'} by {b}."
    )


def _number(value: float | None) -> Number | None:
    return number(value, ".3f")


def _attributes_table(analysis: Analysis) -> Table:
    levels, rows = {"0.05": "5%", "0.5": "Median", "0.95": "95%"}, []
    for name, each in analysis["attributes"].items():
        figures = [each["mean"], *(each["quantiles"][level] for level in levels)]
        rows.append([name, each["easy_end"], each["defined"], *map(_number, figures)])
    columns = ["Attribute", "Easy end", "Pairs with a score", "Mean", *levels.values()]
    return Table("Attributes", columns, rows, f"Word vectors: {analysis['vectors']}.", "attributes")


def _tau_table(tau: Tau) -> Table:
    names = list(tau)
    # Each pair once, below the diagonal.
    rows = [
        [a, *(_number(tau[a][b]) if column <= row else "" for column, b in enumerate(names[:-1]))]
        for row, a in enumerate(names[1:])
    ]
    note = (
        "Each attribute puts the pairs in order from easy to hard. At 1, two orders agree; at 0 "
        "they are unrelated; at -1, one's easy is the other's hard. Ties count neither way (τ-b), "
        "so an attribute that gives many pairs the same score cannot reach 1 or -1."
    )
    return Table("Kendall's τ", ["", *names[:-1]], rows, note, "kendall_tau")


def _ends_table(name: str, attribute: Analysis, scores: np.ndarray) -> Table:
    ends = {end: attribute[end] for end in ("easiest", "hardest") if attribute[end]}
    has_next = any("next" in pairs[0] for pairs in ends.values())
    rows = [
        [
            *pair_cells(pair),
            *([quoted(pair["next"])] if has_next else []),
            end,
            _number(pair["score"]),
        ]
        for end, pairs in ends.items()
        for pair in pairs
    ]
    ties = [
        f"{count:,} pairs ({count / len(scores):.1%}) tie for the {end} score, "
        f"{_number(pairs[0]['score'])}, so their order means nothing."
        for end, pairs in ends.items()
        if (count := int((scores == pairs[0]["score"]).sum())) > 1
    ]
    columns = ["Context", "Response", *["Next turn"] * has_next, "End", "Score"]
    file = f"ends-{quote(name, safe='')}"
    return Table(f"By {name}", columns, rows, " ".join(ties), file, prose=True)
