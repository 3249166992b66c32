"""What the attributes' names mean, for a reader who has not read the papers."""

from collections.abc import Iterable

from ray_amcl.config.curriculum import easy_end
from ray_amcl.verdict.runs import Run

_ATTRIBUTES = {
    "specificity": "how rare the reply's words are",
    "repetitiveness": "how often the reply repeats its own words",
    "relatedness": "how close the reply is in meaning to the turn that it answers",
    "continuity": "how close the reply is in meaning to the turn that follows it",
    "confidence": "how likely a trained model finds the reply",
    "length": "how many words the reply has",
    "fit": "how surely the reply belongs to the turn that it answers",
    "relevance": "how well the reply answers its context, as two pretrained models judge",
}
_USERS = "your own score, from a column of the corpus or from a function"


def attribute_terms(attributes: Iterable[str]) -> list[str]:
    return [
        f"“{name}” is {_ATTRIBUTES.get(name, _USERS)}. {easy_end(name).capitalize()} is easy."
        for name in dict.fromkeys(attributes)
    ]


def attributes_of(runs: Iterable[Run]) -> list[str]:
    """Those that these runs sort their pairs by."""
    found: list[str] = []
    for run in runs:
        if run.inputs and run.has_curricula and not run.inputs["pools"]:
            listed = run.inputs["curriculum"].get("curricula") or ()
            found += [each["attribute"] for each in listed] or run.curricula
    return found
