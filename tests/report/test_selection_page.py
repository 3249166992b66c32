"""What `select` tells its user, and what it writes beside each conversation."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from ray_amcl.api import select as api
from ray_amcl.api.select_commands import NextCommands
from ray_amcl.config.data import DataConfig
from ray_amcl.config.sweep import load_sweep
from ray_amcl.reading.places import conversations_in
from ray_amcl.report.transcripts import transcript
from tests.report.synthetic import AWKWARD
from tests.selection.talk import record, talks

OWN = [*talks("a", 40, 0, 2), *talks("c", 6, 0, 2)]
HIDDEN = [[*turns[:-1], f"{AWKWARD[0]} {turns[-1]}"] for turns in talks("a", 30, 1, 2)]
HEAP = "Ann's $heap"


@pytest.fixture
def select(command, write):
    write("my own.jsonl", [*map(record, OWN + OWN[:2])])
    write(f"{HEAP}/hidden.jsonl", [record(each, "Be brief.") for each in HIDDEN])
    write(f"{HEAP}/others.jsonl", [record(each) for kind in "uvw" for each in talks(kind, 40)])
    return lambda out, *changes, **options: api.select(
        "my own.jsonl", out, [f"data.sources={HEAP}", *changes], **options
    )


def change_the_choice(monkeypatch, change):
    choose = api.choose
    monkeypatch.setattr(api, "choose", lambda *given: change(choose(*given)))


def lines_in(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def commands_in(page):
    return [*map(shlex.split, page.commands.values())]


def gaps_in(page):
    (gaps,) = next(blocks for title, blocks in page.folded.items() if "no match" in title)
    return {int(re.search(r"record (\d+)", each.label)[1]) for each in gaps.conversations}


def test_each_conversation_opens_whole_with_its_speakers(browser, select):
    done = select("out.jsonl")
    first = lines_in("out.jsonl")[0]
    for width in (1280, 360):
        browser.open(done.page.resolve(), width, 640)
        assert not browser.visible(".turn") and browser.texts("script") == []
        browser.click("#chosen summary")
        said = [[each["role"], each["content"]] for each in first["messages"]]
        shown = (browser.visible(f".sides > div {part}") for part in ("b", "p"))
        assert [*map(list, zip(*shown, strict=True))] == said and len(said) == 5
        assert browser.run("document.documentElement.scrollWidth") <= width
    assert browser.texts("summary")[0].startswith(f"rank 1 · score {first['score']:.2f} · hidden")
    assert len(browser.texts("#written details")) == len(done.chosen)
    assert [*map(shlex.split, browser.texts(".commands code")[1:])] == commands_in(done.report)
    assert "others" not in browser.texts("#sources td")
    assert "46 of your 48, since 2 are" in done.report.facts["Yours"][0]


def test_a_small_amount_makes_no_gaps_and_the_rest_are_a_command_away(select, command):
    whole, few = select("whole.jsonl"), select("few.jsonl", "selection.records=3")
    assert gaps_in(few.report) == gaps_in(whole.report) == set(range(41, 47))
    words = commands_in(few.report)[1]
    command(*words[1:])
    assert lines_in(words[-1]) == lines_in("whole.jsonl")


def test_the_related_are_counted_shown_and_written_by_the_printed_command(
    select, command, monkeypatch
):
    def none_alike(found):
        amount = found.amount if found.amount == 12 else 0
        return replace(found, amount=amount, like=range(0), related=range(12))

    change_the_choice(monkeypatch, none_alike)
    said = command("select", "my own.jsonl", f"data.sources={HEAP}", "--out", "out.jsonl")
    assert "but 12 are related" in said and "all from hidden" in said
    assert said.count("  hidden: ") == 3 and not lines_in("out.jsonl")
    test, write = (shlex.split(line) for line in said.splitlines() if "  ray-amcl " in line)
    assert f"data.sources={HEAP}" in test
    command(*write[1:])
    assert [line["source"] for line in lines_in(write[-1])] == ["hidden"] * 12


@pytest.mark.parametrize("are_weak", [False, True])
def test_chance_is_a_matter_of_scores_and_not_of_how_many_the_user_has(
    select, monkeypatch, are_weak
):
    def three(found):
        scores = found.review.shortlist
        review = found.review._replace(shortlist=scores.clip(max=1) if are_weak else scores + 1)
        return replace(found, amount=3, like=range(3), related=range(3, 3), review=review)

    change_the_choice(monkeypatch, three)
    page = select("out.jsonl").report
    assert ("chance" in " ".join([page.headline, *page.caveats])) == are_weak


def test_the_sweep_that_is_printed_has_the_users_settings_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs/select").mkdir(parents=True)
    changes = {
        "data.sources.web": "https://ann:secret@example.invalid/a.jsonl",
        "data.sources.mine.path": Path("a b"),
        "data.only": ["mine"],
        "data.seed": 3,
        "selection.method": "bm25",
        "selection.records": 5,
        "model.path": "my/model",
    }
    line = NextCommands("[old] own.jsonl", Path("-"), changes, "messages", None).to_test()
    _, _, preset, *keys, _, out = shlex.split(line)
    assert "secret" not in line and out == "runs/select-2"
    plan = load_sweep(preset, keys)
    arms = {arm: plan.trials(arm, cell)[0].config for arm, cell in plan.groups()}
    chosen = arms["chosen"]
    assert (chosen.data.path, chosen.data.only) == (str(tmp_path / "[old] own.jsonl"), ("mine",))
    assert (
        chosen.data.sources["mine"] == {"path": str(tmp_path / "a b")}
        and chosen.model.path == "my/model"
    )
    assert (chosen.selection.method, arms["random"].selection.method) == ("bm25", "random")
    assert chosen.selection.records is None


@pytest.mark.parametrize(("form", "suffix"), [("messages", "jsonl"), ("completion", "parquet")])
def test_each_line_has_its_rank_and_score(select, pairs_in, tmp_path, form, suffix):
    import datasets

    files = [f"mine.{suffix}", f"out.{suffix}"]
    done = select(files[1], "selection.records=10", form=form, own=files[0])
    load = datasets.Dataset.from_json if suffix == "jsonl" else datasets.Dataset.from_parquet
    joined = load(files, cache_dir=str(tmp_path / "cache")).to_list()
    own, chosen = joined[: done.export.own.lines], joined[done.export.own.lines :]
    scores = dict(enumerate(done.selection.review.shortlist[:10].tolist(), 1))
    assert {line["rank"]: line["score"] for line in chosen} == pytest.approx(scores)
    assert {line["rank"] for line in own} == {0}
    assert min(line["score"] for line in own) >= max(line["score"] for line in chosen)
    replies = [each.conversation.messages[at].text for each in done.chosen for at in (2, 4)]
    assert [reply for _, reply in pairs_in(files[1])] == replies
    assert len(pairs_in(files[0])) == 2 * len(OWN)


def test_a_transcript_has_names_and_the_traffic_of_tools(write):
    said = [
        {"role": "customer", "content": "Is it open?"},
        {"role": "agent", "content": None, "tool_calls": [{"name": "hours"}]},
        {"role": "tool", "content": "9 to 5"},
        {"role": "agent", "content": "Until five."},
    ]
    config = DataConfig(path=write("desk.jsonl", [{"messages": said}]))
    (placed,) = conversations_in("desk", config, ["desk.jsonl"])
    assert [turn[1:] for turn in transcript(placed).turns] == [
        ("customer (user)", "Is it open?"),
        ("tool call", '{"name": "hours"}'),
        ("tool", "9 to 5"),
        ("agent (assistant)", "Until five."),
    ]
