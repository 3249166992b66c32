"""What a learnt mixture says about the user's sources: what to keep, and what to drop."""

from collections.abc import Sequence

from ray_amcl.report.corpus_tables import pair_cells
from ray_amcl.report.formatting import listing
from ray_amcl.report.tables import Table
from ray_amcl.verdict.advice import worth_of_pools
from ray_amcl.verdict.runs import Run


def steered(runs: Sequence[Run]) -> list[Run]:
    """The finished runs that have something to say of their sources or bands."""
    worths = worth_of_pools(runs)
    has_opinion = any(run.probed_rounds for run in runs) and len(worths) > 1
    if has_opinion or any(each.advice == "drop" for each in worths.values()):
        return [run for run in runs if run.result]
    return []


def advice(runs: Sequence[Run]) -> str:
    if not runs:
        return ""
    pools = worth_of_pools(runs)
    sentences = {
        "keep": "Keep {names}: {size:.0%} of the pairs earned {share:.0%} of the training.",
        "drop": "Drop {names}, where replies fit their contexts hardly better than chance.",
        "little use": "Less useful, at {size:.0%} of pairs and {share:.0%} of training: {names}. "
        "Dropping them all would make the model repeat the rest more often.",
        "neutral": "There is no strong sign either way for {names}.",
    }
    said = []
    for kind, sentence in sentences.items():
        if alike := {name: each for name, each in pools.items() if each.advice == kind}:
            size, share = sum(w.size for w in alike.values()), sum(w.share for w in alike.values())
            said.append(sentence.format(names=listing(list(alike)), size=size, share=share))
    closing = "This ranks the sources; to test dropping each one, run: ray-amcl sweep sources"
    return " ".join([*said, closing])


def pool_tables(runs: Sequence[Run]) -> tuple[Table, Table]:
    """The shares, and examples from both ends."""
    pools, rows = worth_of_pools(runs), []
    for name, each in pools.items():
        shares = (f"{each.size:.1%}", f"{each.share:.1%}")
        rest = (f"{each.pairs:,}", f"{each.drawn / each.pairs:.1f}", f"{each.fit:.2f}")
        rows.append([name, each.advice, *shares, *rest])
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
        for pair in runs[0].draws["pools"][name]["examples"]
    ]
    title = "Pairs from the most and the least favoured"
    favoured = Table(title, ["Context", "Response", "From"], examples, name="favoured", prose=True)
    return Table("What each source was worth", columns, rows, note, "pools"), favoured
