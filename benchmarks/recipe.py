"""Does a sweep's recipe give the same model in `train SWEEP` and in TRL as in the sweep?

Both train on the split of the trial that stands for the arm, and are scored on its test pairs.
"""

import argparse
import shlex
from pathlib import Path

from examples import trl_recipe
from ray_amcl import Trainer, prepare
from ray_amcl.api.export import export_choice
from ray_amcl.api.final import final_layers
from ray_amcl.api.local import train_here
from ray_amcl.config.loading import build_config
from ray_amcl.report.last_steps import trl_command
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.recipe import Recipe
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.sweeps import Sweep


def loss_of(model: Path, trial: Run) -> float:
    """By the code that scored the trial."""
    changes = {"model": {"path": str(model), "revision": None}, "train.amount": 0}
    config = build_config([trial.folder.settings(), changes])
    trainer = Trainer(config, prepare(config))
    trainer.reset(0)
    return trainer.evaluate("test")[0]["loss"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, help="a finished `sweep select`, without adapters")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    recipe = Recipe.of(Advice(Sweep(SweepFolder(given.sweep))))
    trial, added, own = recipe.trial, given.out / "add.jsonl", given.out / "mine.jsonl"
    export_choice(trial.folder.path, added, own=own)
    print(f"Before tuning: {trial.untrained('test')['loss']:.4f}")
    print(f"The trial: {trial.scores('test')['loss']:.4f}")
    for seed in range(given.seeds):
        same_split = {"seed": seed, "data.held_out": trial.settings["data.held_out"]}
        config = build_config([*final_layers(given.sweep, {}), same_split])
        ours = Run(train_here(config, given.out / f"ours-{seed}")).scores("test")["loss"]
        tuned, words = given.out / f"trl-{seed}", shlex.split(trl_command(recipe, added, own))
        trl_recipe.main([*words[2:], f"--seed={seed}", f"--out={tuned}"])
        print(f"Seed {seed}: train SWEEP {ours:.4f}, TRL {loss_of(tuned, trial):.4f}", flush=True)


if __name__ == "__main__":
    main()
