"""What `train SWEEP` repeats after each of the sweep's answers."""

import pytest

from ray_amcl import UserError
from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.recipe import Recipe
from tests.report.synthetic import SweepBuilder
from tests.verdict.judged import Judged
from tests.verdict.test_adding import NEAR, OWN, judged, taking


def recipe_of(found):
    return Recipe.of(Advice(found.sweep))


def kept_at(*steps):
    """Each round is 10 steps, and a pass over the own pairs."""
    runs = [{"loss": 3.0, "result": {"selected_step": step}} for step in steps]
    return runs, taking(0)


@pytest.mark.parametrize("gaps", [NEAR, NEAR + 0.05, 20 * NEAR - 0.02])
def test_only_an_arm_that_won_brings_its_addition(tmp_path, gaps):
    changes = recipe_of(judged(tmp_path / "lost", gaps)).changes()
    assert changes["data.sources"] is None and "selection.taken_by" not in changes


def test_the_winners_choice_is_not_made_again(tmp_path):
    changes = recipe_of(judged(tmp_path, NEAR - 0.05)).changes()
    assert changes["selection.taken_by"] == str(tmp_path / "setting2-seed0")
    assert (changes["curriculum.policy"], changes["data.held_out"]) == ("none", 0)


@pytest.mark.parametrize(("steps", "passes"), [((10, 20, 60), 2), ((10, 10, 30, 60), 2), ((0,), 0)])
def test_the_passes_are_the_median_seeds(tmp_path, steps, passes):
    runs, shared = kept_at(*steps)
    recipe = recipe_of(Judged(SweepBuilder(tmp_path).add("own", runs, **shared)))
    if passes:
        assert recipe.changes()["train.own_epochs"] == passes
    else:
        with pytest.raises(UserError, match="no pass over your conversations improved"):
            recipe.changes()


def test_an_unfinished_sweep_has_no_recipe(tmp_path):
    sweep = SweepBuilder(tmp_path).add("own", OWN.tolist(), **taking(0))
    sweep.add("chosen", [*(OWN - 0.1)[:3].tolist(), None], **taking(75))
    with pytest.raises(UserError, match="1 unfinished trial"):
        recipe_of(Judged(sweep))
