from pathlib import Path

import pytest

from ray_amcl.store.run_folder import RunFolder
from tests.tiny import TINY, write_yaml


@pytest.mark.parametrize("model", ["Bag", "OwnSteps"])
def test_plug_ins_still_work(command, corpus_file, model):
    keys = {"model.name": model, "curriculum.policy": "Wandering", "data.format": "reader"}
    keys["curriculum.attributes"] = "questions"
    words = [f"{key}=tests.released.plugins:{name}" for key, name in keys.items()]
    run = write_yaml(Path("run.yaml"), TINY | {"data.path": str(corpus_file)})
    command("train", run, *words, "curriculum.duration=4", "--out", "plugged")
    first, *_, last = RunFolder(Path("plugged")).rounds()
    assert last["metrics"]["loss"] < first["metrics"]["loss"]
