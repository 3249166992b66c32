"""What is really drawn. Pair i has difficulty i, so a batch shows which part it came from."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ray_amcl.api.checks import check_pool
from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.curriculum.pools import Pool, order_pairs, pace
from ray_amcl.curriculum.sampler import Sampler
from ray_amcl.curriculum.schedule import Supply, make_stages
from ray_amcl.curriculum.timeline import Timeline
from ray_amcl.errors import UserError

ONE, EVEN = np.ones(1), np.array([0.5, 0.5])


def sampler(pairs=1000, batch_size=4, seed=0, duration=50, **settings):
    config = CurriculumConfig(**{"policy": "random", "attributes": ["up"], **settings})
    difficulty = {"up": np.arange(pairs, dtype=float), "down": -np.arange(pairs, dtype=float)}
    difficulty["fit"] = -(np.arange(pairs) / pairs)  # pair i scores i / pairs, and high is easy
    difficulty["gappy"] = np.where(np.arange(pairs) % 10, np.nan, np.arange(pairs))
    supply = Supply(np.arange(pairs), difficulty=difficulty, duration=duration)
    timeline = Timeline.of(config, 100)
    stages = make_stages(config, supply, timeline, batch_size, seed)
    for pool in stages["steered"].pools:
        check_pool(pool, pairs, 3)
    return Sampler(stages, timeline, pairs, batch_size, seed)


def test_the_pace_by_hand():
    assert [pace(t, 100, 0.01) for t in (0, 25, 100, 500)] == pytest.approx([0.01, 0.500075, 1, 1])


@given(
    st.integers(1, 400),
    st.integers(1, 12),
    st.sampled_from(["replacement", "least_seen"]),
    st.sampled_from(["own", "shared"]),
    st.sampled_from([0.3, 1.0]),
    st.sampled_from(["easy_first", "hard_first"]),
)
def test_nothing_is_drawn_outside_the_admitted_share(pairs, batch_size, draw, clock, cap, order):
    drawing = sampler(
        pairs, batch_size, attributes=["up", "down"], draw=draw, clock=clock, cap=cap, order=order
    )
    own = [0, 0]
    for step in range(40):
        batch = drawing.draw(EVEN)
        curriculum = (drawing.progress - own).argmax()
        t = step if clock == "shared" else own[curriculum]
        share = min(cap, math.sqrt(t * (1 - 0.01**2) / 50 + 0.01**2))
        ranks = batch if (curriculum == 0) == (order == "easy_first") else pairs - 1 - batch
        assert len(batch) == batch_size
        assert ranks.max() < max(batch_size, share * pairs)
        own[curriculum] += 1


def test_the_whole_admitted_share_is_drawn_from():
    drawing = sampler(100, 50, start=0.6, cap=0.6)
    assert {pair for _ in range(30) for pair in drawing.draw(ONE)} == set(range(60))


@pytest.mark.parametrize(
    ("curriculum", "admitted"),
    [
        ({"attribute": "up", "threshold": 29}, range(30)),
        ({"attribute": "up", "threshold": 29, "order": "hard_first"}, range(29, 100)),
        ({"attribute": "up", "threshold": 29, "cap": 0.2}, range(20)),
        ({"attribute": "up", "threshold": 500}, range(100)),
        ({"attribute": "fit", "threshold": 0.65}, range(65, 100)),
        ({"attribute": "fit", "threshold": 0.65, "order": "hard_first"}, range(66)),
        ({"attribute": "gappy", "threshold": 45}, range(0, 50, 10)),  # fewer than a batch, too
        ({"attribute": "gappy", "threshold": 45, "order": "hard_first"}, range(50, 100, 10)),
    ],
)
def test_a_threshold_is_a_score_of_the_attribute(curriculum, admitted):
    drawing = sampler(100, 10, start=1, draw="least_seen", curricula=[curriculum])
    assert {pair for _ in range(10) for pair in drawing.draw(ONE)} == set(admitted)


def test_a_threshold_that_cannot_work_is_refused():
    with pytest.raises(UserError, match=r"threshold 65 admits no pair: fit goes from 0 to 0\.999"):
        sampler(curricula=[{"attribute": "fit", "threshold": 65}])
    with pytest.raises(ValueError, match="shuffled order has no threshold"):
        sampler(order="shuffled", curricula=[{"attribute": "fit", "threshold": 0.5}])


@pytest.mark.parametrize("clock", ["own", "shared"])
def test_a_late_curriculum_follows_the_baselines_batches_and_then_starts_its_pace(clock):
    late, baseline = sampler(begin=0.3, clock=clock), sampler(policy="none")
    for _ in range(30):
        assert late.draw(ONE).tolist() == baseline.draw(ONE).tolist()
    assert late.progress.tolist() == [0]
    for step in range(20):
        admitted = int(1000 * math.sqrt(step * (1 - 0.01**2) / 50 + 0.01**2))
        assert len(late.admitted(0)) == admitted > late.draw(ONE).max()


def test_hard_first_starts_at_the_other_end():
    assert set(sampler(order="hard_first").draw(ONE)) <= set(range(990, 1000))


def test_shuffled_keeps_the_pace_and_loses_the_meaning():
    drawing = sampler(batch_size=20, order="shuffled", duration=10**9)
    drawn = {pair for _ in range(30) for pair in drawing.draw(ONE)}
    assert len(drawn) == 20
    assert 300 < np.mean(list(drawn)) < 700


def test_batches_come_in_the_mixtures_proportions():
    drawing = sampler(attributes=["up", "down"], cap=0.4)
    from_the_low_end = [drawing.draw(np.array([0.8, 0.2])).max() < 400 for _ in range(2000)]
    assert np.mean(from_the_low_end) == pytest.approx(0.8, abs=0.03)
    assert drawing.progress.tolist() == [sum(from_the_low_end), 2000 - sum(from_the_low_end)]


@given(st.integers(1, 50), st.integers(1, 70), st.sampled_from(["none", "random"]))
def test_epochs_and_least_seen_use_every_pair_before_any_again(pairs, batch_size, policy):
    drawing, seen = (
        sampler(pairs, batch_size, policy=policy, draw="least_seen", start=1),
        np.zeros(pairs),
    )
    for _ in range(10):
        np.add.at(seen, drawing.draw(ONE), 1)
        assert seen.max() - seen.min() <= 1
    assert seen.tolist() == drawing.seen.tolist()


def test_each_epoch_has_a_new_order():
    drawing = sampler(20, 20, policy="none")
    assert drawing.draw(ONE).tolist() != drawing.draw(ONE).tolist()


def test_ties_and_undefined_scores_fall_at_random():
    scores = np.array([0.0] * 500 + [1.0] * 300 + [np.nan] * 200)
    ordering = order_pairs(scores, "easy_first", np.random.default_rng(0))
    assert sorted(ordering) == list(range(1000))
    assert (np.diff(scores[ordering][ordering < 800]) >= 0).all()
    assert ordering[ordering < 500][:50].max() > 400
    assert np.flatnonzero(ordering >= 800).mean() == pytest.approx(500, abs=60)


@pytest.mark.parametrize(
    "settings", [{"policy": "none"}, {}, {"draw": "least_seen"}, {"begin": 0.05}, {"begin": 0.15}]
)
def test_a_restored_sampler_goes_on_alike(settings):
    first, second = sampler(30, **settings), sampler(30, **settings)
    for _ in range(9):
        first.draw(ONE)
    second.load_state_dict(first.state_dict())
    assert all(first.draw(ONE).tolist() == second.draw(ONE).tolist() for _ in range(20))


def mixer(sizes, steps, **settings):
    """Ten own pairs, and then a pool of each size."""
    config = CurriculumConfig(**{"policy": "random", "pools": "sources", "closing": 0, **settings})
    own, *members, _ = np.split(np.arange(10 + sum(sizes)), np.cumsum([10, *sizes]))
    pools = [Pool(str(i), each) for i, each in enumerate(members)]
    supply = Supply(np.arange(10 + sum(sizes)), own, pools=pools)
    timeline = Timeline.of(config, steps, 2)
    return Sampler(make_stages(config, supply, timeline, 8, 0), timeline, len(supply.pairs), 8, 0)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=4), st.integers(1, 30))
def test_a_mixture_goes_through_each_pool_before_it_repeats_a_pair(sizes, steps):
    drawing = mixer(sizes, steps)
    for _ in range(steps):
        assert len(drawing.draw(np.full(len(sizes), 1 / len(sizes)))) == 8
        assert all(np.ptp(drawing.seen[pool.pairs]) <= 1 for pool in drawing.pools)
    assert [drawing.seen[pool.pairs].sum() / 8 for pool in drawing.pools] == [*drawing.progress]
    assert not drawing.seen[:10].any()


@pytest.mark.parametrize(
    ("policy", "taken"), [("random", [400, 2700, 900]), ("fixed", [3840, 120, 40])]
)
def test_a_pool_lasts_its_passes_and_the_others_share_the_rest(policy, taken):
    drawing = mixer([100, 5000, 5000], 500, policy=policy)
    for _ in range(500):
        drawing.draw(np.array([0.96, 0.03, 0.01]))
    assert drawing.taken["steered"] == pytest.approx(taken, abs=60)


def test_the_closing_stage_is_passes_over_the_own_pairs_each_of_which_is_validated():
    drawing = mixer([50], 40, closing=3)
    assert [drawing.draw(ONE).max() < 10 for _ in range(40)] == [False] * 34 + [True] * 6
    ends = sorted({drawing.timeline.round_end(step, 15) for step in range(40)})
    assert ends == [15, 30, 34, 36, 38, 40]
    assert mixer([50], 40, closing=99).timeline.end == 30
