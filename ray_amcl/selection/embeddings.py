"""Choosing by sentence embeddings, which are too slow for more than the shortlist."""

from functools import cache
from typing import Any

from ray_amcl.config.metrics import RELEVANCE_MODELS
from ray_amcl.config.selection import ENCODER
from ray_amcl.errors import UserError
from ray_amcl.reading.texts import text_of
from ray_amcl.selection.likeness import Likeness
from ray_amcl.selection.method import Conversations, Review
from ray_amcl.selection.peers import in_turns


class Embeddings(Likeness):
    """Each of the user's conversations in turn takes the nearest one left."""

    def __init__(
        self, own: Conversations, sample: Conversations, seed: int, encoder: str = ENCODER
    ) -> None:
        _opened(encoder)  # fails now, and not after the scan
        super().__init__(own, sample, seed)
        self._encoder = encoder

    def review(self, own: Conversations, sample: Conversations, shortlist: Conversations) -> Review:
        vectors = _opened(self._encoder).whole([*map(text_of, (*own, *shortlist))])
        return Review(in_turns(vectors[len(own) :] @ vectors[: len(own)].T))


@cache
def _opened(encoder: str) -> Any:
    from ray_amcl.models.pretrained.files import locate
    from ray_amcl.models.pretrained.relevance import SentenceEncoder

    try:
        return SentenceEncoder(locate(encoder, RELEVANCE_MODELS.get(encoder), weights=True))
    except UserError as error:  # they name the keys of a model that is trained
        reason = str(error).removeprefix("model.path: ").replace("model.name=pretrained", "it")
        raise UserError(f"selection.encoder: {reason}") from error
