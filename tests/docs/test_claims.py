from pathlib import Path

import pytest
from scipy import stats

from benchmarks import claims

RESULTS = Path(__file__).parents[2] / "docs/findings/results"


def test_a_claim_is_paired_by_seed_within_its_model():
    scores = {
        ("cvae latent_size=16", "rl"): {"0": 5, "1": 7, "2": 12},
        ("cvae latent_size=16", "none"): {"2": 9, "0": 4, "1": 5},
        ("cvae_co", "rl"): {"0": 50, "1": 60, "2": 90},
    }
    rows = [
        {"model": model, "arm": arm, "seed": seed, "loss": str(score)}
        for (model, arm), seeds in scores.items()
        for seed, score in seeds.items()
    ]
    estimate = claims.estimate_of(claims.Claim("", "t", "rl", "none", "cvae"), {"t": rows}, "loss")
    assert estimate.difference == 2
    expected = stats.ttest_rel([5, 7, 12], [4, 5, 9]).confidence_interval()
    assert estimate.interval == pytest.approx(tuple(expected))


def test_every_claim_in_the_picture_has_three_seeds_in_the_published_tables():
    tables, picture = claims.read_tables(RESULTS), (RESULTS / "claims.svg").read_text()
    for listed, metrics in claims.PAPERS.values():
        for claim in listed:
            assert {claims.estimate_of(claim, tables, each).seeds for each in metrics} == {3}
            assert f">{claim.label}<" in picture


def test_every_published_table_is_linked_from_a_page():
    pages = "".join(page.read_text() for page in RESULTS.parents[1].rglob("*.md"))
    assert [each.name for each in RESULTS.glob("*.csv") if f"/{each.name})" not in pages] == []
