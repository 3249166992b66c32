"""`ray-amcl`, followed by the CPU time of each part of its run, and the loss before training.

python -m benchmarks.pretrained train pretrained curriculum.attributes=length --out DIR
"""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ray_amcl.cli.main import main
from ray_amcl.curriculum.environment import CurriculumEnv
from ray_amcl.curriculum.policies.reinforce import Reinforce
from ray_amcl.curriculum.sampler import Sampler
from ray_amcl.preparation.preparation import Preparation
from ray_amcl.training import trainer as training
from ray_amcl.training.trainer import Trainer

PARTS = {
    "updates": [(training, "train_step")],
    "curriculum": [
        (Sampler, "draw"),
        (CurriculumEnv, "observation"),
        (Reinforce, "act"),
        (Reinforce, "observe"),
    ],
    "scoring": [(Preparation, "_score_text")],
    "validation": [(Trainer, "validate")],
}


def timed(method: Callable[..., Any], part: str, seconds: dict[str, float]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        began = time.process_time()
        result = method(*arguments)
        seconds[part] += time.process_time() - began
        return result

    return call


def train_after_a_first_loss(trainer: Trainer, *arguments: Any, train: Any = Trainer.train) -> Any:
    if trainer.step == 0:
        print("before training:", trainer.evaluator.mean_losses(trainer.validation_pairs))
    return train(trainer, *arguments)


if __name__ == "__main__":
    seconds: dict[str, float] = defaultdict(float)
    for part, methods in PARTS.items():
        for owner, name in methods:
            setattr(owner, name, timed(getattr(owner, name), part, seconds))
    Trainer.train = train_after_a_first_loss
    try:
        main()
    finally:
        for part, spent in {**seconds, "all": time.process_time()}.items():
            print(f"{part}: {spent:.3f} s")
