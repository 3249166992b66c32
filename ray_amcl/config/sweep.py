"""The settings of a sweep, and the trials that they come to."""

import json
import logging
import math
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ray_amcl.config.layers import Layer, flatten, locate, nest, parse_yaml, read_layer
from ray_amcl.config.loading import Overrides, Source, as_layer, build_config, run_layers
from ray_amcl.config.run import MetricKey, RunConfig
from ray_amcl.config.search import Asha, Named, Search
from ray_amcl.config.section import Amount, Listed, Rate, Section, Seed
from ray_amcl.config.unused import unused_keys, warn_of_unused
from ray_amcl.config.validation import keys_of, validate
from ray_amcl.errors import UserError, did_you_mean
from ray_amcl.urls import all_without_secrets

MAX_TRIALS = 10_000

log = logging.getLogger(__name__)


class ResourcesConfig(Section):
    cpu: Rate = 1
    """CPUs for each trial."""
    gpu: Amount | Literal["auto"] = "auto"
    """GPUs for each trial; 0.25 puts four trials on one. `auto` is 1 if torch can use one."""

    @model_validator(mode="after")
    def _whole_above_one(self) -> Self:
        if any(amount != "auto" and amount > 1 and amount % 1 for amount in (self.cpu, self.gpu)):
            raise ValueError("above 1, Ray takes whole numbers only")
        return self


class SweepConfig(Section):
    base: str | dict[str, Any] = "demo"
    """The run that the arms change: a preset, a file or a mapping."""
    arms: dict[str, dict[str, Any] | None] = Field({"base": {}}, min_length=1)
    """A name to its overrides, nested or as dotted keys."""
    leave_out: bool = False
    """Add an arm `without_NAME` for each of `data.sources`: the baseline, less that source."""
    grid: dict[str, Annotated[list[Any], Listed, Field(min_length=1)]] = Field({})
    """A run's key to its values, crossed with the arms."""
    seeds: Annotated[tuple[Seed, ...], Listed] = Field((0, 1, 2), min_length=1)
    """Every arm runs on each."""
    rotate: bool = False
    """Set `data.seed` to each trial's seed, so that each holds out other conversations, unless the
    files name their splits."""
    max_seeds: int | None = Field(None, ge=3, le=100)
    """Add seeds one by one until every arm is better or worse than the baseline, or there are this
    many. The verdict allows for the repeated looks."""
    share: bool = True
    """Train once what several trials have in common: an opening, or the whole run."""
    baseline: str | None = None
    """The arm that the others are compared with; by default the first."""
    metric: MetricKey = "loss"
    """What the verdict is about, and what a search optimises."""
    split: Literal["test", "validation"] = "test"
    """Whose scores the tables and the verdict show. Use `validation` while exploring."""
    note: str = ""
    """What a reader of the report should know first."""
    published: dict[str, dict[MetricKey, float]] = Field({})
    """A name to a paper's figures, as fractions, to show beside the sweep's own."""
    resources: ResourcesConfig = Field(default_factory=ResourcesConfig)
    search: Search | None = None
    asha: Asha | None = None
    scheduler: Named | None = None
    """A Tune `TrialScheduler` in place of `asha`: `module:Name`, or a `name` with its arguments."""
    callbacks: Annotated[list[Named], Listed] = Field([])
    """Tune callbacks, such as its loggers, each named as `scheduler` is. They are never stored."""

    @property
    def stopped_by(self) -> str | None:
        """The key that stops settings early, if one does."""
        return "asha" if self.asha else "scheduler" if self.scheduler else None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.baseline is not None and self.baseline not in self.arms:
            hint = did_you_mean(self.baseline, self.arms)
            raise ValueError(f"baseline: there is no arm {self.baseline!r}. {hint}")
        if self.metric == "reconstruction":
            raise ValueError("metric: a reconstruction has seen the answer, so it judges no arm")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: one stands twice")
        for key, values in self.grid.items():
            if len({json.dumps(value, default=str) for value in values}) < len(values):
                raise ValueError(f"grid: a value of {key} stands twice")
        if self.asha and self.scheduler:
            raise ValueError("scheduler: it takes the place of asha, so set asha=null")
        stops = self.stopped_by
        if self.max_seeds and (self.search or stops or self.max_seeds < len(self.seeds)):
            raise ValueError(
                "max_seeds: it needs at least as many as `seeds`, and no search, asha or scheduler"
            )
        if stops and not (self.search or self.grid):
            raise ValueError(f"{stops}: it compares an arm's settings, so needs a search or a grid")
        if stops and self.search and self.search.one_seed:
            raise ValueError(f"{stops}: it could stop the seeds that follow search.one_seed")
        sizes = [len(self.arms), self.max_seeds or len(self.seeds), *map(len, self.grid.values())]
        trials = math.prod(sizes) * (self.search.samples if self.search else 1)
        if trials > MAX_TRIALS:
            raise ValueError(f"this sweep has {trials:,} trials, and the limit is {MAX_TRIALS:,}")
        return self

    def scheduling(self) -> Layer:
        """The dotted keys that say how many trials run and how, and not what a trial is."""
        keys = {"seeds", "rotate", "max_seeds", "share", "resources", "search", "asha", "scheduler"}
        fixed = {"search": {"method", "space"}}
        return flatten(self.model_dump(mode="json", include=keys, exclude=fixed))


