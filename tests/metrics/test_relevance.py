"""`relevance` on tiny networks with random weights. benchmarks/relevance.py has the real ones."""

import json
import shutil
import subprocess
import sys
from statistics import fmean

import numpy as np
import pytest
import torch
import transformers

from ray_amcl import UserError, check_metric, prepare, select
from ray_amcl.api.local import train_here
from ray_amcl.config.metrics import RELEVANCE_MODELS
from ray_amcl.config.sweep import load_sweep
from ray_amcl.metrics import relevance as metric
from ray_amcl.models.pretrained import files
from ray_amcl.models.pretrained import relevance as networks
from ray_amcl.verdict.runs import Run, unlike
from ray_amcl.words.tokeniser import detokenise, tokenise
from tests.pretrained.networks import tokeniser, write_network
from tests.selection.talk import record, talks
from tests.tiny import tiny_config

TALK = ["Are you free on Friday?", "I'm afraid that I have to work late.", "What about Sunday?"]
ENCODER, WRITER = RELEVANCE_MODELS


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root, spelling = tmp_path_factory.mktemp("networks"), tokeniser()
    sizes = {"hidden_size": 16, "intermediate_size": 16, "initializer_range": 1.0}
    config = transformers.BertConfig(
        vocab_size=len(spelling), num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.BertModel(config).save_pretrained(root / "encoder")
    spelling.save_pretrained(root / "encoder")
    writer = write_network(root / "writer", "gpt2", initializer_range=0.2)
    return {ENCODER: root / "encoder", WRITER: writer}


@pytest.fixture(autouse=True)
def hub(folders, monkeypatch):
    """A model's name to the folder that stands in for it."""
    hub = dict(folders)
    monkeypatch.setattr(files, "_download", lambda name, *_: hub[name])
    monkeypatch.setattr(networks, "BF16", False)
    metric.networks.cache_clear()
    yield hub
    metric.networks.cache_clear()


def by_definition(folders, turns, reply):
    """One reply at a time, with no padding, and with the library's own loss."""
    *turns, reply = (detokenise(tokenise(text)) for text in (*turns, reply))
    spelling = transformers.AutoTokenizer.from_pretrained(folders[WRITER])
    encoder = transformers.AutoModel.from_pretrained(folders[ENCODER])
    writer = transformers.AutoModelForCausalLM.from_pretrained(folders[WRITER])

    def vector(text):
        mean = encoder(torch.tensor([spelling(text).input_ids[:64]])).last_hidden_state[0].mean(0)
        return mean / mean.norm()

    def nats(prompt):
        before = [spelling.eos_token_id, *spelling(prompt).input_ids[-40:]]
        said = spelling(reply).input_ids[:32]
        labels = torch.tensor([[-100] * len(before) + said])
        loss = writer(torch.tensor([before + said]), labels=labels).loss
        return loss.item() * len(said) / max(len(said), 8)

    topic = sum(w * vector(turn) for w, turn in zip((1, 0.5, 0.25), turns[::-1], strict=False))
    cosine = torch.cosine_similarity(vector(reply), topic, 0).item()
    gain = nats('"') - nats('"' + '"\n\n"'.join(turns[-3:]) + '"\n\n"')
    return np.clip([(cosine - 0.15) / 0.17, (gain - 0.2) / 0.5], -2, 2).sum()


def test_it_is_its_definition_in_either_number_format(folders, monkeypatch):
    contexts = [TALK, TALK[:1], ["Hello.", *TALK], ["Tea?"], TALK]
    replies = ["Sunday suits me.", "No.", "Lovely! " * 20 + "Bye.", "Ünd 你好", "Sunday suits me."]
    expected = [by_definition(folders, *each) for each in zip(contexts, replies, strict=True)]
    assert len(set(np.round(expected, 2))) == 4
    assert metric.relevance(contexts, replies) == pytest.approx(expected, abs=1e-4)
    monkeypatch.setattr(networks, "BF16", True)
    metric.networks.cache_clear()
    assert metric.relevance(contexts, replies) == pytest.approx(expected, abs=0.1)
    check_metric("relevance")


def test_case_and_spacing_do_not_count_and_silence_is_worst():
    scores = metric.relevance([TALK, TALK, TALK, [""]], ["I'm in.", "i ’ m IN .", " ", "Hello."])
    assert scores[0] == scores[1] and scores[2] == -4 and np.isfinite(scores[3])


@pytest.mark.parametrize(
    ("reply", "credit"),
    [
        ("Sunday is fine, if you are free by noon.", 1),
        (TALK[2], 0),
        (TALK[0].upper(), 0),
        ("late work to have I", 0),
        (f"Well, well. {TALK[1]}", 0),
        ("So what about Sunday morning, or perhaps next week, Tom?", 0.75),
    ],
)
def test_a_copy_earns_nothing(reply, credit, monkeypatch):
    for part in ("_cosines", "_gains"):
        monkeypatch.setattr(metric, part, lambda turns, replies: np.array([9.0]))
    assert metric.relevance([TALK], [reply]) == pytest.approx([4 * credit])


def test_a_run_is_selected_rewarded_and_scored_again(command, corpus_file, tmp_path):
    keys = ["train.select=relevance", "curriculum.reward=relevance", "train.evaluation_pairs=6"]
    keys += ["curriculum.attributes=length,fit", "curriculum.duration=4", "train.steps=9"]
    run = train_here(tiny_config(corpus_file, *keys), tmp_path / "run")
    result, curve = run.read("result"), [line["metrics"]["relevance"] for line in run.rounds()]
    assert result["selected_step"] == 3 * (1 + curve.index(max(curve)))
    assert run.rounds()[2]["reward"] == curve[2] - curve[1]
    assert all(name in result["signature"]["relevance"] for name in RELEVANCE_MODELS)
    assert "Relevance" in command("report", "run")

    again = json.loads(command("evaluate", "run", "--json", "--each", "each.jsonl"))
    lines = [json.loads(line) for line in (tmp_path / "each.jsonl").read_text().splitlines()]
    assert [line["reply"] for line in lines] == [each["reply"] for each in run.generations("test")]
    assert again["relevance"] == result["test"]["relevance"]
    assert again["relevance"] == pytest.approx(fmean(line["relevance"] for line in lines))
    assert again["relevance_models"][0].startswith(ENCODER)
    file = "run/generations.jsonl"
    words = ["--replies", file, "--contexts", file, "train.metrics=relevance", "--json"]
    alone = json.loads(command("evaluate", *words))
    assert alone["relevance"] == again["relevance"] and "bleu" not in alone

    other = train_here(tiny_config(corpus_file, *keys, "data.history=1"), tmp_path / "other")
    assert "up to 1 turn" in unlike([Run(run), Run(other)], "test", "relevance")
    assert not unlike([Run(run), Run(other)], "test", "bleu")


def test_what_it_needs_is_asked_for(command, tmp_path):
    (tmp_path / "a.txt").write_text("Hello.\n")
    words = ["--replies", "a.txt", "--references", "a.txt", "train.metrics=relevance"]
    assert "relevance needs --contexts" in command("evaluate", *words, status=2)
    with pytest.raises(UserError, match=r"add relevance to train\.metrics"):
        load_sweep("demo", ["metric=relevance"]).trials("rl", {})
    assert load_sweep("demo", ["metric=relevance", "train.metrics=relevance"]).trials("rl", {})


def test_as_an_attribute_high_is_easy_and_it_is_computed_once(corpus_file, monkeypatch):
    config = tiny_config(corpus_file, "curriculum.attributes=relevance", "curriculum.duration=4")
    prepared = prepare(config)
    pairs, difficulty = prepared.corpus.train, prepared.difficulty["relevance"]
    last = metric.relevance([pairs.context_text(len(pairs) - 1)], [pairs.response_text(-1)])
    assert difficulty[-1] == pytest.approx(-last[0], abs=1e-4) and np.ptp(difficulty) > 0
    monkeypatch.setattr(metric, "relevance", None)
    assert np.array_equal(prepare(config).difficulty["relevance"], difficulty)


def test_a_whole_text_is_the_mean_of_its_windows(folders, monkeypatch):
    monkeypatch.setattr(networks, "WINDOW_TOKENS", 8)
    encoder = networks.SentenceEncoder(folders[ENCODER])
    for text, found in zip(TALK, encoder.whole(TALK), strict=True):
        windows = torch.tensor([encoder.tokeniser(text).input_ids]).split(8, 1)
        states = (encoder.network(each).last_hidden_state[0].detach() for each in windows)
        total = sum(len(each) * each.mean(0) / each.mean(0).norm() for each in states)
        assert len(windows) > 1 and found == pytest.approx(total / total.norm(), abs=1e-4)


def test_select_takes_the_users_encoder_from_a_folder(folders, hub, write, tmp_path, monkeypatch):
    hub.clear()  # so the default cannot be opened
    monkeypatch.chdir(folders[ENCODER].parent)
    own, heap = (write(f"{n}.jsonl", [*map(record, talks("a", 12, n))]) for n in (0, 1))
    keys = [f"data.sources={heap}", "selection.method=embeddings", "selection.encoder=encoder"]
    assert len(select(own, tmp_path / "out.jsonl", keys).chosen) == 12


def test_an_encoder_that_is_a_pickle_is_never_opened(hub, tmp_path):
    hub[ENCODER] = shutil.copytree(hub[ENCODER], tmp_path / "copy")
    (hub[ENCODER] / "model.safetensors").rename(hub[ENCODER] / "pytorch_model.bin")
    with pytest.raises(UserError, match=r"^relevance: .* is a pickle"):
        metric.relevance([TALK], ["Yes."])


def test_the_metrics_and_attributes_import_no_torch():
    script = "import sys, ray_amcl.metrics.scorer, ray_amcl.difficulty.attributes\n"
    script += "sys.exit('torch' in sys.modules or 'transformers' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
