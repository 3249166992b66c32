"""How a page opens, for a reader who knows neither the arms' names nor the metric."""

import math
from collections import ChainMap
from collections.abc import Collection, Sequence
from pathlib import PurePath
from statistics import fmean

from ray_amcl.config.metrics import meaning, metric_named
from ray_amcl.report import formatting as write
from ray_amcl.report.adding import describe_adding, say_what_to_add
from ray_amcl.report.checks import check_lines, why_not_advised
from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.comparison import Comparison, best_first
from ray_amcl.verdict.names import assignments
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.statistics import ALPHA, FEWEST_SEEDS, Estimate
from ray_amcl.verdict.sweeps import Sweep, gather

MOST_NAMED, MOST_LINES = 3, 8  # in the headline, and under a heading; the rest are counted
NATS = " Its unit is the nat: a loss that is 0.01 nats lower makes each token 1% likelier."
_WORDED = ("policy", "pools", "attributes", "curricula", "order", "without", "closing")
_ORDERS = {"easy_first": "easy first", "hard_first": "hard first", "shuffled": "in a random order"}
_SHARES = {
    "random": "draws evenly from",
    "fixed": "draws fixed shares from",
    "rllib": "lets a frozen RLlib policy choose its mix of",
}


def headline(sweep: Sweep, comparisons: list[Comparison]) -> str:
    if not sweep.count("finished"):
        failed = f", and {sweep.count('failed'):,} failed" if sweep.count("failed") else ""
        return f"There is no verdict: no trial of {len(sweep.runs):,} has finished{failed}."
    if not comparisons:
        name, values = sweep.groups[0].name, sweep.groups[0].values(sweep.split, sweep.metric)
        score = f"{write.in_prose(sweep.metric)} is {write.spread(sweep.metric, values)}"
        known = f": its {sweep.split} {score} over {write.counted(len(values), 'seed')}"
        return f"There is nothing to compare “{name}” with{known if values else ''}."
    advice, barred = Advice(sweep, comparisons), why_not_advised(best_first(sweep, comparisons))
    if advice.addition:
        return f"{say_what_to_add(advice.addition, bool(barred))} {barred}".strip()
    cells = gather(comparisons, lambda each: each.baseline and each.baseline.name)
    baseline = f"“{sweep.baseline if cells[1:] else sweep.baseline_name}”"
    outcomes, picks = {each.outcome for each in comparisons}, advice.picks
    best = [group for group in picks if group is not sweep.baseline_of(group)]
    if len(best) == len(cells) > 1 and len({group.arm for group in best}) == 1:
        answer = f"Use “{best[0].arm}”: it did better than {baseline} throughout the grid."
    elif best:
        names = write.listing(_first([f"“{group.name}”" for group in best], MOST_NAMED))
        # Where there are several cells, what to use is said last, and may be none of these.
        subject = names if picks[1:] else f"Use {names}: it"
        answer = f"{subject} did better than {baseline}."
        answer += f" In the rest of the grid, keep {baseline}." * (len(best) < len(cells))
    elif "better" in outcomes:  # but not on the checks
        answer = f"Keep {baseline}."
    elif outcomes == {"worse"}:
        others = "everything else" if comparisons[1:] else f"“{comparisons[0].group.name}”"
        answer = f"Keep {baseline}: {others} did worse."
    elif withheld := [
        each.ruling.withheld for each in comparisons if each.ruling and each.ruling.withheld
    ]:
        answer = f"Keep {baseline} for now: {withheld[0]}."
    elif outcomes & {"worse", "no detectable difference"}:
        answer = f"Keep {baseline} for now: nothing did clearly better."
    elif "too few seeds" in outcomes:
        answer = f"It is too early to choose: that takes {FEWEST_SEEDS} finished seeds of each arm."
    else:
        answer = f"There is no verdict: nothing here can be compared with {baseline}."
    if len(picks) > 1:
        answer += f" Over the whole grid, use “{advice.require_use().name}”."
    return f"{'So far: ' * bool(sweep.count('unfinished'))}{answer} {barred}".strip()


