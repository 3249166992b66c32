"""What a learnt mixture says about the user's sources: what to keep, and what to drop."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ray_amcl.report.corpus_tables import pair_cells
from ray_amcl.report.formatting import listing
from ray_amcl.report.tables import Table
from ray_amcl.verdict.runs import Run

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
        "keep": "Keep {names}: {size:.0%} of the pairs earned {share:.0%} of the training.",
        "drop": "Drop {names}, where replies fit their contexts hardly better than chance.",
        "little use": "Less useful, at {size:.0%} of pairs and {share:.0%} of training: {names}. "
        "Dropping them all would make the model repeat the rest more often.",
        "neutral": "There is no strong sign either way for {names}.",
    }
    said = []
    for kind, sentence in sentences.items():
        if alike := {name: each for name, each in pools.items() if each["advice"] == kind}:
            sums = {key: sum(each[key] for each in alike.values()) for key in ("share", "size")}
            said.append(sentence.format(names=listing(list(alike)), **sums))
    closing = "This ranks the sources; to test dropping each one, run: ray-amcl sweep sources"
    return " ".join([*said, closing])


def pool_tables(runs: Sequence[Run]) -> tuple[Table, Table]:
    """The shares, and examples from both ends."""
    pools, rows = _pools(runs) if runs else {}, []
    for name, each in pools.items():
        shares = (f"{each['size']:.1%}", f"{each['share']:.1%}")
        rest = (f"{each['pairs']:,}", f"{each['drawn'] / each['pairs']:.1f}", f"{each['fit']:.2f}")
        rows.append([name, each["advice"], *shares, *rest])
    columns = ["Source", "Advice", "Of the pairs", "Of the draws", "Pairs", "Times each", "Fit"]
    note = (
        "A draw is one pair, picked for training. The advice follows what the policy asked for: "
        "where a source may not be repeated that often, its draws go to the others. "
        "Fit is 0.5 where replies have nothing to do with contexts."
    )
    ends = {"most": [*pools][:1], "least": [*pools][-1:]}
    examples = [
        [*pair_cells(pair), f"{name}, the {end} favoured"]
        for end in ends
        for name in ends[end]
        for pair in pools[name]["examples"]
    ]
    title = "Pairs from the most and the least favoured"
    favoured = Table(title, ["Context", "Response", "From"], examples, name="favoured", prose=True)
    return Table("What each source was worth", columns, rows, note, "pools"), favoured
