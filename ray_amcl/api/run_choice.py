"""What a finished run made of its training pairs, as a choice among conversations."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ray_amcl.api.finished import reopen_corpus
from ray_amcl.config.data import OWN
from ray_amcl.config.run import RunConfig
from ray_amcl.corpus.chosen import by_source
from ray_amcl.corpus.loading import load_prepared
from ray_amcl.export.export import Offer
from ray_amcl.export.shares import take_best_first, take_in_proportion
from ray_amcl.reading.places import Place, Placed, conversations_in
from ray_amcl.reading.sources import source_configs
from ray_amcl.seeds import generator
from ray_amcl.store.checkpoints import read_pairs
from ray_amcl.training.draws import taken_of_selection
from ray_amcl.verdict.runs import Run
from ray_amcl.verdict.worth import Worth, worth_of_pools

ALL = ""  # the one pool of a run that mixed none
NOTHING_TO_ADD = "The run trained on your own conversations alone, so there is nothing to add."


class Choice:
    """What the seeds of one setting made of the training pairs."""

    def __init__(self, runs: list[Run], dropped: list[str], config: RunConfig) -> None:
        corpus, chosen = reopen_corpus(runs[0].folder, config)
        self._config, self._corpus = config, corpus
        self._chosen = None if chosen is None else by_source(chosen)
        self.has_sources = config.data.sources is not None
        self._is_shuffled = config.curriculum.policy == "none"
        counts = [read_pairs(run.folder.path) for run in runs]
        self._favour = np.mean([each["favour"] for each in counts], 0)
        self._worth = worth_of_pools(runs)
        self._dropped = dropped
        self._bands: dict[float, Counter[str]] = {}
        if self._mixed_bands and "pool" in counts[0]:  # a pair's favour need only name its band
            self._favour, pools = counts[0]["pool"], enumerate(runs[0].inputs["pools"].items())
            self._bands = {at: Counter({name: each["pairs"]}) for at, (name, each) in pools}
        elif self._mixed_bands:
            self._bands = _bands(self._worth, self._favour)
        self._has_opinion = any(run.probed_rounds for run in runs) and bool(self._worth)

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
        messages, train = placed.conversation.messages, self._corpus.train
        at = len(messages) - 1 - int(train.place[pair, 1])
        if not self._config.data.old_rules:
            return at
        # Today's rules may count the messages otherwise: the nearest that says it is meant.
        says = [bool(m.text) and train.response_text(pair).endswith(m.text) for m in messages]
        return min(range(len(messages)), key=lambda each: (not says[each], abs(each - at)))

    def pool_of(self, place: Place, pairs: list[int]) -> str | None:
        """A conversation that gave the model no pair, as one with tools may, goes by its source."""
        if place.source in self._worth:
            return place.source
        if self._is_shuffled:
            return ALL
        if not (favours := sorted(each for each in self._favour[pairs].tolist() if each >= 0)):
            return None
        if not self._worth:
            return ALL
        bands = self._bands.get(favours[len(favours) // 2], ())
        return None if set(bands) <= set(self._dropped) else " ".join(bands)

    def favour_of(self, pairs: list[int]) -> float:
        """Within a pool of a mixture, or under shuffling, none is preferred."""
        is_even = self._worth or self._is_shuffled
        return 0.0 if is_even else float(self._favour[pairs].clip(0).mean())

    def take(
        self,
        offers: Mapping[str, list[tuple[float, Offer]]],
        take: Callable[[Offer], bool],
        count: int | None,
    ) -> None:
        """By what the policy asked for. Its draws would mislead: at the limit on passes, a good
        pool's share went to worse ones."""
        ranked = {pool: self._ranked(each, bool(count)) for pool, each in offers.items()}
        # The pairs of each source or band in each pool. Bands that tie are one pool.
        members = {name: Counter({name: each.pairs}) for name, each in self._worth.items()}
        if self._bands:
            members = defaultdict(Counter)
            for bands in self._bands.values():
                members[" ".join(bands)] += bands
        shares = {
            pool: sum(self._worth[name].favour * pairs for name, pairs in each.items())
            for pool, each in members.items()
        }
        if count and self._has_opinion:
            best_first = sorted(ranked, key=lambda pool: -shares[pool] / members[pool].total())
            take_best_first([ranked[pool] for pool in best_first], take, count)
        else:
            take_in_proportion(ranked, shares or {ALL: 1.0}, take, count)

    def _ranked(self, offers: list[tuple[float, Offer]], all_of_them: bool) -> list[Offer]:
        """The most favoured first; by default, those that were drawn at least as often as most."""
        favours = np.array([favour for favour, _ in offers])
        order = generator(self._config.seed, "export").permutation(len(offers))
        order = order[np.argsort(-favours[order], kind="stable")]
        least = -np.inf if all_of_them else favours.mean() - 1e-9
        return [offers[each][1] for each in order if favours[each] >= least]

    def notes(self) -> Iterator[str]:
        if self._is_shuffled and self._chosen is None:
            yield "The run shuffled its data, so this is a random sample and no choice."
        kept = [bands for bands in self._bands.values() if not set(bands) <= set(self._dropped)]
        tied = [name for name in self._dropped if any(name in bands for bands in kept)]
        if dropped := [name for name in self._dropped if name not in tied]:
            yield f"Nothing is from {', '.join(dropped)}, which the report says to drop."
        if tied:
            yield (
                f"The report says to drop {', '.join(tied)}, but that is not left out: it was "
                "drawn as often as a band to keep, and the run's files cannot tell them apart."
            )
        if self.has_sources and (self._worth.keys() == {OWN} or not self._corpus.sources):
            yield NOTHING_TO_ADD