def sweep_facts(sweep: Sweep, comparisons: list[Comparison]) -> dict[str, list[str]]:
    """A heading to its lines."""
    arms = {alike[0].arm: alike for alike in gather(sweep.baseline_first, lambda group: group.arm)}
    runs = {arm: run for arm, (group, *_) in arms.items() for run in group.runs[:1] if run.inputs}
    first = ChainMap(*(run.settings for run in runs.values()))  # the baseline may lack a key
    varied = {k for run in runs.values() for k, v in run.settings.items() if first[k] != v}
    grid = [f"The grid tries {len(values)} values of {key}." for key, values in sweep.axes.items()]
    costs = {arm: [r for group in arms[arm] for r in group.finished.values()] for arm in arms}
    ranked = best_first(sweep, comparisons)
    begun = [run for group in sweep.baseline_first for run in group.runs[:1] if run.inputs]
    facts = {
        "Compared": [f"“{name}” {describe(run, varied)}" for name, run in runs.items()] + grid,
        "Judged on": [judged_on(begun, sweep.split, sweep.metric)] if begun else [],
        "Result": [_result(each, sweep.metric) for each in ranked],
        "Checks": check_lines(ranked),
        "How sure": [_sureness(each, ranked, sweep.metric) for each in ranked[:1]],
        "Cost": [f"“{name}” took {cost(each)}" for name, each in costs.items() if each],
    }
    return {key: _first([*filter(None, lines)], MOST_LINES) for key, lines in facts.items()}


def describe(run: Run, varied: Collection[str] = ()) -> str:
    """What a run does, as a predicate. Those of the `varied` keys that it has are added."""
    asked, pools = run.inputs["curriculum"], run.inputs["pools"]
    verb = _SHARES.get(asked["policy"], f"lets a policy ({asked['policy']}) learn its mix of")
    if run.is_single_pass:
        text = describe_adding(run)
        varied = [key for key in varied if not key.startswith(("selection", "train.amount"))]
    elif not run.has_curricula:
        text = "trains on all the pairs, shuffled"
    elif list(pools) == ["own"]:
        text = "trains on your own pairs alone"
    elif pools:
        are_sources = pools.keys() <= run.inputs["audit"]["sources"].keys()
        text = f"{verb} the {'sources' if are_sources else 'bands of likeness to your own pairs'}"
    else:
        order = (asked.get("curricula") or [{}])[0].get("order") or asked.get("order", "easy_first")
        text = f"{verb} orderings of the pairs" if run.curricula[1:] else "takes the pairs"
        by = f" by {write.listing(run.curricula)}" if run.curricula and order != "shuffled" else ""
        text += f", {_ORDERS[order]}{by}"
    text += f", leaving out {write.listing(asked['without'])}" if asked.get("without") else ""
    closes = asked.get("closing") and not run.is_single_pass
    text += ", then fine-tunes on your own pairs" if closes else ""
    said = ("seed", *(f"curriculum.{key}" for key in (_WORDED if run.has_curricula else [""])))
    rest = {k: v for k, v in run.settings.items() if k in varied and not k.startswith(said)}
    return text + (f", with {assignments(rest)}." if rest else ".")


def judged_on(runs: Sequence[Run], split: str, metric: str) -> str:
    """The counts are the first run's."""
    audit, settings = runs[0].inputs["audit"], runs[0].settings
    pairs = min(audit["used_pairs"][split], settings.get("train.evaluation_pairs") or math.inf)
    corpus = f"“{PurePath(path).name}”" if (path := settings.get("data.path")) else "ChatterBot"
    name, *rivals = {
        run.settings.get("model.path") or run.settings.get("model.name", "model") for run in runs
    }
    model = "Each model" if rivals else f"The model, {PurePath(name).name},"
    others = {source: each["pairs"] for source, each in audit.get("sources", {}).items()}
    own = others.pop("own", audit["used_pairs"]["train"])
    more = f", and {sum(others.values()):,} on offer from other sources" if others else ""
    unit = NATS * (metric == "loss")
    return (
        f"{write.metric_name(metric)}: {meaning(metric)}. {write.better(metric).capitalize()} is "
        f"better.{unit} It is measured on {pairs:,} {split} pairs of a context "
        f"and its reply, from {corpus}. {model} had {own:,} pairs from there to learn from{more}."
    )


