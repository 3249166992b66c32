import numpy as np
import pytest
import torch

from ray_amcl.config.data import DataConfig
from ray_amcl.config.models.pretrained import PretrainedSettings
from ray_amcl.corpus.corpus import corpus_from_dialogues
from ray_amcl.models.base import Setup
from ray_amcl.models.pretrained import likelihood
from ray_amcl.models.pretrained.model import Pretrained
from tests.pretrained.test_model import PAIRS, opened

TALKS = [
    ["the cat", "sees a bird", "a red bird", "often", "the old house", "hears the river now"],
    ["a dog", "likes the tree", "a small tree", "the cat sees"],
]


def conversations(history):
    records = [
        {
            "messages": [
                {"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(c)
            ]
        }
        for c in TALKS
    ]
    return corpus_from_dialogues(records, DataConfig(history=history)).train


def gradients(model, nats):
    """Each pair has a weight of its own, so that no two may change places."""
    return torch.autograd.grad(nats @ torch.arange(1.0, len(nats) + 1), [*model.parameters()])


@pytest.mark.parametrize(
    ("kind", "history", "settings", "rows"),
    [
        ("llama", 9, {}, 2),
        ("gpt2", 9, {}, 2),
        ("llama", 1, {}, 5),
        ("llama", 9, {"max_context": 16}, 5),
        ("t5", 9, {}, 6),
    ],
)
def test_a_conversation_takes_one_row_and_each_reply_scores_as_alone(
    network, kind, history, settings, rows
):
    model, read = opened(network(kind), **settings), []
    pairs = conversations(history).take(np.array([1, 4, 2, 0, 3, 1]))
    alone = [model.fit(pairs.take(np.array([pair]))) for pair in range(len(pairs))]
    nats, *rest = map(torch.cat, zip(*alone, strict=True))
    model.network.register_forward_pre_hook(
        lambda _, __, named: read.append(len(named["input_ids"])), with_kwargs=True
    )
    together = model.fit(pairs)
    assert sum(read) == rows
    torch.testing.assert_close(tuple(together), (nats, *rest))
    torch.testing.assert_close(
        gradients(model, together.nats), gradients(model, nats), atol=1e-3, rtol=1e-4
    )


@pytest.mark.parametrize("kind", ["llama", "gpt2", "gpt_neox"])
def test_a_pass_reads_no_value_back_from_the_device(network, kind):
    model = opened(network(kind)).train()
    model.fit(PAIRS)  # the first looks at what follows the output layer
    with torch.profiler.profile() as profile:
        model.fit(PAIRS)
    assert "aten::item" not in {event.name for event in profile.events()}


def test_a_row_is_read_within_a_longest_that_begins_with_it():
    draw = np.random.default_rng(0)
    for _ in range(50):
        rows = [draw.integers(2, size=draw.integers(1, 5)).tolist() for _ in range(8)]
        hosts = likelihood.hosts_of(rows)
        assert all(rows[host][: len(row)] == row for row, host in zip(rows, hosts, strict=True))
        longest = {(*a,) for a in rows if not any(b[: len(a)] == a != b for b in rows)}
        assert len(set(hosts)) == len(longest)


@pytest.mark.parametrize("kind", ["llama", "gemma2", "bart"])
def test_many_logits_are_not_kept_and_give_the_same_gradient(network, monkeypatch, kind):
    model = opened(network(kind))
    vocabulary = len(model.chat.tokeniser)

    def fit():
        kept = []

        def keep(tensor):
            kept.append(
                len(tensor) if tensor.shape[1:] == (vocabulary,) and tensor.is_contiguous() else 0
            )
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            nats = model.fit(PAIRS).nats
        return sum(kept), (nats, gradients(model, nats))

    all_kept, expected = fit()
    monkeypatch.setattr(likelihood, "LOGITS_AT_ONCE", 3 * vocabulary)
    monkeypatch.setattr(likelihood, "PARTS_KEPT", 1)
    few_kept, found = fit()
    assert few_kept < all_kept / 4
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("saving", [False, True])
def test_a_pythias_gradient_survives_huge_attention_scores(network, saving):
    model = opened(network("gpt_neox"), gradient_checkpointing=saving).train()
    attention = model.network.gpt_neox.layers[0].attention
    biases = attention.query_key_value.bias, attention.dense.bias
    with torch.no_grad():
        biases[0].view(2, 3, 16)[:, :2, -1] = 1e4  # [heads, query key value, width]
    before, after = torch.autograd.grad(model.fit(PAIRS).nats.sum(), biases)
    # Attention's weights sum to 1, so the values' bias passes through it unchanged.
    expected = after @ attention.dense.weight
    torch.testing.assert_close(
        before.view(2, 3, 16)[:, 2].flatten(), expected, atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("lora", [None, 4])
def test_a_pythias_loss_survives_bf16(network, lora):
    settings = PretrainedSettings(name="pretrained", path=str(network("gpt_neox")), lora=lora)
    losses = []
    for bf16 in (False, True):
        model = Pretrained(settings, Setup([], [], bf16=bf16)).eval()
        for name, each in model.named_parameters():
            if "query_key_value" in name and "lora" not in name and each.dim() == 1:
                each.data.view(2, 3, 16)[:, :2, -1] = 1e3
            elif "attention" in name and "lora" not in name and each.dim() == 2:
                each.data *= 16
        with torch.no_grad(), torch.autocast("cpu", enabled=bf16):
            losses.append(model.fit(PAIRS).nats)
    torch.testing.assert_close(*losses, atol=0.01, rtol=0)


def test_rows_are_cut_where_that_saves_more_than_a_pass_costs():
    lengths = np.array([10, 12, 50, 51, 200])
    groups = likelihood.of_like_length(np.arange(5), lengths, cost=20)
    assert [each.tolist() for each in groups] == [[0, 1], [2, 3], [4]]
