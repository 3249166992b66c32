"""`select` finds what is like the user's, and nothing that only looks so."""

import json
import random
from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

from ray_amcl.api.check_selection import check_selection
from ray_amcl.api.checks import ConformanceError
from ray_amcl.api.select import select
from ray_amcl.config.data import DataConfig
from ray_amcl.config.selection import SelectionConfig
from ray_amcl.errors import UserError
from ray_amcl.reading.texts import text_of
from ray_amcl.selection import choice
from ray_amcl.selection.heap import Heap
from ray_amcl.selection.method import SelectionMethod
from ray_amcl.selection.templates import templates_of, without
from ray_amcl.words.terms import words_of
from tests.selection.talk import SHARED, language, record, talks

OWN, HIDDEN = talks("a", 60), talks("a", 40, seed=1)
OTHERS = [each for kind in "uvwxyz" for each in talks(kind, 40)]
PROMPT = "You are the helpful assistant of Acme. Answer the customer below, and always be polite."


@pytest.fixture
def chosen_from(write, tmp_path):
    """Runs `select` on the own conversations and named sources, as lists of turns or records."""

    def run(own, *changes, form="messages", **sources):
        for name, some in {"own": own, "heap/others": OTHERS}.items():
            write(f"{name}.jsonl", records(some))
        for name, some in sources.items():
            write(f"heap/{name}.jsonl", records(some))
        changes = [f"data.sources={tmp_path / 'heap'}", *changes]
        (out := tmp_path / "chosen.jsonl").unlink(missing_ok=True)
        (tmp_path / "chosen.jsonl.html").unlink(missing_ok=True)
        run.done = select(tmp_path / "own.jsonl", out, changes, form=form)
        run.sources = [json.loads(line)["source"] for line in out.read_text().splitlines()]
        return Counter(run.sources)

    return run


def sources_of(placed):
    return Counter(each.place.source for each in placed)


def records(some):
    return [each if isinstance(each, dict) else record(each) for each in some]


@pytest.mark.parametrize("own", [OWN, OWN[:20]], ids=["60", "20"])
def test_it_keeps_the_hidden_ones_and_no_others(chosen_from, own):
    found = chosen_from(own, hidden=HIDDEN)
    assert found.keys() == {"hidden"} and found["hidden"] >= 34


def test_where_nothing_is_alike_it_says_so_and_shows_the_nearest(command, write):
    write("own.jsonl", records(OWN))
    write("heap.jsonl", records([[f"<script>{a}", b] for a, b in OTHERS]))
    said = command("select", "own.jsonl", "data.sources=heap.jsonl", "--out", "out.jsonl")
    assert "Nothing among 240 conversations" in said and "nearest:\n  heap: <script>" in said
    page = Path("out.jsonl.html").read_text()
    assert not Path("out.jsonl").read_text() and "&lt;script&gt;" in page and "<script>" not in page


def test_a_rare_kind_gets_its_share_of_any_prefix(chosen_from):
    own = [*OWN, *talks("b", 15), *talks("c", 10)]
    found = chosen_from(own, common=talks("a", 120, seed=1), rare=talks("b", 30, seed=1))
    assert found["rare"] >= 20 and found.keys() == {"common", "rare"}
    assert Counter(chosen_from.sources[:20]) == {"common": 16, "rare": 4}


def test_some_of_the_users_that_have_nothing_in_common_let_in_no_others(chosen_from):
    odd = [each for kind in range(14) for each in talks(f"odd {kind}", 1)]
    strays = [each for kind in range(100) for each in talks(f"stray {kind}", 1)]
    assert chosen_from([*OWN, *odd], hidden=HIDDEN, strays=strays) == {"hidden": 40}


def templated(turns):
    return record([f"{PROMPT}\n### Customer: {turns[0]}", f"**Agent**: {turns[1]}"])


@pytest.mark.parametrize("dress", [lambda turns: record(turns, PROMPT), templated])
def test_a_shared_prompt_or_template_wins_nothing(chosen_from, dress):
    decoys = [dress(each) for kind in "uvw" for each in talks(kind, 15, seed=1)]
    found = chosen_from([*map(dress, OWN)], hidden=HIDDEN, decoys=decoys)
    assert found.keys() == {"hidden"} and found["hidden"] >= 34


@pytest.mark.parametrize(
    ("tag", "where"),
    [
        ("Zorp {}", ["hidden"]),
        ("Zorp {}", ["own"]),
        ("### Speaker: {}", ["hidden", "others"]),
        ("{} -- sent from my phone", ["hidden", "others"]),
    ],
)
def test_a_template_on_one_side_loses_nothing(chosen_from, tag, where):
    files = {"own": OWN, "hidden": HIDDEN, "others": OTHERS}
    files |= {name: [[*map(tag.format, each)] for each in files[name]] for name in where}
    found = chosen_from(**files)
    assert found.keys() == {"hidden"} and found["hidden"] >= 34


