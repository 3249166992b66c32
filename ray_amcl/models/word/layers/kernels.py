"""The word models' hand-written gradients: the LSTM and GRU recurrences, and the word loss.

On a CPU, torch's packed RNNs record a dozen operations a step and form a weight gradient at each.
Here the loops hold only what depends on the step before; all else is done once, over all tokens.

Shapes: D directions, which share one loop; B sequences, longest first; N real tokens in packed
order; H hidden units; V words. States live in [D, B + N, H]: the initial ones, then one a token.
"""

from collections.abc import Sequence
from itertools import cycle, pairwise
from typing import Any

import torch
from torch import Tensor

from ray_amcl.models.word.layers.products import product, summed_outer

# (gradient, the function's output) to the gradient of its input, in one pass.
_through_sigmoid = torch.ops.aten.sigmoid_backward
_through_tanh = torch.ops.aten.tanh_backward

# Words are scored in blocks of this many logits, which stay in the cache until they are used.
_BLOCK = 1 << 20
# In fp32, a CPU's product is a third faster over this many words at a time than over 20,000.
_TILE = 512


def _steps(sizes: list[int], *tensors: Tensor) -> list[Sequence[Tensor]]:
    """For each [D, N, ...], a view of every step's tokens."""
    return [tensor.split(sizes, 1) for tensor in tensors]


def _earlier(sizes: list[int], states: Tensor) -> Sequence[Tensor]:
    """For each step, a view of the states that its tokens start from."""
    cuts = [n for was, now in pairwise([sizes[0], *sizes, 0]) for n in (now, was - now)]
    return states.split(cuts, 1)[:-2:2]


def _states(initial: Tensor, tokens: int) -> Tensor:
    directions, sequences, width = initial.shape
    states = initial.new_empty(directions, sequences + tokens, width)
    states[:, :sequences] = initial
    return states


def _padded_in_front(gradient: Tensor, sequences: int) -> Tensor:
    return torch.nn.functional.pad(gradient, (0, 0, sequences, 0))


class Lstm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        gates: Tensor,  # [D, N, 4H] the inputs' share, both biases included; overwritten
        weight: Tensor,  # [D, 4H, H]
        initial: Tensor,  # [D, B, 2H] hidden state, then cell
        sizes: list[int],
    ) -> Tensor:  # [D, N, H]
        first, recurrent = sizes[0], weight.mT.contiguous()
        hidden, cells = (_states(each, gates.shape[1]) for each in initial.chunk(2, -1))
        candidates, squashed = (
            torch.empty_like(hidden[:, first:]),
            torch.empty_like(cells[:, first:]),
        )
        outputs = (candidates, squashed, cells[:, first:], hidden[:, first:])
        views = _steps(sizes, gates, *gates.chunk(4, -1), *outputs)
        for h_was, c_was, all_gates, i, f, g, o, candidate, tanh_c, c, h in zip(
            _earlier(sizes, hidden), _earlier(sizes, cells), *views, strict=True
        ):
            all_gates += product(h_was, recurrent)
            torch.tanh(g, out=candidate)
            all_gates.sigmoid_()
            torch.mul(f, c_was, out=c).addcmul_(i, candidate)
            torch.mul(o, torch.tanh(c, out=tanh_c), out=h)
        ctx.sizes = sizes
        ctx.save_for_backward(gates, weight, hidden, cells, candidates, squashed)
        return hidden[:, first:]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        gates, weight, hidden, cells, candidates, squashed = ctx.saved_tensors
        sizes, first = ctx.sizes, ctx.sizes[0]
        i, f, _, o = gates.chunk(4, -1)
        # Each gate's gradient is a factor known now, times the cell's or (for o) the state's.
        factors = [
            _through_sigmoid(candidates, i),
            _through_sigmoid(torch.cat(list(_earlier(sizes, cells)), 1), f),
            _through_tanh(i, candidates),
            _through_sigmoid(squashed, o),
        ]
        d_gates = torch.stack(factors, 2)  # [D, N, 4, H]
        d_hidden, d_cells = _padded_in_front(gradient, first), torch.zeros_like(cells)
        views = _steps(
            sizes,
            *(d_gates.flatten(2), d_gates[:, :, :3], d_gates[:, :, 3], _through_tanh(o, squashed)),
            *(f, d_hidden[:, first:], d_cells[:, first:], d_cells[:, first:, None]),
        )
        steps = zip(_earlier(sizes, d_hidden), _earlier(sizes, d_cells), *views, strict=True)
        for dh_was, dc_was, d_all, d_ifg, d_o, h_to_c, forget, dh, dc, dc_wide in reversed(
            [*steps]
        ):
            dc.addcmul_(dh, h_to_c)
            d_ifg *= dc_wide
            d_o *= dh
            torch.mul(dc, forget, out=dc_was)
            dh_was += product(d_all, weight)
        d_gates = d_gates.flatten(2)
        d_weight = summed_outer(d_gates, torch.cat(list(_earlier(sizes, hidden)), 1))
        return d_gates, d_weight, torch.cat([d_hidden[:, :first], d_cells[:, :first]], -1), None


