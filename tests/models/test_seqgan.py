import numpy as np
import pytest
import torch

from ray_amcl.models.word.encoding import END, START
from tests.tiny import tiny_trainer


def seqgan(corpus_file, *overrides):
    return tiny_trainer(corpus_file, "model.name=seqgan", *overrides)


def test_the_discriminator_joins_first_and_its_reward_later(corpus_file):
    """Until the reward, the generator is the Seq2Seq of the same seed."""
    gan = seqgan(corpus_file, "model.pretraining=0.5")  # of 12 steps, and a tenth is 1.2
    twin, judge = tiny_trainer(corpus_file), gan.model.discriminator.to_logit.weight
    judged, rewarded = [], []
    for _ in range(8):
        before = judge.clone()
        for each in (gan, twin):
            each.train(np.ones(1), 1)
        judged.append(not torch.equal(judge, before))
        rewarded.append(not torch.equal(gan.model.output.weight, twin.model.output.weight))
    assert judged == [False] * 5 + [True] * 3
    assert rewarded == [False] * 6 + [True] * 2


@pytest.mark.parametrize("sign", [1, -1])
def test_the_generator_says_more_of_what_is_rewarded(corpus_file, sign):
    trainer = seqgan(
        corpus_file,
        *("model.pretraining=0", "model.learning_rate=0.03"),
        "train.batch_size=32",
    )
    model, word = trainer.model, 5
    pairs = model.training_pairs(np.arange(100))

    def reward_the_word(pairs, real, sampled, step):
        said = sampled.packing.sum((sampled.outputs == word).float())
        return 20 * sign * (said - said.mean()), dict

    model.judge = reward_the_word
    trainer.train(np.ones(1), 12)
    torch.manual_seed(0)
    said, usual = (
        (each.outputs == word).float().mean()
        for each in (model.sample(pairs), model.responses(pairs))
    )
    assert (said / usual) ** sign > 2


def test_the_discriminator_learns_which_responses_are_peoples(corpus_file):
    model = seqgan(corpus_file, "model.discriminator_rate=0.02", "train.steps=1000").model
    pairs = model.training_pairs(np.arange(16))
    real, fake = model.responses(pairs), model.encoding.targets_of([[3, 3, 3]] * 16)
    for step in range(25):
        advantage, learn = model.judge(pairs, real, fake, step)
        logs = learn()
    (of_real, of_fake), _ = model.discriminator(pairs, real, fake)
    assert of_real.min() > 0 > of_fake.max()
    assert logs["human"] < 0.1
    assert advantage.abs().max() < 0.1  # the baseline has followed the reward down


def test_a_sample_is_cut_as_a_real_response_is(corpus_file):
    encoding = seqgan(corpus_file).model.encoding  # 7 words a turn
    inputs, outputs, packing = encoding.targets_of([[4] * 7, [5] * 8])
    assert packing.pad(inputs)[0].tolist() == [[START, *[4] * 7], [START, *[5] * 7]]
    assert packing.pad(outputs)[0].tolist() == [[*[4] * 7, END], [5] * 8]
