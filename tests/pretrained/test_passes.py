import numpy as np
import pytest
import torch

from ray_amcl import Trainer, prepare
from ray_amcl.config.data import DataConfig
from ray_amcl.config.run import DecodingConfig
from ray_amcl.corpus.corpus import corpus_from_dialogues
from ray_amcl.models.pretrained.passes import Passes
from tests.pretrained.networks import SHORT_ROPE
from tests.pretrained.test_likelihood import conversations
from tests.pretrained.test_model import Plain, noise, opened
from tests.pretrained.test_runs import config_of


def test_every_row_is_in_one_pass_that_fits_or_has_it_alone():
    draw = np.random.default_rng(0)
    for _ in range(100):
        lengths = np.sort(draw.integers(1, 90, draw.integers(1, 20)))
        passes = Passes(int(draw.integers(1, 400)), 100, int(draw.integers(1, 100)))
        read = passes.to_read(np.arange(len(lengths)), lengths)
        continued = passes.to_continue(lengths, reply=7, beams=2)
        for found in (read, continued):
            assert np.concatenate(found).tolist() == [*range(len(lengths))]
        for rows in (lengths[each] for each in read):
            width = passes.width(int(rows.max()))
            assert len(rows) == 1 or len(rows) * width <= passes.tokens
            assert {*(rows > passes.short)} == {width > passes.short}
        for rows in (lengths[each] for each in continued):
            assert len(rows) == 1 or len(rows) * (rows.max() + 7) * 2 <= passes.tokens
            assert all(len({*(rows + written > passes.short)}) == 1 for written in range(7))


def test_a_run_keeps_within_its_tokens_and_its_numbers_stay(network, corpus_file):
    def run(tokens):
        more = ["curriculum={policy: bandit, reward: agreement, attributes: [length, specificity]}"]
        more += ["curriculum.duration=4", "curriculum.probe_pairs=2", "data.history=1"]
        more += [
            "train.precision=fp32",
            "model.optimiser=sgd",
            f"model.micro_batch_tokens={tokens}",
        ]
        config = config_of(corpus_file, network("llama"), *more)
        trainer, held, most = Trainer(config, prepare(config)), [0], [0]
        trainer.reset(0)

        def count(layer, inputs, output):
            """The tokens of this pass, and of all others that still await their backward pass."""
            most[0] = max(most[0], held[0] + inputs[0].numel())
            if output.requires_grad:
                held[0] += inputs[0].numel()
                output.register_hook(lambda _: held.__setitem__(0, 0))

        trainer.model.network.model.norm.register_forward_hook(
            lambda layer, inputs, output: count(layer, [inputs[0][..., 0]], output)
        )
        loss = trainer.train(np.array([0.5, 0.5]), 2).mean_loss
        metrics, lines = trainer.evaluate("test")
        trainer.probe()
        weights = trainer.weights()
        return most[0], (loss, metrics["loss"], weights), [line["reply"] for line in lines]

    (many, *expected), (few, *found) = run(4096), run(48)
    assert few <= 48 < many
    torch.testing.assert_close(found[0], expected[0], atol=1e-5, rtol=1e-5)
    assert found[1] == expected[1]


def test_the_parts_of_a_batch_sum_to_its_loss(network):
    model, pairs = opened(network("llama"), micro_batch_tokens=1), conversations(9)
    parts = model.micro_batches(pairs)
    assert sorted(len(part) for part, _ in parts) == [2, 3]  # a conversation stays together
    found = sum(model.training_loss(part, 0).scalar() * share for part, share in parts)
    torch.testing.assert_close(found, model.training_loss(pairs, 0).scalar())


@pytest.fixture(scope="module")
def phi(network):
    return opened(network("phi3")), Plain(network("phi3"), "phi3")


RECORDS = [{"context": ["the" + " cat" * n], "response": "a dog"} for n in range(9, 20)]
AROUND_THE_SWITCH = corpus_from_dialogues(RECORDS, DataConfig()).train


@torch.no_grad()
@pytest.mark.parametrize("pairs", [AROUND_THE_SWITCH, conversations(9)])
def test_under_longrope_a_loss_is_that_of_the_row_alone(phi, pairs):
    (model, plain), expected, lengths = phi, [], []
    for prompt, target in model._tokenised.examples(pairs):
        logits = plain.network(torch.tensor([prompt + target[:-1]])).logits[0]
        expected.append(-logits[-len(target) :].log_softmax(1)[range(len(target)), target].sum())
        lengths.append(len(logits))
    assert min(lengths) < SHORT_ROPE < max(lengths)
    torch.testing.assert_close(model.fit(pairs).nats, torch.stack(expected))


@torch.no_grad()
def test_under_longrope_a_reply_is_that_to_the_row_alone(phi):
    (model, plain), pairs = phi, AROUND_THE_SWITCH
    prompts = [plain.tokens(record)[0] for record in RECORDS]
    assert len(prompts[0]) + 4 <= SHORT_ROPE < len(prompts[-1])
    limits = {"min_new_tokens": 1, "max_new_tokens": 4}
    alone = [plain.network.generate(torch.tensor([p]), **limits)[0, len(p) :] for p in prompts]
    found = model.reply_text(pairs, DecodingConfig(max_words=4), noise(pairs))
    assert found == [plain.tokeniser.decode(each).strip() for each in alone]
