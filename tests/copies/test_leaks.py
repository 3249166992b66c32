"""Held-out conversations are planted in a heap, and every way to training must take them out."""

import json
import random
from pathlib import Path

import pytest

from ray_amcl.api.local import train_here
from ray_amcl.api.select import select
from ray_amcl.config.data import DataConfig
from ray_amcl.config.loading import load_config
from ray_amcl.config.selection import SelectionConfig
from ray_amcl.copies.leaks import LEAKS
from ray_amcl.corpus.chosen import rank_for_run
from ray_amcl.corpus.mixing import load_with_sources
from ray_amcl.selection.heap import Heap
from ray_amcl.store.migrations import run_settings
from tests.copies.test_copies import leaks
from tests.selection.talk import record, word

SCRIPTS = {  # how to make a word, and what stands between two
    "latin": (word, " "),
    "korean": (lambda rng: "".join(chr(0xAC00 + rng.randrange(400)) for _ in "ab"), " "),
    "chinese": (lambda rng: "".join(chr(0x4E00 + rng.randrange(400)) for _ in "ab"), ""),
}


class Writer:
    def __init__(self, seed, script="latin"):
        self.rng, (make, self.space) = random.Random(seed), SCRIPTS[script]
        self.words = [make(self.rng) for _ in range(1000)]

    def text(self, words):
        return self.space.join(self.rng.choices(self.words, k=words))

    def talks(self, count, asked=16, told=6, exchanges=1):
        return [[self.text(n) for n in (asked, told) * exchanges] for _ in range(count)]

    def wrapper(self):
        """A function that puts a conversation into one of a few wrappers, or into none."""
        rng = self.rng
        sizes = [rng.choice([0, 2, 12, 40]) for _ in range(4)]
        forms = [[self.text(n) for n in sizes] for _ in range(rng.choice([1, 1, 4]))]
        examples = self.talks(1)[0] * (rng.random() < 0.2)

        def wrap(turns):
            form = rng.choice(forms)
            ends = (form[i % 2 * 2 :][:2] for i in range(len(turns)))
            return examples + [f"{a}: {t}\n{b}" for t, (a, b) in zip(turns, ends, strict=True)]

        return wrap

    def edited(self, turns):
        """A word is put into one of the turns."""
        turns, at = list(turns), self.rng.randrange(len(turns))
        place = self.rng.randrange(len(turns[at]))
        turns[at] = f"{turns[at][:place]} {self.text(1)} {turns[at][place:]}"
        return turns


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("seed", range(8))
def test_planted_copies_are_found_under_any_wrappers_and_nothing_else_is(script, seed):
    writer = Writer(seed, script)
    ours, theirs = writer.wrapper(), writer.wrapper()
    held = writer.talks(10) + writer.talks(5, exchanges=3)
    short, fresh = writer.talks(10, 2, 1), writer.talks(30) + writer.talks(30, 2, 1)
    planted = [*held, *short, *map(writer.edited, held)]
    planted += [["\n".join(each[:-1]), each[-1]] for each in held]  # its history as one prompt
    planted += [writer.talks(1)[0] + each + writer.talks(1)[0] for each in held]
    planted += [[each[0], writer.text(6)] for each in held]  # with another reply
    planted += [each[2:4] for each in held[10:]]  # one exchange alone
    training = map(ours, writer.talks(40) + writer.talks(20, 2, 1))
    found = leaks([*map(ours, held + short)], map(theirs, planted + fresh), training)
    assert found == [True] * len(planted) + [False] * len(fresh)


def test_a_wrapper_on_the_test_file_alone_hides_nothing():
    writer = Writer(0)
    before, held = writer.text(60), writer.talks(6, 6, 2)
    assert all(leaks([[f"{before} {q}", a] for q, a in held], held, writer.talks(200)))


@pytest.mark.parametrize("in_training", [0, 1, 6])
@pytest.mark.parametrize("in_heap", [2, 8])
def test_another_question_on_a_held_out_passage_is_no_leak(in_training, in_heap):
    writer = Writer(0)
    passage = [writer.text(15) for _ in range(12)]
    held, *others = (
        [f"{' '.join(passage)}\n{writer.text(6)}", writer.rng.choice(passage)]
        for _ in range(1 + in_training + in_heap)
    )
    training = [*others[:in_training], *writer.talks(30)]
    found = leaks([held], [held, [held[0], "No idea."], *others[in_training:]], training)
    assert found == [True, True] + [False] * in_heap


