"""One pass over a selection and then the own conversations, a conversation at a time."""

from itertools import groupby

import numpy as np
import pytest

from ray_amcl.api.finished import evaluate_run
from ray_amcl.api.local import train_here
from ray_amcl.corpus import chosen
from ray_amcl.errors import UserError
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.training.trainer import Trainer
from tests.pretrained.networks import write_network
from tests.tiny import tiny_config, write_corpus

PASSES = ["curriculum.policy=none", "train.own_epochs=2", "train.by_conversation=true"]


@pytest.fixture
def selecting(corpus_file, tmp_path):
    keys = [f"data.sources={write_corpus(tmp_path / 'heap.txt', 90, 1)}", "selection.method=random"]
    return lambda amount: tiny_config(corpus_file, *PASSES, *keys, f"train.amount={amount}")


def test_the_choice_comes_once_and_then_the_own_pairs_as_they_would_alone(selecting, monkeypatch):
    calls, choose = [], chosen.choose
    monkeypatch.setattr(chosen, "choose", lambda *given: calls.append(1) or choose(*given))
    preparation, drawn, places = Preparation(), {}, {}
    for amount in (0, 0.5, 1):
        trainer = Trainer(config := selecting(amount), prepared := preparation.prepare(config))
        trainer.reset(0)
        timeline, places[amount] = trainer.timeline(), prepared.corpus.audit["chosen"]
        batches = [trainer.sampler.draw(np.ones(1)) for _ in range(timeline.steps)]
        drawn[amount] = np.split(np.ravel(batches), [timeline.end * 8])
    assert len(calls) == 1
    assert (places[0], places[0.5], len(places[1])) == ([], places[1][:25], 50)

    (first, then), corpus = drawn[1], prepared.corpus
    own, heap = corpus.sources["own"], corpus.sources["heap"]
    assert sorted(first[: len(heap)]) == heap.tolist() and len(first) < len(heap) + 8
    assert sorted(then[: 2 * len(own)]) == own.repeat(2).tolist()
    assert (len(drawn[0][0]), drawn[0][1].tolist()) == (0, then.tolist())
    visits = [name for name, _ in groupby(corpus.train.dialogue[then[: len(own)]])]
    assert len(visits) == len(set(visits)) and visits != sorted(visits)


@pytest.mark.parametrize(("rate", "kept"), [(0.01, "trained"), (3, "untrained")])
def test_the_untrained_weights_compete(corpus_file, tmp_path, rate, kept):
    keys = [f"model.path={write_network(tmp_path / 'net', 'llama')}", "decoding.max_words=2"]
    keys += [f"model.learning_rate={rate}", "train.evaluation_pairs=8", "train.batch_size=64"]
    config = tiny_config(corpus_file, *PASSES, *keys, base="pretrained")
    result = train_here(config, tmp_path / "run").read("result")
    is_untrained = result["test"]["loss"] == pytest.approx(result["untrained"]["loss"])
    assert is_untrained == (result["selected_step"] == 0) == (kept == "untrained")


def test_with_a_few_examples_the_loss_is_the_same_and_only_they_have_replies(corpus_file, tmp_path):
    whole, brief = (
        train_here(tiny_config(corpus_file, *PASSES, f"decoding.examples={n}"), tmp_path / str(n))
        for n in ("null", 3)
    )
    assert brief.read("result")["test"] == {"loss": whole.read("result")["test"]["loss"]}
    lines = [[*run.generations("test")] for run in (whole, brief)]
    assert [each["nats"] for each in lines[0]] == [each["nats"] for each in lines[1]]
    places = [at for at, each in enumerate(lines[1]) if "reply" in each]
    assert places == [len(lines[0]) * third // 3 for third in range(3)]
    assert [e["reply"] for e in brief.replies("test")] == [lines[0][at]["reply"] for at in places]
    assert evaluate_run(brief.path) == whole.read("result")["test"]
    with pytest.raises(UserError, match=r"needs decoding\.examples=null"):
        tiny_config(corpus_file, "decoding.examples=3", "train.select=bleu")
