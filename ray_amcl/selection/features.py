"""TF-IDF features, from which templates are cut."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ray_amcl.ragged import Ragged
from ray_amcl.reading.texts import turns_of
from ray_amcl.selection.method import Conversations
from ray_amcl.selection.templates import in_templates, templates_of, without
from ray_amcl.words.terms import COLUMNS, counts_of, phrases_of, unit, words_of

LONGEST = 1.5  # a text is read up to this many times the 90th percentile of the user's lengths
SCRAP = 32  # words. A text's vectors shrink below this, or the user's 10th percentile if less
TURN = "\x7f"  # stands round each turn, so that bigrams tell how turns open and close


class Features:
    def __init__(
        self,
        own: Conversations,
        sample: Conversations,
        best: Conversations = (),
        wrappers: bool = True,
    ) -> None:
        """`best` is the top of the shortlist. Without `wrappers`, only the commonest templates are
        cut, so that what mass duplicates share stays in."""
        turns = [[*map(turns_of, each)] for each in (own, sample, best)]
        self.templates = templates_of(turns[0], turns[1], turns[2], wrappers)
        words = self._marked([*own, *sample])
        low, high = np.quantile(words.lengths[: len(own)], [0.1, 0.9])
        self._scrap, self._longest = min(low, SCRAP), int(LONGEST * high)
        self.idf = 1 + _idf(counts_of(words, phrases_of(words, 2)))
        # Of the heap alone, or a word that most of the user's texts have would not count.
        self.heap_idf = _idf(counts_of(words)[len(own) :])

    def vectors(self, conversations: Conversations) -> tuple[csr_array, csr_array]:
        """[conversations, COLUMNS] For style, which words and bigrams each has. For subject, how
        often it has each word, where common words count for next to nothing."""
        words = self._marked(conversations)
        if words.lengths.max(initial=0) > self._longest:
            words = words.head(self._longest)
        style, subject = counts_of(words, phrases_of(words, 2)), counts_of(words)
        style.data = np.sign(style.data) * np.sqrt(self.idf[style.indices])
        subject.data = np.sqrt(subject.data) * self.heap_idf[subject.indices]
        lengths = np.minimum(words.lengths / self._scrap, 1)
        return unit(style, lengths), unit(subject, lengths)

    def words(self, texts: Sequence[str]) -> Ragged:
        """[texts] Their words, without those of the templates."""
        return without(words_of(texts), self.templates)

    def topics(self, texts: Sequence[str]) -> csr_array:
        """[texts, COLUMNS] Unit vectors of whole texts with the full IDF, for cosines."""
        words = self.words(texts)
        counts = counts_of(words, phrases_of(words, 2))
        counts.data = np.sqrt(counts.data) * self.idf[counts.indices]
        return unit(counts)

    def _marked(self, conversations: Conversations) -> Ragged:
        """[conversations] Their `words`, with TURN among them."""
        turns = (["", *filter(None, turns_of(each)), ""] for each in conversations)
        words = words_of([f" {TURN} ".join(each) for each in turns])
        if not self.templates:
            return words
        is_kept = words.values == words_of([TURN]).values
        is_kept[~is_kept] = ~in_templates(words.where(~is_kept), self.templates)
        return words.where(is_kept)


def _idf(counts: csr_array) -> np.ndarray:
    holders = np.bincount(counts.indices, minlength=COLUMNS)
    return np.log((1 + counts.shape[0]) / (1 + holders), dtype=np.float32)
