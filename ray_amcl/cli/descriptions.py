"""A corpus's audit, a set of scores and a sweep's plan, as tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ray_amcl.cli.output import say, show_rows, show_table
from ray_amcl.cluster.sharing import describe_work, shares_among
from ray_amcl.config.run import RunConfig, TrainConfig
from ray_amcl.config.sweep import SweepPlan, Trial
from ray_amcl.report.cells import Cell, Number
from ray_amcl.report.corpus_tables import quoted, sources_table
from ray_amcl.store.sweep_folder import SweepFolder


def show_audit(audit: Mapping[str, Any]) -> None:
    rows: list[list[Cell]] = []
    for split, pairs in audit["pairs"].items():
        overlap = audit["overlap"].get(split)
        counts = [audit["dialogues"][split], pairs, audit["used_pairs"][split]]
        rows.append(
            [split, *counts, f"{overlap['pairs']:,} ({overlap['share']:.1%})" if overlap else ""]
        )
    remark = f"{audit['distinct_training_pairs']:,} distinct training pairs; "
    remark += f"{audit['training_words']:,} training words."
    show_rows(
        f"Format: {audit['format']}",
        ["split", "dialogues", "pairs", "used", "also in training"],
        rows,
        remark,
    )
    for reason, count in audit["dropped"].items():
        first = audit["first_dropped"].get(reason)
        say(f"Dropped {count:,}: {reason}" + (f" (first: {first})." if first else "."))
    if audit["columns"]:
        say(f"Numeric columns, usable as attributes: {', '.join(audit['columns'])}.")
    if unused := audit.get("unused"):
        say(f"Not used: {', '.join(unused)}.")
    for line in audit["notes"]:
        say(line)
    if sources := audit.get("sources"):
        show_table(sources_table(audit))
        for name, each in list(sources.items())[1:]:
            dropped = [f"Dropped {count:,}: {why}." for why, count in each["dropped"].items()]
            unused = [f"Not used: {', '.join(each['unused'])}."] if each["unused"] else []
            for line in (*dropped, *unused, *each["notes"]):
                say(f"{name}: {line}")
    for example in audit.get("examples", ()):
        say(f"\nA pair from {example['file']}, at {example['record']}:")
        for turn in (*example["context"], {"role": "response", "content": example["response"]}):
            say(f"{turn['role']:>11}  {quoted(' '.join(turn['content'].split()), 200)}")


def show_metrics(metrics: Mapping[str, float]) -> None:
    show_rows(
        "Scores",
        ["metric", "value"],
        [[name, Number(value, ".4f")] for name, value in metrics.items()],
    )


def show_check(found: Sequence[dict[str, Any]]) -> None:
    columns = ["model", "loss", "CPU's", "gradient error", "agrees", "resumes exactly"]
    rows: list[list[Cell]] = [
        [
            each["model"],
            *(Number(each[key], ".3f") for key in ("loss", "cpu_loss")),
            Number(each["gradient_error"], ".2%"),
            *("yes" if each[key] else "no" for key in ("agrees", "resumes_exactly")),
            *(Number(each[key], ",.0f") for key in ("tokens_per_s", "cpu_tokens_per_s")),
        ]
        for each in found
    ]
    where = f"{found[0].get('gpu', found[0]['device'])} in {found[0]['precision']}"
    show_rows(f"{where}, against the CPU in fp32", [*columns, "tokens/s", "CPU's"], rows)


def show_trials(
    sweep: SweepPlan, trials: Sequence[Trial], folder: SweepFolder | None, is_local: bool
) -> None:
    rows: list[list[Cell]] = [
        [
            trial.name,
            trial.config.model.name,
            trial.config.curriculum.policy,
            _length(trial.config.train),
            ", ".join(
                [
                    *_shared_work(trial.config),
                    *(f"{key}={value}" for key, value in trial.sampled.items()),
                ]
            ),
            folder.run(trial.name).state
            if folder and folder.run(trial.name).path.exists()
            else "new",
        ]
        for trial in trials
    ]
    show_rows(
        f"{len(trials):,} trials", ["trial", "model", "policy", "steps", "needs", "state"], rows
    )
    wanted = [each for each in trials if not folder or folder.run(each.name).state != "finished"]
    say(describe_work(wanted, shares_among(trials, sweep, folder)))
    resources, search = sweep.config.resources, sweep.config.search
    gpu = "a GPU if the cluster has any" if resources.gpu == "auto" else f"{resources.gpu:g} GPU"
    say(f"Each trial holds {resources.cpu:g} CPU and {gpu}. What trials need alike is done once.")
    if configs := [each.config for each in wanted if each.config.model.name == "pretrained"]:
        from ray_amcl.cluster.room import Machine, describe_needs, require_room

        machine = Machine.for_trials(configs, resources, is_local)
        say(describe_needs(configs, machine))
        require_room(configs, machine, folder.path if folder else Path())
    if search and search.samples > search.at_once:
        say(f"This is the first wave. The search goes on to {search.samples} settings an arm.")
    if search and search.method == "walk":
        from ray_amcl.cluster.cost import describe_cost
        from ray_amcl.preparation.preparation import Preparation

        say(f"This is the first wave. {describe_cost(sweep, Preparation(), is_local)}")


def _length(train: TrainConfig) -> Cell:
    if train.own_epochs:
        return f"{train.own_epochs} own epochs"
    return f"{train.epochs:g} epochs" if train.epochs else train.steps


def _shared_work(config: RunConfig) -> list[str]:
    curricula = config.curriculum.listed()
    needs = {
        "confidence model": any(
            each.attribute == "confidence" and each.order != "shuffled" for each in curricula
        ),
        "T": any(each.needs_duration for each in curricula),
        "exemplars": config.model.exemplars_needed() > 0,
    }
    return [name for name, needed in needs.items() if needed]
