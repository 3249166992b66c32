"""What a run or a sweep chose, read again from the user's files, for training any model."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ray_amcl.api.finished import reopen_corpus, reopened_config
from ray_amcl.config.data import OWN
from ray_amcl.config.layers import flatten, nest
from ray_amcl.config.loading import Overrides, as_layer
from ray_amcl.config.run import RunConfig
from ray_amcl.corpus.chosen import by_source, training_conversations
from ray_amcl.corpus.leaks import held_out_of
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.corpus.splitting import TRAIN
from ray_amcl.errors import UserError
from ray_amcl.export.export import Export, Fit, Offer
from ray_amcl.export.forms import Form, LeftOut
from ray_amcl.export.shares import take_in_proportion
from ray_amcl.reading.chat import ChatMessage
from ray_amcl.reading.places import Place, Placed, conversations_in
from ray_amcl.reading.sources import source_configs
from ray_amcl.seeds import generator
from ray_amcl.store.checkpoints import read_pairs
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.advice import Worth, group_to_use, worth_in_sweep, worth_of_pools
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.sweeps import Sweep

ALL = ""  # the one pool of a run that mixed none


@dataclass
class Exported:
    export: Export
    notes: list[str] = field(default_factory=list)


def export_choice(
    folder: Path,
    out: Path,
    overrides: Overrides = (),
    *,
    form: Form = "messages",
    count: int | None = None,
    by_pair: bool = False,
    own: Path | None = None,
) -> Exported:
    """Write `count` conversations, or `by_pair` that many replies after all their earlier turns."""
    runs, dropped, notes = _runs_to_export(folder)
    changes = flatten(nest(as_layer(overrides)))
    model = {key: changes.pop(f"model.{key}", None) for key in ("path", "revision")}
    config = reopened_config(runs[0].folder, changes)
    if config.model.trained and not model["path"]:
        model = {"path": str(runs[0].folder.model)}
    export = Export(out, form, own, _fit_to(**model) if model["path"] else None)
    choice = Choice(runs, dropped, config)

    prepared = load_prepared(config.data)
    held_out, mine = held_out_of(prepared), training_conversations(prepared, config.data)
    if choice.has_sources:
        for placed in export.without_leaks(mine, held_out, export.own):
            export.add_own(placed)
    elif own:
        raise UserError("--own needs data.sources: without, all that is exported is your own.")
    if own and (held := len(np.unique(prepared.conversations[prepared.splits > TRAIN]))):
        notes.append(f"{held:,} of your own conversations are held out, and not in {own}.")

    offers: dict[str, list[tuple[float, Offer]]] = defaultdict(list)
    candidates = choice.others() if choice.has_sources else mine
    for placed in export.without_leaks(candidates, held_out, export.chosen):
        pairs = choice.pairs[placed.place]
        for some in [[pair] for pair in pairs] if by_pair else [pairs]:
            reply = choice.reply_in(placed, some[0]) if by_pair else None
            if (pool := choice.pool_of(placed.place, some)) is None:
                export.chosen.left_out["conversations that the run did not choose from"] += 1
            elif offer := export.offer(placed, reply):
                offers[pool].append((choice.favour_of(some), offer))

    ranked = {pool: choice.ranked(each, all_of_them=bool(count)) for pool, each in offers.items()}
    take_in_proportion(ranked, choice.shares, export.take, count)
    export.write()
    if count and (written := export.chosen.written.total()) < count:
        notes.append(f"{count:,} were asked for, and these {written:,} are all that there are.")
    return Exported(export, [*notes, *choice.notes()])


class Choice:
    """What the seeds of one setting made of the training pairs."""

    def __init__(self, runs: list[Run], dropped: list[str], config: RunConfig) -> None:
        corpus, chosen = reopen_corpus(runs[0].folder, config)
        self._config, self._corpus = config, corpus
        self._chosen = None if chosen is None else by_source(chosen)
        self.has_sources = config.data.sources is not None
        self._is_shuffled = config.curriculum.policy == "none"
        self._favour = np.mean([read_pairs(run.folder.path)["favour"] for run in runs], 0)
        self._worth = worth_of_pools(runs)
        self._dropped = dropped
        self.shares = {name: each.share for name, each in self._worth.items()} or {ALL: 1.0}
        self._bands = _bands(self._worth, self._favour) if self._mixed_bands else {}

        train = corpus.train
        self.pairs: dict[Place, list[int]] = defaultdict(list)  # of each conversation
        for name, pairs in (corpus.sources or {OWN: np.arange(len(train))}).items():
            files, numbers = train.file[pairs].tolist(), train.place[pairs, 0].tolist()
            for pair, file, number in zip(pairs.tolist(), files, numbers, strict=True):
                self.pairs[Place(name, corpus.files[file], number)].append(pair)

    @property
    def _mixed_bands(self) -> bool:
        return not self._worth.keys() <= self._corpus.sources.keys()

    def others(self) -> Iterator[Placed]:
        """The conversations of the sources that it drew from, the most favoured source first."""
        configs, sources = source_configs(self._config.data), self._corpus.sources
        for name in dict.fromkeys([*self._worth, *sources]):
            is_source = name in sources and name != OWN and name not in self._dropped
            if is_source and (self._favour[sources[name]] >= 0).any():
                if self._chosen is None:
                    files = load_prepared(configs[name], hold_out=False).files
                    yield from conversations_in(name, configs[name], files)
                else:
                    yield from self._chosen[name]

    def reply_in(self, placed: Placed, pair: int) -> int:
        return len(placed.conversation.messages) - 1 - int(self._corpus.train.place[pair, 1])

    def pool_of(self, place: Place, pairs: list[int]) -> str | None:
        """A conversation that gave the model no pair, as one with tools may, goes by its source."""
        if place.source in self._worth:
            return place.source
        if self._is_shuffled:
            return ALL
        if not (favours := sorted(each for each in self._favour[pairs].tolist() if each >= 0)):
            return None
        band = self._bands.get(favours[len(favours) // 2]) if self._worth else ALL
        return None if band in self._dropped else band

    def favour_of(self, pairs: list[int]) -> float:
        """Within a pool of a mixture, or under shuffling, none is preferred."""
        is_even = self._worth or self._is_shuffled
        return 0.0 if is_even else float(self._favour[pairs].clip(0).mean())

    def ranked(self, offers: list[tuple[float, Offer]], all_of_them: bool) -> list[Offer]:
        """The most favoured first; by default, those that were drawn at least as often as most."""
        favours = np.array([favour for favour, _ in offers])
        order = generator(self._config.seed, "export").permutation(len(offers))
        order = order[np.argsort(-favours[order], kind="stable")]
        least = -np.inf if all_of_them else favours.mean() - 1e-9
        return [offers[each][1] for each in order if favours[each] >= least]

    def notes(self) -> Iterator[str]:
        if self._is_shuffled and self._chosen is None:
            yield "The run shuffled its data, so this is a random sample and no choice."
        if self._dropped:
            yield f"Nothing is from {', '.join(self._dropped)}, which the report says to drop."
        if self.has_sources and (self._worth.keys() == {OWN} or not self._corpus.sources):
            yield "The run trained on your own conversations alone, so there is nothing to add."


def _runs_to_export(path: Path) -> tuple[list[Run], list[str], list[str]]:
    """Those of one setting, the pools that the report says to drop, and notes for the user."""
    if SweepFolder(path).manifest_file.exists():
        group = group_to_use(sweep := Sweep(SweepFolder(path)))
        runs, notes = list(group.finished.values()), [f"The verdict says to use {group.name}."]
        advised = worth_in_sweep(sweep)
    else:
        RunFolder(path).settings()  # refuses a folder that is no run
        runs, notes, advised = [Run(RunFolder(path))], [], {}
    for run in runs:
        run.folder.require_whole("pairs.pt")
        if run.state != "finished":
            raise UserError(f"{path} has not finished. Repeat its command first.")
    dropped = [
        name for name, each in (worth_of_pools(runs) | advised).items() if each.advice == "drop"
    ]
    return runs, dropped, notes


def _fit_to(path: str, revision: str | None = None) -> Fit:
    from ray_amcl.models.pretrained.template import Unfit, open_template

    template = open_template(str(Path(path).expanduser()), revision)

    def fit(messages: list[ChatMessage], tools: list[Any] | None) -> list[ChatMessage]:
        try:
            return template.fit(messages, tools)
        except Unfit as error:
            raise LeftOut(str(error)) from error

    return fit


def _bands(worth: dict[str, Worth], favour: np.ndarray) -> dict[float, str]:
    """A pair's favour is its band's mean draws, so the two come in the same order."""
    names = sorted(worth, key=lambda name: -worth[name].drawn / worth[name].pairs)
    return dict(zip(np.unique(favour[favour >= 0])[::-1].tolist(), names, strict=False))