class SinglePass(Choice):
    """What the first seed took of the sources: of a selection, in its order of rank."""

    def __init__(self, runs: list[Run], dropped: list[str], config: RunConfig) -> None:
        super().__init__(runs[:1], dropped, config)
        self._seen = read_pairs(runs[0].folder.path)["seen"]
        self._taken = taken_of_selection(self._seen, self._corpus)
        self._favour = np.where(self._seen > 0, 0.0, -1.0)

    def others(self) -> Iterator[Placed]:
        if self._chosen is None:
            return super().others()
        left = {name: iter(each) for name, each in self._chosen.items()}
        in_order = [next(left[source]) for source, *_ in self._corpus.audit["chosen"]]
        return (in_order[rank - 1] for rank in self._taken)

    def pool_of(self, place: Place, pairs: list[int]) -> str | None:
        return None if pairs and not self._seen[pairs].any() else ALL

    def _ranked(self, offers: list[tuple[float, Offer]], all_of_them: bool) -> list[Offer]:
        if self._chosen is None:
            return super()._ranked(offers, all_of_them)
        return [offer for _, offer in offers]

    def notes(self) -> Iterator[str]:
        if len(self._taken) or (self._chosen is None and next(self.others(), None)):
            return super().notes()
        return iter([NOTHING_TO_ADD])


def choice_of(runs: list[Run], dropped: list[str], config: RunConfig) -> Choice:
    is_single = config.train.own_epochs and config.data.sources
    return (SinglePass if is_single else Choice)(runs, dropped, config)


def _bands(worth: dict[str, Worth], favour: np.ndarray) -> dict[float, Counter[str]]:
    """For each value of `favour` [pairs], how many pairs of each band have it.

    Before format 4, a run stored no pair's band. A pair's favour is its band's mean draws, so the
    two come in the same order. Bands that tie, as at the limit on passes, cannot be told apart.
    """
    names = sorted(worth, key=lambda name: -worth[name].drawn / worth[name].pairs)
    in_order = (name for name in names for _ in range(worth[name].pairs))
    bands: dict[float, Counter[str]] = defaultdict(Counter)
    for value, name in zip(np.sort(favour[favour >= 0])[::-1].tolist(), in_order, strict=False):
        bands[value][name] += 1
    return dict(bands)
