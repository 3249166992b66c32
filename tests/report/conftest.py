import shutil

import pytest

from ray_amcl.report import writing
from tests.report.chromium import BROWSER, Chromium


@pytest.fixture(autouse=True)
def trials_without_figures(monkeypatch):
    """They would be most of these tests' time. A run's own page is tested with them."""
    monkeypatch.setattr(writing, "MOST_TRIALS_WITH_FIGURES", 0)


@pytest.fixture(scope="session")
def browser(pytestconfig, tmp_path_factory):
    """Kept on the config, so that the tests of judging, which import this, share the one."""
    if BROWSER not in pytestconfig.stash:
        found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
        program = next(filter(None, found), None)
        if program is None:
            pytest.skip("no chromium on PATH")
        pytestconfig.stash[BROWSER] = Chromium(program, tmp_path_factory.mktemp("profile"))
        pytestconfig.add_cleanup(pytestconfig.stash[BROWSER].close)
    return pytestconfig.stash[BROWSER]
