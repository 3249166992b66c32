import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rank_bm25 import BM25Okapi

from ray_amcl.api.local import score_here
from ray_amcl.errors import UserError
from ray_amcl.metrics.scorer import Scorer
from ray_amcl.preparation.pilot import duration_of, pilot_config
from ray_amcl.preparation.preparation import Preparation, prepare
from ray_amcl.training.trainer import Trainer
from tests.stand_in import StandInModel
from tests.tiny import STAND_IN, WORDS, tiny_config


def counting(preparation, jobs):
    work = preparation.work
    preparation.work = lambda job, *arguments, **local: (
        jobs.append(job) or work(job, *arguments, **local)
    )
    return preparation


def test_duration_is_where_the_loss_first_comes_within_a_tenth_of_its_end():
    assert duration_of({10: 5.0, 20: 3.31, 30: 3.29, 40: 3.4, 50: 3.0}) == 30


def test_confidence_is_minus_the_loss_under_a_trained_seq2seq(corpus_file):
    config = tiny_config(corpus_file, "train.precision=fp32")
    confidence = Preparation().scores(config, ["confidence"])["confidence"]
    pilot = pilot_config(config, config.model)
    trainer = Trainer(pilot, prepare(pilot))
    trainer.reset(pilot.seed)
    trainer.train(np.ones(1), 12)
    alone = [
        -trainer.model.fit(trainer.model.training_pairs(np.array([i])), None).per_token().item()
        for i in range(9)
    ]
    assert confidence[:9] == pytest.approx(alone, abs=1e-5)
    assert (prepare(config).difficulty["confidence"] == -confidence).all()  # high is easy


def test_shared_work_is_done_once(corpus_file, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AMCL_CACHE", str(tmp_path))
    jobs, arms = (
        [],
        [
            "seed=1",
            "curriculum.policy=random",
            "curriculum.order=hard_first",
            "curriculum.reward=gain",
        ],
    )
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda arm: counting(Preparation(), jobs).prepare(tiny_config(corpus_file, arm)),
                arms,
            )
        )
    assert len(jobs) == 1
    counting(Preparation(), jobs).prepare(tiny_config(corpus_file, "data.seed=1"))
    assert len(jobs) == 2


