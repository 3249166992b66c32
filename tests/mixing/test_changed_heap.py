"""Work goes on only with the heap that it began with."""

import json
import shutil
from pathlib import Path

import pytest

from ray_amcl.api.local import train_here
from ray_amcl.cluster.search import waves
from ray_amcl.cluster.sweep import run_sweep
from ray_amcl.config.data import DataConfig
from ray_amcl.config.sweep import load_sweep
from ray_amcl.errors import UserError
from ray_amcl.reading.sources import source_configs
from ray_amcl.store import migrations
from ray_amcl.store.manifests import manifest_with
from ray_amcl.store.sweep_folder import SweepFolder
from tests.mixing.conftest import pairs_of, write
from tests.tiny import WORDS, tiny_config


def stop(task, done, *_):
    if task == "train" and done >= 2:
        raise KeyboardInterrupt


@pytest.fixture
def config(pool, tmp_path):
    for seed, name in enumerate(["a", "b", "c"], 5):
        write(tmp_path / f"heap/{name}.jsonl", pairs_of(WORDS, 20, seed))
    (tmp_path / "heap/old.zip").write_text("PK")
    keys = [f"data.sources={tmp_path}/heap", "selection.method=random", "curriculum.policy=none"]
    keys += ["train.steps=4", "train.validate_every=2", "train.checkpoint_every=1"]
    return lambda *more: tiny_config(pool / "own", *keys, *more)


def change(heap):
    write(heap / "new.jsonl", pairs_of(WORDS, 20, 9))
    (heap / "a.jsonl").unlink()
    (heap / "b.jsonl").write_text((heap / "b.jsonl").read_text().swapcase())
    return r"added new.jsonl; removed a.jsonl; edited b.jsonl\. Restore it"


def test_a_run_names_what_changed_whether_or_not_it_finished(config, tmp_path, caplog):
    with pytest.raises(KeyboardInterrupt):
        train_here(config(), tmp_path / "run", stop)
    assert caplog.text.count("Not read: old.zip (an archive") == 1
    copy = shutil.copytree(tmp_path / "heap", tmp_path / "copy", copy_function=shutil.copy)
    message = change(tmp_path / "heap")
    for _ in ("unfinished", "finished"):
        with pytest.raises(UserError, match=message):
            train_here(config(), tmp_path / "run")
        assert train_here(config(f"data.sources={copy}"), tmp_path / "run").state == "finished"


def test_a_sweep_adds_no_seed_and_no_arm_on_another_heap(config, tmp_path):
    def plan(seeds, *arms):
        keys = {"base": config().plain(), "seeds": seeds, "arms": {each: {} for each in arms}}
        Path(file := tmp_path / "sweep.yaml").write_text(json.dumps(keys))
        return load_sweep(str(file))

    folder, first = SweepFolder(tmp_path / "sweep"), plan([0], "one")
    [trial] = next(waves(first, folder))
    train_here(trial.config, folder.run(trial.name).path)
    folder.write(manifest_with([trial], first, folder))
    message = change(tmp_path / "heap")
    for later in (first, plan([1], "one"), plan([0, 1], "one", "two")):
        with pytest.raises(UserError, match=message):
            run_sweep(later, folder.path)


@pytest.mark.parametrize("second", ["log-2024-01-02", "forum"])
def test_days_that_format_3_kept_apart_stay_so(config, tmp_path, second):
    names = sorted(["log-2024-01-01", second])
    for name in names:
        write(tmp_path / f"days/{name}.jsonl", pairs_of(WORDS, 2, 0))
    stored = {"format": 3, "config": config(f"data.sources={tmp_path}/days").plain()}
    stored["audit"] = {"sources": dict.fromkeys(["own", *names])}
    data = DataConfig(**migrations.run_record(tmp_path, "inputs", stored)["config"]["data"])
    assert [*source_configs(data)] == names and (data.only is None) == (second == "forum")
