"""Lei et al.'s exemplar-augmented WAE, and its three phases of training."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ray_amcl.config.models.word import ExemplarWaeSettings
from ray_amcl.corpus.pairs import Pairs
from ray_amcl.models.base import Loss, Setup
from ray_amcl.models.noise import Noise
from ray_amcl.models.tensors import upload
from ray_amcl.models.word.base import loss_of
from ray_amcl.models.word.layers.gaussian import Mixture
from ray_amcl.models.word.layers.output import WordFit
from ray_amcl.models.word.wae import Wae, in_fp32


class Evidence(NamedTuple):
    """The encodings of a batch and its exemplars. Along n = k + 1, the gold pair comes first."""

    contexts: Tensor  # [pairs, n, hidden] h(c_i)
    responses: Tensor  # [pairs, n, 2 × hidden] h(r_i)
    found: Tensor  # [pairs, n] False where there were too few matches

    @property
    def context(self) -> Tensor:
        return self.contexts[:, 0]

    def detach(self) -> "Evidence":
        return Evidence(self.contexts.detach(), self.responses.detach(), self.found)


class ExemplarWae(Wae):
    Settings = ExemplarWaeSettings

    def __init__(self, settings: ExemplarWaeSettings, setup: Setup) -> None:
        self.components = settings.exemplars + 1
        # With exemplars, one RecNet gives a component for each response. Without, it gives all.
        super().__init__(
            settings, setup, self.components, 1 if settings.retrieve else self.components
        )
        if (train := setup.train) is not None:
            self._pair_of = np.full(len(train.turns.words), -1)  # [turns] by its response
            self._pair_of[train.response] = np.arange(len(train))

    def objective(self, pairs: Pairs, noise: Noise, step: int) -> Loss:
        (end_of_first, end_of_second), indices = (
            self.setup.phase_ends,
            self._pair_of[pairs.response],
        )
        if step < end_of_first or indices.min() < 0:  # only training pairs have exemplars
            return loss_of(self.first_phase(pairs, noise))
        if step < end_of_second:
            return loss_of(self.second_phase(indices, noise))
        evidence = self.evidence(indices)
        if self.settings.posterior == "own" and self.settings.retrieve:
            z, drawn = self.from_one_exemplar(evidence, noise)
            pairs = self.training_pairs(self.with_exemplars(indices)[0][np.arange(len(z)), drawn])
        else:
            z = self.from_exemplars(evidence, noise)
        fit = self.reconstruct(evidence.context, z, self.responses(pairs))  # Eq. 8's first term
        fixed = evidence.detach()
        posterior = partial(self.from_exemplars, fixed, noise)
        return loss_of(fit, extra_steps=lambda: self.play(fixed.context, posterior, noise, step))

    def first_phase(self, pairs: Pairs, noise: Noise) -> WordFit:
        """Eq. 5: the gold response, from its own Gaussian."""
        context, response = self.encode(pairs)
        with in_fp32(context):
            z = self.q(self.recognition(context, response).components(noise)[:, 0])
        return self.reconstruct(context, z, self.responses(pairs))

    def second_phase(self, indices: np.ndarray, noise: Noise) -> WordFit:
        """Eq. 6: each exemplar's response, from its own Gaussian and the true context."""
        evidence, k = self.evidence(indices), self.settings.exemplars
        with in_fp32(evidence.contexts):
            posterior = self.posterior(evidence)
            z = self.q(posterior.components(noise)[:, 1:]).flatten(0, 1)
        exemplars = self.training_pairs(self.with_exemplars(indices)[0][:, 1:].ravel())
        fit = self.reconstruct(
            evidence.context.repeat_interleave(k, 0), z, self.responses(exemplars)
        )
        # Detached, or the loss could be lowered by moving weight to the gold component.
        weights = posterior.logits.softmax(1)[:, 1:].detach()
        nats, margins, tokens = ((weights * each.view(-1, k)).sum(1) for each in fit)
        return WordFit(nats, margins, tokens.clamp_min(1e-6))  # a pair may have no exemplar at all

    def with_exemplars(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[pairs, n] Each pair and its exemplars, with itself for any it lacks; and `found`."""
        rows = np.repeat(indices[:, None], self.components, 1)
        if self.setup.exemplars is not None:
            rows[:, 1:] = self.setup.exemplars[indices]
        return np.where(rows >= 0, rows, indices[:, None]), rows >= 0

    def evidence(self, indices: np.ndarray) -> Evidence:
        rows, found = self.with_exemplars(indices)
        contexts, responses = (
            each.unflatten(0, rows.shape) for each in self.encode(self.training_pairs(rows.ravel()))
        )
        return Evidence(contexts, responses, upload(found, self.setup.device))

    def posterior(self, evidence: Evidence) -> Mixture:
        """Eq. 1, weighted by Eq. 2: the softmax of these logits."""
        contexts, responses, found = evidence
        if not self.settings.retrieve:
            return self.recognition(evidence.context, responses[:, 0])
        true_context = contexts[:, :1].expand_as(contexts)
        _, mean, log_variance = self.recognition(true_context, responses)  # [pairs, n, 1, latent]
        similarity = F.cosine_similarity(true_context, contexts, dim=-1)
        return Mixture(
            similarity.masked_fill(~found, -torch.inf), mean[:, :, 0], log_variance[:, :, 0]
        )

    def from_exemplars(self, evidence: Evidence, noise: Noise) -> Tensor:
        """[pairs, latent] ẑ of Eq. 1."""
        with in_fp32(evidence.contexts):
            posterior = self.posterior(evidence)
            if self.settings.posterior == "sum":
                return self.q(posterior.blend(noise))
            return self.q(posterior.choose(noise))

    def from_one_exemplar(self, evidence: Evidence, noise: Noise) -> tuple[Tensor, np.ndarray]:
        """ẑ [pairs, latent] from one component, and [pairs] which.

        The weights get no gradient, or they would move to whichever reply is the easiest.
        """
        with in_fp32(evidence.contexts):
            posterior = self.posterior(evidence)
            drawn = (posterior.logits + noise.gumbel(self.components)).argmax(1)
            sample = posterior.components(noise).take_along_dim(drawn[:, None, None], 1)[:, 0]
            return self.q(sample), drawn.cpu().numpy()