def test_a_label_does_not_take_each_turns_first_word_with_it():
    own = [[f"Speaker: {turn}" for turn in each] for each in OWN]
    templates = templates_of(own, HIDDEN, [], wrappers=True)
    left = without(words_of([each[0] for each in own]), templates)
    assert left.values.tolist() == words_of([each[0] for each in OWN]).values.tolist()


def wrapped(some, count, words, seed=0):
    """Each prompt and reply in one of `count` instructions."""
    wrappers = talks("instructions", count, seed, exchanges=2, length=words)
    return [
        [f"{w[0]}\n{asked}\n{w[1]}", f"{w[2]} {told} {w[3]}"]
        for (asked, told), w in zip(some, cycle(wrappers))
    ]


@pytest.mark.parametrize(
    ("own", "hidden"), [((1, 30), None), ((8, 30), None), ((3, 1), None), (None, (2, 30))]
)
def test_wrappers_do_not_blind_the_ranking(chosen_from, own, hidden):
    ours, theirs = talks("a", 60, length=10), talks("a", 40, 1, length=10)
    found = chosen_from(
        wrapped(ours, *own) if own else ours, hidden=wrapped(theirs, *hidden) if hidden else theirs
    )
    assert found.keys() == {"hidden"} and found["hidden"] >= 32


@pytest.mark.parametrize("reply", [None, "Yes."], ids=["answers", "labels"])
def test_questions_on_one_passage_are_no_duplicates(chosen_from, reply):
    passages = [each for each, _ in talks("a", 8, 5, length=200)]
    own, heap = (
        [[f"{p}\n{q}", reply or a] for (q, a), p in zip(some, cycle(passages))]
        for some in (talks("a", count, count, length=6) for count in (24, 32))
    )
    assert chosen_from(own, "selection.records=32", heap=heap) == {"heap": 32}


