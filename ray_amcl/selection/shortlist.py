"""The best of a scan: cleaned, scored again, and ordered so as to cover the user's clusters."""

from collections.abc import Sequence

import numpy as np

from ray_amcl.copies.leaks import LEAKS, LeakFilter, whole_record
from ray_amcl.errors import UserError
from ray_amcl.reading.places import Placed
from ray_amcl.reading.texts import exchanges_of, text_of
from ray_amcl.selection.duplicates import originals
from ray_amcl.selection.features import Features
from ray_amcl.selection.fit import cosines
from ray_amcl.selection.heap import Scan
from ray_amcl.selection.junk import junk
from ray_amcl.selection.method import Conversations, Review, SelectionMethod
from ray_amcl.selection.mismatches import mismatched, sides
from ray_amcl.selection.neighbours import Neighbours
from ray_amcl.selection.truncation import truncated

NO_REPLY = "conversations with no reply"
OWN_COPIES = "conversations that nearly copy one of yours"
COPIES = "conversations that nearly copy another"
TRUNCATED = "conversations whose last reply stops in the middle"
MISMATCHES = "conversations whose replies seem to answer some other prompt"

# A match is sure above this quantile of the user's scores. It is a judgement: a lower one covers
# more of the user's conversations early, with weaker matches.
SURE = 0.25


class Shortlist:
    """A candidate's index is its rank in the scan."""

    def __init__(
        self,
        candidates: Sequence[Placed],
        own: Conversations,
        examples: Conversations,
        sample: Conversations,
        neighbours: Neighbours,
        held_out: LeakFilter | None,
    ) -> None:
        """`examples` are those of `own` that `neighbours` was made from."""
        self._candidates = candidates
        self._conversations = [each.conversation for each in candidates]
        self._examples, self._clusters = examples, neighbours.clusters
        self._reasons = np.full(len(candidates), "", object)  # for which each is left out
        self.order, self.like, self.related = np.zeros(0, int), range(0), range(0)

        texts = [*map(text_of, self._conversations)]
        self.nearest, self._is_near = neighbours.nearest(texts)
        ours = [exchanges_of(each) for each in examples]
        theirs = [exchanges_of(each.conversation, each.responder) for each in candidates]
        self._templates, self._ours, self._theirs = neighbours.features.templates, ours, theirs

        if held_out:
            self._drop(held_out.leaks([*map(whole_record, candidates)]), LEAKS)
        calls = [any(each.uses_tools for each in one.messages) for one in self._conversations]
        self._drop(~np.array([*map(bool, theirs)], bool) & ~np.array(calls, bool), NO_REPLY)
        for reason, has_it in junk(ours, theirs).items():
            self._drop(has_it, reason)
        # Of a set of copies, the one stays whose replies have most to do with its prompts.
        coherence = cosines(*sides(theirs))
        left = self._left[np.argsort(-coherence[self._left], kind="stable")]
        with_wrappers = Features(examples, sample, wrappers=False)
        firsts = originals(own, [self._conversations[at] for at in left], with_wrappers)
        self._drop(left[firsts < 0], OWN_COPIES)
        self._drop(left[firsts != np.arange(len(left))], COPIES)

    def reviewed(self, method: SelectionMethod, sample: Conversations, scan: Scan) -> Review:
        """Score the clean candidates again, set `order`, and give the scores in that order."""
        left, scores = self._left, np.full(len(self._reasons), np.nan)
        review = method.review(self._examples, sample, [self._conversations[at] for at in left])
        review = review or Review(scan.best_scores[left], method.cut, sample=scan.scores)
        if np.shape(review.shortlist) != left.shape:
            raise UserError("selection.method: `review` must score each of the shortlist once.")
        scores[left] = review.shortlist
        is_above = scores >= (np.inf if review.cut is None else review.cut)
        is_alike = self._is_near if review.own is None else self._is_near | is_above
        self._drop_false_replies(left[is_alike[left]])

        left = self._left[np.isfinite(scores[self._left])]
        left = left[np.argsort(-scores[left], kind="stable")]
        above, below = left[is_above[left]], left[~is_above[left]]
        sure = -np.inf if review.own is None else np.quantile(review.own, SURE)
        related = np.sum(scores[below] >= (np.inf if review.related is None else review.related))
        self.like, self.related = range(len(above)), range(len(above), len(above) + related)
        self.order = np.r_[self._in_turns(above, scores[above] >= sure), below]
        return review._replace(shortlist=scores[self.order])

    def refused(self, amount: int) -> dict[str, list[Placed]]:
        """By reason: every leak and copy of the user's, and the rest that ranked among the kept."""
        reach = int(np.quantile(self.order[:amount], 0.95)) + 1 if amount else 0
        found: dict[str, list[Placed]] = {}
        for at, reason in enumerate(self._reasons):
            if reason and (at < reach or reason in (LEAKS, OWN_COPIES)):
                found.setdefault(reason, []).append(self._candidates[at])
        return found

    @property
    def _left(self) -> np.ndarray:
        return np.flatnonzero(self._reasons == "")

    def _drop(self, which: np.ndarray, reason: str) -> None:
        self._reasons[which] = np.where(self._reasons[which] == "", reason, self._reasons[which])

    def _drop_false_replies(self, alike: np.ndarray) -> None:
        """These tests are calibrated on the user's replies, so they apply only to the `alike`."""
        replies = [each[-1][1] for each in self._ours if each]
        last = [self._theirs[at][-1][1] if self._theirs[at] else "" for at in alike]
        sources = np.array([self._candidates[at].place.source for at in alike], str)
        if replies:
            self._drop(alike[truncated(replies, last, sources)], TRUNCATED)
        found = mismatched(self._ours, [self._theirs[at] for at in alike], self._templates)
        self._drop(alike[found], MISMATCHES)

    def _in_turns(self, best_first: np.ndarray, is_sure: np.ndarray) -> np.ndarray:
        """A stratified order: any prefix has each cluster in proportion. Within a cluster, each of
        the user's conversations gets a sure match before any gets a second, and the rest follow."""
        turns = np.where(is_sure, _earlier_alike(self.nearest[best_first]), len(best_first))
        order = best_first[np.argsort(turns, kind="stable")]
        clusters = self._clusters[self.nearest[order]]
        due = _earlier_alike(clusters) / np.bincount(self._clusters)[clusters]
        return order[np.argsort(due, kind="stable")]


def _earlier_alike(labels: np.ndarray) -> np.ndarray:
    """[labels] How many earlier labels equal each one."""
    order, counts = np.argsort(labels, kind="stable"), np.zeros(len(labels), int)
    counts[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return counts
