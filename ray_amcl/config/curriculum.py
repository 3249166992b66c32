"""The `curriculum` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ray_amcl.config.metrics import metric_key
from ray_amcl.config.section import Amount, Count, Listed, Name, Rate, Section
from ray_amcl.errors import did_you_mean
from ray_amcl.plugins import is_import_path, resolve

Order = Literal["easy_first", "hard_first", "shuffled"]
Share = Annotated[float, Field(gt=0, le=1)]

POLICIES = {
    "none": "ray_amcl.curriculum.policies.base:Uniform",
    "random": "ray_amcl.curriculum.policies.base:Uniform",
    "fixed": "ray_amcl.curriculum.policies.base:Fixed",
    "reinforce": "ray_amcl.curriculum.policies.reinforce:Reinforce",
    "ppo": "ray_amcl.curriculum.policies.ppo:Ppo",
    "bandit": "ray_amcl.curriculum.policies.bandit:Bandit",
}
TEXT_ATTRIBUTES = ("specificity", "repetitiveness", "relatedness", "continuity")
PAPER_ATTRIBUTES = (*TEXT_ATTRIBUTES, "confidence")
REWARDS = ("ratio", "gain", "agreement")  # beside the metrics


def _reward_key(name: Any) -> Any:
    return name.lower() if str(name).lower() in REWARDS else metric_key(name)


def easy_end(attribute: str) -> Literal["low", "high"]:
    """Which scores are easy. A user's function or column is taken to measure difficulty."""
    high = ("relatedness", "continuity", "confidence", "fit", "relevance")
    return "high" if attribute in high else "low"


class Curriculum(Section):
    """One way through the training pairs. What it leaves unset comes from the section."""

    attribute: str
    """What the pairs are sorted by."""
    order: Order | None = None
    """In place of `curriculum.order`."""
    start: Share | None = None
    """In place of `curriculum.start`."""
    cap: Share | None = None
    """In place of `curriculum.cap`."""
    threshold: float | None = None
    """A score of the attribute. Pairs past it in the order, or with no score, are never drawn."""
    duration: Count | None = None
    """In place of `curriculum.duration`."""
    name: str | None = None
    """What results call it; by default, its attribute."""

    @property
    def needs_duration(self) -> bool:
        """Of one that `listed` gave: whether T has to be measured for it."""
        return self.duration is None and self.start != 1


