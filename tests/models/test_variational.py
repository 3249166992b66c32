"""The parts of CVAE, VHRED, VHCR and CVAE-CO that their papers are about."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from ray_amcl.models.noise import FixedNoise
from ray_amcl.models.word.layers.gaussian import Gaussian
from tests.plain.seq2seq import IGNORED, START, UNKNOWN, padded_responses
from tests.tiny import tiny_trainer

CPU = torch.device("cpu")


@pytest.fixture
def build(corpus_file):
    def build(name, *settings):
        settings = (f"model.{each}" for each in (f"name={name}", *settings))
        model = tiny_trainer(corpus_file, *settings).model
        return model, model.training_pairs(np.arange(40))

    return build


def noise_for(pairs):
    return FixedNoise(np.arange(len(pairs)), 0, CPU)


def normal(gaussian):
    return Normal(gaussian.mean, gaussian.log_variance.exp().sqrt())


def watch(module):
    """The arguments and the result of each call from now on."""
    calls = []
    module.register_forward_hook(lambda _, inputs, output: calls.append((inputs, output)))
    return calls


def test_kl_equals_torchs():
    values = torch.randn(4, 6, 5, generator=torch.Generator().manual_seed(0))
    q, p = Gaussian(*values[:2]), Gaussian(*values[2:])
    torch.testing.assert_close(q.kl(p), kl_divergence(normal(q), normal(p)).sum(1))
    torch.testing.assert_close(q.kl(), kl_divergence(normal(q), Normal(0, 1)).sum(1))


def test_samples_have_the_mean_and_the_variance():
    mean, variance = torch.tensor([[1.0, -2.0], [0.25, 4.0]])
    gaussian = Gaussian(mean.expand(20_000, -1), variance.log().expand(20_000, -1))
    samples = gaussian.sample(FixedNoise(np.arange(20_000), 0, CPU))
    torch.testing.assert_close(samples.mean(0), mean, atol=0.05, rtol=0)
    torch.testing.assert_close(samples.var(0), variance, atol=0, rtol=0.05)


@pytest.mark.parametrize("name", ["cvae", "vhred", "vhcr"])
@pytest.mark.parametrize(("step", "weight"), [(0, 1 / 6), (2, 1 / 2), (11, 1)])
def test_the_objective_is_the_annealed_lower_bound(build, name, step, weight):
    model, pairs = build(name, "kl_annealing=0.5", "free_nats=0")  # of 12 steps
    posteriors, priors = watch(model.recognition), watch(model.prior)
    whole = watch(model.conversation_recognition) if name == "vhcr" else []
    nats, _, _, loss, logs, _ = model.objective(pairs, noise_for(pairs), step)
    kl = kl_divergence(normal(posteriors[0][1]), normal(priors[0][1])).sum()
    kl += sum(kl_divergence(normal(each), Normal(0, 1)).sum() for _, each in whole)
    tokens = (padded_responses(pairs, 99, 7)[1] != IGNORED).sum()
    torch.testing.assert_close(logs["kl"], kl / tokens)
    bound = (nats.sum() + weight * kl) / tokens
    torch.testing.assert_close(loss, bound + (logs["bag_of_words"] if name == "cvae" else 0))


@pytest.mark.parametrize(("free_nats", "charged"), [(0.01, True), (100, False)])
def test_the_kl_is_charged_only_above_the_free_nats(build, free_nats, charged):
    model, pairs = build("vhred", f"free_nats={free_nats}")
    model.objective(pairs, noise_for(pairs), 11).scalar().backward()
    assert any(each.grad.any() for each in model.prior.parameters()) == charged


def test_the_bag_of_words_loss_scores_each_token_under_one_distribution(build):
    model, pairs = build("cvae")
    bags, targets = watch(model.to_bag), padded_responses(pairs, 99, 7)[1]
    logs = model.objective(pairs, noise_for(pairs), 0).logs
    logits = bags[0][1][:, :, None].expand(-1, -1, targets.shape[1])
    expected = torch.nn.functional.cross_entropy(logits, targets)
    torch.testing.assert_close(logs["bag_of_words"], expected)
    without, _ = build("cvae", "bag_of_words=false")
    assert "bag_of_words" not in without.objective(pairs, noise_for(pairs), 0).logs


def test_word_drop_hides_words_from_the_decoder_in_training_alone(build):
    model, pairs = build("vhred", "word_drop=1")
    embedded = watch(model.embedding)
    model.objective(pairs, noise_for(pairs), 0)
    ((encoders,), _), ((decoders,), _) = embedded
    assert UNKNOWN not in encoders
    assert decoders.tolist() == [START] * len(pairs) + [UNKNOWN] * (len(decoders) - len(pairs))
    embedded.clear()
    model.eval().held_out(pairs, noise_for(pairs))
    assert not any(UNKNOWN in ids for (ids,), _ in embedded)


def test_utterance_drop_hides_turns_from_the_context_in_training_alone(build):
    model, pairs = build("vhcr", "utterance_drop=1")
    # Other words, in as many turns.
    other = replace(pairs, context=pairs.context.with_values(pairs.context.values + 1))
    for training in (True, False):
        conditions = [model.train(training).condition(x, noise_for(x)) for x in (pairs, other)]
        assert torch.equal(*conditions) == training


def test_the_conversations_posterior_reads_the_context_and_then_the_response(build):
    model, pairs = build("vhcr")
    read = watch(model.conversation)
    model.infer(pairs, noise_for(pairs))
    (((turns, packing), _),) = read
    for pair, (row, real) in enumerate(zip(*packing.pad(turns), strict=True)):
        ids = np.append(pairs.context[pair], pairs.response[pair])
        torch.testing.assert_close(row[real], model.encoder.turns(pairs.turns, ids))


def moved_by(model, action):
    """The top-level modules whose weights `action` changes."""
    before = {name: each.clone() for name, each in model.state_dict().items()}
    action()
    changed = (name for name, each in model.named_parameters() if (each != before[name]).any())
    return {name.partition(".")[0] for name in changed}


def test_each_phase_of_cvae_co_moves_its_own_networks(build):
    model, pairs = build("cvae_co")
    loss, latent = model.objective(pairs, noise_for(pairs), 3), {"prior", "recognition", "to_code"}
    first = moved_by(model, lambda: model.optimisers["autoencoder"](loss.scalar(), 3))
    second = moved_by(model, loss.extra_steps)
    assert (first, second) == ({name for name, _ in model.named_children()} - latent, latent)


@pytest.mark.parametrize(("step", "share"), [(0, 5 / 6), (2, 1 / 2), (5, 0), (11, 0)])
def test_cvae_co_weans_its_decoder_from_the_true_code(build, step, share):
    model, pairs = build("cvae_co", "weaning=0.5")  # of 12 steps
    pairs, given = pairs.take(np.arange(400) % 40), watch(model.to_state)
    context, code = model.encoder(pairs, responses=True)
    model.objective(pairs, noise_for(pairs), step)
    is_true = (given[0][0][0] == torch.cat([context, code], -1)).all(1)
    assert is_true.float().mean().item() == pytest.approx(share, abs=0.07)
