"""Tables that quote the corpus or describe it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ray_amcl.corpus.corpus import NEAR_COPIES
from ray_amcl.report.cells import Number
from ray_amcl.report.formatting import counted, listing
from ray_amcl.report.tables import Table
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.sweeps import gather

LONGEST = 300  # characters of a quoted turn
SHOWN_TURNS = 3
SHOWN_SAMPLES = 3
OVERLAP_KEPT = "Pairs that also stand in training were scored, which flatters every score."


def quoted(text: str, longest: int = LONGEST) -> str:
    return text if len(text) <= longest else text[: longest - 1].rstrip() + "…"


def pair_cells(pair: Mapping[str, Any]) -> list[str]:
    earlier = ["…"] if len(pair["context"]) > SHOWN_TURNS else []
    turns = [*earlier, *map(quoted, pair["context"][-SHOWN_TURNS:])]
    return [" → ".join(turns), quoted(pair["response"])]


def replies_table(runs: Mapping[str, Run], split: str) -> Table:
    """Lei et al.'s Table 7. The runs must have answered the same contexts."""
    examples = [*zip(*(run.examples(split) for run in runs.values()), strict=False)]
    models = {run.settings.get("model.path") for run in runs.values()}
    has_before = len(models) == 1 and any("untrained_reply" in lines[0] for lines in examples)
    rows = [
        [
            *pair_cells(lines[0]),
            *[quoted(lines[0].get("untrained_reply", ""))] * has_before,
            *map(_replies, lines),
        ]
        for lines in examples
    ]
    columns = ["Context", "True reply", *["Before tuning"] * has_before, *runs]
    note = f"Taken at fixed places in the {split} set, not picked."
    if len(runs) > 1:
        note += " Each arm's are from its first finished seed."
    return Table("Replies", columns, rows, note, "replies", prose=True)


def _replies(line: Mapping[str, Any]) -> str:
    samples = dict.fromkeys(line.get("samples", [line["reply"]])[:SHOWN_SAMPLES])
    return "\n".join(f"{'• ' if len(samples) > 1 else ''}{quoted(each)}" for each in samples)


def brief_replies_table(runs: Mapping[str, Run], split: str) -> Table:
    """For a terminal: the last turn of three contexts, and one reply from each run."""
    examples = zip(*(run.examples(split)[::3] for run in runs.values()), strict=False)
    rows = [
        [quoted(text, 80) for text in (lines[0]["context"][-1], *(each["reply"] for each in lines))]
        for lines in examples
    ]
    return Table("Replies", ["Last turn", *runs], rows, name="replies", prose=True)


def draws_table(run: Run, examples: int = 10) -> Table:
    """Cai et al.'s Table 7."""
    draws = run.draws or {"most": [], "least": [], "never": 0, "pairs": 0}
    pairs = (*draws["most"][:examples], *draws["least"][:examples])
    rows = [[*pair_cells(pair), pair["drawn"]] for pair in pairs]
    title = f"The most and the least drawn pairs: {run.folder.path.resolve().name}"
    note = f"{draws['never']:,} of {draws['pairs']:,} training pairs were never drawn."
    return Table(title, ["Context", "Response", "Times drawn"], rows, note, "draws", prose=True)


def data_tables(runs: Mapping[str, Run], split: str) -> list[Table]:
    """Each corpus and each way of scoring once."""
    corpora = gather(runs, lambda name: runs[name].inputs["audit"])
    audits = {names[0]: runs[names[0]].inputs["audit"] for names in corpora}
    rows = []
    for names in gather(runs, lambda name: runs[name].signature):
        if (run := runs[names[0]]).result:
            label = "all arms" if len(names) == len(runs) > 1 else ", ".join(names)
            *parts, units = (run.signature[key] for key in (split, "tokeniser", "loss"))
            rows.append([label, *parts, run.result["vectors"], units])
    columns = ["", f"{split.capitalize()} set", "Tokeniser", "Word vectors", "Units of loss"]
    models = {run.signature.get("relevance") for run in runs.values()} - {None}
    note = "A metric compares only where those of these that it uses agree."
    note += "".join(f" Relevance is by {each}." for each in sorted(map(str, models)))
    signatures = Table("How the scores were computed", columns, rows, note, "signatures")
    return [audit_table(audits), sources_table(next(iter(audits.values()), {})), signatures]


