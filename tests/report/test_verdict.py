import csv
import io

import pytest
from scipy import stats

from ray_amcl.report import findings
from ray_amcl.report.score_tables import failures_table, full_tables, results_csv, search_table
from ray_amcl.report.sweeps import Sweep
from ray_amcl.report.verdict import compare, verdict_record
from ray_amcl.store.sweep_folder import SweepFolder
from tests.report.synthetic import SweepBuilder

PLAIN, LOWER, HIGHER = [3.30, 3.35, 3.25], [3.101, 3.149, 3.052], [3.502, 3.549, 3.451]
FAILED, PRUNED = {"state": "failed"}, {"state": "pruned"}


class Judged:
    def __init__(self, builder):
        self.sweep = Sweep(SweepFolder(builder.path))
        self.comparisons = compare(self.sweep)
        self.record = verdict_record(self.sweep, self.comparisons)
        self.arms = self.record["arms"]
        self.verdicts = {name: each["verdict"] for name, each in self.arms.items()}
        self.headline = findings.headline(self.sweep, self.comparisons)
        self.caveats = " ".join(findings.caveats(self.sweep, self.comparisons))
        self.table = findings.verdict_table(self.sweep, self.comparisons)
        self.results = list(csv.DictReader(io.StringIO(results_csv(self.sweep))))


def test_each_arm_is_judged_against_the_baseline(tmp_path):
    sweep = SweepBuilder(tmp_path, baseline="plain").add("low", LOWER).add("plain", PLAIN)
    judged = Judged(sweep.add("high", HIGHER).add("same", PLAIN))
    assert (judged.record["metric"], judged.record["baseline"]) == ("loss", "plain")
    assert judged.verdicts == {"low": "better", "high": "worse", "same": "no detectable difference"}
    expected = stats.ttest_rel(LOWER, PLAIN).confidence_interval()
    assert judged.arms["low"]["interval"] == pytest.approx(tuple(expected))
    assert judged.headline == (
        "On test loss against plain, low is better by 0.199; high is worse by 0.201; "
        "same shows no detectable difference."
    )


def test_more_is_better_for_other_metrics_and_the_split_is_the_sweeps(tmp_path):
    def runs(values):
        return [{"scores": {"dist_2": each / 10}, "validation": each} for each in values]

    sweep = SweepBuilder(tmp_path, "dist_2", "validation")
    judged = Judged(sweep.add("plain", runs(PLAIN)).add("high", runs(HIGHER)))
    assert judged.verdicts == {"high": "better"}
    assert judged.arms["high"]["exploratory"]["loss"]["difference"] == pytest.approx(0.2, abs=1e-3)
    assert "better by 2.01 points" in judged.headline
    assert [float(row["loss"]) for row in judged.results] == PLAIN + HIGHER


def test_an_interval_that_excludes_zero_is_not_enough(tmp_path):
    sweep = SweepBuilder(tmp_path).add("plain", PLAIN).add("near", [3.27, 3.31, 3.20])
    assert Judged(sweep).verdicts == {"near": "better"}
    judged = Judged(sweep.add("b", PLAIN).add("c", PLAIN).add("d", [None] * 3))
    near = judged.arms["near"]
    assert (near["verdict"], near["seeds_to_settle"]) == ("no detectable difference", 4)
    assert near["interval"][1] < 0
    assert judged.table.rows[0][3].endswith("*") and "* Excludes zero" in judged.table.note


def test_seeds_are_paired_by_number_and_failures_are_shown(tmp_path):
    sweep = SweepBuilder(tmp_path).add("plain", [FAILED, 5.0, *PLAIN])
    judged = Judged(sweep.add("low", [9.0, None, *LOWER]).add("frail", [1.0, 1.0, 1.0, FAILED]))
    assert judged.verdicts == {"low": "better", "frail": "too few seeds"}
    assert judged.arms["low"]["seeds"] == 3
    assert judged.arms["frail"]["interval"] is None
    assert judged.headline.startswith("So far") and "2 of 14 trials failed" in judged.caveats
    first = judged.results[0]
    assert (first["arm"], first["seed"], first["state"], first["loss"]) == (
        "plain",
        "0",
        "failed",
        "",
    )
    ((trials, cause),) = failures_table(judged.sweep).rows
    assert trials == "setting0-seed0, setting2-seed3" and "diverged" in cause


def test_a_grid_is_compared_cell_by_cell(tmp_path):
    sweep = SweepBuilder(tmp_path)
    for arm, runs in {"plain": (LOWER, HIGHER), "paced": (PLAIN, PLAIN)}.items():
        for noise, losses in zip((0, 0.4), runs, strict=True):
            sweep.add(arm, losses, {"data.noise": noise})
    judged = Judged(sweep)
    assert judged.verdicts == {"paced (noise=0)": "worse", "paced (noise=0.4)": "better"}
    assert {row["data.noise"] for row in judged.results} == {"0", "0.4"}


