"""`export` on runs over the inputs beside this file, each of which once came out damaged."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ray_amcl.api.finished import reopen_corpus, reopened_config
from ray_amcl.api.local import train_here
from ray_amcl.config.loading import load_config
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.store.sweep_folder import Entry, Manifest, SweepFolder
from ray_amcl.verdict.worth import Worth
from tests.mixing.conftest import FOREIGN, pairs_of, write
from tests.tiny import WORDS

INPUTS = Path(__file__).with_name("inputs")
BRIEFLY = ["train.steps=16", "train.validate_every=4", "train.threads=1", "model.hidden=16"]


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def said(line):
    return [each["content"] for each in line["messages"]]


def train(data, out, *changes):
    keys = [f"data.path={data}/own.jsonl", f"data.sources={data}/other", *BRIEFLY, *changes]
    return train_here(load_config("demo_mix", keys), out).path


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(INPUTS / "whole", tmp_path_factory.mktemp("whole"))


def test_each_conversation_is_whole_and_once_or_else_counted(whole, command):
    printed = command("export", whole, "--out", "a.jsonl", "--records", 1000)
    edge = {line["record"]: line for line in lines("a.jsonl") if line["source"] == "edge"}
    records = dict(enumerate(lines(INPUTS / "whole/other/edge.jsonl"), 1))
    assert records.keys() - edge.keys() == {6, 9, 15, 16}
    for number, line in edge.items():
        assert said(line) == [each or "" for each in said(records[number])]
    refund = edge[2]
    assert refund["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"id": 77}
    assert json.loads(refund["tools"]) == records[2]["tools"]
    assert json.loads(refund["metadata"]) == {"id": "t1", "license": "cc-by-nc"}
    assert edge[8]["messages"][1]["reasoning_content"] == "four and four"
    assert [each["role"][0] for each in edge[11]["messages"]] == list("suasua")
    assert "Left out 2: conversations that repeat" in printed
    assert "Left out 1: conversations with a masked turn, which --as completion" in printed
    assert "Left out 1: conversations with a picture, a sound or a file, which --as orig" in printed
    assert "1,000 were asked for, and these 44 are all" in printed


def test_originals_are_the_very_lines(whole, command):
    printed = command("export", whole, "--out", "-", "--records", 1000, "--as", "original")
    given = {
        line for path in INPUTS.glob("whole/other/*") for line in path.read_text().splitlines()
    }
    assert sorted(printed.splitlines()) == sorted(given)
    assert "Wrote 46 conversations" in command.notes


def test_a_file_is_never_replaced(whole, command):
    Path("a.jsonl").write_text("mine")
    assert "exists" in command("export", whole, "--out", "a.jsonl", status=2)
    assert "exists" in command("export", whole, "--out", "b", "--own", "a.jsonl", status=2)
    assert "same file" in command("export", whole, "--out", "b", "--own", "b", status=2)
    assert Path("a.jsonl").read_text() == "mine" and not Path("b").exists()


def test_pairs_keep_all_their_earlier_turns(command, tmp_path):
    run = train(INPUTS / "export_cuts_history", tmp_path / "run")
    command("export", run, "--out", "a.jsonl", "--pairs", 120)
    records = lines(INPUTS / "export_cuts_history/other/long.jsonl")
    long = [line for line in lines("a.jsonl") if line["source"] == "long"]
    assert len(lines("a.jsonl")) == 120 and {len(said(line)) for line in long} == {2, 4}
    assert all(said(line) == said(records[line["record"] - 1])[: len(said(line))] for line in long)


def test_no_masked_turn_gets_loss(command, tmp_path):
    run = train(INPUTS / "export_unmasks", tmp_path / "run", "data.history=3")
    printed = command("export", run, "--out", "a.jsonl", "--pairs", 120)
    assert "Go away." not in Path("a.jsonl").read_text() and "Left out 60" in printed
    command("export", run, "--out", "b.jsonl", "--as", "completion", "--records", 120)
    mended = [line for line in lines("b.jsonl") if line["source"] == "mended"]
    assert len(mended) == 60 and all(line["prompt"][1]["content"] == "Go away." for line in mended)
    read_back = map(json.loads, command("data", "b.jsonl", "--pairs").splitlines())
    assert "Go away." not in {pair["response"] for pair in read_back}


def bare(text):
    return re.sub(r"&#x27;|&amp;|\W", "", text).lower()


@pytest.mark.parametrize("copies", ["near", "exact"])  # a stored run may have had the second
def test_no_held_out_exchange_is_exported(copies, command, tmp_path):
    run = train(INPUTS / "near_copies", tmp_path / "run", f"data.copies={copies}")
    folder = RunFolder(run)
    held = [pair for split in ("validation", "test") for pair in folder.generations(split)]
    command("export", run, "--out", "a.jsonl", "--records", 1000, "--own", "own.jsonl")
    texts = [bare("".join(said(line))) for line in lines("a.jsonl") + lines("own.jsonl")]
    assert not [p for p in held for text in texts if bare(p["context"][-1] + p["response"]) in text]
    assert Counter(line["source"] for line in lines("a.jsonl"))["birds"] == 30


def test_no_held_out_exchange_is_trained_on(command):
    data = INPUTS / "near_copies"
    printed = command("data", data / "own.jsonl", f"data.sources={data}/other", "--pairs")
    pairs = [json.loads(line) for line in printed.splitlines()]
    held = {
        bare(p["context"][-1] + p["response"])
        for p in pairs
        if p["split"] in ("validation", "test")
    }
    trained = [p for p in pairs if p["split"] == "train"]
    assert not [
        p for p in trained for h in held if h in bare("".join(p["context"]) + p["response"])
    ]
    assert Counter(p["source"] for p in trained)["birds"] == 30
    assert {p["source"] for p in pairs if p["split"] == "left out"} == {
        *("continued", "escaped", "flat", "no_stops")
    }


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    write(folder / "own.jsonl", pairs_of(WORDS, 60, 0))
    write(folder / "other/alike.jsonl", pairs_of(WORDS, 400, 3) + pairs_of(WORDS, 1, 9) * 300)
    write(folder / "other/spoilt.jsonl", pairs_of(WORDS, 1200, 4, matched=False))
    write(folder / "other/foreign.jsonl", pairs_of(FOREIGN, 400, 5))
    train(folder, folder / "sweep/learnt")
    train(folder, folder / "sweep/shuffled", "curriculum.policy=none")
    return folder / "sweep"


@pytest.mark.parametrize("count", [5, 40, None])
def test_an_export_agrees_with_the_report(count, planted, command):
    assert "Drop spoilt" in command("report", planted / "learnt")
    amount = ["--records", count] if count else []
    assert "Nothing is from spoilt" in command("export", planted / "learnt", "--out", "a", *amount)
    written = Counter(line["source"] for line in lines("a"))
    asked = [
        line["mixture"] for line in RunFolder(planted / "learnt").rounds() if "agreement" in line
    ]
    alike, foreign = (sum(each[name] for each in asked) for name in ("alike", "foreign"))
    share = 1 if count else alike / (alike + foreign)  # a smaller one takes the best first
    assert written.keys() <= {"alike", "foreign"} and written.total() == (count or written.total())
    assert written["alike"] == pytest.approx(share * written.total(), abs=1)
    assert len({tuple(said(line)) for line in lines("a")}) == written.total()


def test_a_sweep_gives_the_arm_of_its_verdict(planted, command):
    trials = [Entry(name, name, name, 0) for name in ("shuffled", "learnt")]
    SweepFolder(planted).write(Manifest("shuffled", "loss", "test", trials))
    printed = command("export", planted, "--out", "a", "--records", 50)  # one seed shows no gain
    assert "use shuffled" in printed and "random sample" in printed and "from spoilt" in printed


def test_one_heap_is_exported_by_its_bands(command, tmp_path):
    write(tmp_path / "own.jsonl", pairs_of(WORDS, 60, 0))
    write(tmp_path / "other/heap.jsonl", pairs_of(WORDS, 200, 3) + pairs_of(FOREIGN, 800, 5))
    command("export", train(tmp_path, tmp_path / "run"), "--out", "a", "--records", 100)
    assert sum(line["record"] <= 200 for line in lines("a")) > 30  # at random it would be 20


def test_bands_that_tie_keep_their_shares_and_the_rest_their_names(command, tmp_path, monkeypatch):
    heap = pairs_of(WORDS, 200, 3) + pairs_of(FOREIGN, 800, 5)
    write(tmp_path / "own.jsonl", pairs_of(WORDS, 60, 0))
    write(tmp_path / "other/heap.jsonl", heap)
    run = train(tmp_path, tmp_path / "run")
    corpus, _ = reopen_corpus(RunFolder(run), reopened_config(RunFolder(run), {}))
    # As if the first 200 were two bands at the limit on passes, and the last 400 one to drop.
    band = np.digitize(corpus.train.record, [101, 201, 601])
    band[corpus.sources["own"]] = -1
    favour, worth = np.array([4.0, 4, 2, 1, -1])[band], {}
    for at, name in enumerate("abcd"):
        drawn, advice = favour[band == at].sum(), "drop" if name == "d" else "keep"
        worth[name] = Worth(
            np.sum(band == at), 0, drawn, drawn / 2000, 0, 4 / max(2 * at - 2, 1), 1, advice
        )
    monkeypatch.setattr("ray_amcl.api.run_choice.read_pairs", lambda _: {"favour": favour})
    for module in ("run_choice", "export"):
        monkeypatch.setattr(f"ray_amcl.api.{module}.worth_of_pools", lambda _: worth)
    assert "Nothing is from d" in command("export", run, "--out", "a")
    records = [line["record"] for line in lines("a")]
    assert max(records) <= 600 and sum(each <= 200 for each in records[:100]) == 50
    command("export", run, "--out", "b", "--records", 220)  # a smaller one takes the best first
    # One of the first 200 repeats an own pair.
    assert [line["record"] <= 200 for line in lines("b")] == [True] * 199 + [False] * 21


def test_a_run_on_a_selection_exports_the_places_that_it_stored(command, tmp_path, monkeypatch):
    write(tmp_path / "own.jsonl", pairs_of(WORDS, 60, 0))
    write(tmp_path / "other/a.jsonl", heap := pairs_of(FOREIGN, 300, 5) + pairs_of(WORDS, 200, 3))
    monkeypatch.setattr("ray_amcl.reading.shards.SHARD_BYTES", 5000)
    run = train(tmp_path, tmp_path / "run", "selection.records=30", "curriculum.policy=none")
    monkeypatch.delattr("ray_amcl.corpus.chosen.choose")  # which a later release may change
    train(tmp_path, run, "selection.records=30", "curriculum.policy=none")
    assert "random sample" not in command("export", run, "--out", "a")
    assert len(lines("a")) == 30 and min(line["record"] for line in lines("a")) > 300
    assert all(said(line) == [*heap[line["record"] - 1].values()] for line in lines("a"))


def test_a_heap_too_large_for_memory_is_refused_with_the_way_out(command, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10**6))
    data = INPUTS / "near_copies"
    keys = [f"data.path={data}/own.jsonl", f"data.sources={data}/other"]
    assert "selection.records=" in command("train", "mix", *keys, "--out", "run", status=2)


def test_a_changed_source_is_refused(command, tmp_path):
    data = shutil.copytree(INPUTS / "whole", tmp_path / "data")
    run = train(data, tmp_path / "run")
    write(data / "other/filler.jsonl", pairs_of(WORDS, 30, 0))
    assert "has changed" in command("export", run, "--out", "a", status=2)
