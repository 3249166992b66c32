"""A run as the trainable of a user's own `Tuner`."""

from collections.abc import Mapping
from contextlib import chdir
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ray import tune

from ray_amcl.cache import Arrays
from ray_amcl.cluster.nodes import ON_HEAD, require_seen_by_head
from ray_amcl.cluster.resources import Resources, resources_for
from ray_amcl.cluster.shipping import ObjectStore
from ray_amcl.cluster.trial import LOCK_WAIT, Reports, RunTrial
from ray_amcl.config.layers import Layer
from ray_amcl.config.loading import (
    Overrides,
    Source,
    as_layer,
    build_config,
    require_files,
    run_layers,
)
from ray_amcl.config.sweep import ResourcesConfig
from ray_amcl.config.validation import validate
from ray_amcl.errors import UserError
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.run import TrainingLoop


def trainable(
    config: Source = "demo",
    changes: Overrides = (),
    *,
    out: str | Path,
    resources: Mapping[str, Any] | None = None,
) -> type[tune.Trainable]:
    """For a `Tuner` whose `param_space` has a run's dotted keys. Each trial trains on an actor with
    these `resources`, reports every round, and leaves a run folder in `out`."""
    layers = [*run_layers(config), as_layer(changes)]
    require_files([build_config(layers)])
    asked = validate(ResourcesConfig, resources or {}, "resources.")
    runs = _Runs(layers, Path.cwd(), Path(out).absolute(), asked)
    runs.out.mkdir(parents=True, exist_ok=True)
    return tune.with_resources(tune.with_parameters(Curriculum, runs=runs), lambda _: runs.bundles)


@dataclass
class _Runs:
    """What a Tuner's trials have in common."""

    layers: list[Layer]
    working_folder: Path  # the program's. Tune gives each trial another
    out: Path
    resources: ResourcesConfig

    @cached_property
    def bundles(self) -> tune.PlacementGroupFactory:
        """Tune asks once Ray is running."""
        require_seen_by_head(self.out)
        resources = resources_for(self.resources, [build_config(self.layers)])
        return tune.PlacementGroupFactory([ON_HEAD, resources.bundle])


class Curriculum(RunTrial):
    """Unlike a sweep's trial it prepares its own data, since no one knew its settings before."""

    _run: TrainingLoop | None = None  # while it has rounds left

    def setup(self, config: dict[str, Any], runs: _Runs) -> None:
        head, *rest = self.trial_resources.bundles
        if head != ON_HEAD or len(rest) != 1:
            raise UserError("Give `resources` to trainable(), and not to tune.with_resources().")
        self._runs, self._resources = runs, Resources(rest[0]["CPU"], rest[0].get("GPU", 0))
        self._preparation = Preparation()
        self._preparation.work = self._work

    def play(self) -> Reports:
        with chdir(self._runs.working_folder):
            config = build_config([*self._runs.layers, self.config])
        folder, preparation = RunFolder(self._runs.out / self.trial_id), self._preparation
        with folder.lock(LOCK_WAIT):
            folder.refuse_other_config(config)
            config = preparation.as_begun(config, folder)
            folder.refuse_other_data(preparation.fingerprints(config))
            folder.reopen()
            folder.enrol(config)
            with self.recording_failure(folder):
                prepared = preparation.prepare(self._resources.fitted(config))
                trainer = self.trainer_for(config, prepared, self._resources)
                run = TrainingLoop(config, prepared.inputs(config), folder, trainer, is_trial=True)
                try:
                    for report in self.reports_of(run):
                        self._run = None if report.get("done") else run
                        yield report
                finally:
                    self._run = None

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """Tune asks for one, and waits for it, as it stops or pauses a trial. So the run ends here
        with a model and scores, and a further step opens it again."""
        if self._run:
            self._run.finish_early()
            self.leave_run()
        Path(checkpoint_dir, "trial").write_text(self.trial_id)

    def load_checkpoint(self, checkpoint: str) -> None:
        if Path(checkpoint, "trial").read_text() != self.trial_id:
            raise UserError("A run keeps one config, so a trial cannot go on from another's state.")

    def _work(self, *job: Any, **local: Any) -> Arrays:
        self.dismiss_trainer()  # the last trial's holds the resources that the job needs
        return ObjectStore(self._resources).work(*job)
