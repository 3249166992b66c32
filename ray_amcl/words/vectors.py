"""Frozen word vectors, from a file or learnt from the training split, and sentences from them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import ArpackNoConvergence, svds

from ray_amcl.cache import cached, digest
from ray_amcl.config.data import DataConfig
from ray_amcl.corpus.corpus import Corpus
from ray_amcl.errors import UserError
from ray_amcl.ragged import Ragged
from ray_amcl.reading.conversation import BadRecord
from ray_amcl.reading.opening import file_digest
from ray_amcl.reading.source import Source
from ray_amcl.seeds import generator

VERSION = 1  # of learnt vectors, and a part of their fingerprint
READER_VERSION = 2
SIF_SMOOTHING = 1e-3  # Cai et al.'s a
LEARNT_SIZE = 100
LEARNT_WORDS = 50_000
WINDOW = 5
NEIGHBOUR_SMOOTHING = 0.75  # keeps rare neighbours from dominating the PMI
MAX_RESTARTS = 10  # of the SVD. Natural text needs three at most
BLOCK = 100_000  # sentences counted at a time


@dataclass(frozen=True, eq=False)
class WordVectors:
    matrix: np.ndarray  # [words, size] float32, zero where unknown
    known: np.ndarray  # [words] bool
    name: str  # the file's name, or "learnt", and the start of the fingerprint
    fingerprint: str  # of the file's bytes, or of the text that they were learnt from

    @classmethod
    def named(cls, matrix: np.ndarray, origin: str, fingerprint: str) -> "WordVectors":
        matrix = np.ascontiguousarray(matrix)  # or each `take` of rows would first copy it whole
        return cls(
            matrix, np.count_nonzero(matrix, axis=1) > 0, f"{origin}@{fingerprint[:8]}", fingerprint
        )


def load_vectors(corpus: Corpus, config: DataConfig) -> WordVectors:
    if config.vectors is not None:
        return read_vectors(config.vectors, corpus.words)
    sentences = corpus.turns.words.take(corpus.training_turns)
    size = min(int(np.count_nonzero(corpus.counts)), LEARNT_WORDS)
    fingerprint = digest(
        f"{VERSION} {config.seed}",
        " ".join(corpus.words[:size]),
        sentences.values,
        sentences.offsets,
    )
    learnt = cached(
        "learnt-vectors", fingerprint, lambda: {"matrix": _learn(sentences, size, config.seed)}
    )
    matrix = np.pad(learnt["matrix"], [(0, len(corpus.words) - size), (0, 0)])
    return WordVectors.named(matrix, "learnt", fingerprint)


def read_vectors(path: str | Path, words: Sequence[str]) -> WordVectors:
    """The vectors of `words` in a GloVe, word2vec or fastText text file, gzipped or not."""
    source = Source(Path(path).expanduser())
    fingerprint = file_digest(source.path)[:16]
    key = [READER_VERSION, fingerprint, digest(" ".join(words))]
    matrix = cached("vectors", key, lambda: {"matrix": _read(source, words)})["matrix"]
    return WordVectors.named(matrix, source.path.name, fingerprint)


def sif_embeddings(sentences: Ragged, vectors: WordVectors, counts: np.ndarray) -> np.ndarray:
    """[sentences, size] The mean over known words of a / (a + p(word)) × its vector."""
    weights = SIF_SMOOTHING / (SIF_SMOOTHING + counts / max(counts.sum(), 1))
    known = sentences.where(vectors.known[sentences.values])
    shares = weights[known.values] / np.repeat(known.lengths, known.lengths)
    shape = (len(known), len(vectors.matrix))
    mixture = sparse.csr_array((shares.astype(np.float32), known.values, known.offsets), shape)
    return mixture @ vectors.matrix


def _read(source: Source, words: Sequence[str]) -> np.ndarray:
    wanted = set(words)
    found: dict[str, np.ndarray] = {}
    size = 0
    with source.naming_the_place():
        for line in source.lines():
            # A word may hold any other space, such as a no-break space.
            word, _, rest = line.replace("\t", " ").strip(" \n").partition(" ")
            if not rest or (not size and re.fullmatch(r"\d+\s+\d+", line.strip())):
                continue  # an empty line, or word2vec's header
            size = size or len(rest.split())
            # A cased file's "Paris" stands in for "paris", unless that has a line of its own.
            lower = word.lower()
            if lower in wanted and (word == lower or lower not in found):
                numbers = rest.split()
                if len(numbers) <= size or _is_number(numbers[0]):  # or the word has spaces
                    found[lower] = _vector(numbers, size)
    if not found:
        raise UserError(f"{source.path} has a vector for none of the {len(words):,} words.")
    zero = np.zeros(size, np.float32)
    return np.stack([found.get(word, zero) for word in words])


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", text, re.IGNORECASE))


def _vector(numbers: list[str], size: int) -> np.ndarray:
    if len(numbers) != size:
        raise BadRecord(f"the vector has {len(numbers)} numbers, but the first has {size}.")
    try:
        vector = np.array(numbers, np.float32)
    except ValueError as error:
        raise BadRecord(f"expected a word and its numbers, but {error}.") from error
    if not np.isfinite(vector).all():
        raise BadRecord("the vector holds a number that is not finite.")
    return vector


def _learn(sentences: Ragged, words: int, seed: int) -> np.ndarray:
    """[words, size] Positive PMI of words and their neighbours, cut down by SVD; unit length."""
    together = _cooccurrences(sentences.where(sentences.values < words), words).tocoo()
    totals = together.sum(axis=1)
    neighbours = totals**NEIGHBOUR_SMOOTHING
    expected = totals[together.row] * neighbours[together.col] / neighbours.sum()
    together.data = np.log(together.data / expected).clip(min=0).astype(np.float32)
    # A word also marks itself, so that one that never has a neighbour still gets a direction.
    ppmi = together.tocsr() + sparse.eye_array(words, dtype=np.float32)
    ppmi.eliminate_zeros()

    if words <= 4 * LEARNT_SIZE:
        left, strengths, _ = np.linalg.svd(ppmi.toarray())
    else:
        start = generator(seed, "vectors").standard_normal(words).astype(np.float32)
        try:
            left, strengths, _ = svds(ppmi, LEARNT_SIZE, v0=start, tol=1e-3, maxiter=MAX_RESTARTS)
        except ArpackNoConvergence:
            # Many directions are almost equally strong, as in numbered text, and any will do.
            left, strengths, _ = svds(ppmi, LEARNT_SIZE, v0=start, tol=0.3)
    strongest = np.argsort(-strengths, kind="stable")[:LEARNT_SIZE]
    matrix = left[:, strongest] * np.sqrt(strengths[strongest])
    norms = np.linalg.norm(matrix, axis=1, keepdims=True)
    # A word outside the strongest directions is left with rounding error, which means nothing.
    return np.divide(matrix, norms, out=np.zeros_like(matrix), where=norms > 1e-4)


def _cooccurrences(sentences: Ragged, words: int) -> sparse.csr_array:
    """[words, words] How often two words share a window, each time weighted by 1 / distance."""
    total = sparse.csr_array((words, words), dtype=np.float32)
    for start in range(0, len(sentences), BLOCK):
        block = sentences.take(np.arange(start, min(start + BLOCK, len(sentences))))
        positions = block.positions
        for distance in range(1, WINDOW + 1):
            later = np.flatnonzero(positions >= distance)
            weights = np.full(len(later), 1 / distance, np.float32)
            places = (block.values[later - distance], block.values[later])
            total += sparse.csr_array((weights, places), shape=total.shape)
    return total + total.T