def cost(runs: Sequence[Run]) -> str:
    scoring = fmean(run.inputs["scoring_seconds"] for run in runs)
    once = f", after {write.duration(scoring)} once to score the pairs" if scoring >= 1 else ""
    return f"{write.duration(fmean(run.seconds[-1] for run in runs))} to train{once}."


def _result(comparison: Comparison, metric: str) -> str:
    name, ruling, baseline = f"“{comparison.group.name}”", comparison.ruling, comparison.baseline
    if not (ruling and baseline):
        return f"{name} cannot be compared."
    if (gap := ruling.estimate.difference) is None:
        return f"{name} has too few seeds to tell."
    size, gain = write.unsigned(metric, gap), gap * metric_named(metric).direction
    if ruling.outcome in ("better", "worse"):
        text = f"{name} is {ruling.outcome} than “{baseline.name}” by {size}"
        if metric == "loss":
            change = f"{abs(math.expm1(-gap)):.1%} {'more' if gap < 0 else 'less'}"
            text += f": it finds a word of a true reply {change} likely"
        elif ruling.outcome == "better" and (loss := comparison.estimates.get("loss")):
            text += _price(loss)
        return f"{text}, but it fails a check." if comparison.fails and gain > 0 else f"{text}."
    side = "better" if gain > 0 else "worse"
    seen = f"{side} by {size}" if gap else "the same"
    if ruling.outcome == "incomplete":
        return f"{name} was {seen} on the seeds that finished, but {ruling.withheld}."
    if ruling.outcome == "too few seeds":
        return f"{name} has too few seeds to tell: so far it is {seen}."
    return f"{name} shows no clear difference: on average it was {seen}."


def _price(loss: Estimate) -> str:
    """Replies also grow more varied when a model fits the data less well."""
    if loss.difference is None or loss.difference < 0 or not loss.excludes_zero:
        return ""
    return f", but its loss is higher by {write.unsigned('loss', loss.difference)}"


def _sureness(lead: Comparison, comparisons: list[Comparison], metric: str) -> str:
    if not (ruling := lead.ruling) or ruling.outcome == "incomplete":
        return ""
    estimate, design = ruling.estimate, ruling.design_to_settle
    if estimate.sampling and estimate.sampling.conversations < 2:
        return "One held-out conversation cannot tell arms apart. Hold out more of them."
    if estimate.interval is None or estimate.difference is None:
        return ""
    mean, low, high = write.signed(metric, estimate.difference, *estimate.interval)
    over = f"{estimate.seeds} trainings from different random seeds"
    if estimate.sampling:
        over += f" and {estimate.sampling.conversations:,} held-out conversations"
    clear = lead.outcome in ("better", "worse")
    text = (
        f"Over {over}, “{lead.group.name}” changes {write.in_prose(metric)} by {mean}, with a 95% "
        f"interval of {low} to {high}. That {'is unlikely to' if clear else 'may well'} be chance: "
        f"p = {write.probability(ruling.adjusted_p)}, and a verdict takes {ALPHA} or less."
    )
    if not estimate.sampling:
        text += " The interval covers the seeds alone, not the conversations' sampling error."
    if ruling.seeds_to_settle:
        text += f" About {ruling.seeds_to_settle:,} seeds would settle it."
    if design:
        text += (
            f" More seeds alone could not settle it. About {write.about(design.conversations):,} "
            f"held-out conversations would, with {design.seeds:,} seeds."
        )
    if sum(each.wins for each in comparisons) > 1:
        text += " The winners were tested against the baseline, not against each other."
    return f"{text} Other data or another model may give another answer."


def _first(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
