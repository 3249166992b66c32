"""The report of a scoring: Cai et al.'s Figure 1 and Table 2, and the pairs at either end."""

import json
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from ray_amcl.errors import UserError
from ray_amcl.report.corpus_tables import audit_table, context_text, quoted
from ray_amcl.report.formatting import counted
from ray_amcl.report.page import Figure, Page
from ray_amcl.report.plots import heat_map, violin
from ray_amcl.report.tables import MISSING, Table, filled
from ray_amcl.store.scoring_folder import ScoringFolder

Analysis = Mapping[str, Any]


def scoring_page(folder: ScoringFolder, analysis: Analysis) -> Page:
    attributes = analysis["attributes"]
    violins = {
        name: violin(name, values, attributes[name]["easy_end"])
        for name, values in _defined_scores(folder, list(attributes)).items()
        if len(values)
    }
    note = "The box spans the middle half of the pairs, and the whiskers 5% to 95%."
    return Page(
        f"Scoring {folder.path.resolve().name}",
        _headline(analysis),
        [],
        {
            "Scores": [_attributes_table(analysis), Figure("Distributions", violins, note)],
            "Agreement": [_tau_figure(analysis), _tau_table(analysis)],
            "Easiest and hardest": [_ends_table(*each) for each in attributes.items()],
            "Data": [audit_table({"": analysis["audit"]})],
        },
    )


def scoring_summary(analysis: Analysis) -> list[Table]:
    return filled(_attributes_table(analysis), _tau_table(analysis))


def _defined_scores(folder: ScoringFolder, names: list[str]) -> dict[str, np.ndarray]:
    try:
        with folder.scores_file.open("rb") as file:
            rows = [[line[name] for name in names] for line in map(json.loads, file)]
        columns = np.array(rows, float).T
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f"Cannot read {folder.scores_file}: {error}. Score again.") from error
    return {name: each[np.isfinite(each)] for name, each in zip(names, columns, strict=False)}


def _headline(analysis: Analysis) -> str:
    tau = analysis["kendall_tau"]
    scored = f"{analysis['pairs']:,} training pairs, scored on {counted(len(tau), 'attribute')}"
    defined = [(a, b) for a, b in combinations(tau, 2) if tau[a][b] is not None]
    if not defined:
        return f"{scored}."
    a, b = max(defined, key=lambda pair: abs(tau[pair[0]][pair[1]]))
    return f"{scored}: {a} and {b} are the most closely related, at Kendall's τ={tau[a][b]:.2f}."


def _number(value: float | None, decimals: int = 3) -> str:
    return MISSING if value is None else f"{value:.{decimals}f}"


def _attributes_table(analysis: Analysis) -> Table:
    levels = {"0.05": "5%", "0.5": "Median", "0.95": "95%"}
    rows = [
        [
            *(name, each["easy_end"], f"{each['defined']:,}", _number(each["mean"])),
            *(_number(each["quantiles"][level]) for level in levels),
        ]
        for name, each in analysis["attributes"].items()
    ]
    columns = ["Attribute", "Easy end", "Pairs with a score", "Mean", *levels.values()]
    return Table("Attributes", columns, rows, f"Word vectors: {analysis['vectors']}.", "attributes")


def _tau_table(analysis: Analysis) -> Table:
    tau = analysis["kendall_tau"]
    names = list(tau)
    # Each pair once, below the diagonal.
    rows = [
        [a, *(_number(tau[a][b]) if column <= row else "" for column, b in enumerate(names[:-1]))]
        for row, a in enumerate(names[1:])
    ]
    note = "Between the scores themselves, whichever end is easy. Near 0, two sort differently."
    return Table("Kendall's τ", ["", *names[:-1]], rows, note, "kendall_tau")


def _tau_figure(analysis: Analysis) -> Figure:
    tau = analysis["kendall_tau"]
    names, panels = list(tau), {}
    if len(names) > 1:
        cells = [[None if a == b else tau[a][b] for b in names] for a in names]
        labels = [[_number(value, 2) for value in row] for row in cells]
        axis, values = ("", names), np.array(cells, float)
        panels["Kendall's τ"] = heat_map("", values, labels, (axis, axis), "RdBu", (-1, 1))
    return Figure("How far the attributes agree", panels)


def _ends_table(name: str, attribute: Analysis) -> Table:
    rows = [
        [context_text(pair["context"]), quoted(pair["response"]), end, _number(pair["score"])]
        for end in ("easiest", "hardest")
        for pair in attribute[end]
    ]
    return Table(
        f"By {name}", ["Context", "Response", "End", "Score"], rows, "", "ends", prose=True
    )
