import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from ray_amcl import CurriculumEnv, CurriculumSampler, Trainer, UserError, prepare
from ray_amcl.api.local import train_here
from ray_amcl.cluster.search import waves
from ray_amcl.config.curriculum import CurriculumConfig
from ray_amcl.config.models import MODELS
from ray_amcl.config.sweep import load_sweep
from ray_amcl.curriculum.agreement import Gradients, cosines
from ray_amcl.curriculum.bands import prior_of
from ray_amcl.curriculum.policies.base import Outcome, start_policy
from ray_amcl.curriculum.pools import Pool
from ray_amcl.report.writing import write_report
from tests.api.test_sampler import stored
from tests.tiny import numbers, tiny_config
from tests.training.test_run import interrupt


@pytest.fixture(scope="module")
def learnt(mix, tmp_path_factory):
    return train_here(mix(), tmp_path_factory.mktemp("learnt"))


def test_cosines_by_hand():
    """The gradient of w·x is x. Adam's second moments of 1 and 16 scale it by 1 and 1/2."""
    weight = torch.zeros(2, requires_grad=True)
    rows = torch.tensor([[3.0, 8.0], [1.0, 0.0], [0.0, -5.0], [6.0, 16.0]])
    adam = torch.optim.Adam([weight])
    adam.state[weight]["exp_avg_sq"] = torch.tensor([1.0, 16.0])

    def loss_of(indices):
        return [(rows[indices] @ weight).mean()]

    target, *pools = np.arange(4)[:, None]
    found = cosines(
        Gradients(loss_of, adam, 4), pools, (loss_of, target), 4, np.random.default_rng(0)
    )
    assert found == pytest.approx([0.6, -0.8, 1])
    assert weight.grad is None


def test_the_run_favours_what_is_like_its_own_and_not_what_is_mismatched(learnt):
    sources = learnt.read("result")["sources"]
    share = {name: each["share"] for name, each in sources.items()}
    assert share["own"] == 4 / 32 and sum(share.values()) == pytest.approx(1)
    assert share["alike"] > 2 * max(share["foreign"], share["spoilt"])  # of a third the size
    assert [line["drawn"]["own"] for line in learnt.rounds()] == [0] * 7 + [2, 2]
    best = min(learnt.rounds(), key=lambda line: line["metrics"]["loss"])
    assert learnt.read("result")["selected_step"] == best["step"]
    advice = write_report(learnt.path).advice
    opened = (learnt.path / "report.html").read_text().partition("<details>")[0]
    assert all(text in opened for text in ("Keep alike", "Of the draws", "came from, over time"))
    assert advice.startswith("Keep alike: ") and "Drop spoilt," in advice


@pytest.mark.parametrize("policy", ["bandit", "reinforce", "ppo"])
def test_resuming_is_exact(mix, tmp_path, policy):
    config = mix(f"curriculum.policy={policy}", "curriculum.decide_every=3", "model.dropout=0.1")
    train_here(config, tmp_path / "whole")
    interrupt(config, tmp_path / "broken", at=12)
    assert numbers(train_here(config, tmp_path / "broken").path) == numbers(tmp_path / "whole")


@pytest.mark.parametrize(("policy", "least"), [("bandit", 0.9), ("reinforce", 0.85), ("ppo", 0.45)])
def test_each_learner_turns_to_the_pool_of_most_value(policy, least):
    config = CurriculumConfig(policy=policy, reward="agreement")
    learner, values = start_policy(config, list("abc"), 0), np.array([-0.7, 1.4, -0.7])
    seen, shares = np.full(learner.features, 0.5, np.float32), []
    for _ in range(60):
        shares.append(mixture := learner.act(seen))
        learner.observe_values(values, Outcome(mixture, float(mixture @ values), seen))
    assert np.mean(shares[-20:], 0)[1] > least


