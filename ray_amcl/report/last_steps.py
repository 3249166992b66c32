"""From a verdict to a model: the recipe in words, and commands that run as they are printed."""

import shlex
from pathlib import Path

from ray_amcl.report.formatting import counted
from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.recipe import Recipe
from ray_amcl.verdict.runs import Run

Commands = dict[str, str]  # what each does, to its line


def recipe_of(advice: Advice) -> Recipe | None:
    """Once the sweep has an arm to use."""
    return Recipe.of(advice) if advice.use and not advice.sweep.count("unfinished") else None


def after_sweep(sweep: Path, recipe: Recipe) -> Commands:
    if not recipe.steps:
        return {}
    final, trial = _beside(sweep, "final"), recipe.trial
    what = f"Train “{recipe.arm}” on all your conversations"
    commands = {what: _command("train", sweep, "--out", final), **after_run(final, trial)}
    if trial.added:
        files = ("--out", "add.jsonl", "--own", "mine.jsonl")
        commands["Or write the data for your own trainer"] = _command("export", sweep, *files)
    return commands


def after_run(folder: Path, like: Run) -> Commands:
    """For a run in `folder` that has the model of `like`."""
    commands = {"Talk with the model": _command("chat", folder)}
    if like.is_pretrained:
        whole = ("--as", "model", "--out", _beside(folder, "model"))
        commands["Write it whole, for a server"] = _command("export", folder, *whole)
    return commands


def describe_recipe(recipe: Recipe) -> list[str]:
    """Of a single pass, which any trainer can follow."""
    trial, settings = recipe.trial, recipe.trial.settings
    if not recipe.steps:
        return ["No pass over your conversations improved the model, so keep it as it came."]
    if not trial.is_single_pass:
        return []
    own = f"{recipe.passes} pass{'es' * (recipe.passes > 1)} over your own"
    added = f"One shuffled pass over the {counted(trial.added, 'conversation')} to add, then {own}"
    rank = settings.get("model.lora")
    return [
        f"{added if trial.added else f'{own} conversations alone'}, with loss on the replies only.",
        f"The learning rate is {settings['model.learning_rate']:g}, in batches of "
        f"{settings['train.batch_size']} replies"
        + (f", for adapters of rank {rank}." if rank else "."),
    ]


def trl_command(recipe: Recipe, added: Path, own: Path) -> str:
    settings = recipe.trial.settings
    keys = {
        "model": "model.path",
        "lora": "model.lora",
        "rate": "model.learning_rate",
        "warm-up": "model.warm_up",
        "decay": "model.decay",
        "weight-decay": "model.weight_decay",
        "batch-size": "train.batch_size",
        "average": "train.average",
    }
    options = [f"--{name}={settings[key]}" for name, key in keys.items() if settings.get(key)]
    words = [_typed(added), _typed(own), *options, f"--passes={recipe.passes}", "--out=tuned"]
    return shlex.join(["python", "examples/trl_recipe.py", *words])


def _beside(folder: Path, ending: str) -> Path:
    return (whole := folder.resolve()).with_name(f"{whole.name}-{ending}")


def _command(*words: str | Path) -> str:
    return shlex.join(["ray-amcl", *(_typed(w) if isinstance(w, Path) else w for w in words)])


def _typed(path: Path) -> str:
    """From the working folder, and such that it is taken neither for a preset nor an option."""
    whole, here = path.resolve(), Path.cwd()
    if not whole.is_relative_to(here):
        return str(whole)
    near = whole.relative_to(here)
    is_plain = str(near)[0].isalnum() and (len(near.parts) > 1 or near.suffix)
    return str(near) if is_plain else f"./{near}"
