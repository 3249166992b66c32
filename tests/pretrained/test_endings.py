"""A tuned model says its reply, all of it and no more."""

import re

import numpy as np
import peft
import pytest
import torch
import transformers

from ray_amcl import UserError
from ray_amcl.config.data import DataConfig
from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.config.run import DecodingConfig
from ray_amcl.corpus.corpus import corpus_from_dialogues
from ray_amcl.models.base import Setup
from ray_amcl.models.pretrained.chat import Chat
from ray_amcl.models.pretrained.model import Pretrained
from ray_amcl.reading.chat import message
from ray_amcl.training.micro_batches import train_step
from tests.pretrained.networks import CHAT_ML, CLOSE, END, auto_class, shipped, tokeniser
from tests.pretrained.test_chat import TALK
from tests.pretrained.test_model import noise

PAIRS = corpus_from_dialogues([{"context": ["the cat"], "response": "a dog"}], DataConfig()).train
MARKS = re.compile(r"<\|\w+\|>|<(?:start|end)_of_\w+>")


def base(source, folder, template=CHAT_ML, stops=(END,), untrained=()):
    """A model that stops at `stops`, whose `untrained` tokens share their row with many others."""
    network, spelling = auto_class("llama").from_pretrained(source), tokeniser(template)
    rows = network.lm_head.weight.data
    rows *= 1.5 / rows.norm(dim=1).mean()  # so that adapters alone can make it sure
    rows[[*untrained, *range(150, 200)]] = rows[150].clone()
    network.generation_config.eos_token_id = list(stops)
    network.save_pretrained(folder / "base")
    spelling.save_pretrained(folder / "base")
    return folder / "base"


def opened(folder):
    settings = PretrainedSettings(name="pretrained", path=str(folder), lora=8, learning_rate=0.02)
    torch.manual_seed(0)
    return Pretrained(settings, Setup([], [], train=PAIRS, steps=30))


def tuned(folder):
    model = opened(folder)
    for step in range(30):
        train_step(model, np.arange(1), step)
    with torch.no_grad():
        return model, model.eval().reply_text(PAIRS, DecodingConfig(max_words=9), noise(PAIRS))[0]


@pytest.mark.parametrize(
    ("stops", "untrained", "end"),
    [([END], [], "</s>"), ([END, CLOSE], [CLOSE], "</s>"), ([END, CLOSE], [], "<|close|>")],
    ids=["the base would run on", "untrained", "the template's will do"],
)
def test_saved_adapters_stop_in_plain_peft(network, tmp_path, stops, untrained, end):
    model, reply = tuned(base(network("llama"), tmp_path, stops=stops, untrained=untrained))
    assert reply == "a dog"
    for name, content in model.export().items():
        (tmp_path / name).write_bytes(content)
    theirs = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path)
    spelling = transformers.AutoTokenizer.from_pretrained(tmp_path)
    prompt = spelling.apply_chat_template(
        [message("user", "the cat")], add_generation_prompt=True, return_tensors="pt"
    )
    tokens = theirs.generate(**prompt, max_new_tokens=20)[0, prompt["input_ids"].shape[1] :]
    assert spelling.decode(tokens) == "a dog" + end


def test_adapters_that_could_never_stop_are_refused(network, tmp_path):
    with pytest.raises(UserError, match=r"never learnt.*model\.lora=null"):
        opened(base(network("llama"), tmp_path, untrained=[END, CLOSE]))


def test_a_templates_header_is_no_part_of_a_reply(network, tmp_path):
    channelled = CHAT_ML.replace(
        "\n{{ m.content", "\n{{ 'tree<|open|>' if loop.index > 1 }}{{ m.content"
    )
    assert tuned(base(network("llama"), tmp_path, channelled))[1] == "a dog"


def test_under_every_template_that_trl_ships_what_is_learnt_reads_back_as_the_reply():
    spelling, config = tokeniser(), transformers.LlamaConfig(max_position_embeddings=10_000)
    spelling.bos_token = "<pad>"
    spelling.add_tokens(sorted(set(MARKS.findall("".join(shipped().values())))), True)
    assert len(shipped()) > 100
    for name, spelling.chat_template in shipped().items():
        chat = Chat(spelling, config, 9000, None)
        prompt, target = chat.example(TALK, "Call us.")
        assert all(each["content"] in spelling.decode(prompt) for each in TALK), name
        # A model that has learnt the example goes on with it, up to its end token.
        asked, (*learnt, end) = chat.prompt(TALK), prompt + target
        assert learnt[: len(asked)] == asked, name
        assert end == chat.end and end not in learnt[len(asked) :], name
        assert chat.text(learnt[len(asked) :]) == "Call us.", name


@pytest.mark.parametrize("kind", ["falcon_h1", "mamba"])
def test_every_adapter_of_a_mamba_learns(network, tmp_path, kind):
    model = opened(network(kind))
    model.fit(PAIRS).nats.sum().backward()
    learning = {name: each for name, each in model.named_parameters() if "lora_B" in name}
    assert any("in_proj" in name for name in learning)
    assert all(each.grad.any() for each in learning.values())
    assert b"out_proj" in model.export()["adapter_config.json"]
