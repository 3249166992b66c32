"""The `curriculum` section."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ray_amcl.config.layers import flatten
from ray_amcl.config.metrics import REPLY_METRICS, metric_key
from ray_amcl.config.section import Amount, Count, Listed, Name, Rate, Section
from ray_amcl.errors import UserError, did_you_mean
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
    "rllib": "ray_amcl.curriculum.policies.rllib:Rllib",
}
TEXT_ATTRIBUTES = ("specificity", "repetitiveness", "relatedness", "continuity")
PAPER_ATTRIBUTES = (*TEXT_ATTRIBUTES, "confidence")
# Before a name that both a built-in attribute and a column of the corpus have.
BUILT_IN, COLUMN = "builtin.", "column."
CLOSING_PASSES = 5  # under `auto`. Validation chooses among them, so too many cost only time


class RewardKind(NamedTuple):
    """What a reward needs. The rest of the code asks this, and never for a reward's name."""

    metrics: tuple[str, ...] = ()  # of each validation. Several are scaled and summed
    relative: bool = False  # to the change before it, as in Cai et al.'s Eq. 3
    probes: bool = False  # gradients give every pool a value at each decision


_REWARD_KINDS = {
    "ratio": RewardKind((*REPLY_METRICS,), relative=True),
    "gain": RewardKind((*REPLY_METRICS,)),
    "agreement": RewardKind(probes=True),
}
REWARDS = (*_REWARD_KINDS,)  # beside the metrics


def reward_kind(name: str) -> RewardKind:
    """Any name but those of `REWARDS` is a metric's."""
    return _REWARD_KINDS.get(name, RewardKind((name,)))


def _reward_key(name: Any) -> Any:
    return name.lower() if str(name).lower() in REWARDS else metric_key(name)


