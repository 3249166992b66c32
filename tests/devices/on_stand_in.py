"""Trains every model on the stand-in device, and prints what was found as JSON."""

import json
import sys
from pathlib import Path

import torch

from ray_amcl import Responder
from ray_amcl.api.check_device import check_device
from ray_amcl.api.local import train_here
from ray_amcl.config.models import MODELS
from tests.devices import stand_in
from tests.tiny import TINY, tiny_config

SHORT = ["train.steps=3", "train.batch_size=4", "train.validation_pairs=4", "decoding.max_words=2"]
# In so short a run, SeqGAN would otherwise never get past its pretraining.
OWN = {"seqgan": ["model.pretraining=0.3"], "seq2seq": ["model.layers=2"]}
OWN |= {name: ["model.critic_steps=1"] for name in ("dialogwae", "exemplar_wae")}
AGREEMENT = [
    "curriculum={policy: bandit, reward: agreement, attributes: [length, specificity]}",
    *("curriculum.duration=2", "curriculum.probe_pairs=1", "train.validate_every=2"),
    *("train.accumulate=2", "train.average=2", "train.evaluation_pairs=2", "decoding.method=beam"),
]


def main(corpus, network, out):
    settings, before = (
        [f"data.path={corpus}", "data.history=2", *SHORT],
        stand_in.GENERATOR.get_state(),
    )
    words = [*settings, "model.dropout=0.1", "model.max_words=2"]
    checks = []
    for name in sorted(MODELS.keys() - {"pretrained"}):
        checks += check_device(TINY, [*words, f"model.name={name}", *OWN.get(name, ())])
    for model in ("model.lora=null", "model.lora=2"):
        checks += check_device("lora", [*settings, f"model.path={network}", model])
    run = train_here(tiny_config(corpus, *SHORT, *AGREEMENT), Path(out))
    return {
        "checks": checks,
        "rounds": run.rounds(),
        "hardware": run.read("result")["hardware"],
        "replies": [Responder(out, [f"train.device={d}"]).reply(["a"]) for d in ("auto", "cpu")],
        "faults": sorted(stand_in.FAULTS),
        "left_alone": torch.equal(before, stand_in.GENERATOR.get_state())
        and not torch.are_deterministic_algorithms_enabled(),
    }


if __name__ == "__main__":
    with stand_in.Present():
        print(json.dumps(main(*sys.argv[1:])))
