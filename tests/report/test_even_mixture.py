import pytest

from ray_amcl.report.even_mixture import share_moved
from ray_amcl.report.findings import run_caveats
from ray_amcl.verdict.runs import Run
from tests.report.synthetic import write_run


@pytest.fixture
def run(tmp_path):
    def write(a, b, policy="reinforce", pools=None, **others):
        path = tmp_path / str(len([*tmp_path.iterdir()]))
        inputs = {"curriculum": {"policy": policy}, "pools": pools or {}}
        mixture = {"mixture": {"a": a, "b": b, **others}}
        return Run(write_run(path, curricula=("a", "b"), inputs=inputs, by_round=mixture))

    return write


def test_the_share_moved_is_of_the_steered_batches(run):
    assert share_moved(run(0.7, 0.3)) == pytest.approx(0.2)
    assert share_moved(run(0.35, 0.15, shuffled=0.5)) == pytest.approx(0.2)


def test_a_learner_is_named_if_it_stayed_even_on_every_seed(run):
    arms = {
        "random": [run(0.5, 0.5, "random")],
        "still": [run(0.51, 0.49), run(0.48, 0.52)],
        "moved once": [run(0.5, 0.5), run(0.6, 0.4)],
        "sources": [run(0.5, 0.5, pools={"a": {}, "b": {}})],
        "unfinished": [],
    }
    (note,) = (each for each in run_caveats(arms) if "even mixture" in each)
    assert "of “still” barely left" in note and "in 6 rounds, it moved at most 2.0%" in note