def easy_end(attribute: str) -> Literal["low", "high"]:
    """Which scores are easy. A user's function or column is taken to measure difficulty."""
    high = ("relatedness", "continuity", "confidence", "fit", "relevance")
    return "high" if attribute.removeprefix(BUILT_IN) in high else "low"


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
    """`none` (shuffled epochs), `random`, `fixed`, `reinforce`, `ppo`, `bandit`, `rllib`
    (frozen, from `policy_from`), or `package.module:Name`. `auto` is `bandit` where there is an
    amount to find, or else `none`."""
    pools: Literal["attributes", "sources", "likeness", "own"] = "attributes"
    """What the policy chooses among: a curriculum for each attribute, the sources, bands of
    likeness to the own pairs, or those alone. With `data.sources` and no `attributes`, it is
    `sources`, or for a single pass over a selection `likeness`. A single source is cut into
    bands."""
    without: Annotated[tuple[str, ...], Listed] = ()
    """Sources that are never drawn from. They still count in the vocabulary."""
    max_passes: float = Field(4.0, ge=1, le=1e9)
    """How often a run may go through a source or a band, except under `fixed`. A run that needs
    more gets one and a half times an even mixture's."""
    attributes: Annotated[tuple[str, ...], Listed] = Field(PAPER_ATTRIBUTES, min_length=1)
    """A curriculum each: `specificity`, `repetitiveness`, `relatedness`, `continuity`,
    `confidence`, `length`, `fit`, `relevance`, a numeric column of the corpus, or
    `package.module:function`. Where a column has one of those names, write `column.NAME` or
    `builtin.NAME`."""
    curricula: tuple[Curriculum, ...] | None = Field(None, min_length=1)
    """The curricula one by one, in place of `attributes`."""
    begin: float = Field(0.0, ge=0, lt=1)
    """The share of `train.steps` that is trained as under `none`, before the curricula begin."""
    order: Order = "easy_first"
    """`hard_first` is the anti-curriculum; `shuffled` keeps the pace and drops the meaning. A
    single pass takes the best of its pools last; `hard_first` takes it first."""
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
    mixture: Annotated[tuple[Amount, ...] | dict[str, Amount], Listed] | None = None
    """For `fixed`: weights by name, as in `{forum: 3, own: 1}`, where a pool that is not named gets
    none; or a list with a weight for each. By default they are equal."""
    closing: Annotated[int, Field(ge=0, le=1000)] | Literal["auto"] = Field(
        "auto", validate_default=True
    )
    """The last passes, over the own pairs alone, in at most a quarter of `train.steps`. Each is
    validated, for `train.select`. `auto` is 5 where the own pairs would otherwise never be
    drawn, unless a fixed `mixture` says what to draw, and else 0. In a single pass it is the same
    setting as `train.own_epochs`."""
    closing_rate: float = Field(0.1, gt=0, le=10)
    """The learning rate of those passes, as a share of the model's. A single pass ignores it."""
    learning_rate: Rate | None = None
    """The policy's learning rate, in place of its own default."""
    advantage: Literal["rank", "raw"] = "rank"
    """What a policy learns from: a reward's rank among the last ten, or the reward itself, with no
    baseline or scaling, as Cai et al.'s Eq. 4 is printed."""
    entropy_bonus: Amount = 0.01
    """How much `reinforce` and `ppo` value an even mixture."""
    policy_from: str | None = None
    """Start from the policy of this run folder, `policy.pt` or file of `freeze_policy`."""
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

    @field_validator("mixture", mode="before")
    @classmethod
    def _by_name(cls, mixture: Any) -> Any:
        if not isinstance(mixture, Mapping):
            return mixture
        # Flat, since a layer nests its keys at their dots, and a pool's name may have some.
        weights = flatten(mixture)
        for name, weight in weights.items():
            try:
                TypeAdapter(Amount).validate_python(None if isinstance(weight, bool) else weight)
            except ValueError:
                raise ValueError(f"{name} needs a weight of 0 or more, not {weight!r}") from None
        return weights

    @field_validator("closing")
    @classmethod
    def _closing_where_needed(cls, closing: int | str, info: ValidationInfo) -> int | str:
        """`auto` stays only where it depends on the corpus, for `given_sources` to settle."""
        policy, pools = info.data.get("policy"), info.data.get("pools")
        if closing != "auto":
            return closing
        if policy == "none" or pools == "own" or (policy == "fixed" and info.data.get("mixture")):
            return 0
        if pools != "attributes":
            return CLOSING_PASSES
        return "auto" if reward_kind(info.data.get("reward", "")).probes else 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [str(curriculum.name) for curriculum in self.listed()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two curricula are called {repeated[0]}; give one another `name`")
        if any(each.order == "shuffled" and each.threshold is not None for each in self.listed()):
            raise ValueError("a shuffled order has no threshold; give it a cap instead")
        if self.mixture is not None and self.policy == "fixed":
            weights = self.mixture.values() if isinstance(self.mixture, dict) else self.mixture
            if not any(weights):
                raise ValueError("mixture needs a weight above 0")
            if names:
                self.weights(names)
        if (self.frozen or self.policy == "rllib") and self.policy_from is None:
            raise ValueError(f"{'frozen' if self.frozen else 'policy=rllib'} needs policy_from")
        return self

    @property
    def learns(self) -> bool:
        """Or did so once: a frozen policy must be shown the probes and metrics that it knows."""
        return self.policy not in ("none", "random", "fixed")

    @property
    def reward_kind(self) -> RewardKind:
        return reward_kind(self.reward)

    @property
    def round_metrics(self) -> tuple[str, ...]:
        """What each validation has to measure for the policy."""
        return self.reward_kind.metrics if self.learns else ()

    @property
    def keeps_own_out(self) -> bool:
        """As a pool, the own pairs would agree with themselves, win, and be learnt by heart."""
        return self.reward_kind.probes and self.policy != "none"

    @property
    def named_in_mixture(self) -> set[str]:
        by_name = self.policy == "fixed" and isinstance(self.mixture, dict)
        return {*map(str, self.mixture or ())} if by_name else set()

    def weights(self, names: Sequence[str]) -> tuple[float, ...] | None:
        """A fixed `mixture`, as a weight for each of these pools."""
        if self.policy != "fixed" or self.mixture is None:
            return None
        if isinstance(self.mixture, dict):
            for name in self.mixture:
                if name not in names:
                    raise UserError(f"mixture has a weight for {name!r}, but {_only(names)}")
            return tuple(self.mixture.get(name, 0.0) for name in names)
        if len(self.mixture) != len(names):
            raise UserError(f"mixture has {len(self.mixture)} weight(s), but {_only(names)}")
        return self.mixture

    def given_sources(self, has_sources: bool) -> Self:
        """With `closing` a number, once it is known whether the own pairs stand among others."""
        if self.closing != "auto":
            return self
        return self.model_copy(update={"closing": CLOSING_PASSES * has_sources})

    def first_step(self, steps: int) -> int:
        """How many of a run's `steps` batches come before the curricula begin."""
        return 0 if self.policy == "none" else min(round(self.begin * steps), max(steps - 1, 0))

    def listed(self) -> list[Curriculum]:
        """The curricula with the section's values filled in. Only `auto` is left as None."""
        if self.policy == "none" or self.pools != "attributes":
            return []
        given = self.curricula or [Curriculum(attribute=name) for name in self.attributes]
        duration = None if self.duration == "auto" else self.duration
        shared = {"order": self.order, "start": self.start, "cap": self.cap, "duration": duration}
        return [
            Curriculum(
                **{"name": each.attribute.removeprefix(BUILT_IN), **shared}
                | each.model_dump(exclude_none=True)
            )
            for each in given
        ]


def _only(names: Sequence[str]) -> str:
    return f"the pools are: {', '.join(names)}."
