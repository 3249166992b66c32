import io
import math

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from ray_amcl import CurriculumSampler, Trainer, UserError, prepare, score_dialogues
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training.micro_batches import train_step
from ray_amcl.training.run import TrainingLoop
from tests.mixing.conftest import pairs_of
from tests.tiny import WORDS, tiny_config

PAIRS = 400
SCORES = {"rising": np.arange(PAIRS), "falling": -np.arange(PAIRS)}


def sampler_of(scores=SCORES, **changes):
    return CurriculumSampler(scores, **{"steps": 30, "batch_size": 4, "duration": 20} | changes)


def stored(state):
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)


def loop(sampler, workers=0, until=None):
    """All that a loop sees. Its losses depend on its batches, so any difference spreads."""
    seen = []
    for batch in DataLoader(range(PAIRS), batch_sampler=sampler, num_workers=workers):
        loss = batch.float().mean() / 100
        sampler.step(loss, margin=0.1)
        told = sampler.feedback(loss) if sampler.trained % 3 == 0 else None
        seen.append((batch.tolist(), told, sampler.mixture))
        if sampler.trained == until:
            break
    return seen


@pytest.mark.parametrize(
    ("name", "order", "sign"),
    [("own", "easy_first", 1), ("own", "hard_first", -1), ("confidence", "easy_first", -1)],
)
def test_batches_fill_the_share_that_the_papers_pace_admits(name, order, sign):
    ranks = np.random.default_rng(0).permutation(10_000)
    sampler = sampler_of({name: sign * ranks}, order=order, batch_size=100)
    batches = list(sampler)
    assert len(batches) == len(sampler) == 30
    for step, batch in enumerate(batches):
        admitted = 10_000 * min(1, math.sqrt(step * (1 - 0.01**2) / 20 + 0.01**2))
        assert 0.9 * admitted < ranks[batch].max() < admitted


def test_without_a_curriculum_it_gives_shuffled_epochs():
    drawn = np.ravel(list(CurriculumSampler(SCORES, steps=8, batch_size=100, policy="none")))
    first, second = drawn.reshape(2, -1).tolist()
    assert sorted(first) == sorted(second) == list(range(PAIRS)) != first != second


@pytest.mark.parametrize(
    "settings",
    [
        {"policy": "reinforce"},
        {"policy": "reinforce", "decide_every": 1, "draw": "least_seen"},
        {"policy": "reinforce", "decide_every": 1, "begin": 0.13},
        {"policy": "bandit", "decide_every": 2},
        {"policy": "ppo", "decide_every": 2},
        {"policy": "none"},
    ],
    ids=str,
)
def test_it_resumes_exactly_within_a_round_and_at_its_end(settings):
    resumed, state = [], None
    for stop in (4, 5, 12, 14, 30):
        sampler = sampler_of(**settings)
        if state:
            sampler.load_state_dict(state)
        resumed += loop(sampler, until=stop)
        state = stored(sampler.state_dict())
    assert resumed == loop(sampler_of(**settings))
    assert resumed[:3] != loop(sampler_of(**settings, seed=1), until=3)
    assert list(sampler) == []


def test_batches_that_workers_drew_ahead_are_neither_lost_nor_repeated():
    first, second = sampler_of(learning_rate=0.05), sampler_of(learning_rate=0.05)
    before = loop(first, workers=2, until=10)
    second.load_state_dict(stored(first.state_dict()))
    straight = loop(sampler_of(learning_rate=0.05), workers=2)
    assert len(straight) == 30
    assert before + loop(second, workers=2) == straight


@pytest.mark.parametrize("policy", ["reinforce", "bandit"])
@pytest.mark.parametrize("helpful", ["rising", "falling"])
def test_feedback_turns_the_policy_to_the_pairs_that_help(policy, helpful):
    sampler, loss = sampler_of(steps=200, cap=0.5, policy=policy), 5.0
    for batch in sampler:
        loss -= 0.02 * (SCORES[helpful][batch[0]] < np.median(SCORES[helpful]))
        sampler.step()
        if sampler.trained % 4 == 0:
            with torch.inference_mode():
                sampler.feedback(loss)
    assert sampler.mixture[helpful] > 0.7


