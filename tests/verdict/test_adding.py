"""The three answers of `sweep select`."""

import json

import numpy as np
import pytest
from scipy import stats

from tests.report.synthetic import AUDIT, SweepBuilder
from tests.verdict.judged import Judged

OWN = np.array([3.30, 3.35, 3.25, 3.32])
NEAR = np.array([0.001, -0.001, 0.002, -0.002])


def taking(count, method="likeness"):
    config = {"train": {"amount": count / 50, "own_epochs": 3}, "selection": {"method": method}}
    config["train"]["batch_size"], config["model"] = 500, {"learning_rate": 1e-4}
    audit = AUDIT | {"chosen": [["heap", "heap.jsonl", n] for n in range(count)]}
    return {"inputs": {"config": config, "audit": audit}, "curricula": ["shuffled"]}


def judged(path, chosen, random=NEAR, count=75):
    sweep = SweepBuilder(path).add("own", OWN.tolist(), **taking(0))
    sweep.add("random", (OWN + random).tolist(), **taking(100, "random"))
    return Judged(sweep.add("chosen", (OWN + chosen).tolist(), **taking(count)))


def test_a_winner_is_added_and_a_random_one_is_called_so(tmp_path):
    found = judged(tmp_path / "a", NEAR - 0.05)
    assert found.headline.startswith(
        "Add these 75 conversations: “chosen” lowered the loss by 0.050"
    )
    assert found.record["add"]["trial"] == "setting2-seed0" and "random" not in found.headline
    found = judged(tmp_path / "b", NEAR - 0.05, NEAR - 0.08)
    assert "Add these 100" in found.headline and "They are a random sample" in found.headline


@pytest.mark.parametrize(("gaps", "count"), [(NEAR, 75), (NEAR + 0.05, 75), (0, 0)])
def test_nothing_is_added_where_a_gain_is_ruled_out_or_none_was_chosen(tmp_path, gaps, count):
    found = judged(tmp_path, gaps, count=count)
    assert found.headline.startswith("Add nothing")
    assert (found.record["add"]["conversations"], found.record["use"]) == (0, "own")


def test_a_wide_interval_asks_for_more_conversations(tmp_path):
    found = judged(tmp_path, gaps := 20 * NEAR - 0.02)
    margin = stats.t.ppf(0.975, 3) * stats.sem(gaps)
    needed = 1000 * (margin / 0.02 * (1.96 + 0.8416) / 1.96) ** 2
    assert found.record["add"]["own_to_tell"] == pytest.approx(needed, rel=1e-3)
    assert found.headline.startswith("There are too few conversations of yours to tell")


def test_other_sweeps_and_unfinished_ones_have_no_such_answer(tmp_path):
    plain = SweepBuilder(tmp_path / "a").add("a", OWN.tolist()).add("b", (OWN + NEAR).tolist())
    early = SweepBuilder(tmp_path / "b").add("own", OWN.tolist(), **taking(0))
    early.add("chosen", [*(OWN + NEAR)[:3].tolist(), None], **taking(75))
    assert "add" not in Judged(plain).record | Judged(early).record


def test_the_first_seed_chooses_and_its_validation_never_judges(tmp_path):
    def run(seed, gain_if_searched, validation=3.0):
        """Seed 0 validates on conversations 0 to 3. Each other one has conversation 0 in test."""
        numbers = [0, *range(4 * seed + 1, 4 * seed + 4)]
        nats = [3 - gain_if_searched * (seed > 0), 3, 3, 3]
        lines = [
            {
                "context": ["?"],
                "response": str(n),
                "reply": "",
                "dialogue": n,
                "nats": x,
                "tokens": 1,
            }
            for n, x in zip(numbers, nats, strict=True)
        ]
        signature = {"validation": f"v{seed}", "test": f"t{seed}"}
        scores = {"loss": np.mean(nats), "validation": validation}
        return scores | {"held_out": lines, "signature": signature}

    sweep = SweepBuilder(tmp_path, search={"seed": 0})
    sweep.add("own", [run(seed, 0) for seed in range(4)], search={"rate": 1})
    sweep.add("chosen", [run(0, 0, 2.5)], search={"rate": 1})
    sweep.add("chosen", [run(s, 1, 9 if s else 2) for s in range(4)], search={"rate": 2})
    arm = Judged(sweep).arms["chosen"]
    assert (arm["sampled"], arm["difference"], arm["conversations"]) == ({"rate": 2}, 0, 3)


def test_an_arm_adds_though_its_first_seed_took_nothing(tmp_path):
    sweep = SweepBuilder(tmp_path).add("own", OWN.tolist(), **taking(0))
    sweep.add("chosen", (OWN + NEAR - 0.05).tolist(), **taking(75))
    first = next(tmp_path.glob("setting1-seed0")) / "result.json"
    first.write_text(json.dumps(json.loads(first.read_text()) | {"added": 0}))
    added = Judged(sweep).record["add"]
    assert (added["answer"], added["conversations"], added["trial"][-1]) == ("add", 75, "1")
