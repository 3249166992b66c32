"""A source is judged on all of each reply, also where the model reads only the start."""

import numpy as np
import pytest
import torch

from ray_amcl import Trainer, prepare
from ray_amcl.api.local import train_here
from ray_amcl.corpus.pairs import Turns
from ray_amcl.models.word.encoding import SPECIALS, START, Encoding
from ray_amcl.ragged import Ragged
from ray_amcl.report.writing import write_report
from tests.mixing.conftest import write
from tests.tiny import tiny_config

PARTS = ["tank", "filter", "gasket", "gauge", "pump", "valve", "hose", "belt"]
VERBS = ["drain", "test", "clean", "check", "replace", "tighten"]
SPAM = ["BUY", "CHEAP", "PILLS", "NOW"] * 20


def advice(rng, part):
    """120 words."""
    return " ".join(f"Then {verb} the {part} with care." for verb in rng.choice(VERBS, 20)).split()


SPOILT = {
    "spam": lambda words, rng: words[:45] + SPAM,
    "gibberish": lambda words, rng: words[:45] + [f"x{n}" for n in rng.integers(500, size=70)],
    "another_reply": lambda words, rng: words[:36] + advice(rng, rng.choice(PARTS)),
    "spam_within": lambda words, rng: words[:60] + SPAM[:40] + words[60:84],
    "spam_at_the_end": lambda words, rng: words + SPAM[:32],
}


def heap(folder, sources, own=lambda words, rng: words):
    rng = np.random.default_rng(0)

    def records(first, count, change=lambda words, rng: words):
        parts = enumerate(rng.choice(PARTS, count), first)
        return [
            {
                "prompt": f"How do I service {part} {n}?",
                "completion": " ".join(change(advice(rng, part), rng)),
            }
            for n, part in parts
        ]

    write(folder / "own.jsonl", records(0, 60, own))
    write(folder / "other/good.jsonl", records(100, 100))
    birds = [
        {"prompt": f"Name bird {n}.", "completion": f"Bird {n} is a wren."} for n in range(500)
    ]
    write(folder / "other/birds.jsonl", birds)
    for name, count in sources.items():
        write(folder / f"other/{name}.jsonl", records(200, count, SPOILT[name]))
    keys = ["model.embedding=16", "model.hidden=24", "train.batch_size=8", "decoding.max_words=4"]
    keys += [f"data.sources={folder}/other", "train.steps=60", "train.validate_every=6"]
    return tiny_config(folder / "own.jsonl", *keys, base="mix")


def test_a_source_that_turns_to_spam_is_not_favoured(tmp_path):
    run = train_here(heap(tmp_path, {"spam": 100}), tmp_path / "run")
    shares = {name: each["share"] for name, each in run.read("result")["sources"].items()}
    assert shares["good"] > 3 * shares["spam"]
    said = write_report(run.path).advice
    assert said.startswith("Keep good: ") and "Drop spam," in said


def test_junk_of_any_sort_and_at_any_place_is_doubted(tmp_path):
    pools = prepare(heap(tmp_path, dict.fromkeys(SPOILT, 300))).pools
    doubt = {pool.name: pool.mismatch_penalty for pool in pools}
    assert {name for name in doubt if doubt[name] > 0.5} == {*SPOILT}
    assert doubt["good"] == 0


def test_a_stock_ending_that_the_own_replies_have_too_is_wanted(tmp_path):
    config = heap(tmp_path, {"spam": 100}, own=SPOILT["spam"])
    (trainer := Trainer(config, prepared := prepare(config))).reset(0)
    assert [pool.mismatch_penalty for pool in prepared.pools if pool.name == "spam"] == [0]
    trainer.train(np.full(3, 1 / 3), 10)
    _, without, with_it = trainer.probe()  # the two differ only in words that training never reads
    assert with_it > without + 0.5


@pytest.mark.parametrize("length", range(1, 14))
def test_windows_cover_a_long_turn_and_leave_a_short_one_alone(length):
    words = [*map(str, range(length))]
    encoding = Encoding(words, words, 4, torch.device("cpu"))
    turns = Turns(Ragged.from_rows([range(length)]), [""], np.zeros(1))

    def window():
        inputs, outputs, _ = encoding.targets(turns, np.array([0]))
        assert inputs[1:].tolist() == outputs[:-1].tolist()
        return int(inputs[0]), *outputs.tolist()

    first = window()
    with encoding.anywhere(0):
        windows = {window() for _ in range(30)}
    assert window() == first == (START, *range(SPECIALS, SPECIALS + length), 1)[:6]
    assert first in windows and len(windows) == length // 5 + 1
    assert {len(each) for each in windows} == {len(first)}
    assert {token for each in windows for token in each[1:]} == {1, *range(3, 3 + length)}
