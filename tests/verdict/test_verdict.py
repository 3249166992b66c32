import pytest
from scipy import stats

from ray_amcl.errors import UserError
from ray_amcl.report import findings
from ray_amcl.report.score_tables import failures_table, full_tables, search_table
from ray_amcl.verdict.advice import Advice
from ray_amcl.verdict.runs import Run
from tests.report.synthetic import AUDIT, SweepBuilder, dump_lines, write_run
from tests.verdict.judged import Judged

PLAIN, LOWER, HIGHER = [3.30, 3.35, 3.25], [3.101, 3.149, 3.052], [3.502, 3.549, 3.451]
FAILED, PRUNED = {"state": "failed"}, {"state": "pruned"}


def test_each_arm_is_judged_against_the_baseline(tmp_path):
    sweep = SweepBuilder(tmp_path, baseline="plain").add("low", LOWER).add("plain", PLAIN)
    judged = Judged(sweep.add("high", HIGHER).add("same", PLAIN))
    assert (judged.record["metric"], judged.record["baseline"]) == ("loss", "plain")
    assert judged.verdicts == {"low": "better", "high": "worse", "same": "no detectable difference"}
    expected = stats.ttest_rel(LOWER, PLAIN).confidence_interval()
    assert judged.arms["low"]["interval"] == pytest.approx(tuple(expected))
    assert judged.headline == "Use “low”: it did better than “plain”."
    assert judged.facts["Result"] == [  # e^0.199 is 1.221, and e^-0.201 is 0.818
        "“low” is better than “plain” by 0.199: it finds a word of a true reply 22.1% more likely.",
        "“same” shows no clear difference: on average it was the same.",
        "“high” is worse than “plain” by 0.201: it finds a word of a true reply 18.2% less likely.",
    ]
    assert f"of {expected.low:.3f} to {expected.high:.3f}" in judged.facts["How sure"][0]


def test_more_is_better_for_other_metrics_and_the_split_is_the_sweeps(tmp_path):
    def runs(values):
        return [{"scores": {"dist_2": each / 10}, "validation": each} for each in values]

    sweep = SweepBuilder(tmp_path, "dist_2", "validation")
    judged = Judged(sweep.add("plain", runs(PLAIN)).add("high", runs(HIGHER)))
    assert judged.verdicts == {"high": "better"}
    assert judged.arms["high"]["exploratory"]["loss"]["difference"] == pytest.approx(0.2, abs=1e-3)
    assert [float(row["loss"]) for row in judged.results] == PLAIN + HIGHER


@pytest.mark.parametrize(
    ("losses", "price"),
    [(HIGHER, ", but its loss is higher by 0.201"), (LOWER, ""), ([3.6, 3.3, 3.3], "")],
)
def test_a_winner_is_shown_with_any_clear_rise_in_its_loss(tmp_path, losses, price):
    def runs(losses, levels):
        return [
            {"loss": loss, "scores": {"dist_2": level / 10}}
            for loss, level in zip(losses, levels, strict=True)
        ]

    sweep = SweepBuilder(tmp_path, "dist_2").add("plain", runs(PLAIN, PLAIN))
    judged = Judged(sweep.add("varied", runs(losses, HIGHER)))
    assert judged.facts["Result"] == [f"“varied” is better than “plain” by 2.01 points{price}."]


def test_an_interval_that_excludes_zero_is_not_enough(tmp_path):
    sweep = SweepBuilder(tmp_path).add("plain", PLAIN).add("near", [3.27, 3.31, 3.20])
    assert Judged(sweep).verdicts == {"near": "better"}
    judged = Judged(sweep.add("b", PLAIN).add("c", PLAIN).add("d", [None] * 3))
    near = judged.arms["near"]
    assert (near["verdict"], near["seeds_to_settle"]) == ("no detectable difference", 4)
    assert near["interval"][1] < 0
    assert judged.table.texts[0][3].endswith("*") and "* Excludes zero" in judged.table.note


def test_seeds_are_paired_by_number_and_failures_are_shown(tmp_path):
    sweep = SweepBuilder(tmp_path).add("plain", [FAILED, 5.0, *PLAIN])
    judged = Judged(sweep.add("low", [9.0, None, *LOWER]).add("frail", [1.0, 1.0, 1.0, FAILED]))
    assert judged.verdicts == {"low": "incomplete", "frail": "too few seeds"}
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
    ((trials, cause),) = failures_table(judged.sweep).texts
    assert trials == "setting0-seed0, setting2-seed3" and "diverged" in cause


