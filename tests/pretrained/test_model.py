import shutil

import numpy as np
import pytest
import torch
import transformers

from ray_amcl.api.check_model import _PAIRS, check_model
from ray_amcl.config.data import DataConfig
from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.config.run import DecodingConfig
from ray_amcl.corpus.corpus import corpus_from_dialogues
from ray_amcl.models.base import Setup
from ray_amcl.models.noise import FixedNoise
from ray_amcl.models.pretrained.model import Pretrained
from ray_amcl.training.micro_batches import train_step
from tests.pretrained.networks import (
    CLOSE,
    END,
    WITH_ENCODER,
    WITH_TEMPLATE,
    auto_class,
    shipped,
    write_network,
)
from tests.pretrained.test_template import TOOLS, talk

RECORDS = [
    {"context": ["the cat"], "response": "sees a small red bird now"},
    {"context": ["a dog", "likes Café 你好", "the old house"], "response": "often"},
    {"context": ["tree " * 8 + "river"], "response": "The 🐈 hears."},
]
PAIRS = corpus_from_dialogues(RECORDS, DataConfig()).train
KINDS = ["llama", "gpt2", "t5"]


def opened(folder, **settings):
    settings = PretrainedSettings(name="pretrained", path=str(folder), **settings)
    return Pretrained(settings, Setup([], [], train=PAIRS, steps=10)).eval()


def noise(pairs, seed=0):
    return FixedNoise(pairs.response, seed, torch.device("cpu"))


def written_out(kind, record):
    """The prompt and the response, without any template engine."""
    turns = list(zip(["user", "assistant", "user"], record["context"], strict=False))
    if kind in WITH_TEMPLATE:
        prompt = "".join(f"<|open|>{role}\n{text}<|close|>\n" for role, text in turns)
        return prompt + "<|open|>assistant\n", record["response"] + "<|close|>"
    if kind == "gpt2":
        lines = [f"User: {t}\n" if r == "user" else f"Assistant: {t}</s>\n" for r, t in turns]
        return "".join(lines) + "Assistant:", f" {record['response']}</s>"
    prompt = " ".join(f"{role.title()}: {text}" for role, text in turns)
    return prompt + "</s>", record["response"] + "</s>"


class Plain:
    """The library's own loss, on one unpadded pair at a time."""

    def __init__(self, folder, kind):
        self.kind, self.network = kind, auto_class(kind).from_pretrained(folder)
        self.tokeniser = transformers.AutoTokenizer.from_pretrained(folder)

    def tokens(self, record):
        texts = written_out(self.kind, record)
        return self.tokeniser(list(texts), add_special_tokens=False)["input_ids"]

    def fit(self, prompt, target):
        """The mean loss, and the probabilities [target, vocabulary]."""
        if self.kind in WITH_ENCODER:
            out = self.network(torch.tensor([prompt]), labels=torch.tensor([target]))
            return out.loss, out.logits[0].softmax(1)
        labels = [-100] * len(prompt) + target
        out = self.network(torch.tensor([prompt + target]), labels=torch.tensor([labels]))
        return out.loss, out.logits[0, len(prompt) - 1 : -1].softmax(1)

    def greedy(self, record, longest):
        prompt, reply, ends = (
            self.tokens(record)[0],
            [],
            [END, CLOSE][: 1 + (self.kind in WITH_TEMPLATE)],
        )
        while len(reply) < longest:
            chances = self.fit(prompt, [*reply, END])[1][-1]
            if not reply:
                chances[ends] = 0
            if (token := int(chances.argmax())) in ends:
                break
            reply.append(token)
        return self.tokeniser.decode(reply, skip_special_tokens=True).strip()


