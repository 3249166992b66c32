"""Train a stock RLlib algorithm on `CurriculumEnv`, over many short training runs.

    python examples/rllib_algorithm.py [KEY=VALUE ...]

This suits a policy that is to learn across runs. To learn within one, use curriculum.policy=ppo.
"""

import sys

from ray.rllib.algorithms.ppo import PPOConfig

from ray_amcl import CurriculumEnv, local_ray


def main(changes: list[str]) -> None:
    short = ["train.steps=40", "train.validate_every=5", "curriculum.reward=loss"]
    algorithm = (
        PPOConfig()
        .environment(CurriculumEnv, env_config={"config": "demo", "changes": [*short, *changes]})
        .env_runners(num_env_runners=0)
        .training(train_batch_size_per_learner=16, minibatch_size=16, num_epochs=4, lr=1e-3)
        .build_algo()
    )
    for iteration in range(2):
        fall = algorithm.train()["env_runners"]["episode_return_mean"]
        print(f"iteration {iteration}: validation loss fell by {fall:.3f} over a run")
    algorithm.stop()


if __name__ == "__main__":
    with local_ray():  # RLlib's own would listen on every interface
        main(sys.argv[1:])