@dataclass(frozen=True)
class Trial:
    name: str  # its folder
    setting: str  # what it shares with the trials that differ from it in the seed alone
    arm: str
    cell: Layer  # its values of the grid's keys
    sampled: Layer  # its values of the search's keys
    config: RunConfig

    @property
    def basis(self) -> tuple[str, int]:
        """Equal for the trials that train on the same prepared data."""
        return self.setting, self.config.data.seed


@dataclass(frozen=True)
class SweepPlan:
    config: SweepConfig
    base: list[Layer]
    overrides: Layer  # from the command line, for every trial

    @property
    def baseline(self) -> str:
        return self.config.baseline or next(iter(self.config.arms))

    def leaving_out(self, sources: list[str]) -> "SweepPlan":
        arms = dict(self.config.arms)
        for name in sources:
            arms[f"without_{name}"] = (arms[self.baseline] or {}) | {"curriculum.without": [name]}
        return replace(self, config=self.config.model_copy(update={"arms": arms}))

    def with_another_seed(self) -> "SweepPlan":
        seeds = self.config.seeds
        more = (*seeds, min(set(range(len(seeds) + 1)) - set(seeds)))
        return replace(self, config=self.config.model_copy(update={"seeds": more}))

    def groups(self) -> list[tuple[str, Layer]]:
        """Each arm in each cell of the grid."""
        grid = self.config.grid
        cells = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        return list(product(self.config.arms, cells))

    def trials(
        self, arm: str, cell: Layer, sampled: Layer | None = None, number: int = 0
    ) -> list[Trial]:
        """One setting on every seed. `number` tells a search's settings apart."""
        try:
            config = build_config(self.layers(arm, cell | (sampled or {})))
            if config.data.held_out == 0:
                raise UserError("data.held_out=0 leaves a sweep nothing to compare its arms on.")
            config.require_metric("metric", metric := self.config.metric)
            if (stops := self.config.stopped_by) and metric not in config.round_metrics:
                raise UserError(f"{stops}: no round measures {metric}. Add it to train.metrics.")
        except ValueError as error:
            raise UserError(f"{error} (In the arm {arm}.)") from error
        if (varied := cell | (sampled or {})) != all_without_secrets(varied):
            raise UserError("A grid's values name its trials, so give a signed URL in an arm.")
        setting = self.setting(arm, cell, number if sampled else None)
        return [
            Trial(
                f"{setting}-seed{seed}",
                *(setting, arm, cell, sampled or {}),
                self.on_seed(config, seed),
            )
            for seed in self.config.seeds
        ]

    def setting(self, arm: str, cell: Layer, number: int | None) -> str:
        parts = [arm, *(f"{key.rpartition('.')[2]}={value}" for key, value in cell.items())]
        return _folder_name("-".join(parts)) + ("" if number is None else f"-try{number}")

    def on_seed(self, config: RunConfig, seed: int) -> RunConfig:
        data = config.data.model_copy(update={"seed": seed}) if self.config.rotate else config.data
        return config.model_copy(update={"seed": seed, "data": data})

    @property
    def searched_seeds(self) -> tuple[int, ...]:
        search, seeds = self.config.search, self.config.seeds
        return seeds[:1] if search and search.one_seed else seeds

    def warn_of_unused_keys(self, trials: list[Trial]) -> None:
        """Those of an arm that none of its trials reads, and those that no trial at all reads."""
        for arm in [*self.config.arms, None]:
            among = [each for each in trials if each.arm == arm or not arm]
            layers = self.layers(among[0].arm, among[0].cell | among[0].sampled)
            own = [layers[-3]] if arm else [*self.base, *layers[-2:]]
            keys = set.intersection(*(unused_keys(each.config.curriculum, own) for each in among))
            warn_of_unused(keys, among[0].config.curriculum, layers)

    def layers(self, arm: str, varied: Layer) -> list[Layer]:
        return [*self.base, self.config.arms[arm] or {}, varied, self.overrides]


