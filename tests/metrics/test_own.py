"""Metrics as objects, and one of the user's own."""

import json
import random
from statistics import fmean

import pytest

from ray_amcl import Trainer, UserError, check_metric, prepare
from ray_amcl.api.checks import ConformanceError
from ray_amcl.api.finished import evaluate_run
from ray_amcl.api.local import train_here
from ray_amcl.config.metrics import METRICS
from ray_amcl.report.writing import write_report
from ray_amcl.store.sweep_folder import Entry, Manifest, SweepFolder
from ray_amcl.words.tokeniser import tokenise
from tests.stand_in import StandInModel
from tests.tiny import STAND_IN, tiny_config

OWN = f"train.metrics={__name__}:letters"


def letters(context, reply, reference):
    return len(reply) + 0.01 * len(reference) + 0.001 * len(context)


def raises(context, reply, reference):
    raise KeyError("oh")


def silent(context, reply, reference):
    return None


def wordy(context, reply, reference):
    return "3"


def moody(context, reply, reference):
    return random.random()


def bleu(context, reply, reference):
    return 0


def test_it_is_scored_selects_and_rewards(corpus_file, tmp_path):
    keys = ["train.select=letters", f"curriculum.reward={__name__}:letters"]
    run = train_here(tiny_config(corpus_file, OWN, *keys), tmp_path)
    result, curve = run.read("result"), [line["metrics"]["letters"] for line in run.rounds()]
    lines = run.generations("test")
    by_hand = fmean(letters(each["context"], each["reply"], each["response"]) for each in lines)
    assert result["test"]["letters"] == evaluate_run(tmp_path)["letters"] == pytest.approx(by_hand)
    assert result["selected_step"] == 3 * (1 + curve.index(max(curve)))
    assert run.rounds()[2]["reward"] == curve[2] - curve[1]
    assert "Letters" in write_report(tmp_path).tables[0].columns


SAID = "```py\n  x=USA.get( 1 )\n```"


class Speaker(StandInModel):
    asked = 0

    def reply_text(self, pairs, decoding, noise):
        Speaker.asked += len(pairs)
        return [SAID] * len(pairs)

    def reply(self, pairs, decoding, noise):
        return [*map(tokenise, self.reply_text(pairs, decoding, noise))]


def verbatim(context, reply, reference):
    return (reply == SAID) + 2 * (reply == reference)


def test_a_models_own_text_is_generated_once_and_is_what_is_scored_and_stored(corpus_file):
    keys = [f"model.name={__name__}:Speaker", f"train.metrics={__name__}:verbatim"]
    config = tiny_config(corpus_file, *keys, base=STAND_IN)
    (trainer := Trainer(config, prepared := prepare(config))).reset(0)
    Speaker.asked = 0
    metrics, lines = trainer.evaluate("test")
    assert [line["reply"] for line in lines] == [SAID] * Speaker.asked
    assert (metrics["verbatim"], metrics["length"]) == (1, 15)
    assert prepared.references["true"]["test"]["verbatim"] == 2


def test_it_decides_a_verdict_and_so_does_loss_under_other_vectors(corpus_file, tmp_path):
    (vectors := tmp_path / "vectors.txt").write_text("cat 1 2\ndog 2 1\n")
    (folder := SweepFolder(tmp_path / "sweep")).path.mkdir()
    arms = {"learnt": "seed=0", "file": f"data.vectors={vectors}", "fewer": "model.vocabulary=9"}
    for arm, key in arms.items():
        train_here(tiny_config(corpus_file, OWN, "curriculum.policy=none", key), folder.path / arm)
    compared = {}
    for metric in ("letters", "loss", "coherence"):
        folder.write(Manifest("learnt", metric, "test", [Entry(a, a, a, 0) for a in arms]))
        write_report(folder.path)
        compared[metric] = list(json.loads((folder.path / "verdict.json").read_text())["arms"])
    assert compared == {"letters": ["file", "fewer"], "loss": ["file"], "coherence": ["fewer"]}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("raises", r":raises raised KeyError on the reply '\w"),
        ("silent", r":silent gave no number for the reply '\w"),
        ("wordy", r":wordy returned '3' for the reply '\w"),
        ("bleu", "name of .* is taken"),
        ("absent", "Cannot load the metric"),
    ],
)
def test_a_faulty_one_stops_the_run(corpus_file, tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        train_here(tiny_config(corpus_file, f"train.metrics={__name__}:{name}"), tmp_path)


@pytest.mark.parametrize(
    ("keys", "measured"),
    [
        (["curriculum.policy=none"], []),
        (["curriculum.reward=loss"], []),
        (["curriculum.reward=gain"], ["dist_2"]),
        (
            ["curriculum.policy=none", "train.select=bleu_f1", "decoding.samples=2"],
            ["dist_2", "bleu_f1"],
        ),
    ],
)
def test_a_round_decodes_only_for_what_needs_replies(corpus_file, keys, measured):
    config = tiny_config(corpus_file, "train.round_metrics=needed", *keys)
    trainer = Trainer(config, prepare(config))
    trainer.reset(0)
    if not measured:
        trainer.model.reply = None
    metrics = trainer.validate().metrics
    assert [name for name in ("loss", "dist_2", "bleu_f1") if name in metrics] == [
        "loss",
        *measured,
    ]


@pytest.mark.parametrize(
    "name", [name for name, each in METRICS.items() if not {"loss", "models"} & {*each.needs}]
)
def test_every_metric_of_replies_passes_its_check(name):
    check_metric(name)


def test_the_check_finds_faults(monkeypatch):
    check_metric(letters)
    with pytest.raises(ConformanceError, match="for the same replies"):
        check_metric(moody)
    monkeypatch.setitem(METRICS, "greedy", METRICS["bleu"].__class__("greedy", bounds=(-1, 1)))
    with pytest.raises(ConformanceError, match="for the same replies"):
        check_metric("greedy")  # now without saying that it needs the vectors
