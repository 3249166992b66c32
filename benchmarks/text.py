"""The work on words: metrics, retrieval, and preparing a corpus."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import bm25s
import numpy as np
from rank_bm25 import BM25Okapi

from benchmarks.timing import Figures, alternate, in_new_process, peak_gb, seconds
from ray_amcl.config.curriculum import TEXT_ATTRIBUTES
from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.corpus import load_corpus
from ray_amcl.difficulty.attributes import score_attribute
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.words.exemplars import find_exemplars, search_terms
from ray_amcl.words.vectors import load_vectors
from tests.plain.metrics import PlainScorer

EXEMPLARS = 4
SAMPLED_QUERIES = 100  # `get_scores` would take hours over all of them


def metrics(path: Path) -> Figures:
    """Random training responses as replies to every validation pair."""
    config = DataConfig(path=str(path), drop_overlap=False)
    corpus = load_corpus(config)
    vectors, pairs = load_vectors(corpus, config), corpus.validation
    chosen = np.random.default_rng(0).choice(len(corpus.train), len(pairs))
    sides = (corpus.train.take(chosen).response_words, pairs.response_words, pairs.last_turn_words)
    texts = [corpus.decode(each) for each in sides]
    ours, plain = Scorer(corpus, vectors), PlainScorer(corpus, vectors)
    times = alternate({"ours": lambda: ours.score(*texts), "plain": lambda: plain.score(*texts)}, 3)
    return {
        "metrics_replies": len(pairs),
        "metrics_seconds": times["ours"],
        "metrics_speedup": times["plain"] / times["ours"],
    }


def bm25(path: Path) -> Figures:
    corpus = load_corpus(DataConfig(path=str(path)))
    ours = seconds(lambda: find_exemplars(corpus, EXEMPLARS))
    memory = peak_gb()

    documents = corpus.decode(search_terms(corpus))
    okapi, rng = BM25Okapi(documents), np.random.default_rng(0)
    sample = [documents[i] for i in rng.choice(len(documents), SAMPLED_QUERIES)]
    plain = seconds(lambda: [okapi.get_scores(query) for query in sample])

    def through_bm25s() -> None:
        index = bm25s.BM25(method="robertson", backend="numpy")
        index.index(documents, show_progress=False)
        index.retrieve([each for each in documents if each], k=EXEMPLARS, show_progress=False)

    return {
        "bm25_seconds": ours,
        "bm25_memory_gb": memory,
        "bm25_speedup": plain / SAMPLED_QUERIES * len(documents) / ours,
        "bm25_speedup_over_bm25s": seconds(through_bm25s) / ours,
    }


def prepare(path: Path) -> Figures:
    """The training file, and ten of it with a word added to each turn to tell them apart."""
    text = next(path.rglob("dialogues_train.txt")).read_text(encoding="utf-8")
    costs = {}
    for times in (1, 10):
        with TemporaryDirectory() as scratch:
            file = Path(scratch) / "train.txt"
            copies = (text.replace("__eou__", f" copy{n} __eou__") for n in range(times))
            file.write_text("".join(copies), encoding="utf-8")
            costs[times] = in_new_process(_prepare_once, file)
    growth = {name: costs[10][name] / costs[1][name] for name in costs[1]}
    return {
        "prepare_seconds": costs[1]["time"],
        "prepare_time_growth_10x": growth["time"],
        "prepare_memory_growth_10x": growth["memory"],
        "prepare_growth_10x": max(growth.values()),
    }


def _prepare_once(file: Path) -> Figures:
    os.environ["RAY_AMCL_CACHE"] = str(file.with_name("cache"))

    def work() -> None:
        config = DataConfig(path=str(file))
        corpus = load_corpus(config)
        vectors = load_vectors(corpus, config)
        for name in TEXT_ATTRIBUTES:
            score_attribute(name, corpus, vectors)

    imports = peak_gb()
    return {"time": seconds(work), "memory": peak_gb() - imports}