def test_a_policy_learns_nothing_before_the_curricula_begin():
    mixtures = [each[2]["rising"] for each in loop(sampler_of(begin=0.5, learning_rate=0.05))]
    assert set(mixtures[:15]) == {0.5} != set(mixtures[15:])


@pytest.mark.parametrize("begin", [0, 0.25])
def test_a_loop_with_the_sampler_equals_a_run(corpus_file, tmp_path, begin):
    curriculum = {"attributes": "length,specificity", "duration": 6, "decide_every": 1}
    curriculum["begin"] = begin
    keys = [f"curriculum.{key}={value}" for key, value in curriculum.items()]
    config = tiny_config(corpus_file, *keys, "curriculum.reward=loss", "seed=3")
    prepared = prepare(config)
    run = TrainingLoop(
        config, prepared.inputs(config), RunFolder(tmp_path), Trainer(config, prepared)
    )
    expected = [{key: line[key] for key in ("step", "reward", "drawn")} for line in run]

    sampler = CurriculumSampler(prepared.difficulty, steps=12, batch_size=8, seed=3, **curriculum)
    trainer, told = Trainer(config, prepared), []
    trainer.reset(3)
    for batch in sampler:
        with trainer.hardware.computing():
            loss, margin, _ = train_step(trainer.model.train(), np.array(batch), sampler.trained)
        sampler.step(loss.mean(), margin.mean())
        if sampler.trained % 3 == 0:
            found = trainer.validate()
            names = [name for name in found.metrics if name not in ("loss", "length")]
            metrics = dict(zip(names, found.unit, strict=True))
            told.append(sampler.feedback(found.metrics["loss"], metrics))
    assert told == expected
    assert any(line["reward"] for line in told)
    learnt = run.scheduler.act()
    assert list(sampler.mixture.values()) == pytest.approx(learnt, rel=1e-5)


def test_the_reward_is_the_fall_in_loss_also_from_before_training():
    sampler = sampler_of(policy="fixed", mixture=[0, 1])
    sampler.feedback(4.0)
    next(iter(sampler))
    sampler.step(float("inf"))  # an overflow in fp16
    assert sampler.feedback(3.25) == {
        "step": 1,
        "reward": 0.75,
        "drawn": {"rising": 0, "falling": 1},
    }


def test_metrics_earn_the_papers_ratio():
    sampler, rewards = sampler_of(steps=3, reward="ratio"), []
    for _, accuracy in zip(sampler, (0.25, 0.375, 0.75), strict=True):
        sampler.step()
        rewards.append(sampler.feedback(metrics={"accuracy": accuracy, "bleu": 0.5})["reward"])
    assert rewards == [0, 0, 0.375 / 0.125 - 1]


def test_ranks_share_out_one_draw():
    shares = [list(sampler_of(batch_size=2, rank=rank, world_size=2)) for rank in range(2)]
    together = [sorted(first + second) for first, second in zip(*shares, strict=True)]
    assert together == [sorted(batch) for batch in sampler_of(batch_size=4)]


def test_it_leaves_the_loops_random_numbers_alone():
    before, sampler = torch.get_rng_state(), sampler_of()
    for batch in sampler:
        sampler.step()
        sampler.feedback(batch[0])
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"scores": np.arange(9)}, "must map each attribute"),
        ({"scores": {"a": [1, 2], "b": [1]}}, "b needs a score for each of the 2 pairs"),
        ({"scores": {"a": [np.nan]}}, "Every score of a is NaN"),
        ({"attributes": ["risng"]}, "Did you mean rising?"),
        ({"polcy": "none"}, "Did you mean policy?"),
        ({"duration": "auto"}, "Give duration"),
        ({"batch_size": 0}, "batch_size"),
        ({"world_size": 2}, "give this process's rank"),
        ({"rank": 2, "world_size": 2}, "rank is 2"),
    ],
)
def test_mistaken_settings(changes, cause):
    with pytest.raises(UserError, match=cause):
        sampler_of(**changes)


