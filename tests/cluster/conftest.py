import pytest


@pytest.fixture(autouse=True)
def trials_without_figures(monkeypatch):
    """They take longer than a tiny trial's training, and tests/report checks them."""
    monkeypatch.setattr("ray_amcl.report.writing.MOST_TRIALS_WITH_FIGURES", 0)
