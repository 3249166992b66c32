"""A newcomer's corpus trains with no setting but its path."""

import pytest

from ray_amcl import load_config
from ray_amcl.api.local import train_here

SHORT = [
    "train.steps=6",
    "train.validate_every=2",
    "train.validation_pairs=40",
    "train.evaluation_pairs=20",
]


@pytest.mark.parametrize(
    ("name", "curricula"),
    [("context_response.csv", 4), ("switchboard_zhao_valid.jsonl", 5), ("xdailydialog_zh.txt", 5)],
)
def test_a_short_run_on_a_real_file(shared, tmp_path, name, curricula):
    config = load_config("demo", [f"data.path={shared}/corpora/formats/{name}", *SHORT])
    run = train_here(config, tmp_path)
    first, *later = run.rounds()
    assert run.state == "finished" and len(first["mixture"]) == curricula
    assert min(line["metrics"]["loss"] for line in later) < first["metrics"]["loss"]
    if name.endswith("_zh.txt"):
        replies = "".join(line["reply"] for line in run.generations("test"))
        assert any(ord(character) >= 0x3000 for character in replies)
