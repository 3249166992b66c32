"""What a careless or unlucky user does gives the right numbers or a sentence."""

import errno
import io
import json
import os
import random
import resource
import shutil
import sys
from pathlib import Path

import pytest
import torch

from ray_amcl import RunError, UserError, load_config
from ray_amcl.api.finished import evaluate_run
from ray_amcl.api.local import train_here
from ray_amcl.cluster.search import waves
from ray_amcl.cluster.sweep import run_sweep
from ray_amcl.config.models import MODELS
from ray_amcl.config.run import RunConfig
from ray_amcl.config.sweep import SweepConfig, load_sweep
from ray_amcl.config.validation import keys_of
from ray_amcl.corpus.audit import read_pairs
from ray_amcl.plugins import code_digest
from ray_amcl.store import checkpoints
from ray_amcl.store.sweep_folder import SweepFolder
from ray_amcl.verdict.comparison import compare
from ray_amcl.verdict.record import verdict_record
from ray_amcl.verdict.sweeps import Sweep
from tests.tiny import TINY, numbers, tiny_config, write_corpus
from tests.training.test_run import interrupt, trained_steps

QUICK = ["curriculum.attributes=length,specificity", "curriculum.duration=5", "train.select=loss"]
MINE = """
BONUS = {}
def helper(text): return len(text) + BONUS
def hard(context, response): return helper(response)
def score(context, reply, reference): return helper(reply)
def unrelated(): return {}
"""


@pytest.fixture(scope="module")
def run(corpus_file, tmp_path_factory):
    return train_here(tiny_config(corpus_file, *QUICK), tmp_path_factory.mktemp("run"))