@pytest.mark.parametrize("kind", [*KINDS, "gemma2", "gemma3_text", "bart"])
def test_loss_margin_and_step_are_those_of_the_response_alone(network, kind):
    plain = Plain(network(kind), kind)
    losses, margins, counts = [], [], []
    for record in RECORDS:
        prompt, target = plain.tokens(record)
        loss, chances = plain.fit(prompt, target)
        gaps = [
            row[gold] - np.delete(row, gold).max()
            for row, gold in zip(chances.detach().numpy(), target, strict=True)
        ]
        losses.append(loss)
        margins.append(np.mean(gaps))
        counts.append(len(target))
    losses, counts = torch.stack(losses), torch.tensor(counts).float()
    ((losses * counts).sum() / counts.sum()).backward()

    model = opened(network(kind), optimiser="sgd", learning_rate=1.0, clip=1e9)
    held_out = model.held_out(PAIRS, noise(PAIRS))
    torch.testing.assert_close(held_out.tokens, counts)
    torch.testing.assert_close(held_out.nats, losses * counts)
    update = train_step(model, np.arange(3), 0)
    torch.testing.assert_close(update.loss, losses)
    np.testing.assert_allclose(update.margin, margins, atol=1e-6)
    for name, before in plain.network.named_parameters():
        torch.testing.assert_close(model.network.get_parameter(name), before - before.grad)


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_greedy_replies_are_those_of_a_loop_without_padding_or_cache(network, kind):
    plain, model = Plain(network(kind), kind), opened(network(kind))
    if kind == "t5":  # untrained, it repeats its last token, which is padding and so no text
        for each in (plain, model):
            each.network.get_input_embeddings().weight *= 0.05
    expected = [plain.greedy(record, 5) for record in RECORDS]
    assert len(set(expected)) > 1
    assert model.reply_text(PAIRS, DecodingConfig(max_words=5), noise(PAIRS)) == expected


@torch.no_grad()
def test_sampling_follows_each_pairs_own_noise(network):
    model, last = opened(network("llama")), PAIRS.take(np.array([2]))

    def replies(pairs, seed=0, **decoding):
        return model.reply_text(pairs, DecodingConfig(max_words=5, **decoding), noise(pairs, seed))

    sampled = replies(PAIRS, method="top_p")
    assert replies(last, method="top_p") == sampled[2:]
    assert replies(PAIRS, 1, method="top_p") != sampled
    assert replies(PAIRS, method="top_p", top_p=1e-6) == replies(PAIRS) != sampled
    assert replies(last, method="beam") == replies(PAIRS, method="beam")[2:]
    assert replies(PAIRS, method="beam") != replies(PAIRS)


def test_a_reply_is_learnt_after_the_result_that_it_rests_on(network, tmp_path):
    folder = shutil.copytree(network("llama"), tmp_path / "model")
    assert not Pretrained.shows_tools(opened(folder).settings)
    (folder / "chat_template.jinja").write_text(shipped()["qwen2_5"])
    model, messages = opened(folder), talk("ucta")
    assert Pretrained.shows_tools(model.settings)

    pairs = corpus_from_dialogues([{"messages": messages, "tools": TOOLS}], DataConfig()).train
    plain = Plain(folder, "llama")
    prompt = plain.tokeniser.apply_chat_template(messages[:3], TOOLS, add_generation_prompt=True)
    target = plain.tokeniser.encode("word3.</s>")
    expected = plain.fit(prompt["input_ids"], target)[0] * len(target)
    torch.testing.assert_close(model.fit(pairs).nats, expected[None])


def test_gradient_checkpointing_computes_twice_and_changes_no_number(network):
    weights, passes = [], []
    for saving in (False, True):
        model = opened(network("gpt2"), gradient_checkpointing=saving).train()
        layer = model.network.transformer.h[0].mlp
        layer.register_forward_pre_hook(lambda *_, saving=saving: passes.append(saving))
        torch.manual_seed(0)
        train_step(model, np.arange(3), 0)
        weights.append(model.state_dict())
    assert passes == [False, True, True]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_conformance(tmp_path, kind):
    # One layer of T5 loses its place in a word that is spelt letter by letter.
    texts = [text for context, response in _PAIRS for text in (*context, response)]
    folder = write_network(tmp_path, kind, texts)
    check_model("pretrained", steps=60, path=str(folder), learning_rate=0.01)


def test_a_pair_is_tokenised_once_and_never_taken_for_another_corpus_s(tmp_path, monkeypatch):
    model, calls = opened(write_network(tmp_path, "llama")), []
    tokenise = model.chat.example_and_cut
    monkeypatch.setattr(model.chat, "example_and_cut", lambda *x: calls.append(1) or tokenise(*x))
    nats = model.fit(PAIRS).nats
    assert torch.allclose(model.fit(PAIRS.take(np.array([2, 0]))).nats, nats[[2, 0]])
    assert model.count_cut(PAIRS)["pairs"] == len(calls) == 3
    # Its one pair has the ids of the first above.
    other = corpus_from_dialogues([{"context": ["a dog"], "response": "often"}], DataConfig()).train
    assert model.fit(other).tokens.item() < model.fit(PAIRS).tokens[0]
