from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_sequence

from ray_amcl.models.noise import FixedNoise
from ray_amcl.models.tensors import round_up
from ray_amcl.models.word.layers import kernels
from ray_amcl.models.word.layers.attention import Attention
from ray_amcl.models.word.layers.output import WordOutput
from ray_amcl.models.word.layers.packing import Packing
from ray_amcl.models.word.layers.products import Linear, product, summed_outer
from ray_amcl.models.word.layers.recurrent import Recurrent

CPU = torch.device("cpu")
LENGTHS = st.lists(st.integers(1, 7), min_size=1, max_size=20).map(np.array)


def assert_same_gradients(ours, theirs, inputs):
    weights = torch.randn_like(theirs)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad((each * weights).sum(), inputs) for each in (ours, theirs))
    )


@given(LENGTHS)
def test_packing_is_torchs(lengths):
    packing, values = Packing(lengths, CPU), np.arange(lengths.sum())
    rows = list(torch.tensor(values).split(lengths.tolist()))
    expected = pack_sequence(sorted(rows, key=len, reverse=True))
    packed = packing.pack(values)
    assert packed.tolist() == expected.data.tolist()
    assert packing.sizes == expected.batch_sizes.tolist()
    assert packed[packing.last].tolist() == [row[-1] for row in rows]
    assert packed[packing.reverse][packing.last].tolist() == [row[0] for row in rows]
    assert packing.sum(packed).tolist() == [row.sum() for row in rows]


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("bidirectional", [False, True])
@settings(max_examples=10)
@given(lengths=LENGTHS)
def test_the_kernels_equal_the_stock_path_that_a_gpu_takes(cell, bidirectional, lengths):
    torch.manual_seed(0)
    rnn, packing = (
        Recurrent(cell, 3, 4, layers=2, bidirectional=bidirectional).double(),
        Packing(lengths, CPU),
    )
    tokens = torch.randn(lengths.sum(), 3, dtype=torch.double, requires_grad=True)
    state = torch.randn(
        len(lengths), 2 * rnn.directions, rnn.state_size, dtype=torch.double, requires_grad=True
    )
    stock = rnn.through_stock(tokens, packing, state[packing.order].transpose(0, 1))
    assert_same_gradients(rnn(tokens, packing, state), stock, [tokens, state, *rnn.parameters()])


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_clipped_gradients_equal_plain_torchs(cell, bidirectional):
    torch.manual_seed(0)
    rnn, tokens = Recurrent(cell, 3, 4, layers=2, bidirectional=bidirectional), torch.randn(5, 2, 3)
    plain = deepcopy(rnn.stock)
    rnn(tokens.flatten(0, 1), Packing(np.array([5, 5]), CPU)).sum().backward()
    plain(tokens)[0].sum().backward()
    for each in (rnn, plain):
        assert torch.nn.utils.clip_grad_norm_(each.parameters(), 0.5) > 1
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (rnn, plain)))


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_a_gpus_dropout_between_layers_equals_plain_torchs(cell, bidirectional):
    rnn = Recurrent(cell, 3, 4, layers=3, bidirectional=bidirectional, dropout=0.5)
    tokens, start = torch.randn(6, 3), torch.randn(3 * rnn.directions, 2, rnn.state_size)
    packing, parts = Packing(np.array([4, 2]), CPU), start.split(4, -1)
    packed = torch.nn.utils.rnn.PackedSequence(tokens, torch.tensor(packing.sizes))
    torch.manual_seed(0)
    plain = rnn.stock(packed, parts if cell == "lstm" else start)[0].data
    torch.manual_seed(0)
    assert_same_gradients(rnn.through_stock(tokens, packing, start), plain, [*rnn.parameters()])


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_steps_one_by_one_equal_the_whole_sequence(cell):
    torch.manual_seed(0)
    rnn, tokens = Recurrent(cell, 3, 4, layers=2), torch.randn(5, 2, 3)
    state = torch.randn(2, 2, rnn.state_size)
    whole = rnn(tokens.flatten(0, 1), Packing(np.array([5, 5]), CPU), state).view(5, 2, 4)
    for step in range(5):
        output, state = rnn.step(tokens[step], state)
        torch.testing.assert_close(output, whole[step])