def sources_table(audit: Mapping[str, Any]) -> Table:
    keys = ("pairs", "copies_of_held_out", "copies_of_own")
    rows = [
        [name, each["format"], *(each[key] for key in keys)]
        for name, each in audit.get("sources", {}).items()
    ]
    columns = ["Source", "Format", "Pairs used", "Copies of held-out pairs", "Of training pairs"]
    return Table("Sources", columns, rows, "Copies of your own pairs are taken out.", "sources")


def audit_table(audits: Mapping[str, Mapping[str, Any]]) -> Table:
    """From a name for each corpus to its audit. A lone corpus needs no name."""
    rows = []
    for label, audit in audits.items():
        for split in audit["pairs"]:
            found = audit["overlap"].get(split)
            *read, used = (audit[key][split] for key in ("dialogues", "pairs", "used_pairs"))
            overlap = [found["pairs"], Number(found["share"], ".1%")] if found else [None, None]
            rows.append([split + f", for {label}" * (len(audits) > 1), *read, *overlap, used])
    note = "A held-out pair is in training if a pair there has the same last turn and response."
    if any(map(keeps_overlap, audits.values())):
        note += f" {OVERLAP_KEPT}"
    columns = ["Split", "Dialogues", "Pairs", "Also in training", "Share", "Pairs used"]
    return Table("Overlap with training", columns, rows, note, "overlap")


def leak_notes(runs: Sequence[Run]) -> list[str]:
    """How many copies of held-out conversations were kept out of training."""
    audits = [run.inputs["audit"] for run in runs]
    accounts = [audit.get("sources", {}).values() for audit in audits]
    own = [audit.get("dropped", {}).get(NEAR_COPIES, 0) for audit in audits]
    in_all = [sum(each["copies_of_held_out"] for each in some) for some in accounts]
    counts = {
        ("conversation", "the heap"): [run.inputs.get("leaks", 0) for run in runs],
        # Where there are accounts, the first is of the user's own corpus.
        ("pair", "the sources"): [max(a - b, 0) for a, b in zip(in_all, own, strict=True)],
        ("pair", "your training data"): own,
    }
    taken = [
        f"{'up to ' * (len({*found} - {0}) > 1)}{counted(max(found), unit)} of {place}"
        for (unit, place), found in counts.items()
        if any(found)
    ]
    notes = [f"Kept out of training, as copies of held-out conversations: {listing(taken)}."]
    return notes if taken else []


def cut_notes(arms: Mapping[str, Sequence[Run]]) -> list[str]:
    """Of each arm's training pairs, over all its seeds."""
    totals = {name: Counter[str]() for name in arms}
    for name, runs in arms.items():
        for run in (run for run in runs if run.result):
            totals[name].update(run.result["cut"]["train"])
    cut = {name: each for name, each in totals.items() if each["responses"] or each["contexts"]}
    if not cut:
        return []
    if sum(map(len, arms.values())) == 1:
        counts = "Of {pairs:,} pairs counted, {responses:,} responses and {contexts:,} contexts"
        return [f"{counts.format_map(*cut.values())} were cut to the model's length."]
    shares = [
        f"for “{name}”, {each['responses'] / each['pairs']:.1%} of the responses and "
        f"{each['contexts'] / each['pairs']:.1%} of the contexts"
        for name, each in cut.items()
    ]
    more = [f"and some for {counted(len(cut) - 3, 'other arm')}"] * (len(cut) > 3)
    said = "; ".join(shares[:3] + more)
    return [f"Some training pairs were cut to the model's length: {said}."]


def keeps_overlap(audit: Mapping[str, Any]) -> bool:
    return any(
        audit["used_pairs"][split] > audit["pairs"][split] - overlap["pairs"]
        for split, overlap in audit["overlap"].items()
    )