def test_replies_that_stop_in_the_middle_are_junk_unless_the_users_do(chosen_from):
    cut = [[asked, told[: len(told) * 3 // 4]] for asked, told in talks("a", 30, 2)]
    assert chosen_from(OWN, hidden=HIDDEN + cut[:20])["hidden"] in range(34, 41)
    assert all(text_of(each.conversation).endswith(".") for each in chosen_from.done.chosen)
    assert chosen_from([[a, b[:-1]] for a, b in OWN], hidden=HIDDEN + cut[:20])["hidden"] > 50


def test_a_layout_changes_no_score(chosen_from):
    chosen_from(OWN, hidden=HIDDEN)
    before = chosen_from.done.selection.scan.best_scores
    spaced = [[turn.upper().replace(".", " .\n") for turn in each] for each in HIDDEN]
    chosen_from(OWN, hidden=[{"instruction": a, "output": b} for a, b in spaced])
    assert chosen_from.done.selection.scan.best_scores == pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize(("ours", "theirs"), [(1, 5), (5, 1)])
def test_a_length_wins_nothing(chosen_from, ours, theirs):
    decoys = [each for kind in "uvw" for each in talks(kind, 15, 1, ours)]
    found = chosen_from(talks("a", 60, 0, ours), hidden=talks("a", 40, 1, theirs), decoys=decoys)
    selection = chosen_from.done.selection
    assert sources_of(selection.ranked[: selection.related.stop]) == {"hidden": 40}
    assert found["hidden"] >= 30 or theirs < ours  # much shorter ones may be only related


def restyled(kind, count, seed):
    """Every other word is one of kind "a", in no order."""
    rng, subject = random.Random(seed), [*language("a")][len(SHARED) :]
    return [
        [" ".join(f"{w} {rng.choice(subject)}" for w in turn.split()[:16]) + "." for turn in each]
        for each in talks(kind, count, seed)
    ]


def test_the_subject_in_another_style_is_related_and_comes_next_but_is_not_kept(chosen_from):
    scraps = [[a.split()[2], b.split()[2]] for a, b in talks("a", 30, 5)]
    found = chosen_from(OWN, hidden=HIDDEN, other_style=restyled("b", 30, 1), scraps=scraps)
    selection = chosen_from.done.selection
    assert found == {"hidden": 40} and selection.like == range(40)
    assert sources_of(selection.ranked[rank] for rank in selection.related) == {"other_style": 30}
    assert np.all(np.diff(selection.review.shortlist[40:]) <= 0)


def test_scraps_are_kept_where_the_users_own_are_scraps(chosen_from):
    own, hidden = talks("a", 200, length=3), talks("a", 40, 1, length=3)
    assert chosen_from(own, hidden=hidden)["hidden"] >= 34


def test_copies_junk_and_false_replies_are_never_kept(chosen_from):
    own, hidden = talks("a", 60, length=40), talks("a", 40, 1, length=40)
    more = talks("a", 60, 2, length=40)
    planted = {
        "yours": [[a.upper(), f"{b} Bye!"] for a, b in own[:10]],
        "flood": [[f"{more[0][0]} {n}", f"{more[0][1]} Ticket {n * 7}."] for n in range(60)],
        "swapped": [[a[0], b[1]] for a, b in zip(more[1:13], more[13:25], strict=True)],
        "echoes": [[a, a] for a, _ in more[25:28]],
        "loops": [[a, f"{b[:30]} " * 12] for a, b in more[28:31]],
        "blank": [
            [a, b] for (a, _), b in zip(more[31:34], ["N/A", "...", "[deleted]"], strict=True)
        ],
        "garbled": [[a, b.replace("a", "Ã©")] for a, b in more[34:37]],
        "canned": [[a, "Sorry, I cannot help with that."] for a, _ in more[37:43]],
    }
    found = chosen_from(own, "selection.records=41", hidden=hidden, **planted)
    assert found == {"hidden": 40, "flood": 1}


def test_false_replies_are_found_where_each_kind_is_too_small_to_tell(chosen_from):
    own, hidden, more = (
        [each for kind in "abcdef" for each in talks(kind, count, seed, length=10)]
        for seed, count in enumerate((10, 10, 4))
    )
    swapped = [[a[0], b[1]] for a, b in zip(more[::2], more[1::2], strict=True)]
    found = chosen_from(own, hidden=hidden, swapped=swapped)
    assert found["swapped"] <= 2 and found["hidden"] >= 45


def test_named_splits_are_neither_learnt_from_nor_copied(chosen_from):
    held = talks("a", 10, seed=3)
    own = [*records(OWN), *(record(each) | {"split": "test"} for each in held)]
    leaks = [[*extra, *each] for extra, each in zip(talks("a", 10, seed=4), held, strict=True)]
    assert chosen_from(own, hidden=HIDDEN, leaks=leaks).keys() == {"hidden"}
    assert len(chosen_from.done.selection.own) == len(OWN)


def test_an_amount_overrides_the_cut_and_is_made_up_where_some_cannot_be_written(chosen_from):
    masked = records(talks("a", 5, seed=2))
    for each in masked:
        each["messages"] += [{"role": "user", "content": "So?"}]
        each["messages"] += [{"role": "assistant", "content": "No.", "weight": 0}]
    found = chosen_from(OWN, "selection.records=50", hidden=HIDDEN, masked=masked)
    assert found == {"hidden": 40, "others": 10}
    assert "written are below it" in chosen_from.done.report.facts["The cut"][0]
    # Two turns, each of 24 words, a subject of two, and a full stop.
    assert chosen_from(OWN, "selection.tokens=550", "data.only=hidden,others") == {"hidden": 10}


def test_a_shortlist_grows_until_it_reaches_the_reserve(chosen_from, monkeypatch, tmp_path):
    chosen_from(OWN, hidden=talks("a", 100, seed=1))
    monkeypatch.setattr(choice, "SPARE", 0.2)
    monkeypatch.setattr(choice, "MARGIN", 0)
    heap = Heap(DataConfig(sources=str(tmp_path / "heap")))
    found = choice.choose(chosen_from.done.selection.own, heap, SelectionConfig(), None, 0, 2)
    assert found.amount >= 85 and len(found.ranked) >= 2 * found.amount


@pytest.mark.parametrize("method", ["bm25", "dsir", "random"])
def test_the_other_methods_keep_as_many_as_the_user_has(chosen_from, method):
    found = chosen_from(OWN[:30], f"selection.method={method}", hidden=HIDDEN)
    assert found.total() == 30
    assert found["hidden"] < 12 if method == "random" else found["hidden"] == 30


class Shortest(SelectionMethod):
    cut = -5

    def score(self, conversations):
        return -np.array([len(text_of(each).split()) for each in conversations])


class Relative(SelectionMethod):
    def score(self, conversations):
        return np.arange(len(conversations))


def test_a_users_method_plugs_in_with_its_cut(chosen_from):
    short = [["Tea?", "Yes, please."], ["Rain?", "Not today."]]
    assert chosen_from(OWN, f"selection.method={__name__}:Shortest", short=short) == {"short": 2}


def test_the_check_passes_sound_methods_and_fails_one_that_scores_by_its_batch():
    for method in ("likeness", "random", "bm25", "dsir", Shortest):
        check_selection(method)
    with pytest.raises(ConformanceError, match="in a batch of its own"):
        check_selection(Relative)


@pytest.mark.parametrize(
    ("own", "change", "message"),
    [
        (OWN[:9] * 3, "seed=1", "at least 10 conversations .* there are 9"),
        (OWN, "selection.method=bm52", "Did you mean bm25"),
        (OWN, "selection.method=json:loads", "no subclass"),
        (OWN, "train.steps=5", "no use for train.steps"),
    ],
)
def test_a_mistake_is_refused(chosen_from, own, change, message):
    with pytest.raises(UserError, match=message):
        chosen_from(own, change)


def test_a_heap_of_nothing_but_the_users_own_gives_nothing(chosen_from):
    assert not chosen_from(OWN, "data.only=again", again=OWN)
    assert "Nothing among 60" in chosen_from.done.report.headline
