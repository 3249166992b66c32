"""A pass over the bands of a ranking, which the policy ends where it likes."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ray_amcl import CurriculumSampler, UserError
from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.curriculum import agreement
from ray_amcl.curriculum.bands import bands_of
from ray_amcl.curriculum.pools import Pool
from ray_amcl.curriculum.sampler import Sampler
from ray_amcl.curriculum.schedule import Supply, make_stages
from tests.api.test_sampler import stored

OWN = 40


def single_pass(sizes, order="easy_first"):
    """In batches of 4, with two passes over the own pairs."""
    own, *members, _ = np.split(np.arange(OWN + sum(sizes)), np.cumsum([OWN, *sizes]))
    pools = [*(Pool(str(i), each) for i, each in enumerate(members)), Pool("own", own)]
    supply = Supply(np.arange(OWN + sum(sizes)), own, pools=pools)
    config, timeline = CurriculumConfig(pools="sources", order=order), supply.single_pass(2, 4)
    return Sampler(make_stages(config, supply, timeline, 4, 0), timeline, len(supply.pairs), 4, 0)


def batches_of(sampler, mixture):
    batches = []
    while sampler.step < sampler.timeline.steps:
        batches.append(sampler.draw(np.array(mixture) / sum(mixture)))
    return batches


@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(0, 4)), min_size=1, max_size=4),
    st.integers(1, 4),
    st.sampled_from(["easy_first", "hard_first", "shuffled"]),
)
def test_the_pools_that_outweigh_the_own_are_drawn_once_and_the_others_never(pools, bar, order):
    sizes, weights = zip(*pools, strict=True)
    sampler = single_pass(sizes, order)
    batches = batches_of(sampler, [*weights, bar])
    steered = sum(-(-size // 4) for size, weight in pools if weight >= bar)
    assert [each.max() < OWN for each in batches] == [True] * 5 + [False] * steered + [True] * 15
    for pool, (size, weight) in zip(sampler.pools, pools, strict=False):
        seen = sampler.seen[pool.pairs]
        assert (seen.min() >= 1 and seen.sum() < size + 4) if weight >= bar else not seen.any()
    assert sorted(np.ravel(batches[:5] + batches[-15:])) == np.arange(OWN).repeat(2).tolist()


def test_a_run_that_takes_nothing_has_the_batches_of_one_that_was_offered_nothing():
    supply = Supply(np.arange(OWN), np.arange(OWN))
    timeline = supply.single_pass(2, 4)
    stages = make_stages(CurriculumConfig(policy="none"), supply, timeline, 4, 0)
    alone = batches_of(Sampler(stages, timeline, OWN, 4, 0), [1])
    assert np.array_equal(batches_of(single_pass([8, 8]), [1, 1, 2]), alone)


@pytest.mark.parametrize(("order", "pools"), [("easy_first", [1, 0]), ("hard_first", [0, 1])])
def test_the_best_pool_comes_last_and_in_the_anti_curriculum_first(order, pools):
    batches = batches_of(single_pass([8, 8, 8], order), [5, 2, 0, 1])[5:9]
    assert [(each[0] - OWN) // 8 for each in batches] == np.repeat(pools, 2).tolist()


def test_a_policy_may_take_more_until_the_closing_stage_has_begun():
    sampler, first, second = single_pass([4, 4, 4]), np.eye(4)[0], np.eye(4)[1]
    drawn = [sampler.draw(each)[0] for each in [*[first] * 6, second, second, np.eye(4)[2]]]
    assert [max(pair - OWN, -1) // 4 for pair in drawn[5:]] == [0, 1, -1, -1]


@pytest.mark.parametrize(
    ("cut", "last", "expected"),
    [
        (100, 400, [(1, 50, True), (51, 100, True), (101, 200, False), (201, 400, False)]),
        (100, 120, [(1, 50, True), (51, 100, True), (101, 120, False)]),
        (20, 200, [(1, 25, True), (26, 50, False), (51, 100, False), (101, 200, False)]),
        (0, 10, [(1, 10, False)]),
    ],
)
def test_bands_end_at_multiples_of_the_cut(cut, last, expected):
    ranks = np.arange(last + 1)[::-1].repeat(2)
    bands = bands_of(ranks, cut)
    assert [(each.first, each.last, each.above_cut) for each in bands] == expected
    assert all(set(ranks[b.pairs]) == set(range(b.first, b.last + 1)) for b in bands)


def test_values_by_hand():
    """With the own at .45, a cosine c is worth (c + .025) / .5. The middle two are out of order."""
    pools = [*bands_of(np.arange(401), 100), Pool("own", np.zeros(1, int))]
    values = agreement._against_the_own(np.array([np.nan, 0.175, 0.275, -0.025, 0.45]), pools)
    assert values == pytest.approx([0, 0.5, 0.5, 0, 0.5])
    values = agreement._against_the_own(np.array([0.475, 0.075, 0.075, -0.025, 0.45]), pools)
    assert values == pytest.approx([1, 0.2, 0.2, 0, 0.5])


def loop(alike, cut, stops=(None,), later=None, **keys):
    """A mean is fitted to points. The own and the first `alike` lie one way, the rest across."""
    ranks = np.r_[np.zeros(OWN, int), 1 : 4 * max(cut, 50) + 1]
    points = torch.eye(2)[np.r_[ranks > alike, np.zeros(8, bool)].astype(int)]
    mean, state, batches = torch.zeros(2, requires_grad=True), None, []
    optimiser, validation = torch.optim.SGD([mean], 1e-4), range(len(ranks), len(points))

    def loss_of(indices):
        return (points[indices] - mean).square().mean()

    for stop in stops:
        sampler = CurriculumSampler(ranks=ranks, cut=cut, batch_size=4, **keys)
        if state:
            sampler.load_state_dict(state)
        for batch in sampler:
            loss_of(batch).backward()
            optimiser.step()
            optimiser.zero_grad()
            sampler.step()
            batches.append(batch)
            if sampler.wants_probe:
                sampler.probe(loss_of, optimiser, validation)
                points[: len(ranks)] = torch.eye(2)[(ranks > (later or alike)).astype(int)]
            if sampler.trained == stop:
                break
        state = stored(sampler.state_dict())
    return ranks[sampler.taken].tolist(), batches


@pytest.mark.parametrize(
    ("alike", "cut"), [(100, 100), (200, 100), (400, 100), (50, 100), (0, 100), (0, 0), (50, 0)]
)
def test_the_evidence_moves_the_cut_either_way(alike, cut):
    taken, batches = loop(alike, cut)
    assert taken == list(range(1, alike + 1))
    assert sorted(np.ravel(batches[:5] + batches[-25:])) == np.arange(OWN).repeat(3).tolist()


def test_a_later_probe_may_close_a_band_but_opens_none():
    assert len(loop(100, 100, later=400)[0]) == 100
    taken = np.array(loop(400, 100, later=200)[0])
    assert (taken <= 200).sum() == 200 and 0 < (taken > 200).sum() <= 16 * 4  # until that probe


@pytest.mark.parametrize("policy", ["bandit", "reinforce", "ppo", "random"])
def test_a_loop_resumes_under_every_policy(policy):
    whole = loop(200, 100, policy=policy)
    assert loop(200, 100, (3, 5, 30, len(whole[1]) - 2, None), policy=policy) == whole


def test_the_policies_that_do_not_learn_take_all_or_what_they_are_told():
    assert len(loop(0, 100, policy="random")[0]) == len(loop(0, 100, policy="none")[0]) == 400
    assert loop(0, 100, policy="fixed", mixture={"band 2": 1})[0] == list(range(51, 101))


def test_a_policy_that_learns_from_the_loss_hears_nothing_of_the_closing_stage():
    ranks = np.r_[np.zeros(OWN, int), 1:201]
    sampler = CurriculumSampler(ranks=ranks, batch_size=4, policy="reinforce", reward="loss")
    own = 0
    for _ in sampler:
        sampler.step()
        own += sampler.feedback(1 / sampler.trained)["drawn"]["own"]
    assert (own, sampler.taken) == (30, [])


def test_a_loader_that_draws_ahead_of_the_first_probe_is_refused():
    with pytest.raises(UserError, match="num_workers=0"):
        list(CurriculumSampler(ranks=np.arange(60) // 20, batch_size=4))