class Gru(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        gates: Tensor,  # [D, N, 3H] the inputs' share with its bias; overwritten
        weight: Tensor,  # [D, 3H, H]
        bias: Tensor,  # [D, 1, 3H] of the recurrent share
        initial: Tensor,  # [D, B, H]
        sizes: list[int],
    ) -> Tensor:  # [D, N, H]
        first, width, recurrent = sizes[0], initial.shape[-1], weight.mT.contiguous()
        hidden, shares = _states(initial, gates.shape[1]), torch.empty_like(gates)
        views = _steps(
            sizes,
            *(shares, *shares.split(2 * width, -1)),
            *(gates[..., : 2 * width], *gates.chunk(3, -1), hidden[:, first:]),
        )
        for h_was, share, share_rz, share_n, rz, r, z, n, h in zip(
            _earlier(sizes, hidden), *views, strict=True
        ):
            torch.add(product(h_was, recurrent), bias, out=share)
            rz.add_(share_rz).sigmoid_()
            n.addcmul_(r, share_n).tanh_()
            torch.lerp(n, h_was, z, out=h)
        ctx.sizes = sizes
        ctx.save_for_backward(gates, weight, hidden, shares[..., 2 * width :])
        return hidden[:, first:]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None]:
        gates, weight, hidden, share_n = ctx.saved_tensors
        sizes, first = ctx.sizes, ctx.sizes[0]
        r, z, n = gates.chunk(3, -1)
        before = torch.cat(list(_earlier(sizes, hidden)), 1)
        # Each gate's gradient is a factor known now, times the state's.
        to_n = _through_tanh(1 - z, n)
        factors = [_through_sigmoid(to_n * share_n, r), _through_sigmoid(before - n, z), to_n * r]
        d_shares = torch.stack(factors, 2)  # [D, N, 3, H]
        d_hidden = _padded_in_front(gradient, first)
        d_outputs = d_hidden[:, first:]
        views = _steps(sizes, d_shares, d_shares.flatten(2), z, d_outputs, d_outputs[:, :, None])
        steps = zip(_earlier(sizes, d_hidden), *views, strict=True)
        for dh_was, d_share, d_all, keep, dh, dh_wide in reversed([*steps]):
            d_share *= dh_wide
            dh_was += product(d_all, weight).addcmul_(dh, keep)
        d_gates = d_shares.flatten(2)
        d_weight, d_bias = summed_outer(d_gates, before), d_gates.sum(1, keepdim=True)
        # The inputs' share differs from the recurrent one only in n, where r does not scale it.
        torch.mul(to_n, d_outputs, out=d_shares[:, :, 2])
        return d_gates, d_weight, d_bias, d_hidden[:, :first], None


class WordLoss(torch.autograd.Function):
    """Projection, softmax and cross-entropy in one. Of size [N, V], it keeps one tensor alone."""

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,  # [N, H]
        weight: Tensor,  # [V, H]
        bias: Tensor,  # [V]
        targets: Tensor,  # [N]
        learning: bool,  # if not, it keeps nothing, and one block serves all tokens
    ) -> tuple[Tensor, Tensor]:  # [N] nats; [N] the gold word's probability less the best other's
        rows = max(256, _BLOCK // len(weight)) if states.is_cpu else len(states)
        tile = _TILE if states.is_cpu and states.dtype == torch.float32 else len(weight)
        tiles = list(zip(bias.split(tile), weight.T.split(tile, 1), strict=True))
        errors = states.new_empty(len(states) if learning else min(rows, len(states)), len(weight))
        places = torch.arange(len(states), device=states.device)
        golds, rivals = [], []
        for block, gold, room in zip(
            states.split(rows), targets.split(rows), cycle(errors.split(rows))
        ):
            error = room[: len(block)]
            for (biases, weights), logits in zip(tiles, error.split(tile, 1), strict=True):
                torch.addmm(biases, block, weights, out=logits)
            torch.softmax(error, -1, out=error)
            at_gold = (places[: len(gold)], gold)
            golds.append(error[at_gold])
            error[at_gold] = golds[-1] - 1  # the gradient, and now below every rival
            rivals.append(error.amax(1))
        probability = torch.cat(golds).float()
        margin = probability - torch.cat(rivals)
        ctx.mark_non_differentiable(margin)
        ctx.save_for_backward(states, weight, errors)
        return -probability.clamp_min(torch.finfo(torch.float32).tiny).log(), margin

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        states, weight, errors = ctx.saved_tensors
        # Scaling the narrow side of each product saves a pass over [N, V].
        scale = gradient.to(states.dtype)[:, None]
        d_weight = errors.T @ (states * scale)
        return (errors @ weight) * scale, d_weight, (scale.T @ errors)[0], None, None
