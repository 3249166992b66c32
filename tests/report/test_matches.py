import numpy as np
import pytest

from benchmarks.chat_pool import by_opening
from ray_amcl.report import matches
from ray_amcl.report.matches import Matches
from tests.selection.talk import talks


def texts(*args):
    return ["\n".join(each) for each in talks(*args)]


def unmatched(own, found):
    judge = Matches(own)
    return set(judge.unmatched(judge.nearest(found)).tolist())


OWN = [*texts("a", 60), *texts("b", 15), *texts("c", 6)]
FOUND = [*texts("a", 60, 1), *texts("b", 15, 1)]


def test_a_missing_subject_is_named_however_much_else_was_found():
    assert unmatched(OWN, FOUND) == unmatched(OWN, FOUND + texts("z", 300)) == set(range(75, 81))


@pytest.mark.parametrize("seed", range(5))
def test_a_worse_ranking_never_has_fewer_gaps(seed):
    fewer = np.random.default_rng(seed).choice(FOUND, 4 * seed + 2, replace=False).tolist()
    assert unmatched(OWN, fewer) >= unmatched(OWN, FOUND)
    assert len(unmatched(OWN, texts("z", 81, seed))) == len(OWN)


def test_a_text_is_nearest_to_itself_in_any_batch(monkeypatch):
    monkeypatch.setattr(matches, "BATCH", 7)
    found = Matches(OWN).nearest(OWN[::-1])
    assert found.own.tolist() == found.text.tolist() == list(range(81))[::-1]
    assert found.cosine == pytest.approx(1, abs=1e-4)


def test_on_real_conversations_a_subject_that_the_heap_lacks_is_found(shared):
    records = [group[0] for group in by_opening(shared / "corpora/chat/support.jsonl.gz")]

    def on(wanted):
        found = (each["messages"] for each in records if wanted(each["topic"]))
        return [
            "\n".join(m["content"] or "" for m in each if m["role"] != "tool") for each in found
        ]

    missing, rest = on(lambda topic: topic == "hotel")[:20], on(lambda topic: "hotel" not in topic)
    named = unmatched([*missing, *rest[:280]], rest[280:580])
    assert len(named & set(range(20))) >= 18 and len(named - set(range(20))) <= 6
