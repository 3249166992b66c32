"""What a mixture says about the user's sources, in sentences and tables."""

import shlex
from collections import ChainMap
from collections.abc import Mapping, Sequence

from ray_amcl.report.cells import Cell, Number
from ray_amcl.report.corpus_tables import pair_cells
from ray_amcl.report.formatting import listing
from ray_amcl.report.tables import Table
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.worth import Worth

# By the advice, and whether an arm without the source tested it.
_SENTENCES = {
    ("keep", True): "Keep {names}: leaving out {one} did worse.",
    ("keep", False): "Keep {names}: {size:.0%} of the pairs earned {drawn}.",
    ("drop", True): "Drop {names}, which the arm to use does without.",
    ("drop", False): "Drop {names}, where replies fit their contexts hardly better than chance.",
    ("little use", True): "Leaving out {names} helped too, one source at a time.",
    ("little use", False): "Less useful, at {size:.0%} of the pairs and {drawn}: {names}. "
    "Dropping all of that would make the model repeat the rest more often.",
    ("neutral", False): "There is no strong sign either way for {names}.",
}


def advice(worths: Mapping[str, Worth]) -> str:
    said = []
    for kind, sentence in _SENTENCES.items():
        if alike := {n: each for n, each in worths.items() if (each.advice, each.tested) == kind}:
            mixture = f"{sum(each.share for each in alike.values()):.0%}"
            training = f"{sum(each.of_training for each in alike.values()):.0%}"
            drawn = f"{training} of the training"
            if mixture != training:
                drawn = f"{mixture} of the mixture ({training} of all the training)"
            size, names = sum(each.size for each in alike.values()), listing(list(alike))
            one = "any one" if len(alike) > 1 else "that source"
            said.append(sentence.format(names=names, size=size, drawn=drawn, one=one))
    return " ".join(said)


def how_to_test(run: Run) -> str:
    """The command that leaves out each of this run's sources in turn, under its settings."""
    if not run.inputs["pools"].keys() <= run.inputs["audit"].get("sources", {}).keys():
        return ""
    config = run.folder.config_file.resolve()
    words = ["ray-amcl", "sweep", "sources", f"base={config}", "--out", "runs/sources"]
    return f"This ranks the sources. To test dropping each one, run: {shlex.join(words)}"


def worth_table(worths: Mapping[str, Worth], arm: str = "") -> Table:
    rows: list[list[Cell]] = []
    for name, each in worths.items():
        shares = (Number(share, ".1%") for share in (each.size, each.share, each.of_training))
        fit = Number(each.fit, ".2f") if each.fit < 1 else None  # 1 stands for "not measured"
        rest = (each.pairs, Number(each.drawn / each.pairs, ".1f"), fit)
        rows.append([name, each.advice, *shares, *rest])
    columns = ["Source", "Advice", "Of the pairs", "Of the draws", "Of all training"]
    note = (
        "A draw is one pair that the mixture picked. All training also counts the steps outside "
        "the mixture, such as the closing stage on your own pairs. The advice follows what the "
        "policy asked for: where a source may not be repeated that often, its draws go to the "
        "others. Fit is 0.5 where replies have nothing to do with contexts. It is missing where "
        "the policy does not use it, or too few of a source's words recur to measure it."
    )
    title = "What each source was worth" + f" to “{arm}”" * bool(arm)
    return Table(title, [*columns, "Pairs", "Times each", "Fit"], rows, note, "pools")


def examples_table(worths: Mapping[str, Worth], runs: Sequence[Run]) -> Table:
    ends = {"most": [*worths][:1], "least": [*worths][-1:]}
    pools = ChainMap(*(run.draws.get("pools", {}) for run in runs))
    rows = [
        [*pair_cells(pair), f"{name}, the {end} favoured"]
        for end in ends
        for name in ends[end]
        for pair in pools[name]["examples"]
    ]
    title = "Pairs from the most and the least favoured"
    return Table(title, ["Context", "Response", "From"], rows, name="favoured", prose=True)
