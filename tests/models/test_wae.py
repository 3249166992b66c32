"""Lei et al.'s equations, on values worked by hand, and which parameters each phase moves."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from ray_amcl.errors import UserError
from ray_amcl.models.noise import FixedNoise, Noise
from ray_amcl.models.word.exemplar_wae import Evidence
from ray_amcl.models.word.layers.gaussian import Mixture
from ray_amcl.training.micro_batches import train_step
from tests.plain.dialogwae import PlainDialogWae
from tests.plain.seq2seq import plain_name
from tests.tiny import tiny_trainer

CPU = torch.device("cpu")
BATCH = np.arange(6)


class Given(Noise):
    """Every normal draw is `normal`, and Gumbel noise is as given."""

    def __init__(self, rows=1, normal=0.0, gumbel=0.0):
        super().__init__(rows, CPU)
        self.values = normal, torch.tensor(gumbel)

    def normal(self, *shape):
        return torch.full((self.rows, *shape), self.values[0])

    def gumbel(self, *shape):
        return self.values[1].expand(self.rows, *shape)


def wae(corpus_file, *overrides):
    settings = [
        "model.name=exemplar_wae",
        "model.exemplars=2",
        "model.latent_size=2",
        "model.phase_epochs=0.1,0.1",
    ]
    return tiny_trainer(corpus_file, *settings, *overrides).model


def two_components(logits):
    """N(1, 2²) and N(10, 3²)."""
    return Mixture(logits, torch.tensor([[[1.0], [10.0]]]), torch.tensor([[[4.0], [9.0]]]).log())


def test_eq_1_and_3_draw_one_component_or_sum_them():
    mixture = two_components(torch.tensor([[0.25, 0.75]]).log())
    assert mixture.choose(Given(normal=1.0)).item() == pytest.approx(10 + 3)
    assert mixture.choose(Given(normal=-1.0, gumbel=[1.2, 0.0])).item() == pytest.approx(1 - 2)
    assert mixture.blend(Given(normal=1.0)).item() == pytest.approx(0.25 * 3 + 0.75 * 13)


def test_components_are_chosen_in_proportion_and_never_when_missing():
    logits = torch.tensor([0.25, 0.75, 0.0]).log().expand(4000, 3)
    mixture = Mixture(
        logits,
        torch.tensor([[0.0], [1.0], [99.0]]).expand(4000, 3, 1),
        torch.full((4000, 3, 1), -99.0),
    )
    assert mixture.choose(FixedNoise(np.arange(4000), 0, CPU)).mean() == pytest.approx(
        0.75, abs=0.02
    )


def test_the_choice_passes_the_soft_gradient():
    logits = torch.zeros(1, 2, requires_grad=True)
    two_components(logits).choose(Given()).backward()
    # d softmax(l / τ) is ±0.25 / 0.1, and the samples are 9 apart.
    assert logits.grad[0].tolist() == pytest.approx([-22.5, 22.5])


def test_eq_2_weights_are_the_softmax_of_cosines(corpus_file):
    model, contexts = wae(corpus_file), torch.zeros(2, 3, 16)
    contexts[:, :, :2] = torch.tensor([[2.0, 0.0], [3.0, 4.0], [-1.0, 0.0]])  # cosines 1, 0.6, -1
    responses, found = torch.randn(2, 3, 32), torch.tensor([[True] * 3, [True, True, False]])
    posterior = model.posterior(Evidence(contexts, responses, found))
    expected = [[0.5538, 0.3712, 0.0750], [0.5987, 0.4013, 0.0]]
    assert posterior.logits.softmax(1).numpy() == pytest.approx(np.array(expected), abs=1e-4)
    # Eq. 1: each component comes from the true context, not from its exemplar's.
    alone = model.recognition(contexts[:, 0], responses[:, 1])
    torch.testing.assert_close(posterior.mean[:, 1], alone.mean[:, 0])


def test_eq_3_has_as_many_components_as_the_posterior(corpus_file):
    assert wae(corpus_file).prior(torch.zeros(5, 16)).mean.shape == (5, 3, 2)


def guess_evenly(model):
    nn.init.zeros_(model.output.weight)
    nn.init.zeros_(model.output.bias)
    return math.log(model.encoding.size)


def test_eq_5_is_the_gold_responses_loss(corpus_file):
    model = wae(corpus_file, "model.max_words=20")
    nats, pairs = guess_evenly(model), model.training_pairs(BATCH)
    expected = (pairs.response_words.lengths + 1) * nats
    assert model.first_phase(pairs, Given(6)).nats.tolist() == pytest.approx(expected)


def test_eq_6_sums_over_the_exemplars_alone(corpus_file):
    model = wae(corpus_file, "model.max_words=20")
    nats, exemplars = guess_evenly(model), model.setup.exemplars.copy()
    exemplars[:3] = [[10, 20], [30, -1], [-1, -1]]
    model.setup = replace(model.setup, exemplars=exemplars)
    encode = model.encode
    model.encode = lambda pairs: (torch.ones(len(pairs), 16), encode(pairs)[1])  # every cosine is 1
    tokens = model.setup.train.response_words.lengths + 1
    expected = [(tokens[10] + tokens[20]) / 3 * nats, tokens[30] / 2 * nats, 0]
    assert model.second_phase(np.arange(3), Given(3)).nats.tolist() == pytest.approx(expected)


def test_eq_6_cannot_be_lowered_by_moving_the_weights(corpus_file):
    model = wae(corpus_file)
    evidence = model.evidence(BATCH)
    evidence.contexts.retain_grad()
    model.evidence = lambda indices: evidence
    model.second_phase(BATCH, Given(6)).per_token().backward()
    assert evidence.contexts.grad[:, 0].any()
    assert not evidence.contexts.grad[:, 1:].any()


def test_eq_7_and_the_gradient_penalty(corpus_file):
    model = wae(corpus_file)
    model.critic = nn.Linear(3, 1)
    model.critic.weight.data = torch.tensor([[3.0, 4.0, 100.0]])  # D = 3 z₁ + 4 z₂ + 100 c + b
    context, posterior, prior = (
        torch.ones(2, 1),
        torch.tensor([[1.0, 0.0], [1.0, 2.0]]),
        torch.zeros(2, 2),
    )
    assert model.critic_gap(context, posterior, prior).item() == pytest.approx((3 + 11) / 2)
    assert model.gradient_penalty(
        context, posterior, prior, torch.rand(2, 1)
    ).item() == pytest.approx((5 - 1) ** 2)


@pytest.mark.parametrize(("frozen", "sign"), [("generators", 1), ("critic", -1)])
def test_eq_8_the_critic_widens_the_gap_and_the_generators_close_it(corpus_file, frozen, sign):
    model = wae(
        corpus_file,
        "model.latent_size=8",
        "model.gradient_penalty=0",
        "model.critic_rate=1e-5",
        "model.generator_rate=1e-5",
    )
    model.optimisers[frozen] = lambda loss, step: None
    evidence, noise = model.evidence(BATCH).detach(), Given(6, normal=0.5)
    before, after = (
        model.play(evidence.context, lambda: model.from_exemplars(evidence, noise), noise, 0)[
            "wasserstein"
        ]
        for _ in range(2)
    )
    assert sign * (after - before) > 0


@pytest.mark.parametrize(
    "variant", ["model.posterior=choose", "model.posterior=sum", "model.retrieve=false"]
)
@pytest.mark.parametrize("phase", [1, 2, 3])
def test_the_prior_and_the_critic_move_in_phase_three_alone(corpus_file, phase, variant):
    model = wae(corpus_file, variant)
    before = {name: each.clone() for name, each in model.named_parameters()}
    train_step(model, BATCH, (0, *model.setup.phase_ends)[phase - 1])
    moved = {
        name.split(".")[0]
        for name, each in model.named_parameters()
        if not each.equal(before[name])
    }
    autoencoder = {
        "embedding",
        "encoder",
        "recognition",
        "q",
        "to_state",
        "to_input",
        "decoder",
        "output",
    }
    assert moved == autoencoder | ({"prior", "g", "critic"} if phase == 3 else set())


def test_loss_is_of_the_prior_and_reconstruction_of_the_posterior(corpus_file):
    model = wae(corpus_file)
    before = model.held_out(model.training_pairs(BATCH), Given(6))
    nn.init.normal_(model.recognition.layers[-1].weight, std=5)
    after = model.held_out(model.training_pairs(BATCH), Given(6))
    assert after.nats.equal(before.nats)
    assert not after.logs["reconstruction"].equal(before.logs["reconstruction"])


def test_a_budget_without_a_third_phase_is_refused(corpus_file):
    with pytest.raises(UserError, match=r"model\.phase_epochs .* leaves none of the 12"):
        wae(corpus_file, "model.phase_epochs=1,0")


def test_each_distinct_turn_is_encoded_once(corpus_file):
    model, encoded = wae(corpus_file), []
    model.encoder.turn.register_forward_hook(lambda _, inputs, __: encoded.append(len(inputs[1])))
    pairs = model.training_pairs(np.tile(BATCH, 2))
    model.encode(pairs)
    assert encoded == [
        len({pairs.turns.texts[turn] for turn in [*pairs.context.values, *pairs.response]})
    ]


def test_a_dialogwae_update_equals_the_plain_one_that_encodes_again(corpus_file):
    # Encoding again differs only in seeing the encoder's new weights, so the encoder stands still.
    ours = tiny_trainer(
        corpus_file, "model.name=dialogwae", "model.optimiser=rmsprop", "model.learning_rate=1e-12"
    ).model
    plain, pairs = PlainDialogWae(ours), ours.training_pairs(BATCH)
    context, response = ours.encode(pairs)
    z = ours.from_response(context, response, Given(6, 0.3))
    loss = ours.reconstruct(context, z, ours.responses(pairs)).per_token()
    assert loss.item() == pytest.approx(
        plain.reconstruction_loss(pairs, Given(6, 0.3)).item(), abs=1e-5
    )

    before = {name: each.clone() for name, each in ours.named_parameters()}
    torch.manual_seed(0)
    train_step(ours, BATCH, 0)
    torch.manual_seed(0)
    plain.update(pairs)
    for name in ("critic.0.weight", "g.0.weight", "q.2.weight", "prior.layers.0.weight"):
        moves = [
            (each - before[name]).flatten()
            for each in (ours.get_parameter(name), plain.get_parameter(plain_name(name, "")))
        ]
        assert torch.cosine_similarity(*moves, dim=0) > 0.99, name


def test_under_own_each_component_reconstructs_its_own_reply(corpus_file):
    model = wae(corpus_file, "model.max_words=20", "model.posterior=own")
    encode, pair = model.encode, int(np.argmin(model.setup.exemplars.min(1) < 0))
    model.encode = lambda pairs: (torch.ones(len(pairs), 16), encode(pairs)[1])  # even weights
    torch.manual_seed(0)
    tokens = model.training_loss(model.training_pairs(np.full(600, pair)), 11).tokens
    replies = model.training_pairs(np.array([pair, *model.setup.exemplars[pair]])).response_words
    assert set(tokens.tolist()) == set(replies.lengths + 1)
    assert tokens.float().mean() == pytest.approx(replies.lengths.mean() + 1, abs=0.3)
