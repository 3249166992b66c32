"""What a run whose policy could stop made of each band, decision by decision."""

from dataclasses import dataclass
from statistics import fmean

from ray_amcl.config.data import OWN
from ray_amcl.verdict.runs import Run


@dataclass(frozen=True)
class Offered:
    """A band, or a source. The mappings are by step."""

    ranks: list[int] | None  # its first and its last
    pairs: int
    taken: float  # the share of it that was drawn
    agreement: dict[int, float]  # from each probe of it
    share: dict[int, float]  # of a steered decision's batches, at its first and its last

    @property
    def mean_agreement(self) -> float | None:
        return fmean(self.agreement.values()) if self.agreement else None


def offered_to(run: Run) -> dict[str, Offered]:
    """In their order. It is empty unless the policy could stop."""
    decisions = [each for line in run.rounds for each in line.get("decisions", ())]
    found = {}
    for name, pool in run.inputs["pools"].items() if decisions else ():
        drawn, agreement, share = 0, {}, dict[int, float]()
        for each in decisions:
            drawn += each["drawn"][name] * run.settings["train.batch_size"]
            if batches := sum(each["drawn"].values()):
                ends = each["step"] - batches + 1, each["step"]
                share |= dict.fromkeys(ends, each["drawn"][name] / batches)
            if each.get("agreement", {}).get(name):  # 0 if it was not probed
                agreement[each["step"]] = each["agreement"][name]
        taken = min(drawn / pool["pairs"], 1)
        found[name] = Offered(pool.get("ranks"), pool["pairs"], taken, agreement, share)
    found.pop(OWN, None)
    return found