def test_a_prompt_with_another_reply_is_a_leak_unless_anyone_might_have_said_it():
    writer = Writer(0)
    prompts = [
        "Hi there!",
        "Hello, how are you doing this morning?",
        "Which river runs through Lima?",
    ]
    held = [[each, writer.text(12)] for each in (*prompts, writer.text(20))]
    times = [1, 6, 1, 6]
    heap = [[q, writer.text(12)] for (q, _), n in zip(held, times, strict=True) for _ in range(n)]
    assert leaks(held, heap, writer.talks(30)) == [False] * 7 + [True] * 7


def test_a_held_out_prompt_with_many_reference_replies_is_no_stock_phrase():
    writer = Writer(0)
    held = [[asked, writer.text(6)] for asked, _ in writer.talks(3) for _ in range(8)]
    assert all(leaks(held, [[asked, writer.text(6)] for asked, _ in held], writer.talks(100)))


@pytest.fixture
def planted(write, tmp_path):
    """The user's files are wrapped. The heap has their 20 test items bare, and 30 new ones."""
    writer = Writer(0)
    before, test = writer.text(50), writer.talks(20)
    for name, some in {"train": writer.talks(60), "valid": writer.talks(5), "test": test}.items():
        write(f"own/{name}.jsonl", [record([f"{before}\n{q}", a]) for q, a in some])
    heap = [*map(record, test[2:] + writer.talks(30))]
    heap += [record(writer.talks(1)[0], system=" ".join(each)) for each in test[:2]]
    return DataConfig(path=str(tmp_path / "own"), sources=write("heap.jsonl", heap)), test


def test_select_writes_no_leak_and_counts_them(planted, tmp_path):
    data, test = planted
    changes = {"data.sources": data.sources, "selection.records": 50}
    done = select(data.path, out := tmp_path / "out.jsonl", changes)
    assert len(done.chosen) == 30 and done.export.chosen.left_out[LEAKS] == 20
    assert not any(asked in out.read_text() for asked, _ in test)


def test_a_run_trains_on_no_leak_with_or_without_a_selection(planted):
    data, _ = planted
    account = load_with_sources(data).audit["sources"]["heap"]
    assert (account["pairs"], account["copies_of_held_out"]) == (30, 20)
    ranking = rank_for_run(data, SelectionConfig(records=50), Heap(data), 1)
    assert sorted(each.conversation.record for each in ranking.ranked) == [*range(19, 49)]


@pytest.mark.parametrize(
    ("keys", "count"),
    [([], "20 pairs of the sources"), (["selection.records=30"], "20 conversations of the heap")],
)
def test_a_run_says_how_many_it_took_out(planted, command, keys, count):
    data, _ = planted
    keys = [f"data.path={data.path}", f"data.sources={data.sources}", *keys, "model.hidden=8"]
    keys += ["train.steps=2", "train.validate_every=2", "train.threads=1", "curriculum.policy=none"]
    run = train_here(load_config("demo_mix", keys), Path("run"))
    assert f"copies of held-out conversations: {count}." in " ".join(
        command("report", run.path).split()
    )


def test_a_run_of_format_3_gets_the_pairs_that_it_had():
    data = Path(__file__).parents[1] / "export/inputs/near_copies"
    config = DataConfig(path=str(data / "own.jsonl"), sources=str(data / "other"))
    stored = {"data": config.model_dump(exclude={"old_rules"})}
    corpus = load_with_sources(DataConfig(**run_settings(stored, {})["data"]))
    assert corpus.fingerprint == "5c868c82ef68b3a2"  # as that release gives it
    assert load_with_sources(config).fingerprint != corpus.fingerprint


def test_a_leak_in_another_key_of_a_record_is_not_written(planted, tmp_path):
    data, test = planted
    lines = Path(data.sources).read_text().splitlines()[18:48]
    lines[0] = json.dumps(json.loads(lines[0]) | {"rejected": test[0]})
    Path(data.sources).write_text("\n".join(lines))
    changes = {"data.sources": data.sources, "selection.records": 50}
    assert len(select(data.path, tmp_path / "out.jsonl", changes, form="original").chosen) == 29