@pytest.mark.parametrize(
    ("arm", "baseline", "verdict"),
    [
        ([*LOWER, FAILED], [*PLAIN, 3.3], "incomplete"),
        ([*LOWER, FAILED], [*PLAIN, FAILED], "incomplete"),
        ([*LOWER, None], [*PLAIN, 3.3], "incomplete"),
        ([*LOWER, 3.1], [*PLAIN, {"state": "unfinished"}], "incomplete"),
        ([*HIGHER, 3.5], [*PLAIN, FAILED], "incomplete"),
        # A failure is the worst result, so it cannot save the side that is behind.
        ([*LOWER, 3.1], [*PLAIN, FAILED], "better"),
        ([*HIGHER, FAILED], [*PLAIN, 3.3], "worse"),
        (LOWER, [*PLAIN, 3.3], "better"),  # it was never asked for that seed
    ],
)
@pytest.mark.parametrize("looks", [None, [3, 5]])
def test_a_side_that_lacks_a_seed_cannot_win(tmp_path, arm, baseline, verdict, looks):
    judged = Judged(SweepBuilder(tmp_path, looks=looks).add("plain", baseline).add("other", arm))
    assert judged.verdicts == {"other": verdict}
    assert judged.record["use"] == ("other" if verdict == "better" else "plain")
    assert ("Use “other”" in judged.headline) == (verdict == "better")
    if verdict == "incomplete":
        assert judged.arms["other"]["withheld"] in judged.headline


@pytest.mark.parametrize(
    ("last", "verdict"), [(None, "incomplete"), (FAILED, "better"), (PRUNED, "better")]
)
def test_a_search_has_no_winner_while_the_baseline_may_find_a_better_setting(
    tmp_path, last, verdict
):
    sweep = SweepBuilder(tmp_path).add("plain", PLAIN, search={"rate": 1})
    sweep.add("plain", [2.0, 2.0, last], search={"rate": 2}).add("low", LOWER, search={"rate": 1})
    assert Judged(sweep).verdicts == {"low": verdict}


def test_there_is_no_arm_to_use_before_the_baseline_has_a_result(tmp_path):
    judged = Judged(SweepBuilder(tmp_path).add("plain", [FAILED]).add("low", LOWER))
    assert judged.record["use"] is None
    with pytest.raises(UserError, match="no trial of its baseline, plain, has finished"):
        Advice(judged.sweep).require_use()


@pytest.mark.parametrize(("end", "warned"), [(2.9, True), (2.995, False), (3.02, False)])
def test_a_warning_where_every_arm_was_still_improving(tmp_path, end, warned):
    sweep = SweepBuilder(tmp_path).add("plain", PLAIN, losses=[5, 4, 3.5])
    judged = Judged(sweep.add("other", LOWER, losses=[4, 3, end]))
    assert ("Every arm was still improving" in judged.caveats) == warned


def test_a_grid_is_compared_cell_by_cell(tmp_path):
    sweep = SweepBuilder(tmp_path)
    for arm, runs in {"plain": (LOWER, HIGHER), "paced": (PLAIN, PLAIN)}.items():
        for noise, losses in zip((0, 0.4), runs, strict=True):
            sweep.add(arm, losses, {"data.noise": noise})
    judged = Judged(sweep)
    assert judged.verdicts == {"paced (noise=0)": "worse", "paced (noise=0.4)": "better"}
    assert judged.headline == (
        "“paced (noise=0.4)” did better than “plain”. "
        "In the rest of the grid, keep “plain”. Over the whole grid, use “plain (noise=0)”."
    )
    assert judged.record["use"] == "plain (noise=0)"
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
    standings = [row[-1] for row in search_table(judged.sweep).texts]
    assert standings == ["chosen", "not chosen", "chosen", "pruned"]
    assert [row["rate"] for row in judged.results[::3]] == ["1", "1", "2", "3"]


@pytest.mark.parametrize(("part", "reason"), [("test", "test sets"), ("tokeniser", "tokenisers")])
def test_runs_scored_otherwise_are_not_compared(tmp_path, part, reason):
    sweep = SweepBuilder(tmp_path).add("plain", PLAIN)
    judged = Judged(sweep.add("other", LOWER, signature={part: "changed"}))
    assert judged.arms == {} and judged.record["not_compared"]["other"]["exploratory"] == {}
    assert f"{reason} differ (changed against" in judged.caveats
    assert "nothing here can be compared with “plain”" in judged.headline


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
    assert scores.texts[0][:3] == ["a", "3", "3.300 ± 0.050"]
    assert scores.texts[1][scores.columns.index("Dist-2 %")] == "62.50"
    assert [row[0] for row in sampled.texts] == ["a", "random replies", "true replies"]
    assert logged.texts == [["a", "3", "2.300 ± 0.050", "0.500 ± 0.000"]]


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


@pytest.mark.parametrize(
    ("runs", "headline", "sure"),
    [
        (HIGHER, "Keep “plain”: “other” did worse.", "unlikely to be chance"),
        ([3.31, 3.30, 3.22], "Keep “plain” for now: nothing did clearly", "seeds would settle it"),
        (LOWER[:2], "It is too early to choose", ""),
    ],
)
def test_without_a_winner_the_advice_is_to_keep_or_to_wait(tmp_path, runs, headline, sure):
    judged = Judged(SweepBuilder(tmp_path).add("plain", PLAIN).add("other", runs))
    assert judged.headline.startswith(headline)
    assert f" by {abs(judged.arms['other']['difference']):.3f}" in judged.facts["Result"][0]
    assert [sure in line for line in judged.facts["How sure"]] == [True] * bool(sure)