def test_exemplars_are_found_once_for_the_largest_k(corpus_file, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AMCL_CACHE", str(tmp_path))
    jobs, wae = [], ["model.name=exemplar_wae", "curriculum.policy=none"]
    preparation = counting(Preparation(most_exemplars=3), jobs)
    found = [
        preparation.prepare(tiny_config(corpus_file, *wae, f"model.exemplars={k}")).exemplars
        for k in (1, 3)
    ]
    assert jobs == ["finding exemplars"]
    assert (found[0] == found[1][:, :1]).all()


@pytest.mark.parametrize(
    "arm", [["curriculum.policy=none"], ["curriculum.order=shuffled", "curriculum.start=1"]]
)
def test_no_pilot_is_trained_for_nothing(corpus_file, arm):
    jobs = []
    counting(Preparation(), jobs).prepare(tiny_config(corpus_file, "train.steps=13", *arm))
    assert jobs == []


def test_an_attribute_that_no_pair_has_is_dropped(tmp_path, caplog):
    path = tmp_path / "pairs.jsonl"
    path.write_text(
        "".join(
            json.dumps({"context": f"{a} ?", "response": f"{b} {a}"}) + "\n"
            for a in WORDS
            for b in WORDS[:3]
        )
    )
    settings = [
        "curriculum.policy=fixed",
        "curriculum.attributes=continuity,length",
        "curriculum.mixture=1,3",
    ]
    curriculum = Preparation().check(tiny_config(path, *settings))
    assert ([each.name for each in curriculum.listed()], curriculum.mixture) == (["length"], (3,))
    assert "has a continuity" in caplog.text
    with pytest.raises(UserError, match="continuity to sort by"):
        prepare(tiny_config(path, "curriculum.attributes=continuity"))


def test_a_scoring_has_a_line_a_pair_with_null_where_undefined(corpus_file, tmp_path):
    folder = score_here(
        tiny_config(
            corpus_file, "curriculum.policy=none", "curriculum.attributes=length,continuity"
        ),
        tmp_path,
    )
    lines = [json.loads(line) for line in folder.scores_file.read_text().splitlines()]
    audit = folder.analysis()["audit"]
    assert [line["length"] for line in lines] == [len(line["response"].split()) for line in lines]
    assert sum(line["continuity"] is None for line in lines) == audit["dialogues"]["train"]
    with pytest.raises(UserError, match=r"data\.history"):
        score_here(tiny_config(corpus_file, "data.history=1"), tmp_path)


def test_a_pilot_is_trained_again_for_any_setting_that_it_is_given(corpus_file):
    def pilots(*keys):
        jobs = []
        counting(Preparation(), jobs).prepare(tiny_config(corpus_file, "train.steps=7", *keys))
        return len(jobs)

    assert [pilots(), pilots("train.threads=2"), pilots("train.device=cpu")] == [1, 1, 1]
    assert pilots("train.select=bleu", "decoding.method=beam", "train.checkpoint_every=1") == 0


@pytest.mark.parametrize("name", ["length", "relevance", "confidence"])
def test_a_name_of_both_a_column_and_a_built_in_is_refused_and_either_can_be_chosen(tmp_path, name):
    rows = [{"context": a, "response": f"{a} {b}", name: 70} for a in WORDS for b in WORDS[:3]]
    (path := tmp_path / "pairs.json").write_text(json.dumps(rows))
    with pytest.raises(UserError, match=rf"write builtin\.{name} for .* or column\.{name} for"):
        prepare(tiny_config(path, f"curriculum.attributes={name}"))
    both = [f"column.{name}", "builtin.length", "builtin.confidence"]
    prepared = prepare(tiny_config(path, f"curriculum.attributes={','.join(both)}"))
    column, length, confidence = (prepared.difficulty[each] for each in both)
    assert (set(column), set(length)) == ({70}, {2}) and confidence.min() > 0  # a loss
    assert [each.name for each in prepared.curriculum.listed()][1:] == ["length", "confidence"]


class ShownTools(StandInModel):
    @classmethod
    def shows_tools(cls, settings):
        return True


def test_the_corpus_is_the_one_that_the_runs_model_can_read(write):
    def talk(n):
        call = {"type": "function", "function": {"name": "look", "arguments": {"n": n}}}
        said = [("user", f"Hi {n}"), ("assistant", f"Hello {n}"), ("user", f"Find {n}")]
        said += [("assistant", ""), ("tool", f"Shelf {n}"), ("assistant", f"It is on shelf {n}")]
        messages = [{"role": role, "content": text} for role, text in said]
        messages[3]["tool_calls"] = [call]
        return {"messages": messages}

    path, preparation = write("tools.jsonl", [*map(talk, range(30))]), Preparation()
    for model, learnt in {f"{__name__}:ShownTools": True, STAND_IN["model.name"]: False}.items():
        train = preparation.prepare(
            tiny_config(path, f"model.name={model}", base=STAND_IN)
        ).corpus.train
        assert any("shelf" in train.response_text(pair) for pair in range(len(train))) == learnt


@pytest.mark.parametrize(("select", "measure"), [("auto", "reconstruction"), ("loss", "loss")])
def test_a_waes_duration_comes_from_the_measure_that_selects(
    corpus_file, monkeypatch, select, measure
):
    curves = []
    monkeypatch.setattr("ray_amcl.preparation.pilot.duration_of", lambda c: curves.append(c) or 3)
    keys = ["model.name=dialogwae", f"train.select={select}", "curriculum.attributes=length"]
    config = tiny_config(corpus_file, *keys)
    prepare(config)
    pilot = pilot_config(config, config.model)
    trainer = Trainer(pilot, prepare(pilot))
    trainer.reset(pilot.seed)
    trainer.train(np.ones(1), 12)
    assert (config.train.select, curves[0][12]) == (measure, trainer.validate().metrics[measure])


def test_retrieved_replies_are_rank_bm25s_best_and_stand_beside_sampled_metrics(corpus_file):
    prepared = prepare(tiny_config(corpus_file, "curriculum.policy=none", "decoding.samples=3"))
    corpus = prepared.corpus
    okapi = BM25Okapi(corpus.decode(corpus.train.last_turn_words))
    responses = corpus.decode(corpus.train.response_words)
    best = [
        [responses[i] for i in np.argsort(-okapi.get_scores(query), kind="stable")[:3]]
        for query in corpus.decode(corpus.test.last_turn_words)
    ]
    expected = Scorer(corpus, prepared.vectors).score_pairs(best, corpus.test)
    assert prepared.references["retrieved"]["test"] == expected


def test_near_copies_are_counted_and_can_be_left_out(corpus_file):
    def share(*keys):
        config = tiny_config(
            corpus_file, "model.name=exemplar_wae", "curriculum.policy=none", *keys
        )
        return prepare(config).inputs(config)["near_copies"]

    assert share("model.near_copies=true") > share() == 0