def mishaps(folder, rng):
    """Each file, with one of three things done to it: a digit changed is the hardest to see."""
    for path in sorted(each for each in folder.rglob("[!.]*") if each.is_file()):
        content = bytearray(path.read_bytes())
        at = rng.choice([i for i, byte in enumerate(content) if byte in b"12345678"] or [0])
        content[at] += 1
        for spoilt in (None, content[: len(content) // 2], content):
            yield path.relative_to(folder), spoilt


def copy_with(folder, copy, name, content):
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(folder, copy)
    (copy / name).unlink() if content is None else (copy / name).write_bytes(content)
    return copy


def or_refusal(work, *arguments):
    try:
        return work(*arguments)
    except UserError:
        return "refused"


def test_any_damage_to_a_run_is_refused_or_harmless_and_its_command_mends_it(
    run, corpus_file, tmp_path
):
    config, scores = tiny_config(corpus_file, *QUICK), run.read("result")["test"]
    for name, content in mishaps(run.path, random.Random(0)):
        copy = copy_with(run.path, tmp_path / "copy", name, content)
        assert or_refusal(evaluate_run, copy) in (scores, "refused"), name
        assert trained_steps(config, copy) == [], name  # from the checkpoint, at no cost
        assert numbers(copy) == numbers(run.path), name
        assert (copy / "model/weights.pt").read_bytes() == (run.model / "weights.pt").read_bytes()


def test_without_its_checkpoint_a_damaged_run_is_trained_again(run, corpus_file, tmp_path):
    copy = shutil.copytree(
        run.path, tmp_path / "copy", ignore=shutil.ignore_patterns("model", "check*")
    )
    with pytest.raises(UserError, match=r"model/weights\.pt is missing.* repeat the `train`"):
        evaluate_run(copy)
    assert trained_steps(tiny_config(corpus_file, *QUICK), copy) == [3, 6, 9, 12]
    assert numbers(copy) == numbers(run.path)


def test_any_damage_to_a_sweep_is_refused_or_leaves_its_verdict(corpus_file, tmp_path):
    base = {"base": TINY, "data.path": str(corpus_file), "curriculum.policy": "none"}
    sweep = load_sweep({"base": base, "arms": {"a": {}, "b": {"model.clip": 0.1}}, "seeds": [0]})
    for trial in next(waves(sweep, None)):
        train_here(trial.config, tmp_path / "sweep" / trial.name)
    (tmp_path / "sweep/verdict.json").write_text("{}")
    run_sweep(sweep, tmp_path / "sweep")  # with every trial finished, it only writes sweep.json

    def verdict(folder):
        opened = Sweep(SweepFolder(folder))
        return verdict_record(opened, compare(opened))

    expected = verdict(tmp_path / "sweep")
    for name, content in mishaps(tmp_path / "sweep", random.Random(1)):
        if name.parts[0] != "a-seed0":
            copy = copy_with(tmp_path / "sweep", tmp_path / "copy", name, content)
            assert or_refusal(verdict, copy) in (expected, "refused"), name
            if name.name == "sweep.json":
                run_sweep(sweep, copy)
                assert verdict(copy) == expected


ODD = [
    0,
    -1,
    1,
    2,
    0.5,
    1e-320,
    1e39,
    1e308,
    "9" * 401,
    "nan",
    "",
    "x",
    None,
    True,
    [],
    [1e308] * 2,
    {},
]


def owner_of(key):
    name = key.removeprefix("model.")
    return next(model for model, settings in MODELS.items() if name in settings.model_fields)


def test_any_value_of_any_key_gives_a_run_or_a_refusal(corpus_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    of_models = {f"model.{key}" for each in MODELS.values() for key in each.model_fields}
    base = {
        "base": TINY,
        "train.steps": 2,
        "train.validation_pairs": 2,
        "train.evaluation_pairs": 2,
    }
    base |= {"curriculum": {"attributes": "length,fit", "duration": 2}, "decoding.samples": 1}
    accepted = []
    for key in sorted({*keys_of(RunConfig), *of_models} - {"model.path", "model.revision"}):
        more = {"data.path": str(corpus_file)}
        if key in of_models and owner_of(key) != "pretrained":
            more["model.name"] = owner_of(key)
        configs = (or_refusal(load_config, {"base": base, **more}, {key: value}) for value in ODD)
        accepted += [each for each in configs if each != "refused"]
    # All of them with RAY_AMCL_THOROUGH=1, which takes minutes.
    count = len(accepted) if os.environ.get("RAY_AMCL_THOROUGH") else 30
    finished = 0
    for number, config in enumerate(random.Random(0).sample(accepted, count)):
        try:
            finished += train_here(config, tmp_path / str(number)).state == "finished"
        except (UserError, RunError):
            continue
    assert finished > count / 2
    for key in keys_of(SweepConfig):
        for value in ODD:
            or_refusal(lambda change: next(waves(load_sweep("demo", change), None)), {key: value})


@pytest.mark.parametrize(
    "change",
    [
        "model.learning_rate=1e39",
        "model.phase_epochs=1e308,1e308",
        f"curriculum.duration={'9' * 401}",
    ],
    ids=["rate", "phases", "duration"],
)
def test_absurd_numbers_are_refused(change):
    with pytest.raises(UserError, match="less than or equal"):
        load_config("wae_diverse", [change])


def test_a_run_that_ends_worse_than_a_uniform_guess_fails(corpus_file, tmp_path):
    with pytest.raises(RunError, match=r"diverged: .* a uniform guess has 3\b"):  # ln 20
        train_here(tiny_config(corpus_file, *QUICK, "model.learning_rate=1000"), tmp_path)
    assert (tmp_path / "failure.json").exists() and not (tmp_path / "result.json").exists()


def test_a_corpus_that_grew_or_moved(tmp_path, caplog):
    corpus, out = write_corpus(tmp_path / "corpus.txt"), tmp_path / "run"
    scores = train_here(tiny_config(corpus, *QUICK), out).read("result")["test"]
    moved = corpus.rename(tmp_path / "moved.txt")
    with pytest.raises(UserError, match=r"If it has moved, add data\.path"):
        evaluate_run(out)
    assert evaluate_run(out, [f"data.path={moved}"]) == scores
    train_here(tiny_config(moved, *QUICK), out)
    assert evaluate_run(out) == scores

    before = moved.read_text()
    moved.write_text(before + write_corpus(corpus, 20, seed=1).read_text())
    with pytest.raises(UserError, match=r"data\.path .* has changed since"):
        evaluate_run(out)
    evaluate_run(out, [f"data.path={moved}"])
    old, new = ([*read_pairs(tiny_config(each).data)] for each in (write_corpus(corpus), moved))
    learnt = {(each["context"][-1], each["response"]) for each in old if each["split"] == "train"}
    tested = [(each["context"][-1], each["response"]) for each in new if each["split"] == "test"]
    assert (
        f"{sum(each in learnt for each in tested)} of {len(tested)} test pairs were" in caplog.text
    )


@pytest.mark.parametrize("key", ["curriculum.attributes=edited:hard", "train.metrics=edited:score"])
def test_an_edited_function_is_noticed_on_resume(corpus_file, tmp_path, monkeypatch, key):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def edit(*values):
        (tmp_path / "edited.py").write_text(MINE.format(*values))
        sys.modules.pop("edited", None)
        return code_digest("edited:score")

    assert edit(1, 5) == edit(1, 6) != edit(2, 6)
    interrupt(config := tiny_config(corpus_file, *QUICK, key), tmp_path / "run", at=9)
    edit(3, 6)
    with pytest.raises(UserError, match=r"content of the \w+ edited:\w+ is not what"):
        train_here(config, tmp_path / "run")
    edit(2, 7)
    assert trained_steps(config, tmp_path / "run") == [9, 12]
    sys.modules.pop("edited")


def test_cut_turns_are_counted(run, corpus_file, command):
    pairs = [each for each in read_pairs(tiny_config(corpus_file).data) if each["split"] == "train"]
    responses = sum(len(each["response"].split()) > 7 for each in pairs)
    contexts = sum(any(len(turn.split()) > 7 for turn in each["context"]) for each in pairs)
    assert f"{responses} responses and {contexts} contexts were cut" in command("report", run.path)


def test_a_chat_goes_on_after_a_bad_byte(run, command, monkeypatch):
    typed = io.BytesIO(b"the cat\n\ncaf\xe9\n\xe2\x80\x8b\nthe cat\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(typed, "utf-8"))
    first, second = command("chat", run.path).splitlines()
    assert first == second


def test_escape_sequences_stay_text(command, tmp_path):
    text = "red \x1b[31m \x9b2J"
    (tmp_path / "a.jsonl").write_text(json.dumps([text, text]))
    for flags in ([], ["--json"], ["--pairs"]):
        printed = command("data", "a.jsonl", *flags)
        assert not {"\x1b", "\x9b"} & set(printed)
    assert json.loads(printed)["response"] == text


@pytest.mark.parametrize(("call", "code"), [("mkdir", errno.ENOSPC), ("open", errno.EROFS)])
def test_a_disk_that_refuses_gives_a_sentence(run, command, monkeypatch, call, code):
    real = getattr(Path, call)

    def refuse(path, mode="r", *more, **others):
        if call == "mkdir" or "w" in mode:
            raise OSError(code, os.strerror(code), str(path))
        return real(path, mode, *more, **others)

    monkeypatch.setattr(Path, call, refuse)
    words = ["train", run.config_file, "--out", "new"] if call == "mkdir" else ["report", run.path]
    assert os.strerror(code) in command(*words, status=1)


def test_a_disk_that_fills_within_a_checkpoint_is_named(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(RunError, match=r"Cannot write .*state\.pt: File too large"):
            checkpoints.save(tmp_path / "state.pt", {"weights": torch.zeros(100_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [*tmp_path.iterdir()]
