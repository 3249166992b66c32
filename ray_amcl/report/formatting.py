"""How metrics and counts are written for people."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev

from ray_amcl.config.metrics import REPLY_METRICS, ROUND_METRICS, metric_named
from ray_amcl.report.cells import Number

# As in the papers: Cai et al. give percentages, and Lei et al. fractions.
_PERCENT = frozenset(REPLY_METRICS) - {"entropy_1", "entropy_2"}
_WORDS = {"bleu": "BLEU", "bow": "BOW", "f1": "F1", "kl": "KL"}


def metric_name(metric: str) -> str:
    """`dist_2` is Dist-2, and `legacy_bleu_f1` is Legacy BLEU F1."""
    name = "".join(
        f"-{word}" if word.isdigit() else f" {_WORDS.get(word, word)}" for word in metric.split("_")
    ).strip()
    return name[:1].upper() + name[1:]


def heading(metric: str) -> str:
    return metric_name(metric) + (" %" if metric in _PERCENT else "")


def in_prose(metric: str) -> str:
    return "loss" if metric == "loss" else heading(metric)


def better(metric: str) -> str:
    return "higher" if metric_named(metric).direction > 0 else "lower"


def scale(metric: str) -> int:
    return 100 if metric in _PERCENT else 1


def _decimals(metric: str) -> int:
    return 2 if metric in ROUND_METRICS and metric != "loss" else 3


def score(metric: str, value: float | None) -> Number | None:
    return None if value is None else Number(value * scale(metric), f".{_decimals(metric)}f")


def spread(metric: str, values: Sequence[float]) -> Number | None:
    """The mean, and of two values or more the standard deviation."""
    mean = score(metric, fmean(values) if values else None)
    return replace(mean, margin=stdev(values) * scale(metric)) if mean and values[1:] else mean


def signed(metric: str, *values: float) -> list[Number]:
    """Differences, to as many decimals as give the largest of them two significant digits."""
    scaled = [value * scale(metric) for value in values]
    largest = max(map(abs, scaled)) or 1
    decimals = min(max(_decimals(metric), 1 - math.floor(math.log10(largest))), 7)
    return [Number(value, f"+.{decimals}f") for value in scaled]


def unsigned(metric: str, difference: float) -> str:
    """Its size, for a sentence that gives its direction in words."""
    (size,) = signed(metric, abs(difference))
    return f"{size.value:{size.style.removeprefix('+')}}" + " points" * (metric in _PERCENT)


def probability(p: float | None) -> Number | None:
    return None if p is None else Number(p, ".1g" if p < 0.001 else ".3f")


def about(count: int) -> int:
    """Rounded up to two digits, for a number that is itself an estimate."""
    unit = 10 ** max(len(str(count)) - 2, 0)
    return -(-count // unit) * unit


def duration(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds > 5400 else ("min", 60) if seconds > 90 else ("s", 1)
    return f"{seconds / size:,.1f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that neither XML nor TeX accepts."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f\ufffe\uffff]", " ", text).split())


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