def test_a_lone_arm_is_compared_with_its_first_cell_that_ran_to_the_end(tmp_path):
    sweep = SweepBuilder(tmp_path)
    for k, runs in enumerate([[PRUNED] * 3, PLAIN, LOWER]):
        sweep.add("wae", runs, {"model.exemplars": k})
    judged = Judged(sweep)
    assert judged.verdicts == {"wae (exemplars=2)": "better"}
    assert judged.arms["wae (exemplars=2)"]["against"] == "wae (exemplars=1)"
    assert judged.record["not_compared"]["wae (exemplars=0)"]["reason"] == "it was stopped early"


@pytest.mark.parametrize("split", ["test", "validation"])
def test_a_search_chooses_on_validation_and_never_on_test(tmp_path, split):
    sweep = SweepBuilder(tmp_path, split=split).add("plain", PLAIN, search={"rate": 1})
    sweep.add("tuned", LOWER, search={"rate": 1}, validation=3.0)
    sweep.add("tuned", HIGHER, search={"rate": 2}, validation=2.0)
    sweep.add("tuned", [1.0, PRUNED, PRUNED], search={"rate": 3})
    judged = Judged(sweep)
    assert judged.arms["tuned"]["sampled"] == {"rate": 2}
    assert judged.verdicts == {"tuned": "worse" if split == "test" else "better"}
    assert ("optimistic" in judged.caveats) == (split == "validation")
    standings = [row[-1] for row in search_table(judged.sweep).rows]
    assert standings == ["chosen", "beaten", "chosen", "pruned"]
    assert [row["rate"] for row in judged.results[::3]] == ["1", "1", "2", "3"]


@pytest.mark.parametrize(("part", "reason"), [("test", "test sets"), ("tokeniser", "tokenisers")])
def test_runs_scored_otherwise_are_not_compared(tmp_path, part, reason):
    sweep = SweepBuilder(tmp_path).add("plain", PLAIN)
    judged = Judged(sweep.add("other", LOWER, signature={part: "changed"}))
    assert judged.arms == {} and judged.record["not_compared"]["other"]["exploratory"] == {}
    assert f"{reason} differ (changed against" in judged.caveats
    assert "other cannot be compared" in judged.headline


@pytest.mark.parametrize("metric", ["loss", "dist_2"])
def test_other_units_of_loss_bar_the_loss_alone(tmp_path, metric):
    sweep = SweepBuilder(tmp_path, metric).add("plain", PLAIN)
    judged = Judged(sweep.add("other", LOWER, signature={"loss": "subwords"}))
    other = judged.record["not_compared" if metric == "loss" else "arms"]["other"]
    assert "bleu" in other["exploratory"] and "loss" not in other["exploratory"]
    assert other["to_baseline_loss"] is None


def test_reconstruction_is_shown_but_never_compared(tmp_path):
    sweep = SweepBuilder(tmp_path).add("a", PLAIN, sampled=True).add("b", LOWER, sampled=True)
    judged = Judged(sweep)
    compared = judged.arms["b"]["exploratory"].keys()
    assert "legacy_bleu_f1" in compared and not {"reconstruction", "kl"} & compared
    scores, sampled, logged = full_tables({"a": judged.sweep.groups[0].runs}, "test")
    assert scores.rows[0][:3] == ["a", "3", "3.300 ± 0.050"]
    assert scores.rows[1][scores.columns.index("Dist-2 %")] == "62.50"
    assert [row[0] for row in sampled.rows] == ["a", "random replies", "true replies"]
    assert logged.rows == [["a", "3", "2.300 ± 0.050", "0.500 ± 0.000"]]


def test_reaching_the_baselines_loss(tmp_path):
    sweep = SweepBuilder(tmp_path).add("plain", [{"losses": [5, 4, 3, end]} for end in (3, 2, 1)])
    sweep.add("quick", [{"losses": [4, 3, 2.5, 2]}] * 3)
    sweep.add("phased", [{"losses": [1, 1, 4, 1], "phases": [1, 2, 3, 3]}] * 3)
    sweep.add("slow", [{"losses": [9, 9, 9, 9]}] * 3)
    speeds = {name: each["to_baseline_loss"] for name, each in Judged(sweep).arms.items()}
    assert speeds["quick"] == {
        "seeds": 3,
        "reached": 2,
        "steps": (20 + 40) / 2,
        "seconds": (4 + 8) / 2,
        "seconds_with_scoring": 6 + 7,
    }
    assert speeds["phased"]["steps"] == 40
    assert (speeds["slow"]["reached"], speeds["slow"]["steps"]) == (0, None)


def test_a_cell_that_is_a_whole_model_goes_by_its_name(tmp_path):
    sweep = SweepBuilder(tmp_path)
    for model in ({"name": "hred"}, {"name": "cvae", "latent_size": 8}):
        for arm in ("none", "paced"):
            sweep.add(arm, [3.0], {"model": model})
    assert list(Judged(sweep).arms) == [
        "paced (model=hred)",
        "paced (model=cvae latent_size=8)",
    ]
