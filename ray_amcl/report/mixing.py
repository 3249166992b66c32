"""What a learnt mixture says about the user's sources: what to keep, and what to drop."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from ray_amcl.report.corpus_tables import context_text, quoted
from ray_amcl.report.formatting import listing
from ray_amcl.report.runs import Run
from ray_amcl.report.tables import MISSING, Table

FAVOURED, SHUNNED = 1.2, 0.7  # the policy's weight on a pool, over the pool's share of the pairs


def steered(runs: Sequence[Run]) -> list[Run]:
    """The finished runs in which a policy weighed sources or bands by their agreement."""
    having = (run for run in runs if run.result and len(run.inputs.get("pools", ())) > 1)
    return [run for run in having if any("agreement" in line for line in run.rounds)]


def _pools(runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """Most favoured first, with means over the seeds."""
    draws = [(run.folder.read("draws") or {})["pools"] for run in runs]
    pools = {
        name: facts | draws[0][name] | {"drawn": fmean(each[name]["drawn"] for each in draws)}
        for name, facts in runs[0].inputs["pools"].items()
    }
    pairs, drawn = (sum(each[key] for each in pools.values()) for key in ("pairs", "drawn"))
    # What the policy asked for, since the limit on passes may have sent draws elsewhere.
    asked = [line["mixture"] for run in runs for line in run.rounds if "agreement" in line]
    for name, each in pools.items():
        each |= {"size": each["pairs"] / pairs, "share": each["drawn"] / drawn}
        favour = fmean(mixture[name] for mixture in asked) / each["size"]
        advice = "keep" if favour > FAVOURED else "little use" if favour < SHUNNED else "neutral"
        each |= {"favour": favour, "advice": "drop" if each["doubt"] > 0.5 else advice}
    return dict(sorted(pools.items(), key=lambda item: -item[1]["favour"]))


def advice(runs: Sequence[Run]) -> str:
    if not runs:
        return ""
    pools = _pools(runs)
    sentences = {
        "keep": "Keep {names}: {share:.0%} of the draws went there, for {size:.0%} of the pairs.",
        "drop": "Drop {names}, where replies fit their contexts hardly better than chance.",
        "little use": "The policy found little use for {names}: {share:.0%} of the draws.",
        "neutral": "It had no strong view on {names}.",
    }
    said = []
    for kind, sentence in sentences.items():
        if alike := {name: each for name, each in pools.items() if each["advice"] == kind}:
            sums = {key: sum(each[key] for each in alike.values()) for key in ("share", "size")}
            said.append(sentence.format(names=listing(list(alike)), **sums))
    closing = "Shares rank the sources against each other; `sweep sources` tests dropping each."
    return " ".join([*said, closing])


def pool_tables(runs: Sequence[Run]) -> list[Table]:
    if not runs:
        return []
    pools = _pools(runs)
    rows = [
        [
            *(name, f"{each['pairs']:,}", f"{each['size']:.1%}", f"{each['share']:.1%}"),
            *(f"{each['drawn'] / each['pairs']:.1f}", f"{each['fit']:.2f}", each["advice"]),
        ]
        for name, each in pools.items()
    ]
    columns = ["Source", "Pairs", "Of the pairs", "Of the draws", "Times each", "Fit", "Advice"]
    note = "Fit is 0.5 where replies have nothing to do with their contexts."
    first, *_, last = pools
    examples = [
        [context_text(pair["context"]), quoted(pair["response"]), f"{name}, the {end} favoured"]
        for name, end in ((first, "most"), (last, "least"))
        for pair in pools[name]["examples"]
    ]
    title = "Pairs from the most and the least favoured"
    return [
        Table("What the policy drew", columns, rows, note, "pools"),
        Table(title, ["Context", "Response", "From"], examples, name="favoured", prose=True),
    ]


def sources_table(audit: Mapping[str, Any]) -> Table:
    keys = ("pairs", "copies_of_held_out", "copies_of_own")
    rows = [
        [name, each["format"], *(f"{each[key]:,}" if each[key] else MISSING for key in keys)]
        for name, each in audit.get("sources", {}).items()
    ]
    columns = [
        "Source",
        "Format",
        "Pairs used",
        "Copies of held-out pairs",
        "Of own training pairs",
    ]
    return Table("Sources", columns, rows, "Copies of your own pairs are taken out.", "sources")
