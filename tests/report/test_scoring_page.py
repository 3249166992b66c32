import numpy as np
import pytest

from ray_amcl.report.scoring_page import scoring_page
from ray_amcl.store.scoring_folder import ScoringFolder
from tests.report.synthetic import write_scoring


def page_of(folder, **scores):
    arrays = {name: np.array(each, float) for name, each in scores.items()}
    return scoring_page(ScoringFolder(write_scoring(folder / "scoring", arrays)))


@pytest.mark.parametrize(
    ("relatedness", "said"),
    [  # of which high is easy
        (
            [5, 4, 3, 2, 1],
            "positive (Kendall's τ=1.00): pairs that are easy by length tend to be e",
        ),
        (
            [2, 4, 1, 5, 3],
            "negative (Kendall's τ=-0.20): pairs that are easy by length tend to be sl",
        ),
        ([1, 4, 5, 3, 2], "no two of them are correlated"),
    ],
)
def test_the_headline_says_which_way_a_correlation_runs(tmp_path, relatedness, said):
    assert said in page_of(tmp_path, length=range(5), relatedness=relatedness).headline


def test_ties_at_an_end_are_counted(tmp_path):
    (table,) = (t for t in page_of(tmp_path, length=[1] * 6 + [2, 3]).tables if t.prose)
    assert table.note.startswith("6 pairs (75.0%) tie for the easiest score, 1.000")
    assert "hardest" not in table.note
