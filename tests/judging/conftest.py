import pytest

from ray_amcl.judging.study import make_study
from tests.report.conftest import browser  # noqa: F401
from tests.report.synthetic import AWKWARD, write_run

REPLIES = {"paced": "A pear.", "plain": "A fig.", "third": AWKWARD[0]}


@pytest.fixture
def runs(tmp_path):
    return [str(write_run(tmp_path / name, reply=text).path) for name, text in REPLIES.items()]


@pytest.fixture
def study(runs, tmp_path):
    make_study(runs[:2], tmp_path / "study", items=4)
    return tmp_path / "study"