def test_arms_are_described_by_what_they_do_and_by_the_keys_that_differ(tmp_path):
    pools = {name: {"pairs": 9} for name in ("a", "b")}
    sources = pools | {"own": {"pairs": 7}}
    audit = AUDIT | {
        "sources": {n: each | {"copies_of_held_out": 0} for n, each in sources.items()}
    }
    arms = {
        "plain": ({"policy": "none", "closing": 2}, {}),
        "anti": ({"policy": "fixed", "order": "hard_first"}, {}),
        "learnt": ({"policy": "bandit", "without": ["c"]}, pools),
        "own": ({"policy": "fixed"}, {"own": {}}),
    }
    sweep = SweepBuilder(tmp_path)
    for arm, (curriculum, steered) in arms.items():
        config = {"model": {"name": "hred", "hidden": 8 if arm == "own" else 4}}
        config |= {"curriculum": curriculum, "data": {"path": "/home/me/chats.jsonl"}}
        inputs = {"config": config, "curriculum": curriculum, "pools": steered, "audit": audit}
        sweep.add(arm, [3.0], inputs=inputs, curricula=["length"])
    facts = Judged(sweep).facts
    assert facts["Compared"] == [
        "“plain” trains on all the pairs, shuffled, then fine-tunes on your own pairs"
        ", with hidden=4.",
        "“anti” takes the pairs, hard first by length, with hidden=4.",
        "“learnt” lets a policy (bandit) learn its mix of the sources, leaving out c"
        ", with hidden=4.",
        "“own” trains on your own pairs alone, with hidden=8.",
    ]
    (judged_on,) = facts["Judged on"]
    assert "234 test pairs" in judged_on and "from “chats.jsonl”" in judged_on
    assert "hred, had 7 pairs from there to learn from, and 18 on offer" in judged_on


def test_no_one_model_is_named_where_several_are_compared(tmp_path):
    sweep = SweepBuilder(tmp_path)
    for name in ("hred", "vhred"):
        sweep.add(name, [3.0], inputs={"config": {"model": {"name": name}}})
    (judged_on,) = Judged(sweep).facts["Judged on"]
    assert "Each model had" in judged_on and "hred" not in judged_on


def test_arms_are_told_apart_by_a_key_that_the_baseline_lacks(tmp_path):
    sweep = SweepBuilder(tmp_path).add("plain", [3.0], inputs={"config": {"model": {}}})
    for arm in ("sum", "own"):
        sweep.add(arm, [3.0], inputs={"config": {"model": {"posterior": arm}}})
    ends = [line.rpartition(" ")[2] for line in Judged(sweep).facts["Compared"][1:]]
    assert ends == ["posterior=sum.", "posterior=own."]


@pytest.mark.parametrize(("reconstruction", "warned"), [((3, 2, 1), False), ((3, 1, 2), True)])
def test_a_wae_is_past_its_best_by_its_reconstruction_alone(tmp_path, reconstruction, warned):
    inputs = {"config": {"model": {"name": "dialogwae"}}}
    folder = write_run(tmp_path / "run", losses=[4, 5, 6], inputs=inputs)
    rounds = folder.rounds()
    for line, value in zip(rounds, reconstruction, strict=True):
        line["metrics"]["reconstruction"] = value
    dump_lines(folder.path / "rounds.jsonl", rounds)
    notes = findings.run_caveats({"wae": [Run(folder)]})
    assert any("of 2.00 after reaching 1.00" in note for note in notes) == warned


def test_scores_that_took_no_training_have_rows(tmp_path):
    retrieved = {"references": {"retrieved": {"test": {"bleu": 0.25}}}, "near_copies": 0.125}
    sweep = SweepBuilder(tmp_path).add("scratch", [3.0], inputs=retrieved)
    for arm, loss in {"small": 5.5, "twin": 5.5, "large": 4.5}.items():
        before = {"untrained": {"loss": loss}, "untrained_validation": {"loss": 9.0}}
        sweep.add(arm, [3.0], result=before)
    judged = Judged(sweep)
    arms = {group.name: group.runs for group in judged.sweep.groups}
    rows = {row[0]: row[2:4] for row in full_tables(arms, "test")[0].texts[4:]}
    assert rows.pop("retrieved replies") == ["–", "25.00"]
    assert rows.pop("untrained, as for small") == ["5.500", "–"]
    assert rows.pop("untrained, as for large") == ["4.500", "–"]
    assert list(rows) == ["random replies", "true replies"]
    assert full_tables({"a": arms["twin"]}, "validation")[0].texts[1][:3] == [
        "untrained",
        "–",
        "9.000",
    ]
    assert "12.5% of the exemplars are near-copies" in judged.caveats


def test_an_arm_that_wins_in_every_cell_is_named_and_described_once(tmp_path):
    sweep = SweepBuilder(tmp_path)
    for arm, runs in {"plain": PLAIN, "paced": LOWER}.items():
        sweep.add(arm, runs, {"data.noise": 0}).add(arm, runs, {"data.noise": 0.4})
    judged = Judged(sweep)
    assert judged.headline.startswith("Use “paced”: it did better than “plain” throughout the grid")
    assert judged.facts["Compared"][2:] == ["The grid tries 2 values of data.noise."]
