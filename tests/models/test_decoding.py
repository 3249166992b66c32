import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch

from ray_amcl.config.run import DecodingConfig
from ray_amcl.models.noise import FixedNoise
from ray_amcl.models.tensors import nucleus
from ray_amcl.models.word.decoding import decode
from ray_amcl.models.word.encoding import END, START, UNKNOWN

WORDS = (3, 4, 5)
CONTEXTS, LONGEST = 40, 3


@pytest.fixture(scope="module")
def table():
    """Logits by context and by the whole prefix, so that a mixed-up state shows."""
    generator = torch.Generator().manual_seed(0)
    return 1.5 * torch.randn(CONTEXTS, 6**LONGEST, 6, generator=generator)


def decoded(table, contexts=range(CONTEXTS), unknown=False, **settings):
    def step(tokens, state):
        context, prefix = state
        prefix = (6 * prefix + tokens) % table.shape[1]
        return table[context, prefix], (context, prefix)

    contexts = np.array(contexts)
    state = torch.tensor(contexts), torch.zeros(len(contexts), dtype=torch.long)
    noise = FixedNoise(np.arange(len(contexts)), 0, torch.device("cpu"))
    return decode(step, state, DecodingConfig(max_words=LONGEST, **settings), noise, unknown)


def next_log_p(table, context, prefix):
    logits = table[context, int("".join(map(str, [START, *prefix])), 6)].tolist()
    allowed = [END, *WORDS] if prefix else WORDS
    total = math.log(sum(math.exp(logits[token]) for token in allowed))
    return {token: logits[token] - total for token in allowed}


def log_p(table, context, tokens):
    return sum(next_log_p(table, context, tokens[:i])[token] for i, token in enumerate(tokens))


def every_reply():
    """With END, unless it is as long as is allowed."""
    lengths = range(1, LONGEST + 1)
    return [(*words, END)[:LONGEST] for n in lengths for words in product(WORDS, repeat=n)]


def best_of(table, context, replies):
    best = max(replies, key=lambda tokens: log_p(table, context, tokens) / len(tokens))
    return [token for token in best if token != END]


def test_a_beam_that_holds_everything_finds_the_best_of_all_replies(table):
    expected = [best_of(table, context, every_reply()) for context in range(CONTEXTS)]
    assert decoded(table, method="beam", beams=64) == expected
    assert decoded(table) != expected


@pytest.mark.parametrize("beams", [1, 2, 3])
def test_a_narrow_beam_equals_a_plain_one(table, beams):
    expected = []
    for context in range(CONTEXTS):
        going, ended = [()], []
        for _ in range(LONGEST):
            grown = [(*each, token) for each in going for token in next_log_p(table, context, each)]
            grown.sort(key=lambda tokens: -log_p(table, context, tokens))
            kept = grown[: beams - len(ended)]
            going = [each for each in kept if each[-1] != END]
            ended += [each for each in kept if each[-1] == END]
        expected.append(best_of(table, context, ended + going))
    assert decoded(table, method="beam", beams=beams) == expected


def test_a_beam_of_one_is_greedy_even_in_ties(table):
    assert decoded(table.round(), method="beam", beams=1) == decoded(table.round())


@pytest.mark.parametrize(
    ("top_p", "shares"),
    [
        (0.4, [0, 0, 1, 0, 0]),
        (0.75, [0, 0, 5 / 8, 0, 3 / 8]),
        (0.85, [0, 15 / 95, 50 / 95, 0, 30 / 95]),
        (1.0, [0, 0.15, 0.5, 0.05, 0.3]),
    ],
)
def test_the_nucleus_is_the_fewest_words_that_reach_top_p(top_p, shares):
    logits = torch.tensor([0, 0.15, 0.5, 0.05, 0.3]).log().expand(1000, -1)
    tokens = nucleus(logits, top_p, (torch.arange(1000) + 0.5) / 1000)
    assert (tokens.bincount(minlength=5) / 1000).tolist() == pytest.approx(shares, abs=1.1e-3)


def test_sampled_replies_come_as_often_as_they_are_likely(table):
    counts = Counter(map(tuple, decoded(table, [0] * 20_000, method="top_p", top_p=1)))
    for tokens in every_reply():
        words = tuple(token for token in tokens if token != END)
        assert counts[words] / 20_000 == pytest.approx(math.exp(log_p(table, 0, tokens)), abs=0.01)


@pytest.mark.parametrize("method", ["greedy", "beam", "top_p"])
def test_a_reply_is_never_empty_and_has_only_known_words(table, method):
    tempted = table + torch.tensor([90.0, 30, 60, 0, 0, 0])
    assert {tuple(each) for each in decoded(tempted, method=method)} == {(3,), (4,), (5,)}
    assert decoded(tempted, [0], unknown=True, method=method) == [[UNKNOWN] * LONGEST]


@pytest.mark.parametrize("method", ["greedy", "beam", "top_p"])
def test_a_diverged_model_is_left_for_the_trainer_to_report(table, method):
    assert len(decoded(table * torch.nan, method=method)) == CONTEXTS