class CurriculumConfig(Section):
    policy: Name = "reinforce"
    """`none` (shuffled epochs), `random`, `fixed`, `reinforce`, `ppo`, `bandit`, or
    `package.module:Name`."""
    pools: Literal["attributes", "sources", "likeness", "own"] = "attributes"
    """What the policy chooses among: a curriculum for each attribute, the sources, bands of
    likeness to the own pairs, or those alone. With `data.sources` and no `attributes`, it is
    `sources`. A single source is cut into bands."""
    without: Annotated[tuple[str, ...], Listed] = ()
    """Sources that are never drawn from. They still count in the vocabulary."""
    max_passes: float = Field(4.0, ge=1, le=1e9)
    """How often a run may go through a source or a band, except under `fixed`. A run that needs
    more gets one and a half times an even mixture's."""
    closing: int = Field(0, ge=0, le=1000)
    """The last passes, over the own pairs alone, in at most a quarter of `train.steps`. Each is
    validated, and the best weights are kept."""
    closing_rate: float = Field(0.1, gt=0, le=10)
    """The learning rate of those passes, as a share of the model's."""
    attributes: Annotated[tuple[str, ...], Listed] = Field(PAPER_ATTRIBUTES, min_length=1)
    """A curriculum each: `specificity`, `repetitiveness`, `relatedness`, `continuity`,
    `confidence`, `length`, `fit`, `relevance`, a numeric column of the corpus (`column.NAME`
    where it has one of those names), or `package.module:function`."""
    curricula: tuple[Curriculum, ...] | None = Field(None, min_length=1)
    """The curricula one by one, in place of `attributes`."""
    begin: float = Field(0.0, ge=0, lt=1)
    """The share of `train.steps` that is trained as under `none`, before the curricula begin."""
    order: Order = "easy_first"
    """`hard_first` is the anti-curriculum; `shuffled` keeps the pace and drops the meaning."""
    start: Share = 0.01
    """The share of pairs admitted at first, c₀."""
    cap: Share = 1.0
    """The largest share ever admitted."""
    duration: Count | Literal["auto"] = "auto"
    """T, the batches until all pairs are admitted. `auto` measures it with a shuffled run."""
    clock: Literal["own", "shared"] = "own"
    """A curriculum advances with the batches drawn from it (the paper), or with every batch."""
    draw: Literal["replacement", "least_seen"] = "replacement"
    """Draw from the admitted pairs with replacement (the paper), or the least seen first."""
    confidence: Literal["seq2seq", "model"] = "seq2seq"
    """Whose loss is `confidence`: a Seq2Seq's (the paper), or that of the run's own model."""
    reward: Annotated[str, BeforeValidator(_reward_key)] = "ratio"
    """`ratio` (Cai et al.'s Eq. 3), `gain` (in the 13 metrics), the improvement in any one
    metric, such as `loss`, or `agreement` of each pool's gradient with the own pairs'."""
    probe_pairs: int = Field(16, ge=1, le=65_536)
    """For `agreement`: the pairs from each pool at each decision. The own pairs give four times
    as many."""
    decide_every: Count | None = None
    """Batches between decisions; by default `train.validate_every`. The paper has 1."""
    mixture: Annotated[tuple[Amount, ...], Listed] | None = None
    """For `fixed`: a weight for each curriculum. By default they are equal."""
    learning_rate: Rate | None = None
    """The policy's learning rate, in place of its own default."""
    advantage: Literal["rank", "raw"] = "rank"
    """What a policy learns from: a reward's rank among the last ten, or the reward itself, with no
    baseline or scaling, as Cai et al.'s Eq. 4 is printed."""
    entropy_bonus: Amount = 0.01
    """How much `reinforce` and `ppo` value an even mixture."""
    policy_from: str | None = None
    """A run folder or its `policy.pt`: start from the policy that it learnt."""
    frozen: bool = False
    """Act by the policy of `policy_from`, and learn nothing."""

    @field_validator("policy")
    @classmethod
    def _known_policy(cls, name: str) -> str:
        if is_import_path(name):
            resolve("policy", name)
        elif name not in POLICIES:
            raise ValueError(f"unknown policy {name!r}. {did_you_mean(name, POLICIES)}")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [curriculum.name for curriculum in self.listed()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two curricula are called {repeated[0]}; give one another `name`")
        if any(each.order == "shuffled" and each.threshold is not None for each in self.listed()):
            raise ValueError("a shuffled order has no threshold; give it a cap instead")
        if self.mixture is not None and self.policy == "fixed":
            if names and len(self.mixture) != len(names):
                raise ValueError(f"{len(names)} curricula, but mixture has {len(self.mixture)}")
            if not any(self.mixture):
                raise ValueError("mixture needs a weight above 0")
        if self.frozen and self.policy_from is None:
            raise ValueError("frozen needs policy_from")
        return self

    @property
    def learns(self) -> bool:
        return self.policy not in ("none", "random", "fixed") and not self.frozen

    @property
    def keeps_own_out(self) -> bool:
        """As a pool, the own pairs would agree with themselves, win, and be learnt by heart."""
        return self.reward == "agreement" and self.policy != "none"

    def first_step(self, steps: int) -> int:
        """How many of a run's `steps` batches come before the curricula begin."""
        return 0 if self.policy == "none" else min(round(self.begin * steps), steps - 1)

    def listed(self) -> list[Curriculum]:
        """The curricula with the section's values filled in. Only `auto` is left as None."""
        if self.policy == "none" or self.pools != "attributes":
            return []
        given = self.curricula or [Curriculum(attribute=name) for name in self.attributes]
        duration = None if self.duration == "auto" else self.duration
        shared = {"order": self.order, "start": self.start, "cap": self.cap, "duration": duration}
        return [
            Curriculum(**{"name": each.attribute, **shared, **each.model_dump(exclude_none=True)})
            for each in given
        ]