def test_a_policy_starts_from_the_sizes_of_the_sources():
    config = CurriculumConfig(policy="reinforce", reward="agreement")
    pools = [Pool("a", np.arange(300)), Pool("b", np.arange(100))]
    learner = start_policy(config, list("ab"), 0, prior_of(pools, may_stop=False))
    assert learner.act(np.zeros(learner.features, np.float32)) == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_probed_without_being_changed(mix, tmp_path, name):
    base = mix(f"model.name={name}" if name != "pretrained" else "seed=0").plain()
    if name == "pretrained":
        from tests.pretrained.networks import write_network

        base["model"] = {"name": name, "path": str(write_network(tmp_path, "gpt2"))}
    if name == "exemplar_wae":
        base["model"]["phase_epochs"] = [0, 0]
    config = tiny_config(base["data"]["path"], base=base)
    probed, plain = (Trainer(config, prepared) for prepared in [prepare(config)] * 2)
    for trainer in (probed, plain):
        trainer.reset(0)
        trainer.train(np.full(3, 1 / 3), 6)
    alike, foreign, _ = probed.probe()
    assert alike > foreign
    assert probed.train(np.full(3, 1 / 3), 2) == plain.train(np.full(3, 1 / 3), 2)


def test_a_model_with_only_update_is_told_what_it_lacks(mix):
    plain = mix().plain() | {"model": {"name": "tests.stand_in:StandInModel"}}
    with pytest.raises(UserError, match=r"agreement needs .*StandInModel has no `training_loss"):
        prepare(tiny_config(plain["data"]["path"], base=plain))


def test_any_agent_is_offered_the_values(mix):
    config = mix()
    check_env(
        env := CurriculumEnv(Trainer(config, prepare(config)), config), skip_render_check=True
    )
    env.reset(seed=0)
    seen, reward, _, _, info = env.step(np.array([3, 1, 0]))
    assert reward == pytest.approx(info["values"] @ [0.75, 0.25, 0])
    assert seen[-3:] == pytest.approx(1 / (1 + np.exp(-info["values"])))


def test_without_sources_the_target_is_the_validation_split(corpus_file, tmp_path):
    config = tiny_config(corpus_file, "curriculum.reward=agreement", "curriculum.duration=5")
    last = train_here(config, tmp_path).rounds()[-1]
    assert len(last["agreement"]) == 5 and np.ptp(list(last["mixture"].values())) > 0.01


def test_a_loop_of_ones_own_learns_the_mixture_and_resumes():
    """A mean is fitted. The own points lie at 1, as do those of `near`."""
    points = torch.tensor([1.0] * 8 + [1.0] * 400 + [-1.0] * 400)
    labels = ["own"] * 8 + ["near"] * 400 + ["far"] * 400

    def train(stops):
        mean, state, batches = torch.zeros((), requires_grad=True), None, []
        optimiser = torch.optim.SGD([mean], 0.01)

        def loss_of(indices):
            return (points[indices] - mean).square().mean()

        for stop in stops:
            settings = {"policy": "bandit", "reward": "agreement", "closing": 2, "texts": False}
            sampler = CurriculumSampler(sources=labels, steps=40, batch_size=8, **settings)
            if state:
                sampler.load_state_dict(state)
            for batch in sampler:
                loss_of(batch).backward()
                optimiser.step()
                optimiser.zero_grad()
                sampler.step()
                batches.append(batch)
                if sampler.trained % 3 == 0:
                    assert sampler.probe(loss_of, optimiser) == {"far": -1, "near": 1}
                if sampler.trained == stop:
                    break
            state = stored(sampler.state_dict())
        return batches, sampler.mixture

    batches, mixture = train([40])
    assert mixture["near"] > 0.95
    assert [max(batch) < 8 for batch in batches] == [False] * 38 + [True] * 2
    assert train([4, 9, 40]) == (batches, mixture)


def test_the_sweeps_differ_in_the_curriculum_alone(command, pool):
    data = [f"data.path={pool}/own", f"data.sources={pool}/sources", "seeds=[0]", "--dry-run"]
    listed = command("sweep", "sources", *data)
    assert all(f"without_{name}-seed0" in listed for name in ("alike", "foreign", "spoilt"))
    trials = next(waves(load_sweep("mix", data[:-1]), None))
    assert len({str(each.config.plain() | {"curriculum": None}) for each in trials}) == 1


def test_a_source_that_is_left_out_is_never_drawn(mix, tmp_path):
    run = train_here(mix("curriculum.without=alike", "curriculum.policy=none"), tmp_path)
    shares = {name: each["share"] for name, each in run.read("result")["sources"].items()}
    assert shares["alike"] == 0 < shares["foreign"]
