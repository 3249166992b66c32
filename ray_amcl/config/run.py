"""The settings of one run."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

from ray_amcl.config.curriculum import REWARDS, CurriculumConfig
from ray_amcl.config.data import DataConfig
from ray_amcl.config.metrics import METRICS, REPLY_METRICS, ROUND_METRICS, metric_key, metric_named
from ray_amcl.config.models.base import ModelSettings
from ray_amcl.config.section import Amount, Count, Listed, Name, Section, Seed
from ray_amcl.config.selection import REACH, SelectionConfig
from ray_amcl.errors import did_you_mean
from ray_amcl.plugins import is_import_path
from ray_amcl.urls import all_without_secrets

MetricKey = Annotated[str, BeforeValidator(metric_key)]


def _device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name.lower()):
        raise ValueError(f"expected auto, cpu, cuda or cuda:N, but was given {name!r}")
    return name.lower()


class TrainConfig(Section):
    steps: int = Field(2400, ge=1, le=10**9)
    """Batches in the run."""
    epochs: float | None = Field(None, gt=0, le=10_000)
    """In place of `steps`: as many batches as go through all the training pairs this often."""
    own_epochs: int | None = Field(None, ge=1, le=1000)
    """In place of both: one pass over as much of `data.sources` as the policy takes, and then a
    closing stage of up to this many over the own pairs, at the model's own rate."""
    amount: Amount | None = None
    """With `selection`: train on this many times what it keeps, or times 50 conversations if it
    keeps fewer. Without a number, a policy finds the amount under `own_epochs`."""
    by_conversation: bool = False
    """Shuffle whole conversations, and not pairs. A pretrained model then reads each one once for
    all its replies in a batch, if `data.history` does not cut it."""
    batch_size: int = Field(64, ge=1, le=65_536)
    """Pairs in a batch, however it is split."""
    accumulate: int = Field(1, ge=1, le=65_536)
    """Each worker takes its part of a batch in this many micro-batches, to save memory."""
    workers: int = Field(1, ge=1, le=64)
    """Processes on one machine that share each batch. With GPUs, each needs its own."""
    validate_every: Count = 60
    """Γ, the batches in a round."""
    validation_pairs: Count = 500
    """The size of the fixed subset that each round validates on."""
    evaluation_pairs: Count | None = None
    """A cap on the validation and test pairs that are scored at the end; by default all."""
    device: Annotated[str, AfterValidator(_device)] = "auto"
    """`cpu`, `cuda`, `cuda:N`, or `auto` for a GPU where there is one."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """`auto` is bf16 where the hardware has it."""
    threads: int | None = Field(None, ge=1, le=1024)
    """torch's threads in each worker; by default by the model's size, or the trial's CPUs."""
    metrics: Annotated[tuple[Name, ...], Listed] = ()
    """More metrics for every round and the final scores, by name or as
    `package.module:function` of (context, reply, reference)."""
    round_metrics: Literal["all", "needed"] = "all"
    """`needed` measures only the loss and what `metrics`, `select` and the reward name, so that a
    round may not have to decode."""
    select: MetricKey | None = None
    """Keep the weights that were best on this validation metric. By default it is `auto`:
    `reconstruction` for a WAE, and else `loss`. `null` keeps the last weights."""
    average: Count | None = None
    """Validate and keep a running average of the weights over about this many steps. It shows in
    mid-run what stopping there would give."""
    patience: Count | None = None
    """Stop after this many rounds without a better `select`, or if that is `null` a lower loss.
    Where there is a closing stage, only its rounds count."""
    checkpoint_every: Count = 5
    """Rounds between checkpoints."""
    keep_optimiser: bool = False
    """Have a finished trial of a sweep keep its optimiser's state and `best.pt`, as a run does."""

    @model_validator(mode="after")
    def _metrics_have_names_of_their_own(self) -> Self:
        taken = {*METRICS, *REWARDS, "context", "reply", "reference"}
        for path in dict.fromkeys(self.metrics):
            if not is_import_path(path) and path not in METRICS:
                raise ValueError(f"metrics: unknown metric {path!r}. {did_you_mean(path, METRICS)}")
            if is_import_path(path) and metric_key(path).lower() in taken:
                raise ValueError(f"metrics: the name of {path} is taken; give it another")
            taken.add(metric_key(path).lower())
        return self

    @model_validator(mode="after")
    def _batch_can_be_split(self) -> Self:
        if self.micro_batches > self.batch_size:
            raise ValueError(f"workers × accumulate is {self.micro_batches}, more than batch_size")
        if self.workers > 1 and ":" in self.device:
            raise ValueError(f"workers cannot share {self.device}; choose by CUDA_VISIBLE_DEVICES")
        return self

    @property
    def micro_batches(self) -> int:
        """Of a batch."""
        return self.workers * self.accumulate

    def batches_of(self, pairs: int) -> int:
        return math.ceil(pairs / self.batch_size)

    def steps_over(self, pairs: int) -> int:
        """The batches in a run that has this many training pairs, and no `own_epochs`."""
        return math.ceil(self.epochs * pairs / self.batch_size) if self.epochs else self.steps

    @property
    def own_metrics(self) -> dict[str, str]:
        """Each one's name, to the import path of its function."""
        return {metric_key(path): path for path in self.metrics if is_import_path(path)}


