"""What verdict.json holds."""

from dataclasses import asdict
from typing import Any

from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.comparison import Comparison, Ruling
from ray_amcl.verdict.statistics import Estimate
from ray_amcl.verdict.sweeps import Sweep


def verdict_record(sweep: Sweep, comparisons: list[Comparison]) -> dict[str, Any]:
    """verdict.json, less its version."""
    arms, not_compared = {}, {}
    for each in comparisons:
        if each.ruling:
            arms[each.group.name] = {
                **_estimate_record(each.ruling.estimate),
                "verdict": each.ruling.outcome,
                "adjusted_p": each.ruling.adjusted_p,
                "withheld": each.ruling.withheld or None,
                **_settling_record(each.ruling),
                **_comparison_record(each, sweep.metric),
            }
        else:
            details = _comparison_record(each, sweep.metric)
            not_compared[each.group.name] = {"reason": each.obstacle, **details}
    advice = Advice(sweep, comparisons)
    states = ("finished", "failed", "pruned", "unfinished")
    return {
        "metric": sweep.metric,
        "baseline": sweep.baseline,
        "split": sweep.split,
        "use": advice.use.name if advice.use else None,
        **({"add": asdict(advice.addition)} if advice.addition else {}),
        "trials": {state: sweep.count(state) for state in states},
        "arms": arms,
        "not_compared": not_compared,
    }


def _estimate_record(estimate: Estimate) -> dict[str, Any]:
    return {
        **{key: getattr(estimate, key) for key in ("difference", "interval", "p", "seeds")},
        "covers": ["seeds", "conversations"] if estimate.sampling else ["seeds"],
        "conversations": estimate.sampling.conversations if estimate.sampling else None,
    }


def _settling_record(ruling: Ruling) -> dict[str, Any]:
    design = ruling.design_to_settle
    return {
        "seeds_to_settle": ruling.seeds_to_settle,
        "conversations_to_settle": design.conversations if design else None,
        "seeds_with_those_conversations": design.seeds if design else None,
    }


def _comparison_record(comparison: Comparison, declared: str) -> dict[str, Any]:
    group, baseline = comparison.group, comparison.baseline
    return {
        "arm": group.arm,
        "cell": group.cell,
        "sampled": group.chosen.entries[0].sampled if group.chosen else {},
        "against": baseline.name if baseline else None,
        "to_baseline_loss": asdict(comparison.speed) if comparison.speed else None,
        "checks": {
            name: {"baseline": each.baseline, **_estimate_record(each.estimate)}
            for name, each in comparison.checks.items()
        },
        "fails": comparison.fails,
        "exploratory": {
            metric: _estimate_record(estimate)
            for metric, estimate in comparison.estimates.items()
            if metric != declared and estimate.seeds
        },
    }