def test_mistaken_calls():
    sampler = sampler_of()
    with pytest.raises(UserError, match="more often than"):
        sampler.step()
    with pytest.raises(UserError, match="needs a loss"):
        sampler.feedback(metrics={"accuracy": 0.5})
    with pytest.raises(UserError, match="can earn no reward"):
        sampler.feedback(float("nan"))
    with pytest.raises(UserError, match="from 0 to 1"):
        sampler.feedback(1.0, {"accuracy": 50})
    with pytest.raises(UserError, match=r"Call step\(\) after each"):
        for _ in sampler:
            sampler.feedback(1.0)
    with pytest.raises(UserError, match="saved with duration = 20, but now it is 5"):
        sampler_of(duration=5).load_state_dict(sampler.state_dict())


def test_it_resumes_on_scores_that_were_rounded_otherwise_and_on_no_others():
    rng = np.random.default_rng(0)
    scores = np.r_[rng.normal(size=PAIRS - 2), np.nan, 1e9]
    loop(first := sampler_of({"a": scores}), until=5)
    state, swapped = stored(first.state_dict()), scores.copy()
    (second := sampler_of({"a": scores + rng.normal(0, 1e-3, PAIRS)})).load_state_dict(state)
    assert len(list(second)) == 25
    swapped[:2] = scores[1], scores[0]
    for other in (-scores, swapped, np.nan_to_num(scores)):
        with pytest.raises(UserError, match="saved with other scores of a,"):
            sampler_of({"a": other}).load_state_dict(state)


LABELS = ["own"] * 8 + ["a"] * 200 + ["b"] * 200


def mixing(labels=LABELS, **changes):
    return CurriculumSampler(sources=labels, **{"steps": 40, "batch_size": 8} | changes)


def test_it_does_not_resume_on_other_sources():
    with pytest.raises(UserError, match="saved with other scores or sources"):
        mixing(LABELS[::-1]).load_state_dict(mixing().state_dict())


@pytest.mark.parametrize(
    ("changes", "batches"),
    [({}, 5), ({"steps": 3}, 1), ({"steps": 1}, 1), ({"closing": 0}, 0), ({"policy": "fixed"}, 5)],
)
def test_it_ends_on_the_own_pairs_unless_told_not_to(changes, batches):
    own = [max(batch) < 8 for batch in mixing(**changes)]
    assert own == [False] * (len(own) - batches) + [True] * batches


def test_a_state_keeps_its_closing_stage_where_none_is_given():
    state = (first := mixing(closing=0)).state_dict()
    (second := mixing()).load_state_dict(state)
    assert list(second) == list(first)
    with pytest.raises(UserError, match="saved with closing = 0"):
        mixing(closing=2).load_state_dict(state)


def test_a_mixture_by_name():
    drawn = np.array(LABELS)[list(mixing(policy="fixed", mixture={"own": 1, "b": 3}, steps=200))]
    assert [np.mean(drawn == name) for name in ("own", "a", "b")] == pytest.approx(
        [0.25, 0, 0.75], abs=0.03
    )
    assert sampler_of(policy="fixed", mixture={"falling": 2}).mixture == {"rising": 0, "falling": 1}
    with pytest.raises(UserError, match="weight for 'c', but the pools are: a, b"):
        mixing(policy="fixed", mixture={"c": 1})


@pytest.mark.parametrize("scored", [False, True])
def test_a_source_of_mismatched_replies_is_doubted_though_its_gradient_agrees(scored):
    records = [*pairs_of(WORDS, 408, 0), *pairs_of(WORDS, 1200, 1, matched=False)]
    labels = ["own"] * 8 + ["sound"] * 400 + ["spoilt"] * 1200
    texts = score_dialogues(records, []) if scored else records
    settings = {"policy": "bandit", "reward": "agreement"}
    sampler, weight = mixing(labels, texts=texts, **settings), torch.ones((), requires_grad=True)
    values = sampler.probe(lambda indices: weight * 2, torch.optim.SGD([weight]))
    assert values["sound"] == 0 and values["spoilt"] < -1.5
    with pytest.raises(UserError, match="Give texts="):
        mixing(labels, **settings)


def test_high_relevance_is_easy():
    assert np.min(list(sampler_of({"relevance": np.arange(PAIRS)}, start=0.1, cap=0.1))) >= 360