class DecodingConfig(Section):
    method: Literal["greedy", "beam", "top_p"] = "greedy"
    """How the next word is chosen."""
    beams: int = Field(5, ge=1, le=64)
    """For `beam`."""
    top_p: float = Field(0.9, gt=0, le=1)
    """For `top_p`: sample from the likeliest words that together have this probability."""
    max_words: int = Field(30, ge=1, le=4096)
    """The longest reply, in the model's tokens."""
    samples: int | None = Field(None, ge=1, le=100)
    """Replies a context in the final scores; by default 10 for a latent model, or else 1. More
    than one adds the sampled metrics."""
    examples: int | None = Field(None, ge=0)
    """At the end, reply to only this many pairs of each split, and score the loss alone."""


class RunConfig(Section):
    format: Literal[1] = 1
    """The version of these keys."""
    seed: Seed = 0
    """Fixes the run: weights, batches, policy, sampling."""
    data: DataConfig = Field(default_factory=DataConfig)
    selection: SelectionConfig | None = None
    model: SerializeAsAny[ModelSettings]
    curriculum: CurriculumConfig = Field(default_factory=CurriculumConfig)
    train: TrainConfig = Field(default_factory=TrainConfig)
    decoding: DecodingConfig = Field(default_factory=DecodingConfig)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.selection and not self.data.sources:
            raise ValueError("selection needs data.sources: the heap to choose from")
        if self.train.amount is not None and not self.selection:
            raise ValueError("train.amount needs a selection, such as selection.method=likeness")
        if (self.curriculum.decide_every or 0) > self.train.validate_every:
            raise ValueError("curriculum.decide_every cannot exceed train.validate_every")
        if self.curriculum.reward not in REWARDS:
            self.require_metric("curriculum.reward", self.curriculum.reward, REWARDS)
        for key, names in {"metrics": self.train.metrics, "select": [self.train.select]}.items():
            for name in filter(None, names):
                self.require_metric(f"train.{key}", metric_key(name))
        return self

    def require_metric(self, key: str, name: str, others: tuple[str, ...] = ()) -> None:
        """Raise a `ValueError` unless this run can measure it."""
        if name not in (known := (*others, *METRICS, *self.train.own_metrics)):
            hint = f"{did_you_mean(name, known)} One of your own must be in train.metrics."
            raise ValueError(f"{key}: unknown metric {name!r}. {hint}")
        if "samples" in metric_named(name).needs and self.samples == 1:
            raise ValueError(f"{key}: the metric {name} needs decoding.samples above 1.")
        if self.decoding.examples is not None and "loss" not in metric_named(name).needs:
            raise ValueError(f"{key}: the metric {name} needs decoding.examples=null.")
        if name == "relevance" and name not in self.extra_metrics:
            raise ValueError(f"{key}: add relevance to train.metrics, or no run measures it.")
        if name == "reconstruction" and not self.model.latent:
            raise ValueError(f"{key}: only a model with a latent variable has a {name}.")

    @property
    def finds_amount(self) -> bool:
        """Whether the policy says how much of the sources to take, by stopping where it likes."""
        selection, curriculum = self.selection or SelectionConfig(), self.curriculum
        is_open = self.train.amount is None and not (selection.records or selection.tokens)
        has_pools = curriculum.policy != "none" and curriculum.pools in ("sources", "likeness")
        return bool(self.train.own_epochs) and is_open and has_pools

    @property
    def shortlist(self) -> float | None:
        """The amount of its selection that the run holds: by default, what is above the cut."""
        return REACH if self.selection and self.finds_amount else self.train.amount

    @property
    def extra_metrics(self) -> dict[str, str]:
        """Those that are computed only on request: `relevance`, and the user's by import path."""
        asked = "relevance" in (*self.train.metrics, self.train.select, self.curriculum.reward)
        return ({"relevance": "relevance"} if asked else {}) | self.train.own_metrics

    @property
    def round_metrics(self) -> list[str]:
        """What each validation has to measure."""
        train = self.train
        names = [*(ROUND_METRICS if train.round_metrics == "all" else ["loss"]), train.select]
        names += self.curriculum.round_metrics
        return list(dict.fromkeys(filter(None, [*names, *map(metric_key, train.metrics)])))

    @property
    def observed_metrics(self) -> list[str]:
        """Of the 13 in a policy's observation. The others are 0 there."""
        return [name for name in REPLY_METRICS if name in self.round_metrics]

    @property
    def samples(self) -> int:
        return self.decoding.samples or (10 if self.model.latent else 1)

    def plain(self) -> dict[str, Any]:
        """Every key, as YAML or JSON holds it."""
        return self.model_dump(mode="json")

    def storable(self) -> dict[str, Any]:
        """Likewise, but without the login or the signature of any URL of data."""
        plain = self.plain()
        return plain | {"data": all_without_secrets(plain["data"])}