@pytest.mark.parametrize("share", [0.02, 0.88])
def test_a_gru_starts_by_keeping_the_given_share_of_its_state(share):
    layer = Recurrent("gru", 3, 4)
    for parameter in layer.parameters():
        parameter.data.zero_()  # so the candidate state is 0, and only what is kept comes out
    layer.start_keeping(share)
    outputs, _ = layer.stock(torch.ones(1, 3), torch.ones(1, 4))
    torch.testing.assert_close(outputs, torch.full((1, 4), share))


def test_the_word_loss_equals_cross_entropy_across_blocks(monkeypatch):
    monkeypatch.setattr(kernels, "_BLOCK", 1)
    monkeypatch.setattr(kernels, "_TILE", 4)
    torch.manual_seed(0)
    output, states, targets = (
        WordOutput(5, 9),
        torch.randn(600, 5, requires_grad=True),
        torch.randint(9, (600,)),
    )
    nats, margins = output.token_losses(states, targets)
    assert_same_gradients(
        nats / 600,
        F.cross_entropy(output(states), targets, reduction="none") / 600,
        [states, *output.parameters()],
    )
    p = output(states).softmax(1).tolist()
    expected = [
        row[gold] - max(row[:gold] + row[gold + 1 :])
        for row, gold in zip(p, targets.tolist(), strict=True)
    ]
    assert margins.tolist() == pytest.approx(expected, abs=1e-6)
    with torch.no_grad():
        assert all(map(torch.equal, output.token_losses(states, targets), (nats, margins)))


@pytest.mark.parametrize("causal", [False, True])
@settings(max_examples=10)
@given(lengths=st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, max_size=40))
def test_attention_equals_one_sequence_at_a_time(causal, lengths):
    torch.manual_seed(0)
    asking = Packing(np.array(lengths)[:, 0], CPU)
    asked = asking if causal else Packing(np.array(lengths)[:, 1], CPU)
    q, k, v = (
        torch.randn(each.lengths.sum(), 4, requires_grad=True) for each in (asking, asked, asked)
    )
    expected = torch.zeros_like(q)
    for row in range(len(lengths)):
        scores = q[asking.rows == row] @ k[asked.rows == row].T / 2
        if causal:
            scores = scores + torch.full_like(scores, -torch.inf).triu(1)
        expected[asking.rows == row] = scores.softmax(1) @ v[asked.rows == row]
    assert_same_gradients(Attention(asking, asked, causal)(q, k, v), expected, [q, k, v])


@given(st.integers(1, 10**6), st.integers(1, 6))
def test_rounding_up_is_to_the_next_number_of_few_bits(count, bits):
    rounded = round_up(count, bits)
    assert count <= rounded < count * (1 + 2 ** (1 - bits))
    assert len(f"{rounded:b}".rstrip("0")) <= bits


def test_the_rows_added_for_bf16_change_no_product():
    rows, weight = (
        torch.randint(-2, 3, (2, 67, 3)).bfloat16(),
        torch.randint(-2, 3, (2, 3, 5)).bfloat16(),
    )
    assert product(rows, weight).equal(rows @ weight)
    assert summed_outer(rows, rows).equal(rows.mT @ rows)
    linear = Linear(3, 5).bfloat16()
    torch.testing.assert_close(linear(rows[0]), F.linear(rows[0], linear.weight, linear.bias))


def test_fixed_noise_is_standard_and_belongs_to_its_key():
    many = FixedNoise(np.arange(4000), 0, CPU)
    first, second = many.normal(3), many.normal(3)
    draws = torch.cat([first, second], 1)
    torch.testing.assert_close(draws.T.cov(), torch.eye(6), atol=0.07, rtol=0)
    assert draws.mean().abs() < 0.03
    assert FixedNoise(np.array([7, 2]), 0, CPU).normal(3).equal(first[[7, 2]])
    assert not FixedNoise(np.array([7, 2]), 1, CPU).normal(3).equal(first[[7, 2]])