def _folder_name(label: str) -> str:
    """Safe on any file system. A label that had to change keeps a hash of what it was."""
    safe = re.sub(r"[^a-z0-9_.=-]+", "_", label.lower()).strip("._-")[:100]
    return safe if safe == label else f"{safe}_{zlib.crc32(label.encode()):08x}"


def load_sweep(source: Source = "demo", overrides: Overrides = ()) -> SweepPlan:
    """An override of a sweep's key replaces the file's; one of a run's applies to every trial."""
    path = None if isinstance(source, Mapping) else locate("sweep", source)
    values = read_layer(path) if path else dict(source)  # type: ignore[arg-type]
    given, for_runs = as_layer(overrides), {}
    if misplaced := sorted({key.partition(".")[0] for key in values} & set(RunConfig.model_fields)):
        raise UserError(
            f"{misplaced[0]} is a run's key. In a sweep, it goes under `base` or an arm."
        )
    for key, value in given.items():
        if key.partition(".")[0] in RunConfig.model_fields:
            for_runs[key] = value
        else:
            # A grid's values end up in results, so they are typed here and not by their key.
            is_bare_list = key.startswith("grid.") and isinstance(value, str)
            if key.startswith(("scheduler.", "search.method.")) and isinstance(value, str):
                value = parse_yaml(value, key)  # a named class's argument has no type of ours
            _assign(values, key, parse_yaml(f"[{value}]", key) if is_bare_list else value)
    _dot_keys(values, "grid")
    config = validate(SweepConfig, values, others=(*keys_of(RunConfig),))
    _check_who_sets_what(config, flatten(nest(for_runs)))
    beside = path.parent if path and "base" not in given else Path()
    return SweepPlan(config, run_layers(config.base, beside), for_runs)


def _assign(values: Layer, key: str, value: Any) -> None:
    # Below these, the rest of the key is a run's dotted key.
    depth = {"grid": 1, "base": 1, "arms": 2, "search": 2}.get(key.partition(".")[0], 1)
    *parents, last = key.split(".", depth)
    for parent in parents:
        was = values.get(parent)
        inner = dict(was) if isinstance(was, dict) else {}
        if isinstance(was, str):
            inner = {"base" if parent == "base" else "name": was}
        values[parent] = values = inner
    values[last] = value


def _dot_keys(values: Layer, key: str) -> None:
    if isinstance(values.get(key), dict):
        values[key] = flatten(values[key])


def _check_who_sets_what(config: SweepConfig, overrides: Layer) -> None:
    varied = [*config.grid, *(config.search.space if config.search else ())]
    in_arms = {key for arm in config.arms.values() for key in flatten(arm or {})}
    if "seed" in {*overrides, *varied, *in_arms}:
        raise UserError("seed: a sweep sets it for each trial. Did you mean seeds?")
    if config.rotate and "data.seed" in {*overrides, *varied, *in_arms}:
        raise UserError("data.seed: this sweep sets it for each trial. Set seeds, or rotate=false.")
    for key in varied:
        if key in overrides or varied.count(key) > 1:
            raise UserError(f"{key} is set twice, and the sweep's grid or search is to vary it.")
    walked = config.search.space if config.search and config.search.method == "walk" else ()
    for key in sorted(in_arms & {*overrides, *varied} - {*walked}):
        log.warning("%s replaces the value that an arm gives it.", key)
