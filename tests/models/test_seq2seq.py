import numpy as np
import pytest
import torch

from ray_amcl.config.run import DecodingConfig
from ray_amcl.models.noise import Noise
from tests.plain.seq2seq import END, START, UNKNOWN, PlainSeq2Seq, plain_name
from tests.tiny import tiny_trainer


@pytest.fixture(params=[1, 2])
def twins(corpus_file, request):
    """Ours, the plain one with the same weights, and pairs with cut turns and unknown words."""
    trainer = tiny_trainer(
        corpus_file, f"model.layers={request.param}", "model.max_context=12", "model.vocabulary=14"
    )
    trainer.train(np.ones(1), 12)
    ours, plain = trainer.model, PlainSeq2Seq(trainer.config.model, 14)
    plain.load_state_dict(
        {plain_name(name, "encoder"): each for name, each in ours.state_dict().items()}
    )
    return ours, plain, ours.training_pairs(np.arange(70))


def test_loss_and_gradients_equal_the_plain_padded_model(twins):
    ours, plain, pairs = twins
    loss, expected = ours.fit(pairs, None).per_token(), plain(pairs)
    (loss + expected).backward()
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)
    for name, parameter in ours.named_parameters():
        theirs = plain.get_parameter(plain_name(name, "encoder")).grad
        assert (parameter.grad - theirs).norm() <= 1e-4 * theirs.norm(), name


def test_bf16_gradients_point_the_same_way(twins):
    ours, _, pairs = twins
    exact = torch.autograd.grad(ours.fit(pairs, None).per_token(), list(ours.parameters()))
    with torch.autocast("cpu", torch.bfloat16):
        loss = ours.fit(pairs, None).per_token()
    for rough, fine in zip(torch.autograd.grad(loss, list(ours.parameters())), exact, strict=True):
        assert (rough - fine).norm() < 0.1 * fine.norm()


@torch.no_grad()
def test_batched_greedy_decoding_equals_rescoring_each_prefix(twins):
    ours, plain, pairs = twins
    # So that replies depend on the context, and end at different places.
    for model in (ours, plain):
        model.output.bias.zero_()
        model.to_state.weight *= 10
    logits = plain.logits(pairs, torch.full((70, 1), START))[:, 0]
    first = torch.stack([torch.full((70,), START), 3 + logits[:, 3:].argmax(1)], 1)
    logits = plain.logits(pairs, first)[:, 1]
    for model in (ours, plain):
        model.output.bias[END] = (logits[:, 3:].amax(1) - logits[:, END]).mean()
    replies = ours.reply(pairs, DecodingConfig(max_words=6), Noise(70, torch.device("cpu")))
    for pair in range(0, 70, 5):
        tokens = [START]
        while len(tokens) <= 6 and tokens[-1] != END:
            logits = plain.logits(pairs.take(np.array([pair])), torch.tensor([tokens]))[0, -1]
            logits[[START, UNKNOWN, END] if len(tokens) == 1 else [START, UNKNOWN]] = -torch.inf
            tokens.append(int(logits.argmax()))
        assert replies[pair] == ours.encoding.words([token for token in tokens[1:] if token != END])
    assert len({len(reply) for reply in replies}) > 1


def test_embeddings_can_start_from_the_vectors(corpus_file):
    width = tiny_trainer(corpus_file).prepared.vectors.matrix.shape[1]
    trainer = tiny_trainer(corpus_file, "model.from_vectors=true", f"model.embedding={width}")
    vectors = torch.tensor(trainer.prepared.vectors.matrix[:5])
    assert torch.cosine_similarity(trainer.model.embedding.weight[3:8], vectors).min() > 0.999
