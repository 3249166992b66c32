"""Cross-entropy, and what else a run reads from the same softmax."""

from typing import Any

import torch
from torch import Tensor


class TokenLoss(torch.autograd.Function):
    """With `log_softmax`, `topk` and their gradients, this takes over twice as long on a CPU."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, gold: Tensor, end: int) -> tuple[Tensor, Tensor]:
        """`logits` are [tokens, vocabulary]. Gives [tokens] the nats of `gold`, and [3, tokens]
        its probability less the best other's; its probability; and the log probability of ending
        if it is the `end`, or else of going on."""
        errors, gold = logits.softmax(1, dtype=torch.float32), gold[:, None]
        chance, going_on = errors.gather(1, gold)[:, 0], torch.log1p(-errors[:, end])
        errors.scatter_(1, gold, chance[:, None] - 1)  # the gradient, and now below every rival
        rival = errors.amax(1)
        # By way of the likeliest token, whose probability cannot underflow.
        behind = logits.amax(1).float() - logits.gather(1, gold)[:, 0].float()
        nats = behind - torch.maximum(chance, rival).log()
        rest = torch.stack([chance - rival, chance, going_on.where(gold[:, 0] != end, -nats)])
        ctx.mark_non_differentiable(rest)
        ctx.save_for_backward(errors)
        return nats, rest

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0] * gradient[:, None], None, None
