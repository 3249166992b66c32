"""The loop of one run: policy and environment, round by round, into a run folder."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from ray_amcl.atomic import write_bytes
from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.metrics import direction
from ray_amcl.config.run import RunConfig
from ray_amcl.config.validation import validate
from ray_amcl.policies.base import Outcome
from ray_amcl.store.formats import versioned
from ray_amcl.store.run_folder import RunFolder
from ray_amcl.training import checkpoints
from ray_amcl.training.environment import CurriculumEnv
from ray_amcl.training.events import Events
from ray_amcl.training.materials import HELD_OUT
from ray_amcl.training.saved_policy import save_policy, start_policy
from ray_amcl.training.trainer import Trainer


class Run:
    """Goes on from the last checkpoint in a folder, which the caller has claimed and enrolled."""

    def __init__(
        self, config: RunConfig, inputs: dict[str, Any], folder: RunFolder, trainer: Trainer
    ) -> None:
        self.config, self.inputs, self.folder, self.trainer = config, inputs, folder, trainer
        self.env = CurriculumEnv(trainer, config)
        self.env.reset(seed=config.seed)
        curriculum = validate(CurriculumConfig, inputs["curriculum"], "curriculum.")
        self.policy = start_policy(curriculum, self.env.curricula, config.seed)
        self.rounds: list[dict[str, Any]] = []
        self.seconds: list[float] = []  # spent by the end of each round
        self.best: dict[str, Any] = {"round": None, "score": -np.inf}

        folder.write("inputs", inputs)
        self.checkpoints = checkpoints.Checkpoints(folder.checkpoints)
        if state := self.checkpoints.latest():
            self.load_state_dict(state)
        folder.write_rounds(self.rounds)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Train to the end, giving each round's line once it is stored; then write the result."""
        with closing(Events(self.folder.path, self.rounds)) as events:
            while not self._is_over():
                began = time.perf_counter()
                line = self._play_round()
                self.rounds.append(line)
                self.folder.add_round(line)
                events.add(line)
                self._keep_if_best(line)
                self.seconds.append(sum(self.seconds[-1:]) + time.perf_counter() - began)
                if len(self.rounds) % self.config.train.checkpoint_every == 0 or self._is_over():
                    self.checkpoints.add(line["step"], self.state_dict())
                    self.folder.write("timing", {"rounds": self.seconds})
                yield line
        self._finish()

    def _play_round(self) -> dict[str, Any]:
        env, policy = self.env, self.policy
        expected, drawn = np.zeros(len(env.curricula)), np.zeros(len(env.curricula), int)
        learning = self.config.curriculum.learns_from(env.status.step, self.config.train.steps)
        info: dict[str, Any] = {}
        while "metrics" not in info:
            mixture = policy.act(env.observation())
            observation, reward, _, _, info = env.step(policy.commit(mixture))
            if learning:
                policy.observe(
                    Outcome(info["drawn"], reward if "metrics" in info else None, observation)
                )
            expected += mixture * info["drawn"].sum()
            drawn += info["drawn"]
        assert env.validation is not None
        line = {
            "step": info["step"],
            "mixture": dict(zip(env.curricula, (expected / drawn.sum()).tolist(), strict=True)),
            "drawn": dict(zip(env.curricula, drawn.tolist(), strict=True)),
            "reward": reward,
            "metrics": info["metrics"],
        }
        return versioned(line | dict(env.validation.details))

    def _keep_if_best(self, line: dict[str, Any]) -> None:
        metric = self.config.train.select or "loss"
        score = direction(metric) * line["metrics"][metric]
        if self.env.validation and self.env.validation.judged and score > self.best["score"]:
            self.best = {"round": len(self.rounds), "score": score}
            checkpoints.save(
                self.checkpoints.best, {"step": line["step"], "weights": self.trainer.weights()}
            )

    def _is_over(self) -> bool:
        patience, best = self.config.train.patience, self.best["round"]
        tired = patience is not None and best is not None and len(self.rounds) - best >= patience
        return tired or self.env.status.step >= self.config.train.steps

    def _finish(self) -> None:
        folder, trainer, steps = self.folder, self.trainer, self.env.status.step
        result: dict[str, Any] = {"steps": steps, "selected_step": steps}
        if self.config.train.select:
            best = checkpoints.load(self.checkpoints.best)
            trainer.load_weights(best["weights"])
            result["selected_step"] = best["step"]
        for split in HELD_OUT:
            result[split], lines = trainer.evaluate(split)
            folder.write_generations(split, lines)
        for name, content in trainer.export().items():
            (folder.model / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(folder.model / name, content)
        save_policy(folder.path, self.policy, self.env.curricula)
        folder.write("draws", trainer.draws())
        folder.write("timing", {"rounds": self.seconds})
        signature = self.inputs["signature"] | {"loss": trainer.loss_units()}
        folder.write("result", result | {"vectors": self.inputs["vectors"], "signature": signature})
        self.checkpoints.keep(1)

    def state_dict(self) -> dict[str, Any]:
        return {
            "trainer": self.trainer.state_dict(),
            "environment": self.env.state_dict(),
            "policy": self.policy.state_dict(),
            "rounds": self.rounds,
            "seconds": self.seconds,
            "best": self.best,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.trainer.load_state_dict(state["trainer"])
        self.env.load_state_dict(state["environment"])
        self.policy.load_state_dict(state["policy"])
        self.rounds, self.seconds, self.best = state["rounds"], state["seconds"], state["best"]
